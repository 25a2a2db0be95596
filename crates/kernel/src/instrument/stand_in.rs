//! Assumptions under which the interpreter's warps run the counted code, with about the counted lanes.

use crate::Override;
use picojoule_ptx::{Flow, Function, Instruction, Module, Operand};
use std::collections::BTreeMap;

const ONE_LANE: f64 = 1.0 / 32.0;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub warps: u64,
    pub reached: u64,
    /// The threads whose guard held.
    pub passed: u64,
}

/// A counted function, by its place in the module.
pub struct Tallied {
    pub index: usize,
    pub entries: u64,
    /// By instruction.
    pub tallies: Vec<Tally>,
}

/// The mean lanes of a warp on one `side` of a branch in `block`, to which that sent so many `threads`.
fn lanes_on_side(flow: &Flow, block: usize, side: usize, threads: u64, tallies: &[Tally]) -> Option<f64> {
    let first = tallies[flow.blocks[side].instructions.start];
    let enters_loop = flow.loops_around(side).any(|id| !flow.loops[id].blocks.contains(&block));
    // Where others join a side, its counts are not this branch's.
    if first.reached != threads && !enters_loop {
        return None;
    }
    Some(first.reached as f64 / first.warps.max(1) as f64)
}

/// How often warps run a block is put right afterwards. So a branch gives each side the lanes that a warp has there.
fn share(flow: &Flow, block: usize, at: usize, tallies: &[Tally]) -> f64 {
    let own = &flow.blocks[block];
    let Tally { warps, reached, passed } = tallies[at];
    if passed == 0 {
        return 0.0;
    }
    if passed >= reached {
        return 1.0;
    }
    let of_threads = (passed as f64 / reached as f64).max(ONE_LANE);
    if at + 1 != own.instructions.end {
        return of_threads;
    }
    let target = own.targets.first().copied().flatten();
    let jumping = target.and_then(|side| lanes_on_side(flow, block, side, passed, tallies));
    let staying = own.next.and_then(|side| lanes_on_side(flow, block, side, reached - passed, tallies));
    let all = reached as f64 / warps.max(1) as f64;
    match (jumping, staying) {
        (Some(jumping), Some(staying)) => (jumping / (jumping + staying)).clamp(ONE_LANE, 1.0 - ONE_LANE),
        (Some(jumping), None) => (jumping / all).clamp(ONE_LANE, 1.0),
        (None, Some(staying)) => 1.0 - (staying / all).clamp(ONE_LANE, 1.0),
        (None, None) => of_threads,
    }
}

/// Of the loop that has this `header`, each time that it is entered.
fn mean_trips(flow: &Flow, header: usize, tallies: &[Tally]) -> u64 {
    let warps = |block: usize| tallies[flow.blocks[block].instructions.start].warps as f64;
    let entries = warps(flow.blocks[header].dominator.unwrap_or(0));
    (warps(header) / entries.max(1.0)).round().max(1.0) as u64
}

/// Each guard's share, or the mean trips of the loop that it leaves.
fn guards(function: &Function, tallies: &[Tally]) -> Vec<(u32, Override)> {
    let flow = Flow::new(function).unwrap_or_default();
    let mut found = Vec::new();
    for (id, block) in flow.blocks.iter().enumerate() {
        let own_loop = block.within.map(|id| &flow.loops[id].blocks);
        let left_loop = own_loop.filter(|own| block.successors().any(|to| !own.contains(&to)));
        for at in block.instructions.clone().filter(|&at| function.instructions[at].guard.is_some()) {
            let mean = match left_loop {
                Some(own) if at + 1 == block.instructions.end => Override::Trips(mean_trips(&flow, own.start, tallies)),
                _ => Override::Share(share(&flow, id, at, tallies)),
            };
            found.push((function.instructions[at].position.line, mean));
        }
    }
    found
}

/// The name or register that is called, and the number of arguments.
fn called(call: &Instruction) -> Option<(&str, usize)> {
    if call.stem() != "call" {
        return None;
    }
    let at = call.operands.iter().position(|operand| operand.name().is_some())?;
    let arguments = if let Some(Operand::Group(all)) = call.operands.get(at + 1) { all.len() } else { 0 };
    Some((call.operands[at].name()?, arguments))
}

/// A call through a pointer.
struct IndirectCall {
    line: u32,
    arguments: usize,
    threads: u64,
}

impl Tallied {
    fn function<'m>(&self, module: &'m Module) -> &'m Function {
        &module.functions[self.index]
    }

    fn warp_instructions(&self) -> u64 {
        self.tallies.iter().fold(0, |sum, tally| sum.saturating_add(tally.warps))
    }

    fn takes(&self, module: &Module, call: &IndirectCall) -> bool {
        let function = self.function(module);
        !function.is_kernel && function.parameters.len() == call.arguments
    }
}

/// Sends each call through a pointer to the busiest function that fits, and whose entries no other call explains.
fn callees(module: &Module, counted: &[Tallied]) -> Vec<(u32, Override)> {
    let name = |each: &Tallied| each.function(module).name.as_str();
    let mut unexplained: BTreeMap<&str, u64> = counted.iter().map(|each| (name(each), each.entries)).collect();
    let mut indirect = Vec::new();
    for caller in counted {
        for (call, tally) in caller.function(module).instructions.iter().zip(&caller.tallies) {
            let Some((callee, arguments)) = called(call) else { continue };
            // Only a call through a pointer ends with a prototype or a list of targets.
            let is_indirect = call.operands.last().and_then(Operand::name).is_some_and(|last| last != callee);
            if let Some(entries) = unexplained.get_mut(callee) {
                *entries = entries.saturating_sub(tally.passed);
            } else if is_indirect && tally.passed > 0 {
                indirect.push(IndirectCall { line: call.position.line, arguments, threads: tally.passed });
            }
        }
    }
    let mut found = Vec::new();
    for call in indirect {
        let fitting = counted.iter().filter(|each| each.takes(module, &call) && unexplained[name(each)] > 0);
        let Some(busiest) = fitting.max_by_key(|each| each.warp_instructions()) else { continue };
        unexplained.entry(name(busiest)).and_modify(|entries| *entries = entries.saturating_sub(call.threads));
        found.push((call.line, Override::Callee(busiest.index)));
    }
    found
}

/// By line.
pub fn overrides(module: &Module, counted: &[Tallied]) -> BTreeMap<u32, Override> {
    let mut overrides = BTreeMap::new();
    for each in counted {
        overrides.extend(guards(each.function(module), &each.tallies));
    }
    overrides.extend(callees(module, counted));
    overrides
}
