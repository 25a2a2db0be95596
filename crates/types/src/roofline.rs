//! What `roofline` finds, and draws.

use crate::Warnings;
use crate::{MemoryLevel, Origin};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Roofline {
    pub points: Vec<Point>,
    pub not_drawn: Vec<NotDrawn>,
    /// Those that take most time first.
    pub groups: Vec<Group>,
    pub roofs: Vec<Roof>,
    pub energy_roofs: Vec<EnergyRoof>,
    /// The table's, if there is one.
    pub table_origin: Option<Origin>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// One launch's work in one precision, against its traffic at one level.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub file: String,
    pub launch: u64,
    pub kernel: String,
    /// Its name, or else its compute capability.
    pub gpu: Option<String>,
    pub grid: String,
    pub block: String,
    pub precision: String,
    pub level: MemoryLevel,
    pub flop_per_s: f64,
    pub flop_per_byte: f64,
    pub byte_per_s: f64,
    pub peak_flop_per_s: Option<f64>,
    pub peak_byte_per_s: Option<f64>,
    pub ridge_flop_per_byte: Option<f64>,
    /// Of the lower of its two roofs, at its intensity.
    pub share_of_roof: Option<f64>,
    /// The precision or level that the whole launch comes nearest to the peak of.
    pub limited_by: Option<String>,
    pub time_s: Option<f64>,
    /// From a table's costs, never measured. Only against DRAM.
    pub estimated_flop_per_joule: Option<f64>,
    pub predicted: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct NotDrawn {
    pub file: String,
    pub launch: u64,
    pub kernel: String,
    /// `None` for all of them.
    pub precision: Option<String>,
    pub level: Option<MemoryLevel>,
    pub reason: String,
}

/// The points of a file that share a kernel, its grid and block, a precision and a level.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// The kernel's rank by time, from 1, and its short name.
    pub number: usize,
    pub label: String,
    pub launches: usize,
    /// The launch with the median FLOP/s.
    pub typical: Point,
    pub flop_per_s_range: [f64; 2],
    pub flop_per_byte_range: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoofSource {
    /// The profiler's peak at the launches' median clock.
    Export,
    Profile,
    /// The best that a sweep reached.
    Sweep,
}

/// FLOP/s of a precision, or bytes a second of a level.
#[derive(Clone, Debug, Serialize)]
pub struct Roof {
    pub gpu: String,
    pub source: RoofSource,
    pub precision: Option<String>,
    pub level: Option<MemoryLevel>,
    pub per_s: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct EnergyRoof {
    pub precision: String,
    /// FLOP per byte of DRAM, and FLOP per joule.
    pub curve: Vec<(f64, f64)>,
}

impl Roof {
    pub fn name(&self) -> String {
        self.level.map_or_else(|| precision_name(self.precision.as_deref().unwrap_or_default()), level_name)
    }
}

pub fn level_name(level: MemoryLevel) -> String {
    level.to_string().to_uppercase()
}

/// `tensor_src_fp16_dst_fp32_sparsity_on` is `Tensor FP16→FP32 sparse`.
pub fn precision_name(precision: &str) -> String {
    let name = precision.replace("_sparsity_off", "").replace("_sparsity_on", " sparse").replace("_dst_", "→");
    let name = name.replace("_op_", " ").replace("_src_", " ").replace('_', "/");
    name.to_uppercase().replace("TENSOR", "Tensor").replace("SPARSE", "sparse")
}
