//! Finds when a polled reading really changed, and how often it does.

use crate::trace::{Trace, median_step_s};
use picojoule_stats::{deviation, mean, median};
use picojoule_types::{Estimate, Quantity};

/// With fewer, values that repeat by chance would pass for the sensor's own pace.
const LEAST_POLLS_PER_UPDATE: f64 = 1.5;
const LEAST_INTERVALS: usize = 8;
/// An update's time is averaged with this many neighbours on each side.
const NEIGHBOURS: usize = 4;
/// The counter's steps are too coarse to turn into watts over less than this.
const COUNTER_SPAN_S: f64 = 1.0;
const LONGEST_FITTED_SPAN_S: f64 = 2.5;
/// More values than this, which take hours, add nothing to a fit but memory.
const MOST_POINTS: usize = 400_000;
/// A value that is polled again this soon is most likely the same update, and no further reading.
const SAME_UPDATE_S: f64 = 0.09;
/// As long as the slowest sensor takes to update.
pub const LONGEST_PERIOD_S: f64 = 0.11;

/// A value of NVML's, and when it appeared.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time_s: f64,
    /// How far from `time_s` it may really have appeared, apart from a delay that all values share.
    pub doubt_s: f64,
    pub watts: f64,
    /// The span that it is the mean of, when we made it one. Otherwise that is the sensor's unknown window.
    pub span_s: Option<f64>,
}

/// The samples that differ from the one before, each dated between the two polls.
struct Change {
    after_s: f64,
    by_s: f64,
    value: f64,
}

impl Change {
    fn time_s(&self) -> f64 {
        (self.after_s + self.by_s) / 2.0
    }
}

pub struct Updates {
    pub period_s: Quantity,
    /// Seconds, their doubt, and values.
    values: Vec<(f64, f64, f64)>,
}

fn period_s(changes: &[Change], polls: usize, poll_s: f64) -> Quantity {
    let too_slow = format!("it was polled every {:.0} ms, which is hardly faster than it changes", poll_s * 1000.0);
    if changes.len() as f64 * LEAST_POLLS_PER_UPDATE > polls as f64 {
        return Err(too_slow);
    }
    let too_steady = || "it changed too seldom".to_owned();
    let intervals: Vec<f64> = changes.windows(2).map(|pair| pair[1].time_s() - pair[0].time_s()).collect();
    // Polling blurs each interval, and an update that repeats its value hides in a double one.
    let mut period_s = median(intervals.iter().copied()).ok_or_else(too_steady)?;
    let mut singles = Vec::new();
    for _ in 0..3 {
        singles = intervals
            .iter()
            .copied()
            .filter(|&interval| interval < period_s + f64::max(0.25 * period_s + poll_s / 2.0, 1.05 * poll_s))
            .collect();
        period_s = mean(singles.iter().copied()).ok_or_else(too_steady)?;
    }
    let count = singles.len() as f64;
    let deviation = deviation(singles.iter().copied()).ok_or_else(too_steady)?;
    if period_s < LEAST_POLLS_PER_UPDATE * poll_s {
        return Err(too_slow);
    }
    // A period of only a few polls is told from chance by how few updates go missing.
    let is_regular = period_s > 4.0 * poll_s || count > 0.85 * intervals.len() as f64;
    if singles.len() < LEAST_INTERVALS || !is_regular || deviation > 0.1 * period_s + poll_s / 2.0 {
        return Err(too_steady());
    }
    let half_width = 2.0 * deviation / count.sqrt() + poll_s / count;
    Ok(Estimate { value: period_s, low: period_s - half_width, high: period_s + half_width })
}

/// A change's seconds, their doubt, and its value. Updates come at a steady pace, so the neighbours date each one more
/// finely than its own two polls.
fn dated(changes: &[Change], at: usize, period_s: f64, poll_s: f64) -> (f64, f64, f64) {
    let change = &changes[at];
    let near = &changes[at.saturating_sub(NEIGHBOURS)..changes.len().min(at + NEIGHBOURS + 1)];
    let in_step_s = |other: &Change| ((other.time_s() - change.time_s()) / period_s).round() * period_s;
    let mean_s = mean(near.iter().map(|other| other.time_s() - in_step_s(other))).unwrap_or(change.time_s());
    let time_s = mean_s.max(change.after_s).min(change.by_s);
    // The stretch that all of their polls allow. A pace that wavers may leave none.
    let earliest_s = near.iter().map(|other| other.after_s - in_step_s(other)).fold(f64::MIN, f64::max);
    let latest_s = near.iter().map(|other| other.by_s - in_step_s(other)).fold(f64::MAX, f64::min);
    let doubt_s = (time_s - earliest_s).abs().max((latest_s - time_s).abs());
    (time_s, doubt_s.min(poll_s / 2.0), change.value)
}

impl Updates {
    pub fn of(samples: &[(f64, f64)]) -> Self {
        let poll_s = median_step_s(samples).unwrap_or(0.0);
        // A change first seen after a gap in the polling cannot be dated.
        let pairs = samples.windows(2).filter(|pair| pair[0].1 != pair[1].1 && pair[1].0 - pair[0].0 <= 5.0 * poll_s);
        let changes: Vec<Change> =
            pairs.map(|pair| Change { after_s: pair[0].0, by_s: pair[1].0, value: pair[1].1 }).collect();
        let period_s = period_s(&changes, samples.len(), poll_s);
        let Ok(Estimate { value: period, .. }) = period_s else {
            // A poll's value is anything up to a period old.
            let doubt_s = (LEAST_POLLS_PER_UPDATE * poll_s).min(LONGEST_PERIOD_S) / 2.0;
            let mut values: Vec<_> = samples.iter().map(|&(time_s, value)| (time_s, doubt_s, value)).collect();
            values.dedup_by(|later, kept| later.2 == kept.2 && later.0 - kept.0 < SAME_UPDATE_S);
            return Self { period_s, values };
        };

        let values = (0..changes.len()).map(|at| dated(&changes, at, period, poll_s)).collect();
        Self { values, period_s }
    }

    pub fn as_power(&self) -> Vec<Point> {
        self.every(self.values.len() / MOST_POINTS + 1)
    }

    pub fn all_as_power(&self) -> Vec<Point> {
        self.every(1)
    }

    fn every(&self, step: usize) -> Vec<Point> {
        let values = self.values.iter().step_by(step);
        values.map(|&(time_s, doubt_s, watts)| Point { time_s, doubt_s, watts, span_s: None }).collect()
    }

    /// The counter's power from each value to the next, with a gap where it was reset.
    pub fn as_counter_trace(&self) -> Option<Trace> {
        let steps = self.values.windows(2).map(|pair| (pair[0].0, pair[1].0, pair[1].2 - pair[0].2));
        let rising = steps.filter(|(from_s, to_s, gained_j)| to_s > from_s && *gained_j >= 0.0);
        Trace::new(rising.map(|(from_s, to_s, gained_j)| (from_s, to_s, gained_j / (to_s - from_s))))
    }

    /// The counter's mean power over consecutive spans of at least `least_span_s`.
    pub fn as_counter(&self, least_span_s: f64) -> Vec<Point> {
        let mut points = Vec::new();
        let mut start: Option<(f64, f64)> = None;
        for &(time_s, doubt_s, joules) in &self.values {
            match start.map(|(start_s, start_j)| (time_s - start_s, joules - start_j)) {
                Some((span_s, gained_j)) if gained_j >= 0.0 && span_s < least_span_s.max(COUNTER_SPAN_S) => continue,
                Some((span_s, gained_j)) if gained_j >= 0.0 => {
                    points.push(Point { time_s, doubt_s, watts: gained_j / span_s, span_s: Some(span_s) })
                }
                // A counter that falls has been reset.
                _ => {}
            }
            start = Some((time_s, joules));
        }
        points
    }
}

/// A reading's means over `span_s`, half a span apart, for a meter too slow to follow the reading itself.
pub fn smoothed(held: &Trace, span_s: f64) -> Vec<Point> {
    let ends_s = (2..=(2.0 * held.span.duration_s() / span_s) as usize)
        .map(|half| held.span.start_s + half as f64 * span_s / 2.0);
    // Unless the span dwarfs any sensor's own window, the two add up to a window that has to be fitted.
    let known_s = if span_s > LONGEST_FITTED_SPAN_S { Some(span_s) } else { None };
    ends_s
        .filter_map(|time_s| {
            Some(Point { time_s, doubt_s: 0.0, watts: held.mean_w(time_s - span_s, time_s)?, span_s: known_s })
        })
        .collect()
}

/// At most a few hundred points that keep what dates a reading: its largest jumps, and an even spread of the rest.
pub fn most_telling(points: &[Point]) -> Vec<Point> {
    const JUMPS: usize = 400;
    const SPREAD: usize = 200;
    let jump = |at: usize| (points[at].watts - points[at.saturating_sub(1)].watts).abs();
    let mut chosen: Vec<usize> = (0..points.len()).collect();
    chosen.sort_by(|&a, &b| jump(b).total_cmp(&jump(a)));
    chosen.truncate(if points.len() > JUMPS + SPREAD { JUMPS } else { points.len() });
    chosen.extend((0..points.len()).step_by(points.len() / SPREAD + 1));
    chosen.sort_unstable();
    chosen.dedup();
    chosen.into_iter().map(|at| points[at]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    /// The period that is found when a sensor repeats its value on this share of its updates.
    fn found_ms(period_ms: u32, poll_ms: u32, repeats: f64) -> Option<f64> {
        let (mut random, mut value) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0.0);
        let update = |_| {
            value += f64::from(!random.random_bool(repeats));
            value
        };
        let values: Vec<f64> = (0..=300 * poll_ms / period_ms).map(update).collect();
        let polls =
            (0..300).map(|poll| (f64::from(poll * poll_ms) / 1e3, values[(poll * poll_ms / period_ms) as usize]));
        Updates::of(&polls.collect::<Vec<_>>()).period_s.ok().map(|period_s| period_s.value * 1e3)
    }

    #[test]
    fn a_value_counts_once_even_where_a_long_rest_hides_the_period() {
        // Polled twice for each update. At rest, the value changes at only one update in five.
        let value = |update: u32| f64::from(if update < 100 { update } else { update / 5 });
        let polls: Vec<_> = (0..1000).map(|poll| (0.05 * f64::from(poll), value(poll / 2))).collect();
        let updates = Updates::of(&polls);
        assert!(updates.period_s.is_err());
        assert_eq!(updates.all_as_power().len(), 500);
    }

    #[test]
    fn a_period_is_right_or_unknown() {
        assert!(found_ms(104, 10, 0.2).is_some() && found_ms(100, 50, 0.0).is_some());
        for (period_ms, poll_ms) in [(104, 10), (100, 50), (63, 50), (20, 10), (100, 100), (20, 100), (100, 1000)] {
            for repeats in [0.0, 0.2, 0.5, 0.7, 0.95] {
                let found = found_ms(period_ms, poll_ms, repeats);
                let is_right = |found_ms: f64| (found_ms / f64::from(period_ms) - 1.0).abs() < 0.05;
                assert!(
                    found.is_none_or(is_right),
                    "{found:?} for {period_ms} ms, polled every {poll_ms}, repeating {repeats}"
                );
            }
        }
    }
}
