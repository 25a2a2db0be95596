//! picojoule as a library: one function for each job that the command line has.
//!
//! A job joins the crates beneath it. It prints nothing: progress and warnings go to a [`Host`], and its result is a
//! value that serialises to what `--json` prints. Each [`Error`] and each warning has a code.
//!
//! This sweeps one instruction on the simulated rig, and looks up its cost:
//!
//! ```
//! use picojoule_lab::{RigSpec, Setup, Unattended, catalogue, sweep};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let setup = Setup { out: Some(folder.join("run")), ..Setup::new(RigSpec::load(Some("sim".as_ref()), None)?) };
//! let request = sweep::Request { only: vec!["fma.rn.f32".into()], ..Default::default() };
//! let outcome = sweep::sweep(&setup, &catalogue::load(&[])?, &request, &mut Unattended)?;
//!
//! let cost = outcome.table.row("fma.rn.f32").and_then(|row| row.energy()).ok_or("it was not measured")?;
//! assert!(0.0 < cost.low && cost.low < cost.high);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

pub mod agree;
pub mod breakdown;
pub mod cap;
pub mod cards;
pub mod catalogue;
pub mod doctor;
pub mod experiment;
pub mod kernel;
pub mod measure;
pub mod model;
pub mod monitor;
pub mod predict;
pub mod roofline;
pub mod run;
pub mod runs;
pub mod setup;
pub mod sweep;
pub mod tables;
pub mod tune;
pub mod validate;
pub mod windows;

mod error;
mod journal;
mod loops;
mod rails;
mod recording;

pub use error::{Error, Partial};
pub use recording::Setup;

pub use picojoule_bench::{
    BoxRig, Host, Progress, RigSpec, USUAL_SEED, Unattended, Watches, parse_gpu_choice, parse_gpu_list, undo_settings,
};
pub use picojoule_gpu::serve as serve_cuda;
pub use picojoule_meter::{kinds as meter_kinds, parse_meter};
pub use picojoule_store::{Destination, shipped_tables};

/// The errors that an [`Error`] can hold, for callers that tell them apart.
pub mod errors {
    pub use crate::rails::RailsError;
    pub use crate::setup::SetupError;
    pub use picojoule_agree::{AgreeError, LogError, LogSetting};
    pub use picojoule_bench::{BenchError, SensorError, SensorFault, Sharing};
    pub use picojoule_breakdown::{BreakdownError, TraceError};
    pub use picojoule_fit::{FitError, MergeError};
    pub use picojoule_gpu::GpuError;
    pub use picojoule_import::ImportError;
    pub use picojoule_kernel::{KernelError, Objection, Problem, RunError};
    pub use picojoule_learn::LearnError;
    pub use picojoule_meter::MeterError;
    pub use picojoule_microbench::{BuildError, CatalogueError};
    pub use picojoule_predict::PredictError;
    pub use picojoule_roofline::{ExportError, RooflineError};
    pub use picojoule_store::StoreError;
    pub use picojoule_sweep::{SweepError, resume::ResumeError};
    pub use picojoule_toolkit::ToolError;
    pub use picojoule_types::MethodError;
}
