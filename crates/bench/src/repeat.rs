//! Repeats a launch back to back until its power can be read.

use crate::{Bench, BenchError, Host};
use picojoule_stats::median;
use picojoule_types::{Launch, Readings, Sensor, Window, spoiling_reasons};

/// How long a launch is repeated before its power counts. Outlasts the ramp and NVML's 1 s mean.
pub const SETTLE_S: f64 = 1.5;
/// The same for NVML that is renewed ten times a second, on a card that nothing holds back.
const QUICK_SETTLE_S: f64 = 0.7;
const BATCH_S: f64 = 0.25;
const MOST_LAUNCHES_PER_BATCH: f64 = 2000.0;

/// What a launch drew once its power had settled.
pub struct Steady {
    /// The board's mean, by the bench's sensor.
    pub power_w: f64,
    /// How many ran in the steady stretch.
    pub launches: u64,
    /// The steady stretch over its launches, so with the pauses between batches.
    pub period_s: f64,
    /// From one launch's end to the next, by CUDA events.
    pub launch_s: f64,
    /// What slowed the card meanwhile.
    pub throttled_by: Vec<&'static str>,
    /// The steady stretch.
    pub window: Window,
    /// All samples up to its end.
    pub readings: Readings,
}

/// A launch to repeat.
pub struct Repeat<'a> {
    /// Its module and buffers are on the card.
    pub launch: &'a Launch,
    /// About how long one takes.
    pub once_s: Option<f64>,
    /// How long to wait before the power counts. A card that throttles gets at least [`SETTLE_S`].
    pub settle_s: f64,
    /// How long to read the power for, after that.
    pub measure_s: f64,
    /// A batch that takes longer has hung.
    pub deadline_s: f64,
}

impl Bench {
    /// Times the sensor, and says how long a launch must be repeated before its power counts.
    pub fn settle_s(&mut self) -> f64 {
        let sensing = self.sensing();
        let is_quick = sensing.sensor == Sensor::NvmlInstant && sensing.slow_update_s.is_none();
        if is_quick { QUICK_SETTLE_S } else { SETTLE_S }
    }

    /// Runs about this many `launches`, at least one and at most 2,000, and returns when each ended.
    pub fn run_batch(&mut self, launch: &Launch, launches: f64, deadline_s: f64) -> Result<Vec<f64>, BenchError> {
        let count = launches.clamp(1.0, MOST_LAUNCHES_PER_BATCH) as u32;
        let ends_s = self.launcher.run(launch, count, deadline_s);
        ends_s.map_err(|error| BenchError::LaunchFailed { kernel: launch.kernel.clone(), error })
    }
}

impl Repeat<'_> {
    /// Repeats it, and tells `show` the seconds so far.
    pub fn measure(
        &self,
        bench: &mut Bench,
        host: &mut dyn Host,
        show: impl Fn(&mut dyn Host, f64),
    ) -> Result<Steady, BenchError> {
        let began_s = bench.clock.now_s();
        let mut pace_s = self.once_s.unwrap_or(BATCH_S);
        let mut readings = Readings::default();
        let mut steady_since_s = None;
        let mut launches = 0;
        let mut paces_s = Vec::new();
        while steady_since_s.is_none_or(|since_s| bench.clock.now_s() < since_s + self.measure_s) {
            show(host, bench.clock.now_s() - began_s);
            let ends_s = bench.run_batch(self.launch, BATCH_S / pace_s, self.deadline_s)?;
            // The first launch also paid for loading the kernel.
            pace_s = match ends_s[..] {
                [first, .., last] => (last - first) / (ends_s.len() - 1) as f64,
                _ => ends_s.first().copied().unwrap_or(BATCH_S),
            };
            readings.append(bench.sensors.drain());
            let so_far = Window { start_s: began_s, end_s: bench.clock.now_s() };
            let is_throttled = !spoiling_reasons(readings.conditions(so_far).throttle_reasons).is_empty();
            if steady_since_s.is_some() {
                launches += ends_s.len() as u64;
                paces_s.push(pace_s);
            } else if so_far.duration_s() >= if is_throttled { self.settle_s.max(SETTLE_S) } else { self.settle_s } {
                steady_since_s = Some(so_far.end_s);
            }
            bench.sensors.check()?;
            if host.is_interrupted() {
                return Err(BenchError::Interrupted);
            }
        }
        let window = Window { start_s: steady_since_s.unwrap_or(began_s), end_s: bench.clock.now_s() };
        let period_s = window.duration_s() / launches as f64;
        bench.check_readings(&readings, window)?;
        Ok(Steady {
            power_w: readings.power_w(bench.sensor, window).ok_or_else(|| bench.lack_of_readings())?,
            launches,
            period_s,
            launch_s: median(paces_s).unwrap_or(period_s),
            throttled_by: spoiling_reasons(readings.conditions(window).throttle_reasons),
            window,
            readings,
        })
    }
}
