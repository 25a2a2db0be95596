//! Finds where NVML stood still although the load did not, and takes those stretches out.

use crate::meter::Meter;
use crate::{Comparison, NvmlSeries};
use picojoule_types::{FrozenWatch, Still, Window};

/// The slowest reading has followed a change by then.
const FOLLOWING_S: f64 = 1.2;
/// No reading is so coarse that it misses this.
const CLEAR_CHANGE_W: f64 = 25.0;
/// Fewer polls can have one value by chance, as when a load comes round with them.
const LEAST_POLLS: usize = 8;

fn has_meter_moved(meter: &Meter, window: Window) -> bool {
    let starts_s =
        (0..(window.duration_s() / FOLLOWING_S) as u32).map(|at| window.start_s + f64::from(at) * FOLLOWING_S);
    let mean_w =
        |start_s| meter.trace.mean_w(meter.map.to_meter_s(start_s), meter.map.to_meter_s(start_s + FOLLOWING_S));
    let means_w: Vec<f64> = starts_s.filter_map(mean_w).collect();
    means_w.iter().any(|watts| (watts - means_w[0]).abs() > CLEAR_CHANGE_W)
}

/// The stretches of `series` that missed a change of load, by the meter or by a step that is known.
pub fn stretches(series: &NvmlSeries, meter: Option<&Meter>, steps: &[Window]) -> Vec<Still> {
    let is_frozen = |still: &Still| {
        let window = Window { end_s: still.window.end_s - FOLLOWING_S, ..still.window };
        let holds = |time_s: f64| (window.start_s..window.end_s).contains(&time_s);
        let missed_a_step = steps.iter().any(|step| holds(step.start_s) || holds(step.end_s));
        let polls = series.samples.iter().filter(|(time_s, _)| holds(*time_s)).count();
        polls >= LEAST_POLLS && (missed_a_step || meter.is_some_and(|meter| has_meter_moved(meter, window)))
    };
    FrozenWatch::of(series.samples.iter().copied()).stretches().filter(is_frozen).collect()
}

pub fn without(comparison: &Comparison, frozen: &[Still]) -> Comparison {
    let is_frozen = |time_s: f64| frozen.iter().any(|it| (it.window.start_s..=it.window.end_s).contains(&time_s));
    let mut sound = comparison.clone();
    for series in &mut sound.nvml {
        series.samples.retain(|(time_s, _)| !is_frozen(*time_s));
    }
    sound.steps.retain(|step| !is_frozen(step.start_s));
    sound
}

pub fn describe(frozen: &[Still]) -> Option<String> {
    let first = frozen.first()?;
    let for_s: f64 = frozen.iter().map(|still| still.window.duration_s()).sum();
    Some(format!(
        "NVML was frozen for {for_s:.0} s while the load changed, first at {:.1} W from {:.0} s on.",
        first.watts, first.window.start_s
    ))
}
