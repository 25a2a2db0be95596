//! One instruction's line in a table.

use crate::{Estimate, MemoryLevel, Origin, Sensor, Table};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What one instruction costs, or why that is not known. Each field is a column of `table.csv`.
///
/// Start one with [`Row::new`]. The default claims nothing: it is rejected, simulated, and of no stated sensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Unique in its table: the opcode, and whatever sets this row apart from others of that opcode.
    pub id: String,
    /// As PTX spells it, such as `fma.rn.f32`.
    pub opcode: String,
    /// The group of recipes that it comes from.
    #[serde(default)]
    pub family: String,
    /// Whether it has an energy.
    pub status: Status,
    /// Why it has none.
    pub reason: Option<String>,
    /// What to bear in mind about its figures.
    pub flags: Vec<Flag>,
    /// Marginal energy of one thread's instruction in a full warp. `None` if it was not measured, or is withheld.
    pub energy_pj: Option<f64>,
    /// The lower end of the energy's 95 % interval.
    pub ci_low_pj: Option<f64>,
    /// The upper end of that interval.
    pub ci_high_pj: Option<f64>,
    /// The SMs' clock while it was measured.
    pub clock_mhz: Option<f64>,
    /// The temperature that its energy is stated at.
    pub temperature_c: Option<f64>,
    /// The source of the power that it was fitted to.
    pub sensor: Sensor,
    /// Whether that power was measured here, imported or simulated.
    pub origin: Origin,
    /// How far the sensor's gain may put it off, on top of its interval.
    pub sensor_uncertainty_percent: Option<f64>,
    /// The highest rate that entered the fit, summed over all threads.
    pub rate_per_s: Option<f64>,
    /// The energy over the bytes that one thread moves. `None` unless it accesses memory.
    pub energy_pj_per_byte: Option<f64>,
    /// How many plateaus or imported loads its figures rest on.
    pub visits: u32,
    /// The machine code that one instance became, such as `FMUL.RZ + MUFU.SIN`.
    pub sass: Option<String>,
    /// The share of its register operands that come from the reuse cache.
    pub reuse_share: Option<f64>,
    /// The share of its operands' bits that change from one instance to the next.
    pub toggled_share: Option<f64>,
    /// An SM's cycles per warp instruction at the best rate seen, with the companions running too.
    pub throughput_cycles: Option<f64>,
    /// The same if none of the companions' time overlaps. The opcode alone lies between the two.
    pub throughput_low_cycles: Option<f64>,
    /// Until an instruction that needs its result can issue.
    pub latency_cycles: Option<f64>,
    /// Where its accesses were meant to be served from.
    pub level: Option<MemoryLevel>,
    /// The share of its energy that goes when all operands are zero.
    pub data_share: Option<f64>,
    /// The share of a warp's energy that goes with the lanes that sit out.
    pub lane_share: Option<f64>,
    /// The row that this one varies.
    pub variant_of: Option<String>,
    /// How it varies that row, such as `zeros` or `8-lanes`.
    pub axis: Option<String>,
    /// The row with the same machine code, whose figures these are.
    pub alias_of: Option<String>,
    /// Other spellings of the opcode with the same machine code.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Half the 95 % interval that noise alone gives. The rest is the same whenever this loop runs on this card.
    pub noise_pj: Option<f64>,
    /// In a merged table: how many cards gave it.
    pub cards: Option<u32>,
    /// In a merged table: the standard deviation between those cards.
    pub spread_pj: Option<f64>,
    /// The row whose cost it was taken to share, as the data could not give its own.
    pub pooled_with: Option<String>,
    /// The published cost that it was taken at instead, where it had no such row.
    pub stand_in_pj: Option<f64>,
}

impl Row {
    /// A row of `table` that has no figure yet.
    pub fn new(id: &str, opcode: &str, table: &Table) -> Self {
        Self {
            id: id.into(),
            opcode: opcode.into(),
            sensor: table.sensor,
            origin: table.origin,
            sensor_uncertainty_percent: table.sensor_uncertainty_percent,
            ..Self::default()
        }
    }

    /// The energy in picojoules with its interval, if it has all three figures.
    pub fn energy(&self) -> Option<Estimate> {
        Some(Estimate { value: self.energy_pj?, low: self.ci_low_pj?, high: self.ci_high_pj? })
    }
}

/// Whether a row has an energy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It has one, within its interval.
    Ok,
    /// The assembler emits nothing for the instruction.
    Free,
    /// The GPU or the toolkit lacks the instruction.
    Unsupported,
    /// Its loop failed the audit, or its measurement cannot be trusted.
    #[default]
    Rejected,
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Ok => "ok",
            Self::Free => "free",
            Self::Unsupported => "unsupported",
            Self::Rejected => "rejected",
        })
    }
}

/// A caveat on a row's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flag {
    /// The machine code was not read.
    Unaudited,
    /// The interpreter cannot compute the loop, so its values may have died.
    ValuesUnchecked,
    /// Measured away from the working clock.
    OffClock,
    /// Too small for the sensor to tell from zero.
    BelowResolution,
    /// Its interval is too wide for the figure to be of much use.
    Imprecise,
    /// Full rate was throttled, so lower rates were measured.
    PowerCapped,
    /// Only one rate was usable, so the row leans on the shared activity term.
    OneRate,
    /// No measured bandwidth shows that the intended level served its window.
    LevelUnconfirmed,
    /// Its visits disagree with one another.
    Inconsistent,
    /// Far from published costs, or out of order with the next level of memory.
    Implausible,
    /// A figure from the source, which was not fitted here.
    Quoted,
    /// The mean cost of it and of others that the data cannot tell from it.
    Pooled,
    /// The card computed other results for its loop than the interpreter, whose values the audit judged.
    ResultsDiffer,
}

impl Flag {
    /// Meeting the power limit only lowers the rates that a row is measured at. Every other flag casts doubt on it.
    pub fn casts_doubt(self) -> bool {
        self != Self::PowerCapped
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Unaudited => "unaudited",
            Self::ValuesUnchecked => "values-unchecked",
            Self::OffClock => "off-clock",
            Self::BelowResolution => "below-resolution",
            Self::Imprecise => "imprecise",
            Self::PowerCapped => "power-capped",
            Self::OneRate => "one-rate",
            Self::LevelUnconfirmed => "level-unconfirmed",
            Self::Inconsistent => "inconsistent",
            Self::Implausible => "implausible",
            Self::Quoted => "quoted",
            Self::Pooled => "pooled",
            Self::ResultsDiffer => "results-differ",
        })
    }
}
