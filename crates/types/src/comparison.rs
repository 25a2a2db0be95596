//! What `compare` finds between two tables.

use crate::{Estimate, Origin, Sensor};
use serde::Serialize;
use std::fmt;

/// Table B against table A.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The table that is compared against.
    pub a: Side,
    /// The table that is judged.
    pub b: Side,
    /// Changed if any row is, and the same if all are.
    pub verdict: Change,
    /// How far a ratio may be from 1 and count as the same.
    pub tolerance_percent: f64,
    /// B over A. `None` if no row has an energy in both.
    pub median_ratio: Option<f64>,
    /// Each row's ratio was divided by the median.
    pub relative: bool,
    /// What the intervals include, and what else sets the two apart.
    pub notes: Vec<String>,
    /// Each row's own verdict.
    pub rows: Vec<ComparedRow>,
}

/// Under what conditions one of the two tables was made.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Side {
    /// What the user called it: its path, or a shipped table's name.
    pub name: String,
    /// Whether it was measured here, imported or simulated.
    pub origin: Origin,
    /// Its card's name.
    pub gpu: String,
    /// The source of the power that it was fitted to.
    pub sensor: Sensor,
    /// Its working clock, if known.
    pub clock_mhz: Option<f64>,
    /// What its rows are stated at, if known.
    pub temperature_c: Option<f64>,
}

/// One row in both tables.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ComparedRow {
    /// See [`crate::Row::id`].
    pub id: String,
    /// Its energy in A, if it has one there.
    pub a_pj: Option<f64>,
    /// The same in B.
    pub b_pj: Option<f64>,
    /// B over A.
    pub ratio: Option<Estimate>,
    /// Where that ratio's interval lies against the tolerance.
    pub verdict: Change,
    /// Why it has no ratio, or why that is in doubt.
    pub note: Option<String>,
}

/// Whether a cost differs between two tables by more than the tolerance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// It does not.
    Same,
    /// It does.
    Changed,
    /// The evidence allows both.
    CannotTell,
}

impl Comparison {
    /// How many rows got this verdict.
    pub fn count(&self, verdict: Change) -> usize {
        self.rows.iter().filter(|row| row.verdict == verdict).count()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Same => "same",
            Self::Changed => "changed",
            Self::CannotTell => "cannot tell",
        })
    }
}
