//! What requests, sectors and replays cost, from the rows that are made of them in different numbers.

use crate::estimate::around;
use nalgebra::{DMatrix, DVector};
use picojoule_stats::Z95;
use picojoule_types::{Benchmark, Estimate, EventCost, Flag, MemoryLevel, Row, WARP_SIZE};
use std::collections::{BTreeMap, BTreeSet};

const SECTOR_BYTES: u32 = 32;
const LINE_BYTES: u32 = 128;
const WORD_BYTES: u32 = 4;
/// Rows that are made of the same events in the same proportions leave a pivot below this.
const LEAST_PIVOT: f64 = 1e-6;

/// One warp's access, as the events that it is made of.
struct Access<'a> {
    id: &'a str,
    counts: BTreeMap<&'static str, f64>,
    energy_pj: f64,
    deviation_pj: f64,
}

/// What a warp's access asks beside its request. `None` for a pattern that is not worked out here.
fn counts(benchmark: &Benchmark) -> Option<Vec<(&'static str, u32)>> {
    let bytes = benchmark.bytes_per_op?;
    let stride = benchmark.needs.lane_stride;
    if benchmark.is_scattered && stride.is_none() {
        return None;
    }
    let wavefronts = (WARP_SIZE * bytes).div_ceil(LINE_BYTES);
    Some(match (benchmark.level?, stride) {
        (MemoryLevel::Shared, None) => vec![("wavefront", wavefronts)],
        (MemoryLevel::Shared, Some(LINE_BYTES)) => vec![("wavefront", wavefronts), ("replay", WARP_SIZE - wavefronts)],
        // Stacks are interleaved word by word, so nothing is known of a narrower access.
        (MemoryLevel::Local, None) if bytes >= WORD_BYTES => vec![("sector", bytes)],
        (MemoryLevel::Shared | MemoryLevel::Constant | MemoryLevel::Local, _) => return None,
        (_, None) => vec![("sector", (WARP_SIZE * bytes).div_ceil(SECTOR_BYTES))],
        (MemoryLevel::Dram, Some(SECTOR_BYTES)) => vec![("partial-sector", WARP_SIZE)],
        (MemoryLevel::Dram, Some(LINE_BYTES..)) => vec![("lone-sector", WARP_SIZE)],
        (_, Some(SECTOR_BYTES)) => vec![("sector", WARP_SIZE)],
        _ => return None,
    })
}

impl<'a> Access<'a> {
    /// `None` unless it is a plain load or store whose row is sound.
    fn of(benchmark: &'a Benchmark, row: &Row, context: f64) -> Option<Self> {
        let is_plain = benchmark.opcode.starts_with("ld.") || benchmark.opcode.starts_with("st.");
        if !is_plain || benchmark.axis.is_some() || row.flags.iter().copied().any(is_spoiling) {
            return None;
        }
        let energy = row.energy()?;
        let warp = f64::from(WARP_SIZE);
        let all = counts(benchmark)?.into_iter().chain([("request", 1)]);
        Some(Self {
            id: &benchmark.id,
            counts: all.map(|(name, count)| (name, count.into())).collect(),
            energy_pj: warp * energy.value,
            // The same events cost a little more in one loop than in another.
            deviation_pj: warp * f64::hypot((energy.high - energy.value) / Z95, context * energy.value),
        })
    }
}

fn is_spoiling(flag: Flag) -> bool {
    flag.casts_doubt() && flag != Flag::Unaudited
}

/// Weighted least squares. `None` unless the accesses tell all of their events apart.
fn solve(accesses: &[Access], names: &[&str]) -> Option<Vec<Estimate>> {
    let count = |at: usize, name: usize| accesses[at].counts.get(names[name]).copied().unwrap_or(0.0);
    let design = DMatrix::from_fn(accesses.len(), names.len(), |at, name| count(at, name) / accesses[at].deviation_pj);
    let data = DVector::from_fn(accesses.len(), |at, _| accesses[at].energy_pj / accesses[at].deviation_pj);
    let normal = design.tr_mul(&design);
    let covariance = normal.clone().cholesky()?.inverse();
    if (0..names.len()).any(|at| (covariance[(at, at)] * normal[(at, at)]).recip() < LEAST_PIVOT) {
        return None;
    }
    let costs_pj = &covariance * design.tr_mul(&data);
    // Rows that these events do not explain widen all of their intervals.
    let spare = accesses.len().saturating_sub(names.len()).max(1) as f64;
    let misfit = ((data - design * &costs_pj).norm_squared() / spare).max(1.0);
    Some((0..names.len()).map(|at| around(costs_pj[at], Z95 * (misfit * covariance[(at, at)]).sqrt())).collect())
}

/// `rows` holds one row for each of `benchmarks`. Costs vary by `context` from loop to loop.
pub fn events(benchmarks: &[&Benchmark], rows: &[Row], context: f64) -> Vec<EventCost> {
    let mut groups: BTreeMap<(MemoryLevel, bool), Vec<Access>> = BTreeMap::new();
    for (benchmark, row) in benchmarks.iter().zip(rows).filter(|(benchmark, _)| benchmark.is_measured()) {
        if let (Some(level), Some(access)) = (benchmark.level, Access::of(benchmark, row, context)) {
            groups.entry((level, benchmark.is_store())).or_default().push(access);
        }
    }
    let mut events = Vec::new();
    for ((level, is_store), accesses) in groups {
        let names: BTreeSet<&str> = accesses.iter().flat_map(|access| access.counts.keys().copied()).collect();
        let names = Vec::from_iter(names);
        for (name, cost) in names.iter().zip(solve(&accesses, &names).unwrap_or_default()) {
            events.push(EventCost {
                name: format!("{level}-{}-{name}", if is_store { "store" } else { "load" }),
                energy_pj: Estimate { value: cost.value.max(0.0), low: cost.low.max(0.0), high: cost.high.max(0.0) },
                rows: accesses.iter().map(|access| access.id.to_owned()).collect(),
            });
        }
    }
    events
}
