//! What can keep a launch from being predicted.

use picojoule_ptx::RunError;

/// A launch cannot be predicted, or a profile, a table or a list cannot be used for that.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum PredictError {
    #[error("there is no device profile `{0}`")]
    NoSuchDevice(String),
    #[error("the profile {name}: {problem}")]
    BadProfile { name: String, problem: String },
    #[error("the table gives a GPU that cannot be: {0}")]
    TableIsAbsurd(String),
    #[error("the table does not describe its GPU")]
    TableLacksDevice,
    #[error("the table has no floor, or no row with a cost")]
    TableLacksCosts,
    #[error("not one block of this launch fits an SM of {gpu}, for lack of {lacks}")]
    DoesNotFit { gpu: String, lacks: &'static str },
    #[error("neither a table nor a device says which GPU to predict for")]
    NoBasis,
    #[error("the best clock is that of least energy, and needs one launch and a table")]
    NoBestClock,
    #[error("the profile of {0} has no cold start")]
    NoColdStart(String),
    #[error("{}: {problem}", path.display())]
    BadLaunchList { path: std::path::PathBuf, problem: String },
    #[error("the suite has no family, kernel or launch `{0}`")]
    NotInSuite(String),
    #[error("{name}: {cause}")]
    InLaunch { name: String, cause: Box<Self> },
    #[error(transparent)]
    #[strum(serialize = "interpreter")]
    Run(#[from] RunError),
    #[error(transparent)]
    #[strum(transparent)]
    Kernel(#[from] picojoule_kernel::KernelError),
}
