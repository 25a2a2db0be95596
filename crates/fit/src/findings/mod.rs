//! What the recordings of an experiment say about the method's assumptions: one function an experiment.

mod ladders;
mod loops;
mod regress;
mod sensor;

pub use ladders::{companions, floors, heat_step, rate_ladder, sm_ladder};
pub use loops::{loops, troubles};
pub use sensor::{holds, nvml, square_waves};

use crate::sensor::power_w;
use picojoule_types::{Estimate, Plateau, Run, spoiling_reasons};
use serde::Serialize;

/// Whether an assumption holds. The worst of several is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    /// The whole interval is within what the method can bear.
    Yes,
    /// The recording is too short or too noisy, or lacks the reading.
    CannotTell,
    /// None of the interval is within what the method can bear.
    No,
}

impl Answer {
    /// The worst verdict among the findings. Without any, nothing can be told.
    pub fn of_all(findings: &[Finding]) -> Self {
        findings.iter().filter_map(|finding| finding.verdict).max().unwrap_or(Self::CannotTell)
    }
}

/// One figure from a recording, and what it says about an assumption.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// What was measured, in words.
    pub name: String,
    /// `None` when the recording cannot tell.
    pub value: Option<f64>,
    /// Empty for a count or a ratio.
    pub unit: &'static str,
    /// Of its 95 % interval.
    pub half_width: Option<f64>,
    /// The least and the most that the method can bear.
    pub allowed: Option<[f64; 2]>,
    /// `None` for a finding that only informs.
    pub verdict: Option<Answer>,
}

impl Finding {
    /// A figure without an interval, which only informs.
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

    /// A figure with its interval, which only informs.
    fn estimated(name: impl Into<String>, estimate: Option<Estimate>, unit: &'static str) -> Self {
        let found = Self::plain(name, estimate.map(|estimate| estimate.value), unit);
        Self { half_width: estimate.map(Estimate::half_width), ..found }
    }

    /// Of something that the method takes to be zero.
    fn near_zero(name: impl Into<String>, estimate: Option<Estimate>, unit: &'static str, most: f64) -> Self {
        Self::estimated(name, estimate, unit).within(-most, most)
    }
}

/// The plateaus that nothing throttled or disturbed, each with its power.
fn steady(run: &Run) -> Vec<(&Plateau, f64)> {
    let clean = run.plateaus.iter().filter(|plateau| is_clean(run, plateau));
    clean.filter_map(|plateau| Some((plateau, power_w(run, plateau.steady_window())?))).collect()
}

fn is_clean(run: &Run, plateau: &Plateau) -> bool {
    let reasons = run.readings.conditions(plateau.steady_window()).throttle_reasons;
    plateau.disturbance.is_none() && spoiling_reasons(reasons).is_empty()
}
