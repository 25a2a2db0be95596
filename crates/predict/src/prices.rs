//! What a table says that an instruction, and a byte at each level, costs.

use crate::index::{Index, Listing, Match};
use picojoule_ptx::{UNKNOWN_CLASS, class_of};
use picojoule_types::{Estimate, MemoryLevel, Row, Table, median, published};
use std::collections::{BTreeMap, HashMap};

/// As shares of the cost: how far off a similar row may be, and a guess that is not even that.
const NEAREST_DOUBT: f64 = 0.5;
const GUESS_DOUBT: f64 = 1.0;
const WORD_BYTES: f64 = 4.0;

/// A cost, and half of its interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub value: f64,
    pub doubt: f64,
}

impl Cost {
    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, doubt: self.doubt * factor }
    }

    /// Doubts add up whole, since rows share companions and a fit.
    pub fn plus(self, other: Self) -> Self {
        Self { value: self.value + other.value, doubt: self.doubt + other.doubt }
    }
}

impl From<Estimate> for Cost {
    fn from(estimate: Estimate) -> Self {
        Self { value: estimate.value.max(0.0), doubt: estimate.half_width() }
    }
}

#[derive(Clone, Copy)]
pub struct Price<'t> {
    pub kind: Match,
    pub row: Option<&'t Row>,
    /// For one thread of a full warp.
    pub pj: Cost,
}

pub struct Prices<'t> {
    pub table: &'t Table,
    rows: HashMap<&'t str, &'t Row>,
    by_level: BTreeMap<Option<MemoryLevel>, Index>,
    /// For an instruction that has no row of its class.
    median_pj: f64,
    /// Of the rows that have one.
    pub lane_share: Option<f64>,
}

pub fn is_store(opcode: &str) -> bool {
    ["st", "atom", "red", "sust", "sured"].iter().any(|stem| opcode.starts_with(stem)) || opcode.contains(".store")
}

/// The level whose rows price an access that goes to `first`. Stores, and loads that ask to, pass L1 by.
pub fn paid_level(opcode: &str, first: MemoryLevel) -> MemoryLevel {
    let passes = |word: &str| ["cg", "cv", "volatile", "relaxed", "acquire", "bulk"].contains(&word);
    if first == MemoryLevel::L1 && (is_store(opcode) || opcode.split('.').any(passes)) {
        MemoryLevel::L2
    } else {
        first
    }
}

/// The level whose rows stand in for those of `level`.
pub fn same_memory(level: MemoryLevel) -> MemoryLevel {
    match level {
        MemoryLevel::Local => MemoryLevel::L1,
        MemoryLevel::Constant => MemoryLevel::Shared,
        _ => level,
    }
}

impl<'t> Prices<'t> {
    pub fn new(table: &'t Table) -> Self {
        let index =
            |level| (level, Index::new(table.rows.iter().filter(|row| row.level == level).filter_map(Listing::of)));
        let levels: std::collections::BTreeSet<_> = table.rows.iter().map(|row| row.level).collect();
        let is_plain =
            |row: &&Row| row.level.is_none() && ![UNKNOWN_CLASS, "tensor", "fp64"].contains(&class_of(&row.opcode));
        let plain = table.rows.iter().filter(is_plain).filter(|row| row.variant_of.is_none());
        Self {
            table,
            rows: table.rows.iter().map(|row| (row.id.as_str(), row)).collect(),
            by_level: levels.into_iter().map(index).collect(),
            median_pj: median(plain.filter_map(|row| row.energy_pj)).unwrap_or(published::INSTRUCTION_PJ),
            lane_share: median(table.rows.iter().filter_map(|row| row.lane_share)),
        }
    }

    /// An access is priced by a row of the level that it goes to first, or else at what that level's bytes cost.
    pub fn of(&self, opcode: &str, level: Option<MemoryLevel>) -> Price<'t> {
        use MemoryLevel::*;
        let level = level.map(|level| paid_level(opcode, level));
        let levels = match level {
            Some(Local) => vec![level, Some(L1)],
            Some(Constant) => vec![level, Some(Shared)],
            _ => vec![level],
        };
        let found = levels.iter().filter_map(|level| Some(self.by_level.get(level)?.find(opcode)));
        let (kind, id) = found.min_by_key(|(kind, _)| (*kind).max(Match::Free)).unwrap_or((Match::None, None));
        let row = id.and_then(|id| self.rows.get(id).copied());
        let pj = match (kind, row.and_then(Row::energy).map(Cost::from)) {
            (Match::Nearest, Some(cost)) => Cost { doubt: cost.doubt + NEAREST_DOUBT * cost.value, ..cost },
            (_, Some(cost)) => cost,
            (Match::Free, None) => Cost::default(),
            (_, None) => {
                let word_pj = level.map(|level| WORD_BYTES * self.byte(level, is_store(opcode)).value);
                let value = word_pj.or(row.and_then(|row| row.stand_in_pj)).unwrap_or(self.median_pj);
                Cost { value, doubt: GUESS_DOUBT * value }
            }
        };
        let has_figure = kind == Match::Free || row.is_some_and(|row| row.energy().is_some());
        Price { kind: if has_figure { kind } else { Match::None }, row: row.filter(|_| has_figure), pj }
    }

    pub fn measured_byte(&self, level: MemoryLevel, is_stored: bool) -> Option<Cost> {
        let own = self.table.levels.iter().find(|each| each.level == level)?;
        let (load, store) = (own.load_pj_per_byte, own.store_pj_per_byte);
        (if is_stored { store.or(load) } else { load.or(store) }).map(Cost::from)
    }

    /// With every level that it passes through.
    pub fn byte(&self, level: MemoryLevel, is_stored: bool) -> Cost {
        let measured =
            self.measured_byte(level, is_stored).or_else(|| self.measured_byte(same_memory(level), is_stored));
        measured.unwrap_or_else(|| {
            // No byte costs more than one from further away.
            let further = [MemoryLevel::L2, MemoryLevel::Dram].into_iter().filter(|other| *other > level);
            let measured = further.filter_map(|other| self.measured_byte(other, is_stored));
            let value = measured.map(|cost| cost.value).fold(published::pj_per_byte(level), f64::min);
            Cost { value, doubt: GUESS_DOUBT * value }
        })
    }

    /// What `level` adds to the one before it.
    pub fn step(&self, before: MemoryLevel, level: MemoryLevel, is_stored: bool) -> Cost {
        let (near, far) = (self.byte(before, is_stored), self.byte(level, is_stored));
        Cost { value: (far.value - near.value).max(0.0), doubt: far.doubt.hypot(near.doubt) }
    }
}
