//! Runs every warp of every block, with its barriers.

use super::execute::Status;
use super::value::{Trend, Value, first_lane, mask_of};
use super::warp::{Parked, Warp};
use super::{Machine, Mode, Stop};
use crate::Problem;
use crate::program::{Kind, Op, RETURN, Vote};

/// A warp that spins on memory lets the others run after this many steps.
const STEPS_PER_TURN: u64 = 2000;

#[derive(Clone, Default)]
struct Barrier {
    /// 0 stands for the whole block.
    expected_threads: u64,
    /// Warps that arrived without waiting.
    passed: u64,
    voters: u32,
    ayes: u32,
    trend: Trend,
}

/// A block's numbered barriers.
#[derive(Default)]
pub struct Barriers([Barrier; 16]);

impl Barrier {
    fn expected_warps(&self, alive_warps: u64) -> u64 {
        if self.expected_threads == 0 { alive_warps } else { self.expected_threads.div_ceil(32) }
    }

    fn result(&self, vote: Vote) -> Value {
        let result = match vote {
            Vote::All => (self.ayes == self.voters).into(),
            Vote::Any => (self.ayes > 0).into(),
            _ => self.ayes,
        };
        Value { lanes: [result.into(); 32], trend: self.trend.clone() }
    }
}

fn only_returns(op: &Op) -> bool {
    op.guard.is_none() && matches!(&op.kind, Kind::Branch { targets, .. } if targets[..] == [RETURN])
}

fn waits_at((warp, status): &(Warp, Status), barrier: usize) -> bool {
    *status == Status::AtBarrier && warp.frame.parked.iter().any(|each| each.barrier == barrier)
}

/// Lets the warps go on from every barrier that is full.
fn release(warps: &mut [(Warp, Status)], barriers: &mut Barriers) {
    let alive = warps.iter().filter(|(_, status)| *status != Status::Done).count() as u64;
    for (number, barrier) in barriers.0.iter_mut().enumerate().filter(|(_, barrier)| barrier.voters > 0) {
        let waiting = warps.iter().filter(|warp| waits_at(warp, number)).count() as u64;
        if waiting + barrier.passed < barrier.expected_warps(alive) {
            continue;
        }
        let full = std::mem::take(barrier);
        for (warp, status) in warps.iter_mut().filter(|warp| waits_at(warp, number)) {
            let released: Vec<Parked> = warp.frame.parked.extract_if(.., |each| each.barrier == number).collect();
            for Parked { op, at, lanes, .. } in released {
                if let Kind::Barrier { reduction: Some(vote), .. } = op.kind {
                    warp.frame.write(op.destinations[0], lanes, full.result(vote));
                }
                warp.frame.send(lanes, at);
            }
            *status = Status::Ready;
        }
    }
}

impl<'p> Machine<'p> {
    pub(super) fn arrive(
        &mut self,
        warp: &mut Warp<'p>,
        op: &'p Op,
        active: u32,
        waits: bool,
        barriers: &mut Barriers,
    ) {
        if self.mode == Mode::Skip {
            warp.frame.forget_results(op, active);
            return;
        }
        let [number, threads, vote] = self.sources(warp, op, active);
        let lane = first_lane(active);
        let number = number.lanes[lane] as usize % barriers.0.len();
        let barrier = &mut barriers.0[number];
        barrier.expected_threads = threads.lanes[lane];
        barrier.voters += active.count_ones();
        barrier.ayes += mask_of(active, |lane| vote.lanes[lane] & 1 == 1).count_ones();
        barrier.trend.add_opaque(&vote.trend);
        if !waits {
            barrier.passed += 1;
            return;
        }
        let frame = &mut warp.frame;
        let others = std::mem::take(&mut frame.active) & !active;
        let code = &frame.routine.code;
        frame.parked.push(Parked { op, at: frame.at, lanes: active, barrier: number });
        frame.send(others, frame.at);
        // Lanes that have nothing left to do but return wait too, and so return together with the rest.
        let leavers = frame.waiting.extract_if(.., |(at, _)| only_returns(&code[*at]));
        frame.parked.extend(leavers.map(|(at, lanes)| Parked { op: &code[at], at, lanes, barrier: number }));
    }

    /// Runs the first so many warps of the block with these indices, in turns.
    pub fn run_block(&mut self, index: [u64; 3], warps: u64) -> Result<(), Stop> {
        let Some(kernel) = self.program.kernel_routine().filter(|it| !it.code.is_empty()) else { return Ok(()) };
        let new_warp = |number| (Warp::new(kernel, self.launch.block, number, index), Status::Ready);
        let mut warps: Vec<(Warp, Status)> = (0..warps).map(new_warp).collect();
        let mut barriers = Barriers::default();
        for shared in self.memory.shared() {
            shared.clear(self.mode == Mode::Emulate);
        }
        loop {
            let mut has_moved = false;
            for at in 0..warps.len() {
                let (warp, status) = &mut warps[at];
                if *status == Status::Ready {
                    *status = self.run_warp(warp, &mut barriers, self.steps + STEPS_PER_TURN)?;
                    release(&mut warps, &mut barriers);
                    has_moved = true;
                }
            }
            if !has_moved {
                break;
            }
        }
        for (warp, _) in &warps {
            if let Some(parked) = warp.frame.parked.first() {
                return Err(self.fail(parked.op.site, Problem::Deadlock(warp.describe(parked.lanes))));
            }
        }
        self.require_tensor_memory_released()
    }

    pub(super) fn run_every_block(&mut self) -> Result<(), Stop> {
        let Some(kernel) = self.program.kernel_routine().filter(|it| !it.code.is_empty()) else { return Ok(()) };
        let warps = self.launch.warps_per_block();
        let [width, height, depth] = self.launch.grid.map(u64::from);
        for rank in 0..width * height * depth {
            let index = [rank % width, rank / width % height, rank / width / height];
            self.steps += warps * (1 + kernel.register_bits.len() as u64 / 16);
            self.run_block(index, warps)?;
        }
        Ok(())
    }
}
