//! Why a job failed, or ended early.

use crate::errors::{
    AgreeError, BenchError, BreakdownError, BuildError, CatalogueError, FitError, GpuError, ImportError, KernelError,
    LearnError, MergeError, MethodError, PredictError, ResumeError, RooflineError, StoreError, SweepError, ToolError,
};
use std::path::PathBuf;

/// Why a job failed. Most variants hold the error of the crate that found the fault.
///
/// ```
/// use picojoule_lab::{Error, errors::StoreError, tables};
///
/// let error = tables::fit("no-such-folder".as_ref(), &Default::default()).err().ok_or("it was fitted")?;
/// assert!(matches!(error, Error::Store(StoreError::NotARun(_))));
/// assert_eq!(error.code(), "not-a-run");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Error {
    /// NVML cannot be compared with the meter.
    #[error(transparent)]
    #[strum(transparent)]
    Agree(#[from] AgreeError),
    /// The rig cannot be opened, or has failed.
    #[error(transparent)]
    #[strum(transparent)]
    Bench(#[from] BenchError),
    /// A program's energy cannot be shared out.
    #[error(transparent)]
    #[strum(transparent)]
    Breakdown(#[from] BreakdownError),
    /// The loops cannot be assembled.
    #[error(transparent)]
    #[strum(transparent)]
    Build(#[from] BuildError),
    /// A recipe or a pattern of rows is wrong.
    #[error(transparent)]
    #[strum(transparent)]
    Catalogue(#[from] CatalogueError),
    /// The data give no table.
    #[error(transparent)]
    #[strum(transparent)]
    Fit(#[from] FitError),
    /// CUDA or NVML has failed.
    #[error(transparent)]
    #[strum(transparent)]
    Gpu(#[from] GpuError),
    /// Measurements cannot be read.
    #[error(transparent)]
    #[strum(transparent)]
    Import(#[from] ImportError),
    /// A user's kernel or launch is at fault.
    #[error(transparent)]
    #[strum(transparent)]
    Kernel(#[from] KernelError),
    /// A model cannot be learned or applied.
    #[error(transparent)]
    #[strum(transparent)]
    Learn(#[from] LearnError),
    /// The tables do not belong together.
    #[error(transparent)]
    #[strum(transparent)]
    Merge(#[from] MergeError),
    /// One of the method's settings is unknown, or out of range.
    #[error(transparent)]
    #[strum(transparent)]
    Method(#[from] MethodError),
    /// A launch cannot be predicted.
    #[error(transparent)]
    #[strum(transparent)]
    Predict(#[from] PredictError),
    /// Other rails cannot be added up.
    #[error(transparent)]
    #[strum(transparent)]
    Rails(#[from] crate::errors::RailsError),
    /// No rig file can be written.
    #[error(transparent)]
    #[strum(transparent)]
    Setup(#[from] crate::errors::SetupError),
    /// No roofline can be drawn.
    #[error(transparent)]
    #[strum(transparent)]
    Roofline(#[from] RooflineError),
    /// A stored file cannot be read or written.
    #[error(transparent)]
    #[strum(transparent)]
    Store(#[from] StoreError),
    /// A sweep cannot go on.
    #[error(transparent)]
    #[strum(transparent)]
    Sweep(#[from] SweepError),
    /// One of NVIDIA's tools is missing, or has failed.
    #[error(transparent)]
    #[strum(transparent)]
    Tool(#[from] ToolError),
    /// The run is not the one that was asked for, or not on this rig.
    #[error("cannot resume {}: {cause}", folder.display())]
    CannotResume {
        /// The run's.
        folder: PathBuf,
        /// What differs.
        cause: ResumeError,
    },
    /// No folder was named, and none was found.
    #[error("there is no sweep in runs/ to resume")]
    NothingToResume,
    /// A history is of one card, and the runs are of none or of these.
    #[error("a history is of one card, and these runs are of {}", if .0.is_empty() { "none".into() } else { .0.join(", ") })]
    NotOneCard(Vec<String>),
    /// A program that was probed did not succeed under the limit or at the clock that this names.
    #[error("the command failed {0}")]
    CommandFailed(String),
    /// A tuning has nothing to check the other configurations against.
    #[error("the default configuration: {0}")]
    DefaultFailed(Box<Error>),
    /// A run ended early.
    #[error("{cause}")]
    Stopped {
        /// It holds what had been measured.
        folder: PathBuf,
        /// It is a sweep, which can go on from there.
        can_resume: bool,
        /// What stopped it.
        cause: Box<Error>,
    },
}

impl Error {
    /// What kind of fault lies at the bottom of this, such as `rig-busy`. It stays the same from release to release.
    pub fn code(&self) -> &str {
        match self {
            Self::Stopped { cause, .. } | Self::DefaultFailed(cause) => cause.code(),
            _ => self.as_ref(),
        }
    }
}

/// The result of a job that keeps what it has when something stops it.
#[derive(Debug)]
pub struct Partial<T> {
    /// What it got as far as.
    pub result: T,
    /// Why it ended early, if it did.
    pub stopped: Option<Error>,
}
