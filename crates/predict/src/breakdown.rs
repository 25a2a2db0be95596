//! Shares a launch's time and energy out by class, level of memory, loop and line.

use crate::code::Op;
use crate::energy::{Spent, opcode};
use crate::time::Timing;
use picojoule_ptx::{Module, class_of};
use picojoule_types::MemoryLevel::{self, Dram, L2, Local};
use picojoule_types::prediction::{LevelPart, Part, Uncovered};
use std::collections::BTreeMap;

pub struct Breakdown<'a> {
    pub module: &'a Module,
    pub timing: &'a Timing<'a>,
    /// By operation, if there is a table.
    pub spent: Option<&'a [Spent<'a>]>,
    pub time_s: f64,
}

impl Breakdown<'_> {
    fn place(&self, op: &Op) -> String {
        self.module.source_of(op.instruction).unwrap_or_else(|| format!("PTX line {}", op.instruction.position.line))
    }

    /// The dearest first.
    fn parts(&self, name: impl Fn(&Op) -> String) -> Vec<Part> {
        let mut parts: BTreeMap<String, Part> = BTreeMap::new();
        for (at, op) in self.timing.code.ops.iter().enumerate().filter(|(_, op)| op.warps > 0.0 && !op.is_removed) {
            let part = parts.entry(name(op)).or_default();
            part.warp_instructions += op.warps * op.issued();
            part.time_s += self.timing.op_shares[at] * self.time_s;
            if let Some(spent) = self.spent {
                *part.energy_j.get_or_insert(0.0) += spent[at].total().value;
            }
        }
        let mut parts: Vec<Part> = parts.into_iter().map(|(name, part)| Part { name, ..part }).collect();
        parts.sort_by(|a, b| b.energy_j.unwrap_or(b.time_s).total_cmp(&a.energy_j.unwrap_or(a.time_s)));
        parts
    }

    pub fn by_class(&self) -> Vec<Part> {
        self.parts(|op| class_of(&op.instruction.opcode).into())
    }

    pub fn by_opcode(&self) -> Vec<Part> {
        self.parts(opcode)
    }

    /// Each is named by its line's number.
    pub fn by_ptx_line(&self) -> Vec<Part> {
        self.parts(|op| op.instruction.position.line.to_string())
    }

    pub fn by_line(&self) -> Vec<Part> {
        self.parts(|op| self.place(op))
    }

    fn loop_name(&self, op: &Op) -> String {
        let Some(id) = op.within else { return "outside loops".into() };
        let code = &self.timing.code;
        let head = code.ops[code.loops[id].head].instruction;
        let source = self.module.source_of(head).map(|place| format!(" ({place})")).unwrap_or_default();
        format!("loop at PTX line {}{source}", head.position.line)
    }

    /// Each without the loops inside it.
    pub fn by_loop(&self) -> Vec<Part> {
        self.parts(|op| self.loop_name(op))
    }

    pub fn by_level(&self) -> Vec<LevelPart> {
        let memory = &self.timing.memory;
        let mut levels: BTreeMap<MemoryLevel, LevelPart> = BTreeMap::new();
        for (at, (op, totals)) in self.timing.code.ops.iter().zip(&memory.totals).enumerate() {
            let spent = self.spent.map(|spent| spent[at].clone()).unwrap_or_default();
            let spill_bytes = 4.0 * op.threads * op.spill_accesses();
            let first = totals.level.map(|level| (level, totals.first_level_bytes(), spent.own));
            let others = [
                (Local, spill_bytes, spent.spills),
                (L2, totals.l2_bytes + 128.0 * memory.spilled_lines(op).iter().sum::<f64>(), spent.l2),
                (Dram, totals.dram_bytes + memory.spilled_dram_bytes(op), spent.dram),
            ];
            for (level, bytes, cost) in first.into_iter().chain(others).filter(|(_, bytes, _)| *bytes > 0.0) {
                let part = levels.entry(level).or_insert(LevelPart { level, bytes: 0.0, energy_j: None });
                part.bytes += bytes;
                if self.spent.is_some() {
                    *part.energy_j.get_or_insert(0.0) += cost.value;
                }
            }
        }
        levels.into_values().collect()
    }

    /// The most executed first.
    pub fn uncovered(&self) -> Vec<Uncovered> {
        let code = &self.timing.code;
        let all = code.warp_instructions();
        let mut shares = BTreeMap::new();
        for (op, spent) in code.ops.iter().zip(self.spent.unwrap_or_default()) {
            if let Some((opcode, price)) = &spent.priced
                && !price.kind.is_covered()
            {
                let row = price.row.map(|row| row.id.clone());
                *shares.entry((opcode.clone(), row)).or_insert(0.0) += op.warps / all;
            }
        }
        let mut found: Vec<_> =
            shares.into_iter().map(|((opcode, row), share)| Uncovered { opcode, row, share }).collect();
        found.sort_by(|a, b| b.share.total_cmp(&a.share));
        found
    }
}
