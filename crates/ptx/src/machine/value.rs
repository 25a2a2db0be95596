//! Values that stand for many executions at once.
//!
//! The machine runs one warp, at the origin of some axes: the block's indices, the warp's, and the trips of the loops
//! that it is in. A value is its lanes there, and how it moves along each axis, for how many steps.

use crate::semantics::{Type, sign_extend};
use smallvec::SmallVec;

/// The mask of all 32 lanes.
pub const WHOLE_WARP: u32 = u32::MAX;

/// The bits that each of a warp's lanes holds.
pub type Lanes = [u64; 32];

/// The lanes that are set in `mask`, lowest first.
pub fn lanes_of(mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize & 31)
}

/// Those of the `active` lanes for which something holds.
pub fn mask_of(active: u32, mut holds: impl FnMut(usize) -> bool) -> u32 {
    lanes_of(active).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane)
}

/// The lowest lane that is set in `mask`, or lane 0 if none is.
#[inline]
pub fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize & 31
}

/// Every lane gains `slope` with each step along `axis`, for as long as the step is below `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub axis: usize,
    pub slope: i64,
    pub limit: u64,
}

/// Why a value is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// From memory, or from an instruction that is not computed.
    Data { site: usize },
    /// Computed in trips of the loop at `site` that were skipped, and that would take `steps` to run.
    Skipped { site: usize, steps: u64 },
}

/// How a value depends on the axes. Along an axis with no term, it is constant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trend {
    pub terms: SmallVec<[Term; 2]>,
    pub unknown: Option<Unknown>,
}

impl Trend {
    /// Of a value that is not known even at the origin.
    pub fn unknown(why: Unknown) -> Self {
        Self { terms: SmallVec::new(), unknown: Some(why) }
    }

    /// Whether the value is known, and the same in the whole box.
    pub fn is_plain(&self) -> bool {
        self.terms.is_empty() && self.unknown.is_none()
    }

    /// Its term for one axis, which is a constant one if it has none.
    pub fn along(&self, axis: usize) -> Term {
        self.terms.iter().copied().find(|term| term.axis == axis).unwrap_or(Term { axis, slope: 0, limit: u64::MAX })
    }

    /// Adds the slope, and keeps the lower limit.
    pub fn add(&mut self, term: Term) {
        match self.terms.iter_mut().find(|own| own.axis == term.axis) {
            Some(own) => {
                own.slope = own.slope.wrapping_add(term.slope);
                own.limit = own.limit.min(term.limit);
            }
            None => self.terms.push(term),
        }
    }

    /// Adds `factor` times `other`. A factor of 0 still takes over its limits.
    pub fn add_scaled(&mut self, other: &Self, factor: i64) {
        self.unknown = self.unknown.or(other.unknown);
        for term in &other.terms {
            self.add(Term { slope: term.slope.wrapping_mul(factor), ..*term });
        }
    }

    /// Depends on `other` in some way that is no line, and so holds only where `other` stands still.
    pub fn add_opaque(&mut self, other: &Self) {
        self.unknown = self.unknown.or(other.unknown);
        for term in &other.terms {
            let limit = if term.slope == 0 { term.limit } else { 1 };
            self.add(Term { axis: term.axis, slope: 0, limit });
        }
    }

    /// Of a value that depends on all `sources` in some way that is no line.
    pub fn opaque<'a>(sources: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut trend = Self::default();
        for source in sources {
            trend.add_opaque(source);
        }
        trend
    }

    /// Holds for lanes of either trend: where their slopes differ, only at the origin.
    pub fn merge(&mut self, other: &Self) {
        let differs = |term: &Term| self.along(term.axis).slope != other.along(term.axis).slope;
        let axes: SmallVec<[usize; 4]> =
            self.terms.iter().chain(&other.terms).filter(|term| differs(term)).map(|term| term.axis).collect();
        self.add_scaled(other, 0);
        for axis in axes {
            self.add(Term { axis, slope: 0, limit: 1 });
        }
    }

    /// Whether the value changes along any axis, within its limits.
    pub fn moves(&self) -> bool {
        self.terms.iter().any(|term| term.slope != 0 && term.limit > 1)
    }

    /// Gives each trend one spelling, for a value of this many bits.
    pub fn tidy(&mut self, bits: u32) {
        let is_known = self.unknown.is_none();
        self.terms.retain(|term| {
            term.slope = if term.limit > 1 { sign_extend(term.slope as u64, bits) } else { 0 };
            is_known && (term.slope != 0 || term.limit < u64::MAX)
        });
    }
}

/// What the active lanes of an operand hold.
#[derive(Clone, Debug, Default)]
pub struct Value {
    pub lanes: Lanes,
    pub trend: Trend,
}

impl Value {
    /// The same known bits in every lane.
    pub fn splat(value: u64) -> Self {
        Self::plain([value; 32])
    }

    /// Known lanes that are the same in the whole box.
    pub fn plain(lanes: Lanes) -> Self {
        Self { lanes, trend: Trend::default() }
    }

    /// Data that the instruction at `site` brought in.
    pub fn unknown(site: usize) -> Self {
        Self { lanes: [0; 32], trend: Trend::unknown(Unknown::Data { site }) }
    }

    /// The one integer that all of `active` hold, if they do.
    pub fn uniform(&self, ty: Type, active: u32) -> Option<i128> {
        let first = self.lanes[first_lane(active)];
        let is_uniform = lanes_of(active).all(|lane| (self.lanes[lane] ^ first) & ty.mask() == 0);
        if is_uniform { Some(ty.read(first)) } else { None }
    }
}

/// A register or a cell of local memory. Lanes that were written apart keep trends of their own.
#[derive(Clone, Debug, Default)]
pub struct Register {
    pub lanes: Lanes,
    /// Lanes in no group are plain.
    pub groups: Vec<(u32, Trend)>,
}

impl Register {
    /// One trend that holds for all `active` lanes.
    pub fn trend(&self, active: u32) -> Trend {
        let mut groups = self.groups.iter().filter(|(mask, _)| mask & active != 0);
        let Some((first, trend)) = groups.next() else { return Trend::default() };
        let mut covered = *first;
        let mut trend = trend.clone();
        for (mask, other) in groups {
            covered |= mask;
            trend.merge(other);
        }
        if active & !covered != 0 {
            trend.merge(&Trend::default());
        }
        trend
    }

    /// All its lanes, with the trend of the `active` ones.
    pub fn read(&self, active: u32) -> Value {
        Value { lanes: self.lanes, trend: self.trend(active) }
    }

    /// Changes only the `active` lanes, and keeps the low `bits` of each.
    pub fn write(&mut self, active: u32, value: Value, bits: u32) {
        self.write_lanes(active, &value.lanes, value.trend, bits);
    }

    /// As [`Self::write`], from lanes that stay where they are.
    pub fn write_lanes(&mut self, active: u32, lanes: &Lanes, mut trend: Trend, bits: u32) {
        let kept = u64::MAX >> (64 - bits);
        if active == WHOLE_WARP {
            for (own, lane) in self.lanes.iter_mut().zip(lanes) {
                *own = lane & kept;
            }
        } else {
            for lane in lanes_of(active) {
                self.lanes[lane] = lanes[lane] & kept;
            }
        }
        self.groups.retain_mut(|(mask, _)| {
            *mask &= !active;
            *mask != 0
        });
        trend.tidy(bits);
        match self.groups.iter_mut().find(|(_, known)| *known == trend) {
            Some((mask, _)) => *mask |= active,
            None if trend.is_plain() => {}
            None => self.groups.push((active, trend)),
        }
    }

    /// Takes it to have stood still along `axis`.
    pub fn hold_still(&mut self, axis: usize) {
        for (_, trend) in &mut self.groups {
            trend.terms.retain(|term| term.axis != axis);
        }
    }

    /// Moves to the last of `extent` steps along `axis`, and forgets the axis.
    pub fn leave(&mut self, axis: usize, extent: u64, bits: u32, lost: Unknown) {
        for (mask, trend) in &mut self.groups {
            let Term { slope, limit, .. } = trend.along(axis);
            trend.terms.retain(|term| term.axis != axis);
            if limit < extent {
                *trend = Trend::unknown(lost);
            } else if slope != 0 {
                let gain = (slope as u64).wrapping_mul(extent - 1);
                for lane in lanes_of(*mask) {
                    self.lanes[lane] = self.lanes[lane].wrapping_add(gain) & u64::MAX >> (64 - bits);
                }
            }
        }
        self.groups.retain(|(_, trend)| !trend.is_plain());
    }
}
