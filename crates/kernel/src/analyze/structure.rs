//! Counts by opcode and class, loops and blocks.

use crate::file::Unit;
use picojoule_ptx::{Counts, Executions, Flow, Function, Instruction, UNKNOWN_CLASS, class_of};
use picojoule_types::analysis::{BlockSummary, ClassCounts, Count, KernelAnalysis, LoopSummary, OpcodeCounts};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ptr;

fn by_opcode<'a>(counts: impl Iterator<Item = (&'a Instruction, u128)>) -> OpcodeCounts {
    let mut totals: HashMap<&str, u128> = HashMap::new();
    for (instruction, count) in counts {
        let total = totals.entry(&instruction.opcode).or_default();
        *total = total.saturating_add(count);
    }
    totals.into_iter().map(|(opcode, total)| (opcode.to_owned(), Count(total))).collect()
}

fn by_class(counts: &OpcodeCounts) -> BTreeMap<&'static str, u128> {
    let mut totals = BTreeMap::new();
    for (opcode, count) in counts {
        let total: &mut u128 = totals.entry(class_of(opcode)).or_default();
        *total = total.saturating_add(count.0);
    }
    totals
}

fn classes(analysis: &KernelAnalysis) -> Vec<ClassCounts> {
    let written = by_class(&analysis.static_counts);
    let threads = analysis.thread_counts.as_ref().map(by_class);
    let warps = analysis.warp_counts.as_ref().map(by_class);
    // A function that is called may have classes that the kernel has not.
    let mut names: BTreeSet<&'static str> = written.keys().copied().collect();
    names.extend(warps.iter().flat_map(BTreeMap::keys));
    let mut classes = Vec::new();
    for class in names {
        let count = |totals: &BTreeMap<&str, u128>| Count(totals.get(class).copied().unwrap_or(0));
        classes.push(ClassCounts {
            class,
            static_count: count(&written),
            thread_count: threads.as_ref().map(count),
            warp_count: warps.as_ref().map(count),
        });
    }
    classes
}

/// How often warps execute each instruction. `None` without a launch.
struct WarpCounts(Option<HashMap<*const Instruction, u128>>);

impl WarpCounts {
    fn new(counts: Option<&Counts>) -> Self {
        let entry = |each: &Executions| (ptr::from_ref(each.instruction), each.warps);
        Self(counts.map(|counts| counts.executions.iter().map(entry).collect()))
    }

    fn at(&self, instruction: &Instruction) -> Option<Count> {
        Some(Count(self.0.as_ref()?.get(&ptr::from_ref(instruction)).copied().unwrap_or(0)))
    }
}

fn loops(unit: &Unit, function: &Function, flow: &Flow, warps: &WarpCounts) -> Vec<LoopSummary> {
    let mut loops = Vec::new();
    for each in &flow.loops {
        let header = &flow.blocks[each.blocks.start];
        let first = &function.instructions[header.instructions.start];
        loops.push(LoopSummary {
            function: function.name.clone(),
            line: first.position.line,
            source: unit.module.source_of(first),
            depth: each.depth,
            instructions: flow.blocks[each.blocks.clone()].iter().map(|block| block.instructions.len()).sum(),
            irreducible: each.is_irreducible,
            warp_trips: warps.at(first),
        });
    }
    loops
}

fn blocks(function: &Function, flow: &Flow, warps: &WarpCounts) -> Vec<BlockSummary> {
    // Backwards, so that the first label of a place is the one that stays.
    let labels: HashMap<usize, &String> = function.labels.iter().rev().map(|label| (label.at, &label.name)).collect();
    let mut blocks = Vec::new();
    for block in &flow.blocks {
        let first = &function.instructions[block.instructions.start];
        let last = &function.instructions[block.instructions.end - 1];
        blocks.push(BlockSummary {
            label: labels.get(&block.instructions.start).map(|&name| name.clone()),
            lines: [first.position.line, last.position.line],
            instructions: block.instructions.len(),
            successors: block.successors().collect(),
            dominator: block.dominator,
            loop_depth: block.within.map_or(0, |id| flow.loops[id].depth),
            warp_count: warps.at(first),
        });
    }
    blocks
}

pub fn describe(unit: &Unit, kernel: &Function, counts: Option<&Counts>, with_blocks: bool) -> KernelAnalysis {
    let mut analysis = KernelAnalysis {
        name: kernel.name.clone(),
        file: unit.name.clone(),
        line: kernel.position.line,
        static_counts: by_opcode(kernel.instructions.iter().map(|each| (each, 1))),
        ..KernelAnalysis::default()
    };
    let mut functions = vec![kernel];
    if let Some(Counts { executions, .. }) = counts {
        analysis.thread_counts = Some(by_opcode(executions.iter().map(|each| (each.instruction, each.threads))));
        analysis.warp_counts = Some(by_opcode(executions.iter().map(|each| (each.instruction, each.warps))));
        functions.extend(executions.iter().map(|each| each.function).filter(|function| !ptr::eq(*function, kernel)));
        functions.dedup_by(|a, b| ptr::eq(*a, *b));
    }
    analysis.classes = classes(&analysis);
    for opcode in analysis.static_counts.keys() {
        if class_of(opcode) == UNKNOWN_CLASS {
            analysis.notes.push(format!("`{opcode}` is no opcode that is known here, so its results are unknown."));
        }
    }

    let warps = WarpCounts::new(counts);
    for function in functions {
        match Flow::new(function) {
            Ok(flow) => {
                analysis.loops.extend(loops(unit, function, &flow, &warps));
                if with_blocks && function.is_kernel {
                    analysis.blocks = Some(blocks(function, &flow, &warps));
                }
            }
            Err(error) => analysis.notes.push(format!("Its control flow is not known: {error}.")),
        }
    }
    analysis
}
