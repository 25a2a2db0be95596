//! The floor over the launch's time, plus its work, within the power limit.

use crate::DeviceProfile;
use crate::energy::Spent;
use crate::prices::Cost;
use crate::time::Timing;
use picojoule_types::prediction::{Prediction, Term};
use picojoule_types::{Estimate, MemoryLevel, Table};

/// The share of the limit that must lie above the resting power for a launch to be slowed in place of scaled.
const LEAST_HEADROOM: f64 = 0.2;

/// The launch reaches L2 or DRAM, and the table has no cost for that level.
fn has_unmeasured_traffic(spent: &[Spent], table: &Table) -> bool {
    let lacks = |level| table.levels.iter().all(|cost| cost.level != level);
    let reaches_l2 = spent.iter().any(|each| each.l2.value > 0.0);
    let reaches_dram = spent.iter().any(|each| each.dram.value > 0.0);
    (reaches_l2 && lacks(MemoryLevel::L2)) || (reaches_dram && lacks(MemoryLevel::Dram))
}

/// Fills in the power and the energy, and stretches the time if the limit holds the card back.
/// Returns what is left of every cost, which is less than all only if the time cannot give it room.
pub fn add_energy(
    prediction: &mut Prediction,
    timing: &Timing,
    spent: &[Spent],
    table: &Table,
    floor: Estimate,
    profile: &DeviceProfile,
) -> f64 {
    let floor_w = Cost::from(floor);
    // Unlike a row, it may lie below zero.
    let activity_w = table.board.activity_w_per_sm.map(|each| Cost { value: each.value, doubt: each.half_width() });
    let activity_w = activity_w.unwrap_or_default().times(timing.busy_sms);
    let resting_w = floor_w.plus(activity_w);
    let mut instructions = Cost::default();
    let mut work = Cost::default();
    for (spent, totals) in spent.iter().zip(&timing.memory.totals) {
        work = work.plus(spent.total());
        if totals.level.is_none() {
            instructions = instructions.plus(spent.own);
        }
    }
    // Costs do not quite add up, by twice the error that the table's mixed kernels had.
    let mixing_share = table.additivity.as_ref().map_or(0.0, |additivity| 2.0 * additivity.error_percent / 100.0);
    let work_doubt_j = work.doubt.hypot(work.value * mixing_share);

    let limit_w = table.power_limit_w.unwrap_or(f64::MAX).min(profile.power_limit_w);
    let headroom_w = limit_w - resting_w.value;
    // Near its floor a card lowers that too, and another card's costs say nothing of when this one throttles.
    let may_be_slowed =
        !prediction.time_is_measured && profile.describes(table) && headroom_w > LEAST_HEADROOM * limit_w;
    // Nor does a cost that only stands in, so that leaves the time as it is, and widens its interval.
    let is_slowed = may_be_slowed && !has_unmeasured_traffic(spent, table);
    prediction.power_capped = work.value > headroom_w * prediction.time_s;
    let stretch = (work.value / headroom_w / prediction.time_s).max(1.0);
    if may_be_slowed {
        prediction.time_high_s *= stretch;
    }
    if is_slowed {
        prediction.time_s *= stretch;
        prediction.time_low_s *= stretch;
    }
    let time_s = prediction.time_s;
    let energy_j = (resting_w.value * time_s + work.value).min(limit_w * time_s);
    let own_doubt_j = work_doubt_j.hypot(resting_w.doubt * time_s);
    let doubt_j = |other_s: f64| own_doubt_j.hypot(resting_w.value * (other_s - time_s));
    prediction.energy_j = Some(energy_j);
    prediction.energy_low_j = Some((energy_j - doubt_j(prediction.time_low_s)).max(0.0));
    prediction.energy_high_j = Some((energy_j + doubt_j(prediction.time_high_s)).min(limit_w * prediction.time_high_s));
    prediction.power_w = Some((energy_j / time_s).min(limit_w));
    prediction.sensor_uncertainty_percent = table.sensor_uncertainty_percent;

    let scale = energy_j / (resting_w.value * time_s + work.value).max(f64::MIN_POSITIVE);
    if prediction.power_capped {
        prediction.bottleneck = format!("the power limit of {limit_w:.0} W, and below it {}", timing.bottleneck);
        let slowed =
            "The limit slows the launch at unchanged costs. A real card also lowers its voltage, and loses less.";
        if is_slowed {
            prediction.assumptions.push(slowed.into());
        } else {
            prediction.warnings.add(crate::PredictWarning::ScaledToLimit { scale });
        }
    }
    let terms = [
        ("floor", floor_w.value * time_s * scale),
        ("active SMs", activity_w.value * time_s * scale),
        ("instructions", instructions.value * scale),
        ("memory", (work.value - instructions.value) * scale),
    ];
    prediction.terms = terms.map(|(name, energy_j)| Term { name, energy_j }).into();
    scale
}
