//! How the floor moved with heat, which is taken off every line before the fit.
//!
//! In other people's measurements a load's temperature mostly follows from its power, so leakage that was fitted to
//! the loads would take their cost away. Only a baseline, or lines at rest, can give it.

use super::choose::Used;
use crate::design::{Design, FAST_LEAKAGE, Load};
use crate::estimate::{around, span};
use crate::solve::solve;
use picojoule_stats::{Line, Z95, deviation, mean};
use picojoule_types::{Estimate, FitSettings, import::Hold};

/// Rests must span this much to show leakage.
const LEAST_SPAN_C: f64 = 2.0;

pub struct Floor {
    /// The mean over the loads.
    pub temperature_c: Option<f64>,
    /// The mean and the spread of the loads' baselines.
    pub baseline_w: Option<Estimate>,
    pub leakage_w_per_c: Option<Estimate>,
    has_rests: bool,
}

fn leakage_at_rest(rests: &[&Hold], stated_c: f64, settings: &FitSettings) -> Option<Estimate> {
    let mut loads = Vec::new();
    for hold in rests {
        let Some(temperature_c) = hold.temperature_c else { continue };
        loads.push(Load { power_w: hold.power_w, warmer_c: temperature_c - stated_c, ..Load::default() });
    }
    let (coldest_c, warmest_c) = span(loads.iter().map(|load| load.warmer_c))?;
    if warmest_c - coldest_c < LEAST_SPAN_C {
        return None;
    }
    let design = Design::new(&loads, settings).without_curvature();
    solve(&design).ok()?.estimate(FAST_LEAKAGE, 0.0)
}

/// Their mean, with an interval that holds 95 % of them.
fn baseline_w(loads: &[&Hold]) -> Option<Estimate> {
    let baselines_w = loads.iter().filter_map(|hold| hold.baseline_w);
    Some(around(mean(baselines_w.clone())?, Z95 * deviation(baselines_w)?))
}

fn leakage_of_baselines(loads: &[&Hold]) -> Option<Estimate> {
    let line = Line::through(loads.iter().filter_map(|hold| hold.temperature_c.zip(hold.baseline_w)))?;
    Some(around(line.slope, Z95 * line.slope_error()?))
}

impl Floor {
    pub fn new(used: &[Used], settings: &FitSettings) -> Self {
        let (rests, loads): (Vec<&Hold>, Vec<&Hold>) =
            used.iter().map(|each| each.hold).partition(|hold| hold.rates.is_empty());
        let temperature_c = mean(loads.iter().filter_map(|hold| hold.temperature_c)).map(f64::round);
        let baseline_w = baseline_w(&loads);
        if baseline_w.is_some() {
            return Self { temperature_c, baseline_w, leakage_w_per_c: leakage_of_baselines(&loads), has_rests: false };
        }
        let leakage_w_per_c = temperature_c.and_then(|stated_c| leakage_at_rest(&rests, stated_c, settings));
        Self { temperature_c, baseline_w, leakage_w_per_c, has_rests: !rests.is_empty() }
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
