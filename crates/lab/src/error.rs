use crate::{
    AgreeError, BuildError, CatalogueError, FitError, GpuError, LearnError, LogError, MergeError, Objection,
    PredictError, RunError, SensorError, StoreError, SweepError, ToolError,
};
use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {problem}", path.display())]
    Unreadable { path: PathBuf, problem: String },
    #[error("cannot write {}: {source}", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("{file}: {problem}")]
    Rig { file: String, problem: String },
    #[error("this card gives no power reading through NVML, and the rig has no meter on the whole board")]
    NoPowerSource,
    #[error("{}: {problem}", path.display())]
    Calibration { path: PathBuf, problem: String },
    #[error("{} is the calibration of {calibrated}, and this card is {present}", path.display())]
    OtherCard { path: PathBuf, calibrated: String, present: String },
    #[error("{}: {error}", path.display())]
    Log { path: PathBuf, is_meter: bool, error: LogError },
    #[error(transparent)]
    Agree(#[from] AgreeError),
    #[error("cannot run `{program}`: {source}")]
    Command { program: String, source: io::Error },
    #[error("another picojoule{} is using {uuid}", pid.map(|pid| format!(", process {pid},")).unwrap_or_default())]
    RigBusy { uuid: String, pid: Option<u32> },
    #[error("cannot use {}: {source}", path.display())]
    State { path: PathBuf, source: io::Error },
    #[error("this card cannot run at {mhz} MHz; its highest clock is {highest_mhz} MHz")]
    NoSuchClock { mhz: u32, highest_mhz: u32 },
    #[error("a run that was killed left the clock locked to {mhz} MHz")]
    LeftLocked { mhz: u32 },
    #[error("the clock is still locked: {0}")]
    StillLocked(GpuError),
    #[error("cannot resume {}: {difference}", folder.display())]
    CannotResume { folder: PathBuf, difference: String },
    #[error("there is no sweep in runs/ to resume")]
    NothingToResume,
    #[error(transparent)]
    Merge(#[from] MergeError),
    #[error("NVML does not list the GPU's processes here, so other users would go unnoticed")]
    UnlistedProcesses,
    #[error("the GPU is split by MIG, and its power readings include every other slice")]
    Partitioned,
    #[error("{0}")]
    PartlyMetered(&'static str),
    #[error("{count} other process(es) on the GPU, with ids {pids:?}", count = pids.len())]
    SharedGpu { pids: Vec<u32> },
    #[error("{}: {problem}", path.display())]
    KernelFile { path: PathBuf, problem: String },
    #[error("{}: {problem}", path.display())]
    LaunchList { path: PathBuf, problem: String },
    #[error("{}: {problem}", path.display())]
    Measurements { path: PathBuf, problem: String },
    #[error("{}: {problem}", path.display())]
    QuotedCosts { path: PathBuf, problem: String },
    #[error("{name}: {cause}")]
    InLaunch { name: String, cause: Box<Error> },
    #[error("{}: {problem}", path.display())]
    Data { path: PathBuf, problem: String },
    #[error("{files}: {error}")]
    Learning { files: String, error: LearnError },
    #[error("{}: {problem}", path.display())]
    ModelFile { path: PathBuf, problem: String },
    #[error("the model is not calibrated, and does not know {0}")]
    NotCalibrated(String),
    #[error("a run that was killed left the power limit lowered from {} W", owed_mw / 1000)]
    LeftCapped { owed_mw: u32 },
    #[error("the power limit is still lowered: {0}")]
    StillCapped(GpuError),
    #[error("the command failed under a limit of {cap_w:.0} W")]
    CommandFailed { cap_w: f64 },
    #[error("the simulated rig does not run other programs")]
    CannotRunCommands,
    #[error("{0}")]
    CapSources(&'static str),
    #[error("{0}")]
    Space(String),
    #[error("{}: {error}", path.display())]
    Export { path: PathBuf, error: crate::ExportError },
    #[error("{} is a report of Nsight Compute, and {problem}", path.display())]
    ProfilerReport { path: PathBuf, problem: String },
    #[error("{0}")]
    Roofline(String),
    #[error("{}: {problem}", path.display())]
    Counts { path: PathBuf, problem: String },
    #[error("{}: {problem}", path.display())]
    NotInstrumented { path: PathBuf, problem: String },
    #[error("the suite has no family, kernel or launch `{0}`")]
    NotInSuite(String),
    #[error("neither a table nor a device says which GPU to predict for")]
    NoBasis,
    #[error("argument {index}: {problem}")]
    Argument { index: usize, problem: String },
    #[error("{file}: {}", objections.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n       "))]
    Launch { file: String, objections: Vec<Objection> },
    #[error("{file}: {error}{}", source_line.as_ref().map(|place| format!(" ({place})")).unwrap_or_default())]
    Interpreter { file: String, error: RunError, source_line: Option<String>, is_emulation: bool },
    #[error("the launch of `{kernel}` failed: {error}")]
    Faulted { kernel: String, error: GpuError },
    #[error("the simulated rig has no memory contents, so it cannot run a kernel for its results")]
    NoContents,
    #[error(transparent)]
    Predict(#[from] PredictError),
    #[error(transparent)]
    Catalogue(#[from] CatalogueError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    Sampler(#[from] SensorError),
    #[error(transparent)]
    Sweep(#[from] SweepError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Fit(#[from] FitError),
    /// A run ended early. What it had measured is in `folder`.
    #[error("{cause}")]
    Stopped { folder: PathBuf, can_resume: bool, cause: Box<Error> },
}

impl Error {
    pub(crate) fn learning(files: &[PathBuf], error: LearnError) -> Self {
        Self::Learning {
            files: files.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", "),
            error,
        }
    }
}
