//! Covers a launch with boxes of warps that behave alike, running one warp for each.

use super::axes::{Axis, GRID_AXES};
use super::block::Barriers;
use super::warp::Warp;
use super::{Machine, Stop};

/// Indices `first`, `first + step`, ... along one axis.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    step: u64,
    count: u64,
}

type Region = [Run; GRID_AXES];

/// Boxes that are cut short this often in a row may follow a period.
const CUTS_BEFORE_A_PERIOD: u32 = 3;
/// A launch is lopsided once a warp takes this many steps, and this many times the steps of another.
const HEAVY_STEPS: u64 = 5000;
const LOPSIDED_RATIO: u64 = 20;
/// Its heavy warps make the samples coarse just where the work is, so its blocks get at least so many.
const LEAST_SAMPLES: f64 = 24.0;
/// Where samples are spread evenly, the blocks get as many as take about these steps, within these bounds.
const EVEN_STEPS: f64 = 70_000.0;
const EVEN_SAMPLES: [f64; 2] = [8.0, 128.0];

/// What the warps that were run have taken.
#[derive(Default)]
struct Costs {
    fewest_steps: u64,
    most_steps: u64,
    real_steps: u64,
    warps: u64,
}

impl Costs {
    /// `spared_steps` were not run, but show the warp to be heavy all the same.
    fn add(&mut self, real_steps: u64, spared_steps: u64) {
        let steps = real_steps.saturating_add(spared_steps);
        self.fewest_steps = self.fewest_steps.min(steps);
        self.most_steps = self.most_steps.max(steps);
        self.real_steps += real_steps;
        self.warps += 1;
    }

    /// The least that the blocks should get. `None` if samples may grow ever coarser.
    fn wanted_samples(&self, is_even: bool) -> Option<f64> {
        let is_lopsided = self.most_steps > HEAVY_STEPS && self.most_steps / LOPSIDED_RATIO > self.fewest_steps;
        let least = if is_lopsided { Some(LEAST_SAMPLES) } else { None };
        if !is_even {
            return least;
        }
        let affordable = EVEN_STEPS * self.warps as f64 / self.real_steps.max(1) as f64;
        Some(affordable.clamp(least.unwrap_or(EVEN_SAMPLES[0]), EVEN_SAMPLES[1]))
    }
}

/// By axis, the most blocks that one of so many samples may stand for.
fn longest_samples(blocks: [u64; 3], samples: f64) -> [u64; 3] {
    let log_blocks: f64 = blocks.iter().map(|&count| (count as f64).ln()).sum();
    let kept_share = (1.0 - samples.ln() / log_blocks).max(0.0);
    // An odd stride does not keep to one column of a picture.
    blocks.map(|count| (count as f64).powf(kept_share) as u64 | 1)
}

/// A block's warps as a box, and how far each of its axes moves the thread index along the same axis. Rows that
/// do not line up with warps have no such box.
fn warp_box([width, height, depth]: [u64; 3]) -> Option<([u64; 3], [u64; 3])> {
    match (width % 32, 32 % width) {
        (0, _) => Some(([width / 32, height, depth], [32, 1, 1])),
        (_, 0) if height % (32 / width) == 0 => Some(([1, height / (32 / width), depth], [0, 32 / width, 1])),
        _ => None,
    }
}

impl Machine<'_> {
    /// The box of blocks that starts at `corner`.
    pub fn cover_blocks(&mut self, corner: [u64; 3], blocks: [u64; 3]) -> Result<(), Stop> {
        let Some(kernel) = self.program.kernel_routine() else { return Ok(()) };
        let launch = self.launch;
        let block = launch.block.map(u64::from);
        let lined_up = warp_box(block);
        let (warps, thread_slopes) = lined_up.unwrap_or(([block.iter().product::<u64>().div_ceil(32), 1, 1], [0; 3]));
        let firsts = [[0; 3], corner].concat();
        let counts = [warps, blocks].concat();
        let mut regions: Vec<(Region, u32)> =
            vec![(std::array::from_fn(|axis| Run { first: firsts[axis], step: 1, count: counts[axis] }), 0)];
        let mut costs = Costs { fewest_steps: u64::MAX, ..Costs::default() };
        while let Some((region, cuts)) = regions.pop() {
            let [x, y, z, block_index @ ..] = region.map(|run| run.first);
            let number = x + warps[0] * (y + warps[1] * z);
            let mut warp = Warp::new(kernel, launch.block, number, block_index);
            warp.spread(std::array::from_fn(|axis| region[axis].step * thread_slopes.get(axis).unwrap_or(&1)));
            let is_even = self.has_costly_loop && self.effort.spreads_costly_samples;
            let samples = costs.wanted_samples(is_even);
            let axis = |(at, run): (usize, &Run)| {
                // A sample never stands for the last block, which is often unlike the others.
                let longest = match (at.checked_sub(warps.len()), samples) {
                    (Some(along), Some(samples)) => {
                        (run.count - 1).min(longest_samples(blocks, samples)[along] / run.step)
                    }
                    (None, Some(_)) => run.count,
                    _ => run.count - 1,
                };
                Axis::new(run.count, if is_even { u64::MAX } else { run.first / run.step }, longest)
            };
            self.axes.0 = region.iter().enumerate().map(axis).collect();
            if lined_up.is_none() {
                self.axes.0[0].extent = 1;
            }
            self.steps += 8 + kernel.register_bits.len() as u64 / 16;
            self.ledger.open();
            let steps_before = self.steps;
            self.spared_steps = 0;
            self.run_warp(&mut warp, &mut Barriers::default(), u64::MAX)?;
            costs.add(self.steps - steps_before, self.spared_steps);
            let extents: Vec<u64> = self.axes.0.iter().map(|axis| axis.extent).collect();
            self.ledger.close(0, &extents);
            let along_blocks = &self.axes.0[warps.len()..];
            if !is_even && along_blocks.iter().any(|axis| axis.has_sampled_branch) {
                let sample_blocks: f64 = along_blocks.iter().map(|axis| axis.extent as f64).product();
                self.coarsest_sample_blocks = self.coarsest_sample_blocks.max(sample_blocks);
            }
            // Each phase of a period would need its own samples of the heavy warps.
            self.add_uncovered(region, if samples.is_some() { 0 } else { cuts }, &mut regions);
        }
        Ok(())
    }

    /// Adds to `regions` the parts of `region` that lie outside the box, which has shrunk.
    /// It was cut `cuts` times before.
    fn add_uncovered(&self, region: Region, cuts: u32, regions: &mut Vec<(Region, u32)>) {
        let tries_a_period = cuts % CUTS_BEFORE_A_PERIOD == CUTS_BEFORE_A_PERIOD - 1;
        let mut part = region;
        for (axis, Run { first, step, count }) in region.into_iter().enumerate() {
            let extent = self.axes.0[axis].extent;
            if extent >= count {
                continue;
            }
            let rest = Run { first: first + step * extent, step, count: count - extent };
            let period = if tries_a_period { self.axes.0[axis].period() } else { 1 };
            // Striding pays when it leaves fewer boxes than cutting would.
            let period = if 2 * period * extent < rest.count { period } else { 1 };
            for phase in 0..period {
                let count = (rest.count - phase).div_ceil(period);
                part[axis] = Run { first: rest.first + step * phase, step: step * period, count };
                regions.push((part, cuts + 1));
            }
            part[axis] = Run { first, step, count: extent };
        }
    }
}
