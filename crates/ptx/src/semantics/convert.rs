//! Conversions between integers and floating-point formats.

use super::{Alu, Format, float};
use rustc_apfloat::Round;

/// The bits of a single that TF32 lacks.
const TF32_DROPPED: u64 = 0x1FFF;

fn to_whole(value: f64, round: Round) -> f64 {
    match round {
        Round::TowardZero => value.trunc(),
        Round::TowardNegative => value.floor(),
        Round::TowardPositive => value.ceil(),
        _ => value.round_ties_even(),
    }
}

fn to_tf32(single: u64, round: Round) -> u64 {
    let bias = match round {
        Round::NearestTiesToAway => TF32_DROPPED / 2 + 1,
        Round::NearestTiesToEven => TF32_DROPPED / 2 + (single >> 13 & 1),
        _ => 0,
    };
    (single + bias) & !TF32_DROPPED
}

fn to_float(alu: &Alu, format: Format, value: f64) -> u64 {
    let largest = match format {
        Format::E4m3 => 448.0,
        Format::E5m2 => 57_344.0,
        Format::F16 => 65_504.0,
        Format::Bf16 => f32::from_bits(0x7F7F_0000).into(),
        _ => f32::from_bits(0x7F7F_E000).into(),
    };
    let value = if alu.satfinite { value.clamp(-largest, largest) } else { value };
    let value = if alu.rounds_to_integer { to_whole(value, alu.round) } else { value };
    let raw = float::finish(alu, format, float::bits(format, value, alu.round), alu.ftz && format == Format::F32);
    if format == Format::Tf32 && !value.is_nan() { to_tf32(raw, alu.round) } else { raw }
}

/// Two saturated integers, below what is left of `c`.
pub fn pack(alu: &Alu, a: u64, b: u64, c: u64) -> u64 {
    let to = alu.ty;
    let part = |raw: u64| i128::from(raw as i32).clamp(to.least(), to.most()) as u64 & to.mask();
    c << (2 * to.bits) | part(a) << to.bits | part(b)
}

/// The result of a `cvt`. `b` is used only where two values become a pair.
pub fn convert(alu: &Alu, a: u64, b: u64) -> u64 {
    let to = alu.ty;
    let from = alu.last_type;
    let real = |format: Format, raw: u64| float::value(format, raw, alu.ftz && format == Format::F32);
    match (to.format, from.format) {
        (None, None) if alu.sat => from.read(a).clamp(to.least(), to.most()) as u64,
        (None, None) => from.read(a) as u64,
        (None, Some(format)) => match real(format, a) {
            value if value.is_nan() => u64::from(format == Format::F64 || to.bits == 64) << (to.bits - 1),
            value => (to_whole(value, alu.round) as i128).clamp(to.least(), to.most()) as u64,
        },
        (Some(format), None) => float::finish(alu, format, float::from_integer(format, from.read(a), alu.round), false),
        (Some(format), Some(source)) if to.is_pair => {
            let (upper, lower) = if from.is_pair { (a >> (from.bits / 2), a) } else { (a, b) };
            to_float(alu, format, real(source, upper)) << (to.bits / 2) | to_float(alu, format, real(source, lower))
        }
        (Some(format), Some(source)) => to_float(alu, format, real(source, a)),
    }
}
