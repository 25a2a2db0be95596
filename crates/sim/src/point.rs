//! Clock and voltage, and the steady power that goes with them.

use crate::Parameters;
use crate::workload::Workload;

const CLOCK_STEP_MHZ: f64 = 15.0;
const IDLE_VOLTAGE: f64 = 0.7;
/// Below the working clock, voltage falls by this share of the clock's fall.
const VOLTAGE_PER_CLOCK: f64 = 0.7;
/// The load at which droop has its stated size.
const FULL_LOAD_W: f64 = 400.0;
/// The load at which a clock that follows it has fallen all the way.
const HEAVY_LOAD_W: f64 = 200.0;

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

    /// Where `workload` runs on a card that chooses its own clock.
    pub fn under_load(parameters: &Parameters, workload: &Workload) -> Self {
        let working_mhz = f64::from(parameters.gpu.working_clock_mhz);
        let loaded_mhz = parameters.gpu.loaded_clock_mhz.map_or(working_mhz, f64::from);
        let fall_mhz = (working_mhz - loaded_mhz) * (workload.work_w(working_mhz) / HEAVY_LOAD_W).min(1.0);
        Self::at(parameters, working_mhz - (fall_mhz / CLOCK_STEP_MHZ).round() * CLOCK_STEP_MHZ, 0)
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
        let Parameters { power, heat, .. } = parameters;
        let work_w = workload.work_w(self.clock_mhz);
        let on_chip_w = work_w - workload.dram_w(self.clock_mhz);
        let warm_work_w = work_w + on_chip_w * workload.leakage_per_c * (temperature_c - 50.0);
        let leakage_w = heat.leakage_at_50c_w * ((temperature_c - 50.0) / heat.leakage_doubles_every_c).exp2();
        let voltage = self.voltage * (1.0 - power.droop * (work_w / FULL_LOAD_W).min(2.0));
        let switching_w = (self.clocked_w(parameters, workload) + warm_work_w) * voltage * voltage;
        power.board_w + switching_w + leakage_w * voltage + self.dram_awake_w(parameters, workload)
    }

    /// What goes with the clock whatever the rate of instructions, at the working voltage.
    fn clocked_w(self, parameters: &Parameters, workload: &Workload) -> f64 {
        let Parameters { gpu, power, .. } = parameters;
        let warps = workload.warps_per_block as f64;
        let schedulers_w = power.schedulers_w * (warps / 4.0).min(1.0);
        let issuing_w = (power.activity_w + workload.intercept_w + schedulers_w) * workload.duty(self.clock_mhz);
        let kernel_w = if workload.sm_share > 0.0 { power.kernel_w } else { 0.0 };
        let busy_w = power.clock_tree_w + issuing_w + power.resident_w * warps / 32.0;
        let all_w = busy_w * workload.sm_share * workload.clock_share + power.clock_tree_w * (1.0 - workload.sm_share);
        (all_w + kernel_w) * self.clock_mhz / f64::from(gpu.working_clock_mhz)
    }

    fn dram_awake_w(self, parameters: &Parameters, workload: &Workload) -> f64 {
        if workload.dram_bytes == 0.0 {
            return 0.0;
        }
        let gb_per_s = workload.dram_bytes / workload.duration_s(self.clock_mhz) / 1e9;
        parameters.dram.wake_w * (1.0 - (-gb_per_s / parameters.dram.wake_gb_per_s).exp())
    }
}
