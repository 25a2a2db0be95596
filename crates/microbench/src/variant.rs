//! Rows measured again on other data, fewer lanes or a set number of warps. The kernel stays the same.

use crate::liveness::toggled_share;
use picojoule_types::{Axis, Benchmark, Companion, Data, Frame, Role, Verdict, WARP_SIZE};
use rayon::prelude::*;
use std::collections::{BTreeSet, HashSet};

/// Zeros would take such a loop down another path.
fn has_slow_path(benchmark: &Benchmark) -> bool {
    match &benchmark.verdict {
        Verdict::Passed { sass, .. } => sass.keys().any(|mnemonic| mnemonic.starts_with("CALL")),
        _ => ["div", "rcp", "sqrt", "rsqrt"].iter().any(|stem| benchmark.opcode.starts_with(stem)),
    }
}

/// `None` if the loop does not keep its data as plain as they start.
fn with_toggles(mut variant: Benchmark) -> Option<Benchmark> {
    let most_of_random = match variant.data() {
        Data::Random => return Some(variant),
        Data::Zeros => 0.05,
        Data::FewBits => 0.6,
    };
    let most = most_of_random * variant.toggled_share?;
    variant.toggled_share = Some(toggled_share(&variant).filter(|share| *share <= most)?);
    Some(variant)
}

fn applies(benchmark: &Benchmark, axis: Axis) -> bool {
    let needs = &benchmark.needs;
    match axis {
        Axis::Data(data) => data != Data::Random && benchmark.frame != Frame::Constant && !has_slow_path(benchmark),
        Axis::Lanes(lanes) => !needs.whole_warp && needs.lanes == WARP_SIZE && lanes < WARP_SIZE,
        Axis::Warps(warps) => benchmark.role.has_row() && warps <= needs.most_warps && warps % needs.warp_group == 0,
    }
}

fn borrowing(companions: &[Companion], axis: Axis) -> Vec<Companion> {
    companions.iter().map(|each| Companion { row: format!("{}@{axis}", each.row), ..each.clone() }).collect()
}

fn varied(row: &Benchmark, axis: Axis) -> Benchmark {
    Benchmark {
        id: format!("{}@{axis}", row.id),
        role: if row.role.has_row() { Role::Row } else { row.role },
        // A companion sees the same data and lanes, so it borrows from its own variant.
        companions: if axis.changes_costs() { borrowing(&row.companions, axis) } else { row.companions.clone() },
        aliases: Vec::new(),
        derived_from: Some(row.id.clone()),
        axis: Some(axis),
        ..row.clone()
    }
}

/// Behind a divergent branch, companions run on part of a warp, and must borrow from rows that do too.
fn is_divergent(row: &Benchmark) -> bool {
    row.is_measured() && row.needs.companion_share.fract() > 0.0
}

/// The axes that a row is varied on: those asked for, and those on which a divergent row borrows from it.
fn axes_of(row: &Benchmark, asked: &[Axis], borrowed: &[(String, Axis)]) -> BTreeSet<Axis> {
    let mut axes: BTreeSet<Axis> = asked.iter().copied().collect();
    if is_divergent(row) {
        axes.retain(|axis| !axis.changes_costs());
    }
    for (lender, axis) in borrowed {
        if *lender == row.id || row.role == Role::LoopControl {
            axes.insert(*axis);
        }
    }
    axes.retain(|&axis| applies(row, axis));
    axes
}

/// Drops each variant whose companion has no variant to borrow from, until none is left.
fn drop_orphans(benchmarks: &mut Vec<Benchmark>) {
    loop {
        let ids: HashSet<String> = benchmarks.iter().map(|each| each.id.clone()).collect();
        benchmarks.retain(|each| each.axis.is_none() || each.companions.iter().all(|it| ids.contains(&it.row)));
        if benchmarks.len() == ids.len() {
            break;
        }
    }
}

/// Adds a benchmark for each measured row, and for loop control, on each of `axes` that it can take.
pub fn add_variants(benchmarks: &mut Vec<Benchmark>, axes: &[Axis]) {
    let mut borrowed = Vec::new();
    for row in benchmarks.iter_mut().filter(|each| is_divergent(each)) {
        let axis = Axis::Lanes((row.companion_lanes().round() as u32).max(1));
        borrowed.extend(row.companions.iter().map(|companion| (companion.row.clone(), axis)));
        row.companions = borrowing(&row.companions, axis);
    }
    let mut added = Vec::new();
    for row in benchmarks.iter() {
        if row.is_measured() && (row.role.has_row() || row.role == Role::LoopControl) {
            added.extend(axes_of(row, axes, &borrowed).into_iter().map(|axis| varied(row, axis)));
        }
    }
    benchmarks.par_extend(added.into_par_iter().filter_map(with_toggles));
    drop_orphans(benchmarks);
}
