//! How the result of an arithmetic instruction moves along the axes, given how its sources do.
//!
//! Sums and products by a constant are lines whatever overflows. Everything else is a line only for as long as no
//! lane wraps, changes sign or carries into another field, which sets the limits.

use super::axes::{Axes, LONGEST_PERIOD, centred};
use super::value::{Term, Trend, Value, lanes_of};
use crate::semantics::{Alu, Half, Operation, Relation, Type, sign_extend};
use std::cmp::Ordering;

/// Works out trends for the `active` lanes. It notes on the axes where values wrap.
pub struct Rules<'a> {
    pub axes: &'a mut Axes,
    pub active: u32,
}

fn scaled(trend: &Trend, factor: i64) -> Trend {
    let mut result = Trend::default();
    result.add_scaled(trend, factor);
    result
}

/// `trend`, for as long as `others` stand still.
fn while_still(mut trend: Trend, others: &[&Value]) -> Trend {
    for other in others {
        trend.add_opaque(&other.trend);
    }
    trend
}

/// Whether a modifier or a type keeps the rules for integers from holding, whatever the operation.
fn is_no_integer_line(alu: &Alu) -> bool {
    let uses_carry = alu.reads_carry || alu.writes_carry;
    alu.sat || alu.relu || uses_carry || alu.ty.is_pair || alu.last_type.format.is_some()
}

impl Rules<'_> {
    fn bounds(&self, of: impl Fn(usize) -> i128) -> (i128, i128) {
        let mut least = i128::MAX;
        let mut most = i128::MIN;
        for value in lanes_of(self.active).map(of) {
            least = least.min(value);
            most = most.max(value);
        }
        (least, most)
    }

    /// Limits `trend` so that each lane's value stays within `least..=most`.
    fn within(&self, mut trend: Trend, of: impl Fn(usize) -> i128, least: i128, most: i128) -> Trend {
        if trend.moves() {
            let (low, high) = self.bounds(of);
            let room = [low.saturating_sub(least), most.saturating_sub(high)];
            self.axes.confine(&mut trend, room.map(|room| room.max(0) as u128));
        }
        trend
    }

    /// The trend of the integer that `value` stands for as a `ty`, rather than of its bits.
    pub fn widened(&mut self, value: &Value, ty: Type) -> Trend {
        let mut trend = value.trend.clone();
        trend.tidy(ty.bits);
        // Compilers test `i % 3 == 0` by multiplying with 3's inverse, which wraps at every step.
        for term in trend.terms.iter().filter(|term| term.slope.unsigned_abs() > ty.mask() / LONGEST_PERIOD) {
            self.axes.note_wrap(term.axis, term.slope.into(), 1 << ty.bits);
        }
        self.within(trend, |lane| ty.read(value.lanes[lane]), ty.least(), ty.most())
    }

    /// Constant for as long as each lane's `a` stays on its side of `b`.
    fn comparison(&mut self, a: &Value, b: &Value, ty: Type, relation: Relation) -> Trend {
        let holds = |order| relation.holds(Some(order));
        let only_equality = holds(Ordering::Less) == holds(Ordering::Greater);
        let mut difference = if only_equality { a.trend.clone() } else { self.widened(a, ty) };
        let subtrahend = if only_equality { b.trend.clone() } else { self.widened(b, ty) };
        difference.add_scaled(&subtrahend, -1);
        difference.tidy(if only_equality { ty.bits } else { 64 });
        if !difference.moves() {
            return Trend::opaque([&difference]);
        }
        // The difference stays on its side of the gap between `split - 1` and `split`.
        let split = i128::from(holds(Ordering::Less) == holds(Ordering::Equal));
        let mut room = [u128::MAX; 2];
        for lane in lanes_of(self.active) {
            let apart = ty.read(a.lanes[lane]) - ty.read(b.lanes[lane]);
            let own = match u128::from(apart as u64 & ty.mask()) {
                0 if only_equality => [0, 0],
                ahead if only_equality => [ahead - 1, u128::from(ty.mask()) - ahead],
                _ if apart >= split => [(apart - split) as u128, u128::MAX],
                _ => [u128::MAX, (split - 1 - apart) as u128],
            };
            room = [room[0].min(own[0]), room[1].min(own[1])];
        }
        self.axes.confine(&mut difference, room);
        scaled(&difference, 0)
    }

    fn selection(&self, a: &Trend, b: &Trend, picks_a: impl Fn(usize) -> bool, condition: &Trend) -> Trend {
        let mut trend = match (lanes_of(self.active).any(&picks_a), lanes_of(self.active).all(&picks_a)) {
            (false, _) => b.clone(),
            (_, true) => a.clone(),
            _ => {
                let mut both = a.clone();
                both.merge(b);
                both
            }
        };
        trend.add_opaque(condition);
        trend
    }

    fn product(&self, a: (&Value, &Trend), b: (&Value, &Trend), ty: Type) -> Trend {
        // Where both move, the one that moves along the innermost axis stays a line.
        let depth = |trend: &Trend| trend.terms.iter().filter(|term| term.slope != 0).map(|term| term.axis).max();
        let (moving, factor) = if depth(a.1) >= depth(b.1) { (a, b) } else { (b, a) };
        let Some(by) = factor.0.uniform(ty, self.active) else { return Trend::opaque([a.1, b.1]) };
        let mut trend = scaled(moving.1, by as i64);
        trend.add_opaque(factor.1);
        trend
    }

    /// The quotient and the remainder of `scale` times the value, over `modulus`, rounded down.
    fn division(
        &mut self,
        trend: &Trend,
        of: impl Fn(usize) -> i128,
        scale: i128,
        modulus: i128,
    ) -> Option<(Trend, Trend)> {
        let mut quotient = Trend::default();
        let mut rest = Trend::default();
        for term in &trend.terms {
            let slope = i128::from(term.slope).checked_mul(scale)?;
            let left_over = centred(slope, modulus);
            quotient.add(Term { slope: i64::try_from((slope - left_over) / modulus).ok()?, ..*term });
            rest.add(Term { slope: left_over.try_into().ok()?, ..*term });
            if left_over != 0 {
                self.axes.note_wrap(term.axis, left_over, modulus);
            }
        }
        let rest = self.within(rest, |lane| of(lane).wrapping_mul(scale).rem_euclid(modulus), 0, modulus - 1);
        quotient.add_scaled(&rest, 0);
        Some((quotient, rest))
    }

    /// `value` combined with a `mask` that stands still. Each slope belongs to the run of like bits in the mask where
    /// its lowest bit is, and must not carry out of it. `factors` scale the slopes in a run of zeros and of ones.
    fn masked(&mut self, value: &Value, mask: impl Fn(usize) -> u64, bits: u32, factors: [i64; 2]) -> Trend {
        let (always, ever) =
            lanes_of(self.active).map(mask).fold((u64::MAX, 0), |(always, ever), mask| (always & mask, ever | mask));
        let run_of = |bit: u32| (always >> bit & 1, ever >> bit & 1);
        let mut result = scaled(&value.trend, 0);
        let mut start = 0;
        while start < bits {
            let end = (start..bits).find(|&bit| run_of(bit) != run_of(start)).unwrap_or(bits);
            let own = value.trend.terms.iter().filter(|term| (start..end).contains(&term.slope.trailing_zeros()));
            let mut run = Trend {
                terms: own.map(|term| Term { slope: sign_extend(term.slope as u64, bits), ..*term }).collect(),
                unknown: None,
            };
            if end < bits && !run.terms.is_empty() {
                for term in &run.terms {
                    self.axes.note_wrap(term.axis, term.slope.into(), 1 << end);
                }
                run = self.within(run, |lane| i128::from(value.lanes[lane]) & ((1 << end) - 1), 0, (1 << end) - 1);
            }
            match run_of(start) {
                (always, ever) if always == ever => result.add_scaled(&run, factors[always as usize]),
                _ => result.add_opaque(&run),
            }
            start = end;
        }
        result
    }

    fn bitwise(&mut self, operation: Operation, a: &Value, b: &Value, ty: Type) -> Option<Trend> {
        let factors = match operation {
            Operation::And => [0, 1],
            Operation::Or => [1, 0],
            _ => [1, -1],
        };
        if let Some((value, mask)) = [(a, b), (b, a)].into_iter().find(|(_, mask)| !mask.trend.moves()) {
            let mut trend = self.masked(value, |lane| mask.lanes[lane], ty.bits, factors);
            trend.add_opaque(&mask.trend);
            return Some(trend);
        }
        // Fields side by side are a sum, which is how compilers often write one.
        let (high, low) = if self.low_zeros(a, ty) >= self.low_zeros(b, ty) { (a, b) } else { (b, a) };
        let most = (1 << self.low_zeros(high, ty)) - 1;
        let low_value = |lane: usize| i128::from(low.lanes[lane] & ty.mask());
        if operation == Operation::And || self.bounds(low_value).1 > most {
            return None;
        }
        let mut trend = self.within(low.trend.clone(), low_value, 0, most);
        trend.add_scaled(&high.trend, 1);
        Some(trend)
    }

    /// How many of its low bits are zero in every active lane, at every step.
    fn low_zeros(&self, value: &Value, ty: Type) -> u32 {
        let mut ever_set = 1_u64 << (ty.bits - 1);
        for lane in lanes_of(self.active) {
            ever_set |= value.lanes[lane];
        }
        for term in &value.trend.terms {
            ever_set |= term.slope as u64;
        }
        ever_set.trailing_zeros()
    }

    /// `None` when the result is no line.
    fn line(&mut self, alu: &Alu, [a, b, c]: [&Value; 3]) -> Option<Trend> {
        use Operation::*;
        let ty = alu.last_type;
        let active = self.active;
        let read = |value: &Value, lane: usize| ty.read(value.lanes[lane]);
        let constant = |value: &Value, ty| value.uniform(ty, active);
        let shift = |value: &Value| constant(value, Type::unsigned(32)).filter(|&count| count < ty.bits.into());
        let narrow = Type { bits: if alu.is_24_bit { 24 } else { ty.bits }, ..ty };
        let needs_integers = matches!(alu.operation, Shr | Div | Rem | Bfe) || alu.half != Half::Low || alu.is_24_bit;
        let [whole_a, whole_b] =
            [a, b].map(|value| if needs_integers { self.widened(value, narrow) } else { Trend::default() });
        Some(match alu.operation {
            Add | Sub => {
                let mut sum = a.trend.clone();
                sum.add_scaled(&b.trend, if alu.operation == Add { 1 } else { -1 });
                sum
            }
            Neg | Not => scaled(&a.trend, -1),
            Mul | Mad => {
                let mut trend = match alu.half {
                    Half::Low if !alu.is_24_bit => self.product((a, &a.trend), (b, &b.trend), ty),
                    Half::Low | Half::Wide => self.product((a, &whole_a), (b, &whole_b), narrow),
                    Half::High if alu.is_24_bit => return None,
                    Half::High => {
                        let (high, _) =
                            self.division(&whole_a, |lane| read(a, lane), constant(b, ty)?, 1 << ty.bits)?;
                        while_still(high, &[b])
                    }
                };
                trend.add_scaled(&c.trend, 1);
                trend
            }
            Shl => while_still(scaled(&a.trend, 1 << shift(b)?), &[b]),
            Shr => {
                let (quotient, _) = self.division(&whole_a, |lane| read(a, lane), 1, 1 << shift(b)?)?;
                while_still(quotient, &[b])
            }
            Div | Rem if self.bounds(|lane| read(a, lane)).0 >= 0 => {
                let positive = self.within(whole_a, |lane| read(a, lane), 0, ty.most());
                let divisor = constant(b, ty).filter(|&by| by > 0)?;
                let (quotient, rest) = self.division(&positive, |lane| read(a, lane), 1, divisor)?;
                while_still(if alu.operation == Div { quotient } else { rest }, &[b])
            }
            Bfe if !ty.is_signed => {
                let position = shift(b)?;
                let length = shift(c)?;
                let (shifted, _) = self.division(&whole_a, |lane| read(a, lane), 1, 1 << position)?;
                let (_, field) = self.division(&shifted, |lane| read(a, lane) >> position, 1, 1 << length)?;
                while_still(field, &[b, c])
            }
            And | Or | Xor => self.bitwise(alu.operation, a, b, ty)?,
            Min | Max => {
                let picks_a = |lane| (read(a, lane) < read(b, lane)) == (alu.operation == Min);
                let order = self.comparison(a, b, ty, Relation::LESS);
                self.selection(&a.trend, &b.trend, picks_a, &order)
            }
            Abs => {
                let sign = self.comparison(a, &Value::default(), ty, Relation::LESS);
                self.selection(&scaled(&a.trend, -1), &a.trend, |lane| read(a, lane) < 0, &sign)
            }
            Setp | Set => while_still(self.comparison(a, b, ty, alu.relation), &[c]),
            Cvt if alu.ty.format.is_none() && alu.ty.bits <= ty.bits => a.trend.clone(),
            Cvt if alu.ty.format.is_none() => self.widened(a, ty),
            _ => return None,
        })
    }

    /// `sources` has four entries, of which the unused are plain.
    pub fn trend(&mut self, alu: &Alu, sources: &[Value; 4]) -> Trend {
        let [a, b, c, _] = sources;
        if alu.operation == Operation::Selp {
            return self.selection(&a.trend, &b.trend, |lane| c.lanes[lane] & 1 == 1, &c.trend);
        }
        // A predicate that decides the result alone makes the other's value needless, as in `i < n && x[i] > 0`.
        if alu.ty.bits == 1 && matches!(alu.operation, Operation::And | Operation::Or) {
            let deciding = i128::from(alu.operation == Operation::Or);
            for value in [a, b] {
                if value.trend.unknown.is_none() && value.uniform(alu.ty, self.active) == Some(deciding) {
                    return value.trend.clone();
                }
            }
        }
        let is_known = sources.iter().all(|source| source.trend.unknown.is_none());
        if is_known && sources.iter().any(|source| source.trend.moves()) {
            let line = if is_no_integer_line(alu) { self.float_line(alu, sources) } else { self.line(alu, [a, b, c]) };
            if let Some(line) = line {
                return line;
            }
        }
        Trend::opaque(sources.iter().map(|source| &source.trend))
    }
}
