//! Locks the clock for a sweep, once the card has shown what it does by itself.

use crate::{Kernels, Shape, SweepError};
use picojoule_bench::{Bench, BenchError, ClockChoice, Setting};
use picojoule_types::Launch;

/// A load that few cards are throttled by.
const WARPS: u32 = 2;
const LAUNCH_S: f64 = 0.05;
const DEADLINE_S: f64 = 20.0;

fn light_load(bench: &mut Bench, kernels: &Kernels) -> Result<Launch, SweepError> {
    let reference = kernels.reference()?;
    let shape = Shape { warps: WARPS, ..Shape::full(bench.device()) };
    let trip_s = kernels.pilot(bench.launcher.as_mut(), reference, shape, |_, _| {})?;
    kernels.launch(reference, shape, (LAUNCH_S / trip_s).ceil() as u32)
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
    let launch = light_load(bench, kernels)?;
    let habits = bench.clock_habits(resting_mhz, &launch, LAUNCH_S, DEADLINE_S)?;
    Ok(bench.lock_clock(choice, habits)?)
}
