//! An opcode's text as an [`Alu`]. A modifier that is not understood refuses the whole, so none is ever ignored.

use super::{Alu, Half, Operation, Relation, Type, tiny::Tiny};
use rustc_apfloat::Round;

const MODES: [&str; 16] = [
    "pack",
    "clamp",
    "wrap",
    "shiftamt",
    "f4e",
    "b4e",
    "rc8",
    "ecl",
    "ecr",
    "rc16",
    "finite",
    "infinite",
    "number",
    "notanumber",
    "normal",
    "subnormal",
];

/// The operation, how many sources it has, and whether it takes integers and floating point.
fn operation(stem: &str) -> Option<(Operation, usize, bool, bool)> {
    use Operation::*;
    let both = |operation, count| (operation, count, true, true);
    let integer = |operation, count| (operation, count, true, false);
    let float = |operation, count| (operation, count, false, true);
    Some(match stem {
        "mov" => both(Mov, 1),
        "add" | "addc" => both(Add, 2),
        "sub" | "subc" => both(Sub, 2),
        "mul" | "mul24" => both(Mul, 2),
        "mad" | "madc" | "mad24" | "fma" => both(Mad, 3),
        "div" => both(Div, 2),
        "abs" => both(Abs, 1),
        "neg" => both(Neg, 1),
        "min" => both(Min, 2),
        "max" => both(Max, 2),
        "setp" => both(Setp, 2),
        "set" => both(Set, 2),
        "selp" => both(Selp, 3),
        "slct" => both(Slct, 3),
        "cvt" => both(Cvt, 1),
        "rem" => integer(Rem, 2),
        "sad" => integer(Sad, 3),
        "and" => integer(And, 2),
        "or" => integer(Or, 2),
        "xor" => integer(Xor, 2),
        "not" => integer(Not, 1),
        "cnot" => integer(Cnot, 1),
        "lop3" => integer(Lop3, 4),
        "shl" => integer(Shl, 2),
        "shr" => integer(Shr, 2),
        "shf" => integer(FunnelRight, 3),
        "popc" => integer(Popc, 1),
        "clz" => integer(Clz, 1),
        "bfind" => integer(Bfind, 1),
        "brev" => integer(Brev, 1),
        "bfe" => integer(Bfe, 3),
        "bfi" => integer(Bfi, 4),
        "fns" => integer(Fns, 3),
        "bmsk" => integer(Bmsk, 2),
        "szext" => integer(Szext, 2),
        "prmt" => integer(Prmt, 3),
        "dp4a" => integer(Dp4a, 3),
        "dp2a" => integer(Dp2a, 3),
        "rcp" => float(Rcp, 1),
        "sqrt" => float(Sqrt, 1),
        "rsqrt" => float(Rsqrt, 1),
        "sin" => float(Sin, 1),
        "cos" => float(Cos, 1),
        "lg2" => float(Lg2, 1),
        "ex2" => float(Ex2, 1),
        "tanh" => float(Tanh, 1),
        "testp" => float(Testp, 1),
        "copysign" => float(Copysign, 2),
        _ => return None,
    })
}

/// The bits of a [`Relation`] that has no `u`.
fn plain_relation(name: &str) -> Option<u8> {
    match name {
        "lt" | "lo" => Some(0b001),
        "eq" => Some(0b010),
        "le" | "ls" => Some(0b011),
        "gt" | "hi" => Some(0b100),
        "ne" => Some(0b101),
        "ge" | "hs" => Some(0b110),
        "num" => Some(0b111),
        "nan" => Some(0b1000),
        _ => None,
    }
}

/// A `u` at the end makes it hold for a NaN too.
fn relation(name: &str) -> Option<Relation> {
    match name.strip_suffix('u') {
        Some(plain) => Some(Relation(plain_relation(plain)? | 0b1000)),
        None => plain_relation(name).map(Relation),
    }
}

fn rounding(name: &str) -> Option<Round> {
    Some(match name {
        "rn" => Round::NearestTiesToEven,
        "rna" => Round::NearestTiesToAway,
        "rz" => Round::TowardZero,
        "rm" => Round::TowardNegative,
        "rp" => Round::TowardPositive,
        _ => return None,
    })
}

impl Alu {
    /// The instruction, and how many sources it is written with.
    pub fn decode(opcode: &str) -> Option<(Self, usize)> {
        let mut words = opcode.split('.');
        let stem = words.next()?;
        let (operation, count, takes_integers, takes_floats) = operation(stem)?;
        let mut types = words.clone().filter_map(Type::named);
        let ty = types.next()?;
        let mut alu = Self {
            operation,
            ty,
            last_type: types.next_back().unwrap_or(ty),
            half: Half::Low,
            relation: Relation(0),
            combine: None,
            round: Round::NearestTiesToEven,
            rounds_to_integer: false,
            is_24_bit: stem.ends_with("24"),
            reads_carry: matches!(stem, "addc" | "subc" | "madc"),
            writes_carry: false,
            is_approximate: false,
            ftz: false,
            sat: false,
            satfinite: false,
            relu: false,
            keeps_nan: false,
            mode: "",
        };
        for word in words.filter(|word| Type::named(word).is_none()) {
            alu.modify(word)?;
        }
        let takes_two = operation == Operation::Cvt && ty.is_pair && !alu.last_type.is_pair;
        let count = match (alu.mode, opcode.ends_with(".b32")) {
            ("pack", true) if ty.bits == 8 => 3,
            ("pack", false) if ty.bits == 16 => 2,
            ("pack", _) => return None,
            _ => count,
        };
        let is_sound = if ty.format.is_some() {
            takes_floats
        } else {
            takes_integers && (alu.half != Half::Wide || ty.bits <= 32)
        };
        if !is_sound || alu.misuses_tiny_format() {
            return None;
        }
        Some((alu, count + usize::from(takes_two || alu.combine.is_some())))
    }

    /// FP4 and FP6 are only converted, to nearest, from and to other floating point.
    fn misuses_tiny_format(&self) -> bool {
        let formats = [self.ty.format, self.last_type.format];
        let has_tiny = formats.iter().any(|format| format.and_then(Tiny::of).is_some());
        let converts_floats = self.operation == Operation::Cvt && !formats.contains(&None);
        has_tiny && !(converts_floats && self.round == Round::NearestTiesToEven)
    }

    fn modify(&mut self, word: &str) -> Option<()> {
        let compares = matches!(self.operation, Operation::Setp | Operation::Set);
        match (word, relation(word).filter(|_| compares)) {
            (_, Some(relation)) => self.relation = relation,
            ("and", _) if compares => self.combine = Some(Operation::And),
            ("or", _) if compares => self.combine = Some(Operation::Or),
            ("xor", _) if compares => self.combine = Some(Operation::Xor),
            ("l", _) if self.operation == Operation::FunnelRight => self.operation = Operation::FunnelLeft,
            ("lo" | "r" | "full", _) => {}
            ("approx", _) => self.is_approximate = true,
            ("hi", _) => self.half = Half::High,
            ("wide", _) => self.half = Half::Wide,
            ("cc", _) => self.writes_carry = true,
            ("ftz", _) => self.ftz = true,
            ("sat", _) => self.sat = true,
            ("satfinite", _) => self.satfinite = true,
            ("relu", _) => self.relu = true,
            ("NaN", _) => self.keeps_nan = true,
            _ => match MODES.into_iter().find(|mode| *mode == word) {
                Some(mode) => self.mode = mode,
                None => {
                    self.round = rounding(word.trim_end_matches('i'))?;
                    self.rounds_to_integer = word.ends_with('i');
                }
            },
        }
        Some(())
    }
}
