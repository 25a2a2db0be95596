//! Learned models, and the boosted trees that they share. Knows no data set, and touches no GPU.

pub mod cap;
pub mod model;
pub mod stats;
pub mod transfer;
pub mod trees;
pub mod tune;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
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
    #[error("{0}")]
    CapSources(&'static str),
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
