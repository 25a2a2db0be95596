//! The range of each parameter within which the simulation makes sense.

use crate::cards::Cards;
use crate::parameters::{Costs, Dram, Gpu, Heat, Level, Meter, Nvml, Parameters, Power};
use std::ops::RangeInclusive;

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

fn check_range(key: &'static str, value: impl Into<f64>, range: RangeInclusive<f64>) -> Result<(), ParameterError> {
    let value = value.into();
    if range.contains(&value) { Ok(()) } else { Err(ParameterError::OutOfRange { key, value, range }) }
}

/// The lower end first.
fn check_pair(key: &'static str, [low, high]: [f64; 2], range: RangeInclusive<f64>) -> Result<(), ParameterError> {
    check_range(key, high, range.clone())?;
    check_range(key, low, *range.start()..=high)
}

impl Parameters {
    /// Names the first value outside the range in which the simulation makes sense.
    pub fn check(&self) -> Result<(), ParameterError> {
        check_gpu(&self.gpu)?;
        check_power(&self.power)?;
        check_heat(&self.heat)?;
        check_dram(&self.dram)?;
        check_nvml(&self.nvml)?;
        check_meter(&self.meter)?;
        check_costs(&self.costs)?;
        self.cards.as_ref().map(check_cards).transpose()?;
        for mishap in &self.mishaps {
            check_range("mishaps.at_s", mishap.at_s, 0.0..=1e7)?;
            check_range("mishaps.for_s", mishap.for_s, 0.0..=1e7)?;
            check_range("mishaps.size", mishap.size, 0.0..=1e7)?;
            check_range("mishaps.every_s", mishap.every_s.unwrap_or(1e7), mishap.for_s.max(0.001)..=1e7)?;
        }
        Ok(())
    }
}

fn check_cards(cards: &Cards) -> Result<(), ParameterError> {
    check_range("box.count", cards.count, 1.0..=16.0)?;
    check_range("box.board_spread_w", cards.board_spread_w, 0.0..=10.0)?;
    check_range("box.leakage_spread", cards.leakage_spread, 0.0..=0.5)?;
    check_range("box.ambient_spread_c", cards.ambient_spread_c, 0.0..=10.0)?;
    check_range("box.chip_spread", cards.chip_spread, 0.0..=0.2)?;
    check_range("box.unit_spread", cards.unit_spread, 0.0..=0.2)?;
    check_range("box.gain_spread", cards.gain_spread, 0.0..=0.1)?;
    check_range("box.offset_spread_w", cards.offset_spread_w, 0.0..=10.0)?;
    check_range("box.neighbour_c_per_w", cards.neighbour_c_per_w, 0.0..=0.1)?;
    for odd in &cards.odd {
        check_range("box.odd.card", odd.card, 0.0..=f64::from(cards.count - 1))?;
        check_range("box.odd.floor_w", odd.floor_w, 0.0..=200.0)?;
        check_range("box.odd.dram_share", odd.dram_share, -0.5..=2.0)?;
        check_range("box.odd.warmer_c", odd.warmer_c, 0.0..=40.0)?;
    }
    Ok(())
}

fn check_gpu(gpu: &Gpu) -> Result<(), ParameterError> {
    let working_mhz = f64::from(gpu.working_clock_mhz);
    check_range("gpu.sm_count", gpu.sm_count, 1.0..=1024.0)?;
    check_range("gpu.l2_mib", gpu.l2_mib, 1.0..=1024.0)?;
    check_range("gpu.memory_gib", gpu.memory_gib, 1.0..=4096.0)?;
    check_range("gpu.working_clock_mhz", working_mhz, 200.0..=10_000.0)?;
    check_range("gpu.idle_clock_mhz", gpu.idle_clock_mhz, 100.0..=working_mhz)?;
    check_range("gpu.linger_clock_mhz", gpu.linger_clock_mhz, 100.0..=10_000.0)?;
    check_range("gpu.linger_voltage", gpu.linger_voltage, 0.5..=2.0)?;
    check_range("gpu.linger_s", gpu.linger_s, 0.0..=3600.0)?;
    check_range("gpu.withheld_sms", gpu.withheld_sms, 0.0..=f64::from(gpu.sm_count) - 1.0)?;
    check_range("gpu.loaded_clock_mhz", gpu.loaded_clock_mhz.unwrap_or(100), 100.0..=working_mhz)?;
    check_range("gpu.tensor_clock_mhz", gpu.tensor_clock_mhz.unwrap_or(100), 100.0..=working_mhz)?;
    Ok(())
}

fn check_power(power: &Power) -> Result<(), ParameterError> {
    check_range("power.limit_w", power.limit_w, 10.0..=3000.0)?;
    check_range("power.board_w", power.board_w, 0.0..=1000.0)?;
    check_range("power.clock_tree_w", power.clock_tree_w, 0.0..=1000.0)?;
    check_range("power.activity_w", power.activity_w, 0.0..=1000.0)?;
    check_range("power.schedulers_w", power.schedulers_w, 0.0..=1000.0)?;
    check_range("power.resident_w", power.resident_w, 0.0..=1000.0)?;
    check_range("power.droop", power.droop, 0.0..=0.3)?;
    check_range("power.ramp_s", power.ramp_s, 0.0..=5.0)?;
    check_range("power.visit_offset_w", power.visit_offset_w, 0.0..=100.0)?;
    check_range("power.kernel_w", power.kernel_w, 0.0..=1000.0)?;
    check_pair("power.tail_share", power.tail_share, 0.0..=0.5)?;
    check_pair("power.l2_tail_share", power.l2_tail_share, 0.0..=0.5)?;
    check_pair("power.intercept_w", power.intercept_w, -20.0..=100.0)?;
    check_range("power.settling_share", power.settling_share, 0.0..=0.9)?;
    check_range("power.settling_s", power.settling_s, 0.0..=60.0)?;
    Ok(())
}

fn check_heat(heat: &Heat) -> Result<(), ParameterError> {
    check_range("heat.ambient_c", heat.ambient_c, 0.0..=90.0)?;
    check_range("heat.fast_s", heat.fast_s, 0.01..=3600.0)?;
    check_range("heat.slow_s", heat.slow_s, 0.01..=3600.0)?;
    check_range("heat.fast_c_per_w", heat.fast_c_per_w, 0.0..=1.0)?;
    check_range("heat.slow_c_per_w", heat.slow_c_per_w, 0.0..=1.0)?;
    check_range("heat.leakage_at_50c_w", heat.leakage_at_50c_w, 0.0..=500.0)?;
    check_range("heat.leakage_doubles_every_c", heat.leakage_doubles_every_c, 10.0..=1000.0)?;
    check_pair("heat.load_leakage_per_c", heat.load_leakage_per_c, 0.0..=0.015)?;
    check_range("heat.fans_w", heat.fans_w, 0.0..=100.0)?;
    Ok(())
}

fn check_dram(dram: &Dram) -> Result<(), ParameterError> {
    check_range("dram.wake_w", dram.wake_w, 0.0..=200.0)?;
    check_range("dram.wake_gb_per_s", dram.wake_gb_per_s, 0.0..=1e5)?;
    check_range("dram.creep_share", dram.creep_share, 0.0..=1.0)?;
    check_range("dram.creep_s", dram.creep_s, 0.0..=3600.0)?;
    check_range("dram.off_die_share", dram.off_die_share, 0.0..=1.0)?;
    check_range("dram.slowdown_w", dram.slowdown_w.unwrap_or(1.0), 1.0..=3000.0)?;
    Ok(())
}

fn check_nvml(nvml: &Nvml) -> Result<(), ParameterError> {
    check_range("nvml.clock_error_mhz", nvml.clock_error_mhz, 0.0..=1000.0)?;
    check_range("nvml.update_s", nvml.update_s, 0.001..=5.0)?;
    check_range("nvml.window_s", nvml.window_s, 0.001..=5.0)?;
    check_range("nvml.gain", nvml.gain, 0.0..=2.0)?;
    check_range("nvml.offset_w", nvml.offset_w, -500.0..=500.0)?;
    check_range("nvml.noise_w", nvml.noise_w, 0.0..=100.0)?;
    check_range("nvml.light_load_dip_w", nvml.light_load_dip_w, 0.0..=10.0)?;
    check_range("nvml.counter_misses_w", nvml.counter_misses_w, 0.0..=500.0)?;
    check_range("nvml.counter_misses_share", nvml.counter_misses_share, 0.0..=1.0)?;
    Ok(())
}

fn check_meter(meter: &Meter) -> Result<(), ParameterError> {
    check_range("meter.gain", meter.gain, 0.0..=2.0)?;
    check_range("meter.noise_w", meter.noise_w, 0.0..=100.0)?;
    check_range("meter.clock_error", meter.clock_error, -0.09..=0.09)?;
    check_range("meter.slot_share", meter.slot_share, 0.0..=1.0)?;
    Ok(())
}

fn check_costs(costs: &Costs) -> Result<(), ParameterError> {
    check_range("costs.scatter", costs.scatter, 1.0..=100.0)?;
    check_range("costs.context", costs.context, 0.0..=1.0)?;
    check_range("costs.data_share", costs.data_share, 0.0..=1.0)?;
    check_range("costs.lane_share", costs.lane_share, 0.0..=1.0)?;
    check_range("costs.full_rate_w", costs.full_rate_w[1], 1.0..=10_000.0)?;
    check_range("costs.full_rate_w", costs.full_rate_w[0], 0.0..=costs.full_rate_w[1])?;
    check_range("costs.occupancy_share", costs.occupancy_share, 0.0..=1.0)?;
    check_range("costs.merged_saving", costs.merged_saving, 0.0..=1.0)?;
    if let Some(scattered) = costs.scattered_dram {
        for factor in [scattered.lone_load, scattered.partial_store, scattered.lone_speed] {
            check_range("costs.scattered_dram.*", factor, 0.01..=100.0)?;
        }
    }
    for level in [costs.shared, costs.l1, costs.l2, costs.dram] {
        check_level(&level)?;
    }
    for class in &costs.classes {
        check_range("costs.classes.lanes", class.lanes, 0.1..=1e4)?;
        check_range("costs.classes.pj", class.pj, 0.0..=1e6)?;
        check_range("costs.classes.data_share", class.data_share.unwrap_or(0.0), 0.0..=1.0)?;
    }
    Ok(())
}

fn check_level(level: &Level) -> Result<(), ParameterError> {
    check_range("costs.*.bytes", level.bytes, 0.1..=1e4)?;
    check_range("costs.*.lone_bytes", level.lone_bytes.unwrap_or(level.bytes), level.bytes..=1e4)?;
    check_range("costs.*.pj", level.pj, 0.0..=1e6)?;
    check_range("costs.*.request_pj", level.request_pj, 0.0..=1e6)?;
    for replay_pj in level.replay_pj.unwrap_or_default() {
        check_range("costs.*.replay_pj", replay_pj, 0.0..=1e6)?;
    }
    check_range("costs.*.data_share", level.data_share.unwrap_or(0.0), 0.0..=1.0)
}
