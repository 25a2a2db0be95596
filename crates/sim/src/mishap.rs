//! What a rig file may have go wrong, and when.

use serde::Deserialize;

/// One `[[simulation.mishaps]]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mishap {
    /// What goes wrong.
    pub kind: MishapKind,
    /// When it begins, on the simulated clock.
    pub at_s: f64,
    /// How long it lasts.
    pub for_s: f64,
    /// It comes again after this long, from start to start.
    pub every_s: Option<f64>,
    /// Its meaning depends on the kind.
    #[serde(default)]
    pub size: f64,
    /// For a fault or a hang: the only kernel that has it.
    pub kernel: Option<String>,
    /// In a box: the only card that has it.
    pub card: Option<u32>,
}

/// The disturbances that a sweep must notice or survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MishapKind {
    /// Draws `size` watts, and is listed.
    OtherProcess,
    /// Draws `size` watts, and is not.
    HiddenLoad,
    /// The same, but it grows from nothing.
    CreepingLoad,
    /// Halves the clock, and says so.
    Slowdown,
    /// Lowers the clock by `size` MHz, and gives no reason.
    ClockDrift,
    /// NVML's power readings freeze.
    StuckSensor,
    /// NVML's power readings all say `size` watts.
    WrongReading,
    /// The energy counter reads zero.
    CounterBlip,
    /// The card is split by MIG. Only `at_s = 0` has a meaning.
    Partitioned,
    /// The energy counter runs `size` times as fast.
    CounterDrift,
    /// A share `size` of NVML's polls fail.
    NvmlErrors,
    /// Every read from a meter's port fails.
    MeterUnplugged,
    /// Launches fail with an illegal address.
    Fault,
    /// Launches never end.
    Hang,
}

impl Mishap {
    /// How long it has been under way, if it is.
    pub(crate) fn elapsed_s(&self, now_s: f64) -> Option<f64> {
        let since_s = now_s - self.at_s;
        let elapsed_s = self.every_s.map_or(since_s, |every_s| since_s % every_s);
        if since_s >= 0.0 && elapsed_s < self.for_s { Some(elapsed_s) } else { None }
    }
}

/// The one of this kind that is under way.
pub fn current(mishaps: &[Mishap], kind: MishapKind, now_s: f64) -> Option<&Mishap> {
    mishaps.iter().find(|each| each.kind == kind && each.elapsed_s(now_s).is_some())
}
