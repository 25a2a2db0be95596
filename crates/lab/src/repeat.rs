//! Repeats a launch back to back until its power can be read.

use crate::{Error, GpuError, Host, SweepError};
use picojoule_gpu::Launcher;
use picojoule_ptx::{Argument, Contents};
use picojoule_sweep::Bench;
use picojoule_types::{Arg, Launch, Readings, Window, median, spoiling_reasons};

/// Outlasts the ramp and NVML's 1 s mean.
pub const SETTLE_S: f64 = 1.5;
const BATCH_S: f64 = 0.25;
const MOST_LAUNCHES_PER_BATCH: f64 = 2000.0;

pub struct Steady {
    pub power_w: f64,
    pub launches: u64,
    /// The steady stretch over its launches, so with the pauses between batches.
    pub period_s: f64,
    /// From one launch's end to the next, by CUDA events.
    pub launch_s: f64,
    pub throttled_by: Vec<&'static str>,
    /// The steady stretch, and all samples up to its end.
    pub window: Window,
    pub readings: Readings,
}

pub fn upload(launcher: &mut dyn Launcher, argument: Argument) -> Result<Arg, GpuError> {
    Ok(match argument {
        Argument::Scalar(bytes) => Arg::Bytes(bytes),
        Argument::Buffer { bytes, .. } if !launcher.has_contents() => {
            Arg::Buffer(launcher.allocate(bytes, 0, u32::MAX)?)
        }
        Argument::Buffer { bytes, contents } => Arg::Buffer(launcher.upload(match contents {
            Contents::Unknown => vec![0; bytes as usize],
            Contents::Repeated(element) => element.repeat(bytes as usize / element.len()),
            Contents::Bytes(all) => all,
        })?),
    })
}

pub struct Repeat<'a> {
    pub launch: &'a Launch,
    /// About how long one takes.
    pub once_s: Option<f64>,
    pub measure_s: f64,
    pub deadline_s: f64,
}

impl Repeat<'_> {
    /// `show` is told the seconds so far.
    pub fn measure(
        &self,
        bench: &mut Bench,
        host: &mut dyn Host,
        show: impl Fn(&mut dyn Host, f64),
    ) -> Result<Steady, Error> {
        let mut count = (BATCH_S / self.once_s.unwrap_or(BATCH_S)).clamp(1.0, MOST_LAUNCHES_PER_BATCH) as u32;
        let (began_s, mut readings, mut start_s) = (bench.clock.now_s(), Readings::default(), None);
        let (mut launches, mut paces_s) = (0, Vec::new());
        while start_s.is_none_or(|start_s| bench.clock.now_s() < start_s + self.measure_s) {
            show(host, bench.clock.now_s() - began_s);
            let ends_s = bench.launcher.run(self.launch, count, self.deadline_s);
            let ends_s = ends_s.map_err(|error| Error::Faulted { kernel: self.launch.kernel.clone(), error })?;
            let pace_s = match ends_s[..] {
                [first, .., last] => (last - first) / (ends_s.len() - 1) as f64,
                _ => ends_s.first().copied().unwrap_or(BATCH_S),
            };
            launches += start_s.map_or(0, |_| u64::from(count));
            paces_s.extend(start_s.map(|_| pace_s));
            // The first launch also paid for loading the kernel.
            count = (BATCH_S / pace_s).clamp(1.0, MOST_LAUNCHES_PER_BATCH) as u32;
            start_s = start_s.or(Some(bench.clock.now_s()).filter(|now_s| now_s - began_s >= SETTLE_S));
            readings.append(bench.sensors.drain());
            bench.sensors.check()?;
            if host.is_interrupted() {
                return Err(SweepError::Interrupted.into());
            }
        }
        let window = Window { start_s: start_s.unwrap_or(began_s), end_s: bench.clock.now_s() };
        let period_s = window.duration_s() / launches as f64;
        Ok(Steady {
            power_w: readings.power_w(bench.sensor, window).ok_or(SweepError::Gaps("the sensor"))?,
            launches,
            period_s,
            launch_s: median(paces_s).unwrap_or(period_s),
            throttled_by: spoiling_reasons(readings.conditions(window).throttle_reasons),
            window,
            readings,
        })
    }
}
