//! Learned models, and the boosted trees that they share. Knows no data set, and touches no GPU.
#![warn(missing_docs)]

pub mod cap;
pub mod model;
pub mod transfer;
pub mod trees;
pub mod tune;
mod warning;

/// Nothing can be learned, or a model cannot be used.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum LearnError {
    #[error("it has {found} {what}, and at least {least} are needed")]
    TooFew { what: &'static str, found: usize, least: usize },
    #[error("{0} is the same in every row, so there is nothing to learn")]
    Constant(String),
    #[error("{files}: {error}")]
    #[strum(serialize = "cannot-learn")]
    InFiles { files: String, error: Box<Self> },
    #[error(transparent)]
    BadTable(#[from] picojoule_tabular::SheetError),
    #[error("the model is damaged, and gives no number")]
    DamagedModel,
    #[error("the model is not calibrated, and does not know {0}")]
    NotCalibrated(String),
    #[error("advice comes from sweeps, from one log of telemetry, or from a command")]
    MixedSources,
    #[error("a sweep over clocks serves only to advise a clock")]
    ClocksForLimits,
    #[error("--at is for a sweep over clocks, and this is one over limits")]
    LimitsForClocks,
    #[error("a model needs one log of telemetry for each sweep, in the same order, and one workload in each")]
    UnpairedLogs,
    #[error("scoring probes needs --task-column, naming a column that tells workloads apart")]
    NoTaskColumn,
    #[error("a command is run under one workload's advice, and only with --apply")]
    NothingToApply,
}

impl LearnError {
    fn in_files(files: &[std::path::PathBuf], error: Self) -> Self {
        let names: Vec<String> = files.iter().map(|path| path.display().to_string()).collect();
        Self::InFiles { files: names.join(", "), error: Box::new(error) }
    }
}

fn require(what: &'static str, found: usize, least: usize) -> Result<(), LearnError> {
    if found < least { Err(LearnError::TooFew { what, found, least }) } else { Ok(()) }
}

fn seeded(seed: u64) -> rand_chacha::ChaCha8Rng {
    rand::SeedableRng::seed_from_u64(seed)
}
