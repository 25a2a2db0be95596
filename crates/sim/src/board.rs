//! Clock, voltage, heat and true power.

use crate::workload::Workload;
use crate::{Parameters, TICK_S};
use std::collections::VecDeque;

const CLOCK_STEP_MHZ: f64 = 15.0;
const IDLE_VOLTAGE: f64 = 0.7;
/// Below the working clock, voltage falls by this share of the clock's fall.
const VOLTAGE_PER_CLOCK: f64 = 0.7;
/// The load at which droop has its stated size.
const FULL_LOAD_W: f64 = 400.0;
/// Where a runaway simulation stops heating.
const HOTTEST_C: f64 = 125.0;

// NVML's reasons for a lowered clock.
const IDLE_REASON: u64 = 0x1;
pub const POWER_CAP_REASON: u64 = 0x4;
pub const THERMAL_REASON: u64 = 0x20;

/// A clock, the voltage that goes with it, and why it is no higher.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OperatingPoint {
    pub clock_mhz: f64,
    /// Relative to the working voltage.
    voltage: f64,
    pub throttle_reasons: u64,
}

impl OperatingPoint {
    pub fn idle(parameters: &Parameters) -> Self {
        Self { clock_mhz: parameters.gpu.idle_clock_mhz.into(), voltage: IDLE_VOLTAGE, throttle_reasons: IDLE_REASON }
    }

    /// Just after a load has ended.
    pub fn lingering(parameters: &Parameters) -> Self {
        let gpu = &parameters.gpu;
        Self { clock_mhz: gpu.linger_clock_mhz.into(), voltage: gpu.linger_voltage, throttle_reasons: 0 }
    }

    /// At `clock_mhz`, with the voltage that goes with it.
    pub fn at(parameters: &Parameters, clock_mhz: f64, throttle_reasons: u64) -> Self {
        let fall = 1.0 - clock_mhz / f64::from(parameters.gpu.working_clock_mhz);
        Self { clock_mhz, voltage: (1.0 - VOLTAGE_PER_CLOCK * fall).max(IDLE_VOLTAGE), throttle_reasons }
    }

    /// The fastest point up to this one at which `workload` stays within the power limit.
    pub fn under_limit(mut self, parameters: &Parameters, workload: &Workload, temperature_c: f64) -> Self {
        while self.power_w(parameters, workload, temperature_c) > parameters.power.limit_w
            && self.clock_mhz - CLOCK_STEP_MHZ >= parameters.gpu.idle_clock_mhz.into()
        {
            self = Self::at(parameters, self.clock_mhz - CLOCK_STEP_MHZ, self.throttle_reasons | POWER_CAP_REASON);
        }
        self
    }

    /// Steady board power, free of noise.
    pub fn power_w(self, parameters: &Parameters, workload: &Workload, temperature_c: f64) -> f64 {
        let Parameters { gpu, power, heat, .. } = parameters;
        let work_w = workload.work_w(self.clock_mhz);
        let active_share = workload.sm_share * workload.duty(self.clock_mhz);
        let relative_clock = self.clock_mhz / f64::from(gpu.working_clock_mhz);
        let warps = workload.warps_per_block as f64;
        let issuing_w = (power.activity_w + power.schedulers_w * (warps / 4.0).min(1.0)) * active_share;
        let resident_w = power.resident_w * workload.sm_share * warps / 32.0;
        let clocked_w = (power.clock_tree_w + issuing_w + resident_w) * relative_clock;
        let leakage_w = heat.leakage_at_50c_w * ((temperature_c - 50.0) / heat.leakage_doubles_every_c).exp2();
        let voltage = self.voltage * (1.0 - power.droop * (work_w / FULL_LOAD_W).min(2.0));
        power.board_w + (clocked_w + work_w) * voltage * voltage + leakage_w * voltage
    }
}

/// The slow parts of the board: power that ramps to its demand, and the heat that it leaves.
pub struct Board {
    recent_demand_w: VecDeque<f64>,
    recent_sum_w: f64,
    fast_rise_c: f64,
    slow_rise_c: f64,
    pub power_w: f64,
    pub temperature_c: f64,
}

impl Board {
    /// A card that has idled for long.
    pub fn idle(parameters: &Parameters) -> Self {
        let heat = &parameters.heat;
        let power_w = OperatingPoint::idle(parameters).power_w(parameters, &Workload::NONE, heat.ambient_c);
        let ramp_ticks = ((parameters.power.ramp_s / TICK_S) as usize).max(1);
        let fast_rise_c = power_w * heat.fast_c_per_w;
        let slow_rise_c = power_w * heat.slow_c_per_w;
        Self {
            recent_demand_w: vec![power_w; ramp_ticks].into(),
            recent_sum_w: power_w * ramp_ticks as f64,
            fast_rise_c,
            slow_rise_c,
            power_w,
            temperature_c: heat.ambient_c + fast_rise_c + slow_rise_c,
        }
    }

    pub fn tick(&mut self, parameters: &Parameters, demand_w: f64) {
        self.recent_sum_w += demand_w - self.recent_demand_w.pop_front().unwrap_or_default();
        self.recent_demand_w.push_back(demand_w);
        self.power_w = self.recent_sum_w / self.recent_demand_w.len() as f64;
        let heat = &parameters.heat;
        self.fast_rise_c += (self.power_w * heat.fast_c_per_w - self.fast_rise_c) * TICK_S / heat.fast_s;
        self.slow_rise_c += (self.power_w * heat.slow_c_per_w - self.slow_rise_c) * TICK_S / heat.slow_s;
        self.temperature_c = (heat.ambient_c + self.fast_rise_c + self.slow_rise_c).min(HOTTEST_C);
    }
}
