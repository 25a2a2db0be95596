//! What can go wrong with a rig.

use crate::SensorFault;
use picojoule_gpu::GpuError;
use picojoule_meter::MeterFault;
use picojoule_types::NewerFormat;
use std::{io, path::PathBuf};

/// A source of readings has failed.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum SensorError {
    /// One of the rig's meters has.
    #[error(transparent)]
    #[strum(serialize = "meter-fault")]
    Meter(#[from] MeterFault),
    /// NVML has been silent for seconds.
    #[error("NVML stopped giving readings")]
    NvmlLost,
    /// The threads that read the sensors did not start.
    #[error("cannot start the sampler: {0}")]
    #[strum(serialize = "no-sampler")]
    Runtime(io::Error),
}

/// A rig cannot be opened, or cannot do what it is asked.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum BenchError {
    #[error("cannot read {}: {problem}", path.display())]
    UnreadableRig { path: PathBuf, problem: String },
    #[error("there is no simulated rig `{name}`, only {known}")]
    NoSuchSimulatedRig { name: String, known: String },
    #[error("{file}: {problem}")]
    BadRig { file: String, problem: String },
    #[error("{file}: {newer}")]
    #[strum(serialize = "newer-format")]
    NewerRig { file: String, newer: NewerFormat },
    #[error("GPU {index} is listed twice")]
    GpuListedTwice { index: u32 },
    #[error("this command works on one GPU")]
    OneGpuOnly,
    #[error("the meter {name} sees one card, and nothing says which")]
    MeterOfWhichCard { name: String },
    #[error("this card gives no power reading through NVML, and the rig has no meter on the whole board")]
    NoPowerSource,
    #[error("another picojoule{} is using {uuid}", pid.map(|pid| format!(", process {pid},")).unwrap_or_default())]
    RigBusy { uuid: String, pid: Option<u32> },
    #[error("cannot use {}: {source}", path.display())]
    StateFile { path: PathBuf, source: io::Error },
    #[error("this card cannot run at {mhz} MHz; its highest clock is {highest_mhz} MHz")]
    NoSuchClock { mhz: u32, highest_mhz: u32 },
    #[error("a run that was killed left the clock locked to {mhz} MHz")]
    LeftLocked { mhz: u32 },
    #[error("something already holds this card's clock ({habits}), and that could not be put back after a lock")]
    ClockAlreadyHeld { habits: String },
    #[error("this card names no default clock, and holds none under load")]
    NoUsualClock,
    #[error("the card's clock stayed at rest while the command ran")]
    NeverWoke,
    #[error("the clock is still locked: {0}")]
    StillLocked(GpuError),
    #[error("a run that was killed left the power limit lowered from {} W", owed_mw / 1000)]
    LeftCapped { owed_mw: u32 },
    #[error("the calibration of {meter} ran out on {due}")]
    MeterOverdue { meter: String, due: String },
    #[error("the power limit is still lowered: {0}")]
    StillCapped(GpuError),
    #[error("cannot run `{program}`: {source}")]
    CannotStartProgram { program: String, source: io::Error },
    #[error("the simulated rig does not run other programs")]
    RunsNoPrograms,
    #[error("the simulated rig has no memory contents, so it cannot run a kernel for its results")]
    NoContents,
    #[error("the launch of `{kernel}` failed: {error}")]
    LaunchFailed { kernel: String, error: GpuError },
    #[error("the sensor has too many gaps to give a mean")]
    Gaps,
    #[error(transparent)]
    #[strum(transparent)]
    Spoiled(#[from] SensorFault),
    #[error("no source gave the board's power: {0}")]
    NoFigure(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    #[strum(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    #[strum(transparent)]
    Sensor(#[from] SensorError),
}

impl From<MeterFault> for BenchError {
    fn from(fault: MeterFault) -> Self {
        Self::Sensor(fault.into())
    }
}
