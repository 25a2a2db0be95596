//! What ptxas removes and fuses.

use crate::DeviceProfile;
use crate::code::{Code, Kind, Op};
use crate::work::{Work, reads_a_special_register};
use picojoule_ptx::{Instruction, Operand, class_of};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Every kernel first loads its stack pointer and the descriptor of global memory.
const OPENING_INSTRUCTIONS: f64 = 2.0;

/// Who writes and who reads each register.
struct Uses {
    writers: Vec<Vec<usize>>,
    readers: Vec<Vec<usize>>,
}

impl Uses {
    fn of(code: &Code) -> Self {
        let mut writers = vec![Vec::new(); code.register_words.len()];
        let mut readers = writers.clone();
        for (at, op) in code.ops.iter().enumerate() {
            for &register in &op.writes {
                writers[register as usize].push(at);
            }
            for &register in &op.reads {
                readers[register as usize].push(at);
            }
        }
        Self { writers, readers }
    }
}

/// A renamed register, an operand in the constant bank, or a modifier of a neighbour.
fn is_free(op: &Op, is_constant: &[bool]) -> bool {
    let instruction = op.instruction;
    let is_whole = |word: &str| matches!(word, "u16" | "u32" | "s32" | "u64" | "s64");
    match instruction.stem() {
        "mov" => !reads_a_special_register(instruction),
        "cvta" => true,
        "ld" | "st" if op.has("param") => true,
        "ld" => op.has("const") && op.reads.iter().all(|&register| is_constant[register as usize]),
        "neg" | "abs" => class_of(&instruction.opcode) != "integer" || instruction.opcode == "neg.s32",
        "and" | "or" | "xor" | "not" => op.has("pred"),
        "cvt" => instruction.modifiers().all(is_whole) && instruction.opcode != "cvt.s64.s32",
        _ => false,
    }
}

/// Where paths join, a value that is still needed under its old name must be copied.
fn is_real_move(op: &Op, uses: &Uses) -> bool {
    let ("mov", [to]) = (op.instruction.stem(), &op.writes[..]) else { return false };
    let is_shared = |&from: &u32| uses.readers[from as usize].len() > 1;
    uses.writers[*to as usize].len() > 1 && !op.has("pred") && op.reads.iter().all(is_shared)
}

/// By operation: whether its result follows from that of one which `starts`.
fn following(code: &Code, uses: &Uses, starts: impl Fn(&Op) -> bool) -> Vec<bool> {
    let mut follows: Vec<bool> = code.ops.iter().map(starts).collect();
    let mut found: Vec<usize> = (0..follows.len()).filter(|&at| follows[at]).collect();
    while let Some(at) = found.pop() {
        for &register in &code.ops[at].writes {
            for &reader in &uses.readers[register as usize] {
                if !follows[reader] {
                    follows[reader] = true;
                    found.push(reader);
                }
            }
        }
    }
    follows
}

fn mark_bookkeeping(code: &mut Code, uses: &Uses) {
    let scrambles = |op: &Op| op.instruction.stem() == "xor" && !op.has("pred");
    let is_whole =
        |op: &Op| ["integer", "logic and bits", "compare and select"].contains(&class_of(&op.instruction.opcode));
    let is_real = |op: &Op| ["f16", "f32", "f64"].into_iter().any(|ty| op.has(ty)) && !op.has("param");
    let has_data = following(code, uses, |op| op.kind.is_access() || scrambles(op) || is_real(op));
    for (op, has_data) in code.ops.iter_mut().zip(has_data) {
        op.is_bookkeeping = !has_data && is_whole(op);
    }
}

/// A branch that threads of a warp may take differently gets a pair of instructions to bring them together again.
fn add_reconvergence(code: &mut Code, uses: &Uses) {
    let mut joins = BTreeSet::new();
    let differs = |op: &Op| op.instruction.read().iter().any(|name| name.starts_with("%tid") || *name == "%laneid");
    for (at, is_varying) in following(code, uses, differs).into_iter().enumerate() {
        let Some(join) = code.ops[at].target else { continue };
        if is_varying && join > at && code.ops[join].kind != Kind::Branch && joins.insert(join) {
            code.ops[at].work.instructions += 2.0;
        }
    }
}

fn remove_the_free(code: &mut Code, uses: &Uses) {
    let mut is_constant: Vec<bool> = uses.writers.iter().map(Vec::is_empty).collect();
    for op in &mut code.ops {
        op.is_removed = is_free(op, &is_constant) && !is_real_move(op, uses);
        let gives_a_constant = op.is_removed && op.reads.iter().all(|&register| is_constant[register as usize]);
        for &register in &op.writes {
            is_constant[register as usize] = gives_a_constant && uses.writers[register as usize].len() == 1;
        }
    }
}

/// Whether it does more than write registers.
fn has_effect(op: &Op) -> bool {
    let is_silent = matches!(op.kind, Kind::Compute | Kind::Load) && !op.writes.is_empty();
    !is_silent || op.is_ordered() || op.has("cc") || matches!(op.instruction.stem(), "mbarrier" | "wgmma")
}

fn remove_the_unused(code: &mut Code, uses: &Uses) {
    let mut is_needed: Vec<bool> = code.ops.iter().map(has_effect).collect();
    let mut wanted: Vec<usize> = (0..is_needed.len()).filter(|&at| is_needed[at]).collect();
    let mut is_seen = vec![false; uses.writers.len()];
    while let Some(at) = wanted.pop() {
        for &register in &code.ops[at].reads {
            if is_seen[register as usize] {
                continue;
            }
            is_seen[register as usize] = true;
            for &writer in &uses.writers[register as usize] {
                if !is_needed[writer] {
                    is_needed[writer] = true;
                    wanted.push(writer);
                }
            }
        }
    }
    for (op, is_needed) in code.ops.iter_mut().zip(is_needed) {
        op.is_removed |= !is_needed;
    }
}

fn is_logic(instruction: &Instruction) -> bool {
    matches!(instruction.stem(), "and" | "or" | "xor" | "not") && instruction.has_modifier("b32")
}

/// The one instruction that does the work of both, if there is one.
fn fusion(first: &Instruction, second: &Instruction) -> Option<String> {
    let ty = second.modifiers().last()?;
    if is_logic(first) && is_logic(second) {
        return Some("lop3.b32".into());
    }
    let is_plain = |instruction: &Instruction| instruction.modifiers().all(|word| word == "ftz" || word == ty);
    if !matches!(second.stem(), "add" | "sub") || !is_plain(second) {
        return None;
    }
    let is_word = matches!(ty, "s32" | "u32" | "b32");
    let is_long = matches!(ty, "s64" | "u64");
    let is_by_constant = matches!(first.operands.last(), Some(Operand::Integer(_)));
    Some(match first.stem() {
        "mul" if is_word && first.has_modifier("lo") => "mad.lo.s32".into(),
        "mul" if is_long && first.has_modifier("wide") => "mad.wide.s32".into(),
        // A rounding that is spelled out forbids this.
        "mul" if !is_word && !is_long && is_plain(first) => format!("fma.rn.{ty}"),
        "shl" if is_by_constant && (is_word || is_long) => second.opcode.clone(),
        "cvt" if first.opcode == "cvt.s64.s32" => second.opcode.clone(),
        "add" | "sub" if is_word && first.modifiers().count() == 1 => second.opcode.clone(),
        _ => return None,
    })
}

/// What each of the `readers` becomes by taking in `op`, if every one can.
fn fusions(code: &Code, op: &Op, readers: &[usize]) -> Option<Vec<String>> {
    let mut opcodes = Vec::new();
    for &reader in readers {
        let second = &code.ops[reader];
        if second.is_removed || second.fused_opcode.is_some() || second.within != op.within {
            return None;
        }
        opcodes.push(fusion(op.instruction, second.instruction)?);
    }
    Some(opcodes)
}

fn fuse(code: &mut Code, uses: &Uses, profile: &DeviceProfile) {
    for at in 0..code.ops.len() {
        let op = &code.ops[at];
        let [register] = op.writes[..] else { continue };
        let readers = &uses.readers[register as usize];
        let is_single = uses.writers[register as usize].len() == 1 && op.instruction.guard.is_none();
        if op.is_removed || op.fused_opcode.is_some() || !is_single || readers.is_empty() {
            continue;
        }
        // That becomes part of each address.
        let adds_an_offset = op.instruction.stem() == "add"
            && matches!(op.instruction.operands.last(), Some(Operand::Integer(_)))
            && readers.iter().all(|&reader| code.ops[reader].address.is_some_and(|(base, _)| base == register));
        if !adds_an_offset {
            let Some(opcodes) = fusions(code, op, readers) else { continue };
            for (&reader, opcode) in readers.iter().zip(opcodes) {
                let second = &mut code.ops[reader];
                second.work = Work::of(&Instruction { opcode: opcode.clone(), ..second.instruction.clone() }, profile);
                second.fused_opcode = Some(opcode);
            }
        }
        code.ops[at].is_removed = true;
    }
}

/// Loads with one opcode from one base, between which nothing is stored, by offset.
type Neighbours = FxHashMap<i64, usize>;

/// Removes the load `from`, whose value the load `by` now brings.
fn take_over(code: &mut Code, from: usize, by: usize) {
    code.ops[from].reads = code.ops[by].writes.iter().copied().collect();
    code.ops[from].is_removed = true;
}

/// The loads that would fill up one of `bytes` at `offset` to a vector of `wide_bytes`, if all are there.
fn rest_of_vector(neighbours: &Neighbours, offset: i64, bytes: u64, wide_bytes: u8) -> Option<Vec<usize>> {
    let mut others = Vec::new();
    for skip in (bytes..wide_bytes.into()).step_by(bytes as usize) {
        others.push(*neighbours.get(&offset.checked_add_unsigned(skip)?)?);
    }
    if others.is_empty() { None } else { Some(others) }
}

fn widen(code: &mut Code, neighbours: &Neighbours, aligned_bytes: &[u8]) {
    let mut offsets: Vec<(i64, usize)> = neighbours.iter().map(|(&offset, &at)| (offset, at)).collect();
    offsets.sort_unstable();
    for (offset, at) in offsets {
        if code.ops[at].is_removed {
            continue;
        }
        let Some(bytes @ (4 | 8)) = code.ops[at].instruction.access_bytes() else { continue };
        for wide_bytes in [16, 8] {
            if aligned_bytes[at] >= wide_bytes
                && let Some(others) = rest_of_vector(neighbours, offset, bytes, wide_bytes)
            {
                code.ops[at].widened_bytes = Some(wide_bytes);
                for other in others {
                    take_over(code, other, at);
                }
                break;
            }
        }
    }
}

/// The last operation that may have changed shared memory, and any other space.
#[derive(Default)]
struct LastChange {
    shared: usize,
    other: usize,
}

impl LastChange {
    fn pass(&mut self, op: &Op, at: usize) {
        let both = Self { shared: at, other: at };
        match op.kind {
            _ if op.jumps_to_it.is_some() => *self = both,
            Kind::Compute | Kind::Load if !op.is_ordered() => {}
            Kind::Store if op.has("global") => self.other = at,
            Kind::Store if op.has("shared") => self.shared = at,
            _ => *self = both,
        }
    }
}

fn is_plain_load(op: &Op) -> bool {
    let is_load = op.instruction.stem() == "ld" && op.kind == Kind::Load;
    is_load && !op.is_ordered() && !op.is_removed && op.instruction.guard.is_none()
}

/// Drops repeated loads, and joins neighbouring ones from shared memory into vectors.
fn merge_loads(code: &mut Code, aligned_bytes: &[u8]) {
    let mut last_writers = vec![0; code.register_words.len()];
    let mut last_change = LastChange::default();
    let mut groups = FxHashMap::<_, Neighbours>::default();
    for at in 0..code.ops.len() {
        let op = &code.ops[at];
        last_change.pass(op, at);
        let mut first = at;
        if let Some((base, offset)) = op.address
            && is_plain_load(op)
        {
            let changed_at = if op.has("shared") { last_change.shared } else { last_change.other };
            let key = (op.instruction.opcode.as_str(), base, last_writers[base as usize], changed_at);
            first = *groups.entry(key).or_default().entry(offset).or_insert(at);
        }
        for &register in &op.writes {
            last_writers[register as usize] = at;
        }
        if first != at {
            take_over(code, at, first);
        }
    }
    for neighbours in groups.values() {
        widen(code, neighbours, aligned_bytes);
    }
}

/// `aligned_bytes` is, for each load from shared memory, the widest vector that its addresses allow.
pub fn fold(code: &mut Code, aligned_bytes: &[u8], profile: &DeviceProfile) {
    let uses = Uses::of(code);
    remove_the_free(code, &uses);
    remove_the_unused(code, &uses);
    fuse(code, &uses, profile);
    merge_loads(code, aligned_bytes);
    mark_bookkeeping(code, &uses);
}

/// The instructions that ptxas adds, for when its machine code is not at hand.
pub fn add_the_usual(code: &mut Code) {
    add_reconvergence(code, &Uses::of(code));
    if let Some(first) = code.ops.iter_mut().skip(code.entry).find(|op| !op.is_removed) {
        first.work.instructions += OPENING_INSTRUCTIONS;
    }
}
