//! How much longer than a stream of reads the other kinds of access keep L2 and DRAM busy.

use crate::code::Kind;
use crate::l1::SECTOR_BYTES;
use serde::Deserialize;

/// Each is for a sector, against one of a stream that is read. A lone sector comes without the rest of its line.
///
/// The defaults are from the probes of an RTX 3090 (adammydla/KTT).
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slowdowns {
    /// In L2, a read of a lone sector.
    pub l2_lone_read: f64,
    /// A store to a whole line, and to a lone sector.
    pub l2_store: [f64; 2],
    /// Likewise.
    pub l2_atomic: [f64; 2],
    /// In DRAM, a read of a lone sector. An atomic takes two.
    pub dram_lone_read: f64,
    /// A store to one.
    pub dram_lone_store: f64,
    /// A store that fills only a part of each sector, so that the rest must be read.
    pub dram_partial_store: f64,
    /// In shared memory, an atomic against a load.
    pub shared_atomic: f64,
}

impl Default for Slowdowns {
    fn default() -> Self {
        Self {
            l2_lone_read: 1.0,
            l2_store: [1.375, 2.2],
            l2_atomic: [1.7, 2.72],
            dram_lone_read: 3.9,
            dram_lone_store: 3.9,
            dram_partial_store: 1.0,
            shared_atomic: 2.0,
        }
    }
}

impl Slowdowns {
    pub(crate) fn all(&self) -> Vec<f64> {
        let single = [self.l2_lone_read, self.dram_lone_read, self.dram_lone_store, self.dram_partial_store];
        [&single[..], &self.l2_store, &self.l2_atomic, &[self.shared_atomic]].concat()
    }

    /// The bytes of a stream that would keep L2 as busy as so many `bytes` in so many `lines`.
    pub(crate) fn l2_bytes(&self, kind: Kind, bytes: f64, lines: f64) -> f64 {
        let [whole, lone] = match kind {
            Kind::Store => self.l2_store,
            Kind::Atomic => self.l2_atomic,
            _ => [1.0, self.l2_lone_read],
        };
        // A line's address takes the same time whether one of its four sectors moves or all.
        let of_address = (lone - whole) * 4.0 / 3.0;
        (lone - of_address) * bytes + of_address * lines * SECTOR_BYTES
    }

    /// The same for DRAM, where some of the `bytes` are in lone sectors, and some in partial ones.
    pub(crate) fn dram_bytes(&self, kind: Kind, bytes: f64, lone_bytes: f64, partial_bytes: f64) -> f64 {
        let lone = if kind == Kind::Store { self.dram_lone_store } else { self.dram_lone_read };
        bytes + (lone - 1.0) * lone_bytes + (self.dram_partial_store - 1.0) * partial_bytes
    }
}
