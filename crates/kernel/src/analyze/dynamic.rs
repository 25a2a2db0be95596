//! A launch's memory behaviour, and all that keeps its counts from being exact.

use crate::{KernelWarning, Unit};
use picojoule_ptx::{Assumption, Counts, Guess, Instruction, Override, Traffic};
use picojoule_types::analysis::{AccessSummary, AssumptionSummary, BufferUse, Count, KernelAnalysis};
use std::collections::BTreeMap;

const MOST_LINES_LISTED: usize = 8;

pub fn summary(unit: &Unit, Assumption { instruction, guess, origin }: &Assumption) -> AssumptionSummary {
    let line = instruction.position.line;
    let (assumed, example) = match guess {
        Guess::Share(share) => {
            (format!("its guard holds for {} % of each warp's threads", (share * 1e4).round() / 100.0), Some("25%"))
        }
        Guess::Trips(trips) => (format!("its loop makes {trips} trips"), Some("100")),
        Guess::NeverLeaves => ("it never leaves its loop, which has another way out".into(), Some("100")),
        Guess::EvenTargets => ("threads take its targets in turn".into(), None),
        Guess::Address => ("each thread has a sector, or a bank, of its own".into(), None),
        Guess::EmptyCall => ("the function that it calls executes nothing".into(), None),
        Guess::GivenCall => ("it calls the function that was counted most".into(), None),
        Guess::Recursion(depth) => (format!("its recursion ends {depth} calls deep"), None),
    };
    AssumptionSummary {
        line,
        source: unit.module.source_of(instruction),
        opcode: instruction.opcode.clone(),
        depends_on_line: origin.position.line,
        assumed,
        flag: example.map(|example| format!("--assume {line}={example}")),
    }
}

pub fn listed(instructions: &[&Instruction], what: &str) -> Option<String> {
    let lines: Vec<String> = instructions
        .iter()
        .take(MOST_LINES_LISTED)
        .map(|each| format!("{} ({})", each.position.line, each.stem()))
        .collect();
    let more = if instructions.len() > lines.len() { " and others" } else { "" };
    (!lines.is_empty()).then(|| format!("Line {}{more}: {what}", lines.join(", ")))
}

/// Accesses outside their buffers. Counts that rest on guesses prove none.
pub fn overruns(counts: &Counts) -> Vec<KernelWarning> {
    let mut found = Vec::new();
    for each in counts.footprints.iter().filter(|_| counts.is_exact()) {
        if let Some(line) = each.overrun_line {
            found.push(KernelWarning::Overrun { line, buffer: each.name.clone(), size_bytes: each.size_bytes });
        }
    }
    found
}

pub fn notes(counts: &Counts, overrides: &BTreeMap<u32, Override>, loop_lines: &[u32]) -> Vec<String> {
    let [addresses, branches] = &counts.sampled;
    let too_large = "In a launch this large, shared memory and the buffers that the kernel writes to are not followed.";
    let found = [
        counts.is_too_large_to_follow.then(|| too_large.into()),
        listed(
            addresses.as_slice(),
            "addresses are too irregular to follow in full, so sectors and wavefronts are from a sample.",
        ),
        listed(branches.as_slice(), "branches are too irregular to follow in full, so all counts are from a sample."),
        listed(&counts.unmodelled, "this traffic is counted by opcode, and is in no count of sectors or wavefronts."),
        listed(
            &counts.irregular_loops,
            "what this loop computes follows no line or period, and it is too long to step through. No buffer settles that.",
        ),
        listed(&counts.external_calls, "the function that is called has no body here, and is not counted."),
        listed(counts.trap.as_slice(), "some threads trap, which on a GPU ends the whole launch."),
    ];
    let is_used = |line: u32| {
        loop_lines.contains(&line) || counts.assumptions.iter().any(|each| each.instruction.position.line == line)
    };
    let unused = overrides
        .keys()
        .filter(|&&line| !is_used(line))
        .map(|line| format!("Nothing on line {line} depends on data, so what was assumed of it is not used."));
    found.into_iter().flatten().chain(unused).collect()
}

pub fn attach(
    analysis: &mut KernelAnalysis,
    unit: &Unit,
    counts: &Counts,
    overrides: &BTreeMap<u32, Override>,
    may_be_exact: bool,
) {
    analysis.exact = Some(may_be_exact && counts.is_exact() && unit.module.diagnostics.is_empty());
    [
        analysis.global_load_sectors,
        analysis.global_store_sectors,
        analysis.global_atomic_sectors,
        analysis.shared_wavefronts,
    ] = [Traffic::GlobalLoad, Traffic::GlobalStore, Traffic::GlobalAtomic, Traffic::Shared]
        .map(|traffic| Some(Count(counts.cost(traffic))));
    let shared = counts.accesses.iter().filter(|access| access.traffic == Traffic::Shared);
    analysis.bank_conflicts =
        Some(Count(shared.map(|access| access.cost.saturating_sub(access.least_cost)).fold(0, u128::saturating_add)));
    analysis.accesses.extend(counts.accesses.iter().map(|access| AccessSummary {
        line: access.instruction.position.line,
        source: unit.module.source_of(access.instruction),
        opcode: access.instruction.opcode.clone(),
        unit: if access.traffic == Traffic::Shared { "wavefronts" } else { "sectors" },
        requests: Count(access.requests),
        cost: Count(access.cost),
        least_cost: Count(access.least_cost),
    }));
    analysis.buffers.extend(counts.footprints.iter().map(|each| {
        BufferUse {
            name: each.name.clone(),
            arg: each.argument,
            size_bytes: each.size_bytes,
            requested_bytes: each.requested_bytes.map(Count),
            footprint_bytes: each.touched_bytes.map(Count),
            reuse: each
                .requested_bytes
                .zip(each.touched_bytes.filter(|&bytes| bytes > 0))
                .map(|(requested, touched)| requested as f64 / touched as f64),
        }
    }));
    analysis.assumptions.extend(counts.assumptions.iter().map(|each| summary(unit, each)));
    let loop_lines: Vec<u32> =
        analysis.loops.iter().map(|each| each.line).filter(|_| !counts.assumptions.is_empty()).collect();
    analysis.notes.extend(notes(counts, overrides, &loop_lines));
    if may_be_exact {
        analysis.notes.extend(overruns(counts).iter().map(ToString::to_string));
    }
}
