//! What ran before each plateau, as first-order lags of the run's power and of its traffic to DRAM.
//!
//! A loop's power is its median over the run, so that neither a visit's own noise nor a hidden load gets in.

use crate::levels::moved_bytes_per_s;
use crate::sensor;
use picojoule_stats::median;
use picojoule_types::{Benchmark, MemoryLevel, Plateau, Run, Window};
use std::collections::HashMap;

/// A longer time between two plateaus had nothing running in it.
const SHORTEST_PAUSE_S: f64 = 0.2;
/// The power before the first plateau is read over this long.
const BEFORE_S: f64 = 0.4;

/// A quantity that is constant from each of its times to the next.
#[derive(Default)]
pub struct Steps(Vec<(f64, f64)>);

/// Such a quantity through a first-order lag.
pub struct Lag<'a> {
    steps: &'a Steps,
    time_constant_s: f64,
    /// At each of the steps' times.
    values: Vec<f64>,
}

impl Steps {
    fn place_of(&self, time_s: f64) -> usize {
        self.0.partition_point(|(from_s, _)| *from_s <= time_s).saturating_sub(1)
    }

    pub fn at(&self, time_s: f64) -> f64 {
        self.0.get(self.place_of(time_s)).map_or(0.0, |(_, level)| *level)
    }

    pub fn lagged(&self, time_constant_s: f64) -> Lag<'_> {
        let mut value = self.at(f64::NEG_INFINITY);
        let mut values = vec![value];
        for pair in self.0.windows(2) {
            let [(from_s, level), (to_s, _)] = [pair[0], pair[1]];
            value = level + (value - level) * ((from_s - to_s).min(0.0) / time_constant_s).exp();
            values.push(value);
        }
        Lag { steps: self, time_constant_s, values }
    }
}

impl Lag<'_> {
    /// Over a window that lies within one step.
    pub fn mean(&self, window: Window) -> f64 {
        let at = self.steps.place_of((window.start_s + window.end_s) / 2.0);
        let Some(&(from_s, level)) = self.steps.0.get(at) else { return 0.0 };
        let left = |time_s: f64| ((from_s - time_s).min(0.0) / self.time_constant_s).exp();
        let mean_left = (left(window.start_s) - left(window.end_s)) * self.time_constant_s / window.duration_s();
        level + (self.values[at] - level) * if mean_left.is_finite() { mean_left } else { 0.0 }
    }
}

#[derive(Default)]
pub struct History {
    pub power_w: Steps,
    /// Of DRAM's peak bandwidth.
    pub dram_share: Steps,
    /// Of a loop that streams through DRAM, above the lightest load.
    pub dram_w: Steps,
    rest_w: f64,
}

type Launch<'a> = (&'a str, u32, u32);

fn launch_of(plateau: &Plateau) -> Launch<'_> {
    (&plateau.benchmark, plateau.blocks, plateau.warps_per_block)
}

fn usual_powers_w(run: &Run) -> HashMap<Launch<'_>, f64> {
    let mut powers_w: HashMap<Launch, Vec<f64>> = HashMap::new();
    for plateau in run.plateaus.iter().filter(|each| each.disturbance.is_none()) {
        powers_w.entry(launch_of(plateau)).or_default().extend(sensor::power_w(run, plateau.steady_window()));
    }
    powers_w.into_iter().filter_map(|(launch, own_w)| Some((launch, median(own_w)?))).collect()
}

/// By plateau.
fn dram_shares(run: &Run) -> Vec<f64> {
    let of_dram = run.benchmarks.iter().filter(|each| each.level == Some(MemoryLevel::Dram));
    let by_id: HashMap<&str, &Benchmark> = of_dram.map(|each| (each.id.as_str(), each)).collect();
    let rate = |plateau: &Plateau| moved_bytes_per_s(by_id.get(plateau.benchmark.as_str())?, plateau);
    let rates: Vec<f64> = run.plateaus.iter().map(|plateau| rate(plateau).unwrap_or(0.0)).collect();
    let peak = run.info.gpu.dram_bytes_per_s.unwrap_or(rates.iter().copied().fold(1.0, f64::max));
    rates.into_iter().map(|rate| rate / peak).collect()
}

impl History {
    pub fn of(run: &Run) -> Self {
        let usual_w = usual_powers_w(run);
        let mut history = Self { rest_w: usual_w.values().copied().reduce(f64::min).unwrap_or(0.0), ..Self::default() };
        let mut idle_from_s = f64::NEG_INFINITY;
        for (plateau, dram_share) in run.plateaus.iter().zip(dram_shares(run)) {
            if plateau.start_s - idle_from_s > SHORTEST_PAUSE_S {
                let before = Window { start_s: idle_from_s.max(plateau.start_s - BEFORE_S), end_s: plateau.start_s };
                history.add(idle_from_s.max(run.plateaus[0].start_s - BEFORE_S), sensor::power_w(run, before), 0.0);
            }
            let own_w = || sensor::power_w(run, plateau.steady_window());
            history.add(plateau.start_s, usual_w.get(&launch_of(plateau)).copied().or_else(own_w), dram_share);
            idle_from_s = plateau.end_s;
        }
        history
    }

    /// Where the power is not known, the one before stands.
    fn add(&mut self, time_s: f64, power_w: Option<f64>, dram_share: f64) {
        self.power_w.0.extend(power_w.map(|power_w| (time_s, power_w)));
        self.dram_share.0.push((time_s, dram_share));
        let dram_w = power_w.filter(|_| dram_share > 0.0).map_or(0.0, |power_w| power_w - self.rest_w);
        self.dram_w.0.push((time_s, dram_w));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_follows_its_closed_form_through_two_steps() {
        let steps = Steps(vec![(0.0, 100.0), (1.0, 300.0), (3.0, 100.0)]);
        let lag = steps.lagged(2.0);
        assert_eq!(lag.mean(Window { start_s: 0.2, end_s: 0.8 }), 100.0);
        let rise = 200.0 * (1.0 - (-1.0_f64).exp());
        assert!((lag.mean(Window { start_s: 1.0, end_s: 3.0 }) - (300.0 - rise)).abs() < 1e-9);
        assert!((lag.mean(Window { start_s: 3.0, end_s: 3.000_001 }) - (100.0 + rise)).abs() < 1e-3);
    }
}
