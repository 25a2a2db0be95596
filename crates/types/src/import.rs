//! Measurements that picojoule did not make, ready to be fitted.

use crate::Warnings;
use crate::{Device, MemoryLevel, Origin, Sensor};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// All that an imported table follows from.
#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    /// Where the measurements came from.
    pub info: ImportInfo,
    /// The measurements themselves.
    pub data: Measurements,
}

/// Its provenance: the `run.json` of an imported folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportInfo {
    /// See [`crate::Format::Import`].
    pub format_version: u32,
    /// `imported`, unless the file says that it is simulated.
    pub origin: Origin,
    /// The release that wrote it.
    pub picojoule_version: String,
    /// RFC 3339, UTC.
    pub started: String,
    /// The program and its arguments, as they were given.
    pub command_line: Vec<String>,
    /// The card, as its profile describes it.
    pub gpu: Device,
    /// `None` if the measurements pass the profile's.
    pub power_limit_w: Option<f64>,
    /// What read the power, if the source says.
    pub sensor: Sensor,
    /// The clock to state the table at, where the user has chosen one.
    pub clock_mhz: Option<f64>,
    /// Who measured, and where it is published.
    pub source: String,
    /// What the operands held, such as random bits or zeros.
    pub operands: Option<String>,
    /// The text of the device profile.
    pub profile: String,
    /// Only its `fit` part is used. Format version 1 has none, and used the defaults.
    #[serde(default)]
    pub method: crate::Method,
    /// What was noticed in reading them. The table repeats these.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// `measurements.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurements {
    /// What is to be priced.
    pub items: Vec<Item>,
    /// The lines of the file.
    pub holds: Vec<Hold>,
}

/// Something that has a cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// Its row.
    pub id: String,
    /// The instruction that the id names.
    pub opcode: String,
    /// The group that lists show it in.
    pub family: String,
    /// The memory that it reaches, if it is an access.
    pub level: Option<MemoryLevel>,
    /// What one thread moves, if it is an access.
    pub bytes_per_op: Option<u32>,
    /// Other spellings that the catalogue expects to cost the same.
    pub aliases: Vec<String>,
    /// What a probe's own loop costs. It is fitted, and gets no row.
    pub is_overhead: bool,
    /// A cost that the source gives without its measurements.
    pub quoted: Option<Quoted>,
    /// For what was counted in launches.
    pub pooling: Option<Pooling>,
    /// One of its rates is more than the card can do.
    #[serde(default)]
    pub is_too_fast: bool,
}

/// A cost that is taken on its source's word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quoted {
    /// For one thread's instruction.
    pub energy_pj: f64,
    /// Half the width of its interval.
    pub uncertainty_percent: f64,
}

/// What becomes of a cost that the launches cannot give on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pooling {
    /// The kinds whose cost it may share, the nearest first.
    pub kinds: Vec<String>,
    /// Within a kind, costs go by this.
    pub size: f64,
    /// Its order of magnitude by published figures, which stands in if it has no kin.
    pub usual_pj: f64,
}

/// One steady load, or a rest, and the board's power under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// As the file has it, or else its line.
    pub name: String,
    /// The whole board's mean.
    pub power_w: f64,
    /// The SMs', if the file says.
    pub clock_mhz: Option<f64>,
    /// The chip's, if the file says.
    pub temperature_c: Option<f64>,
    /// The floor at the time.
    pub baseline_w: Option<f64>,
    /// Where it is not the profile's.
    #[serde(default)]
    pub power_limit_w: Option<f64>,
    /// The SMs that issue.
    pub sms: f64,
    /// Its kernel spills registers, and that traffic is a guess.
    pub spills: bool,
    /// Threads' instructions a second, by item. A rest has none.
    pub rates: BTreeMap<String, f64>,
    /// The reads that stand for DRAM's being awake. They do not grow with the pace, so they say nothing of which loop ran.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub awake_rates: BTreeMap<String, f64>,
}

impl Hold {
    /// The rate that an item's cost is paid at.
    pub fn paid_rate(&self, id: &str) -> f64 {
        self.rates.get(id).into_iter().chain(self.awake_rates.get(id)).sum()
    }
}

/// What an imported table says about where it came from. It holds none of the measurements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    /// Who measured, and where it is published.
    pub source: String,
    /// What the operands held, if that is known.
    pub operands: Option<String>,
    /// The text of the device profile.
    pub profile: String,
    /// The mean error in power of the fitted loads.
    pub residual_percent: f64,
    /// `None` if there were too few loads to leave any out.
    pub left_out: Option<LeftOut>,
}

/// Mean errors in power, each load being predicted by a fit that it was kept out of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// How many were predicted so.
    pub loads: usize,
    /// Of the fit.
    pub error_percent: f64,
    /// Of the mean power of the loads that were fitted.
    pub constant_error_percent: f64,
}

/// One line of `residuals.csv`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HoldResidual {
    /// The load's.
    pub name: String,
    /// As it was measured.
    pub power_w: f64,
    /// By the table. `None` for a line that was set aside.
    pub fitted_w: Option<f64>,
    /// What the table leaves unexplained.
    pub residual_w: Option<f64>,
    /// By a fit without it.
    pub left_out_w: Option<f64>,
    /// Why it was not fitted.
    pub set_aside: Option<&'static str>,
}
