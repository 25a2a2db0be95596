//! Floating-point instructions. The `.approx` ones give the nearest value, which a GPU may miss by a few units.

use super::{Alu, Format, Operation, tiny::Tiny};
use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use std::sync::LazyLock;

const UPPER_WORD: u64 = u64::MAX << 32;

/// Calls a generic function with the type for `format`.
macro_rules! in_format {
    ($format:expr, $function:ident($($argument:expr),*)) => {
        match $format {
            // Decoding lets FP4 and FP6 only into conversions, which do not come here.
            Format::E2m1 | Format::E2m3 | Format::E3m2 | Format::E4m3 => $function::<Float8E4M3FN>($($argument),*),
            Format::E5m2 => $function::<Float8E5M2>($($argument),*),
            Format::F16 => $function::<Half>($($argument),*),
            Format::Bf16 => $function::<BFloat>($($argument),*),
            Format::Tf32 | Format::F32 => $function::<Single>($($argument),*),
            Format::F64 => $function::<Double>($($argument),*),
        }
    };
}

impl Format {
    /// The mask of its highest bit.
    pub fn sign_bit(self) -> u64 {
        match self {
            Self::E2m1 => 1 << 3,
            Self::E2m3 | Self::E3m2 => 1 << 5,
            Self::E4m3 | Self::E5m2 => 1 << 7,
            Self::F16 | Self::Bf16 => 1 << 15,
            Self::Tf32 | Self::F32 => 1 << 31,
            Self::F64 => 1 << 63,
        }
    }

    fn smallest_normal(self) -> f64 {
        match self {
            // Their denormals are a good part of their few values, and nothing flushes them.
            Self::E2m1 | Self::E2m3 | Self::E3m2 => 0.0,
            Self::E4m3 => 2_f64.powi(-6),
            Self::E5m2 | Self::F16 => 2_f64.powi(-14),
            Self::Bf16 | Self::Tf32 | Self::F32 => f32::MIN_POSITIVE.into(),
            Self::F64 => f64::MIN_POSITIVE,
        }
    }
}

static E4M3_VALUES: LazyLock<[f64; 256]> = LazyLock::new(|| {
    let widened = |raw: usize| -> Double { Float8E4M3FN::from_bits(raw as u128).convert(&mut false).value };
    std::array::from_fn(|raw| f64::from_bits(widened(raw).to_bits() as u64))
});

fn narrowed<F: Float>(value: f64, round: Round) -> u64
where
    Double: FloatConvert<F>,
{
    Double::from_bits(value.to_bits().into()).convert_r(round, &mut false).value.to_bits() as u64
}

/// Exact, since every format fits a double.
pub fn value(format: Format, raw: u64, ftz: bool) -> f64 {
    let value = match format {
        Format::F32 | Format::Tf32 => f32::from_bits(raw as u32).into(),
        Format::F64 => f64::from_bits(raw),
        Format::F16 => half::f16::from_bits(raw as u16).to_f64(),
        Format::E5m2 => half::f16::from_bits((raw as u16) << 8).to_f64(),
        Format::Bf16 => f32::from_bits((raw as u32) << 16).into(),
        Format::E4m3 => E4M3_VALUES[raw as usize & 0xFF],
        Format::E2m1 | Format::E2m3 | Format::E3m2 => Tiny::of(format).map_or(0.0, |tiny| tiny.value(raw)),
    };
    if ftz && value.abs() < format.smallest_normal() { 0_f64.copysign(value) } else { value }
}

/// `value`, rounded to `format`. Every NaN gets the same bits.
pub fn bits(format: Format, value: f64, round: Round) -> u64 {
    match (format, round) {
        _ if value.is_nan() => format.sign_bit() - 1,
        (Format::F64, _) => value.to_bits(),
        (Format::F32, Round::NearestTiesToEven) => (value as f32).to_bits().into(),
        _ => match Tiny::of(format) {
            Some(tiny) => tiny.nearest(value),
            None => in_format!(format, narrowed(value, round)),
        },
    }
}

fn rounded_integer<F: Float>(value: i128, round: Round) -> u64 {
    F::from_i128_r(value, round).value.to_bits() as u64
}

/// The bits of `value`, rounded once.
pub fn from_integer(format: Format, value: i128, round: Round) -> u64 {
    in_format!(format, rounded_integer(value, round))
}

/// Applies `.ftz`, `.sat` and `.relu` to a result, and gives a NaN its one spelling.
pub fn finish(alu: &Alu, format: Format, raw: u64, ftz: bool) -> u64 {
    let result = value(format, raw, ftz);
    let result = match result {
        _ if alu.sat && (result.is_nan() || result <= 0.0) => 0.0,
        _ if alu.sat => result.min(1.0),
        _ if alu.relu && result <= 0.0 => 0.0,
        _ => result,
    };
    bits(format, result, Round::NearestTiesToEven)
}

fn rounded_once<F: Float>(operation: Operation, operands: [u64; 3], round: Round) -> u64 {
    let [a, b, c] = operands.map(|raw| F::from_bits(raw.into()));
    let result = match operation {
        Operation::Add => a.add_r(b, round),
        Operation::Sub => a.sub_r(b, round),
        Operation::Mul => a.mul_r(b, round),
        Operation::Mad => a.mul_add_r(b, c, round),
        Operation::Div => a.div_r(b, round),
        _ => F::from_u128(1).value.div_r(a, round),
    };
    result.value.to_bits() as u64
}

fn square_root(format: Format, x: f64, round: Round) -> u64 {
    let nearest = bits(format, x.sqrt(), Round::NearestTiesToEven);
    // Scaled so that the residual of a tiny double does not underflow.
    let scale = if x < 1e-200 { 2_f64.powi(200) } else { 1.0 };
    let root = value(format, nearest, false) * scale;
    let excess = root.mul_add(root, -x * scale * scale);
    match round {
        Round::TowardZero | Round::TowardNegative if excess > 0.0 => nearest - 1,
        Round::TowardPositive if excess < 0.0 => nearest + 1,
        _ => nearest,
    }
}

fn extreme(alu: &Alu, x: f64, y: f64) -> f64 {
    match (x.is_nan(), y.is_nan()) {
        (true, _) | (_, true) if alu.keeps_nan => f64::NAN,
        (true, _) => y,
        (_, true) => x,
        // Negative zero is the smaller.
        _ if x.total_cmp(&y).is_lt() == (alu.operation == Operation::Min) => x,
        _ => y,
    }
}

fn test(mode: &str, format: Format, x: f64) -> bool {
    let is_subnormal = x != 0.0 && x.abs() < format.smallest_normal();
    match mode {
        "finite" => x.is_finite(),
        "infinite" => x.is_infinite(),
        "number" => !x.is_nan(),
        "notanumber" => x.is_nan(),
        // The ISA counts zero as normal.
        "normal" => x.is_finite() && !is_subnormal,
        _ => is_subnormal,
    }
}

/// The result of an instruction on single values of `format`.
pub fn evaluate(alu: &Alu, format: Format, operands: [u64; 3]) -> u64 {
    use Operation::*;
    let [x, y, z] = operands.map(|raw| value(format, raw, alu.ftz));
    let flushed = |raw: u64, value: f64| if value == 0.0 { raw & format.sign_bit() } else { raw };
    let a = flushed(operands[0], x);
    let b = flushed(operands[1], y);
    let c = flushed(operands[2], z);
    let is_native = alu.round == Round::NearestTiesToEven && matches!(format, Format::F32 | Format::F64);
    let nearest = |value: f64| bits(format, value, Round::NearestTiesToEven);
    let raw = match alu.operation {
        Testp => return test(alu.mode, format, x).into(),
        Abs => return a & !format.sign_bit(),
        Neg => return a ^ format.sign_bit(),
        Copysign => return a & format.sign_bit() | b & !format.sign_bit(),
        // These work on the upper word alone.
        Rcp | Rsqrt if alu.is_approximate && alu.ftz && format == Format::F64 => {
            let upper = f64::from_bits(a & UPPER_WORD);
            let divisor = if alu.operation == Rcp { upper } else { upper.sqrt() };
            return finish(alu, format, divisor.recip().to_bits(), true) & UPPER_WORD;
        }
        // It multiplies by a reciprocal, which is flushed to zero here.
        Div if alu.is_approximate && y.is_finite() && y.abs() > 2_f64.powi(126) => nearest(x * 0_f64.copysign(y)),
        // A double has over twice a single's digits, so rounding these twice changes nothing.
        Add if is_native => nearest(x + y),
        Sub if is_native => nearest(x - y),
        Mul if is_native => nearest(x * y),
        Div if is_native => nearest(x / y),
        Mad if is_native && format == Format::F32 => (x as f32).mul_add(y as f32, z as f32).to_bits().into(),
        Mad if is_native => x.mul_add(y, z).to_bits(),
        Add | Sub | Mul | Mad | Div | Rcp => in_format!(format, rounded_once(alu.operation, [a, b, c], alu.round)),
        Sqrt => square_root(format, x, alu.round),
        Min | Max => nearest(extreme(alu, x, y)),
        Rsqrt => nearest(x.sqrt().recip()),
        Sin => nearest(x.sin()),
        Cos => nearest(x.cos()),
        Lg2 => nearest(x.log2()),
        Ex2 => nearest(x.exp2()),
        _ => nearest(x.tanh()),
    };
    finish(alu, format, raw, alu.ftz)
}
