//! Puts the instructions that ptxas made of each operation in place of those that were estimated.

use crate::DeviceProfile;
use crate::code::{Code, Kind, Op};
use crate::machine_blocks::{executions, stem};
use crate::work::{Pipe, Unit, Work};
use picojoule_types::analysis::MachineInstruction;
use rustc_hash::FxHashMap;

/// A removed operation's instructions go to one that reads its result, within so many places.
const MOST_PLACES_ON: usize = 64;

/// An instruction that runs more than this many times as often as its line was moved out of that line's branch.
const MOST_PER_EXECUTION: f64 = 2.0;

/// What the instructions of one operation add up to in the whole launch.
#[derive(Clone, Default)]
struct Made {
    /// Those that compute or steer, by unit.
    by_unit: [f64; Unit::ALL.len()],
    /// Those that are an access or a product of matrices.
    own: f64,
    /// The words that are stored to the stack, and loaded from it.
    stack_words: [f64; 2],
}

/// `None` for an access or a product, whose work does not follow from its mnemonic.
fn unit(instruction: &MachineInstruction) -> Option<Unit> {
    let stem = stem(instruction);
    let starts = |starts: &[&str]| starts.iter().any(|start| stem.starts_with(start));
    Some(match stem {
        "LDGDEPBAR" | "REDUX" => Unit::Control,
        _ if starts(&["LD", "ST", "ATOM", "RED", "TEX", "TLD", "SU", "UTMA", "UBLK"]) || stem.ends_with("MMA") => {
            return None;
        }
        "FFMA" | "FADD" | "FMUL" => Unit::Fp32,
        "IMAD" | "IMUL" | "IDP" => Unit::Multiply,
        "DFMA" | "DADD" | "DMUL" | "DSETP" => Unit::Fp64,
        "I2F" | "F2I" | "F2F" | "FRND" if instruction.mnemonic.contains("64") => Unit::WideConversion,
        "MUFU" | "I2F" | "F2I" | "F2F" | "FRND" | "POPC" | "FLO" | "BREV" | "FCHK" => Unit::Special,
        "SHFL" | "MOVM" | "MATCH" => Unit::Shuffle,
        "EXIT" | "NOP" | "CALL" | "RET" | "YIELD" | "S2R" | "S2UR" | "R2UR" | "DEPBAR" | "MEMBAR" => Unit::Control,
        _ if starts(&["U", "BR", "BS", "BAR", "WARP", "SYNCS", "NANO"]) => Unit::Control,
        _ if starts(&["H"]) => Unit::Fp16,
        _ => Unit::Alu,
    })
}

fn words(instruction: &MachineInstruction) -> f64 {
    [(".128", 4.0), (".64", 2.0)].into_iter().find(|(end, _)| instruction.mnemonic.contains(end)).map_or(1.0, |it| it.1)
}

impl Made {
    fn add(&mut self, instruction: &MachineInstruction, op: &Op, warps: f64) {
        let has_space = ["global", "shared", "const", "param"].into_iter().any(|space| op.has(space));
        let may_be_local = op.kind.is_access() && !has_space;
        match (stem(instruction), unit(instruction)) {
            ("STL", _) if !may_be_local => self.stack_words[0] += warps * words(instruction),
            ("LDL", _) if !may_be_local => self.stack_words[1] += warps * words(instruction),
            // From Hopper on, parameters are loaded, and no longer operands.
            ("LDC" | "LDCU", _) if !op.has("const") => self.by_unit[Unit::Control as usize] += warps,
            (_, Some(unit)) => self.by_unit[unit as usize] += warps,
            (_, None) => self.own += warps,
        }
    }

    fn take_in(&mut self, other: &Self) {
        for (own, theirs) in
            self.by_unit.iter_mut().chain(&mut self.stack_words).zip(other.by_unit.iter().chain(&other.stack_words))
        {
            *own += theirs;
        }
    }

    fn total(&self) -> f64 {
        self.by_unit.iter().chain(&self.stack_words).sum::<f64>() + self.own
    }
}

/// The operation that is charged for the instructions of one that is removed or never executed.
fn heir(code: &Code, at: usize) -> Option<usize> {
    let op = &code.ops[at];
    let is_kept = |other: &usize| !code.ops[*other].is_removed && code.ops[*other].warps > 0.0;
    let later = (at + 1..code.ops.len()).take(MOST_PLACES_ON).filter(is_kept);
    let mut alike = later.filter(|&other| code.ops[other].warps == op.warps);
    let reader = alike.clone().find(|&other| code.ops[other].reads.iter().any(|read| op.writes.contains(read)));
    let as_often = (0..at).rev().filter(is_kept).find(|&other| code.ops[other].warps >= op.warps);
    reader.or(alike.next()).or(as_often).or((0..at).rev().find(is_kept)).or((at..code.ops.len()).find(is_kept))
}

/// The nearest operation that runs about as often as an instruction of `at`, which so many `warps` issue.
/// Charged to a rarer one, it would stall the block that happens to run that for all the others.
fn bearer(code: &Code, at: usize, warps: f64) -> usize {
    let is_frequent = |other: &usize| MOST_PER_EXECUTION * code.ops[*other].warps >= warps;
    (0..=at).rev().find(is_frequent).or_else(|| (at..code.ops.len()).find(is_frequent)).unwrap_or(at)
}

fn take_over(op: &mut Op, made: &Made, profile: &DeviceProfile) {
    op.spills = made.stack_words.map(|words| words / op.warps);
    // ptxas keeps a small array in registers, and takes a constant as an operand.
    let is_no_access = op.kind.is_access() && (op.has("local") || op.has("const")) && made.own == 0.0;
    let is_product = op.work.pipes.iter().any(|(pipe, _)| *pipe == Pipe::Tensor);
    let mut work = Work::of_units(made.by_unit.map(|count| count / op.warps), profile);
    let controls = made.by_unit[Unit::Control as usize] / op.warps;
    let computing = work.instructions - controls;
    if is_no_access {
        op.kind = Kind::Compute;
        op.fused_opcode = Some("selp.b32".into());
        op.work = Work { instructions: 1.0, ..work.clone() };
    }
    if op.kind.is_access() || is_product {
        let is_several = is_product || op.instruction.stem() == "wmma";
        // The listing gives no line for a `wgmma`, so it can seem to have become nothing.
        work.instructions += if is_several && made.own > 0.0 { made.own / op.warps } else { 1.0 };
        work.pipes.extend(op.work.pipes.iter().copied().filter(|_| is_product));
        [op.helpers, op.controls] = [computing, controls];
    } else if op.work.pipes.is_empty() && !is_no_access {
        op.own_share = controls.min(1.0);
        [op.helpers, op.controls] = [computing, controls - op.own_share];
    } else {
        op.own_share = (computing / op.work.instructions).min(1.0);
        [op.helpers, op.controls] = [(computing - op.work.instructions).max(0.0), controls];
    }
    op.is_removed = op.kind == Kind::Compute && work.instructions + op.spill_accesses() == 0.0;
    op.work = Work { latency_cycles: op.work.latency_cycles, is_sequence: op.work.is_sequence, ..work };
}

/// By line: its operation, if it has just one.
fn lone_ops(code: &Code) -> FxHashMap<u32, Option<usize>> {
    let mut ops = FxHashMap::default();
    for (at, op) in code.ops.iter().enumerate() {
        ops.entry(op.instruction.position.line).and_modify(|other| *other = None).or_insert(Some(at));
    }
    ops
}

/// Returns whether the `machine` code could be used. It cannot if most instructions share their lines.
pub fn apply(code: &mut Code, machine: &[MachineInstruction], profile: &DeviceProfile) -> bool {
    let by_line = lone_ops(code);
    let mut is_known: Vec<bool> = code.ops.iter().map(|op| by_line[&op.instruction.position.line].is_some()).collect();
    let ops: Vec<Option<usize>> = machine.iter().map(|each| by_line.get(&each.line).copied().flatten()).collect();
    if ops.iter().all(Option::is_none) || 2 * is_known.iter().filter(|is| **is).count() < is_known.len() {
        return false;
    }
    // Which way such a routine goes depends on the data, so its usual way stays estimated.
    for at in machine.iter().zip(&ops).filter_map(|(each, at)| at.filter(|_| each.calls_routine)) {
        is_known[at] = false;
    }
    for (place, (each, at)) in machine.iter().zip(&ops).enumerate() {
        if let Some(at) = at.filter(|_| stem(each) == "LDG") {
            code.ops[at].load_place.get_or_insert(place);
        }
        if let Some(op) = at.map(|at| &mut code.ops[at]).filter(|op| op.kind == Kind::Atomic) {
            *op.is_summed.get_or_insert(false) |= stem(each).starts_with("VOTE");
        }
    }
    let mut made = vec![Made::default(); code.ops.len()];
    let mut last = code.entry;
    for ((instruction, at), warps) in machine.iter().zip(&ops).zip(executions(code, machine, &ops)) {
        last = at.unwrap_or(last);
        if at.is_some() || !by_line.contains_key(&instruction.line) {
            made[bearer(code, last, warps)].add(instruction, &code.ops[last], warps);
        }
    }
    for at in 0..code.ops.len() {
        if (code.ops[at].is_removed || code.ops[at].warps == 0.0)
            && made[at].total() > 0.0
            && let Some(heir) = heir(code, at)
        {
            let own = std::mem::take(&mut made[at]);
            made[heir].take_in(&own);
        }
    }
    for ((op, made), is_known) in code.ops.iter_mut().zip(&made).zip(is_known) {
        if is_known && !op.is_removed && op.warps > 0.0 {
            take_over(op, made, profile);
        }
    }
    true
}
