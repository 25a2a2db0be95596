//! Which block of a launch is recorded.

use crate::code::Code;
use picojoule_ptx::Trace;

/// Code that a block runs this many times as often as the average block is rare.
const RARE: f64 = 4.0;
/// Rare code that is this share of the launch all the same is no mark against the block that runs it.
const WEIGHTY_SHARE: f64 = 0.1;
/// Binary 0101...: a third of the way through each power of two.
const THIRDS: u64 = u64::MAX / 3;

/// In the order in which they are tried. The very middle of a grid lies at the start of a row and of a plane wherever
/// those are powers of two, so the first two lie a little to each side of it.
pub fn candidates(grid: [u64; 3]) -> Vec<[u64; 3]> {
    let aside = |size: u64| THIRDS % (1 << (size / 4).max(1).ilog2());
    let mut all = vec![
        grid.map(|size| size / 2 + aside(size)),
        grid.map(|size| size / 2 - aside(size)),
        [0; 3],
        grid.map(|size| size - 1),
    ];
    all.dedup();
    all
}

/// From 0 to 1: how far a block runs the launch's code, with as many lanes, and no other. The launch has so many `blocks`.
pub fn likeness(trace: &Trace, code: &Code, blocks: f64) -> f64 {
    let mut traced = vec![(0.0, 0.0); code.ops.len()];
    for step in trace.warps.iter().flatten() {
        let (warps, threads) = &mut traced[step.site as usize];
        *warps += 1.0;
        *threads += f64::from(step.lanes);
    }
    let mut matched = 0.0;
    let mut usual_steps = 0.0;
    let mut rare_warps = 0.0;
    for (op, &(warps, threads)) in code.ops.iter().zip(&traced).filter(|(op, own)| op.warps > 0.0 && own.0 > 0.0) {
        let [own, usual] = [threads / warps, op.threads / op.warps].map(|lanes| lanes.max(1.0));
        matched += op.warps * own.min(usual) / own.max(usual);
        if warps <= RARE * op.warps / blocks {
            usual_steps += warps;
        } else {
            rare_warps += op.warps;
        }
    }
    let steps: f64 = traced.iter().map(|(warps, _)| warps).sum();
    let all_warps = code.warp_instructions().max(1.0);
    let usual_share = if rare_warps >= WEIGHTY_SHARE * all_warps { 1.0 } else { usual_steps / steps.max(1.0) };
    matched / all_warps * usual_share
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_candidate_lies_inside_its_row_and_every_one_inside_the_grid() {
        for row in [4, 32, 4096] {
            let x = candidates([262_144, 1, 1])[0][0] % row;
            assert!(0 < x && x < row - 1);
        }
        for size in 1..200 {
            assert!(candidates([size; 3]).iter().flatten().all(|&index| index < size));
        }
    }
}
