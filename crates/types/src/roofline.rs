//! What `roofline` finds, and draws.

use crate::{MemoryLevel, Origin, Warnings};
use serde::Serialize;

/// Launches placed against the peaks of their GPUs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Roofline {
    /// One for each launch, precision and level that could be placed.
    pub points: Vec<Point>,
    /// Those that could not.
    pub not_drawn: Vec<NotDrawn>,
    /// Those that take most time first.
    pub groups: Vec<Group>,
    /// The peaks of arithmetic and of memory.
    pub roofs: Vec<Roof>,
    /// The most FLOP per joule that a table allows. Empty without one.
    pub energy_roofs: Vec<EnergyRoof>,
    /// The table's, if there is one.
    pub table_origin: Option<Origin>,
    /// Doubts about the exports or the roofs.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// One launch's work in one precision, against its traffic at one level.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    /// The one that the launch comes from.
    pub file: String,
    /// Its id in that file.
    pub launch: u64,
    /// Its name there.
    pub kernel: String,
    /// Its name, or else its compute capability.
    pub gpu: Option<String>,
    /// As the file writes it.
    pub grid: String,
    /// As the file writes it.
    pub block: String,
    /// In the profiler's terms. [`precision_name`] makes it readable.
    pub precision: String,
    /// Where its bytes are counted.
    pub level: MemoryLevel,
    /// What it achieved in this precision.
    pub flop_per_s: f64,
    /// Its arithmetic intensity.
    pub flop_per_byte: f64,
    /// What it achieved at this level.
    pub byte_per_s: f64,
    /// Its roof of arithmetic, if that is known.
    pub peak_flop_per_s: Option<f64>,
    /// Its roof of memory, if that is known.
    pub peak_byte_per_s: Option<f64>,
    /// The intensity at which those two meet.
    pub ridge_flop_per_byte: Option<f64>,
    /// Of the lower of its two roofs, at its intensity.
    pub share_of_roof: Option<f64>,
    /// The precision or level that the whole launch comes nearest to the peak of.
    pub limited_by: Option<String>,
    /// The launch's, if the file gives it.
    pub time_s: Option<f64>,
    /// From a table's costs, never measured. Only against DRAM.
    pub estimated_flop_per_joule: Option<f64>,
    /// It comes from a prediction, and not from a profiler.
    pub predicted: bool,
}

/// A launch, or a part of one, that has no point.
#[derive(Clone, Debug, Serialize)]
pub struct NotDrawn {
    /// The one that the launch comes from.
    pub file: String,
    /// Its id in that file.
    pub launch: u64,
    /// Its name there.
    pub kernel: String,
    /// `None` for all of them.
    pub precision: Option<String>,
    /// `None` for all of them.
    pub level: Option<MemoryLevel>,
    /// What it lacks.
    pub reason: String,
}

/// The points of a file that share a kernel, its grid and block, a precision and a level.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// The kernel's rank by time, from 1.
    pub number: usize,
    /// The kernel's short name.
    pub label: String,
    /// How many points it stands for.
    pub launches: usize,
    /// The launch with the median FLOP/s.
    pub typical: Point,
    /// The least and the most among them.
    pub flop_per_s_range: [f64; 2],
    /// The least and the most among them.
    pub flop_per_byte_range: [f64; 2],
}

/// Where a roof's height comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoofSource {
    /// The profiler's peak at the launches' median clock.
    Export,
    /// A device profile.
    Profile,
    /// The best that a sweep reached.
    Sweep,
}

/// FLOP/s of a precision, or bytes a second of a level.
#[derive(Clone, Debug, Serialize)]
pub struct Roof {
    /// The one that it holds for.
    pub gpu: String,
    /// Where its height comes from.
    pub source: RoofSource,
    /// `None` for a roof of memory.
    pub precision: Option<String>,
    /// `None` for a roof of arithmetic.
    pub level: Option<MemoryLevel>,
    /// Its height.
    pub per_s: f64,
}

/// The most work that a joule buys at each intensity.
#[derive(Clone, Debug, Serialize)]
pub struct EnergyRoof {
    /// In the profiler's terms.
    pub precision: String,
    /// FLOP per byte of DRAM, and FLOP per joule.
    pub curve: Vec<(f64, f64)>,
}

impl Roof {
    /// Its precision or level, as a chart labels it.
    pub fn name(&self) -> String {
        match self.level {
            Some(level) => level_name(level),
            None => precision_name(self.precision.as_deref().unwrap_or_default()),
        }
    }
}

/// As a chart labels it, such as `DRAM`.
pub fn level_name(level: MemoryLevel) -> String {
    level.to_string().to_uppercase()
}

/// `tensor_src_fp16_dst_fp32_sparsity_on` is `Tensor FP16→FP32 sparse`.
pub fn precision_name(precision: &str) -> String {
    let name = precision.replace("_sparsity_off", "").replace("_sparsity_on", " sparse").replace("_dst_", "→");
    let name = name.replace("_op_", " ").replace("_src_", " ").replace('_', "/");
    name.to_uppercase().replace("TENSOR", "Tensor").replace("SPARSE", "sparse")
}
