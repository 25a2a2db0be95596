//! The power limit that saves most energy within a slowdown.

pub mod advice;
mod columns;
mod probe;
mod read_sweeps;
mod read_telemetry;
mod telemetry;

pub use probe::{Prober, ProbingScore, score_probing};
pub use telemetry::{Telemetry, TelemetryModel, TelemetryScore, rule_of_thumb, score_telemetry};

use serde::Serialize;

/// One run of a workload, or the mean of several, under one limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub cap_w: f64,
    pub time: f64,
    pub power_w: f64,
    pub temperature_c: Option<f64>,
}

/// A limit beside the default one, as fractions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Effect {
    pub cap_w: f64,
    pub saving: f64,
    pub slowdown: f64,
    pub temperature_c: Option<f64>,
    pub is_measured: bool,
}

impl Effect {
    fn foreseen(cap_w: f64, log_time: f64, log_power: f64) -> Self {
        let (saving, slowdown) = (0.0 - (log_time + log_power).exp_m1(), log_time.exp_m1());
        Self { cap_w, saving, slowdown, temperature_c: None, is_measured: false }
    }
}

/// A workload's points by rising limit. The last is the default.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub points: Vec<Point>,
}

impl Point {
    pub fn beside(self, default: Self) -> Effect {
        let (time, power) = (self.time / default.time, self.power_w / default.power_w);
        let Self { cap_w, temperature_c, .. } = self;
        Effect { cap_w, saving: 1.0 - time * power, slowdown: time - 1.0, temperature_c, is_measured: true }
    }
}

impl Sweep {
    /// Repeats of a limit are averaged, their power over their time.
    pub fn new(mut runs: Vec<Point>) -> Self {
        runs.sort_by(|a, b| a.cap_w.total_cmp(&b.cap_w));
        let mean = |own: &[Point]| {
            let (time, count) = (own.iter().map(|run| run.time).sum::<f64>(), own.len() as f64);
            Point {
                cap_w: own[0].cap_w,
                time: time / count,
                power_w: own.iter().map(|run| run.time * run.power_w).sum::<f64>() / time,
                temperature_c: own.iter().map(|run| Some(run.temperature_c? / count)).sum(),
            }
        };
        Self { points: runs.chunk_by(|a, b| a.cap_w == b.cap_w).map(mean).collect() }
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.points
            .last()
            .map_or(Vec::new(), |&default| self.points.iter().map(|point| point.beside(default)).collect())
    }
}

/// Of equals, the highest limit. `None` only if there is no effect within the slowdown, not even the default's.
pub fn best(effects: &[Effect], most_slowdown: f64) -> Option<Effect> {
    let allowed = effects.iter().filter(|effect| effect.slowdown <= most_slowdown + 1e-12);
    allowed.max_by(|a, b| a.saving.total_cmp(&b.saving)).copied()
}

/// What some choices of a limit really gave.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Record {
    pub mean_saving: f64,
    pub mean_slowdown: f64,
    /// Workloads that were slowed by more than was allowed.
    pub over_limit: usize,
}

impl Record {
    fn of(effects: &[Effect], most_slowdown: f64) -> Self {
        let mean = |pick: fn(&Effect) -> f64| crate::stats::mean(&effects.iter().map(pick).collect::<Vec<_>>());
        let over_limit = effects.iter().filter(|effect| effect.slowdown > most_slowdown + 1e-12).count();
        Self { mean_saving: mean(|it| it.saving), mean_slowdown: mean(|it| it.slowdown), over_limit }
    }
}
