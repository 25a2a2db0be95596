//! What is on disk, and how one card has changed over time.

use crate::{Estimate, Origin};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// One folder of results.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ListedRun {
    /// Beneath the folder that was searched.
    pub path: PathBuf,
    /// What wrote it.
    pub kind: RunKind,
    /// `None` where it is of no one card.
    pub uuid: Option<String>,
    /// The card's model.
    pub gpu: Option<String>,
    /// The NVIDIA driver's version.
    pub driver: Option<String>,
    /// RFC 3339, UTC.
    pub started: Option<String>,
    /// A table's advice, `unfinished`, or an agreement's verdict.
    pub verdict: Option<String>,
    /// Measured, imported or simulated.
    pub origin: Option<Origin>,
}

/// The command that wrote a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each is a command's name")]
pub enum RunKind {
    Sweep,
    Agree,
    Monitor,
    Experiment,
    Validate,
    Merge,
    /// A table without its run, as `report` writes it.
    Report,
    /// `fit --measured`.
    Import,
    /// Its description cannot be read.
    #[default]
    Damaged,
}

/// NVML's own gain puts its watts on another scale than a meter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Scale {
    /// As the card reads.
    Nvml,
    /// NVML, corrected by a check against a meter.
    Calibrated,
    /// A meter's own watts.
    Meter,
}

impl Scale {
    /// That of a sweep's watts.
    pub fn of(table: &crate::Table) -> Self {
        match table.calibration_gain {
            Some(_) => Self::Calibrated,
            None if table.sensor == crate::Sensor::Meter => Self::Meter,
            None => Self::Nvml,
        }
    }
}

/// What one run found of a card.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct HistoryPoint {
    /// The run's folder.
    pub path: PathBuf,
    /// RFC 3339, UTC.
    pub started: String,
    /// Since the card's first run.
    pub days: f64,
    /// The NVIDIA driver's version.
    pub driver: Option<String>,
    /// A sweep's working clock.
    pub clock_mhz: Option<f64>,
    /// What a sweep's figures are stated at.
    pub temperature_c: Option<f64>,
    /// What a sweep's watts were read with.
    pub scale: Option<Scale>,
    /// A sweep's floor.
    pub floor_w: Option<Estimate>,
    /// NVML's quickest reading against the meter, from an `agree` that could calibrate it.
    pub gain: Option<Estimate>,
    /// A sweep's core rows that no flag doubts, by id.
    pub rows_pj: BTreeMap<String, f64>,
    /// Each of those over its first figure in the history on the same scale. A meter and a calibrated NVML share one.
    pub rows_over_first: BTreeMap<String, f64>,
}
