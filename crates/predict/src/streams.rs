//! The sample's global accesses, gathered by buffer and motion, and how much a run of blocks touches with each.

use crate::code::Code;
use crate::hulls::{self, Hull};
use crate::l1::SECTOR_BYTES;
use crate::motion::{Motion, RUN_BLOCKS};
use crate::sample::Sample;
use picojoule_ptx::{Area, Request, Traffic};
use std::collections::{BTreeMap, BTreeSet};

/// No buffer lies below this address.
const INVENTED_POINTERS_END: u64 = 1 << 36;

/// Accesses to one buffer that move alike from block to block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub region: Option<usize>,
    pub is_written: bool,
    pub motion: Motion,
}

#[derive(Default)]
pub struct Stream {
    pub sectors: Vec<u64>,
    /// The same, each with the trip in which DRAM gets or gives it.
    pub fetches: Vec<(u32, u64)>,
    /// That one whole block touches.
    pub block_bytes: f64,
    /// Of the sectors that are new in the sample, the share that stands for repeats.
    pub repeated_share: f64,
    /// For each axis: its length, and the share of those that the next block along it adds.
    pub axes: Vec<(f64, f64)>,
    /// Where it follows no line: the bytes of a run of blocks, and of all.
    pub bends: Option<[f64; 2]>,
}

impl Stream {
    /// The share of its sectors that are new to a block which lies `slope` bytes further on.
    fn novelty_at(&self, slope: i64) -> f64 {
        let shift = slope.unsigned_abs().div_ceil(32);
        let is_new = |sector: &&u64| self.sectors.binary_search(&sector.wrapping_add(shift)).is_err();
        let added = self.sectors.iter().filter(is_new).count();
        let exactly = slope.unsigned_abs() as f64 / (32.0 * shift.max(1) as f64);
        added as f64 / self.sectors.len().max(1) as f64 * exactly
    }

    pub fn measure(&mut self, motion: Motion, limit_bytes: f64, grid: [f64; 3]) {
        let blocks: f64 = grid.iter().product();
        self.sectors.sort_unstable();
        self.sectors.dedup();
        self.fetches.sort_unstable();
        self.fetches.dedup();
        let novelty = |slope: Option<i64>| slope.map_or(1.0, |slope| self.novelty_at(slope));
        self.axes = motion.axes(grid).map(|(length, slope)| (length, novelty(slope))).collect();
        if let Some(places) = motion.places_in_run {
            let run_bytes = (places as f64 * self.block_bytes).min(limit_bytes);
            self.bends = Some([run_bytes, limit_bytes.min(run_bytes * blocks / RUN_BLOCKS as f64)]);
        }
    }

    /// Of so many blocks in a row.
    pub fn footprint_bytes(&self, blocks: f64, [width, height, depth]: [f64; 3]) -> f64 {
        // Between what is known, it grows as a power of the number of blocks, as that of tiles in a row does.
        // If a whole run shares nothing, it grows evenly until it has come round.
        if let Some([run_bytes, all_bytes]) = self.bends
            && self.block_bytes > 0.0
        {
            let run = RUN_BLOCKS as f64;
            if blocks <= run {
                return self.block_bytes * (run_bytes / self.block_bytes).powf(blocks.log(run));
            }
            if run_bytes >= run * self.block_bytes {
                return all_bytes.min(blocks * self.block_bytes);
            }
            let all = width * height * depth;
            return run_bytes * (all_bytes / run_bytes).powf((blocks / run).log(all / run));
        }
        let mut left = blocks;
        let mut bytes = self.block_bytes;
        for &(length, novelty) in &self.axes {
            bytes *= 1.0 + (left.min(length) - 1.0) * novelty;
            left = (left / length).max(1.0);
        }
        bytes
    }

    /// The room that it takes in L2 for each of its bytes. A sector takes a whole line.
    pub fn room_per_byte(&self, motion: Motion) -> f64 {
        let lines = self.sectors.chunk_by(|a, b| a / 4 == b / 4).count() as f64;
        let is_filled_in = motion.all_slopes().any(|slope| (1..128).contains(&slope.unsigned_abs()));
        // The ends of a long run are a neighbouring block's.
        let runs = self.sectors.chunk_by(|a, b| a + 1 == *b).count();
        if is_filled_in || self.sectors.len() >= 4 * runs {
            return 1.0;
        }
        4.0 * lines / self.sectors.len() as f64
    }

    /// Whether no block shares a sector with its neighbours.
    pub fn is_private(&self) -> bool {
        self.bends.is_none() && self.axes.iter().all(|&(length, novelty)| novelty == 1.0 || length == 1.0)
    }

    pub fn lone_share(&self, Key { motion, is_written, .. }: Key) -> f64 {
        let is_filled_in = motion.all_slopes().any(|slope| (1..64).contains(&slope.unsigned_abs()));
        let pairs = self.fetches.chunk_by(|a, b| (a.0, a.1 / 2) == (b.0, b.1 / 2)).count() as f64;
        let runs = self.fetches.chunk_by(|a, b| (a.0, a.1 + 1) == *b).count() as f64;
        // The ends of a long run are a neighbouring block's.
        match self.fetches.len() as f64 {
            0.0 => 1.0,
            sectors if is_filled_in || sectors >= 2.0 * runs => 0.0,
            // L2 writes the sectors of a line back together.
            _ if is_written && !motion.is_scattered => (self.room_per_byte(motion) - 1.0) / 3.0,
            sectors => 2.0 * pairs / sectors - 1.0,
        }
    }
}

/// A request of the sample to global memory.
struct GlobalRequest {
    op: usize,
    number: usize,
    region: Option<usize>,
}

fn global_requests(sample: &Sample) -> Vec<GlobalRequest> {
    let mut found = Vec::new();
    for step in sample.steps() {
        for number in step.requests.clone().map(|number| number as usize) {
            if let Area::Global(region) = sample.trace.requests[number].area {
                found.push(GlobalRequest { op: step.site as usize, number, region });
            }
        }
    }
    found
}

/// Whether its lanes lie side by side, behind a pointer that was loaded from memory.
fn streams_through_a_pointer(request: &Request) -> bool {
    request.first_address.is_some_and(|address| address < INVENTED_POINTERS_END)
        && request.distinct_addresses / 4 >= request.lines
}

/// Each request's stream and weight. An access whose motion is not known moves as another to its buffer does.
pub fn keys(sample: &Sample) -> Vec<Option<(Key, f64)>> {
    let trace = &sample.trace;
    let requests = global_requests(sample);
    let mut reached = BTreeSet::new();
    let mut known = BTreeMap::new();
    for request in &requests {
        reached.insert(request.region);
        if let Some(motion) = sample.motions[request.op].filter(|motion| !motion.is_scattered) {
            known.insert(request.region, motion);
        }
    }
    let buffers = (0..trace.regions.len()).filter(|&at| trace.regions[at].is_global);
    // Where not even the buffer is known, it is the largest that nothing else uses.
    let likeliest = buffers.max_by_key(|&at| (!reached.contains(&Some(at)), trace.regions[at].bytes));
    let mut keys = vec![None; trace.requests.len()];
    for GlobalRequest { op, number, region } in requests {
        let motion = sample.motions[op].or(known.get(&region).copied()).unwrap_or_default();
        let request = &trace.requests[number];
        let is_written = request.traffic != Traffic::GlobalLoad;
        // A table of pointers does not itself hold the arrays that they point to.
        let is_elsewhere = reached.contains(&likeliest) && streams_through_a_pointer(request);
        let region = region.or(likeliest.filter(|_| !is_elsewhere));
        keys[number] = Some((Key { region, is_written, motion }, sample.weights[op] * sample.sector_scales[op]));
    }
    keys
}

/// A buffer's region, and whether it is written.
pub type Side = (Option<usize>, bool);

/// The sites that access each side, and the bytes that one whole block asks of it.
fn sides(sample: &Sample, code: &Code, keys: &[Option<(Key, f64)>]) -> BTreeMap<Side, (BTreeSet<usize>, f64)> {
    let mut sides: BTreeMap<Side, (BTreeSet<usize>, f64)> = BTreeMap::new();
    for request in global_requests(sample).into_iter().filter(|request| !code.ops[request.op].is_removed) {
        if let Some((key, weight)) = keys[request.number] {
            let (sites, bytes) = sides.entry((key.region, key.is_written)).or_default();
            sites.insert(code.ops[request.op].site);
            *bytes += weight * sample.trace.requests[request.number].sectors.len() as f64 * SECTOR_BYTES;
        }
    }
    sides
}

pub fn hulls(sample: &Sample, code: &Code, keys: &[Option<(Key, f64)>]) -> BTreeMap<Side, Hull> {
    let hull = |sites: BTreeSet<usize>| sample.hulls.of(|site| sites.contains(&site));
    sides(sample, code, keys).into_iter().filter_map(|(side, (sites, _))| Some((side, hull(sites)?))).collect()
}

/// A loop that goes over the same data again is new only in its first trip, which a cut sample weighs too much.
pub fn take_off_repeats(all: &mut BTreeMap<Key, Stream>, sample: &Sample, code: &Code, keys: &[Option<(Key, f64)>]) {
    for (side, (sites, asked_bytes)) in sides(sample, code, keys) {
        let Some(new_share) = hulls::new_share(&sample.spans, |site| sites.contains(&site)) else { continue };
        let own = all.iter_mut().filter(|(key, _)| (key.region, key.is_written) == side);
        let own: Vec<&mut Stream> = own.map(|(_, stream)| stream).collect();
        let seeming_bytes: f64 = own.iter().map(|stream| stream.block_bytes).sum();
        let kept = (new_share * asked_bytes / seeming_bytes).min(1.0);
        for stream in own {
            stream.block_bytes *= kept;
            stream.repeated_share = 1.0 - kept;
        }
    }
}
