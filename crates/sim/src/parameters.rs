//! The `[simulation]` tables of a rig file.

use crate::mishap::Mishap;
use picojoule_types::Arch;
use serde::Deserialize;
use std::ops::RangeInclusive;

/// A simulated card, with its sensors and all that will go wrong with it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    /// Its size and its clocks.
    pub gpu: Gpu,
    /// What it draws beside its instructions.
    pub power: Power,
    /// How it warms up, and leaks when warm.
    pub heat: Heat,
    /// The errors of its own sensor.
    pub nvml: Nvml,
    /// The errors of every meter that is wired to it.
    pub meter: Meter,
    /// What its instructions take in time and energy.
    pub costs: Costs,
    /// The disturbances that are scheduled.
    #[serde(default)]
    pub mishaps: Vec<Mishap>,
}

/// A card's size and clocks.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    /// What its modules are assembled for.
    pub arch: Arch,
    /// As the driver counts them.
    pub sm_count: u32,
    /// A buffer up to this size is read from L1.
    pub l1_kib: u32,
    /// A buffer up to this size is served by L2.
    pub l2_mib: u32,
    /// What all allocations may add up to.
    pub memory_gib: u32,
    /// With nothing to do, and the lowest that the power limit forces.
    pub idle_clock_mhz: u32,
    /// Under load, unless it is locked or limited.
    pub working_clock_mhz: u32,
    /// Held after a load ends.
    pub linger_clock_mhz: u32,
    /// At that clock, relative to the working voltage.
    pub linger_voltage: f64,
    /// How long that clock is held.
    pub linger_s: f64,
    /// Counted by the driver, but given no block.
    #[serde(default)]
    pub withheld_sms: u32,
}

/// What a card draws beside its instructions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Power {
    /// Above this, the clock is lowered.
    pub limit_w: f64,
    /// Memory, fans and regulators, always.
    pub board_w: f64,
    /// At the working clock, even with every warp asleep.
    pub clock_tree_w: f64,
    /// With all SMs issuing, at any rate.
    pub activity_w: f64,
    /// More, with all four schedulers of each issuing.
    #[serde(default)]
    pub schedulers_w: f64,
    /// With 32 warps on every SM, even asleep.
    #[serde(default)]
    pub resident_w: f64,
    /// The share of the voltage that is lost at full load.
    pub droop: f64,
    /// How long power takes to reach a new level.
    pub ramp_s: f64,
    /// The standard deviation of an offset that is drawn for each visit.
    pub visit_offset_w: f64,
}

/// Temperature follows power with a fast and a slow lag.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heat {
    /// Of a card that draws nothing.
    pub ambient_c: f64,
    /// The time constant of the die.
    pub fast_s: f64,
    /// How far the die rises above the cooler.
    pub fast_c_per_w: f64,
    /// The time constant of the cooler.
    pub slow_s: f64,
    /// How far the cooler rises above the air.
    pub slow_c_per_w: f64,
    /// At the working voltage.
    pub leakage_at_50c_w: f64,
    /// Leakage grows exponentially with temperature.
    pub leakage_doubles_every_c: f64,
}

/// The errors of a card's own sensor.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nvml {
    /// The time between two new values.
    pub update_s: f64,
    /// How much of the past an instant reading averages.
    pub window_s: f64,
    /// What it reads for a true watt.
    pub gain: f64,
    /// Added after the gain.
    pub offset_w: f64,
    /// The standard deviation of one update.
    pub noise_w: f64,
    /// Without it, only the 1 s mean is left.
    pub has_instant: bool,
    /// Reported above the true clock.
    #[serde(default)]
    pub clock_error_mhz: f64,
}

/// The errors of an external meter, and how it is wired.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Meter {
    /// What it reads for a true watt.
    pub gain: f64,
    /// The standard deviation of one reading.
    pub noise_w: f64,
    /// How much too fast its clock runs, as a share.
    pub clock_error: f64,
    /// The share of the board's power that comes through the slot.
    pub slot_share: f64,
}

/// The nominal costs, and how the seed scatters them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    /// Each opcode costs between nominal / scatter and nominal x scatter.
    pub scatter: f64,
    /// The range within which an opcode is held at its peak rate.
    pub full_rate_w: [f64; 2],
    /// The standard deviation of an opcode's cost from one mixed loop to another.
    pub context: f64,
    /// The share of a cost that goes when the operands are all zero.
    #[serde(default)]
    pub data_share: f64,
    /// The share of a cost that goes with the lanes that sit out.
    #[serde(default)]
    pub lane_share: f64,
    /// Also serves constants.
    pub shared: Level,
    /// Also serves stacks.
    pub l1: Level,
    /// Serves what does not fit or may not use L1.
    pub l2: Level,
    /// Serves what does not fit in L2.
    pub dram: Level,
    /// The first that fits an instruction applies.
    pub classes: Vec<Class>,
}

/// The speed and the cost of one level of memory.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Level {
    /// Per clock and SM.
    pub bytes: f64,
    /// Per byte.
    pub pj: f64,
}

/// Instructions of one speed and one nominal cost.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    /// The first words of their opcodes, between spaces, or `*` for any.
    pub stems: String,
    /// If given, modifiers between spaces, of which an instruction must have one.
    pub with: Option<String>,
    /// Classes with the same name here compete for it.
    pub pipe: String,
    /// Threads per clock and SM.
    pub lanes: f64,
    /// In clocks. With 0, the instruction is free.
    pub latency: u32,
    /// Per thread.
    pub pj: f64,
}

/// A value with which the simulation makes no sense.
#[derive(Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "simulation-")]
pub enum ParameterError {
    /// It is too low, too high or not a number.
    #[error("simulation.{key} is {value}; it must be {} to {}", range.start(), range.end())]
    OutOfRange {
        /// Its place under `[simulation]`.
        key: &'static str,
        /// What the rig file says.
        value: f64,
        /// What it may say.
        range: RangeInclusive<f64>,
    },
}

impl Gpu {
    pub(crate) fn l1_bytes(&self) -> u64 {
        u64::from(self.l1_kib) << 10
    }

    pub(crate) fn l2_bytes(&self) -> u64 {
        u64::from(self.l2_mib) << 20
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_gib) << 30
    }

    pub(crate) fn usable_sms(&self) -> u64 {
        (self.sm_count - self.withheld_sms).into()
    }
}

fn check_range(key: &'static str, value: impl Into<f64>, range: RangeInclusive<f64>) -> Result<(), ParameterError> {
    let value = value.into();
    if range.contains(&value) { Ok(()) } else { Err(ParameterError::OutOfRange { key, value, range }) }
}

impl Parameters {
    /// Names the first value outside the range in which the simulation makes sense.
    pub fn check(&self) -> Result<(), ParameterError> {
        let Self { gpu, power, heat, nvml, meter, costs, mishaps } = self;
        let working_mhz = f64::from(gpu.working_clock_mhz);
        check_range("gpu.sm_count", gpu.sm_count, 1.0..=1024.0)?;
        check_range("gpu.l2_mib", gpu.l2_mib, 1.0..=1024.0)?;
        check_range("gpu.memory_gib", gpu.memory_gib, 1.0..=4096.0)?;
        check_range("gpu.working_clock_mhz", working_mhz, 200.0..=10_000.0)?;
        check_range("gpu.idle_clock_mhz", gpu.idle_clock_mhz, 100.0..=working_mhz)?;
        check_range("gpu.linger_clock_mhz", gpu.linger_clock_mhz, 100.0..=10_000.0)?;
        check_range("gpu.linger_voltage", gpu.linger_voltage, 0.5..=2.0)?;
        check_range("gpu.linger_s", gpu.linger_s, 0.0..=3600.0)?;
        check_range("power.limit_w", power.limit_w, 10.0..=3000.0)?;
        check_range("power.board_w", power.board_w, 0.0..=1000.0)?;
        check_range("power.clock_tree_w", power.clock_tree_w, 0.0..=1000.0)?;
        check_range("power.activity_w", power.activity_w, 0.0..=1000.0)?;
        check_range("gpu.withheld_sms", gpu.withheld_sms, 0.0..=f64::from(gpu.sm_count) - 1.0)?;
        check_range("power.schedulers_w", power.schedulers_w, 0.0..=1000.0)?;
        check_range("power.resident_w", power.resident_w, 0.0..=1000.0)?;
        check_range("nvml.clock_error_mhz", nvml.clock_error_mhz, 0.0..=1000.0)?;
        check_range("power.droop", power.droop, 0.0..=0.3)?;
        check_range("power.ramp_s", power.ramp_s, 0.0..=5.0)?;
        check_range("power.visit_offset_w", power.visit_offset_w, 0.0..=100.0)?;
        check_range("heat.ambient_c", heat.ambient_c, 0.0..=90.0)?;
        check_range("heat.fast_s", heat.fast_s, 0.01..=3600.0)?;
        check_range("heat.slow_s", heat.slow_s, 0.01..=3600.0)?;
        check_range("heat.fast_c_per_w", heat.fast_c_per_w, 0.0..=1.0)?;
        check_range("heat.slow_c_per_w", heat.slow_c_per_w, 0.0..=1.0)?;
        check_range("heat.leakage_at_50c_w", heat.leakage_at_50c_w, 0.0..=500.0)?;
        check_range("heat.leakage_doubles_every_c", heat.leakage_doubles_every_c, 10.0..=1000.0)?;
        check_range("nvml.update_s", nvml.update_s, 0.001..=5.0)?;
        check_range("nvml.window_s", nvml.window_s, 0.001..=5.0)?;
        check_range("nvml.gain", nvml.gain, 0.0..=2.0)?;
        check_range("nvml.offset_w", nvml.offset_w, -500.0..=500.0)?;
        check_range("nvml.noise_w", nvml.noise_w, 0.0..=100.0)?;
        check_range("meter.gain", meter.gain, 0.0..=2.0)?;
        check_range("meter.noise_w", meter.noise_w, 0.0..=100.0)?;
        check_range("meter.clock_error", meter.clock_error, -0.09..=0.09)?;
        check_range("meter.slot_share", meter.slot_share, 0.0..=1.0)?;
        check_range("costs.scatter", costs.scatter, 1.0..=100.0)?;
        check_range("costs.context", costs.context, 0.0..=1.0)?;
        check_range("costs.data_share", costs.data_share, 0.0..=1.0)?;
        check_range("costs.lane_share", costs.lane_share, 0.0..=1.0)?;
        check_range("costs.full_rate_w", costs.full_rate_w[1], 1.0..=10_000.0)?;
        check_range("costs.full_rate_w", costs.full_rate_w[0], 0.0..=costs.full_rate_w[1])?;
        for level in [costs.shared, costs.l1, costs.l2, costs.dram] {
            check_range("costs.*.bytes", level.bytes, 0.1..=1e4)?;
            check_range("costs.*.pj", level.pj, 0.0..=1e6)?;
        }
        for class in &costs.classes {
            check_range("costs.classes.lanes", class.lanes, 0.1..=1e4)?;
            check_range("costs.classes.pj", class.pj, 0.0..=1e6)?;
        }
        for mishap in mishaps {
            check_range("mishaps.at_s", mishap.at_s, 0.0..=1e7)?;
            check_range("mishaps.for_s", mishap.for_s, 0.0..=1e7)?;
            check_range("mishaps.size", mishap.size, 0.0..=1000.0)?;
        }
        Ok(())
    }
}
