//! Makes priced kernels, and the time between them, add up to a measured whole.

use crate::{BreakdownError, BreakdownWarning};
use picojoule_types::Origin;
use picojoule_types::breakdown::{Basis, Breakdown, Part};

/// A resting card's power is known no better than this share of it.
const REST_DOUBT: f64 = 0.1;
/// Asleep, an H100 draws this share of its floor.
const ASLEEP_SHARE: f64 = 0.55;
/// A second run of a program does not take just the same energy.
const REPEAT_DOUBT: f64 = 0.02;

/// One run of a program without the profiler.
pub struct Measured {
    /// Measured or simulated.
    pub origin: Origin,
    /// From its start to its end.
    pub time_s: f64,
    /// The board's.
    pub energy_j: f64,
    /// The board's power just before.
    pub idle_w: f64,
    /// The table's floor: an awake card with nothing to do.
    pub floor_w: f64,
}

/// What the measurement and the prices differ by goes to the kernels and to the time between them, as each is in doubt.
/// So a program that is mostly start-up does not have its kernels scaled by an error in the idle power.
pub fn scale_to(found: &mut Breakdown, measured: &Measured) -> Result<(), BreakdownError> {
    if found.time_s > 1.1 * measured.time_s {
        return Err(BreakdownError::UnlikeRuns { kernels_s: found.time_s, whole_s: measured.time_s });
    }
    let between_s = (measured.time_s - found.time_s).max(0.0);
    // Just after other work the card is still awake, and it falls asleep while the program starts up.
    let is_awake = measured.idle_w > (1.0 - REST_DOUBT) * measured.floor_w;
    let idle_w = if is_awake { ASLEEP_SHARE * measured.idle_w } else { measured.idle_w };
    let awake_w = measured.floor_w.max(measured.idle_w);
    let rest_w = (idle_w + awake_w) / 2.0;
    let rest_doubt_j = ((awake_w - idle_w).abs() / 2.0 + REST_DOUBT * rest_w) * between_s;
    let kernels_doubt_j = (found.energy_high_j - found.energy_low_j) / 2.0;
    let priced_j = found.energy_j + rest_w * between_s;
    if (measured.energy_j - priced_j).abs() > 1.5 * rest_doubt_j.hypot(kernels_doubt_j) {
        found.warnings.add(BreakdownWarning::FarFromMeasured { priced_j, measured_j: measured.energy_j });
    }
    let kernels_share = (kernels_doubt_j / rest_doubt_j.hypot(kernels_doubt_j)).powi(2);
    let kernels_j = (found.energy_j + kernels_share * (measured.energy_j - priced_j)).clamp(0.0, measured.energy_j);
    let scale = kernels_j / found.energy_j;
    let sum_doubt_j = (kernels_doubt_j * (1.0 - kernels_share).sqrt()).hypot(REPEAT_DOUBT * kernels_j);
    for kernel in &mut found.kernels {
        let own_j = kernel.energy_j.unwrap_or(0.0);
        // The measurement settles the sum, and not how it is split.
        let share = own_j / found.energy_j;
        let own_doubt_j = (kernel.energy_high_j - own_j) * scale * (1.0 - share).max(0.0).sqrt();
        let doubt_j = own_doubt_j.hypot(sum_doubt_j * share);
        kernel.energy_j = Some(own_j * scale);
        kernel.energy_low_j = (own_j * scale - doubt_j).max(0.0);
        kernel.energy_high_j = own_j * scale + doubt_j;
        kernel.basis = Basis::Scaled;
        kernel.causes.iter_mut().for_each(|cause| cause.energy_j *= scale);
    }
    let between_j = measured.energy_j - kernels_j;
    found.between = Some(Part {
        name: "between kernels".into(),
        label: "between kernels".into(),
        time_s: between_s,
        energy_j: Some(between_j),
        energy_low_j: (between_j - sum_doubt_j).max(0.0),
        energy_high_j: between_j + sum_doubt_j,
        basis: Basis::Scaled,
        ..Part::default()
    });
    found.scale = Some(scale);
    found.time_s = measured.time_s;
    found.energy_j = measured.energy_j;
    found.energy_low_j = measured.energy_j * (1.0 - REPEAT_DOUBT);
    found.energy_high_j = measured.energy_j * (1.0 + REPEAT_DOUBT);
    if found.origin != Origin::Simulated {
        found.origin = measured.origin;
    }
    Ok(())
}
