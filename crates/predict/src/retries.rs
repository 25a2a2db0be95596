//! Atomics on shared memory that the hardware lacks, for which ptxas writes a loop around a compare-and-swap.

use crate::code::{Code, Kind, Op};
use crate::sample::{Sample, requests_of};
use picojoule_ptx::Area;
use rustc_hash::{FxHashMap, FxHashSet};

/// Those on reals, and arithmetic on 64 bits.
fn is_looped(op: &Op) -> bool {
    let is_native = ["s32", "u32", "b32", "cas", "exch"].into_iter().any(|word| op.has(word));
    op.kind == Kind::Atomic && !is_native
}

/// By request: the rounds until its last lane has won, or 0 if it needs none. One lane of a block wins on an address in
/// each round, so a warp also waits for the others that aim there.
pub fn rounds(code: &Code, sample: &Sample) -> Vec<f64> {
    let trace = &sample.trace;
    let mut looped = Vec::new();
    let mut rivals: FxHashMap<_, FxHashSet<usize>> = FxHashMap::default();
    for (warp, steps) in trace.warps.iter().enumerate() {
        for step in steps.iter().filter(|step| is_looped(&code.ops[step.site as usize])) {
            if let Some(request) = requests_of(trace, step).first().filter(|request| request.area == Area::Shared) {
                // Warps that each spread over many addresses seldom meet at one moment.
                let place = request.first_address.filter(|_| request.distinct_addresses == 1).ok_or(warp);
                rivals.entry((step.site, place)).or_default().insert(warp);
                looped.push((step, request, place));
            }
        }
    }
    let mut rounds = vec![0.0; trace.requests.len()];
    for (step, request, place) in looped {
        let warps = rivals[&(step.site, place)].len() as f64;
        rounds[step.requests.start as usize] = warps * f64::from(request.most_on_one_address.max(1));
    }
    rounds
}
