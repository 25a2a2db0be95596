//! A sweep's plateaus as the loads that the model is fitted to.

use crate::design::{Load, Payer, Shift};
use crate::observe::{Observation, Observations};
use crate::pace::executed_companions;
use picojoule_types::{Benchmark, Role, Run, WARP_SIZE};

fn shifts(observation: &Observation, breaks: &[f64]) -> Vec<Shift> {
    let mut shifts = Vec::new();
    if observation.plateau.sitting > 0 {
        shifts.push(Shift::FloorOfSitting(observation.plateau.sitting));
    }
    if observation.epoch > 0 {
        shifts.extend([Shift::FloorOfEpoch(observation.epoch), Shift::GainOfEpoch(observation.epoch)]);
    }
    for (number, &progress) in breaks.iter().enumerate() {
        if observation.progress >= progress {
            shifts.push(Shift::FloorAfterBreak(number));
        }
    }
    shifts
}

/// The row that a loop's own opcode is charged to.
fn own_row<'a>(benchmark: &'a Benchmark, run: &'a Run) -> &'a str {
    match benchmark.role {
        Role::Mix => &benchmark.opcode,
        Role::LoopControl => &reference_like(benchmark, run).unwrap_or(benchmark).id,
        _ => &benchmark.id,
    }
}

/// The reference row, or its variant on the same axis as `benchmark`.
fn reference_like<'a>(benchmark: &Benchmark, run: &'a Run) -> Option<&'a Benchmark> {
    let reference = run.benchmarks.iter().find(|each| each.role == Role::Reference)?;
    if benchmark.axis.is_none() {
        return Some(reference);
    }
    run.benchmarks.iter().find(|each| each.axis == benchmark.axis && each.derived_from.as_ref() == Some(&reference.id))
}

/// The companions come first, then the opcode, and loop control last.
fn work<'a>(observation: &Observation<'a>, run: &'a Run) -> Vec<(Payer<'a>, f64)> {
    let benchmark = observation.benchmark;
    let rate = |per_trip: u32, lanes: f64| f64::from(per_trip) * observation.trips_per_s * lanes / f64::from(WARP_SIZE);
    let lanes = f64::from(benchmark.lanes());
    let companion_lanes = benchmark.companion_lanes();
    let control = match benchmark.axis.filter(|axis| axis.changes_costs()) {
        Some(axis) => Payer::Overhead(format!("loop control at {axis}")),
        None => Payer::LoopControl,
    };
    let mut work = Vec::new();
    for companion in executed_companions(benchmark) {
        work.push((Payer::Row(&companion.row), rate(companion.per_iteration, companion_lanes)));
    }
    work.push((Payer::Row(own_row(benchmark, run)), rate(benchmark.ops_per_iteration, lanes)));
    work.push((control, rate(benchmark.control_per_iteration, lanes)));
    work
}

pub fn load<'a>(observation: &Observation<'a>, observations: &Observations, run: &'a Run) -> Load<'a> {
    let warmer_c = |now_c: Option<f64>| now_c.zip(observations.temperature_c).map_or(0.0, |(now, stated)| now - stated);
    let at_rest = Load {
        power_w: observation.power_w,
        warmer_c: warmer_c(observation.temperature_c),
        slow_warmer_c: warmer_c(observation.slow_temperature_c),
        clock_offset: observation.clock_offset,
        carry_over_w: observation.carry_over_w,
        progress: observation.progress,
        shifts: shifts(observation, &observations.breaks),
        ..Load::default()
    };
    if observation.benchmark.role == Role::Floor {
        return at_rest;
    }
    Load {
        loop_id: Some(&observation.benchmark.id),
        pace: observation.trips_per_s,
        work: work(observation, run),
        sms: observation.plateau.blocks.into(),
        ..at_rest
    }
}
