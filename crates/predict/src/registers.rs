//! A thread's registers when ptxas is not at hand, and where its spills are taken to lie.

use crate::code::Code;
use std::ops::Range;

/// For addresses, loads under way and the stack.
const SPARE_REGISTERS: u64 = 8;
/// Within a basic block, ptxas reorders instructions to get by with about so many.
const MOST_PASSING_REGISTERS: i64 = 20;
const MOST_REGISTERS: u64 = 255;
const REGISTERS_PER_SM: u64 = 65_536;

/// By register: from its first write to its last read. What is read in a loop that it was written before lives on to
/// that loop's end.
fn lives(code: &Code) -> Vec<Option<Range<usize>>> {
    let mut lives: Vec<Option<Range<usize>>> = vec![None; code.register_words.len()];
    // What is removed holds no register, and neither do constants.
    let mut stands_for: Vec<usize> = (0..lives.len()).collect();
    for (at, op) in code.ops.iter().enumerate() {
        if op.is_removed && !op.instruction.opcode.starts_with("mov") {
            if let (Some(&register), Some(&source)) = (op.writes.first(), op.reads.first()) {
                stands_for[register as usize] = stands_for[source as usize];
            }
            continue;
        }
        for &register in &op.reads {
            let Some(life) = &mut lives[stands_for[register as usize]] else { continue };
            let entered = code.loops_around(at).map(|id| &code.loops[id].span).filter(|span| span.start > life.start);
            let needed_until = entered.last().map_or(at, |span| span.end - 1);
            life.end = life.end.max(needed_until);
        }
        for &register in &op.writes {
            lives[register as usize].get_or_insert(at..at);
        }
    }
    lives
}

/// The most words that are live at once in the order of the text.
fn most_live_words(code: &Code) -> u64 {
    let mut block_of = Vec::with_capacity(code.ops.len());
    let mut block = 0;
    for op in &code.ops {
        block += usize::from(op.jumps_to_it.is_some());
        block_of.push(block);
    }
    // Of values that cross from one basic block to another, and of those that do not.
    let mut crossing_changes = vec![0_i64; code.ops.len()];
    let mut passing_changes = vec![0_i64; code.ops.len()];
    for (life, &words) in lives(code).into_iter().zip(&code.register_words) {
        let Some(Range { start, end }) = life else { continue };
        let changes = if block_of[start] == block_of[end] { &mut passing_changes } else { &mut crossing_changes };
        changes[start] += i64::from(words);
        changes[end] -= i64::from(words);
    }
    let mut crossing = 0;
    let mut passing = 0;
    let mut most = 0;
    for (crossing_change, passing_change) in crossing_changes.into_iter().zip(passing_changes) {
        crossing += crossing_change;
        passing += passing_change;
        most = most.max(crossing + passing.min(MOST_PASSING_REGISTERS));
    }
    most as u64
}

/// A thread's registers, and never more than let one block fit an SM.
pub fn estimate(code: &Code, warps_per_block: u64) -> u64 {
    let room = REGISTERS_PER_SM / (32 * warps_per_block.next_multiple_of(4).max(1)) / 8 * 8;
    (most_live_words(code) + SPARE_REGISTERS).min(MOST_REGISTERS).min(room)
}

/// ptxas says how many bytes of stores and loads there are, and not where. They are spread evenly over the text.
pub fn spread_spills(code: &mut Code, bytes: [u64; 2]) {
    let kept = code.ops.iter().filter(|op| !op.is_removed).count().max(1) as f64;
    let each = bytes.map(|bytes| bytes as f64 / 4.0 / kept);
    for op in code.ops.iter_mut().filter(|op| !op.is_removed) {
        op.spills = each;
    }
}
