//! The slow parts of the board: power that ramps to its demand, the heat that it leaves, and the fans.

use crate::point::OperatingPoint;
use crate::workload::Workload;
use crate::{Parameters, TICK_S};
use std::collections::VecDeque;

/// Where a runaway simulation stops heating.
const HOTTEST_C: f64 = 125.0;
/// The fans go from their slowest to full speed between these temperatures of the die.
const FAN_CURVE_C: [f64; 2] = [45.0, 90.0];
const SLOWEST_FANS: f64 = 0.3;
const FANS_S: f64 = 10.0;
/// They also reach full speed when the memory is as hot as so many watts of traffic make it.
const FULL_FANS_DRAM_W: f64 = 110.0;

/// The mean watts that one tick asks for.
#[derive(Clone, Copy, Default)]
pub struct Draw {
    pub all_w: f64,
    /// The part of it that instructions take.
    pub work_w: f64,
    /// The part of that which DRAM takes.
    pub dram_w: f64,
}

pub struct Board {
    recent_demand_w: VecDeque<f64>,
    recent_sum_w: f64,
    settled_w: f64,
    fast_rise_c: f64,
    slow_rise_c: f64,
    fan_speed: f64,
    /// The memory's heat, as the steady traffic that would leave it so.
    pub dram_heat_w: f64,
    pub power_w: f64,
    pub temperature_c: f64,
    pub idle_w: f64,
    /// What the fans and the memory's heat add to any load.
    pub slow_w: f64,
    /// What the cards on either side draw above idle.
    pub neighbours_w: f64,
}

/// Moves `value` on by a tick of a first-order lag.
fn follow(value: &mut f64, target: f64, time_constant_s: f64) {
    *value += (target - *value) * TICK_S / time_constant_s.max(TICK_S);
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
            settled_w: power_w,
            fast_rise_c,
            slow_rise_c,
            fan_speed: SLOWEST_FANS,
            dram_heat_w: 0.0,
            idle_w: power_w,
            slow_w: 0.0,
            neighbours_w: 0.0,
            power_w,
            temperature_c: heat.ambient_c + fast_rise_c + slow_rise_c,
        }
    }

    pub fn tick(&mut self, parameters: &Parameters, draw: Draw) {
        let Parameters { power, heat, dram, .. } = parameters;
        follow(&mut self.settled_w, draw.all_w, power.settling_s);
        let late_w = power.settling_share * (draw.all_w - self.settled_w);
        self.slow_w = dram.creep_share * self.dram_heat_w + heat.fans_w * self.fan_speed.powi(3);
        let demand_w = draw.all_w - late_w + self.slow_w;
        self.recent_sum_w += demand_w - self.recent_demand_w.pop_front().unwrap_or_default();
        self.recent_demand_w.push_back(demand_w);
        self.power_w = self.recent_sum_w / self.recent_demand_w.len() as f64;

        let on_die_w = self.power_w - dram.off_die_share * draw.dram_w;
        follow(&mut self.fast_rise_c, on_die_w * heat.fast_c_per_w, heat.fast_s);
        let cooler_c = self.power_w * heat.slow_c_per_w + parameters.neighbours_heat_c(self.neighbours_w);
        follow(&mut self.slow_rise_c, cooler_c, heat.slow_s);
        self.temperature_c = (heat.ambient_c + self.fast_rise_c + self.slow_rise_c).min(HOTTEST_C);
        follow(&mut self.dram_heat_w, draw.dram_w, dram.creep_s);
        let wanted_speed = self.wanted_fan_speed();
        follow(&mut self.fan_speed, wanted_speed, FANS_S);
    }

    fn wanted_fan_speed(&self) -> f64 {
        let [cool_c, hot_c] = FAN_CURVE_C;
        let for_die = (self.temperature_c - cool_c) / (hot_c - cool_c);
        let for_memory = self.dram_heat_w / FULL_FANS_DRAM_W;
        SLOWEST_FANS + (1.0 - SLOWEST_FANS) * for_die.max(for_memory).clamp(0.0, 1.0)
    }
}
