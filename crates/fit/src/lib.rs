//! Turns a run's plateaus, or imported measurements, into an energy table, and compares and merges tables.
//! Touches no hardware, and knows nothing of the simulator.

mod additivity;
mod advice;
mod breaks;
mod compare;
mod design;
mod drift;
pub mod findings;
mod import;
mod intercepts;
mod levels;
mod line;
mod loads;
mod loops;
mod merge;
mod model;
mod nnls;
mod observe;
mod pace;
mod plausible;
mod relatives;
mod repeats;
mod sensor;
mod solve;
mod sparse;
mod table;
mod warnings;

pub use advice::advise;
pub use compare::compare;
pub use import::fit_import;
pub use merge::{MergeError, merge};
pub use observe::stated_temperature_c;
pub use repeats::mean_of_repeats;
pub use table::fit;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum FitError {
    #[error("the run has no usable plateau of a row")]
    NothingMeasured,
    #[error("the fit has no solution: the run's data are degenerate")]
    Degenerate,
    #[error("no load was measured near {wanted_mhz} MHz")]
    NoSuchClock { wanted_mhz: f64 },
    #[error("the measurements give no cost on its own. For `{id}`, {reason}")]
    Inseparable { id: String, reason: String },
}
