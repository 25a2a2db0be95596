//! What one warp of a kernel asks of its SM.

use crate::Fault;
use crate::costs::{Cost, HiddenCosts, Request};
use crate::tally::{Call, Executed};
use picojoule_ptx::Operand;
use picojoule_types::{MemoryLevel, WARP_SIZE};
use std::collections::{BTreeMap, HashMap};

/// A loop's branch, its comparison and its counter.
const CONTROL_INSTRUCTIONS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub energy_pj: f64,
    /// The parts of it that accesses to L2, those of them that are loads, and accesses to DRAM take.
    pub l2_pj: f64,
    pub l2_loads_pj: f64,
    pub dram_pj: f64,
    pub dram_bytes: f64,
    /// The share of their buffer that its loads from L2 cover. For a loop, in one trip.
    pub l2_cover: f64,
    pub naps_ns: f64,
    pub issue_slots: f64,
    /// The least clocks that it takes with the SM to itself.
    pub lone_clocks: f64,
    pub pipe_clocks: BTreeMap<String, f64>,
}

/// A kernel whose last argument counts the trips of a loop. Counting it once serves every shape and length of launch.
#[derive(Debug)]
pub struct Repeating {
    outside: Demand,
    trip: Demand,
    /// What one thread's instruction costs in the loop, by opcode.
    pub costs_pj: HashMap<String, f64>,
}

fn costs(executed: &[Executed], hidden: &HiddenCosts) -> Result<Vec<Cost>, Fault> {
    executed.iter().map(|each| hidden.of(each.instruction, each.usage)).collect()
}

impl Demand {
    pub fn of(executed: &[Executed], hidden: &HiddenCosts) -> Result<Self, Fault> {
        Ok(Self::priced(executed, &costs(executed, hidden)?))
    }

    fn priced(executed: &[Executed], costs: &[Cost]) -> Self {
        let mut demand = Self::default();
        for (Executed { instruction, times, usage }, cost) in executed.iter().zip(costs) {
            // What takes no time only names a register anew.
            if cost.latency_clocks == 0.0 {
                continue;
            }
            demand.energy_pj += times * cost.energy_pj;
            if let Some(request) = usage.request {
                demand.add_request(request, *times, cost.energy_pj);
            }
            demand.issue_slots += times;
            demand.lone_clocks += times * cost.spacing_clocks;
            *demand.pipe_clocks.entry(cost.pipe.clone()).or_default() += times * cost.pipe_clocks;
            if instruction.stem() == "nanosleep"
                && let [Operand::Integer(nap_ns)] = instruction.operands[..]
            {
                demand.naps_ns += times * nap_ns as f64;
            }
        }
        demand
    }

    fn add_request(&mut self, request: Request, times: f64, energy_pj: f64) {
        if request.level == MemoryLevel::Dram {
            self.dram_pj += times * energy_pj;
            self.dram_bytes += times * request.moved_bytes;
        }
        if request.level == MemoryLevel::L2 {
            self.l2_pj += times * energy_pj;
        }
        if let (MemoryLevel::L2, true, Some(buffer_bytes)) = (request.level, request.is_load, request.buffer_bytes) {
            self.l2_loads_pj += times * energy_pj;
            self.l2_cover += times * request.moved_bytes / buffer_bytes;
        }
    }

    /// Adds `other` so many times over.
    fn add(&mut self, other: &Self, times: f64) {
        self.energy_pj += times * other.energy_pj;
        self.l2_pj += times * other.l2_pj;
        self.l2_loads_pj += times * other.l2_loads_pj;
        self.dram_pj += times * other.dram_pj;
        self.dram_bytes += times * other.dram_bytes;
        self.naps_ns += times * other.naps_ns;
        self.issue_slots += times * other.issue_slots;
        self.lone_clocks += times * other.lone_clocks;
        for (pipe, clocks) in &other.pipe_clocks {
            *self.pipe_clocks.entry(pipe.clone()).or_default() += times * clocks;
        }
    }
}

impl Repeating {
    /// `None` unless one more in the last argument makes a lone warp run a stretch of the kernel once more.
    pub fn of(call: &Call, hidden: &HiddenCosts) -> Result<Option<Self>, Fault> {
        let Some((&last, others)) = call.arguments.split_last() else { return Ok(None) };
        if call.memory.rest_from(last).is_some() {
            return Ok(None);
        }
        let one_trip = [others, &[1]].concat();
        let two_trips = [others, &[2]].concat();
        let Ok(once) = tally_lone_warp(call, &one_trip) else { return Ok(None) };
        let Ok(twice) = tally_lone_warp(call, &two_trips) else { return Ok(None) };
        if once.len() != twice.len() {
            return Ok(None);
        }
        let mut body = Vec::new();
        let mut outside = Vec::new();
        for (once, twice) in once.into_iter().zip(twice) {
            let times = twice.times - once.times;
            if times > 0.0 {
                body.push(Executed { times, ..twice });
            } else {
                outside.push(once);
            }
        }
        if body.is_empty() {
            return Ok(None);
        }
        Self::priced(&body, &outside, hidden).map(Some)
    }

    fn priced(body: &[Executed], outside: &[Executed], hidden: &HiddenCosts) -> Result<Self, Fault> {
        let mut costs = costs(body, hidden)?;
        let work = without_control(body);
        apply_context(&work, &mut costs, hidden);
        let mut trip = Demand::priced(body, &costs);
        trip.lone_clocks = trip.lone_clocks.max(recurrence_clocks(body, &costs));
        let mut costs_pj = HashMap::new();
        for at in work {
            let per_thread_pj = costs[at].energy_pj / body[at].usage.lanes;
            costs_pj.entry(body[at].instruction.opcode.clone()).or_insert(per_thread_pj);
        }
        Ok(Self { outside: Demand::of(outside, hidden)?, trip, costs_pj })
    }

    /// Of one warp that makes so many trips.
    pub fn demand(&self, trips: u64) -> Demand {
        let mut demand = self.outside.clone();
        demand.add(&self.trip, trips as f64);
        demand.l2_cover = self.trip.l2_cover;
        demand
    }
}

fn tally_lone_warp<'a>(call: &Call<'a>, arguments: &'a [u64]) -> Result<Vec<Executed<'a>>, Fault> {
    Call { arguments, ..*call }.tally([1; 3], [WARP_SIZE, 1, 1])
}

/// The place of the last instruction before `at` that writes a register which that one reads.
fn feeder(body: &[Executed], at: usize) -> Option<usize> {
    let read = body[at].instruction.read();
    body[..at].iter().rposition(|each| each.instruction.written().iter().any(|name| read.contains(name)))
}

/// The places of all but the last branch, its comparison and its counter.
fn without_control(body: &[Executed]) -> Vec<usize> {
    let chain = std::iter::successors(body.len().checked_sub(1), |&at| feeder(body, at));
    let control: Vec<usize> = chain.take(CONTROL_INSTRUCTIONS).collect();
    (0..body.len()).filter(|at| !control.contains(at)).collect()
}

/// In a mixed loop every opcode's cost shifts, and differently for each mix. Nothing marks one as a companion.
fn apply_context(work: &[usize], costs: &mut [Cost], hidden: &HiddenCosts) {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for &at in work {
        *counts.entry(costs[at].form.clone()).or_default() += 1;
    }
    if counts.len() < 2 {
        return;
    }
    let mix = format!("{counts:?}");
    let factors: HashMap<_, _> = counts.keys().map(|form| (form, hidden.context_factor(form, &mix))).collect();
    for &at in work {
        costs[at].energy_pj *= factors[&costs[at].form];
    }
}

/// The clocks that each trip adds to the longest chain of dependent instructions.
fn recurrence_clocks(body: &[Executed], costs: &[Cost]) -> f64 {
    let mut ready = HashMap::new();
    let after_one = schedule_trip(body, costs, &mut ready);
    let after_two = schedule_trip(body, costs, &mut ready);
    after_two - after_one
}

/// Advances the clock at which each register is `ready` by one trip, and returns the latest.
fn schedule_trip<'a>(body: &[Executed<'a>], costs: &[Cost], ready: &mut HashMap<&'a str, f64>) -> f64 {
    for (Executed { instruction, .. }, cost) in body.iter().zip(costs) {
        let start = instruction.read().iter().filter_map(|name| ready.get(name).copied()).fold(0.0, f64::max);
        for name in instruction.written() {
            ready.insert(name, start + cost.latency_clocks);
        }
    }
    ready.values().copied().fold(0.0, f64::max)
}
