//! How much of what leaves L1 comes from DRAM, by the working set of blocks that run close together in time.

use crate::l1::{Fresh, Lookups, SECTOR_BYTES};
use crate::motion::{Motion, RUN_BLOCKS};
use crate::sample::Sample;
use picojoule_ptx::{Access, Area, Counts, Request, Traffic};
use std::collections::{BTreeMap, BTreeSet};

/// Of the bytes of its sectors, a launch that fills them touches at least this share. The rest lies at edges.
const LEAST_FULL_SHARE: f64 = 0.8;
/// Of L1, what keeps data from block to block. Random reads on an H100 show 0.45.
const USABLE_L1_SHARE: f64 = 0.5;
/// No buffer lies below this address.
const INVENTED_POINTERS_END: u64 = 1 << 36;
const WAVES_IN_STEP: f64 = 2.0;
/// Of a block's time. Matrix products on an RTX 3090 show over 0.08, and on an RTX 4000 Ada under 0.58.
const DRIFT_SHARE: f64 = 0.25;

/// Accesses to one buffer that move alike from block to block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    region: Option<usize>,
    is_written: bool,
    motion: Motion,
}

#[derive(Default)]
struct Stream {
    sectors: Vec<u64>,
    /// The same, each with the trip in which DRAM gets or gives it.
    fetches: Vec<(u32, u64)>,
    /// That one whole block touches.
    block_bytes: f64,
    /// For each axis: its length, and the share of those that the next block along it adds.
    axes: Vec<(f64, f64)>,
    /// Where it follows no line: the bytes of a run of blocks, and of all.
    bends: Option<[f64; 2]>,
}

/// What becomes of the sectors that a stream's block touches first.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    /// An earlier block left them in L1.
    pub l1_share: f64,
    pub dram_share: f64,
    /// Of those that reach DRAM, the share that does so without its neighbour.
    pub lone_share: f64,
    /// The launch leaves a part of each sector untouched.
    pub is_partial: bool,
    /// All that the launch touches of the buffer.
    pub buffer_bytes: f64,
}

pub struct Fates {
    /// By request.
    pub all: Vec<Fate>,
    /// A sector that a block comes back to after more than this has left L2.
    pub block_share_bytes: f64,
    /// Of what the launch before left in L2, the share that is gone.
    pub evicted: f64,
}

/// The caches, and the blocks that compete for them.
pub struct Room {
    pub grid: [f64; 3],
    /// On the whole GPU at once.
    pub resident_blocks: f64,
    pub l1_bytes: f64,
    pub l2_bytes: f64,
    /// With up to so many bytes, a launch's data stays in L2 from one launch to the next. With more than all, none does.
    pub safe_l2_bytes: f64,
    /// The blocks that each SM runs.
    pub blocks_per_sm: f64,
    /// DRAM gives a single sector, and not its neighbour too.
    pub fetches_single_sectors: bool,
}

impl Room {
    /// Of so many bytes that are used in turn, the share that is gone from L2 when its turn comes again.
    pub fn lost_share(&self, bytes: f64) -> f64 {
        ((bytes - self.safe_l2_bytes) / (self.l2_bytes - self.safe_l2_bytes)).clamp(0.0, 1.0)
    }

    /// The same within a launch. Passes that blocks make out of step lose less, as some sectors come up again early.
    fn lost_between_passes(&self, bytes: f64) -> f64 {
        let all_lost_bytes = 2.0 * self.l2_bytes - self.safe_l2_bytes;
        ((bytes - self.usable_l2_bytes()) / (all_lost_bytes - self.usable_l2_bytes())).clamp(0.0, 1.0)
    }

    pub fn usable_l2_bytes(&self) -> f64 {
        f64::midpoint(self.safe_l2_bytes, self.l2_bytes)
    }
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

    fn measure(&mut self, motion: Motion, limit_bytes: f64, grid: [f64; 3]) {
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
    fn footprint_bytes(&self, blocks: f64, [width, height, depth]: [f64; 3]) -> f64 {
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
    fn room_per_byte(&self, motion: Motion) -> f64 {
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
    fn is_private(&self) -> bool {
        self.bends.is_none() && self.axes.iter().all(|&(length, novelty)| novelty == 1.0 || length == 1.0)
    }

    fn lone_share(&self, Key { motion, is_written, .. }: Key) -> f64 {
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

/// Each request's stream and weight. An access that the first warp never makes moves as another to its buffer does.
fn keys(sample: &Sample) -> Vec<Option<(Key, f64)>> {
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

/// The bytes of sectors that an access brings for each byte that it uses.
fn spread(access: &Access) -> f64 {
    // A request that fills no whole sector may hold as little as one lane's bytes.
    let least_bytes = match access.instruction.access_bytes() {
        Some(bytes) if access.least_cost <= access.requests => SECTOR_BYTES.min(bytes as f64),
        _ => SECTOR_BYTES,
    };
    access.cost as f64 / access.least_cost.max(1) as f64 * SECTOR_BYTES / least_bytes
}

/// Of the buffer with this name, in whole sectors, if the counts say.
fn touched_bytes(counts: &Counts, name: &str) -> Option<f64> {
    let footprint = counts.footprints.iter().find(|each| each.name == name)?;
    let is_own = |access: &&Access| access.traffic != Traffic::Shared && access.argument == footprint.argument;
    let widest_spread = counts.accesses.iter().filter(is_own).map(spread).fold(1.0, f64::max);
    // A sample shows how far the addresses reach, but not how many differ.
    let bytes = if counts.sampled != [None; 2] { footprint.spanned_bytes } else { footprint.touched_bytes };
    Some(bytes? as f64 * widest_spread)
}

/// The most that the launch can touch of a buffer, in whole sectors.
fn most_bytes(sample: &Sample, counts: &Counts, region: Option<usize>, is_scattered: bool) -> f64 {
    let Some(region) = region.map(|at| &sample.trace.regions[at]) else { return f64::MAX };
    let overruns = counts.footprints.iter().any(|each| each.name == region.name && each.overrun_line.is_some());
    if overruns && counts.is_exact() {
        return f64::MAX;
    }
    // A count follows only a sample of hashed addresses.
    touched_bytes(counts, &region.name)
        .filter(|_| !is_scattered)
        .unwrap_or(f64::MAX)
        .min(region.bytes as f64)
        .max(SECTOR_BYTES)
}

/// The largest value from `low` to `high` that `fits`, to a per cent; or `low`.
fn largest(mut low: f64, mut high: f64, fits: impl Fn(f64) -> bool) -> f64 {
    while high > 1.01 * low {
        let middle = (low * high).sqrt();
        if fits(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

struct Streams<'a> {
    all: BTreeMap<Key, Stream>,
    /// By region: the most bytes that the launch can touch.
    limits: BTreeMap<Option<usize>, f64>,
    /// By region: the distinct bytes that it does touch, if the counts say.
    touched: BTreeMap<Option<usize>, f64>,
    room: &'a Room,
}

impl Streams<'_> {
    /// What so many blocks in a row read, or write, of one buffer, as if it had no end.
    fn side_bytes(&self, region: Option<usize>, is_written: bool, blocks: f64) -> f64 {
        let own = self.all.iter().filter(|(key, _)| key.region == region && key.is_written == is_written);
        own.map(|(_, stream)| stream.footprint_bytes(blocks, self.room.grid)).sum()
    }

    /// Of `share` of the work of so many blocks in a row.
    fn working_set(&self, blocks: f64, share: f64) -> f64 {
        let mut bytes = 0.0;
        for (&region, &limit_bytes) in &self.limits {
            let read_bytes = self.side_bytes(region, false, blocks);
            let written_bytes = self.side_bytes(region, true, blocks);
            bytes += (share * read_bytes.max(written_bytes)).min(limit_bytes);
        }
        bytes
    }

    /// The share of a stream's buffer that stays in an SM's L1 from block to block.
    fn kept_in_l1(&self, key: &Key, stream: &Stream, buffer_bytes: f64) -> f64 {
        if key.is_written {
            return 0.0;
        }
        if key.motion.is_scattered {
            return (self.room.l1_bytes * USABLE_L1_SHARE / buffer_bytes).min(1.0);
        }
        let stands_still = stream.axes.iter().all(|&(_, novelty)| novelty == 0.0);
        f64::from(stands_still && stream.block_bytes <= self.room.l1_bytes * USABLE_L1_SHARE)
    }

    /// The room that the whole launch takes in L2.
    fn line_bytes(&self, sample: &Sample) -> f64 {
        let blocks = self.room.grid.iter().product();
        let mut bytes = 0.0;
        for (&region, &limit_bytes) in &self.limits {
            let own = self.all.iter().filter(|(key, _)| key.region == region);
            let room_per_byte = own.map(|(key, stream)| stream.room_per_byte(key.motion)).fold(4.0, f64::min);
            let sides = [false, true].map(|is_written| self.side_bytes(region, is_written, blocks));
            let sector_bytes = sides[0].max(sides[1]).min(limit_bytes);
            let whole_bytes = region.map_or(f64::MAX, |at| sample.trace.regions[at].bytes as f64);
            bytes += (room_per_byte * sector_bytes).min(whole_bytes).max(sector_bytes);
        }
        bytes
    }

    /// What is fetched again where the blocks go round a buffer several times, and each gets another part every time.
    fn lost_in_passes_bytes(&self, key: &Key, stream: &Stream) -> f64 {
        let Room { grid, resident_blocks, .. } = *self.room;
        let limit_bytes = self.limits[&key.region];
        if key.motion.is_scattered || !stream.is_private() {
            return 0.0;
        }
        let blocks: f64 = grid.iter().product();
        let between_bytes = self.working_set(blocks, 1.0) * resident_blocks / blocks;
        (stream.footprint_bytes(blocks, grid) - limit_bytes).max(0.0) * self.room.lost_between_passes(between_bytes)
    }

    fn fates(&self, evicted: f64) -> BTreeMap<Key, Fate> {
        let Room { grid, blocks_per_sm, resident_blocks, .. } = *self.room;
        let blocks: f64 = grid.iter().product();
        let usable_bytes = self.room.usable_l2_bytes();
        // Blocks that run at once share what they read, even if it does not stay. After the first waves their starts
        // have drifted apart, and L2 must bridge that. If it cannot, only those of a row keep up with each other.
        let have_drifted =
            blocks > WAVES_IN_STEP * resident_blocks && self.working_set(resident_blocks, DRIFT_SHARE) > usable_bytes;
        let row = self.all.values().map(|stream| stream.axes[0].0).fold(grid[0], f64::min);
        let in_step = if have_drifted { resident_blocks.min(row) } else { resident_blocks };
        let together = largest(in_step, blocks, |blocks| self.working_set(blocks, 1.0) <= usable_bytes);
        let held_share = largest(1e-12, 1.0, |share| self.working_set(blocks, share) <= usable_bytes);
        let mut fates = BTreeMap::new();
        for (key, stream) in &self.all {
            let limit_bytes = self.limits[&key.region];
            let own_bytes = stream.footprint_bytes(blocks, grid).max(1.0);
            let side_bytes = self.side_bytes(key.region, key.is_written, blocks).max(1.0);
            let buffer_bytes = side_bytes.min(limit_bytes);
            let fetches = stream.footprint_bytes(together, grid) * blocks / together / own_bytes;
            // What comes round again before L2 is full stays there.
            let stays = stream.bends.is_some() && stream.footprint_bytes(together, grid) >= own_bytes;
            let refetched_bytes = if stays { 0.0 } else { own_bytes.min(buffer_bytes) * (fetches - 1.0).max(0.0) };
            let first_bytes = buffer_bytes * own_bytes / side_bytes;
            let dram_bytes = first_bytes + refetched_bytes + self.lost_in_passes_bytes(key, stream);
            // A random access hits as often as its buffer is in the cache.
            let by_chance = if key.motion.is_scattered { 1.0 - held_share * side_bytes / limit_bytes } else { 0.0 };
            // Every SM wants all of a buffer that is read so, and a split L2 then holds each part twice.
            // That shows in one that is written only once it no longer fits.
            let beyond_share = 1.0 - self.room.safe_l2_bytes / buffer_bytes;
            let least_share = match (key.motion.is_scattered, key.is_written) {
                (false, _) => 0.0,
                (true, false) => beyond_share,
                (true, true) => beyond_share * evicted,
            };
            let missed_share = evicted * (dram_bytes / (stream.block_bytes * blocks).max(1.0)).max(by_chance).min(1.0);
            let first_visits = buffer_bytes.min(own_bytes) / (stream.block_bytes * blocks_per_sm).max(1.0);
            let fate = Fate {
                l1_share: self.kept_in_l1(key, stream, buffer_bytes) * (1.0 - first_visits).max(0.0),
                dram_share: missed_share.max(least_share),
                lone_share: stream.lone_share(*key),
                is_partial: self.touched.get(&key.region).is_some_and(|bytes| *bytes < LEAST_FULL_SHARE * buffer_bytes)
                    && !key.motion.is_scattered
                    && self.side_bytes(key.region, false, blocks) == 0.0,
                buffer_bytes,
            };
            fates.insert(*key, fate);
        }
        fates
    }

    /// One block's part of L2, if the resident blocks do not all fit.
    fn block_share_bytes(&self) -> f64 {
        let usable_bytes = self.room.usable_l2_bytes();
        let resident_bytes = self.working_set(self.room.resident_blocks, 1.0);
        if resident_bytes <= usable_bytes {
            return f64::MAX;
        }
        usable_bytes * self.working_set(1.0, 1.0) / resident_bytes
    }
}

/// `other_bytes` are touched by accesses that the sample lacks.
pub fn fates(sample: &Sample, counts: &Counts, lookups: &Lookups, room: &Room, other_bytes: f64) -> Fates {
    let keys = keys(sample);
    let mut all = BTreeMap::<Key, Stream>::new();
    for (key, lookup) in keys.iter().zip(&lookups.all) {
        if let Some((key, weight)) = key {
            all.entry(*key).or_default().block_bytes += weight * lookup.fresh * SECTOR_BYTES;
        }
    }
    for &Fresh { request, sector, trip } in &lookups.fresh {
        if let Some((key, _)) = keys[request as usize] {
            let stream = all.entry(key).or_default();
            stream.sectors.push(sector);
            // What is written waits in L2 for its neighbour.
            stream.fetches.push((if room.fetches_single_sectors && !key.is_written { trip } else { 0 }, sector));
        }
    }
    let is_scattered = |region| all.keys().any(|key| key.region == region && key.motion.is_scattered);
    let limit = |region| (region, most_bytes(sample, counts, region, is_scattered(region)));
    let limits: BTreeMap<_, _> = all.keys().map(|key| limit(key.region)).collect();
    for (key, stream) in &mut all {
        stream.measure(key.motion, limits[&key.region], room.grid);
    }
    let touched = limits.keys().filter_map(|&region| {
        let name = &sample.trace.regions[region?].name;
        Some((region, counts.footprints.iter().find(|each| each.name == *name)?.touched_bytes? as f64))
    });
    let streams = Streams { all, touched: touched.collect(), limits, room };
    let evicted = room.lost_share(streams.line_bytes(sample) + other_bytes);
    let fates = streams.fates(evicted);
    Fates {
        evicted,
        all: keys.iter().map(|key| key.map(|(key, _)| fates[&key]).unwrap_or_default()).collect(),
        block_share_bytes: streams.block_share_bytes(),
    }
}
