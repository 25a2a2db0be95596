//! What each arithmetic instruction computes for one thread.

mod convert;
mod decode;
mod float;
mod integer;
pub mod matrix;
mod tiny;
mod types;

pub use types::{Format, Type, sign_extend};

use rustc_apfloat::Round;
use std::cmp::Ordering;

/// What an arithmetic instruction does, whatever its type and modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Mov,
    Add,
    Sub,
    Mul,
    Mad,
    Div,
    Rem,
    Abs,
    Neg,
    Min,
    Max,
    Sad,
    And,
    Or,
    Xor,
    Not,
    Cnot,
    Lop3,
    Shl,
    Shr,
    FunnelLeft,
    FunnelRight,
    Popc,
    Clz,
    Bfind,
    Brev,
    Bfe,
    Bfi,
    Fns,
    Bmsk,
    Szext,
    Prmt,
    Dp4a,
    Dp2a,
    Setp,
    Set,
    Selp,
    Slct,
    Cvt,
    Rcp,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Lg2,
    Ex2,
    Tanh,
    Testp,
    Copysign,
}

/// Which part of an integer product is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
    Wide,
}

/// The orders for which a comparison holds, as bits: less, equal, greater, unordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation(pub u8);

impl Relation {
    /// `lt`, by which `min`, `max` and `abs` choose.
    pub const LESS: Self = Self(0b0001);

    /// `None` is the order of a NaN.
    #[inline]
    pub fn holds(self, order: Option<Ordering>) -> bool {
        self.0 >> order.map_or(3, |order| (order as i8 + 1) as u8) & 1 == 1
    }
}

/// A decoded arithmetic instruction.
#[derive(Clone, Copy, Debug)]
pub struct Alu {
    pub operation: Operation,
    /// The first type that it names, and the last. `cvt`, `set`, `slct` and the dot products name two.
    pub ty: Type,
    pub last_type: Type,
    pub half: Half,
    pub relation: Relation,
    /// How a comparison is combined with a predicate.
    pub combine: Option<Operation>,
    pub round: Round,
    pub rounds_to_integer: bool,
    pub is_24_bit: bool,
    /// The carry is its last source, and its second result.
    pub reads_carry: bool,
    pub writes_carry: bool,
    pub is_approximate: bool,
    pub ftz: bool,
    pub sat: bool,
    pub satfinite: bool,
    pub relu: bool,
    pub keeps_nan: bool,
    /// The one modifier that is the instruction's own: `clamp`, `shiftamt`, `f4e`, `finite`, ...
    pub mode: &'static str,
}

/// The floating-point numbers in the low `bits` of `raw`, each with whether it is denormal.
pub fn numbers(format: Format, raw: u64, bits: u32) -> impl Iterator<Item = (f64, bool)> {
    let width = (format.sign_bit().ilog2() + 1).next_power_of_two();
    (0..bits / width).map(move |at| number(format, raw >> (width * at)))
}

fn number(format: Format, raw: u64) -> (f64, bool) {
    let value = float::value(format, raw, false);
    let is_denormal = value != 0.0 && float::value(format, raw, true) == 0.0;
    (value, is_denormal)
}

impl Alu {
    /// The type of its first destination.
    pub fn result_type(&self) -> Type {
        match self.operation {
            Operation::Setp | Operation::Testp => Type::unsigned(1),
            Operation::Popc | Operation::Clz | Operation::Bfind | Operation::Dp4a | Operation::Dp2a => {
                Type::unsigned(32)
            }
            Operation::Cvt if self.mode == "pack" => Type::unsigned(32),
            _ if self.half == Half::Wide => Type { bits: 2 * self.ty.bits, ..self.ty },
            _ => self.ty,
        }
    }

    /// The type in which a literal at this place among the sources is meant.
    pub fn source_type(&self, index: usize) -> Type {
        match (self.operation, index) {
            (Operation::Selp | Operation::Setp | Operation::Set, 2) => Type::unsigned(1),
            (Operation::Slct, 0 | 1) => self.ty,
            _ => self.last_type,
        }
    }

    /// Whether it works on one FP32 or FP64 value as the host does: to the nearest, and with no modifier.
    pub fn is_plain_float(&self) -> bool {
        let is_modified = self.ftz || self.sat || self.relu || self.is_approximate;
        let is_native = matches!(self.last_type.format, Some(Format::F32 | Format::F64)) && !self.last_type.is_pair;
        is_native && !is_modified && self.round == Round::NearestTiesToEven
    }

    fn order(&self, a: u64, b: u64) -> Option<Ordering> {
        match self.last_type.format {
            Some(format) => float::value(format, a, self.ftz).partial_cmp(&float::value(format, b, self.ftz)),
            None => Some(self.last_type.read(a).cmp(&self.last_type.read(b))),
        }
    }

    fn compare(&self, a: u64, b: u64, predicate: u64) -> (bool, bool) {
        let first = self.relation.holds(self.order(a, b));
        let second = if self.last_type.is_pair { self.relation.holds(self.order(a >> 16, b >> 16)) } else { !first };
        (self.combined(first, predicate != 0), self.combined(second, predicate != 0))
    }

    fn combined(&self, truth: bool, predicate: bool) -> bool {
        match self.combine {
            Some(Operation::And) => truth && predicate,
            Some(Operation::Or) => truth || predicate,
            Some(_) => truth != predicate,
            None => truth,
        }
    }

    /// The result, and the carry or the second predicate. Bits above the result's type mean nothing.
    pub fn evaluate(&self, sources: [u64; 4]) -> (u64, u64) {
        let [a, b, c, _] = sources;
        let result = match (self.operation, self.ty.format) {
            (Operation::Mov, _) => a,
            (Operation::Selp, _) => [b, a][usize::from(c & 1 == 1)],
            (Operation::Slct, _) => [b, a][usize::from(self.order(c, 0).is_some_and(Ordering::is_ge))],
            (Operation::Setp, _) => {
                let (first, second) = self.compare(a, b, c);
                return (first.into(), second.into());
            }
            (Operation::Set, format) => {
                let yes = format.map_or(u64::MAX, |format| float::bits(format, 1.0, self.round));
                let (first, second) = self.compare(a, b, c);
                let [first, second] = [first, second].map(|truth| if truth { yes } else { 0 });
                if self.last_type.is_pair { first & 0xFFFF | second << 16 } else { first }
            }
            (Operation::Cvt, _) if self.mode == "pack" => convert::pack(self, a, b, c),
            (Operation::Cvt, _) => convert::convert(self, a, b),
            (_, Some(format)) if self.ty.is_pair => {
                let width = self.ty.bits / 2;
                let mask = self.ty.mask() >> width;
                let low = float::evaluate(self, format, [a, b, c].map(|raw| raw & mask));
                let high = float::evaluate(self, format, [a, b, c].map(|raw| raw >> width & mask));
                low | high << width
            }
            (_, Some(format)) => float::evaluate(self, format, [a, b, c].map(|raw| raw & self.ty.mask())),
            (_, None) if self.ty.is_pair => {
                let half = Self { ty: Type { bits: 16, is_pair: false, ..self.ty }, ..*self };
                let (low, _) = integer::evaluate(&half, sources);
                let (high, _) = integer::evaluate(&half, sources.map(|raw| raw >> 16));
                low & 0xFFFF | (high & 0xFFFF) << 16
            }
            (_, None) => return integer::evaluate(self, sources),
        };
        (result, 0)
    }
}
