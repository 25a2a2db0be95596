//! Literals, and C's constant expressions over them.

use super::lexer::Kind;
use super::parser::{Parsed, Parser};

const DEEPEST_EXPRESSION: u32 = 64;

pub(super) enum Number {
    Integer(i64),
    /// As written, if it is a literal.
    Float(String),
}

impl Number {
    fn real(&self) -> f64 {
        match self {
            Self::Integer(value) => *value as f64,
            Self::Float(text) => f64::from_bits(float_bits(text, 64)),
        }
    }
}

/// A floating-point literal as a value of 32 or 64 bits.
pub fn float_bits(text: &str, bits: u32) -> u64 {
    let (is_negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let hexadecimal = || u64::from_str_radix(&text[2..], 16).unwrap_or(0);
    let sign = u64::from(is_negative) << if bits == 64 { 63 } else { 31 };
    let value = match text.as_bytes() {
        [b'0', b'f' | b'F', ..] if bits != 64 => return hexadecimal() ^ sign,
        [b'0', b'f' | b'F', ..] => f32::from_bits(hexadecimal() as u32).into(),
        [b'0', b'd' | b'D', ..] => f64::from_bits(hexadecimal()),
        _ => text.parse().unwrap_or(0.0),
    };
    sign ^ if bits == 64 { value.to_bits() } else { (value as f32).to_bits().into() }
}

fn parse_integer(text: &str) -> Option<i64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', _, ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}

fn is_float(text: &str) -> bool {
    match text.as_bytes() {
        [b'0', b'f' | b'F', bits @ ..] => bits.len() == 8 && bits.iter().all(u8::is_ascii_hexdigit),
        [b'0', b'd' | b'D', bits @ ..] => bits.len() == 16 && bits.iter().all(u8::is_ascii_hexdigit),
        _ => text.contains(['.', 'e', 'E']) && text.parse::<f64>().is_ok(),
    }
}

fn parse_number(text: &str) -> Option<Number> {
    if let Some(value) = parse_integer(text) {
        return Some(Number::Integer(value));
    }
    if is_float(text) { Some(Number::Float(text.into())) } else { None }
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

fn apply(operator: &str, left: &Number, right: &Number) -> Option<Number> {
    let order = match (left, right) {
        (Number::Integer(a), Number::Integer(b)) => a.partial_cmp(b),
        _ => left.real().partial_cmp(&right.real()),
    };
    let real = |value: f64| Some(Number::Float(format!("0d{:016X}", value.to_bits())));
    Some(Number::Integer(match (operator, left, right) {
        ("==", ..) => order?.is_eq().into(),
        ("!=", ..) => order?.is_ne().into(),
        ("<", ..) => order?.is_lt().into(),
        (">", ..) => order?.is_gt().into(),
        ("<=", ..) => order?.is_le().into(),
        (">=", ..) => order?.is_ge().into(),
        (_, &Number::Integer(a), &Number::Integer(b)) => match operator {
            "||" => (a != 0 || b != 0).into(),
            "&&" => (a != 0 && b != 0).into(),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "<<" => a.checked_shl(b.try_into().ok()?)?,
            ">>" => a.checked_shr(b.try_into().ok()?)?,
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            _ => (a as u64).checked_rem(b as u64)? as i64,
        },
        ("+", ..) => return real(left.real() + right.real()),
        ("-", ..) => return real(left.real() - right.real()),
        ("*", ..) => return real(left.real() * right.real()),
        ("/", ..) => return real(left.real() / right.real()),
        _ => return None,
    }))
}

impl Parser<'_> {
    /// A bare literal.
    pub(super) fn integer(&mut self) -> Parsed<i64> {
        let value = parse_integer(self.token.text).ok_or_else(|| self.unexpected("an integer"))?;
        self.advance();
        Ok(value)
    }

    pub(super) fn integer_expression(&mut self) -> Parsed<i64> {
        match self.expression()? {
            Number::Integer(value) => Ok(value),
            Number::Float(_) => Err(self.unexpected("an integer before this")),
        }
    }

    pub(super) fn expression(&mut self) -> Parsed<Number> {
        self.choice(0)
    }

    fn choice(&mut self, depth: u32) -> Parsed<Number> {
        let condition = self.binary(1, depth)?;
        if !self.accept("?") {
            return Ok(condition);
        }
        let if_true = self.choice(depth + 1)?;
        self.require(":")?;
        let if_false = self.choice(depth + 1)?;
        Ok(if condition.real() == 0.0 { if_false } else { if_true })
    }

    fn binary(&mut self, lowest: u8, depth: u32) -> Parsed<Number> {
        let mut left = self.unary(depth)?;
        while let Some(binding) = precedence(self.token.text).filter(|&binding| binding >= lowest) {
            let operator = self.advance();
            let right = self.binary(binding + 1, depth + 1)?;
            left = apply(operator, &left, &right)
                .ok_or_else(|| self.unexpected(&format!("operands that suit `{operator}` before this")))?;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: u32) -> Parsed<Number> {
        if depth > DEEPEST_EXPRESSION {
            return Err(self.unexpected(&format!("an expression nested at most {DEEPEST_EXPRESSION} deep")));
        }
        if self.token.kind == Kind::Number {
            let number = parse_number(self.token.text).ok_or_else(|| self.unexpected("a number"))?;
            self.advance();
            return Ok(number);
        }
        if self.accept("WARP_SZ") {
            return Ok(Number::Integer(32));
        }
        if self.accept("(") {
            if self.accept(".s64") || self.accept(".u64") {
                self.require(")")?;
                return self.unary(depth + 1);
            }
            let inner = self.choice(depth + 1)?;
            self.require(")")?;
            return Ok(inner);
        }
        if !matches!(self.token.text, "+" | "-" | "!" | "~") {
            return Err(self.unexpected("an operand"));
        }
        Ok(match (self.advance(), self.unary(depth + 1)?) {
            ("+", number) => number,
            ("-", Number::Integer(value)) => Number::Integer(value.wrapping_neg()),
            ("-", Number::Float(text)) => {
                Number::Float(text.strip_prefix('-').map_or(format!("-{text}"), str::to_owned))
            }
            ("~", Number::Integer(value)) => Number::Integer(!value),
            (_, number) => Number::Integer((number.real() == 0.0).into()),
        })
    }
}
