//! Loops that the recorded block never enters. However few warps run one, each must go through it in order.

use crate::DeviceProfile;
use crate::code::{Code, Kind, Loop};
use crate::schedule::BRANCH_CYCLES;
use rustc_hash::FxHashMap;

/// For a lone warp whose loads all hit L1, each time that it enters.
fn cycles(code: &Code, own: &Loop, profile: &DeviceProfile) -> f64 {
    let entries = (code.ops[own.head].warps / own.trips).max(1.0);
    let mut ops: Vec<_> = code.ops[own.span.clone()].iter().filter(|op| op.warps > 0.0).collect();
    for stretch in ops.chunk_by_mut(|a, b| a.stretch == b.stretch) {
        stretch.sort_by_key(|op| op.rank);
    }
    let mut ready_at = FxHashMap::<u32, f64>::default();
    let mut now = 0.0;
    let mut total = 0.0;
    // The second trip also waits for what the first left it.
    for _ in 0..2 {
        total = 0.0;
        for op in &ops {
            let start = op.reads.iter().filter_map(|register| ready_at.get(register)).copied().fold(now, f64::max);
            let (next, latency) = match op.kind {
                _ if op.is_removed => (now, 0.0),
                Kind::Branch => (start + BRANCH_CYCLES, 0.0),
                Kind::Load | Kind::Atomic => (start + op.issued(), profile.latency_cycles.l1),
                _ => (start + op.issued(), op.work.latency_cycles),
            };
            for &register in &op.writes {
                ready_at.insert(register, start + latency);
            }
            total += (next - now) * op.warps / entries;
            now = next;
        }
    }
    total
}

/// `weights` are the sample's, which are zero for what it lacks.
pub fn longest_unsampled_cycles(code: &Code, weights: &[f64], profile: &DeviceProfile) -> f64 {
    let is_missed = |own: &Loop| weights[own.head] == 0.0 && code.ops[own.head].warps > 0.0;
    let is_in_missed = |own: &Loop| own.parent.is_some_and(|id| is_missed(&code.loops[id]));
    let outermost = code.loops.iter().filter(|own| is_missed(own) && !is_in_missed(own));
    outermost.map(|own| cycles(code, own, profile)).fold(0.0, f64::max)
}
