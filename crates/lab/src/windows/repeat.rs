//! Repeats short work until the energy of one call is known.

use super::{Report, Window, Windows};
use crate::{Error, errors::BenchError};
use picojoule_bench::{BenchWarning, SETTLE_S, windows::TOO_SHORT};
use picojoule_stats::{mean, mean_half_width};
use picojoule_types::{Origin, Warnings};
use serde::Serialize;
use std::collections::VecDeque;
use std::time::Instant;

const LEAST_WINDOWS: usize = 4;
/// The GPU rests for a moment between two batches, so they are long against that.
const BATCH_S: f64 = 0.1;
/// Work that is slow at first, or a clock too coarse for it, must not make one batch endless.
const MOST_GROWTH: f64 = 8.0;

/// When to stop repeating.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The half-width of the energy's interval, as a share of it.
    pub tolerance: f64,
    /// After this long, any interval will do.
    pub timeout_s: f64,
}

/// What one call costs while calls follow each other without a pause.
#[derive(Debug, Serialize)]
pub struct Repeated {
    /// Measured or simulated.
    pub origin: Origin,
    /// The name of the source that the last window went by.
    pub source: String,
    /// How many are in the figures.
    pub calls: u64,
    /// Of one call.
    pub time_s: f64,
    /// Of one call, idle power included.
    pub energy_j: f64,
    /// The lower end of its 95 % interval, from the scatter between windows and without the sensor's gain error.
    pub energy_low_j: f64,
    /// The upper end.
    pub energy_high_j: f64,
    /// The energy over the time.
    pub mean_w: f64,
    /// Why a figure may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// Calls the work in batches of about [`BATCH_S`].
struct Batches<F> {
    work: F,
    size: u64,
}

impl<E, F: FnMut(u64) -> Result<(), E>> Batches<F> {
    /// Returns how many calls that took.
    fn run_for(&mut self, least_s: f64) -> Result<u64, E> {
        let began = Instant::now();
        let mut calls = 0;
        while calls == 0 || began.elapsed().as_secs_f64() < least_s {
            let batch_began = Instant::now();
            (self.work)(self.size)?;
            calls += self.size;
            let growth = (BATCH_S / batch_began.elapsed().as_secs_f64()).min(MOST_GROWTH);
            self.size = (self.size as f64 * growth).ceil() as u64;
        }
        Ok(calls)
    }
}

/// The windows that have a figure.
#[derive(Default)]
struct Figures {
    calls: u64,
    times_s: Vec<f64>,
    energies_j: Vec<f64>,
    source: Option<(String, Origin)>,
    warnings: Warnings,
}

impl Figures {
    /// Returns whether the window had one.
    fn add(&mut self, report: &Report, calls: u64) -> bool {
        let Some((source, joules)) = report.energy().and_then(|it| Some((it, it.energy_j?))) else { return false };
        self.calls += calls;
        self.times_s.push(report.time_s / calls as f64);
        self.energies_j.push(joules / calls as f64);
        self.source = Some((source.name.clone(), report.origin));
        self.warnings.add_all(report.warnings.clone());
        true
    }

    fn result(&self) -> Option<Repeated> {
        let (source, origin) = self.source.clone()?;
        let energy_j = mean(self.energies_j.iter().copied())?;
        let half_width_j = mean_half_width(self.energies_j.iter().copied())?;
        let time_s = mean(self.times_s.iter().copied())?;
        Some(Repeated {
            origin,
            source,
            calls: self.calls,
            time_s,
            energy_j,
            energy_low_j: energy_j - half_width_j,
            energy_high_j: energy_j + half_width_j,
            mean_w: energy_j / time_s,
            warnings: self.warnings.clone(),
        })
    }
}

impl Repeated {
    fn half_width(&self) -> f64 {
        self.energy_high_j / self.energy_j - 1.0
    }
}

fn no_figure(report: &Report) -> Error {
    let reasons: Vec<&str> = report.warnings.iter().map(|warning| warning.text.trim_end_matches('.')).collect();
    BenchError::NoFigure(reasons.join("; ")).into()
}

impl Windows {
    /// `work` makes so many calls, and returns once the GPU has finished them.
    ///
    /// It goes on from one window into the next, and while results are awaited, so that no window has a step at an edge.
    pub fn repeat<E>(
        &self,
        target: Target,
        work: impl FnMut(u64) -> Result<(), E>,
    ) -> Result<Result<Repeated, Error>, E> {
        let mut batches = Batches { work, size: 1 };
        // The first call may compile or load what it runs.
        batches.run_for(0.0)?;
        let began = Instant::now();
        batches.run_for(SETTLE_S.max(self.settling_s()))?;

        let mut length_s = self.steady_length_s();
        let mut pending: VecDeque<(Window, u64)> = VecDeque::new();
        let mut figures = Figures::default();
        loop {
            let window = self.open();
            let calls = batches.run_for(length_s)?;
            window.close();
            pending.push_back((window, calls));
            let is_late = began.elapsed().as_secs_f64() > target.timeout_s;
            while let Some((window, calls)) = pending.pop_front_if(|(window, _)| !window.is_pending()) {
                let Some(report) = window.report() else { return Ok(Err(super::no_reader("it has ended"))) };
                if figures.add(report, calls) {
                    continue;
                }
                if is_late && figures.result().is_none() || !report.warnings.has(TOO_SHORT) {
                    return Ok(Err(no_figure(report)));
                }
                if !is_late {
                    // To keep only the calm windows would favour whatever made them calm.
                    length_s *= 2.0;
                    figures = Figures::default();
                    pending.clear();
                }
            }
            let Some(mut result) = figures.result() else { continue };
            let is_known = result.half_width() <= target.tolerance;
            if is_late && !is_known {
                let percent = 100.0 * result.half_width();
                result
                    .warnings
                    .add(BenchWarning::ToleranceMissed { percent, wanted_percent: 100.0 * target.tolerance });
            }
            if is_late || is_known && figures.energies_j.len() >= LEAST_WINDOWS {
                return Ok(Ok(result));
            }
        }
    }
}
