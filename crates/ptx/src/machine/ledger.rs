//! What has been executed. Each loop that is being skipped through has a page for one trip, which is multiplied
//! into the page before it once the number of trips is known.

use super::value::{Lanes, lanes_of};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const SECTOR_BYTES: u64 = 32;
const LINE_BYTES: u64 = 128;
const BANKS: usize = 32;

/// The kinds of access that are counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Traffic {
    /// Costs sectors of 32 bytes.
    GlobalLoad,
    /// Costs sectors, as a load does.
    GlobalStore,
    /// An `atom` or a `red`, which also costs sectors.
    GlobalAtomic,
    /// Any access to shared memory. It costs wavefronts.
    Shared,
}

/// The requests of one instruction that go to one region and move alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    pub site: usize,
    pub traffic: Traffic,
    pub region: Option<usize>,
    /// The bytes that its addresses move by, along each axis that is still open.
    pub slopes: SmallVec<[(usize, i64); 4]>,
}

/// The totals of a [`Stream`].
#[derive(Clone, Debug)]
pub struct Requests {
    /// Sectors or wavefronts: one figure, or one for each shift of the addresses by 0 to 31 bytes.
    pub costs: SmallVec<[u128; 1]>,
    /// What they would cost if they were laid out as well as can be.
    pub least: u128,
    /// Lines of 128 bytes, as the first of the requests lay.
    pub lines: u128,
    pub count: u128,
    pub bytes: u128,
    /// At least as many as the different bytes touched.
    pub distinct_bytes: u128,
    pub span: (i128, i128),
}

/// Whether each active lane has the address of the one that differs from it in the bit `partner`.
fn pairs_up(addresses: &Lanes, active: u32, partner: usize) -> bool {
    lanes_of(active).all(|lane| active >> (lane ^ partner) & 1 == 0 || addresses[lane] == addresses[lane ^ partner])
}

/// The most different words that `lanes` ask of one bank.
fn most_on_one_bank(addresses: &Lanes, lanes: u32, shift: u64) -> u8 {
    let mut words: SmallVec<[u64; 32]> = lanes_of(lanes).map(|lane| addresses[lane].wrapping_add(shift) / 4).collect();
    words.sort_unstable();
    words.dedup();
    // Aligned accesses that start in different banks share none.
    let mut per_bank = [0_u8; BANKS];
    for word in &words {
        per_bank[*word as usize % BANKS] += 1;
    }
    per_bank.into_iter().max().unwrap_or(0)
}

/// The passes through the banks that a shared access takes, with its addresses moved by `shift` bytes.
/// It goes in phases of as many lanes as fill the banks, or twice that if they pair up.
pub fn wavefronts(addresses: &Lanes, active: u32, bytes: u64, shift: u64) -> u128 {
    let is_paired = bytes > 4 && (pairs_up(addresses, active, 1) || pairs_up(addresses, active, 2));
    let lanes_per_phase = ((128 / bytes) << u32::from(is_paired)).min(32) as usize;
    let first_phase = u32::MAX >> (32 - lanes_per_phase);
    let mut total = 0;
    for first in (0..32).step_by(lanes_per_phase) {
        total += u128::from(most_on_one_bank(addresses, active & first_phase << first, shift));
    }
    total
}

fn sectors(sorted_addresses: &[u64], shift: u64) -> u128 {
    let sector = |address: &u64| address.wrapping_add(shift) / SECTOR_BYTES;
    sorted_addresses.chunk_by(|a, b| sector(a) == sector(b)).count() as u128
}

impl Requests {
    /// One warp's request.
    pub fn one(stream: &Stream, addresses: &Lanes, active: u32, bytes: u64) -> Self {
        let mut sorted: SmallVec<[u64; 32]> = lanes_of(active).map(|lane| addresses[lane]).collect();
        sorted.sort_unstable();
        sorted.dedup();
        let is_shared = stream.traffic == Traffic::Shared;
        // Moving by whole sectors, or by whole words among the banks, changes nothing.
        let period = if is_shared { 4 } else { SECTOR_BYTES };
        let finest = 1 << stream.slopes.iter().fold(period as i64, |all, (_, slope)| all | slope).trailing_zeros();
        let mut costs: SmallVec<[u128; 1]> = SmallVec::new();
        let shifts = if finest == period { 1 } else { SECTOR_BYTES };
        for shift in 0..shifts {
            let cost = if shift >= period {
                costs[(shift % period) as usize]
            } else if shift % finest != 0 {
                0
            } else if is_shared {
                wavefronts(addresses, active, bytes, shift)
            } else {
                sectors(&sorted, shift)
            };
            costs.push(cost);
        }
        let distinct_bytes = sorted.len() as u128 * u128::from(bytes);
        Self {
            costs,
            least: distinct_bytes.div_ceil(if is_shared { 128 } else { SECTOR_BYTES.into() }),
            lines: sorted.chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES).count() as u128,
            count: 1,
            bytes: u128::from(active.count_ones()) * u128::from(bytes),
            distinct_bytes,
            span: (
                sorted.first().map_or(0, |&first| first.into()),
                sorted.last().map_or(0, |&last| i128::from(last) + i128::from(bytes)),
            ),
        }
    }

    /// The cost of `extent` steps of `slope` bytes from `shift` on. They fall on the 32 shifts in turn.
    fn repeated_cost(&self, shift: u64, slope: i64, extent: u64) -> u128 {
        // No stream ever lies at a shift that has no cost.
        if self.costs[shift as usize] == 0 {
            return 0;
        }
        let length = self.costs.len() as u64;
        let cycle = length >> (slope as u64 | length).trailing_zeros();
        let rounds = extent / cycle;
        let rest = extent % cycle;
        let mut total = 0_u128;
        for step in 0..cycle.min(extent) {
            let visits = u128::from(rounds + u64::from(step < rest));
            let shift = shift.wrapping_add((slope as u64).wrapping_mul(step)) & (length - 1);
            total = total.saturating_add(visits.saturating_mul(self.costs[shift as usize]));
        }
        total
    }

    /// Repeats them `extent` times, each `slope` bytes on.
    fn repeat(&mut self, slope: i64, extent: u64) {
        let times = u128::from(extent);
        self.costs = (0..self.costs.len() as u64).map(|shift| self.repeated_cost(shift, slope, extent)).collect();
        self.least = self.least.saturating_mul(times);
        self.lines = self.lines.saturating_mul(times);
        self.count = self.count.saturating_mul(times);
        self.bytes = self.bytes.saturating_mul(times);
        self.distinct_bytes = self.distinct_bytes.saturating_mul(if slope == 0 { 1 } else { times });
        let travel = i128::from(slope) * i128::from(extent - 1);
        self.span = (self.span.0.saturating_add(travel.min(0)), self.span.1.saturating_add(travel.max(0)));
    }

    fn add(&mut self, other: Self) {
        if self.costs.len() < other.costs.len() {
            self.costs = SmallVec::from_elem(self.costs[0], other.costs.len());
        }
        for (cost, more) in self.costs.iter_mut().zip(other.costs.iter().cycle()) {
            *cost = cost.saturating_add(*more);
        }
        self.least = self.least.saturating_add(other.least);
        self.lines = self.lines.saturating_add(other.lines);
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.distinct_bytes = self.distinct_bytes.saturating_add(other.distinct_bytes);
        self.span = (self.span.0.min(other.span.0), self.span.1.max(other.span.1));
    }
}

/// The counts of a whole launch, of one box of warps, or of one trip.
#[derive(Default)]
pub struct Page {
    /// Warps and threads, by site.
    pub counts: Vec<[u128; 2]>,
    touched: Vec<usize>,
    pub streams: FxHashMap<Stream, Requests>,
}

impl Page {
    /// Adds executions of the instruction at `site`.
    #[inline]
    pub fn count(&mut self, site: usize, warps: u128, threads: u128) {
        let counts = &mut self.counts[site];
        if counts[0] == 0 {
            self.touched.push(site);
        }
        *counts = [counts[0].saturating_add(warps), counts[1].saturating_add(threads)];
    }

    /// Adds requests to their stream's totals.
    pub fn request(&mut self, stream: Stream, requests: Requests) {
        match self.streams.get_mut(&stream) {
            Some(known) => known.add(requests),
            None => drop(self.streams.insert(stream, requests)),
        }
    }
}

/// A stack of pages, of which `page` is the one being written.
pub struct Ledger {
    pub page: Page,
    outer: Vec<Page>,
    spare: Vec<Page>,
}

impl Ledger {
    /// One blank page, for a module of so many instructions.
    pub fn new(sites: usize) -> Self {
        Self { page: Page { counts: vec![[0; 2]; sites], ..Page::default() }, outer: Vec::new(), spare: Vec::new() }
    }

    /// Starts a blank page, which lasts until the matching [`Self::close`].
    pub fn open(&mut self) {
        let blank = self.spare.pop().unwrap_or_else(|| Self::new(self.page.counts.len()).page);
        self.outer.push(std::mem::replace(&mut self.page, blank));
    }

    /// Multiplies the open page by the `extents` of the axes from `first_axis` on.
    pub fn close(&mut self, first_axis: usize, extents: &[u64]) {
        let Some(outer) = self.outer.pop() else { return };
        let mut inner = std::mem::replace(&mut self.page, outer);
        let times = extents.iter().fold(1_u128, |all, &extent| all.saturating_mul(extent.into()));
        for site in inner.touched.drain(..) {
            let [warps, threads] = std::mem::take(&mut inner.counts[site]).map(|count| count.saturating_mul(times));
            self.page.count(site, warps, threads);
        }
        for (mut stream, mut requests) in inner.streams.drain() {
            for (axis, &extent) in (first_axis..).zip(extents).filter(|(_, extent)| **extent > 1) {
                let slope = stream.slopes.iter().find(|(own, _)| *own == axis).map_or(0, |(_, slope)| *slope);
                requests.repeat(slope, extent);
            }
            stream.slopes.retain(|(axis, _)| *axis < first_axis);
            self.page.request(stream, requests);
        }
        self.spare.push(inner);
    }
}
