use crate::Warnings;
use crate::{Arch, Device, Disturbance, MemoryLevel, Origin, Sensor, import::Imported};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// Energy per instruction, and what is needed to judge it: `table.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub format_version: u32,
    pub origin: Origin,
    pub gpu: String,
    pub sensor: Sensor,
    /// How far the sensor's gain may put every row off, on top of its interval.
    pub sensor_uncertainty_percent: Option<f64>,
    pub sensor_note: String,
    /// The gain that NVML's readings were divided by.
    #[serde(default)]
    pub calibration_gain: Option<f64>,
    /// The working clock.
    pub clock_mhz: Option<f64>,
    /// The temperature that the floor and every row are stated at.
    pub temperature_c: Option<f64>,
    pub board: BoardModel,
    #[serde(default)]
    pub levels: Vec<LevelCost>,
    #[serde(default)]
    pub arch: Option<Arch>,
    /// The card, or the first of them.
    #[serde(default)]
    pub device: Option<Device>,
    #[serde(default)]
    pub power_limit_w: Option<f64>,
    /// What the published models that predictions are compared with take from a sweep.
    #[serde(default)]
    pub loops: Vec<LoopEnergy>,
    /// The runs behind it: one, unless it was merged.
    #[serde(default)]
    pub sources: Vec<TableSource>,
    #[serde(default)]
    pub locked_clock_mhz: Option<u32>,
    #[serde(default)]
    pub time: Option<TimeSpent>,
    #[serde(default)]
    pub additivity: Option<Additivity>,
    #[serde(default)]
    pub disturbances: Vec<Disturbed>,
    #[serde(default)]
    pub imported: Option<Imported>,
    /// What it was fitted with. `None` if its file does not say, or its merged runs differ in that.
    #[serde(default)]
    pub fit_settings: Option<crate::FitSettings>,
    #[serde(flatten)]
    pub warnings: Warnings,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSource {
    pub gpu_uuid: String,
    pub started: String,
    pub driver: Option<String>,
    pub rig: String,
    pub seed: u64,
}

/// One loop as the sensor read it, at its highest rate, with nothing taken off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopEnergy {
    pub id: String,
    pub power_w: f64,
    /// The whole board's energy for one thread's trip.
    pub trip_pj: f64,
    /// The instructions in a trip, by opcode.
    pub opcodes: BTreeMap<String, u32>,
    /// Per instance of its opcode: the trip less an empty loop's, and a doubled trip less this one.
    pub subtracted_pj: Option<f64>,
    pub differential_pj: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeSpent {
    pub device_s: f64,
    /// In plateaus.
    pub measuring_s: f64,
    /// In their steady parts.
    pub steady_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disturbed {
    pub cause: Disturbance,
    pub plateaus: usize,
}

/// How well the rows predict mixed kernels that were kept out of the fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Additivity {
    /// The root mean square of the mixes' errors.
    pub error_percent: f64,
    /// How much the intervals take a companion's cost to vary between loops, as a standard deviation.
    pub context_percent: f64,
    pub mixes: Vec<MixResult>,
}

/// Watts of instructions alone, without the floor, activity and leakage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MixResult {
    pub id: String,
    pub measured_w: f64,
    pub predicted_w: f64,
    pub error_percent: f64,
}

/// What a byte costs at one level of memory, by the widest coalesced loads and stores that were measured there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LevelCost {
    pub level: MemoryLevel,
    pub load_pj_per_byte: Option<Estimate>,
    pub store_pj_per_byte: Option<Estimate>,
    /// The rows that those two come from.
    pub rows: Vec<String>,
    pub window_bytes: Option<u64>,
    /// The best that any row reached.
    pub bytes_per_s: f64,
    /// Whether that bandwidth shows which level served the window. `None` where the address space settles it.
    pub confirmed: Option<bool>,
}

/// What the board draws apart from the instructions in the rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoardModel {
    pub floor_w: Option<Estimate>,
    pub activity_w_per_sm: Option<Estimate>,
    /// How much that differs from loop to loop on the whole card, as a standard deviation.
    #[serde(default)]
    pub intercept_spread_w: Option<f64>,
    pub loop_control_pj: Option<Estimate>,
    /// Follows the die's temperature.
    pub fast_leakage_w_per_c: Option<Estimate>,
    /// Follows the temperature of the last minute or so.
    pub slow_leakage_w_per_c: Option<Estimate>,
    /// Scatter of one visit about the model, at no load.
    pub visit_scatter_w: f64,
    pub plateaus_used: usize,
    pub plateaus_recorded: usize,
}

/// A value with its 95 % interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub opcode: String,
    #[serde(default)]
    pub family: String,
    pub status: Status,
    pub reason: Option<String>,
    pub flags: Vec<Flag>,
    /// Marginal energy of one thread's instruction in a full warp.
    pub energy_pj: Option<f64>,
    pub ci_low_pj: Option<f64>,
    pub ci_high_pj: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub sensor: Sensor,
    pub origin: Origin,
    pub sensor_uncertainty_percent: Option<f64>,
    /// The highest rate that entered the fit, summed over all threads.
    pub rate_per_s: Option<f64>,
    pub energy_pj_per_byte: Option<f64>,
    pub visits: u32,
    pub sass: Option<String>,
    /// The share of its register operands that come from the reuse cache.
    #[serde(default)]
    pub reuse_share: Option<f64>,
    /// The share of its operands' bits that change from one instance to the next.
    #[serde(default)]
    pub toggled_share: Option<f64>,
    /// An SM's cycles per warp instruction at the best rate seen, with the companions running too.
    #[serde(default)]
    pub throughput_cycles: Option<f64>,
    /// The same if none of the companions' time overlaps. The opcode alone lies between the two.
    #[serde(default)]
    pub throughput_low_cycles: Option<f64>,
    /// Until an instruction that needs its result can issue.
    #[serde(default)]
    pub latency_cycles: Option<f64>,
    #[serde(default)]
    pub level: Option<MemoryLevel>,
    /// The share of its energy that goes when all operands are zero.
    #[serde(default)]
    pub data_share: Option<f64>,
    /// The share of a warp's energy that goes with the lanes that sit out.
    #[serde(default)]
    pub lane_share: Option<f64>,
    /// The row that this one varies, and how.
    #[serde(default)]
    pub variant_of: Option<String>,
    #[serde(default)]
    pub axis: Option<String>,
    /// The row with the same machine code, whose figures these are.
    #[serde(default)]
    pub alias_of: Option<String>,
    /// Other spellings of the opcode with the same machine code.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Half the 95 % interval that noise alone gives. The rest is the same whenever this loop runs on this card.
    #[serde(default)]
    pub noise_pj: Option<f64>,
    /// In a merged table: the cards that gave it, and the standard deviation between them.
    #[serde(default)]
    pub cards: Option<u32>,
    #[serde(default)]
    pub spread_pj: Option<f64>,
    /// The row whose cost it was taken to share, as the data could not give its own.
    #[serde(default)]
    pub pooled_with: Option<String>,
    /// The published cost that it was taken at instead, where it had no such row.
    #[serde(default)]
    pub stand_in_pj: Option<f64>,
}

impl Table {
    /// One without rows, of which nothing else is known yet.
    pub fn new(origin: Origin, gpu: String, sensor: Sensor) -> Self {
        Self {
            format_version: crate::Format::Table.version(),
            origin,
            gpu,
            sensor,
            sensor_uncertainty_percent: None,
            sensor_note: String::new(),
            calibration_gain: None,
            clock_mhz: None,
            temperature_c: None,
            board: BoardModel::default(),
            levels: Vec::new(),
            arch: None,
            device: None,
            power_limit_w: None,
            loops: Vec::new(),
            sources: Vec::new(),
            locked_clock_mhz: None,
            time: None,
            additivity: None,
            disturbances: Vec::new(),
            imported: None,
            fit_settings: None,
            warnings: Warnings::default(),
            rows: Vec::new(),
        }
    }

    /// What its rows were measured on, in words.
    pub fn operands(&self) -> &str {
        self.imported.as_ref().map_or("random", |imported| imported.operands.as_deref().unwrap_or("not stated"))
    }

    pub fn row(&self, id: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.id == id)
    }

    /// Over the rows that were measured themselves, as a share of each one's energy.
    pub fn median_half_width(&self) -> Option<f64> {
        let energies = self.rows.iter().filter(|row| row.alias_of.is_none()).filter_map(Row::energy);
        median(energies.map(|energy| energy.half_width() / energy.value)).filter(|share| share.is_finite())
    }
}

/// Of an even number, the upper of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Estimate {
    pub fn divided_by(self, divisor: f64) -> Self {
        Self { value: self.value / divisor, low: self.low / divisor, high: self.high / divisor }
    }

    /// The low end may have been cut off at zero.
    pub fn half_width(self) -> f64 {
        (self.high - self.value).abs()
    }
}

impl Row {
    /// A row of `table` that has no figure yet.
    pub fn new(id: &str, opcode: &str, table: &Table) -> Self {
        Self {
            id: id.into(),
            opcode: opcode.into(),
            family: String::new(),
            status: Status::Rejected,
            reason: None,
            flags: Vec::new(),
            energy_pj: None,
            ci_low_pj: None,
            ci_high_pj: None,
            clock_mhz: None,
            temperature_c: None,
            sensor: table.sensor,
            origin: table.origin,
            sensor_uncertainty_percent: table.sensor_uncertainty_percent,
            rate_per_s: None,
            energy_pj_per_byte: None,
            visits: 0,
            sass: None,
            reuse_share: None,
            toggled_share: None,
            throughput_cycles: None,
            throughput_low_cycles: None,
            latency_cycles: None,
            level: None,
            data_share: None,
            lane_share: None,
            variant_of: None,
            axis: None,
            alias_of: None,
            aliases: Vec::new(),
            noise_pj: None,
            cards: None,
            spread_pj: None,
            pooled_with: None,
            stand_in_pj: None,
        }
    }

    pub fn energy(&self) -> Option<Estimate> {
        Some(Estimate { value: self.energy_pj?, low: self.ci_low_pj?, high: self.ci_high_pj? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Free,
    Unsupported,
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

impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Unaudited => "unaudited",
            Self::ValuesUnchecked => "values-unchecked",
            Self::OffClock => "off-clock",
            Self::BelowResolution => "below-resolution",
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

/// Three significant digits, or all whole ones.
pub fn figure(value: Option<f64>) -> String {
    let Some(value) = value else { return "-".into() };
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) };
    format!("{value:.*}", decimals as usize)
}

/// Such as `1.25 ms` or `480 MB`.
pub fn with_prefix(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 10] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
    let thousands = if value.is_normal() { ((value.abs() * 1.0005).log10() / 3.0).floor() } else { 0.0 };
    let thousands =
        thousands.clamp(if unit.is_empty() || unit == "B" { 0.0 } else { -4.0 }, if unit == "s" { 0.0 } else { 5.0 });
    let text =
        format!("{} {}{unit}", figure(Some(value / 1e3_f64.powf(thousands))), PREFIXES[(thousands + 4.0) as usize]);
    text.trim_end().into()
}
