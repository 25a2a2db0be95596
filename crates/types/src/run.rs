use crate::Warnings;
use crate::{Axis, Benchmark, Calibration, Device, Plateau, Readings, Rig, Sensor};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// Where a figure comes from. Every stored file and result states it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Measured by picojoule on a real card.
    Hardware,
    /// Fitted here to somebody else's measurements.
    Imported,
    /// From the simulator, so it says nothing about any real card.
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
    /// See [`crate::Format::Run`].
    pub format_version: u32,
    /// Whether its card was real.
    pub origin: Origin,
    /// The release that wrote it.
    pub picojoule_version: String,
    /// RFC 3339, UTC.
    pub started: String,
    /// The program and its arguments, as they were given.
    pub command_line: Vec<String>,
    /// It decided the operands, the order of plateaus and a simulated card's costs.
    pub seed: u64,
    /// The card, as CUDA describes it.
    pub gpu: Device,
    /// The NVIDIA driver's version, if NVML gave it.
    pub driver: Option<String>,
    /// The number on the board, if NVML gave it.
    #[serde(default)]
    pub gpu_serial: Option<String>,
    /// The limit that the card enforced at the start.
    pub power_limit_w: Option<f64>,
    /// Versions by tool name; empty when the run is unaudited.
    pub tools: BTreeMap<String, String>,
    /// Its GPU and meters.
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
    /// `None` if the card chose its own clock.
    #[serde(default)]
    pub locked_clock_mhz: Option<u32>,
    /// How many other cards of its box were swept at the same time.
    #[serde(default)]
    pub cards_beside: u32,
    /// Each sitting after the first.
    #[serde(default)]
    pub resumed: Vec<Resumption>,
    /// When a sweep reached the end of its plan.
    #[serde(default)]
    pub finished: Option<String>,
}

/// How much a sweep measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SweepProfile {
    /// The core rows, in about 3 minutes.
    Quick,
    /// All rows, in about 20 minutes.
    #[default]
    Standard,
    /// All rows, in about 80 minutes.
    Thorough,
}

impl fmt::Display for SweepProfile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a sweep was asked to measure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Patterns of rows. Without any, the profile decides.
    pub only: Vec<String>,
    /// It sets the time, and without patterns the rows.
    pub profile: SweepProfile,
    /// The device time to spend, in place of the profile's.
    pub budget_s: Option<f64>,
    /// Each adds a variant of every row that can take it.
    pub axes: Vec<Axis>,
    /// The loops are not audited, and the driver compiles them.
    pub jit: bool,
    /// Read every plateau for this long after the cautious wait, and repeat all rows alike.
    #[serde(default)]
    pub fixed_s: Option<f64>,
    /// Also measure an empty loop, and each row's loop at twice its length.
    #[serde(default)]
    pub baselines: bool,
}

/// One time that a sweep was taken up again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    /// RFC 3339, UTC.
    pub started: String,
    /// The program and its arguments, as they were given.
    pub command_line: Vec<String>,
    /// The release that went on with it.
    pub picojoule_version: String,
}

/// All the raw data of a run, from which its table follows.
#[derive(Clone, Debug)]
pub struct Run {
    /// Where, when and how it was made.
    pub info: RunInfo,
    /// Its loops, also those that could not be measured.
    pub benchmarks: Vec<Benchmark>,
    /// What ran when, in order.
    pub plateaus: Vec<Plateau>,
    /// What the sensors read meanwhile.
    pub readings: Readings,
}
