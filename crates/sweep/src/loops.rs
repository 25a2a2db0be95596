//! Launches every loop, and has each outcome on disk before the next loop starts.

use crate::trial::{Tried, try_once};
use crate::{Progress, Session, Shape, SweepError};
use picojoule_types::{Benchmark, Role};

/// With no good loop between them, this many failures are the GPU's and not a kernel's.
const MOST_FAILURES_IN_A_ROW: usize = 20;
/// For the progress line.
const USUAL_LOOP_S: f64 = 0.03;

/// Once beside the interpreter, and then on every SM, where it may lack resources or leave its buffers.
fn launch(session: &mut Session, benchmark: &Benchmark) -> Result<Tried, SweepError> {
    let not_loaded = || SweepError::MissingKernel { id: benchmark.id.clone(), reason: "it is not loaded".into() };
    let module = session.kernels.module(benchmark).ok_or_else(not_loaded)?;
    let tried = try_once(session.bench.launcher.as_mut(), benchmark, module)?;
    let full = session.full_shape();
    let needs = &benchmark.needs;
    let most_warps = if benchmark.role == Role::Latency { 1 } else { full.warps.min(needs.most_warps) };
    let shape = Shape { warps: (most_warps / needs.warp_group).max(1) * needs.warp_group, ..full };
    session.trip_s(benchmark, shape)?;
    session.stamp_last_launch(benchmark, shape);
    Ok(tried)
}

pub fn launch_each(session: &mut Session) -> Result<(), SweepError> {
    let benchmarks: Vec<&Benchmark> = session.kernels.benchmarks.iter().filter(|each| each.is_measured()).collect();
    let planned_s = benchmarks.len() as f64 * USUAL_LOOP_S;
    let mut failures_in_a_row = 0;
    for (at, benchmark) in benchmarks.into_iter().enumerate() {
        session.journal.announce(Progress { done_s: at as f64 * USUAL_LOOP_S, planned_s, doing: &benchmark.id })?;
        let (tried, failure) = match launch(session, benchmark) {
            Ok(tried) => (tried, None),
            Err(SweepError::Gpu(error)) => (Tried::failed(&error), Some(error)),
            Err(error) => return Err(error),
        };
        tried.note_in(&mut session.details, benchmark);
        session.journal.note(std::mem::take(&mut session.details))?;
        failures_in_a_row = if failure.is_some() { failures_in_a_row + 1 } else { 0 };
        match failure {
            Some(error) if failures_in_a_row >= MOST_FAILURES_IN_A_ROW => return Err(error.into()),
            Some(_) => session.bench.launcher.restart()?,
            None => {}
        }
    }
    Ok(())
}
