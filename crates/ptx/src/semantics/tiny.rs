//! FP4 and FP6, which have so few values that rounding is a search among them.

use super::Format;

/// The fields of a format in which every pattern of bits is a number.
#[derive(Clone, Copy)]
pub struct Tiny {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Tiny {
    /// `None` for a format of 8 bits or more.
    pub fn of(format: Format) -> Option<Self> {
        let (exponent_bits, fraction_bits) = match format {
            Format::E2m1 => (2, 1),
            Format::E2m3 => (2, 3),
            Format::E3m2 => (3, 2),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits })
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// Bits above the sign are ignored.
    pub fn value(self, raw: u64) -> f64 {
        let one = 1 << self.fraction_bits;
        let exponent = (raw % self.sign_bit() / one) as u32;
        let units = if exponent == 0 { raw % one } else { (one + raw % one) << (exponent - 1) };
        let bias = (1 << (self.exponent_bits - 1)) - 1;
        let size = units as f64 / (one << (bias - 1)) as f64;
        if raw & self.sign_bit() == 0 { size } else { -size }
    }

    /// The nearest number, and of two the even one. A value beyond the largest becomes the largest.
    pub fn nearest(self, value: f64) -> u64 {
        let mut raw = 0;
        while raw + 1 < self.sign_bit() {
            let midpoint = (self.value(raw) + self.value(raw + 1)) / 2.0;
            if value.abs() < midpoint || (value.abs() == midpoint && raw % 2 == 0) {
                break;
            }
            raw += 1;
        }
        if value.is_sign_negative() { raw | self.sign_bit() } else { raw }
    }
}
