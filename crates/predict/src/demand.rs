//! What a launch uses of each cost. It is `energy.rs` turned round, so that a table can be fitted to launches.

use crate::code::Kind;
use crate::energy::{BRANCH_SHARE, HELPER, helper_threads, opcode, weighted_threads};
use crate::events::{Events, is_stored};
use crate::prices::same_memory;
use crate::time::Timing;
use crate::work::multiply_adds;
use picojoule_ptx::class_of;
use picojoule_types::MemoryLevel::{self, Dram, L1, L2};
use picojoule_types::import::Pooling;
use picojoule_types::{WARP_SIZE, published};
use std::collections::BTreeMap;

const WORD_BYTES: f64 = 4.0;

/// Something that a launch pays for by the piece.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Charge {
    /// One thread's, by its opcode.
    Instruction(String),
    /// Four bytes of traffic, with every level on their way.
    Word {
        /// The one that serves them.
        level: MemoryLevel,
        /// They are written, and not read.
        is_stored: bool,
    },
}

/// What one launch uses.
pub struct Demand {
    /// How many SMs issue, on average.
    pub busy_sms: f64,
    /// It spills registers, and no machine code says where, or they outgrow L2.
    pub spills: bool,
    /// How many of each the whole launch has, and what its cost may be pooled with. A count of words lies below zero
    /// where sectors bring more than is asked for.
    pub counts: BTreeMap<Charge, (f64, Pooling)>,
    dram_bytes: f64,
}

fn instruction_pooling(opcode: &str, machine_instructions: f64) -> Pooling {
    if let Some(size) = multiply_adds(opcode) {
        let usual_pj = published::TENSOR_PJ * size / f64::from(WARP_SIZE);
        return Pooling { kinds: vec!["matrix products".into()], size, usual_pj };
    }
    let class = class_of(opcode);
    let each_pj = if opcode.contains("f64") { published::FP64_FMA_PJ } else { published::INSTRUCTION_PJ };
    let usual_pj = each_pj * machine_instructions.max(1.0);
    // A pool has one cost, so a dear instruction stays out of those of plain ones.
    let is_plain = usual_pj <= 2.0 * published::INSTRUCTION_PJ;
    let kinds = if is_plain { vec![class.into(), "plain".into()] } else { vec![format!("dear {class}")] };
    Pooling { kinds, size: 1.0, usual_pj }
}

impl Demand {
    /// The reads of DRAM that stand for its being awake, if the launch takes `time_s`.
    pub fn awake_words_per_s(&self, profile: &crate::DeviceProfile, time_s: f64) -> f64 {
        crate::total::awake_bytes_per_s(profile, self.dram_bytes / time_s) / WORD_BYTES
    }

    fn add_words(&mut self, level: MemoryLevel, is_stored: bool, words: f64) {
        let usual_pj = WORD_BYTES * published::pj_per_byte(level);
        let pooling = Pooling { kinds: vec![level.to_string()], size: 1.0, usual_pj };
        self.counts.entry(Charge::Word { level, is_stored }).or_insert((0.0, pooling)).0 += words;
    }

    /// A word from further away pays that level's cost in place of the nearer one's.
    fn pass_on(&mut self, from: MemoryLevel, to: MemoryLevel, is_stored: bool, words: f64) {
        self.add_words(from, is_stored && from != L1, -words);
        self.add_words(to, is_stored, words);
    }

    fn add_instructions(&mut self, opcode: String, threads: f64, machine_instructions: f64) {
        let pooling = instruction_pooling(&opcode, machine_instructions);
        self.counts.entry(Charge::Instruction(opcode)).or_insert((0.0, pooling)).0 += threads;
    }

    pub(crate) fn new(timing: &Timing) -> Self {
        let is_guessed = !timing.has_machine_code || timing.memory.local_dram_share > 0.0;
        let spills = timing.residency.spill_bytes > 0 && is_guessed;
        let dram_bytes = timing.memory.totals.iter().map(|totals| totals.dram_bytes).sum();
        let mut demand = Self { busy_sms: timing.busy_sms, spills, counts: BTreeMap::new(), dram_bytes };
        let events = Events::default();
        let lanes = f64::from(WARP_SIZE);
        for (op, totals) in timing.code.ops.iter().zip(&timing.memory.totals) {
            if op.is_removed || op.warps == 0.0 {
                continue;
            }
            demand.add_instructions(HELPER.into(), helper_threads(op), 1.0);
            demand.add_words(L1, false, lanes * op.warps * op.spill_accesses());
            for (lines, is_stored) in timing.memory.spilled_lines(op).into_iter().zip([true, false]) {
                demand.pass_on(L1, L2, is_stored, lanes * lines);
            }
            demand.pass_on(L2, Dram, false, timing.memory.spilled_dram_bytes(op) / WORD_BYTES);
            let opcode = opcode(op);
            let Some(level) = totals.level.map(same_memory) else {
                if op.kind == Kind::Branch {
                    // As a prediction prices one that has no row.
                    demand.add_instructions(HELPER.into(), BRANCH_SHARE * weighted_threads(op, None), 1.0);
                } else if !op.kind.is_access() {
                    let own_instructions = op.work.instructions - op.helpers - op.controls;
                    demand.add_instructions(opcode, weighted_threads(op, None), own_instructions);
                }
                continue;
            };
            let is_stored = is_stored(op);
            // The rows that come of these counts are of one word for each lane.
            let words = lanes * events.plain_requests(op, totals, 1.0);
            demand.add_words(level, is_stored && level != L1, words);
            demand.pass_on(L1, L2, is_stored, events.l2_bytes(op, totals) / WORD_BYTES);
            demand.pass_on(L2, Dram, is_stored, events.dram_bytes(op, totals) / WORD_BYTES);
        }
        // What passes straight through a level leaves only rounding there.
        let largest = demand.counts.values().map(|(count, _)| count.abs()).fold(0.0, f64::max);
        demand.counts.retain(|_, (count, _)| count.abs() > 1e-9 * largest);
        demand
    }
}
