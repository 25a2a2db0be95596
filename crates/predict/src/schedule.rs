//! Runs copies of the sampled block on one SM, instruction by instruction.
//!
//! A warp issues in order, once its operands are there. Each scheduler, its quarter of each pipe, the path to shared
//! memory and L1, and the SM's share of L2 and DRAM serve whoever comes first.

use crate::code::{Code, Kind, Op};
use crate::traffic::Memory;
use crate::work::Pipe;
use crate::{DeviceProfile, sample::Sample};
use picojoule_ptx::Step;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

pub const SCHEDULERS: usize = 4;
pub const BRANCH_CYCLES: f64 = 8.0;
const BARRIER_CYCLES: f64 = 20.0;
const LONGEST_SLEEP_NS: u64 = 1_000_000;
/// From the end of one block to the start of the next in its place.
const TURNOVER_CYCLES: f64 = 200.0;
/// And for each of its warps, by the empty blocks of an H100.
const WARP_START_CYCLES: f64 = 8.0;
const GOLDEN_STEP: f64 = 0.618_033_988_749_895;
/// A warp goes on while its access waits in a queue of up to this length.
const QUEUED_CYCLES: f64 = 32.0;

/// The bytes that one SM gets in a cycle.
#[derive(Clone, Copy)]
pub struct Share {
    pub l2: f64,
    pub dram: f64,
    /// How long a request waits in DRAM's queues, on average.
    pub queue_cycles: f64,
}

#[derive(Default)]
pub struct Schedule {
    /// How long a whole block holds its place.
    pub block_cycles: f64,
    /// The same for the block as it was sampled.
    pub sampled_cycles: f64,
    /// By operation: the cycles that a block's warps spend issuing it or waiting for its result.
    pub op_cycles: Vec<f64>,
}

/// When a wait ends, and the operation that is waited for.
#[derive(Clone, Copy, Default)]
struct Wait {
    until: f64,
    cause: u32,
}

impl Wait {
    fn later(self, other: Self) -> Self {
        if other.until > self.until { other } else { self }
    }
}

#[derive(Clone, Default)]
struct Warp {
    /// Its place among its steps.
    next: usize,
    /// Until it may issue again.
    free: Wait,
    /// Until each register's value is there.
    registers: Vec<Wait>,
    /// Its time is booked up to here.
    booked_to: f64,
    whole_cycles: f64,
    /// When each group of copies ends, the open one last.
    copies: VecDeque<f64>,
}

#[derive(Clone, Default)]
struct Block {
    started: f64,
    generation: usize,
    running: usize,
    at_barrier: Vec<usize>,
    /// When each request's data arrives.
    arrivals: Vec<f64>,
}

struct Sm<'a> {
    code: &'a Code<'a>,
    sample: &'a Sample,
    memory: &'a Memory,
    profile: &'a DeviceProfile,
    share: Share,
    weights: &'a [f64],
    /// Blocks of this generation are measured. Others run before and after them.
    measured: usize,
    warps: Vec<Warp>,
    blocks: Vec<Block>,
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// When each of these is free again.
    schedulers: [f64; SCHEDULERS],
    pipes: [[f64; Pipe::COUNT]; SCHEDULERS],
    load_store: f64,
    l2: f64,
    dram: f64,
    /// Steps evenly through 0 to 1, in place of random numbers.
    chance: f64,
    finished: usize,
    found: Schedule,
}

/// Returns when the service starts.
fn reserve(free: &mut f64, now: f64, cycles: f64) -> f64 {
    let start = free.max(now);
    *free = start + cycles;
    start
}

impl Warp {
    fn set_results(&mut self, op: &Op, wait: Wait) {
        for &register in &op.writes {
            self.registers[register as usize] = wait;
        }
    }

    /// When all but the last `left` groups of copies have ended, which are then forgotten.
    fn await_copies(&mut self, left: usize, now: f64) -> f64 {
        let ended = self.copies.len().saturating_sub(left);
        let end = self.copies.drain(..ended).fold(now, f64::max);
        if self.copies.is_empty() {
            self.copies.push_back(0.0);
        }
        end
    }
}

impl<'a> Sm<'a> {
    /// A block's warps.
    fn width(&self) -> usize {
        self.sample.trace.warps.len()
    }

    fn steps(&self, warp: usize) -> &'a [Step] {
        &self.sample.trace.warps[warp % self.width()]
    }

    /// Books the warp's time until the end of `wait` to its cause. It recurs only as often as the rarer of its ends.
    fn book(&mut self, id: usize, wait: Wait, waiter: u32) {
        let block = id / self.width();
        let weight = self.weights[wait.cause as usize].min(self.weights[waiter as usize]);
        let warp = &mut self.warps[id];
        let cycles = (wait.until - warp.booked_to).max(0.0) * weight;
        warp.booked_to = wait.until.max(warp.booked_to);
        warp.whole_cycles += cycles;
        if self.blocks[block].generation == self.measured {
            self.found.op_cycles[wait.cause as usize] += cycles;
        }
    }

    fn start_block(&mut self, block: usize, now: f64) {
        let width = self.width();
        self.blocks[block].started = now;
        self.blocks[block].running = width;
        for id in block * width..(block + 1) * width {
            let first = self.steps(id).first().map_or(0, |step| step.site);
            let warp = &mut self.warps[id];
            warp.next = 0;
            warp.free = Wait { until: now, cause: first };
            warp.booked_to = now;
            warp.whole_cycles = 0.0;
            warp.copies = [0.0].into();
            self.enqueue(id);
        }
    }

    /// Passes over what the assembler removed, and queues the warp for when its next instruction can issue.
    fn enqueue(&mut self, id: usize) {
        let steps = self.steps(id);
        let mut wait = self.warps[id].free;
        self.book(id, wait, wait.cause);
        let warp = &mut self.warps[id];
        while let Some(step) = steps.get(warp.next) {
            let op = &self.code.ops[step.site as usize];
            let sources = op.reads.iter().map(|&register| warp.registers[register as usize]);
            let ready = sources.fold(Wait::default(), Wait::later);
            if !op.is_removed {
                wait = wait.later(ready);
                self.book(id, wait, step.site);
                break;
            }
            warp.set_results(op, ready);
            warp.next += 1;
        }
        // Floats from zero up are in the order of their bits.
        self.queue.push(Reverse((wait.until.to_bits(), id)));
    }

    /// When the data of a request arrives that left L1's pipe at `start`, and whose bytes had their turn at `moved`.
    fn arrival(&mut self, block: usize, number: usize, start: f64, moved: f64) -> f64 {
        let served = &self.memory.served[number];
        let Block { arrivals, started, .. } = &mut self.blocks[block];
        let mut filled = 0.0;
        if let Some(filler) = served.filler.map(|filler| filler as usize) {
            if arrivals[filler] <= *started {
                // This warp is ahead of the one that was to bring the sector in.
                arrivals[filler] = start + self.memory.served[filler].latency_cycles;
            }
            filled = arrivals[filler];
        }
        let is_on_its_way = arrivals[number] > *started;
        let own = if is_on_its_way {
            arrivals[number].max(moved + self.profile.latency_cycles.l1)
        } else if served.waits_for_dram {
            // The waits differ widely, and a block or a request of many lines waits for the longest.
            self.chance = (self.chance + GOLDEN_STEP).fract();
            let longest = self.chance.powf(served.l2_lines.max(1.0).recip());
            moved + served.latency_cycles - self.share.queue_cycles * (1.0 - longest).ln()
        } else {
            moved + served.latency_cycles
        };
        arrivals[number] = own.max(filled);
        arrivals[number]
    }

    /// Returns when the warp may go on, and when the data is there.
    fn access(&mut self, block: usize, op: &Op, step: &Step, now: f64) -> (f64, f64) {
        if step.requests.is_empty() {
            let latency = if step.lanes > 0 { self.profile.latency_cycles.l2 } else { 0.0 };
            return (now, now + latency);
        }
        let mut free = now;
        let mut done = now;
        for number in step.requests.clone().map(|number| number as usize) {
            let served = &self.memory.served[number];
            let start = reserve(&mut self.load_store, now, served.pipe_cycles);
            let mut moved = start + (served.pipe_cycles - 1.0).max(0.0);
            if served.l2_bytes > 0.0 {
                moved = moved.max(reserve(&mut self.l2, start, served.l2_bytes / self.share.l2));
            }
            if served.dram_bytes > 0.0 {
                let load_bytes = self.profile.slowdowns.dram_bytes(
                    op.kind,
                    served.dram_bytes,
                    served.lone_bytes,
                    served.partial_bytes,
                );
                moved = moved.max(reserve(&mut self.dram, start, load_bytes / self.share.dram));
            }
            done = done.max(self.arrival(block, number, start, moved));
            // Nobody waits for a store, until the stores under way fill the queues.
            let backlog = if op.writes.is_empty() { moved - self.profile.latency_cycles.dram } else { 0.0 };
            free = free.max(start - QUEUED_CYCLES).max(if served.holds_warp { done } else { backlog });
        }
        (free, done)
    }

    /// Takes a scheduler and the pipes that `op` and its spills need. Returns when it starts.
    fn reserve_pipes(&mut self, scheduler: usize, op: &Op, now: f64) -> f64 {
        let mut start = reserve(&mut self.schedulers[scheduler], now, op.issued());
        let spills = op.spill_accesses();
        if spills > 0.0 {
            let queued = reserve(&mut self.load_store, start, spills * 32.0 / self.profile.lanes.load_store);
            let l2_bytes = self.memory.spill_load_bytes(op, self.profile) / op.warps.max(1.0);
            let missed = reserve(&mut self.l2, queued, l2_bytes / self.share.l2);
            start = start.max(queued - QUEUED_CYCLES).max(missed - self.profile.latency_cycles.dram);
        }
        for &(pipe, cycles) in &op.work.pipes {
            start = match pipe {
                Pipe::LoadStore => reserve(&mut self.load_store, start, cycles),
                _ => reserve(&mut self.pipes[scheduler][pipe as usize], start, cycles * SCHEDULERS as f64),
            };
        }
        start
    }

    fn issue(&mut self, id: usize, step: &Step, now: f64) {
        let op = &self.code.ops[step.site as usize];
        let block = id / self.width();
        let start = self.reserve_pipes(id % SCHEDULERS, op, now);
        let mut free = start + op.issued();
        let mut done = start + op.work.latency_cycles;
        if op.kind.is_access() {
            let (queued, arrived) = self.access(block, op, step, start);
            free = free.max(queued);
            done = arrived;
        }
        let warp = &mut self.warps[id];
        match op.kind {
            // Bringing threads together again is a branch too.
            Kind::Branch => free += BRANCH_CYCLES * op.work.instructions.min(2.0),
            Kind::Fence => free += self.profile.latency_cycles.l2,
            Kind::Store | Kind::Atomic if op.has_fence() => free += self.profile.latency_cycles.l2,
            Kind::Sleep => {
                free += op.constant.unwrap_or(0).min(LONGEST_SLEEP_NS) as f64 * self.profile.cycles_per_s() / 1e9
            }
            Kind::AsyncCopy => {
                if let Some(end) = warp.copies.back_mut() {
                    *end = end.max(done);
                }
            }
            Kind::CommitCopies => warp.copies.push_back(0.0),
            // The group that is still open is waited for only by `wait_all`.
            Kind::AwaitCopies(left) => free = warp.await_copies(left + usize::from(!op.has("wait_all")), free),
            _ if op.work.is_sequence => free = free.max(done - self.profile.latency_cycles.alu),
            _ => {}
        }
        warp.set_results(op, Wait { until: done, cause: step.site });
        warp.free = Wait { until: free, cause: step.site };
        warp.next += 1;
        if op.kind == Kind::Barrier {
            self.blocks[block].at_barrier.push(id);
            self.release(block, free);
        } else {
            self.enqueue(id);
        }
    }

    /// Lets a block's warps past their barrier, if all that still run are there.
    fn release(&mut self, block: usize, now: f64) {
        if self.blocks[block].at_barrier.len() == self.blocks[block].running {
            let waiting = std::mem::take(&mut self.blocks[block].at_barrier);
            // They also wait for the trips that were cut from the slowest one's loops.
            let slowest_cycles = waiting.iter().map(|&id| self.warps[id].whole_cycles).fold(0.0, f64::max);
            for id in waiting {
                let free = &mut self.warps[id].free;
                free.until = free.until.max(now) + BARRIER_CYCLES;
                self.enqueue(id);
                self.warps[id].whole_cycles = self.warps[id].whole_cycles.max(slowest_cycles);
            }
        }
    }

    /// One of the block's warps has ended. After the last, a new block takes its place.
    fn retire(&mut self, block: usize, now: f64) {
        self.blocks[block].running -= 1;
        self.release(block, now);
        let Block { running, generation, started, .. } = self.blocks[block];
        if running > 0 {
            return;
        }
        let turnover_cycles = TURNOVER_CYCLES + WARP_START_CYCLES * self.width() as f64;
        if generation == self.measured {
            let width = self.width();
            let longest = self.warps[block * width..][..width].iter().map(|warp| warp.whole_cycles).fold(0.0, f64::max);
            self.found.block_cycles += (longest + turnover_cycles) / self.blocks.len() as f64;
            self.found.sampled_cycles += (now - started + turnover_cycles) / self.blocks.len() as f64;
            self.finished += 1;
        }
        self.blocks[block].generation += 1;
        if self.measured > 0 {
            self.start_block(block, now + turnover_cycles);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub code: &'a Code<'a>,
    pub sample: &'a Sample,
    pub memory: &'a Memory,
    pub profile: &'a DeviceProfile,
    pub share: Share,
    /// The sample's, for an average block or for the longest.
    pub weights: &'a [f64],
}

impl Scheduler<'_> {
    /// Blocks that start together and have no successors.
    pub fn one_wave(&self, blocks: usize) -> Schedule {
        self.run(blocks, None)
    }

    /// Blocks in the middle of a long launch, whose starts have spread over about `period_cycles`.
    pub fn steady(&self, blocks: usize, period_cycles: f64) -> Schedule {
        self.run(blocks, Some(period_cycles))
    }

    fn run(&self, blocks: usize, period_cycles: Option<f64>) -> Schedule {
        let Self { code, sample, memory, profile, share, weights } = *self;
        let warp = Warp { registers: vec![Wait::default(); code.register_words.len()], ..Warp::default() };
        let mut sm = Sm {
            code,
            sample,
            memory,
            profile,
            share,
            weights,
            measured: period_cycles.is_some().into(),
            warps: vec![warp; blocks * sample.trace.warps.len()],
            blocks: vec![Block { arrivals: vec![0.0; sample.trace.requests.len()], ..Block::default() }; blocks],
            queue: BinaryHeap::new(),
            schedulers: [0.0; SCHEDULERS],
            pipes: Default::default(),
            load_store: 0.0,
            l2: 0.0,
            dram: 0.0,
            chance: 0.5,
            finished: 0,
            found: Schedule { op_cycles: vec![0.0; code.ops.len()], ..Schedule::default() },
        };
        if code.ops.is_empty() {
            return sm.found;
        }
        for block in 0..blocks {
            sm.start_block(block, period_cycles.unwrap_or(0.0) * block as f64 / blocks as f64);
        }
        while sm.finished < blocks
            && let Some(Reverse((now, id))) = sm.queue.pop()
        {
            match sm.steps(id).get(sm.warps[id].next) {
                Some(step) => sm.issue(id, step, f64::from_bits(now)),
                None => sm.retire(id / sm.width(), f64::from_bits(now)),
            }
        }
        sm.found
    }
}
