//! What a kernel holds and executes.

use crate::output::columns;
use picojoule_types::analysis::{AssumptionSummary, Count, KernelAnalysis, OpcodeCounts};
use picojoule_types::figure;
use std::cmp::Reverse;

const MOST_ACCESSES: usize = 12;

/// With its digits in groups of three.
pub fn grouped(count: Option<Count>) -> String {
    let Some(digits) = count.map(|count| count.0.to_string()) else { return "-".into() };
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

fn place(line: u32, source: Option<&String>) -> String {
    source.map_or(line.to_string(), |source| format!("{line} ({source})"))
}

fn counts(kernel: &KernelAnalysis) -> Vec<String> {
    let of = |counts: &Option<OpcodeCounts>, opcode: &str| {
        counts.as_ref().map(|counts| counts.get(opcode).copied().unwrap_or_default())
    };
    let called = kernel
        .warp_counts
        .iter()
        .flat_map(OpcodeCounts::keys)
        .filter(|opcode| !kernel.static_counts.contains_key(*opcode));
    let row = |opcode: &String| {
        (
            opcode.clone(),
            [
                kernel.static_counts.get(opcode).copied(),
                of(&kernel.thread_counts, opcode),
                of(&kernel.warp_counts, opcode),
            ],
        )
    };
    let opcodes: Vec<_> = kernel.static_counts.keys().chain(called).map(row).collect();
    let classes = kernel
        .classes
        .iter()
        .map(|each| (each.class.to_owned(), [Some(each.static_count), each.thread_count, each.warp_count]))
        .collect();
    let table = |heading: &str, mut rows: Vec<(String, [Option<Count>; 3])>| {
        rows.sort_by_key(|(_, [written, _, warps])| Reverse((*warps, *written)));
        let cells = rows.into_iter().map(|(name, counts)| (name, counts.map(grouped)));
        match kernel.exact {
            Some(_) => columns(
                [heading, ">static", ">threads", ">warps"],
                cells.map(|(name, [written, threads, warps])| [name, written, threads, warps]),
            ),
            None => columns([heading, ">static"], cells.map(|(name, [written, ..])| [name, written])),
        }
    };
    [table("class", classes), vec![String::new()], table("opcode", opcodes)].concat()
}

fn memory(kernel: &KernelAnalysis) -> Vec<String> {
    let [loads, stores, atomics, wavefronts, conflicts] = [
        kernel.global_load_sectors,
        kernel.global_store_sectors,
        kernel.global_atomic_sectors,
        kernel.shared_wavefronts,
        kernel.bank_conflicts,
    ]
    .map(grouped);
    let mut lines = vec![format!(
        "Global sectors: {loads} loaded, {stores} stored, {atomics} atomic. Shared wavefronts: {wavefronts}, of which {conflicts} are conflicts."
    )];
    let mut accesses: Vec<_> = kernel.accesses.iter().collect();
    accesses.sort_by_key(|each| Reverse((each.cost.0.saturating_sub(each.least_cost.0), each.cost)));
    let rows = accesses.iter().take(MOST_ACCESSES).map(|each| {
        let [cost, least] =
            [each.cost, each.least_cost].map(|count| format!("{:.2}", count.0 as f64 / each.requests.0 as f64));
        [
            place(each.line, each.source.as_ref()),
            each.opcode.clone(),
            grouped(Some(each.requests)),
            cost,
            least,
            each.unit.into(),
        ]
    });
    lines.extend(columns(["line", "access", ">requests", ">each costs", ">at best", ""], rows));
    lines.extend(
        (accesses.len() > MOST_ACCESSES)
            .then(|| format!("These waste the most, of {}; --json lists all.", accesses.len())),
    );
    let rows = kernel.buffers.iter().map(|each| {
        [each.name.clone(), grouped(each.requested_bytes), grouped(each.footprint_bytes), figure(each.reuse)]
    });
    if !kernel.buffers.is_empty() {
        lines.push(String::new());
        lines.extend(columns(["buffer", ">bytes requested", ">footprint, at most", ">reuse, at least"], rows));
    }
    lines
}

fn remarks(kernel: &KernelAnalysis) -> Vec<String> {
    let resources = kernel.resources.iter().map(|each| {
        let spills = each.spill_store_bytes + each.spill_load_bytes;
        format!(
            "On {}: {} registers, {} bytes of stack, {spills} of spills and {} of shared memory.",
            each.arch, each.registers, each.stack_bytes, each.shared_bytes
        )
    });
    let occupancy = kernel.occupancy.iter().map(|each| {
        let bound = if each.counts_registers { "" } else { ", before registers, which need ptxas" };
        format!(
            "Occupancy on {}: {:.0} %, with {} block(s) an SM, limited by {}{bound}.",
            each.arch,
            each.share * 100.0,
            each.blocks_per_sm,
            each.limited_by
        )
    });
    let assumptions = AssumptionSummary::in_brief(&kernel.assumptions, |each| {
        let flag = each.flag.as_ref().map(|flag| format!(" Override it as in {flag}.")).unwrap_or_default();
        format!(
            "Line {}: {} depends on an unknown value from line {}. Assumed: {}.{flag}",
            place(each.line, each.source.as_ref()),
            each.opcode,
            each.depends_on_line,
            each.assumed
        )
    });
    let verdict = match kernel.exact {
        Some(true) => "The counts are exact.",
        Some(false) if kernel.assumptions.is_empty() => "The counts are NOT exact.",
        Some(false) => {
            "The counts are NOT exact. Supplying a buffer, with =VALUE or =@FILE, settles what depends on it."
        }
        None => "Add --grid, --block and an --arg for each parameter to count a launch.",
    };
    resources.chain(occupancy).chain(assumptions).chain(kernel.notes.iter().cloned()).chain([verdict.into()]).collect()
}

pub fn detail(kernel: &KernelAnalysis) -> Vec<String> {
    let loops = kernel.loops.iter().map(|each| {
        let function = if each.function == kernel.name { String::new() } else { format!(" in {}", each.function) };
        let name = format!("{}{}{function}", "  ".repeat(each.depth - 1), place(each.line, each.source.as_ref()));
        [
            name,
            each.instructions.to_string(),
            grouped(each.warp_trips),
            if each.irreducible { "has several entries" } else { "" }.into(),
        ]
    });
    let sections = [
        Some(vec![format!("{}, from line {} of {}", kernel.name, kernel.line, kernel.file)]),
        Some(counts(kernel)),
        (!kernel.loops.is_empty())
            .then(|| columns(["loop at line", ">instructions", ">trips of all warps", ""], loops)),
        (!kernel.accesses.is_empty()).then(|| memory(kernel)),
        Some(remarks(kernel)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join(&String::new())
}
