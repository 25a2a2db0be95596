//! The true cost of each row of a run, on a bench that knows it.

use crate::{Kernels, Shape};
use picojoule_bench::{Bench, Stated};
use picojoule_types::{Benchmark, Run};
use std::collections::HashMap;

/// By row id, at that temperature and clock. Empty on a real card. An alias has the cost of the row that was measured for it.
pub fn true_costs_pj(
    bench: &Bench,
    kernels: &Kernels,
    run: &Run,
    temperature_c: f64,
    clock_mhz: Option<f64>,
) -> Vec<(String, f64)> {
    let by_id: HashMap<&String, &Benchmark> = kernels.benchmarks.iter().map(|each| (&each.id, each)).collect();
    for plateau in run.plateaus.iter().filter(|each| (each.sitting as usize) < run.info.resumed.len()) {
        let shape = Shape { blocks: plateau.blocks, warps: plateau.warps_per_block };
        if let Some(row) = by_id.get(&plateau.benchmark).filter(|each| each.role.has_row())
            && let Ok(launch) = kernels.launch(row, shape, plateau.trips_per_launch)
        {
            bench.recall(&launch);
        }
    }
    let mut costs = Vec::new();
    for row in kernels.benchmarks.iter().filter(|each| each.role.has_row()) {
        let measured = row.alias_of.as_ref().and_then(|id| by_id.get(id).copied()).unwrap_or(row);
        let stated = Stated { temperature_c, clock_mhz, warps: row.fixed_warps() };
        if let Ok(like) = kernels.launch(measured, Shape { blocks: 1, warps: 1 }, 1)
            && let Some(cost_pj) = bench.true_cost_pj(&like, &measured.opcode, stated)
        {
            costs.push((row.id.clone(), cost_pj));
        }
    }
    costs
}
