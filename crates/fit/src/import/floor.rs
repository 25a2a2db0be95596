//! How the floor moved with heat, which is taken off every line before the fit.
//!
//! In other people's measurements a load's temperature mostly follows from its power, so leakage that was fitted to
//! the loads would take their cost away. Only a baseline, or lines at rest, can give it.

use super::choose::Used;
use crate::design::{Design, FAST_LEAKAGE, Load};
use crate::solve::{Z95, solve};
use crate::{line::line, observe::mean};
use picojoule_types::{Estimate, import::Hold};

/// Rests must span this much to show leakage.
const LEAST_SPAN_C: f64 = 2.0;

#[derive(Default)]
pub struct Floor {
    /// The mean over the loads.
    pub temperature_c: Option<f64>,
    /// The mean and the spread of the loads' baselines.
    pub baseline_w: Option<Estimate>,
    pub leakage_w_per_c: Option<Estimate>,
    pub has_rests: bool,
}

fn leakage_at_rest(rests: &[&Hold], stated_c: f64) -> Option<Estimate> {
    let load = |hold: &&Hold| {
        Some(Load { power_w: hold.power_w, warmer_c: hold.temperature_c? - stated_c, ..Load::default() })
    };
    let loads: Vec<Load> = rests.iter().filter_map(load).collect();
    let warmer_c = || loads.iter().map(|load| load.warmer_c);
    if warmer_c().reduce(f64::max)? - warmer_c().reduce(f64::min)? < LEAST_SPAN_C {
        return None;
    }
    solve(&Design::new(&loads).without_curvature()).ok()?.estimate(FAST_LEAKAGE, 0.0)
}

impl Floor {
    pub fn new(used: &[Used]) -> Self {
        let (rests, loads): (Vec<&Hold>, Vec<&Hold>) =
            used.iter().map(|each| each.hold).partition(|hold| hold.rates.is_empty());
        let temperature_c = mean(loads.iter().filter_map(|hold| hold.temperature_c)).map(f64::round);
        let baselines_w = || loads.iter().filter_map(|hold| hold.baseline_w);
        let Some(value) = mean(baselines_w()) else {
            let leakage_w_per_c = temperature_c.and_then(|stated_c| leakage_at_rest(&rests, stated_c));
            return Self { temperature_c, baseline_w: None, leakage_w_per_c, has_rests: !rests.is_empty() };
        };
        let half_width = Z95 * mean(baselines_w().map(|watts| (watts - value).powi(2))).unwrap_or(0.0).sqrt();
        let points: Vec<_> = loads.iter().filter_map(|hold| hold.temperature_c.zip(hold.baseline_w)).collect();
        Self {
            temperature_c,
            baseline_w: Some(Estimate { value, low: value - half_width, high: value + half_width }),
            leakage_w_per_c: line(&points).map(|line| line.slope_estimate()),
            has_rests: false,
        }
    }

    pub fn is_measured(&self) -> bool {
        self.has_rests || self.baseline_w.is_some()
    }

    pub fn allows_for_heat(&self) -> bool {
        self.baseline_w.is_some() || self.leakage_w_per_c.is_some()
    }

    /// Than the table's temperature.
    pub fn warmer_c(&self, hold: &Hold) -> f64 {
        hold.temperature_c.zip(self.temperature_c).map_or(0.0, |(own, stated)| own - stated)
    }

    /// How far the floor stood above the table's during a hold.
    pub fn raised_w(&self, hold: &Hold) -> f64 {
        match (hold.baseline_w.zip(self.baseline_w), self.leakage_w_per_c) {
            (Some((own_w, stated)), _) => own_w - stated.value,
            (None, Some(leakage)) => leakage.value * self.warmer_c(hold),
            (None, None) => 0.0,
        }
    }
}
