//! Proves that a loop's values stay as random as they start, for any number of trips.
//!
//! A fold such as `x ^= f(others)` can be undone. A trip made of folds therefore permutes the states of its registers,
//! and a permutation takes a uniformly random state to a uniformly random one.

use crate::generate::Kernel;
use crate::recipe::{Bits, Values};
use crate::registers::Registers;
use picojoule_ptx::{Instruction, Operand, class_of};
use std::collections::{BTreeSet, HashMap};

const CARRY: &str = "carry";

type Names<'a> = BTreeSet<&'a str>;

fn reads(each: &Instruction) -> Vec<&str> {
    let mut names = each.read();
    if matches!(each.stem(), "addc" | "subc" | "madc") {
        names.push(CARRY);
    }
    // A `wgmma` adds to its destination.
    if each.has_modifier("mma_async") {
        names.extend(each.written());
    }
    names
}

fn writes(each: &Instruction) -> Vec<&str> {
    let mut names = each.written();
    if each.has_modifier("cc") {
        names.push(CARRY);
    }
    names
}

fn writes_one_of(each: &Instruction, operands: &[Operand]) -> bool {
    each.operands.first().is_some_and(|written| operands.contains(written))
}

/// Whether `each` packs again what `unpacking` took apart.
fn undoes(each: &Instruction, unpacking: &Instruction) -> bool {
    each.opcode == unpacking.opcode && each.operands.iter().rev().eq(&unpacking.operands)
}

fn on_whole_register(each: &Instruction, halves: &[Operand], whole: &Operand) -> Instruction {
    let mut joined = each.clone();
    for operand in joined.operands.iter_mut().filter(|operand| halves.contains(operand)) {
        *operand = whole.clone();
    }
    joined
}

/// Where a 64-bit register is unpacked, worked on and packed again, the work is put on the register itself.
fn with_halves_joined(trip: &[Instruction]) -> Vec<Instruction> {
    let mut joined = Vec::new();
    let mut rest = trip;
    while let [first, later @ ..] = rest {
        rest = later;
        joined.push(first.clone());
        let ("mov.b64", [Operand::Group(halves), whole]) = (first.opcode.as_str(), &first.operands[..]) else {
            continue;
        };
        let work = later.iter().take_while(|each| writes_one_of(each, halves)).count();
        if later.get(work).is_some_and(|each| undoes(each, first)) {
            joined.extend(later[..work].iter().map(|each| on_whole_register(each, halves, whole)));
            rest = &later[work + 1..];
        }
    }
    joined
}

/// The registers that pass from one trip to the next, change, and reach the opcode.
fn state<'a>(trip: &'a [Instruction], opcode: &str) -> Names<'a> {
    let targets = trip.iter().filter(|each| each.opcode == opcode);
    let mut reaching: Names = targets.flat_map(reads).collect();
    loop {
        let feeding = trip.iter().filter(|each| writes(each).iter().any(|name| reaching.contains(name)));
        let more = feeding.flat_map(reads).collect::<Vec<_>>();
        let before = reaching.len();
        reaching.extend(more);
        if reaching.len() == before {
            break;
        }
    }
    let mut written = Names::new();
    let mut carried = Names::new();
    for each in trip {
        carried.extend(reads(each).into_iter().filter(|name| !written.contains(name)));
        written.extend(writes(each));
    }
    carried.into_iter().filter(|name| written.contains(name) && reaching.contains(name)).collect()
}

fn is_odd(kernel: &Kernel, source: &Operand) -> bool {
    let register = source.name().and_then(|name| Registers(&kernel.recipe.registers).locate(name));
    register.is_some_and(|(_, bank, _)| matches!(bank.values, Some(Values::Bits(Bits::Odd))))
}

/// The sources of a fold into `register`, without the register itself. `None` if `each` is no such fold.
fn folded_in<'a>(kernel: &Kernel, each: &'a Instruction, register: &str) -> Option<Vec<&'a str>> {
    let sources = each.operands.get(1..)?;
    let has_odd_factor = sources.get(1).is_some_and(|source| is_odd(kernel, source));
    let is_integer = class_of(&each.opcode) == "integer" && !each.has_modifier("sat");
    let places: Vec<usize> = (0..sources.len()).filter(|&at| sources[at].name() == Some(register)).collect();
    let is_fold = match (each.stem(), &places[..], sources.last()?) {
        ("lop3", [0], Operand::Integer(table)) => (table >> 4 ^ table) & 0xF == 0xF,
        ("xor" | "not" | "brev", [_], _) => true,
        ("add" | "sub" | "neg", [_], _) | ("mad" | "mad24" | "sad" | "dp4a" | "dp2a", [2], _) => is_integer,
        ("mul" | "mad", [0], _) => is_integer && each.has_modifier("lo") && has_odd_factor,
        ("shf", [0, 1], _) => each.has_modifier("wrap"),
        ("setp", [2], _) => each.has_modifier("xor"),
        _ => false,
    };
    if !is_fold {
        return None;
    }
    Some(reads(each).into_iter().filter(|name| *name != register).collect())
}

/// Whether an atomic can be undone.
fn permutes_memory(atomic: &Instruction) -> bool {
    let is_integer = atomic.modifiers().all(|name| !name.starts_with('f') && !name.starts_with("bf"));
    is_integer && ["add", "xor", "inc", "dec"].iter().any(|name| atomic.has_modifier(name))
}

/// Memory that the loop both reads and writes is state too, and only some atomics permute it.
fn keeps_memory_random(kernel: &Kernel) -> bool {
    let loads = kernel.trip.iter().any(|each| matches!(each.stem(), "ld" | "ldmatrix"));
    let stores = kernel.trip.iter().any(|each| matches!(each.stem(), "st" | "stmatrix"));
    let mut atomics = kernel.trip.iter().filter(|each| matches!(each.stem(), "atom" | "red"));
    let sums_in_memory = kernel.trip.iter().any(|each| each.opcode.starts_with("tcgen05.mma"));
    let rewrites_memory = sums_in_memory || (loads && stores);
    !rewrites_memory && atomics.all(permutes_memory)
}

fn origins_of<'a>(names: &[&str], origins: &HashMap<&str, Names<'a>>) -> Names<'a> {
    names.iter().filter_map(|name| origins.get(name)).flatten().copied().collect()
}

/// Whether every change that a trip makes to its state is a fold.
pub fn is_reversible(kernel: &Kernel) -> bool {
    let trip = with_halves_joined(&kernel.trip);
    let state = state(&trip, &kernel.recipe.opcode);
    // The state registers that each register's value is a function of.
    let mut origins: HashMap<&str, Names> = state.iter().map(|&name| (name, [name].into())).collect();
    for each in &trip {
        let Some(register) = writes(each).into_iter().find(|name| state.contains(name)) else {
            let from = origins_of(&reads(each), &origins);
            origins.extend(writes(each).into_iter().map(|name| (name, from.clone())));
            continue;
        };
        let Some(sources) = folded_in(kernel, each, register) else { return false };
        let others = origins_of(&sources, &origins);
        if others.contains(register) {
            return false;
        }
        // What was made from the old value now takes `others` too, to get that value back.
        for (name, from) in &mut origins {
            if *name != register && from.contains(register) {
                from.extend(&others);
            }
        }
    }
    keeps_memory_random(kernel)
}
