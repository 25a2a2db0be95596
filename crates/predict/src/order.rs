//! The order in which ptxas issues instructions: short branches become guards, and loads move up.

use crate::DeviceProfile;
use crate::code::{Code, Kind, Op};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// A branch over at most so many instructions becomes a guard on them.
const MOST_GUARDED: f64 = 7.0;
/// An access is compared with this many earlier ones of the other kind.
const MOST_COMPARED: usize = 32;
/// Instructions move up by about as many places as there are registers to hold their results.
const WINDOW: Range<usize> = 24..96;
/// Or by this many, where the machine code shows that they did.
const WIDEST_WINDOW: usize = 192;
/// Loads that ptxas has put together lie at most so many places apart, on average.
const MOST_BUNCHED_PLACES: usize = 3;

/// Whether the operations that a branch jumps over are few and simple enough to be guarded instead.
fn can_be_guarded(arm: &[Op]) -> bool {
    let mut issued = 0.0;
    for op in arm {
        issued += op.issued();
        let is_simple = op.kind.is_access() || op.kind == Kind::Compute;
        if !is_simple || op.jumps_to_it.unwrap_or(0) > 0 || issued > MOST_GUARDED {
            return false;
        }
    }
    true
}

fn guard_short_branches(ops: &mut [Op], has_machine_code: bool) {
    for at in 0..ops.len() {
        let Some(target) = ops[at].target else { continue };
        let is_conditional = ops[at].instruction.stem() == "bra" && ops[at].instruction.guard.is_some();
        let is_gone =
            |op: &Op| if has_machine_code { op.own_share == 0.0 } else { can_be_guarded(&ops[at + 1..target]) };
        if !is_conditional || target <= at || !is_gone(&ops[at]) {
            continue;
        }
        let predicate = ops[at].reads.last().copied();
        for op in &mut ops[at + 1..target] {
            op.reads.extend(predicate);
        }
        ops[at].is_removed = ops[at].helpers + ops[at].controls == 0.0;
        ops[at].kind = Kind::Compute;
        ops[target].jumps_to_it = ops[target].jumps_to_it.map(|jumps| jumps.saturating_sub(1));
    }
}

/// Numbers the stretches: basic blocks, joined across branches that have become guards.
fn mark_stretches(ops: &mut [Op]) {
    let mut stretch = 0;
    let mut has_ended = false;
    for op in ops {
        if has_ended || op.jumps_to_it.is_some_and(|jumps| jumps > 0) {
            stretch += 1;
        }
        op.stretch = stretch;
        has_ended = op.kind == Kind::Branch;
    }
}

fn may_overlap(a: &Op, b: &Op) -> bool {
    let space = |op: &Op| ["global", "shared", "local", "const"].into_iter().position(|name| op.has(name));
    let is_elsewhere = space(a).zip(space(b)).is_some_and(|(a, b)| a != b) || a.has("nc") || b.has("nc");
    let is_beside = a.address.zip(b.address).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1);
    !is_elsewhere && !is_beside
}

fn stays_in_place(op: &Op) -> bool {
    !matches!(op.kind, Kind::Compute | Kind::Load | Kind::Store | Kind::AsyncCopy) || op.is_ordered()
}

/// An operation that must come after another.
#[derive(Clone, Copy)]
struct Follower {
    op: usize,
    needs_result: bool,
}

/// By operation.
fn followers(ops: &[Op]) -> Vec<SmallVec<[Follower; 4]>> {
    let mut followers = vec![SmallVec::new(); ops.len()];
    let mut writers: FxHashMap<u32, usize> = FxHashMap::default();
    let mut readers: FxHashMap<u32, SmallVec<[usize; 2]>> = FxHashMap::default();
    let mut loads: Vec<usize> = Vec::new();
    let mut stores: Vec<usize> = Vec::new();
    let mut fence = None;
    for (at, op) in ops.iter().enumerate() {
        let mut follow = |earlier: usize, needs_result| followers[earlier].push(Follower { op: at, needs_result });
        for &writer in op.reads.iter().filter_map(|register| writers.get(register)) {
            follow(writer, true);
        }
        for &register in &op.writes {
            for reader in readers.remove(&register).unwrap_or_default() {
                follow(reader, false);
            }
            if let Some(writer) = writers.insert(register, at) {
                follow(writer, false);
            }
        }
        for &register in &op.reads {
            readers.entry(register).or_default().push(at);
        }
        if op.kind.is_access() && !op.is_removed {
            let (own, others) = if op.kind == Kind::Load { (&mut loads, &stores) } else { (&mut stores, &loads) };
            let mut recent = others.iter().rev().take(MOST_COMPARED).copied();
            if let Some(clash) = recent.find(|&other| may_overlap(op, &ops[other])) {
                follow(clash, false);
            }
            if let Some(fence) = fence {
                follow(fence, false);
            }
            own.push(at);
        }
        if stays_in_place(op) {
            fence = Some(at);
        }
    }
    followers
}

/// As the assembler reckons it, which knows no address.
fn latency_cycles(op: &Op, profile: &DeviceProfile) -> f64 {
    match op.kind {
        _ if op.is_removed => 0.0,
        Kind::Load if op.has("shared") || op.has("const") => profile.latency_cycles.shared,
        Kind::Load | Kind::Atomic => profile.latency_cycles.l2,
        _ => op.work.latency_cycles,
    }
}

/// The least goes first: what is removed, then whatever can start soonest, and of those a load.
fn priority(op: &Op, start: f64) -> (u64, bool) {
    if op.is_removed { (0, false) } else { (start as u64 + 1, op.kind != Kind::Load) }
}

/// Orders one stretch, choosing each time among the next `window` operations that are not removed.
fn rank(ops: &mut [Op], window: usize, profile: &DeviceProfile) {
    let followers = followers(ops);
    // By operation: how many of those that it follows have no rank yet.
    let mut missing = vec![0_usize; ops.len()];
    for follower in followers.iter().flatten() {
        missing[follower.op] += 1;
    }
    let is_pinned: Vec<bool> = ops.iter().map(stays_in_place).collect();
    let mut ready_at = vec![0.0_f64; ops.len()];
    let mut candidates = Vec::new();
    let mut kept_candidates = 0;
    let mut next = 0;
    let mut now = 0.0_f64;
    for rank in 0..ops.len() {
        while next < ops.len() && kept_candidates < window && candidates.len() < 4 * window {
            candidates.push(next);
            kept_candidates += usize::from(!ops[next].is_removed);
            next += 1;
        }
        let free =
            candidates.iter().enumerate().filter(|&(place, &at)| missing[at] == 0 && (place == 0 || !is_pinned[at]));
        let best = free.min_by_key(|&(_, &at)| priority(&ops[at], ready_at[at].max(now)));
        let at = candidates.remove(best.map_or(0, |(place, _)| place));
        let mut start = ready_at[at];
        if !ops[at].is_removed {
            start = start.max(now);
            now = start + ops[at].work.instructions;
            kept_candidates -= 1;
        }
        for &Follower { op, needs_result } in &followers[at] {
            missing[op] -= 1;
            if needs_result {
                ready_at[op] = ready_at[op].max(start + latency_cycles(&ops[at], profile));
            }
        }
        ops[at].rank = rank;
    }
}

fn has_bunched_loads(stretch: &[Op]) -> bool {
    let places = || stretch.iter().filter_map(|op| op.load_place);
    let span = places().max().zip(places().min()).map_or(0, |(last, first)| last - first);
    span > 0 && span <= MOST_BUNCHED_PLACES * (places().count() - 1)
}

/// Gives each operation its stretch and its rank.
pub fn arrange(code: &mut Code, registers: u64, has_machine_code: bool, profile: &DeviceProfile) {
    guard_short_branches(&mut code.ops, has_machine_code);
    mark_stretches(&mut code.ops);
    let window = (registers as usize).clamp(WINDOW.start, WINDOW.end);
    for stretch in code.ops.chunk_by_mut(|a, b| a.stretch == b.stretch) {
        if stretch[0].warps > 0.0 {
            rank(stretch, if has_bunched_loads(stretch) { WIDEST_WINDOW } else { window }, profile);
        }
    }
}
