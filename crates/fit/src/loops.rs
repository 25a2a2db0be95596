//! Each loop's whole energy, and the costs that the published static methods take from it.

use crate::observe::{Observation, Observations};
use picojoule_stats::mean;
use picojoule_types::{Benchmark, DEEPEST_COMPANION, LoopEnergy, Role, Run, WARP_SIZE};
use std::collections::{BTreeMap, HashMap};

/// Visits this near the fastest count as being at the loop's highest rate.
const FULL_RATE: f64 = 0.95;

#[derive(Clone, Copy)]
struct Measured<'a> {
    benchmark: &'a Benchmark,
    power_w: f64,
    trip_pj: f64,
}

/// What a published method holds a loop against.
#[derive(Clone, Copy)]
enum Baseline {
    EmptyLoop,
    OtherLength,
}

struct Loops<'a> {
    by_id: HashMap<&'a str, Measured<'a>>,
    /// By row, its loop at another length; and without a row, the empty loop.
    baselines: HashMap<Option<&'a str>, Measured<'a>>,
    opcodes: HashMap<&'a str, &'a str>,
}

pub fn loops(run: &Run, observations: &Observations) -> Vec<LoopEnergy> {
    let loops = Loops::new(run, observations);
    let is_plain = |each: &&Benchmark| each.axis.is_none() && (each.role.has_row() || each.role == Role::Mix);
    run.benchmarks.iter().filter(is_plain).filter_map(|each| loops.describe(each)).collect()
}

fn at_full_rate<'a>(visits: &[&Observation<'a>]) -> Option<Measured<'a>> {
    let fastest = visits.iter().map(|each| each.trips_per_s).fold(0.0, f64::max);
    if fastest == 0.0 {
        return None;
    }
    let fast = visits.iter().filter(|each| each.trips_per_s >= FULL_RATE * fastest);
    Some(Measured {
        benchmark: visits.first()?.benchmark,
        power_w: mean(fast.clone().map(|each| each.power_w))?,
        trip_pj: mean(fast.map(|each| each.power_w / each.trips_per_s * 1e12))?,
    })
}

impl<'a> Loops<'a> {
    fn new(run: &'a Run, observations: &Observations<'a>) -> Self {
        let mut visits: HashMap<&str, Vec<&Observation>> = HashMap::new();
        for visit in observations.used.iter().chain(&observations.mixes).chain(&observations.baselines) {
            visits.entry(&visit.benchmark.id).or_default().push(visit);
        }
        let by_id: HashMap<&str, Measured> =
            visits.iter().filter_map(|(id, own)| Some((*id, at_full_rate(own)?))).collect();
        let baselines = by_id.values().filter(|each| each.benchmark.role == Role::Baseline);
        Self {
            baselines: baselines.map(|each| (each.benchmark.derived_from.as_deref(), *each)).collect(),
            opcodes: run.benchmarks.iter().map(|each| (each.id.as_str(), each.opcode.as_str())).collect(),
            by_id,
        }
    }

    fn describe(&self, benchmark: &Benchmark) -> Option<LoopEnergy> {
        let id = benchmark.id.as_str();
        let Measured { power_w, trip_pj, .. } = *self.by_id.get(id)?;
        let mut opcodes = BTreeMap::new();
        for companion in &benchmark.companions {
            if let Some(&opcode) = self.opcodes.get(companion.row.as_str()) {
                opcodes.insert(opcode.to_owned(), companion.per_iteration);
            }
        }
        opcodes.insert(benchmark.opcode.clone(), benchmark.ops_per_iteration);
        let subtracted_pj = self.instance_pj(id, Baseline::EmptyLoop, DEEPEST_COMPANION);
        Some(LoopEnergy {
            id: id.to_owned(),
            power_w,
            trip_pj,
            opcodes,
            subtracted_pj: if benchmark.role.has_row() { subtracted_pj } else { None },
            differential_pj: self.instance_pj(id, Baseline::OtherLength, DEEPEST_COMPANION),
        })
    }

    /// One instance of a row's opcode. Companions come off at the cost that the same method gives them.
    fn instance_pj(&self, id: &str, baseline: Baseline, depth: u32) -> Option<f64> {
        let Measured { benchmark, trip_pj, .. } = *self.by_id.get(id)?;
        let instances = f64::from(benchmark.ops_per_iteration);
        let with_companions_pj = match baseline {
            Baseline::EmptyLoop => (trip_pj - self.baselines.get(&None)?.trip_pj) / instances,
            Baseline::OtherLength => {
                let other = self.baselines.get(&Some(id))?;
                (trip_pj - other.trip_pj) / (instances - f64::from(other.benchmark.ops_per_iteration))
            }
        };
        let mut companions_pj = 0.0;
        for companion in &benchmark.companions {
            let each_pj = self.instance_pj(&companion.row, baseline, depth.checked_sub(1)?)?;
            companions_pj += each_pj * f64::from(companion.per_iteration) * benchmark.needs.companion_share / instances;
        }
        let warp_pj = (with_companions_pj - companions_pj) * f64::from(WARP_SIZE);
        let thread_pj = (warp_pj / f64::from(benchmark.lanes())).max(0.0);
        if thread_pj.is_finite() { Some(thread_pj) } else { None }
    }
}
