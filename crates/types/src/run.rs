use crate::Warnings;
use crate::{Axis, Benchmark, Calibration, Device, Plateau, Readings, Rig, Sensor};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Hardware,
    /// Fitted here to somebody else's measurements.
    Imported,
    #[default]
    Simulated,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Hardware => "hardware",
            Self::Imported => "imported",
            Self::Simulated => "simulated",
        })
    }
}

/// The provenance of a run: `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub format_version: u32,
    pub origin: Origin,
    pub picojoule_version: String,
    /// RFC 3339, UTC.
    pub started: String,
    pub command_line: Vec<String>,
    pub seed: u64,
    pub gpu: Device,
    pub driver: Option<String>,
    pub power_limit_w: Option<f64>,
    /// Versions by tool name; empty when the run is unaudited.
    pub tools: BTreeMap<String, String>,
    pub rig: Rig,
    /// The rig file as it was written.
    pub rig_file: Option<String>,
    /// The source that the table is fitted to.
    pub sensor: Sensor,
    /// What each of the rig's meters said about itself.
    pub meter_identities: Vec<String>,
    /// What was already known to be amiss at the start. The table repeats these.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// Corrects NVML, when that is the sensor.
    #[serde(default)]
    pub calibration: Option<Calibration>,
    /// What a sweep was asked for, which is all that it needs to be resumed.
    #[serde(default)]
    pub order: Option<Order>,
    /// The settings that it was recorded with, and is fitted with. Format version 1 has none, and used the defaults.
    #[serde(default)]
    pub method: crate::Method,
    #[serde(default)]
    pub locked_clock_mhz: Option<u32>,
    #[serde(default)]
    pub resumed: Vec<Resumption>,
    /// When a sweep reached the end of its plan.
    #[serde(default)]
    pub finished: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    Quick,
    #[default]
    Standard,
    Thorough,
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Patterns of rows. Without any, the profile decides.
    pub only: Vec<String>,
    pub profile: Profile,
    /// The device time to spend, in place of the profile's.
    pub budget_s: Option<f64>,
    /// Each adds a variant of every row that can take it.
    pub axes: Vec<Axis>,
    pub jit: bool,
    /// Read every plateau for this long after the cautious wait, and repeat all rows alike.
    #[serde(default)]
    pub fixed_s: Option<f64>,
    /// Also measure an empty loop, and each row's loop at twice its length.
    #[serde(default)]
    pub baselines: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    pub started: String,
    pub command_line: Vec<String>,
    pub picojoule_version: String,
}

/// All the raw data of a run, from which its table follows.
#[derive(Clone, Debug)]
pub struct Run {
    pub info: RunInfo,
    pub benchmarks: Vec<Benchmark>,
    pub plateaus: Vec<Plateau>,
    pub readings: Readings,
}
