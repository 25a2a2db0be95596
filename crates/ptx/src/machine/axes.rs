//! The box of executions that the one being run stands for. It only ever shrinks, until all in it behave alike.

use super::period::common_period;
use super::value::{Term, Trend};
use crate::effort::Sampling;
use smallvec::SmallVec;

/// A value that holds for more steps along an axis than this ends at a real boundary, such as a remainder's. A sample
/// that ran over it would touch memory that the kernel never does.
const LONGEST_IGNORED_LIMIT: u64 = 64;
/// The warp's three indices and the block's three come before the axes of loops.
pub const GRID_AXES: usize = 6;
/// No longer period is looked for, in steps along an axis.
pub const LONGEST_PERIOD: u64 = 4096;
const MOST_WRAPS: usize = 16;

/// One side of the box: an index of the warp or the block, or a loop's trips.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub extent: u64,
    /// The steps along it that are already counted. A sample may stand for a share as many again.
    pub behind: u64,
    /// The most that a sample may stand for.
    pub longest_sample: u64,
    /// A branch has been taken to go one way along more of it than is known.
    pub has_sampled_branch: bool,
    /// The slopes and moduli of remainders that were taken along it.
    wraps: Vec<(i128, i128)>,
}

impl Axis {
    /// One along which no remainder has been taken yet.
    pub fn new(extent: u64, behind: u64, longest_sample: u64) -> Self {
        Self { extent, behind, longest_sample, ..Self::default() }
    }

    /// A stride at which those remainders stand still, or nearly, as with the multiplier that stands for a division.
    pub fn period(&self) -> u64 {
        let periods = self.wraps.iter().filter_map(|&(slope, modulus)| period_of_wrap(slope, modulus));
        periods.fold(1, common_period)
    }
}

fn period_of_wrap(slope: i128, modulus: i128) -> Option<u64> {
    (1..=LONGEST_PERIOD).find(|&period| centred(slope * i128::from(period), modulus).abs() <= modulus >> 16)
}

/// Whether a loop's axis moves the value the same way as `term`, in steps so small that it could use some of `room`.
fn needs_room((axis, slope): (usize, i64), term: &Term, room: u128) -> bool {
    axis >= GRID_AXES && slope.signum() == term.slope.signum() && 4 * u128::from(slope.unsigned_abs()) <= room
}

/// The remainder that is nearest to zero.
pub fn centred(value: i128, modulus: i128) -> i128 {
    let rest = value.rem_euclid(modulus);
    if rest > modulus / 2 { rest - modulus } else { rest }
}

/// The grid's axes, and then one for each loop that is being skipped through, innermost last.
#[derive(Default)]
pub struct Axes(pub Vec<Axis>);

impl Axes {
    /// Drops the terms that make no difference within the box as it now is.
    pub fn prune(&self, trend: &mut Trend) {
        trend.terms.retain(|term| {
            self.0.get(term.axis).is_some_and(|axis| axis.extent > 1 && (term.slope != 0 || term.limit < axis.extent))
        });
    }

    /// Notes that a remainder was taken of a value that moves along `axis`. See [`Axis::period`].
    pub fn note_wrap(&mut self, axis: usize, slope: i128, modulus: i128) {
        let wraps = &mut self.0[axis].wraps;
        if wraps.len() < MOST_WRAPS && !wraps.contains(&(slope, modulus)) {
            wraps.push((slope, modulus));
        }
    }

    /// Lowers the limits until the value falls by at most `room[0]` and rises by at most `room[1]`.
    pub fn confine(&self, trend: &mut Trend, mut room: [u128; 2]) {
        let terms = &mut trend.terms;
        // A ragged edge cuts the coarsest of the grid's axes, and a loop's end cuts the innermost loop.
        terms.sort_unstable_by_key(
            |term| if term.axis < GRID_AXES { (0, term.slope.unsigned_abs()) } else { (term.axis, 0) },
        );
        let slopes: SmallVec<[(usize, i64); 4]> =
            terms.iter().map(|term| (term.axis, if term.limit > 1 { term.slope } else { 0 })).collect();
        for (at, term) in terms.iter_mut().enumerate().filter(|(_, term)| term.slope != 0) {
            let room = &mut room[usize::from(term.slope > 0)];
            let step = u128::from(term.slope.unsigned_abs());
            // An inner loop that was left no room would be stepped through.
            let must_share = slopes[at + 1..].iter().any(|&inner| needs_room(inner, term, *room));
            let usable = if must_share { *room / 2 } else { *room };
            let mut extent = term.limit.min(self.0[term.axis].extent);
            if step * u128::from(extent - 1) > usable {
                extent = (usable / step) as u64 + 1;
                term.limit = extent;
            }
            *room -= step * u128::from(extent - 1);
        }
    }

    /// Shrinks the box to where `trend` holds. Once `sampling` has begun, axes below `firm_from` may stay larger than
    /// that, as a sample; the result says whether one did.
    pub fn restrict(&mut self, trend: &Trend, sampling: Sampling, steps: u64, firm_from: usize) -> bool {
        let mut is_sampled = false;
        let coarseness = sampling.coarseness(steps);
        for term in &trend.terms {
            let axis = &mut self.0[term.axis];
            let coarseness = if term.axis < GRID_AXES { coarseness } else { coarseness.min(sampling.coarsest_in_loop) };
            let is_irregular = term.limit <= LONGEST_IGNORED_LIMIT
                // Past a sampled branch, any value may happen to hold for a while.
                || (term.axis < GRID_AXES && axis.has_sampled_branch)
                || (term.axis >= GRID_AXES && steps > sampling.most_steps_for_boundaries);
            let may_sample = term.axis < firm_from && is_irregular;
            let sample =
                if may_sample { ((axis.behind as f64 * coarseness) as u64).min(axis.longest_sample) } else { 0 };
            axis.extent = axis.extent.min(term.limit.max(sample));
            is_sampled |= axis.extent > term.limit;
        }
        is_sampled
    }
}
