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
    /// Its meaning depends on the kind.
    #[serde(default)]
    pub size: f64,
    /// For a fault or a hang: the only kernel that has it.
    pub kernel: Option<String>,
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

/// The one of this kind that is under way.
pub fn current(mishaps: &[Mishap], kind: MishapKind, now_s: f64) -> Option<&Mishap> {
    mishaps.iter().find(|each| each.kind == kind && (each.at_s..each.at_s + each.for_s).contains(&now_s))
}
