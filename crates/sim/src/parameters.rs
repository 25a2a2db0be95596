//! The `[simulation]` tables of a rig file. `rigs/sim.toml` explains each field.

use crate::mishap::Mishap;
use picojoule_types::Arch;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub gpu: Gpu,
    pub power: Power,
    pub heat: Heat,
    pub nvml: Nvml,
    pub meter: Meter,
    pub costs: Costs,
    #[serde(default)]
    pub mishaps: Vec<Mishap>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub arch: Arch,
    pub sm_count: u32,
    pub l1_kib: u32,
    pub l2_mib: u32,
    pub memory_gib: u32,
    pub idle_clock_mhz: u32,
    pub working_clock_mhz: u32,
    pub linger_clock_mhz: u32,
    pub linger_voltage: f64,
    pub linger_s: f64,
    #[serde(default)]
    pub withheld_sms: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Power {
    pub limit_w: f64,
    pub board_w: f64,
    pub clock_tree_w: f64,
    pub activity_w: f64,
    #[serde(default)]
    pub schedulers_w: f64,
    #[serde(default)]
    pub resident_w: f64,
    pub droop: f64,
    pub ramp_s: f64,
    pub visit_offset_w: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heat {
    pub ambient_c: f64,
    pub fast_s: f64,
    pub fast_c_per_w: f64,
    pub slow_s: f64,
    pub slow_c_per_w: f64,
    pub leakage_at_50c_w: f64,
    pub leakage_doubles_every_c: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nvml {
    pub update_s: f64,
    pub window_s: f64,
    pub gain: f64,
    pub offset_w: f64,
    pub noise_w: f64,
    pub has_instant: bool,
    #[serde(default)]
    pub clock_error_mhz: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Meter {
    pub gain: f64,
    pub noise_w: f64,
    pub clock_error: f64,
    pub slot_share: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    pub scatter: f64,
    pub full_rate_w: [f64; 2],
    pub context: f64,
    #[serde(default)]
    pub data_share: f64,
    #[serde(default)]
    pub lane_share: f64,
    pub shared: Level,
    pub l1: Level,
    pub l2: Level,
    pub dram: Level,
    pub classes: Vec<Class>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Level {
    pub bytes: f64,
    pub pj: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub stems: String,
    pub with: Option<String>,
    pub pipe: String,
    pub lanes: f64,
    pub latency: u32,
    pub pj: f64,
}

impl Parameters {
    /// Names the first value outside the range in which the simulation makes sense.
    pub fn check(&self) -> Result<(), String> {
        let Self { gpu, power, heat, nvml, meter, costs, mishaps } = self;
        let working_mhz = f64::from(gpu.working_clock_mhz);
        let mut ranges = vec![
            ("gpu.sm_count", gpu.sm_count.into(), 1.0, 1024.0),
            ("gpu.l2_mib", gpu.l2_mib.into(), 1.0, 1024.0),
            ("gpu.memory_gib", gpu.memory_gib.into(), 1.0, 4096.0),
            ("gpu.working_clock_mhz", working_mhz, 200.0, 10_000.0),
            ("gpu.idle_clock_mhz", gpu.idle_clock_mhz.into(), 100.0, working_mhz),
            ("gpu.linger_clock_mhz", gpu.linger_clock_mhz.into(), 100.0, 10_000.0),
            ("gpu.linger_voltage", gpu.linger_voltage, 0.5, 2.0),
            ("gpu.linger_s", gpu.linger_s, 0.0, 3600.0),
            ("power.limit_w", power.limit_w, 10.0, 3000.0),
            ("power.board_w", power.board_w, 0.0, 1000.0),
            ("power.clock_tree_w", power.clock_tree_w, 0.0, 1000.0),
            ("power.activity_w", power.activity_w, 0.0, 1000.0),
            ("gpu.withheld_sms", gpu.withheld_sms.into(), 0.0, f64::from(gpu.sm_count) - 1.0),
            ("power.schedulers_w", power.schedulers_w, 0.0, 1000.0),
            ("power.resident_w", power.resident_w, 0.0, 1000.0),
            ("nvml.clock_error_mhz", nvml.clock_error_mhz, 0.0, 1000.0),
            ("power.droop", power.droop, 0.0, 0.3),
            ("power.ramp_s", power.ramp_s, 0.0, 5.0),
            ("power.visit_offset_w", power.visit_offset_w, 0.0, 100.0),
            ("heat.ambient_c", heat.ambient_c, 0.0, 90.0),
            ("heat.fast_s", heat.fast_s, 0.01, 3600.0),
            ("heat.slow_s", heat.slow_s, 0.01, 3600.0),
            ("heat.fast_c_per_w", heat.fast_c_per_w, 0.0, 1.0),
            ("heat.slow_c_per_w", heat.slow_c_per_w, 0.0, 1.0),
            ("heat.leakage_at_50c_w", heat.leakage_at_50c_w, 0.0, 500.0),
            ("heat.leakage_doubles_every_c", heat.leakage_doubles_every_c, 10.0, 1000.0),
            ("nvml.update_s", nvml.update_s, 0.001, 5.0),
            ("nvml.window_s", nvml.window_s, 0.001, 5.0),
            ("nvml.gain", nvml.gain, 0.0, 2.0),
            ("nvml.offset_w", nvml.offset_w, -500.0, 500.0),
            ("nvml.noise_w", nvml.noise_w, 0.0, 100.0),
            ("meter.gain", meter.gain, 0.0, 2.0),
            ("meter.noise_w", meter.noise_w, 0.0, 100.0),
            ("meter.clock_error", meter.clock_error, -0.09, 0.09),
            ("meter.slot_share", meter.slot_share, 0.0, 1.0),
            ("costs.scatter", costs.scatter, 1.0, 100.0),
            ("costs.context", costs.context, 0.0, 1.0),
            ("costs.data_share", costs.data_share, 0.0, 1.0),
            ("costs.lane_share", costs.lane_share, 0.0, 1.0),
            ("costs.full_rate_w", costs.full_rate_w[1], 1.0, 10_000.0),
            ("costs.full_rate_w", costs.full_rate_w[0], 0.0, costs.full_rate_w[1]),
        ];
        for level in [costs.shared, costs.l1, costs.l2, costs.dram] {
            ranges.extend([("costs.*.bytes", level.bytes, 0.1, 1e4), ("costs.*.pj", level.pj, 0.0, 1e6)]);
        }
        for class in &costs.classes {
            ranges.extend([("costs.classes.lanes", class.lanes, 0.1, 1e4), ("costs.classes.pj", class.pj, 0.0, 1e6)]);
        }
        for Mishap { at_s, for_s, size, .. } in mishaps {
            ranges.extend([
                ("mishaps.at_s", *at_s, 0.0, 1e7),
                ("mishaps.for_s", *for_s, 0.0, 1e7),
                ("mishaps.size", *size, 0.0, 1000.0),
            ]);
        }
        match ranges.into_iter().find(|(_, value, low, high)| !(low..=high).contains(&value)) {
            Some((name, value, low, high)) => Err(format!("simulation.{name} is {value}; it must be {low} to {high}")),
            None => Ok(()),
        }
    }
}
