//! Counts by opcode and class, loops and blocks.

use crate::file::Unit;
use picojoule_ptx::{Counts, Flow, Function, Instruction, UNKNOWN_CLASS, class_of};
use picojoule_types::analysis::{BlockSummary, ClassCounts, Count, KernelAnalysis, LoopSummary, OpcodeCounts};
use std::collections::{BTreeMap, HashMap};

fn by_opcode<'a>(counts: impl Iterator<Item = (&'a Instruction, u128)>) -> OpcodeCounts {
    let mut totals: HashMap<&str, u128> = HashMap::new();
    for (instruction, count) in counts {
        let total = totals.entry(&instruction.opcode).or_default();
        *total = total.saturating_add(count);
    }
    totals.into_iter().map(|(opcode, total)| (opcode.to_owned(), Count(total))).collect()
}

fn classes(analysis: &KernelAnalysis) -> Vec<ClassCounts> {
    let mut classes: BTreeMap<&str, [u128; 3]> = BTreeMap::new();
    for (at, counts) in [Some(&analysis.static_counts), analysis.thread_counts.as_ref(), analysis.warp_counts.as_ref()]
        .into_iter()
        .enumerate()
    {
        for (opcode, count) in counts.into_iter().flatten() {
            let total = &mut classes.entry(class_of(opcode)).or_default()[at];
            *total = total.saturating_add(count.0);
        }
    }
    let if_launched = |count| analysis.thread_counts.as_ref().map(|_| Count(count));
    let row = |(class, [written, threads, warps]): (_, [u128; 3])| ClassCounts {
        class,
        static_count: Count(written),
        thread_count: if_launched(threads),
        warp_count: if_launched(warps),
    };
    classes.into_iter().map(row).collect()
}

pub fn describe(unit: &Unit, kernel: &Function, counts: Option<&Counts>, with_blocks: bool) -> KernelAnalysis {
    let executions = || counts.into_iter().flat_map(|counts| &counts.executions);
    let mut analysis = KernelAnalysis {
        name: kernel.name.clone(),
        file: unit.name.clone(),
        line: kernel.position.line,
        static_counts: by_opcode(kernel.instructions.iter().map(|each| (each, 1))),
        thread_counts: counts.map(|_| by_opcode(executions().map(|each| (each.instruction, each.threads)))),
        warp_counts: counts.map(|_| by_opcode(executions().map(|each| (each.instruction, each.warps)))),
        ..KernelAnalysis::default()
    };
    analysis.classes = classes(&analysis);
    let strange = analysis.static_counts.keys().filter(|opcode| class_of(opcode) == UNKNOWN_CLASS);
    analysis.notes.extend(
        strange.map(|opcode| format!("`{opcode}` is no opcode that is known here, so its results are unknown.")),
    );

    let warps: HashMap<*const Instruction, u128> =
        executions().map(|each| (std::ptr::from_ref(each.instruction), each.warps)).collect();
    let warps_at = |instruction: &Instruction| {
        counts.map(|_| Count(warps.get(&std::ptr::from_ref(instruction)).copied().unwrap_or(0)))
    };
    let mut callees: Vec<&Function> =
        executions().map(|each| each.function).filter(|function| !std::ptr::eq(*function, kernel)).collect();
    callees.dedup_by(|a, b| std::ptr::eq(*a, *b));
    for function in std::iter::once(kernel).chain(callees) {
        let code = &function.instructions;
        let Ok(flow) = Flow::new(function)
            .map_err(|error| analysis.notes.push(format!("Its control flow is not known: {error}.")))
        else {
            continue;
        };
        analysis.loops.extend(flow.loops.iter().map(|each| {
            let (blocks, first) =
                (&flow.blocks[each.blocks.clone()], &code[flow.blocks[each.blocks.start].instructions.start]);
            LoopSummary {
                function: function.name.clone(),
                line: first.position.line,
                source: unit.module.source_of(first),
                depth: each.depth,
                instructions: blocks.iter().map(|block| block.instructions.len()).sum(),
                irreducible: each.is_irreducible,
                warp_trips: warps_at(first),
            }
        }));
        if with_blocks && function.is_kernel {
            let labels: HashMap<usize, &String> =
                function.labels.iter().rev().map(|label| (label.at, &label.name)).collect();
            let blocks = flow.blocks.iter().map(|block| BlockSummary {
                label: labels.get(&block.instructions.start).map(|&name| name.clone()),
                lines: [block.instructions.start, block.instructions.end - 1].map(|at| code[at].position.line),
                instructions: block.instructions.len(),
                successors: block.successors().collect(),
                dominator: block.dominator,
                loop_depth: block.within.map_or(0, |id| flow.loops[id].depth),
                warp_count: warps_at(&code[block.instructions.start]),
            });
            analysis.blocks = Some(blocks.collect());
        }
    }
    analysis
}
