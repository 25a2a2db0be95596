//! The energy of each operation's instructions and bytes, in joules.

use crate::code::{Kind, Op};
use crate::prices::{Cost, Price, Prices, paid_level};
use crate::time::Timing;
use crate::traffic::Totals;
use crate::work::multiply_adds;
use picojoule_types::MemoryLevel::{self, Dram, L1, L2, Local};
use picojoule_types::{Row, WARP_SIZE, published};
use std::collections::BTreeMap;

const JOULES_PER_PJ: f64 = 1e-12;
const SPILLS: [&str; 2] = ["st.local.b32", "ld.local.b32"];

#[derive(Clone, Default)]
pub struct Spent<'t> {
    /// Of the instruction, which for an access takes in its first level.
    pub own: Cost,
    pub spills: Cost,
    pub l2: Cost,
    pub dram: Cost,
    /// The opcode that was looked up. `None` if it is removed, or never executed.
    pub priced: Option<(String, Price<'t>)>,
}

impl Spent<'_> {
    pub fn total(&self) -> Cost {
        self.own.plus(self.spills).plus(self.l2).plus(self.dram)
    }
}

pub fn opcode(op: &Op) -> String {
    match (op.widened_bytes, &op.fused_opcode) {
        (Some(bytes), _) => format!("ld.shared.v{}.b32", bytes / 4),
        (_, Some(fused)) => fused.clone(),
        _ => op.instruction.opcode.clone(),
    }
}

fn lane_bytes(row: &Row) -> Option<f64> {
    Some(row.energy_pj? / row.energy_pj_per_byte?).filter(|bytes| bytes.is_finite() && *bytes > 0.0)
}

/// Threads' instructions at full cost. Lanes that sit out save only their share.
fn weighted_threads(op: &Op, price: &Price, prices: &Prices) -> f64 {
    let whole = op.warps * f64::from(WARP_SIZE);
    let share = price.row.and_then(|row| row.lane_share).or(prices.lane_share).unwrap_or(1.0).clamp(0.0, 1.0);
    if op.kind == Kind::Branch {
        return whole;
    }
    whole - share * (whole - op.threads)
}

/// The words that an access moves, each for one lane, at the level that it is paid at.
pub fn paid_words(op: &Op, totals: &Totals, level: MemoryLevel) -> f64 {
    if level == L2 {
        return op.threads * totals.plain_wavefronts / op.warps;
    }
    // An atomic's row already holds its read and its write.
    let passes = if op.kind == Kind::Atomic { 2.0 } else { 1.0 };
    f64::from(WARP_SIZE) * totals.wavefronts / passes
}

fn access<'t>(op: &Op, totals: &Totals, level: MemoryLevel, price: &Price, prices: &Prices) -> Spent<'t> {
    let is_stored = matches!(op.kind, Kind::Store | Kind::Atomic);
    let row_words = price.row.and_then(lane_bytes).map_or(1.0, |bytes| (bytes / 4.0).max(1.0));
    let words = paid_words(op, totals, level);
    let l2 = match level {
        // The row has paid for one pass of its own bytes through L2.
        L2 => prices.byte(L2, is_stored).times((totals.l2_bytes - 4.0 * words).max(0.0)),
        _ => prices.step(L1, L2, is_stored).times(totals.l2_bytes),
    };
    let dram = prices.step(L2, Dram, is_stored).times(totals.dram_bytes);
    Spent { own: price.pj.times(words / row_words), l2, dram, ..Spent::default() }
}

/// A product without a row costs what a similar one does for each multiply-add, or else a published figure.
fn tensor_pj(op: &Op, price: &Price) -> Option<Cost> {
    if price.kind.is_covered() {
        return None;
    }
    let own = multiply_adds(&op.instruction.opcode)?;
    if let Some(theirs) = price.row.and_then(|row| multiply_adds(&row.opcode)) {
        return Some(price.pj.times(own / theirs));
    }
    let published_pj = published::TENSOR_PJ * own / f64::from(WARP_SIZE);
    Some(Cost { value: published_pj, doubt: published_pj })
}

/// By operation.
pub fn spent<'t>(timing: &Timing, prices: &Prices<'t>) -> Vec<Spent<'t>> {
    let missed_pj = prices.step(L1, L2, false).times(4.0 * timing.memory.local_miss_share);
    let [store_pj, load_pj] = SPILLS.map(|opcode| prices.of(opcode, Some(Local)).pj.plus(missed_pj));
    let mut known: BTreeMap<(String, Option<MemoryLevel>), Price> = BTreeMap::new();
    let mut all = Vec::with_capacity(timing.code.ops.len());
    for (op, totals) in timing.code.ops.iter().zip(&timing.memory.totals) {
        if op.is_removed || op.warps == 0.0 {
            all.push(Spent::default());
            continue;
        }
        let opcode = opcode(op);
        let mut price =
            *known.entry((opcode.clone(), totals.level)).or_insert_with(|| prices.of(&opcode, totals.level));
        price.pj = tensor_pj(op, &price).unwrap_or(price.pj);
        let pj = match totals.level {
            Some(first) => access(op, totals, paid_level(&opcode, first), &price, prices),
            None => Spent { own: price.pj.times(weighted_threads(op, &price, prices)), ..Spent::default() },
        };
        let spills_pj = store_pj.times(op.spills[0]).plus(load_pj.times(op.spills[1])).times(op.threads);
        // An access that no thread makes has no level to look a row up by, and costs nothing.
        let is_never_made = op.kind.is_access() && totals.level.is_none();
        all.push(Spent {
            own: pj.own.times(JOULES_PER_PJ),
            spills: spills_pj.times(JOULES_PER_PJ),
            l2: pj.l2.times(JOULES_PER_PJ),
            dram: pj.dram.times(JOULES_PER_PJ),
            priced: if is_never_made { None } else { Some((opcode, price)) },
        });
    }
    all
}
