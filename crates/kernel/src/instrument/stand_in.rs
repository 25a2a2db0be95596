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

/// How often warps run a block is put right afterwards. So a branch gives each side the lanes that a warp has there.
fn share(flow: &Flow, block: usize, at: usize, tallies: &[Tally]) -> f64 {
    let (own, Tally { warps, reached, passed }) = (&flow.blocks[block], tallies[at]);
    if passed == 0 || passed >= reached {
        return f64::from(u8::from(passed > 0));
    }
    // Where others join a side, its counts are not this branch's.
    let lanes = |side: Option<usize>, threads: u64| {
        let first = tallies[flow.blocks[side.filter(|_| at + 1 == own.instructions.end)?].instructions.start];
        let entered = flow.loops_around(side?).all(|id| flow.loops[id].blocks.contains(&block));
        (first.reached == threads || !entered).then(|| first.reached as f64 / first.warps.max(1) as f64)
    };
    let all = reached as f64 / warps.max(1) as f64;
    match (lanes(own.targets.first().copied().flatten(), passed), lanes(own.next, reached - passed)) {
        (Some(jumping), Some(staying)) => (jumping / (jumping + staying)).clamp(ONE_LANE, 1.0 - ONE_LANE),
        (Some(jumping), None) => (jumping / all).clamp(ONE_LANE, 1.0),
        (None, Some(staying)) => 1.0 - (staying / all).clamp(ONE_LANE, 1.0),
        (None, None) => (passed as f64 / reached as f64).max(ONE_LANE),
    }
}

/// Each guard's share, or the mean trips of the loop that it leaves.
fn guards(function: &Function, tallies: &[Tally]) -> Vec<(u32, Override)> {
    let (flow, mut found) = (Flow::new(function).unwrap_or_default(), Vec::new());
    let warps = |block: usize| tallies[flow.blocks[block].instructions.start].warps as f64;
    for (id, block) in flow.blocks.iter().enumerate() {
        let left =
            block.within.map(|id| &flow.loops[id].blocks).filter(|own| block.successors().any(|to| !own.contains(&to)));
        for at in block.instructions.clone().filter(|&at| function.instructions[at].guard.is_some()) {
            let mean = match left.filter(|_| at + 1 == block.instructions.end) {
                Some(own) => {
                    let entries = flow.blocks[own.start].dominator.map_or(warps(0), warps);
                    Override::Trips((warps(own.start) / entries.max(1.0)).round().max(1.0) as u64)
                }
                None => Override::Share(share(&flow, id, at, tallies)),
            };
            found.push((function.instructions[at].position.line, mean));
        }
    }
    found
}

/// The name or register that is called, and the number of arguments.
fn called(call: &Instruction) -> Option<(&str, usize)> {
    let at = call.operands.iter().position(|it| it.name().is_some()).filter(|_| call.stem() == "call")?;
    let arguments = if let Some(Operand::Group(all)) = call.operands.get(at + 1) { all.len() } else { 0 };
    Some((call.operands[at].name()?, arguments))
}

/// Sends each call through a pointer to the busiest function that fits, and whose entries no other call explains.
fn callees(module: &Module, counted: &[Tallied]) -> Vec<(u32, Override)> {
    let name = |it: &Tallied| module.functions[it.index].name.as_str();
    let mut unexplained: BTreeMap<&str, u64> = counted.iter().map(|it| (name(it), it.entries)).collect();
    let (mut indirect, mut found) = (Vec::new(), Vec::new());
    for (call, tally) in counted.iter().flat_map(|it| module.functions[it.index].instructions.iter().zip(&it.tallies)) {
        let Some((callee, arguments)) = called(call).filter(|_| tally.passed > 0) else { continue };
        match unexplained.get_mut(callee) {
            Some(entries) => *entries = entries.saturating_sub(tally.passed),
            // Only a call through a pointer ends with a prototype or a list of targets.
            None if call.operands.last().and_then(Operand::name).is_some_and(|last| last != callee) => {
                indirect.push((call.position.line, arguments, tally.passed));
            }
            None => {}
        }
    }
    for (line, arguments, threads) in indirect {
        let fits = |it: &&Tallied| {
            let function = &module.functions[it.index];
            !function.is_kernel && function.parameters.len() == arguments && unexplained[name(it)] > 0
        };
        let work = |it: &&Tallied| it.tallies.iter().fold(0_u64, |sum, it| sum.saturating_add(it.warps));
        let Some(busiest) = counted.iter().filter(fits).max_by_key(work) else { continue };
        unexplained.entry(name(busiest)).and_modify(|entries| *entries = entries.saturating_sub(threads));
        found.push((line, Override::Callee(busiest.index)));
    }
    found
}

/// By line.
pub fn overrides(module: &Module, counted: &[Tallied]) -> BTreeMap<u32, Override> {
    let guards = counted.iter().flat_map(|it| guards(&module.functions[it.index], &it.tallies));
    guards.chain(callees(module, counted)).collect()
}
