//! Tests of data for extreme values, such as guard the slow paths of `sinf` and `exp`, find ordinary ones.
//! Two reals are not equal, and what a loop waits for has come.

use crate::code::only_writer;
use picojoule_ptx::{Assumption, Block, Counts, Flow, Guess, Instruction, Operand, Override};
use std::collections::BTreeMap;

/// No magnitude in this range counts as extreme.
const ORDINARY: std::ops::Range<f64> = 1e-20..1e5;
/// The exponents of infinity, as integers.
const INFINITIES: [i64; 2] = [0x7F80_0000, 0x7FF0_0000];

fn literal(text: &str) -> Option<f64> {
    match text.to_lowercase().split_at_checked(2)? {
        ("0f", digits) => Some(f32::from_bits(u32::from_str_radix(digits, 16).ok()?).into()),
        ("0d", digits) => Some(f64::from_bits(u64::from_str_radix(digits, 16).ok()?)),
        _ => text.parse().ok(),
    }
}

/// What a `setp` finds of a value near 1, if it compares that with an extreme one.
fn outcome(test: &Instruction) -> Option<bool> {
    let ("setp", [Operand::Name(_), _, limit]) = (test.stem(), &test.operands[..]) else { return None };
    let limit = match limit {
        Operand::Float(text) => literal(text).filter(|limit| *limit != 0.0 && !ORDINARY.contains(&limit.abs())),
        Operand::Integer(bits) if INFINITIES.contains(bits) => Some(f64::INFINITY),
        _ => None,
    };
    match test.modifiers().next()?.trim_end_matches('u') {
        "nan" => Some(false),
        "num" => Some(true),
        "eq" | "ne" if test.has_modifier("f32") || test.has_modifier("f64") => Some(test.opcode.starts_with("setp.ne")),
        "eq" => limit.map(|_| false),
        "ne" => limit.map(|_| true),
        "lt" | "le" => limit.map(|limit| limit > 1.0),
        "gt" | "ge" => limit.map(|limit| limit < 1.0),
        _ => None,
    }
}

/// Whether an instruction's guard holds for ordinary values, if it tests for extreme ones.
fn holds(counts: &Counts, guarded: &Instruction) -> Option<bool> {
    let guard = guarded.guard.as_ref()?;
    let function = counts.executions.iter().find(|each| std::ptr::eq(each.instruction, guarded))?.function;
    let test = only_writer(function, &guard.predicate)?;
    Some(outcome(test)? != guard.negated)
}

/// Whether it reads what another thread is to write: a barrier, a flag or a lock.
fn is_poll(origin: &Instruction) -> bool {
    let is_ordered = ["volatile", "acquire", "relaxed", "cv"].into_iter().any(|word| origin.has_modifier(word));
    match origin.stem() {
        "mbarrier" => true,
        "ld" => is_ordered,
        "atom" => origin.has_modifier("cas") || origin.has_modifier("exch"),
        _ => false,
    }
}

/// Whether the loop that `exit` leaves polls one address again and again.
fn is_wait(counts: &Counts, exit: &Assumption) -> bool {
    let Some(function) = counts.executions.iter().find(|each| std::ptr::eq(each.instruction, exit.origin)) else {
        return false;
    };
    let function = function.function;
    let Ok(flow) = Flow::new(function) else { return false };
    let within = |wanted: &Instruction| {
        let holds = |block: &&Block| {
            function.instructions[block.instructions.clone()].iter().any(|it| std::ptr::eq(it, wanted))
        };
        flow.blocks.iter().find(holds)?.within
    };
    let Some(id) = within(exit.origin).filter(|id| is_poll(exit.origin) && within(exit.instruction) == Some(*id))
    else {
        return false;
    };
    let blocks = &flow.blocks[flow.loops[id].blocks.clone()];
    let mut written = blocks
        .iter()
        .flat_map(|block| &function.instructions[block.instructions.clone()])
        .flat_map(Instruction::written);
    let base = exit.origin.operands.iter().find_map(|operand| match operand {
        Operand::Address { base, .. } => base.as_deref(),
        _ => None,
    });
    exit.origin.stem() == "mbarrier" || !written.any(|name| Some(name) == base)
}

/// Decides, by line, those of the guards that `counts` had to guess at which only test for extreme values or wait.
pub fn ordinary_paths(counts: &Counts) -> BTreeMap<u32, Override> {
    let mut decided = BTreeMap::new();
    for assumption in &counts.assumptions {
        if matches!(assumption.guess, Guess::Share(_))
            && let Some(holds) = holds(counts, assumption.instruction)
        {
            decided.insert(assumption.instruction.position.line, Override::Share(holds.into()));
        } else if matches!(assumption.guess, Guess::Trips(_) | Guess::NeverLeaves) && is_wait(counts, assumption) {
            decided.insert(assumption.instruction.position.line, Override::Trips(1));
        }
    }
    decided
}
