//! The energy of each operation's instructions and bytes, in joules.

use crate::code::{Kind, Op};
use crate::events::is_stored;
use crate::prices::{Cost, Price, Prices, paid_level};
use crate::time::Timing;
use crate::traffic::Totals;
use crate::work::multiply_adds;
use picojoule_types::MemoryLevel::{self, Dram, L1, L2, Local};
use picojoule_types::{Row, WARP_SIZE, published};
use std::collections::BTreeMap;

pub const JOULES_PER_PJ: f64 = 1e-12;
const LINE_BYTES: f64 = 128.0;
/// These three are from an RTX 3090. What is left of a row's cost where few bits change, as in an address...
pub const BOOKKEEPING_SHARE: f64 = 0.6;
/// ...what an instruction that only steers costs beside that...
pub const CONTROL_SHARE: f64 = 0.28;
/// ...and the share of a cost that goes with the lanes that take part.
pub const USUAL_LANE_SHARE: f64 = 0.69;

/// The row that prices the instructions which ptxas adds.
pub const HELPER: &str = "add.s32";
/// What a branch without a row of its own costs, as a share of that row.
pub const BRANCH_SHARE: f64 = BOOKKEEPING_SHARE * CONTROL_SHARE;

#[derive(Clone, Default)]
pub struct Spent<'t> {
    /// Of the instruction, which for an access takes in its first level.
    pub own: Cost,
    pub helpers: Cost,
    pub spills: Cost,
    pub l2: Cost,
    pub dram: Cost,
    /// The opcode that was looked up. `None` if it is removed, or never executed.
    pub priced: Option<(String, Price<'t>)>,
}

impl Spent<'_> {
    pub fn total(&self) -> Cost {
        self.on_chip().plus(self.dram)
    }

    /// What follows the chip's voltage.
    pub fn on_chip(&self) -> Cost {
        self.own.plus(self.helpers).plus(self.spills).plus(self.l2)
    }

    pub fn scale(&mut self, on_chip: f64, in_dram: f64) {
        for cost in [&mut self.own, &mut self.helpers, &mut self.spills, &mut self.l2] {
            *cost = cost.times(on_chip);
        }
        self.dram = self.dram.times(in_dram);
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

/// Threads' instructions at full cost. Lanes that sit out save only their share, and addresses cost less than data.
pub fn weighted_threads(op: &Op, lane_share: Option<f64>) -> f64 {
    let whole = op.warps * f64::from(WARP_SIZE);
    let share = if op.kind == Kind::Branch { 0.0 } else { lane_share.unwrap_or(USUAL_LANE_SHARE).clamp(0.0, 1.0) };
    (whole - share * (whole - op.threads)) * op.own_share * if op.is_bookkeeping { BOOKKEEPING_SHARE } else { 1.0 }
}

/// The instructions that go with an operation, as so many threads' of [`HELPER`].
pub fn helper_threads(op: &Op) -> f64 {
    (op.helpers + CONTROL_SHARE * op.controls) * BOOKKEEPING_SHARE * op.warps * f64::from(WARP_SIZE)
}

fn access<'t>(op: &Op, totals: &Totals, level: MemoryLevel, price: &Price, prices: &Prices) -> Spent<'t> {
    let events = &prices.events;
    let row_words = price.row.and_then(lane_bytes).map_or(1.0, |bytes| (bytes / 4.0).max(1.0));
    let mut own_pj = price.pj;
    let mut l2_pj_per_byte = prices.step(L1, L2, is_stored(op));
    let mut l2_bytes = events.l2_bytes(op, totals);
    if level == L2 {
        // Its row holds both levels.
        let l1_share = (prices.byte(L1, false).value * 4.0 * row_words / price.pj.value).min(1.0);
        own_pj = price.pj.times(l1_share);
        l2_pj_per_byte = price.pj.times((1.0 - l1_share) / (4.0 * row_words));
    }
    if op.kind == Kind::Atomic && level == L2 {
        l2_bytes = l2_bytes.max(4.0 * totals.lane_words * op.threads);
    }
    Spent {
        own: own_pj.times(f64::from(WARP_SIZE) * events.plain_requests(op, totals, row_words)),
        l2: l2_pj_per_byte.times(l2_bytes),
        dram: prices.step(L2, Dram, is_stored(op)).times(events.dram_bytes(op, totals)),
        ..Spent::default()
    }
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
    let spill_pj = prices.of("ld.local.b32", Some(Local)).pj.times(WARP_SIZE.into());
    let helper_pj = prices.of(HELPER, None).pj;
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
        if op.kind == Kind::Branch && !price.kind.is_covered() {
            price = Price { pj: helper_pj.times(BRANCH_SHARE), row: None, ..price };
        }
        let lane_share = price.row.and_then(|row| row.lane_share).or(prices.lane_share);
        let mut spent = match totals.level {
            Some(first) => access(op, totals, paid_level(&opcode, first), &price, prices),
            None if op.kind.is_access() => Spent::default(),
            None => Spent { own: price.pj.times(weighted_threads(op, lane_share)), ..Spent::default() },
        };
        spent.helpers = helper_pj.times(helper_threads(op));
        // With the step below, a stored line then costs what a store to L2 does.
        let [stores, loads] = op.spills.map(|each| op.warps * each);
        spent.spills = spill_pj.times(loads).plus(prices.byte(L1, true).times(stores * LINE_BYTES));
        for (lines, is_stored) in timing.memory.spilled_lines(op).into_iter().zip([true, false]) {
            spent.l2 = spent.l2.plus(prices.step(L1, L2, is_stored).times(lines * LINE_BYTES));
        }
        spent.dram = spent.dram.plus(prices.step(L2, Dram, false).times(timing.memory.spilled_dram_bytes(op)));
        spent.scale(JOULES_PER_PJ, JOULES_PER_PJ);
        // An access that no thread makes has no level to look a row up by, and costs nothing.
        let is_never_made = op.kind.is_access() && totals.level.is_none();
        all.push(Spent { priced: if is_never_made { None } else { Some((opcode, price)) }, ..spent });
    }
    all
}
