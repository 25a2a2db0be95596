//! Emulates `mbarrier` and bulk copies. A copy is done at once.

use super::value::{Value, lanes_of};
use super::warp::Warp;
use super::{Machine, Stop};
use crate::Problem;
use crate::program::{Address, BarrierAction, Op};
use crate::semantics::sign_extend;

const COUNT_MASK: u64 = (1 << 20) - 1;
const BULK_ALIGNMENT_BYTES: u64 = 16;

/// An mbarrier, as this machine keeps it in its eight bytes.
struct Mbarrier {
    expected: u64,
    pending: u64,
    pending_bytes: i64,
    phase: u64,
}

impl Mbarrier {
    fn unpacked(word: u64) -> Self {
        Self {
            expected: word & COUNT_MASK,
            pending: word >> 20 & COUNT_MASK,
            pending_bytes: sign_extend(word >> 40, 23),
            phase: word >> 63,
        }
    }

    fn packed(mut self) -> u64 {
        if self.pending == 0 && self.pending_bytes == 0 {
            self.pending = self.expected;
            self.phase ^= 1;
        }
        self.expected | (self.pending & COUNT_MASK) << 20 | (self.pending_bytes as u64) << 41 >> 1 | self.phase << 63
    }
}

impl Machine<'_> {
    /// Changes one lane's barrier, and returns the phase that it was in.
    fn change(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        address: Address,
        lane: usize,
        change: impl FnOnce(&mut Mbarrier),
    ) -> Result<u64, Stop> {
        let mut barrier = Mbarrier::unpacked(self.swap(warp, op, (address, &[0; 32]), 1 << lane, 8, None)?[lane]);
        let phase = barrier.phase;
        change(&mut barrier);
        self.swap(warp, op, (address, &[0; 32]), 1 << lane, 8, Some([barrier.packed(); 32]))?;
        Ok(phase)
    }

    pub(super) fn mbarrier(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: u32,
        address: Address,
        action: BarrierAction,
    ) -> Result<(), Stop> {
        let [given] = self.sources(warp, op, active);
        let mut results = Value::default();
        for (lane, given) in lanes_of(active).map(|lane| (lane, given.lanes[lane])) {
            let phase = self.change(warp, op, address, lane, |barrier| match action {
                BarrierAction::Init => *barrier = Mbarrier::unpacked((given & COUNT_MASK) * (1 + (1 << 20))),
                BarrierAction::Arrive => {
                    barrier.pending = barrier.pending.wrapping_sub(1);
                    barrier.pending_bytes += (given & COUNT_MASK) as i64;
                }
                BarrierAction::Test | BarrierAction::Invalidate => {}
            })?;
            // An arrival's token is its phase's parity, so both kinds of test read alike.
            results.lanes[lane] = if action == BarrierAction::Test { (phase != given & 1).into() } else { phase };
        }
        for &register in &op.destinations {
            warp.frame.write(register, active, results.clone());
        }
        Ok(())
    }

    pub(super) fn bulk_copy(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: u32,
        [to, from]: [Address; 2],
        barrier: Option<Address>,
    ) -> Result<(), Stop> {
        let [sizes] = self.sources(warp, op, active);
        for (lane, bytes) in lanes_of(active).map(|lane| (lane, sizes.lanes[lane] & 0xFFFF_FFFF)) {
            if !bytes.is_multiple_of(BULK_ALIGNMENT_BYTES) {
                let what = format!("{} copies {bytes} bytes, which is no multiple of 16", warp.describe(1 << lane));
                return Err(self.fail(op.site, Problem::BadAddress(what)));
            }
            self.steps += bytes / 32;
            for offsets in (0..bytes).step_by(8).map(|offset| [offset; 32]) {
                let word = self.swap(warp, op, (from, &offsets), 1 << lane, 8, None)?;
                self.swap(warp, op, (to, &offsets), 1 << lane, 8, Some(word))?;
            }
            if let Some(address) = barrier {
                self.change(warp, op, address, lane, |barrier| barrier.pending_bytes -= bytes as i64)?;
            }
        }
        Ok(())
    }
}
