//! What makes a rig's figures worth less, without stopping a job.

use crate::{Discarded, Sharing};
use picojoule_types::Rig;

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
    #[error("the window is too short, as it needs {shortest_s} s. Put more work into it, or repeat the work")]
    WindowTooShort { shortest_s: f64 },
    #[error(
        "the window is too short for how much the power changed, and could be {percent:.0} % off. Put more work into \
         it, or repeat the work"
    )]
    #[strum(serialize = "window-too-short")]
    WindowBlurred { percent: f64 },
    #[error("The energy is known within {percent:.1} %, and {wanted_percent} % was asked for. Allow more time.")]
    ToleranceMissed { percent: f64, wanted_percent: f64 },
    #[error("{name} has {gaps} gap(s), under a tenth of any run, for which its mean stands in.")]
    ShortGaps { name: String, gaps: u64 },
    #[error("{name} gave readings for only {covered_s:.1} of {duration_s:.1} s, and its figures are for that time.")]
    PartlyCovered { name: String, covered_s: f64, duration_s: f64 },
    #[error(
        "NVML gave {} impossible reading(s), such as {:.0} W. They were left out.", .0.polls, .0.watts
    )]
    ReadingsDiscarded(Discarded),
    #[error(
        "The meter has {meter_w:.0} W where NVML has {nvml_w:.0} W. Check that `rails` lists all that feeds this card, \
         and nothing else."
    )]
    MeterUnlikeNvml { meter_w: f64, nvml_w: f64 },
    #[error(
        "The program also ran on GPU {}, whose energy is NOT in these figures. Add --gpu all.",
        .0.iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
    )]
    OtherGpusUsed(Vec<u32>),
    #[error("The wall meter sees all cards at once, so a sweep of several does not record it.")]
    WallMeterUnused,
    #[error("The last run did not finish, and is left out.")]
    UnfinishedRun,
    #[error("The calibration has a gain alone, so NVML's offset remains in the energy.")]
    OffsetUncalibrated,
    #[error("The calibration was made with driver {then}, and this is {now}. Run `picojoule agree` again.")]
    CalibratedOnOtherDriver { then: String, now: String },
    #[error("The calibration is of {day}, over a year ago. Run `picojoule agree` again.")]
    OldCalibration { day: String },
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
