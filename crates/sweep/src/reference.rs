//! Holds each visit of the reference kernel, and the stretch that it ends, against the earlier ones.

use crate::Shape;
use picojoule_stats::{mean, median};
use picojoule_types::{Disturbance, Window};

/// Leakage's slope as it is assumed before the visits show it.
const LEAKAGE_W_PER_C: f64 = 0.7;
const LEAKAGE_DEVIATION_W_PER_C: f64 = 0.7;
/// The scatter that is assumed before they show that, and how many visits the assumption is worth.
const SCATTER_SHARE: f64 = 0.01;
const ASSUMED_VISITS: f64 = 3.0;
/// How far the counter's rise over the integrated power may stray from its usual value.
const COUNTER_TOLERANCE: f64 = 0.06;
const LEAST_RATIOS: usize = 2;
/// Fewer visits may all have borne a hidden load.
const TRUSTED_VISITS: usize = 3;

/// Warm memory and its fans add up to this share of a stream's power, which comes and goes within about this time.
const MEMORY_HEAT_SHARE: f64 = 0.07;
const MEMORY_HEAT_S: f64 = 60.0;

#[derive(Clone, Copy)]
pub struct Visit {
    pub end_s: f64,
    pub shape: Shape,
    pub power_w: f64,
    pub temperature_c: f64,
}

#[derive(Default)]
pub struct ReferenceWatch {
    /// How far off a visit has drifted. It is back within half of that.
    drift_deviations: f64,
    visits: Vec<Visit>,
    counter_ratios: Vec<f64>,
    has_counter_strayed: bool,
    is_drifting: bool,
    /// What the memory's heat may have added when the last stream ended, and when that was.
    memory_heat_w: f64,
    streamed_until_s: f64,
}

impl ReferenceWatch {
    pub fn new(drift_deviations: f64) -> Self {
        Self { drift_deviations, ..Self::default() }
    }

    /// A plateau that streamed through DRAM has warmed the memory.
    pub fn note_stream(&mut self, window: Window, power_w: f64) {
        let gained_w = MEMORY_HEAT_SHARE * power_w * (1.0 - (-2.0 * window.duration_s() / MEMORY_HEAT_S).exp());
        self.memory_heat_w = self.memory_heat_at(window.end_s) + gained_w;
        self.streamed_until_s = window.end_s;
    }

    fn memory_heat_at(&self, time_s: f64) -> f64 {
        self.memory_heat_w * ((self.streamed_until_s - time_s) / MEMORY_HEAT_S).exp()
    }

    /// `counter_ratio` is that of the stretch since the visit before.
    pub fn judge(&mut self, visit: Visit, counter_ratio: Option<f64>) -> Option<Disturbance> {
        self.visits.retain(|earlier| earlier.shape == visit.shape);
        let allowed = if self.is_drifting { self.drift_deviations / 2.0 } else { self.drift_deviations };
        let deviations = self.deviations_off(visit).unwrap_or(0.0);
        if deviations < -allowed && self.visits.len() < TRUSTED_VISITS {
            self.forget_power();
        }
        self.is_drifting = deviations.abs() > allowed && !self.visits.is_empty();
        if self.is_drifting {
            return Some(Disturbance::ReferenceDrift);
        }
        self.visits.push(visit);
        self.judge_counter(counter_ratio?)
    }

    fn judge_counter(&mut self, ratio: f64) -> Option<Disturbance> {
        let strayed_before = self.has_counter_strayed;
        self.has_counter_strayed = self.usual_ratio().is_some_and(|usual| (ratio - usual).abs() > COUNTER_TOLERANCE);
        if !self.has_counter_strayed {
            self.counter_ratios.push(ratio);
            return None;
        }
        // Twice in a row is how this counter is from now on.
        if strayed_before {
            self.counter_ratios.clear();
        }
        Some(Disturbance::EnergyCounter)
    }

    /// `None` also for a counter that is not the integral of the power, as its ratio then moves with the load.
    fn usual_ratio(&self) -> Option<f64> {
        if self.counter_ratios.len() < LEAST_RATIOS {
            return None;
        }
        median(self.counter_ratios.iter().copied()).filter(|usual| (usual - 1.0).abs() <= COUNTER_TOLERANCE)
    }

    pub fn forget_power(&mut self) {
        self.visits.clear();
    }

    /// How far a visit lies above a line in temperature through the earlier ones. `None` for the first.
    fn deviations_off(&self, now: Visit) -> Option<f64> {
        let count = self.visits.len() as f64;
        let mean_c = mean(self.visits.iter().map(|each| each.temperature_c))?;
        let mean_w = mean(self.visits.iter().map(|each| each.power_w))?;
        let assumed_w2 = (SCATTER_SHARE * mean_w).powi(2);
        // The assumed slope counts like visits with this spread in temperature.
        let prior_c2 = assumed_w2 / LEAKAGE_DEVIATION_W_PER_C.powi(2);
        let spread_c2 = self.sum(|each| (each.temperature_c - mean_c).powi(2)) + prior_c2;
        let product = self.sum(|each| (each.temperature_c - mean_c) * (each.power_w - mean_w));
        let slope = (product + prior_c2 * LEAKAGE_W_PER_C) / spread_c2;
        let residual_w = |each: &Visit| each.power_w - mean_w - slope * (each.temperature_c - mean_c);
        let squares_w2 = self.sum(|each| residual_w(each).powi(2)) + ASSUMED_VISITS * assumed_w2;
        let scatter_w2 = squares_w2 / (count - 1.0 + ASSUMED_VISITS);
        let variance = scatter_w2 * (1.0 + 1.0 / count + (now.temperature_c - mean_c).powi(2) / spread_c2);
        let memory_heat_w = residual_w(&now).clamp(0.0, self.memory_heat_at(now.end_s));
        Some((residual_w(&now) - memory_heat_w) / variance.sqrt())
    }

    fn sum(&self, term: impl Fn(&Visit) -> f64) -> f64 {
        self.visits.iter().map(term).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heat_is_no_drift_but_the_same_watts_without_heat_are() {
        let at =
            |temperature_c, power_w| Visit { end_s: 0.0, shape: Shape { blocks: 1, warps: 1 }, power_w, temperature_c };
        let mut watch = ReferenceWatch::new(5.0);
        for degrees in (0..20).map(f64::from) {
            assert_eq!(watch.judge(at(50.0 + degrees, 200.0 + 1.2 * degrees), None), None);
        }
        assert_eq!(watch.judge(at(80.0, 236.0), None), None);
        assert_eq!(watch.judge(at(70.0, 236.0), None), Some(Disturbance::ReferenceDrift));
    }
}
