//! The sum of one source's samples.

use crate::{MeasuringPoint, Warning};
use serde::Serialize;

/// What one source measured over a stretch of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceTotal {
    /// A meter's kind and port, or one of NVML's readings.
    pub name: String,
    /// Where it measures.
    pub point: MeasuringPoint,
    /// The source's own readings.
    pub samples: u64,
    /// Over the time that was covered, as is `energy_j`: a gap adds nothing to either.
    pub mean_w: Option<f64>,
    /// `None` if it covered no time.
    pub energy_j: Option<f64>,
    /// The time that its samples span.
    pub covered_s: f64,
    /// How often they left time out.
    pub gaps: u64,
    /// Where the first thousand gaps begin and end.
    pub gap_spans_s: Vec<[f64; 2]>,
    /// Its last reading, for a live display.
    #[serde(skip)]
    pub latest_w: Option<f64>,
    /// Why it has no figures although it gave readings.
    #[serde(serialize_with = "crate::diagnostic::serialize_text")]
    pub reason: Option<Warning>,
    /// Others' work may be in its figures.
    pub shared: bool,
    /// Each of a meter's inputs, added up or not.
    pub rails: Vec<RailTotal>,
}

/// What one of a meter's inputs carried.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RailTotal {
    /// As a rig file names it.
    pub name: String,
    /// It is in the meter's own figures.
    pub counted: bool,
    /// Over the time that the meter covered.
    pub mean_w: f64,
    /// Its last reading, for a live display.
    #[serde(skip)]
    pub latest_w: f64,
}

impl SourceTotal {
    /// Whether gaps take at most a tenth of so many seconds.
    pub fn covers(&self, duration_s: f64) -> bool {
        self.covered_s >= 0.9 * duration_s
    }

    /// Replaces its figures by the reason why they would be wrong.
    pub fn spoil(&mut self, reason: Warning) {
        self.mean_w = None;
        self.energy_j = None;
        self.reason = Some(reason);
    }
}
