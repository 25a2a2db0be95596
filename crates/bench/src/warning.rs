//! What makes a rig's figures worth less, without stopping a job.

use picojoule_gpu::NvmlTelemetry;
use picojoule_types::Rig;

/// Why power that is not ours may be in the readings.
#[derive(Clone, Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Sharing {
    /// As in some containers.
    #[error("NVML does not list the GPU's processes here, so other users would go unnoticed")]
    UnlistedProcesses,
    /// The card is one of several slices.
    #[error("the GPU is split by MIG, and its power readings include every other slice")]
    Partitioned,
    /// These processes had the card before us.
    #[error("{} other process(es) on the GPU, with ids {:?}", .0.len(), .0)]
    SharedGpu(Vec<u32>),
}

impl Sharing {
    /// Ask before our worker opens the GPU: in a container, its id differs from the one that NVML reports.
    pub(crate) fn of(nvml: &NvmlTelemetry) -> Option<Self> {
        if nvml.is_partitioned() {
            return Some(Self::Partitioned);
        }
        match nvml.processes() {
            None => Some(Self::UnlistedProcesses),
            Some(pids) if pids.is_empty() => None,
            Some(pids) => Some(Self::SharedGpu(pids)),
        }
    }
}

/// A doubt about the rig or its readings.
#[derive(Clone, Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum BenchWarning {
    #[error("Others' work may be in the {figures}: {why}.")]
    OthersWork { figures: &'static str, why: Sharing },
    #[error("Note that a run that was killed left the clock locked to {mhz} MHz.")]
    LeftLocked { mhz: u32 },
    #[error(
        "A run that was killed left the power limit lowered from {} W. `picojoule doctor --fix` restores it.",
        owed_mw / 1000
    )]
    LeftCapped { owed_mw: u32 },
    #[error("{0}")]
    PartlyMetered(&'static str),
    #[error("{why} So it is recorded, and NVML is fitted.")]
    MeterNotFitted { why: &'static str },
    #[error("{why}, so only the meters are read.")]
    MetersOnly { why: String },
    #[error("{why}. The other sources go on.")]
    SourceLost { why: String },
    #[error("{why}, so nothing is recorded.")]
    NotRecorded { why: String },
    #[error(
        "A run of {time_s:.2} s is too short for {name}, which needs {shortest_s} s. Repeat the work inside the program."
    )]
    RunTooShort { name: String, time_s: f64, shortest_s: f64 },
    #[error("{name} has {gaps} gap(s), under a tenth of any run, for which its mean stands in.")]
    ShortGaps { name: String, gaps: u64 },
    #[error("{name} has gaps over more than a tenth of a run, so its energy is not known.")]
    LongGaps { name: String },
    #[error("The last run did not finish, and is left out.")]
    UnfinishedRun,
    #[error("The calibration has a gain alone, so NVML's offset remains in the energy.")]
    OffsetUncalibrated,
    #[error("No limit was tried, so this is a guess. --apply probes a few, and restores the card's own.")]
    NoLimitTried,
}

/// In a sentence, or `None` for a rig that sees the whole board or has no meter.
pub fn what_the_meters_miss(rig: &Rig) -> Option<&'static str> {
    if rig.meters_cover_board() {
        return None;
    }
    let first = rig.dc_meters().chain(&rig.meters).next()?;
    first.point.what_it_misses()
}
