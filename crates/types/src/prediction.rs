//! What `predict` says of one launch.

use crate::Warnings;
use crate::{MemoryLevel, Origin};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Prediction {
    pub kernel: String,
    pub gpu: String,
    /// Where the time model's constants come from.
    pub constants: String,
    /// The table's, if there is one.
    pub origin: Option<Origin>,
    /// Whose measurements an imported table was fitted to.
    pub table_source: Option<String>,
    pub time_s: f64,
    pub time_low_s: f64,
    pub time_high_s: f64,
    pub time_is_measured: bool,
    /// The model's own, at the full clock.
    pub modelled_time_s: f64,
    pub power_w: Option<f64>,
    pub energy_j: Option<f64>,
    pub energy_low_j: Option<f64>,
    pub energy_high_j: Option<f64>,
    /// On top of the interval.
    pub sensor_uncertainty_percent: Option<f64>,
    /// The share of executed instructions that the table has a row or an alias for, or knows to be free.
    pub coverage: Option<f64>,
    pub power_capped: bool,
    pub bottleneck: String,
    pub occupancy: Residency,
    /// The busiest first.
    pub utilisation: Vec<Utilisation>,
    /// These add up to the energy.
    pub terms: Vec<Term>,
    pub by_class: Vec<Part>,
    pub by_level: Vec<LevelPart>,
    pub by_loop: Vec<Part>,
    pub by_line: Vec<Part>,
    pub uncovered: Vec<Uncovered>,
    pub assumptions: Vec<String>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Residency {
    pub blocks_per_sm: u64,
    pub warps_per_sm: u64,
    pub limited_by: &'static str,
    pub waves: f64,
    pub registers: u64,
    pub registers_are_estimated: bool,
    /// A thread's spill stores and loads, as they stand in the code.
    pub spill_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Utilisation {
    pub resource: &'static str,
    /// Of the modelled time.
    pub share: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Term {
    pub name: &'static str,
    pub energy_j: f64,
}

/// Some of the kernel's instructions.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Part {
    pub name: String,
    /// After what the assembler fuses, removes and expands.
    pub warp_instructions: f64,
    /// The launch's time, shared out by how long warps spend on or wait for these.
    pub time_s: f64,
    /// With their bytes, and without the floor.
    pub energy_j: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LevelPart {
    pub level: MemoryLevel,
    /// That pass through it.
    pub bytes: f64,
    /// What that adds to the level before.
    pub energy_j: Option<f64>,
}

/// An opcode that has no row of its own.
#[derive(Clone, Debug, Serialize)]
pub struct Uncovered {
    pub opcode: String,
    /// The row that stands in. Without one, the table's median or a published figure does.
    pub row: Option<String>,
    /// Of executed instructions.
    pub share: f64,
}
