//! The types of arguments and of buffers' elements, as text and as bytes.

use half::{bf16, f16};
use serde::{Serialize, Serializer};
use std::fmt;

/// The type of a scalar argument, or of a buffer's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// An integer of so many bytes, in two's complement.
    Signed(usize),
    /// An integer of so many bytes, from 0.
    Unsigned(usize),
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

/// A value of any [`Element`], widened without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Of a signed integer type.
    Signed(i64),
    /// Of an unsigned one.
    Unsigned(u64),
    /// Of `f16`, `bf16` or `f32`.
    Single(f32),
    /// Of `f64`.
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

/// A decimal, a hexadecimal with `0x`, or a real that is whole and small enough to be exact.
fn parse_integer(text: &str) -> Option<i128> {
    if let Ok(value) = text.parse() {
        return Some(value);
    }
    if let Some(digits) = text.strip_prefix("0x") {
        return i128::from_str_radix(digits, 16).ok();
    }
    let real: f64 = text.parse().ok()?;
    if real.fract() == 0.0 && real.abs() < 9e15 { Some(real as i128) } else { None }
}

impl Element {
    /// The type of this name, such as `f32` or `i8`. PTX's `s32` and `b32` are taken too.
    pub fn named(name: &str) -> Result<Self, String> {
        match name {
            "f16" => Ok(Self::F16),
            "bf16" => Ok(Self::Bf16),
            "f32" => Ok(Self::F32),
            "f64" => Ok(Self::F64),
            "i8" | "s8" => Ok(Self::Signed(1)),
            "i16" | "s16" => Ok(Self::Signed(2)),
            "i32" | "s32" => Ok(Self::Signed(4)),
            "i64" | "s64" => Ok(Self::Signed(8)),
            "u8" | "b8" => Ok(Self::Unsigned(1)),
            "u16" | "b16" => Ok(Self::Unsigned(2)),
            "u32" | "b32" => Ok(Self::Unsigned(4)),
            "u64" | "b64" => Ok(Self::Unsigned(8)),
            _ => Err(format!("there is no type `{name}`; the types are i8 to i64, u8 to u64, f16, bf16, f32 and f64")),
        }
    }

    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The bits of the number in `text`, if it fits.
    fn parse(self, text: &str) -> Option<u64> {
        let bits = 8 * self.bytes();
        let range = match self {
            Self::Signed(_) => -1 << (bits - 1)..1 << (bits - 1),
            Self::Unsigned(_) => 0..1 << bits,
            Self::F16 => return Some(f16::from_f64(text.parse().ok()?).to_bits().into()),
            Self::Bf16 => return Some(bf16::from_f64(text.parse().ok()?).to_bits().into()),
            Self::F32 => return Some(text.parse::<f32>().ok()?.to_bits().into()),
            Self::F64 => return Some(text.parse::<f64>().ok()?.to_bits()),
        };
        let value = parse_integer(text)?;
        if range.contains(&value) { Some(value as u64) } else { None }
    }

    /// The little-endian bytes of the number in `text`. An integer that does not fit is refused.
    ///
    /// ```
    /// use picojoule_kernel::Element;
    ///
    /// assert_eq!(Element::named("i16")?.encode("-2")?, [0xFE, 0xFF]);
    /// assert!(Element::named("u8")?.encode("256").is_err());
    /// # Ok::<(), String>(())
    /// ```
    pub fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        let Some(bits) = self.parse(text) else {
            let shown: String = text.chars().take(40).flat_map(char::escape_debug).collect();
            return Err(format!("`{shown}` is not a number that fits a {self}"));
        };
        Ok(bits.to_le_bytes()[..self.bytes()].to_vec())
    }

    /// The value of one element's little-endian bytes.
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
