//! Locks the clock for a sweep, once the card has shown what it does by itself.

use crate::{Kernels, Shape, SweepError};
use picojoule_bench::{Bench, BenchError, ClockChoice, ClockHabits, Setting};
use picojoule_types::{Window, spoiling_reasons};

/// A load that few cards are throttled by.
const WARPS: u32 = 2;
const LAUNCH_S: f64 = 0.05;
/// The clock is read in the second half of so many. On a busy host they can come out too brief for any poll, and then
/// more are tried: with no reading, a low lock would pass for an idle clock and be lost.
const LAUNCHES: [u32; 3] = [24, 96, 240];
const DEADLINE_S: f64 = 20.0;

/// The lowest under the reference. `None` if that was throttled, or NVML gave no clock.
fn loaded_clock_mhz(bench: &mut Bench, kernels: &Kernels) -> Result<Option<u32>, SweepError> {
    let reference = kernels.reference()?;
    let shape = Shape { warps: WARPS, ..Shape::full(bench.device()) };
    let trip_s = kernels.pilot(bench.launcher.as_mut(), reference, shape, |_, _| {})?;
    let launch = kernels.launch(reference, shape, (LAUNCH_S / trip_s).ceil() as u32)?;
    for launches in LAUNCHES {
        let start_s = bench.clock.now_s();
        bench.launcher.run(&launch, launches, DEADLINE_S)?;
        let end_s = bench.clock.now_s();
        let late = Window { start_s: (start_s + end_s) / 2.0, end_s: end_s - LAUNCH_S };
        let readings = bench.sensors.drain();
        if !spoiling_reasons(readings.conditions(late).throttle_reasons).is_empty() {
            break;
        }
        if let Some(lowest_mhz) = readings.nvml_within(late).iter().filter_map(|poll| poll.sm_clock_mhz).min() {
            return Ok(Some(lowest_mhz));
        }
    }
    Ok(None)
}

/// Returns the clock, and the setting that lasts until it is undone or dropped.
///
/// `resting_mhz` is from [`picojoule_bench::resting_clock_mhz`].
pub fn lock_clock<E: From<SweepError> + From<BenchError>>(
    bench: &mut Bench,
    kernels: &Kernels,
    choice: ClockChoice,
    resting_mhz: Option<u32>,
) -> Result<(u32, Setting), E> {
    let habits = ClockHabits { resting_mhz, loaded_mhz: loaded_clock_mhz(bench, kernels)? };
    Ok(bench.lock_clock(choice, habits)?)
}
