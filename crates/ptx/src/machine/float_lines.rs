//! Where a float's bits move in a line, as they do in `t += dt`.
//!
//! Between two powers of two, floats are evenly spaced and their bits count them. So a sum with a constant is rounded
//! alike at every step there, and a comparison with a constant is one of integers.

use super::affine::Rules;
use super::value::{Trend, Value, lanes_of};
use crate::semantics::{Alu, Format, Operation};

/// The place of the one source that moves, if all others stand still.
fn only_moving(sources: &[Value; 4]) -> Option<usize> {
    let mut moving = (0..sources.len()).filter(|&at| sources[at].trend.moves());
    moving.next().filter(|_| moving.next().is_none())
}

/// The bits that a sum or a comparison may move by, down and up, in one lane.
type Room = [u64; 2];

fn room_in_sum(alu: &Alu, operands: [u64; 4], moving: usize, fraction_mask: u64, is_odd: bool) -> Option<Room> {
    let before = operands[moving];
    let (after, _) = alu.evaluate(operands);
    let exponent_mask = (alu.ty.mask() >> 1) & !fraction_mask;
    if (before ^ after) & !fraction_mask != 0 || after & exponent_mask == exponent_mask {
        return None;
    }
    // A tie is rounded to the even neighbour, so an odd step would round it the other way.
    let mut next = operands;
    next[moving] = before.wrapping_add(1);
    if is_odd && alu.evaluate(next).0 != after + 1 {
        return None;
    }
    let [before, after] = [before, after].map(|bits| bits & fraction_mask);
    // Just under a power of two the spacing is finer, so the sum keeps clear of it.
    Some([before.min(after).checked_sub(1)?, fraction_mask - before.max(after)])
}

fn room_in_comparison(format: Format, moving: u64, still: u64, fraction_mask: u64) -> Option<Room> {
    let magnitude_mask = format.sign_bit() - 1;
    let infinity = magnitude_mask & !fraction_mask;
    let size = moving & magnitude_mask;
    let mut room = [size.checked_sub(1)?, infinity.checked_sub(size)?];
    if (moving ^ still) & format.sign_bit() == 0 {
        let other = still & magnitude_mask;
        let side = usize::from(other > size);
        room[side] = room[side].min(other.abs_diff(size).checked_sub(1)?);
    }
    Some(room)
}

impl Rules<'_> {
    /// `None` when the result is no line.
    pub(super) fn float_line(&mut self, alu: &Alu, sources: &[Value; 4]) -> Option<Trend> {
        let format = alu.last_type.format.filter(|_| alu.is_plain_float())?;
        let fraction_mask = if format == Format::F32 { (1 << 23) - 1 } else { (1 << 52) - 1 };
        let moving = only_moving(sources)?;
        let is_sum = matches!((alu.operation, moving), (Operation::Add, _) | (Operation::Sub, 0) | (Operation::Mad, 2));
        if !is_sum && !matches!((alu.operation, moving), (Operation::Setp, 0 | 1)) {
            return None;
        }
        let mut trend = sources[moving].trend.clone();
        trend.tidy(alu.last_type.bits);
        let is_odd = trend.terms.iter().any(|term| term.slope % 2 != 0);
        let mut room = [u128::MAX; 2];
        for lane in lanes_of(self.active) {
            let operands = sources.each_ref().map(|source| source.lanes[lane] & alu.last_type.mask());
            let own = if is_sum {
                room_in_sum(alu, operands, moving, fraction_mask, is_odd)?
            } else {
                room_in_comparison(format, operands[moving], operands[1 - moving], fraction_mask)?
            };
            room = [room[0].min(own[0].into()), room[1].min(own[1].into())];
        }
        self.axes.confine(&mut trend, room);
        let mut line = Trend::opaque((0..sources.len()).filter(|&at| at != moving).map(|at| &sources[at].trend));
        line.add_scaled(&trend, is_sum.into());
        Some(line)
    }
}
