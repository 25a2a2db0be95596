//! What an access weighs against the plain one that a row measures, by the events that it is made of.
//!
//! Rows give the size of each cost. The events only share it out, so those of an RTX 3090 (adammydla/KTT) serve
//! wherever a table has not measured its own.

use crate::code::{Kind, Op};
use crate::l1::SECTOR_BYTES;
use crate::profile::fetches_single_sectors;
use crate::traffic::Totals;
use picojoule_types::{MemoryLevel, Table};

/// An event of a table is used if its interval is no wider than this share of it.
const WIDEST_SHARE: f64 = 0.5;
/// What a store to a part of a sector costs DRAM on top: 0.47 on an H100, and 0.63 on an RTX 3090.
const PARTIAL_SHARE: f64 = 0.5;

/// For a warp, in any unit that all three share.
#[derive(Clone, Copy)]
struct Parts {
    request: f64,
    /// A wavefront in shared memory, and a sector elsewhere.
    each: f64,
    replay: f64,
}

impl Parts {
    fn plain_requests(self, [requests, wavefronts, replays]: [f64; 3], row_words: f64) -> f64 {
        (self.request * requests + self.each * wavefronts + self.replay * replays)
            / (self.request + self.each * row_words)
    }
}

/// Of loads, and then of stores.
#[derive(Clone, Copy)]
pub struct Events {
    shared: [Parts; 2],
    l1: Parts,
    /// A request is for one line.
    l2: [Parts; 2],
    /// How much more DRAM takes for a lone sector than for one of a stream.
    lone_share: [f64; 2],
}

const SHARED_ATOMIC: Parts = Parts { request: 227.0, each: 715.0, replay: 715.0 };

impl Default for Events {
    fn default() -> Self {
        let parts = |request, each, replay| Parts { request, each, replay };
        Self {
            shared: [parts(227.0, 485.0, 91.0), parts(227.0, 413.0, 199.0)],
            l1: parts(850.0, 74.0, 0.0),
            l2: [parts(645.0, 793.0, 0.0), parts(1027.0, 758.0, 0.0)],
            lone_share: [0.8, 1.4],
        }
    }
}

pub fn is_stored(op: &Op) -> bool {
    matches!(op.kind, Kind::Store | Kind::Atomic)
}

impl Events {
    pub fn of(table: &Table) -> Self {
        let pj = |name: String| {
            let energy = table.events.iter().find(|event| event.name == name)?.energy_pj;
            Some(energy.value).filter(|pj| energy.half_width() < WIDEST_SHARE * pj)
        };
        let mut events = Self::default();
        if table.device.as_ref().is_some_and(|device| !fetches_single_sectors(device.arch)) {
            // A lone read then brings its neighbour too, and costs no less than a lone store.
            events.lone_share[0] = events.lone_share[1];
        }
        for (at, way) in ["load", "store"].into_iter().enumerate() {
            let shared = &mut events.shared[at];
            if let Some(each) = pj(format!("shared-{way}-wavefront")) {
                let own = |event: &str| Some(pj(format!("shared-{way}-{event}"))? / each * shared.each);
                [shared.request, shared.replay] =
                    [own("request").unwrap_or(shared.request), own("replay").unwrap_or(shared.replay)];
            }
            if let Some((lone, usual)) = pj(format!("dram-{way}-lone-sector")).zip(pj(format!("dram-{way}-sector"))) {
                events.lone_share[at] = (lone / usual - 1.0).max(0.0);
            }
        }
        events
    }

    /// How many plain requests to L1, of `row_words` for each lane, would cost as much.
    pub fn plain_l1_requests(&self, requests: f64, sectors: f64, row_words: f64) -> f64 {
        let Parts { request, each, .. } = self.l1;
        (request * requests + each * sectors) / (request + each * 4.0 * row_words)
    }

    /// The same for shared memory, from its requests, needed wavefronts and replays.
    pub fn plain_shared_requests(&self, is_stored: bool, counts: [f64; 3], row_words: f64) -> f64 {
        self.shared[usize::from(is_stored)].plain_requests(counts, row_words)
    }

    /// The same for an access at its first level.
    pub fn plain_requests(&self, op: &Op, totals: &Totals, row_words: f64) -> f64 {
        if matches!(totals.level, Some(MemoryLevel::L1 | MemoryLevel::Local)) {
            return self.plain_l1_requests(totals.requests, totals.sectors, row_words);
        }
        // An atomic's row already holds its read and its write.
        let parts = if op.kind == Kind::Atomic { SHARED_ATOMIC } else { self.shared[usize::from(is_stored(op))] };
        let replays = (totals.wavefronts - totals.needed_wavefronts).max(0.0);
        parts.plain_requests([totals.requests, totals.needed_wavefronts, replays], row_words)
    }

    /// How many bytes of whole lines would cost as much in L2 as `bytes` in so many `lines`.
    pub fn whole_line_bytes(&self, is_stored: bool, bytes: f64, lines: f64) -> f64 {
        let Parts { request, each, .. } = self.l2[usize::from(is_stored)];
        (each * bytes + request * lines * SECTOR_BYTES) / (each + request / 4.0)
    }

    /// The same for an access.
    pub fn l2_bytes(&self, op: &Op, totals: &Totals) -> f64 {
        self.whole_line_bytes(is_stored(op), totals.l2_bytes, totals.l2_lines)
    }

    /// How many bytes of a stream would cost as much in DRAM as `bytes`, of which some are in lone sectors.
    pub fn stream_bytes(&self, is_stored: bool, bytes: f64, lone_bytes: f64) -> f64 {
        bytes + self.lone_share[usize::from(is_stored)] * lone_bytes
    }

    /// The same for an access.
    pub fn dram_bytes(&self, op: &Op, totals: &Totals) -> f64 {
        self.stream_bytes(is_stored(op), totals.dram_bytes, totals.lone_bytes) + PARTIAL_SHARE * totals.partial_bytes
    }
}
