//! How often each instruction of ptxas's machine code is executed, from the counts of the PTX that it comes from.
//!
//! ptxas unrolls loops, copies blocks and moves instructions out of loops. So an instruction's own line does not give
//! its count. Loads, stores and arithmetic on reals become one instruction each, and they give their basic block's.

use crate::code::{Code, Op};
use picojoule_stats::median;
use picojoule_types::analysis::MachineInstruction;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// A mnemonic's start, and the stems of the PTX instructions that become exactly one of it.
const ANCHORS: [(&str, &[&str]); 16] = [
    ("LDG", &["ld"]),
    ("LDS", &["ld", "ldmatrix"]),
    ("STG", &["st"]),
    ("STS", &["st"]),
    ("ATOM", &["atom"]),
    ("RED", &["atom", "red"]),
    ("FFMA", &["fma", "mad", "add", "sub"]),
    ("FADD", &["add", "sub"]),
    ("FMUL", &["mul"]),
    ("DFMA", &["fma", "mad", "add", "sub"]),
    ("DADD", &["add", "sub"]),
    ("DMUL", &["mul"]),
    ("HFMA2", &["fma"]),
    ("MUFU", &["ex2", "lg2", "sin", "cos", "rsqrt", "tanh"]),
    ("SHFL", &["shfl"]),
    ("BAR", &["bar", "barrier"]),
];
/// For a loop that has none of those. ptxas also makes the first three for addresses, and may split a product in two.
const WEAK_ANCHORS: [(&str, &[&str]); 7] = [
    ("LOP3", &["xor"]),
    ("IMAD", &["mad"]),
    ("POPC", &["popc"]),
    ("HMMA", &["mma", "wmma"]),
    ("IMMA", &["mma", "wmma"]),
    ("DMMA", &["mma", "wmma"]),
    ("WARPGROUP.DEPBAR", &["wgmma"]),
];

pub fn stem(instruction: &MachineInstruction) -> &str {
    instruction.mnemonic.split('.').next().unwrap_or_default()
}

fn is_among(anchors: &[(&str, &[&str])], instruction: &MachineInstruction, op: &Op) -> bool {
    let is_its = |(start, stems): &(&str, &[&str])| {
        instruction.mnemonic.starts_with(start) && stems.contains(&op.instruction.stem())
    };
    !instruction.mnemonic.contains(".MOV") && anchors.iter().any(is_its)
}

fn basic_blocks(machine: &[MachineInstruction]) -> Vec<Range<usize>> {
    let mut starts = vec![0, machine.len()];
    for (at, instruction) in machine.iter().enumerate() {
        starts.extend(instruction.target.filter(|target| *target < machine.len()));
        if ["BRA", "BRX", "EXIT", "RET"].contains(&stem(instruction)) {
            starts.push(at + 1);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// A loop of the machine code without those inside it, or what lies outside all loops.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Region {
    start: usize,
    /// The loop of the PTX that it comes from.
    source: Option<usize>,
    depth: usize,
}

/// By instruction.
fn regions(code: &Code, machine: &[MachineInstruction], ops: &[Option<usize>]) -> Vec<Region> {
    let mut loops = Vec::new();
    for (at, instruction) in machine.iter().enumerate().filter(|(_, each)| stem(each) == "BRA") {
        let source = ops[at].and_then(|op| code.ops[op].within);
        loops
            .extend(instruction.target.filter(|start| *start <= at).zip(source).map(|(start, id)| (start..at + 1, id)));
    }
    loops.sort_by_key(|(span, _)| Reverse(span.len()));
    let mut regions = vec![Region::default(); machine.len()];
    for (span, id) in loops {
        let own = Region { start: span.start, source: Some(id), depth: code.loops_around(code.loops[id].head).count() };
        regions[span].fill(own);
    }
    regions
}

struct Counter<'a> {
    code: &'a Code<'a>,
    machine: &'a [MachineInstruction],
    ops: &'a [Option<usize>],
    regions: Vec<Region>,
    /// By instruction: the operation that it is an anchor for.
    anchors: Vec<Option<usize>>,
    /// By operation: the region that has most copies of it, and how many. The others hold only a loop's last trips.
    homes: FxHashMap<usize, (Region, f64)>,
}

impl Counter<'_> {
    fn find_anchors(&mut self) {
        let of_kind = |kinds: &[(&str, &[&str])], at: usize| {
            self.ops[at].filter(|&op| is_among(kinds, &self.machine[at], &self.code.ops[op]))
        };
        let mut anchors: Vec<Option<usize>> = (0..self.machine.len()).map(|at| of_kind(&ANCHORS, at)).collect();
        let anchored: Vec<Region> =
            anchors.iter().zip(&self.regions).filter_map(|(op, own)| op.and(Some(*own))).collect();
        for (at, region) in self.regions.iter().enumerate() {
            if region.source.is_some() && !anchored.contains(region) {
                anchors[at] = of_kind(&WEAK_ANCHORS, at).filter(|&op| self.code.ops[op].within == region.source);
            }
        }
        self.anchors = anchors;
    }

    fn find_homes(&mut self) {
        let mut copies: FxHashMap<(usize, Region), u32> = FxHashMap::default();
        for (op, &region) in self.anchors.iter().zip(&self.regions) {
            if let Some(op) = op {
                *copies.entry((*op, region)).or_default() += 1;
            }
        }
        let mut copies: Vec<_> = copies.into_iter().collect();
        copies.sort_by_key(|&((op, region), count)| (op, region.depth, count, Reverse(region.start)));
        // A `wmma` becomes several instructions, and the region with fewest has one copy of it.
        let each = |op: usize| match self.code.ops[op].instruction.stem() {
            "wmma" => copies.iter().filter(|((own, _), _)| *own == op).map(|(_, count)| *count).min().unwrap_or(1),
            _ => 1,
        };
        let home =
            |&((op, region), count): &((usize, Region), u32)| (op, (region, f64::from(count) / f64::from(each(op))));
        self.homes = copies.iter().map(home).collect();
    }

    /// How often this copy of an anchor runs for each execution of its operation.
    fn share(&self, at: usize) -> Option<f64> {
        let (home, copies) = self.homes[&self.anchors[at]?];
        Some(if home == self.regions[at] { 1.0 / copies } else { 0.0 })
    }

    /// The share of its loop's trips for which each region runs.
    fn region_shares(&self) -> FxHashMap<Region, f64> {
        let mut shares: FxHashMap<Region, Vec<f64>> = FxHashMap::default();
        for (at, &region) in self.regions.iter().enumerate() {
            if region.source.is_some() && self.anchors[at].is_some_and(|op| self.code.ops[op].within == region.source) {
                shares.entry(region).or_default().extend(self.share(at));
            }
        }
        shares.into_iter().filter_map(|(region, own)| Some((region, median(own)?))).collect()
    }

    fn of_block(&self, block: Range<usize>, region_share: f64) -> f64 {
        let warps = |at: usize| Some(self.code.ops[self.ops[at]?].warps);
        let unguarded = block.clone().filter(|&at| !self.machine[at].is_guarded);
        let by_anchors = median(unguarded.clone().filter_map(|at| Some(self.share(at)? * warps(at)?)));
        let by_all = median(unguarded.filter_map(warps)).or(median(block.clone().filter_map(warps)));
        let most = match self.regions[block.start].source {
            Some(id) => self.code.ops[self.code.loops[id].head].warps,
            None => block.filter_map(|at| self.ops[at]).map(|op| self.code.calls(op)).fold(0.0, f64::max),
        };
        by_anchors.unwrap_or(by_all.unwrap_or(0.0).min(most) * region_share).min(most)
    }
}

/// By instruction: the warps that issue it in the whole launch. `ops` has each one's operation.
pub fn executions(code: &Code, machine: &[MachineInstruction], ops: &[Option<usize>]) -> Vec<f64> {
    let regions = regions(code, machine, ops);
    let mut counter = Counter { code, machine, ops, regions, anchors: Vec::new(), homes: FxHashMap::default() };
    counter.find_anchors();
    counter.find_homes();
    let shares = counter.region_shares();
    let mut warps = vec![0.0; machine.len()];
    for block in basic_blocks(machine) {
        let share = shares.get(&counter.regions[block.start]).copied().unwrap_or(1.0);
        warps[block.clone()].fill(counter.of_block(block, share));
    }
    warps
}
