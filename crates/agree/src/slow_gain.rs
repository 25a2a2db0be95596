//! Gain and offset from a slow meter on a load that never holds still.
//!
//! Both sides are averaged over the meter's own intervals, since nothing is known of the load within one. Each
//! instrument still smears a change into the next interval, which would tilt the line, so the differences from the
//! neighbouring intervals are fitted too.

use crate::gain::{GainFit, LEAST_RANGE_W, NEVER_STILL, TOO_SHORT};
use crate::line::{Line, about, half_widths};
use picojoule_types::Estimate;

/// Each neighbour that is fitted, on both sides, takes this many intervals.
const INTERVALS_PER_NEIGHBOUR: usize = 25;
const MOST_NEIGHBOURS: usize = 4;

#[derive(Clone, Copy)]
pub struct Interval {
    pub time_s: f64,
    pub meter_w: f64,
    pub nvml_w: f64,
}

type Side = fn(&Interval) -> f64;
const METER: Side = |interval| interval.meter_w;
const NVML: Side = |interval| interval.nvml_w;

/// Takes out of `values` what follows `other`.
fn take_out(values: &mut [f64], other: &[f64]) {
    let mean = picojoule_stats::mean(other.iter().copied()).unwrap_or(0.0);
    let product = |values: &[f64]| values.iter().zip(other).map(|(value, each)| value * (each - mean)).sum::<f64>();
    let share = product(values) / product(other).max(1e-9);
    values.iter_mut().zip(other).for_each(|(value, each)| *value -= share * each);
}

/// An interval with `reach` neighbours on each side. Beyond the nearest, the last one before an end or a gap stands in
/// for those missing: a log's only rests are often at its ends.
fn run_around(intervals: &[Option<Interval>], at: usize, reach: usize) -> Option<Vec<Interval>> {
    let side = |outwards: &mut dyn Iterator<Item = &Option<Interval>>| {
        let mut side: Vec<Interval> = outwards.take(reach).map_while(|interval| *interval).collect();
        side.resize(reach, *side.last()?);
        Some(side)
    };
    let before = side(&mut intervals[..at].iter().rev())?;
    let after = side(&mut intervals[at + 1..].iter())?;
    Some(before.into_iter().rev().chain([intervals[at]?]).chain(after).collect())
}

/// The line of `y` on `x` in the middle of each run, and the half-widths of its slope and intercept.
fn line_in_runs(runs: &[Vec<Interval>], x: Side, y: Side) -> Result<(Line, (f64, f64)), &'static str> {
    let middle = runs.first().ok_or(TOO_SHORT)?.len() / 2;
    let column = |value: &dyn Fn(&[Interval]) -> f64| runs.iter().map(|run| value(run)).collect::<Vec<f64>>();
    let neighbours = (0..=2 * middle).filter(|&at| at != middle);
    let mut differences: Vec<_> = neighbours.map(|at| column(&|run| x(&run[at]) - x(&run[middle]))).collect();
    let mut xs = column(&|run| x(&run[middle]));
    let mut ys = column(&|run| y(&run[middle]));
    while let Some(difference) = differences.pop() {
        differences.iter_mut().chain([&mut xs, &mut ys]).for_each(|values| take_out(values, &difference));
    }
    let line = Line::through(xs.iter().copied().zip(ys.iter().copied()));
    let line = line.filter(|line| (line.spread_x / line.count).sqrt() > LEAST_RANGE_W / 4.0).ok_or(NEVER_STILL)?;
    let rows: Vec<_> = runs.iter().zip(xs).zip(ys).map(|((run, x), y)| (run[middle].time_s, x, y)).collect();
    Ok((line, half_widths(&rows, line, 0.0, 2 * middle).ok_or(TOO_SHORT)?))
}

/// A side that only samples the load is noisy, and flattens a line that is fitted on it. So the line is fitted both
/// ways round, and the intervals hold both. `intervals` are consecutive, with `None` in gaps.
pub fn fit_over_intervals(intervals: &[Option<Interval>], is_nvml_dense: bool) -> Result<GainFit, &'static str> {
    let reach = (intervals.iter().flatten().count() / INTERVALS_PER_NEIGHBOUR).clamp(1, MOST_NEIGHBOURS);
    let runs: Vec<Vec<Interval>> = (0..intervals.len()).filter_map(|at| run_around(intervals, at, reach)).collect();
    let (line, (gain_width, offset_width)) = line_in_runs(&runs, METER, NVML)?;
    let on_meter = [about(line.gain, gain_width), about(line.offset_w, offset_width)];
    let (line, (slope_width, intercept_width)) = line_in_runs(&runs, NVML, METER)?;
    let gain = 1.0 / line.gain;
    let on_nvml = [about(gain, slope_width * gain * gain), about(-line.offset_w * gain, intercept_width * gain)];
    let [gain, offset_w] = [0, 1].map(|at| Estimate {
        value: if is_nvml_dense { on_nvml[at].value } else { on_meter[at].value },
        low: on_nvml[at].low.min(on_meter[at].low),
        high: on_nvml[at].high.max(on_meter[at].high),
    });
    Ok(GainFit { gain, offset_w, pairs: intervals.iter().flatten().map(|each| (each.meter_w, each.nvml_w)).collect() })
}
