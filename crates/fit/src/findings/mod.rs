//! What the recordings of an experiment say about the method's assumptions: one function an experiment.

mod ladders;
mod loops;
mod regress;
mod sensor;

pub use ladders::{companions, floors, heat_step, rate_ladder, sm_ladder};
pub use loops::{loops, troubles};
pub use sensor::{holds, nvml, square_waves};

use picojoule_types::{Estimate, Plateau, Run, spoiling_reasons};
use serde::Serialize;

/// Whether an assumption holds. The worst of several is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Yes,
    CannotTell,
    No,
}

impl Answer {
    pub fn of_all(findings: &[Finding]) -> Self {
        findings.iter().filter_map(|finding| finding.verdict).max().unwrap_or(Self::CannotTell)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub name: String,
    /// `None` when the recording cannot tell.
    pub value: Option<f64>,
    pub unit: &'static str,
    /// Of its 95 % interval.
    pub half_width: Option<f64>,
    /// The least and the most that the method can bear.
    pub allowed: Option<[f64; 2]>,
    /// `None` for a finding that only informs.
    pub verdict: Option<Answer>,
}

impl Finding {
    pub fn plain(name: impl Into<String>, value: Option<f64>, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, half_width: None, allowed: None, verdict: None }
    }

    /// Yes if its whole interval is allowed, and no if none of it is.
    pub fn within(self, low: f64, high: f64) -> Self {
        let half_width = self.half_width.unwrap_or(0.0);
        let verdict = match self.value {
            Some(value) if value + half_width < low || value - half_width > high => Answer::No,
            Some(value) if value - half_width >= low && value + half_width <= high => Answer::Yes,
            _ => Answer::CannotTell,
        };
        Self { allowed: Some([low, high]), verdict: Some(verdict), ..self }
    }

    /// Of something that the method takes to be zero.
    fn near_zero(name: impl Into<String>, estimate: Option<Estimate>, unit: &'static str, most: f64) -> Self {
        let found = Self::plain(name, estimate.map(|estimate| estimate.value), unit);
        Self { half_width: estimate.map(Estimate::half_width), ..found }.within(-most, most)
    }
}

/// The plateaus that nothing throttled or disturbed, each with its power.
fn steady(run: &Run) -> Vec<(&Plateau, f64)> {
    let is_clean = |plateau: &&Plateau| {
        let reasons = run.readings.conditions(plateau.steady_window()).throttle_reasons;
        plateau.disturbance.is_none() && spoiling_reasons(reasons).is_empty()
    };
    let with_power = |plateau| Some((plateau, crate::sensor::power_w(run, Plateau::steady_window(plateau))?));
    run.plateaus.iter().filter(is_clean).filter_map(with_power).collect()
}
