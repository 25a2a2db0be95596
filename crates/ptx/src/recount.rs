//! Counts a launch again from blocks that are spread evenly, where a few coarse samples would decide its counts.
//!
//! A pattern that repeats along the grid, such as a triangle in each plane, is met by those few in a random phase.

use crate::counts::tally;
use crate::machine::Machine;
use crate::program::Program;
use crate::{Access, Counts, Executions, KernelLaunch};
use std::collections::BTreeMap;

/// Multiples of these, one for each axis, fill the unit cube evenly however few are taken.
const STRIDES: [f64; 3] = [0.618_033_988_749_895, 0.414_213_562_373_095, 0.302_775_637_731_995];
const LEAST_BLOCKS: u64 = 16;
const MOST_BLOCKS: u64 = 4096;

fn spread_block(grid: [u64; 3], number: u64) -> [u64; 3] {
    std::array::from_fn(|axis| ((0.5 + number as f64 * STRIDES[axis]).fract() * grid[axis] as f64) as u64)
}

fn scaled(count: u128, scale: f64) -> u128 {
    (count as f64 * scale).round() as u128
}

/// The sum of `parts`, each times its scale. What none of them ran is as `first` has it.
fn combine<'m>(first: Counts<'m>, parts: [(Counts<'m>, f64); 2]) -> Counts<'m> {
    let mut executions = BTreeMap::new();
    let mut accesses = BTreeMap::new();
    let place =
        |access: &Access| (access.instruction.position.line, std::ptr::from_ref(access.instruction), access.traffic);
    let mut assumptions = first.assumptions.clone();
    for (part, scale) in parts {
        for each in part.executions {
            let sum = executions.entry(each.site).or_insert(Executions { warps: 0, threads: 0, ..each });
            sum.warps += scaled(each.warps, scale);
            sum.threads += scaled(each.threads, scale);
        }
        for each in part.accesses {
            let blank = Access { requests: 0, cost: 0, least_cost: 0, lines: Some(0), ..each };
            let sum = accesses.entry(place(&each)).or_insert(blank);
            sum.requests += scaled(each.requests, scale);
            sum.cost += scaled(each.cost, scale);
            sum.least_cost += scaled(each.least_cost, scale);
            sum.lines = sum.lines.zip(each.lines).map(|(sum, own)| sum + scaled(own, scale));
        }
        for each in part.assumptions {
            if !assumptions.iter().any(|known| std::ptr::eq(known.instruction, each.instruction)) {
                assumptions.push(each);
            }
        }
    }
    for each in &first.executions {
        executions.entry(each.site).or_insert(each.clone());
    }
    for each in &first.accesses {
        accesses.entry(place(each)).or_insert(each.clone());
    }
    assumptions.sort_by_key(|each| each.instruction.position.line);
    Counts {
        executions: executions.into_values().collect(),
        accesses: accesses.into_values().collect(),
        assumptions,
        ..first
    }
}

/// The counts of `first`, which has run the whole launch, or better ones. `fresh` makes a machine like it.
pub fn settled<'m, 'p>(
    program: &Program<'m>,
    launch: &KernelLaunch,
    first: &Machine,
    fresh: impl Fn() -> Machine<'p>,
) -> Counts<'m> {
    let counts = tally(program, first);
    let grid = launch.grid.map(u64::from);
    let blocks: f64 = grid.iter().map(|&size| size as f64).product();
    let coarsest_share = first.coarsest_sample_blocks / blocks;
    if coarsest_share * (MOST_BLOCKS as f64) < 1.0 || first.coarsest_sample_blocks < 2.0 {
        return counts;
    }
    // These two are often unlike the others, and stand only for themselves.
    let corners = [[0; 3], grid.map(|size| size - 1)];
    let mut ends = fresh();
    if corners.into_iter().any(|block| ends.cover_blocks(block, [1; 3]).is_err()) {
        return counts;
    }
    let affordable = 2 * first.effort.steps_to_recount / ends.steps.max(1);
    if affordable < LEAST_BLOCKS {
        return counts;
    }
    let mut inner = fresh();
    let mut counted: u64 = 0;
    for block in (0..MOST_BLOCKS).map(|number| spread_block(grid, number)).filter(|block| !corners.contains(block)) {
        if inner.cover_blocks(block, [1; 3]).is_err() {
            return counts;
        }
        counted += 1;
        if inner.steps > first.effort.steps_to_recount {
            break;
        }
    }
    if counted < LEAST_BLOCKS || coarsest_share * (counted as f64) < 1.0 {
        return counts;
    }
    let scale = (blocks - 2.0) / counted as f64;
    combine(counts, [(tally(program, &ends), 1.0), (tally(program, &inner), scale)])
}
