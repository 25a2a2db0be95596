//! What `predict` says of one launch.

use crate::{MemoryLevel, Origin, Warnings};
use serde::Serialize;

/// A launch's time and energy, and where both go. Every figure of energy is `None` without a table.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Prediction {
    /// The name of its `.entry`.
    pub kernel: String,
    /// The name of the card that it is predicted for.
    pub gpu: String,
    /// Where the time model's constants come from.
    pub constants: String,
    /// The table's, if there is one.
    pub origin: Option<Origin>,
    /// Whose measurements an imported table was fitted to.
    pub table_source: Option<String>,
    /// Of one launch.
    pub time_s: f64,
    /// The lower end of the time's interval.
    pub time_low_s: f64,
    /// The upper end of that interval.
    pub time_high_s: f64,
    /// The user gave the time, and only the energy is predicted.
    pub time_is_measured: bool,
    /// The model's own, at the full clock.
    pub modelled_time_s: f64,
    /// The whole board's mean during the launch.
    pub power_w: Option<f64>,
    /// The whole board's, with the floor.
    pub energy_j: Option<f64>,
    /// The lower end of the energy's interval.
    pub energy_low_j: Option<f64>,
    /// The upper end of that interval.
    pub energy_high_j: Option<f64>,
    /// On top of the interval.
    pub sensor_uncertainty_percent: Option<f64>,
    /// The share of executed instructions that the table has a row or an alias for, or knows to be free.
    pub coverage: Option<f64>,
    /// It would pass the card's power limit at the full clock.
    pub power_capped: bool,
    /// What its time depends on most, in words.
    pub bottleneck: String,
    /// How it fills the SMs.
    pub occupancy: Residency,
    /// The busiest first.
    pub utilisation: Vec<Utilisation>,
    /// These add up to the energy.
    pub terms: Vec<Term>,
    /// The work by class of instruction.
    pub by_class: Vec<Part>,
    /// The traffic by level of memory.
    pub by_level: Vec<LevelPart>,
    /// The work by loop.
    pub by_loop: Vec<Part>,
    /// The work by line.
    pub by_line: Vec<Part>,
    /// What keeps the coverage below 1.
    pub uncovered: Vec<Uncovered>,
    /// What was guessed about the launch, in words.
    pub assumptions: Vec<String>,
    /// Reasons to trust it less than its intervals say.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// How a launch fills an SM.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Residency {
    /// Those that are resident at once.
    pub blocks_per_sm: u64,
    /// The warps of those blocks.
    pub warps_per_sm: u64,
    /// The resource that runs out first, or `the grid`.
    pub limited_by: &'static str,
    /// How many times the grid fills the whole card.
    pub waves: f64,
    /// For each thread.
    pub registers: u64,
    /// They come from the PTX, as ptxas did not give them.
    pub registers_are_estimated: bool,
    /// A thread's spill stores and loads, as they stand in the code.
    pub spill_bytes: u64,
}

/// How busy one pipe or level of memory is.
#[derive(Clone, Debug, Serialize)]
pub struct Utilisation {
    /// Its name.
    pub resource: &'static str,
    /// Of the modelled time.
    pub share: f64,
}

/// One summand of the energy.
#[derive(Clone, Debug, Serialize)]
pub struct Term {
    /// What the energy goes to.
    pub name: &'static str,
    /// For one launch.
    pub energy_j: f64,
}

/// Some of the kernel's instructions.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Part {
    /// Their class, loop or line.
    pub name: String,
    /// After what the assembler fuses, removes and expands.
    pub warp_instructions: f64,
    /// The launch's time, shared out by how long warps spend on or wait for these.
    pub time_s: f64,
    /// With their bytes, and without the floor.
    pub energy_j: Option<f64>,
}

/// A launch's traffic at one level of memory.
#[derive(Clone, Debug, Serialize)]
pub struct LevelPart {
    /// Which one.
    pub level: MemoryLevel,
    /// That pass through it.
    pub bytes: f64,
    /// What that adds to the level before.
    pub energy_j: Option<f64>,
}

/// An opcode that has no row of its own.
#[derive(Clone, Debug, Serialize)]
pub struct Uncovered {
    /// As the kernel spells it.
    pub opcode: String,
    /// The row that stands in. Without one, the table's median or a published figure does.
    pub row: Option<String>,
    /// Of executed instructions.
    pub share: f64,
}
