//! The types of arguments and of buffers' elements, as text and as bytes.

use half::{bf16, f16};
use serde::{Serialize, Serializer};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Signed(usize),
    Unsigned(usize),
    F16,
    Bf16,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

impl Number {
    /// `None` for an integer.
    pub fn real(self) -> Option<f64> {
        match self {
            Self::Single(value) => Some(value.into()),
            Self::Double(value) => Some(value),
            _ => None,
        }
    }
}

/// JSON has no numbers for NaN and the infinities, so those are text.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Signed(value) => serializer.serialize_i64(value),
            Self::Unsigned(value) => serializer.serialize_u64(value),
            Self::Single(value) if value.is_finite() => serializer.serialize_f64(value.into()),
            Self::Double(value) if value.is_finite() => serializer.serialize_f64(value),
            _ => serializer.collect_str(self),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => value.fmt(out),
            Self::Unsigned(value) => value.fmt(out),
            Self::Single(value) => write!(out, "{value:?}"),
            Self::Double(value) => write!(out, "{value:?}"),
        }
    }
}

impl Element {
    pub fn named(name: &str) -> Result<Self, String> {
        let bytes =
            || Some(["8", "16", "32", "64"].iter().position(|bits| Some(*bits) == name.get(1..))?).map(|at| 1 << at);
        let found = match name {
            "f16" => Some(Self::F16),
            "bf16" => Some(Self::Bf16),
            "f32" => Some(Self::F32),
            "f64" => Some(Self::F64),
            _ if name.starts_with(['i', 's']) => bytes().map(Self::Signed),
            _ => bytes().filter(|_| name.starts_with(['u', 'b'])).map(Self::Unsigned),
        };
        found.ok_or_else(|| {
            format!("there is no type `{name}`; the types are i8 to i64, u8 to u64, f16, bf16, f32 and f64")
        })
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        let (bits, hexadecimal) = (8 * self.bytes(), || i128::from_str_radix(text.strip_prefix("0x")?, 16).ok());
        let whole_real = || {
            text.parse::<f64>()
                .ok()
                .filter(|value| value.fract() == 0.0 && value.abs() < 9e15)
                .map(|value| value as i128)
        };
        let integer = || text.parse().ok().or_else(hexadecimal).or_else(whole_real);
        let raw = match self {
            Self::Signed(_) => {
                integer().filter(|value| (-1 << (bits - 1)..1 << (bits - 1)).contains(value)).map(|value| value as u64)
            }
            Self::Unsigned(_) => integer().filter(|value| (0..1 << bits).contains(value)).map(|value| value as u64),
            Self::F16 => text.parse().ok().map(|value| f16::from_f64(value).to_bits().into()),
            Self::Bf16 => text.parse().ok().map(|value| bf16::from_f64(value).to_bits().into()),
            Self::F32 => text.parse::<f32>().ok().map(|value| value.to_bits().into()),
            Self::F64 => text.parse().ok().map(f64::to_bits),
        };
        let shown: String = text.chars().take(40).flat_map(char::escape_debug).collect();
        raw.map(|raw: u64| raw.to_le_bytes()[..self.bytes()].to_vec())
            .ok_or_else(|| format!("`{shown}` is not a number that fits a {self}"))
    }

    pub fn decode(self, bytes: &[u8]) -> Number {
        let raw = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        match self {
            Self::Signed(bytes) => Number::Signed((raw << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)),
            Self::Unsigned(_) => Number::Unsigned(raw),
            Self::F16 => Number::Single(f16::from_bits(raw as u16).into()),
            Self::Bf16 => Number::Single(bf16::from_bits(raw as u16).into()),
            Self::F32 => Number::Single(f32::from_bits(raw as u32)),
            Self::F64 => Number::Double(f64::from_bits(raw)),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(bytes) => write!(out, "i{}", 8 * bytes),
            Self::Unsigned(bytes) => write!(out, "u{}", 8 * bytes),
            real => out.write_str(&format!("{real:?}").to_lowercase()),
        }
    }
}
