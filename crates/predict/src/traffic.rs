//! What each request of the sample costs at each level, and each operation's totals for the launch.

use crate::code::{Code, Kind, Op};
use crate::l1::{self, Lookup, SECTOR_BYTES};
use crate::l2::{self, Fate, Room};
use crate::motion::Motion;
use crate::sample::{Sample, requests_of};
use crate::{DeviceProfile, retries, unsampled};
use picojoule_ptx::{Area, Counts, Request};
use picojoule_types::MemoryLevel;
use rustc_hash::FxHashMap;

const WAVEFRONT_BYTES: f64 = 128.0;
/// L1 looks up this many lines in a cycle.
const LINES_PER_CYCLE: f64 = 4.0;
/// One slice of L2 holds a run of so many bytes, and takes its atomics a sector at a time.
const SLICE_RUN_BYTES: f64 = 512.0;

/// What one request of the sample takes.
#[derive(Clone, Copy, Default)]
pub struct Served {
    pub pipe_cycles: f64,
    pub l2_bytes: f64,
    pub l2_lines: f64,
    pub dram_bytes: f64,
    /// Those of them that are in lone sectors, and in others that are stored to only in part.
    pub lone_bytes: f64,
    pub partial_bytes: f64,
    /// When nothing else is in the way.
    pub latency_cycles: f64,
    pub waits_for_dram: bool,
    /// Its warp issues nothing more until it is done.
    pub holds_warp: bool,
    /// See [`Lookup::filler`].
    pub filler: Option<u32>,
}

/// An operation's accesses in the whole launch.
#[derive(Clone, Default)]
pub struct Totals {
    /// Where they go first.
    pub level: Option<MemoryLevel>,
    pub pipe_cycles: f64,
    /// Executions in which some thread takes part.
    pub requests: f64,
    /// What each lane moves, in words of four bytes.
    pub lane_words: f64,
    /// Passes through the banks, and those of them that no conflict forces.
    pub wavefronts: f64,
    pub needed_wavefronts: f64,
    /// That L1 looks up.
    pub sectors: f64,
    pub l2_bytes: f64,
    pub l2_lines: f64,
    pub dram_bytes: f64,
    pub lone_bytes: f64,
    pub partial_bytes: f64,
    /// The mean, when nothing else is in the way.
    pub latency_cycles: f64,
    /// The longest queue of atomic operations on one address, and that address if all blocks share it.
    pub contention: f64,
    pub common_address: Option<u64>,
}

pub struct Memory {
    /// By request of the sample.
    pub served: Vec<Served>,
    /// By operation.
    pub totals: Vec<Totals>,
    /// Of accesses to stacks and spills, those that go on to L2.
    pub local_miss_share: f64,
    /// Of those, the ones that go on to DRAM.
    pub local_dram_share: f64,
}

impl Memory {
    /// The longest queue of atomic operations on one address. An unrolled loop has several that aim at it.
    pub fn contention(&self) -> f64 {
        let mut queues: FxHashMap<Result<u64, usize>, f64> = FxHashMap::default();
        for (at, totals) in self.totals.iter().enumerate() {
            *queues.entry(totals.common_address.ok_or(at)).or_default() += totals.contention;
        }
        queues.into_values().fold(0.0, f64::max)
    }

    /// Of an operation's spills in the whole launch, the lines that are stored to L2 and those that are loaded from it.
    pub fn spilled_lines(&self, op: &Op) -> [f64; 2] {
        [op.warps * op.spills[0], op.warps * op.spills[1] * self.local_miss_share]
    }

    /// The bytes of those that reach DRAM.
    pub fn spilled_dram_bytes(&self, op: &Op) -> f64 {
        op.warps * op.spill_accesses() * self.local_miss_share * self.local_dram_share * WAVEFRONT_BYTES
    }

    /// The bytes that would keep L2 as busy as those lines.
    pub fn spill_load_bytes(&self, op: &Op, profile: &DeviceProfile) -> f64 {
        let [stored, loaded] = self.spilled_lines(op);
        profile.slowdowns.l2_bytes(Kind::Store, WAVEFRONT_BYTES * stored, stored) + WAVEFRONT_BYTES * loaded
    }
}

impl Totals {
    pub fn first_level_bytes(&self) -> f64 {
        if self.sectors > 0.0 { self.sectors * SECTOR_BYTES } else { self.needed_wavefronts * WAVEFRONT_BYTES }
    }

    /// That pass through `level`.
    pub fn bytes_at(&self, level: MemoryLevel) -> f64 {
        match level {
            MemoryLevel::L2 => self.l2_bytes,
            MemoryLevel::Dram => self.dram_bytes,
            _ if self.level == Some(level) => self.first_level_bytes(),
            _ => 0.0,
        }
    }
}

/// Turns a share into yes or no, so that it is yes for that share of the calls.
#[derive(Clone, Copy)]
struct Dither(f64);

impl Dither {
    fn next(&mut self, share: f64) -> bool {
        let sum = self.0 + share.clamp(0.0, 1.0);
        self.0 = sum.fract();
        sum >= 1.0
    }
}

fn wavefronts(op: &Op, request: &Request) -> f64 {
    let banked = match op.widened_bytes {
        Some(bytes) => request.widened_wavefronts[usize::from(bytes == 16)],
        None => request.wavefronts,
    };
    match request.area {
        Area::Shared if op.kind == Kind::Atomic => banked.max(request.most_on_one_address).into(),
        Area::Shared => banked.into(),
        Area::Global(_) => f64::from(banked).max((f64::from(request.lines) / LINES_PER_CYCLE).ceil()),
        // Threads' stacks are interleaved word by word, so one offset in all of them is one line.
        Area::Local => f64::from(request.lane_bytes.div_ceil(4)) * f64::from(request.distinct_addresses),
        Area::Constant => request.distinct_addresses.into(),
    }
}

/// Eight lanes share a sector of the stack if they use the same offset.
fn local_sectors(request: &Request) -> f64 {
    f64::from(request.lane_bytes.div_ceil(4)) * 4.0 * f64::from(request.distinct_addresses.min(8))
}

fn first_level(area: Area) -> MemoryLevel {
    match area {
        Area::Global(_) => MemoryLevel::L1,
        Area::Shared => MemoryLevel::Shared,
        Area::Local => MemoryLevel::Local,
        Area::Constant => MemoryLevel::Constant,
    }
}

/// What one request asks of the levels beyond L1.
struct Misses {
    l2_sectors: f64,
    l2_lines: f64,
    dram_sectors: f64,
    /// The chance that it waits for L2, and then that it waits for DRAM too.
    l2_chance: f64,
    dram_chance: f64,
}

struct Server<'a> {
    profile: &'a DeviceProfile,
    local_miss_share: f64,
    /// Of those misses.
    local_dram_share: f64,
    block_share_bytes: f64,
    /// Of the sectors that a block stores to again after a wait, the share that has left L2 by then.
    rewritten_share: f64,
    waits_for_l2: Dither,
    waits_for_dram: Dither,
}

impl Server<'_> {
    fn local_misses(&self, op: &Op, request: &Request, passes: f64) -> Misses {
        // Stores go through to L2, although loads find them in L1.
        let l2_share = if op.kind == Kind::Load { self.local_miss_share } else { 1.0 };
        let sectors = local_sectors(request);
        Misses {
            l2_sectors: sectors * l2_share,
            l2_lines: passes * l2_share,
            dram_sectors: sectors * self.local_miss_share * self.local_dram_share,
            l2_chance: self.local_miss_share,
            dram_chance: self.local_dram_share,
        }
    }

    fn global_misses(&self, op: &Op, lookup: &Lookup, fate: &Fate) -> Misses {
        let l1_share = if op.has("cg") || op.is_ordered() { 0.0 } else { fate.l1_share };
        let l2_sectors = lookup.fresh * (1.0 - l1_share) + lookup.again;
        let mut dram_sectors = lookup.fresh * fate.dram_share;
        if lookup.distance_bytes > self.block_share_bytes {
            dram_sectors += lookup.again;
        }
        let l2_lines = lookup.lines * l2_sectors / (lookup.fresh + lookup.again).max(1.0);
        // Lone sectors hit or miss each by itself, and the request waits for the last.
        let draws = if fate.lone_share > 0.5 { l2_lines.max(1.0) } else { 1.0 };
        Misses {
            l2_sectors,
            l2_lines,
            dram_sectors: dram_sectors.min(l2_sectors),
            l2_chance: if lookup.again > 0.0 { 1.0 } else { f64::from(lookup.fresh > 0.0) * (1.0 - l1_share) },
            dram_chance: 1.0 - (1.0 - (dram_sectors / l2_sectors.max(1e-9)).min(1.0)).powf(draws),
        }
    }

    fn serve(&mut self, op: &Op, request: &Request, lookup: &Lookup, fate: &Fate) -> Served {
        let cycles = &self.profile.latency_cycles;
        let passes = wavefronts(op, request);
        let is_shared_atomic = request.area == Area::Shared && op.kind == Kind::Atomic;
        let busy_passes = if is_shared_atomic { passes * self.profile.slowdowns.shared_atomic } else { passes };
        let pipe_cycles = busy_passes.max(32.0 / self.profile.lanes.load_store);
        let misses = match request.area {
            Area::Shared | Area::Constant => {
                return Served { pipe_cycles, latency_cycles: cycles.shared, ..Served::default() };
            }
            Area::Local => self.local_misses(op, request, passes),
            Area::Global(_) => self.global_misses(op, lookup, fate),
        };
        let waits_for_l2 = self.waits_for_l2.next(misses.l2_chance);
        let waits_for_dram = waits_for_l2 && self.waits_for_dram.next(misses.dram_chance);
        let latency_cycles =
            [cycles.l1, cycles.l2, cycles.dram][usize::from(waits_for_l2) + usize::from(waits_for_dram)];
        let directions = if op.kind == Kind::Atomic { 2.0 } else { 1.0 };
        let dram_bytes = misses.dram_sectors * SECTOR_BYTES * directions;
        let early_bytes =
            (lookup.rewritten * self.rewritten_share).min(misses.l2_sectors - misses.dram_sectors) * SECTOR_BYTES;
        Served {
            pipe_cycles,
            l2_bytes: misses.l2_sectors * SECTOR_BYTES,
            l2_lines: misses.l2_lines,
            dram_bytes: dram_bytes + early_bytes,
            lone_bytes: dram_bytes * fate.lone_share + early_bytes,
            partial_bytes: if fate.is_partial && op.kind == Kind::Store {
                dram_bytes * (1.0 - fate.lone_share)
            } else {
                0.0
            },
            latency_cycles,
            waits_for_dram,
            holds_warp: op.has("acquire") || op.has("acq_rel"),
            filler: lookup.filler,
        }
    }
}

/// Each of the `rounds` loads the value and swaps it. A lane that has won drops out.
fn retried(request: &Request, rounds: f64, profile: &DeviceProfile) -> Served {
    Served {
        pipe_cycles: rounds * (1.0 + profile.slowdowns.shared_atomic) + f64::from(request.wavefronts),
        latency_cycles: rounds * 2.0 * profile.latency_cycles.shared,
        holds_warp: true,
        ..Served::default()
    }
}

/// What one thread touches of its stack, which has `declared_bytes`.
fn stack_bytes(sample: &Sample, declared_bytes: f64) -> f64 {
    let mut by_op: FxHashMap<usize, FxHashMap<u64, u8>> = FxHashMap::default();
    for step in sample.steps() {
        for request in requests_of(&sample.trace, step).iter().filter(|request| request.area == Area::Local) {
            let (Some(address), 1) = (request.first_address, request.distinct_addresses) else { return declared_bytes };
            by_op.entry(step.site as usize).or_default().insert(address, request.lane_bytes);
        }
    }
    let mut cells: FxHashMap<u64, f64> = FxHashMap::default();
    for (at, own) in by_op {
        // One that has not moved on in every recorded trip has come round, and reaches nothing new later.
        let weight = if own.len() as u64 >= sample.most_trips { sample.weights[at].max(1.0) } else { 1.0 };
        for (address, bytes) in own {
            let cell = cells.entry(address).or_default();
            *cell = cell.max(f64::from(bytes) * weight);
        }
    }
    cells.values().sum::<f64>().min(declared_bytes)
}

/// By atomic operation that every block aims at the same addresses: how many those are.
fn common_addresses(code: &Code, sample: &Sample) -> FxHashMap<u32, f64> {
    let mut places: FxHashMap<u32, FxHashMap<_, _>> = FxHashMap::default();
    for step in sample.steps() {
        let at = step.site as usize;
        if code.ops[at].kind == Kind::Atomic
            && sample.motions[at].is_some_and(Motion::stands_still)
            && let Some(request) = requests_of(&sample.trace, step).first()
        {
            places.entry(step.site).or_default().insert(request.first_address, f64::from(request.distinct_addresses));
        }
    }
    let mut addresses = FxHashMap::default();
    for (site, places) in places {
        // The trips that were cut off move on too, if those in the sample do.
        let trips = if places.len() > sample.trace.warps.len() { sample.weights[site as usize] } else { 1.0 };
        addresses.insert(site, places.values().sum::<f64>() * trips);
    }
    addresses
}

/// The operations that one atomic request of so many `lanes` queues.
fn queued_operations(op: &Op, request: &Request, lanes: u8) -> f64 {
    // ptxas sums a warp's integers first when it can tell that they all go to one address.
    let is_integer_sum = op.has("add") && !op.instruction.opcode.contains(".f");
    let is_summed = request.distinct_addresses == 1 && op.is_summed.unwrap_or(is_integer_sum);
    if is_summed { 1.0 } else { lanes.into() }
}

/// `scale` is the operation's, of [`Sample::sector_scales`] or [`Sample::wavefront_scales`].
fn add_request(total: &mut Totals, op: &Op, request: &Request, served: &Served, times: f64, scale: f64) {
    let passing_times = if request.area == Area::Shared { times * scale } else { times };
    total.level = total.level.max(Some(first_level(request.area)));
    total.pipe_cycles += passing_times * served.pipe_cycles;
    total.lane_words = op.widened_bytes.unwrap_or(request.lane_bytes).div_ceil(4).into();
    let passes = wavefronts(op, request);
    total.wavefronts += passing_times * passes;
    total.needed_wavefronts += times.min(passing_times) * passes.min(total.lane_words);
    total.latency_cycles += times * served.latency_cycles / op.warps.max(1.0);
    let times = if request.area == Area::Local { times } else { times * scale };
    total.sectors +=
        times * if request.area == Area::Local { local_sectors(request) } else { request.sectors.len() as f64 };
    total.l2_bytes += times * served.l2_bytes;
    total.l2_lines += times * served.l2_lines;
    total.dram_bytes += times * served.dram_bytes;
    total.lone_bytes += times * served.lone_bytes;
    total.partial_bytes += times * served.partial_bytes;
}

/// Totals for the accesses that the sample lacks, and nothing for the others.
fn lacking(code: &Code, sample: &Sample, counts: &Counts, profile: &DeviceProfile) -> Vec<Totals> {
    let mut is_sampled = vec![false; code.ops.len()];
    for step in sample.steps() {
        is_sampled[step.site as usize] |= !step.requests.is_empty();
    }
    let mut totals = vec![Totals::default(); code.ops.len()];
    for (at, op) in code.ops.iter().enumerate() {
        if op.kind.is_access() && !op.is_removed && op.threads > 0.0 && !is_sampled[at] {
            totals[at] = unsampled::totals(op, code, counts, profile);
        }
    }
    totals
}

/// A thread's stack, with its spills.
pub struct Stack {
    pub bytes: f64,
    pub spill_bytes: f64,
}

/// Follows every request of the sample through the caches.
pub fn follow(
    code: &Code,
    sample: &Sample,
    counts: &Counts,
    room: &Room,
    stack: Stack,
    profile: &DeviceProfile,
) -> Memory {
    let trace = &sample.trace;
    let blocks: f64 = room.grid.iter().product();
    let mut totals = lacking(code, sample, counts, profile);
    let lacking_bytes: f64 = totals.iter().map(|total| total.l2_bytes).sum();
    let buffers = trace.regions.iter().filter(|region| region.is_global);
    let buffer_bytes: f64 = buffers.map(|buffer| buffer.bytes as f64).sum();
    let resident = room.resident_per_sm;
    let lookups = l1::look_up(code, sample, room.l1_bytes / resident);
    let fates = l2::fates(code, sample, counts, &lookups, room, lacking_bytes.min(buffer_bytes));
    // What the sample lacks is taken to fetch no byte of the buffers from DRAM twice.
    let fresh_share = (buffer_bytes / lacking_bytes.max(1.0)).min(1.0);
    for total in &mut totals {
        total.dram_bytes = total.l2_bytes * fates.evicted * fresh_share;
    }

    let thread_stack_bytes = (stack_bytes(sample, stack.bytes) + stack.spill_bytes).min(stack.bytes);
    let block_stack_bytes = thread_stack_bytes * (32 * trace.warps.len()) as f64;
    let beyond = |held_bytes: f64, blocks: f64| (1.0 - held_bytes / (block_stack_bytes * blocks).max(1.0)).max(0.0);
    let mut server = Server {
        profile,
        local_miss_share: beyond(room.l1_bytes, resident),
        // A stack is not swept from end to end as a buffer is, so what fits stays.
        local_dram_share: beyond(room.usable_l2_bytes(), room.resident_blocks),
        block_share_bytes: fates.block_share_bytes,
        rewritten_share: room.lost_share(lookups.open_lines * WAVEFRONT_BYTES * room.resident_blocks),
        waits_for_l2: Dither(0.5),
        waits_for_dram: Dither(0.5),
    };
    let common = common_addresses(code, sample);
    let rounds = retries::rounds(code, sample);
    let mut served = vec![Served::default(); trace.requests.len()];
    for step in sample.steps() {
        let op = &code.ops[step.site as usize];
        if op.is_removed || !op.kind.is_access() || step.requests.is_empty() {
            continue;
        }
        let total = &mut totals[step.site as usize];
        let times = sample.weights[step.site as usize] * blocks;
        total.requests += times;
        for number in step.requests.clone().map(|number| number as usize) {
            let request = &trace.requests[number];
            let fate = &fates.all[number];
            served[number] = match rounds[number] {
                0.0 => server.serve(op, request, &lookups.all[number], fate),
                rounds => retried(request, rounds, profile),
            };
            let scales = if request.area == Area::Shared { &sample.wavefront_scales } else { &sample.sector_scales };
            add_request(total, op, request, &served[number], times, scales[step.site as usize]);
            if op.kind == Kind::Atomic && matches!(request.area, Area::Global(_)) {
                let in_buffer = fate.buffer_bytes / SECTOR_BYTES * f64::from(request.distinct_addresses.min(8));
                let addresses = common.get(&step.site).copied().unwrap_or(in_buffer).max(1.0);
                total.common_address =
                    total.common_address.or(request.first_address.filter(|_| common.contains_key(&step.site)));
                let operations = queued_operations(op, request, step.lanes);
                let on_an_address = operations / addresses;
                // Lanes that meet on an address go one after another.
                let passes =
                    (request.sectors.len() as f64 * f64::from(request.most_on_one_address.max(1))).min(operations);
                let on_a_slice = passes / (fate.buffer_bytes / SLICE_RUN_BYTES).max(1.0);
                total.contention += times * on_an_address.max(on_a_slice);
            }
        }
    }
    Memory { served, totals, local_miss_share: server.local_miss_share, local_dram_share: server.local_dram_share }
}
