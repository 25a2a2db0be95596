//! Nsight Compute's exports to roofs and points, and to the counts that a launch is priced by. Draws nothing.
#![warn(missing_docs)]

mod assemble;
mod costs;
mod counts;
mod export;
mod group;
mod launch;
mod metric;
mod names;
mod nominal;
mod number;
mod place;
mod points_csv;
mod rates;
mod tensor;
mod warning;

pub use assemble::{Request, roofline};
pub use counts::{COLLECTED_METRICS, Counted, collecting_command, read_counts};
pub use names::labels;
pub use points_csv::points_csv;

use costs::{Costs, flops_of};
use launch::{Amount, Launch, Rate};

/// No roofline can be drawn.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum RooflineError {
    #[error("{}: {error}", path.display())]
    BadExport { path: std::path::PathBuf, error: ExportError },
    #[error("{} is a report of Nsight Compute, and {problem}", path.display())]
    ProfilerReport { path: std::path::PathBuf, problem: String },
    #[error("the filters leave no kernel")]
    NoKernelLeft,
    #[error("a predicted point needs one .ptx or .cu file, with --grid and --block")]
    IncompleteLaunch,
    #[error(transparent)]
    #[strum(transparent)]
    Predict(#[from] picojoule_predict::PredictError),
}

/// A file is no export that a roofline can be drawn from.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum ExportError {
    #[error(transparent)]
    Unreadable(#[from] picojoule_tabular::TableError),
    #[error("it has no header with `Kernel Name`, as `ncu --csv` writes it{}", quoted(.0))]
    NoHeader(Option<String>),
    #[error("it holds no roofline metrics{}", quoted(.0))]
    NoMetrics(Option<String>),
}

fn quoted(complaint: &Option<String>) -> String {
    complaint.as_ref().map(|text| format!("; the profiler said: {text}")).unwrap_or_default()
}
