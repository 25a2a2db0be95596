//! Integer and bit instructions.

use super::{Alu, Half, Operation, Type, sign_extend};

fn low_bits(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

fn product(alu: &Alu, a: u64, b: u64) -> u64 {
    let ty = Type { bits: if alu.is_24_bit { 24 } else { alu.ty.bits }, ..alu.ty };
    let shift = match alu.half {
        Half::High if alu.is_24_bit => 16,
        Half::High => ty.bits,
        Half::Low | Half::Wide => 0,
    };
    (ty.read(a).wrapping_mul(ty.read(b)) >> shift) as u64
}

/// The sum and its carry. A subtraction adds the complement, so its carry is the opposite of a borrow.
fn sum(alu: &Alu, a: u64, b: u64, carry: u64) -> (u64, u64) {
    let ty = alu.result_type();
    let sign = if alu.operation == Operation::Sub { -1 } else { 1 };
    if alu.sat {
        return ((ty.read(a) + sign * ty.read(b)).clamp(ty.least(), ty.most()) as u64, 0);
    }
    let b = if sign < 0 { !b } else { b };
    let carry = if alu.reads_carry { carry & 1 } else { (sign < 0).into() };
    let total = u128::from(a & ty.mask()) + u128::from(b & ty.mask()) + u128::from(carry);
    (total as u64, u64::from(total >> ty.bits != 0))
}

fn extract(ty: Type, a: u64, position: u64, length: u64) -> u64 {
    let field = (ty.read(a) >> position.min(127)) as u64 & low_bits(length);
    if ty.is_signed && length > 0 { sign_extend(field, length.min(64) as u32) as u64 } else { field }
}

fn permute(mode: &str, a: u64, b: u64, c: u64) -> u64 {
    let bytes = (a & 0xFFFF_FFFF | b << 32).to_le_bytes();
    let way = c & 3;
    let mut result = 0;
    for at in 0..4 {
        let selector = match mode {
            "f4e" => way + at,
            "b4e" => way.wrapping_sub(at) & 7,
            "rc8" => way,
            "ecl" => at.max(way),
            "ecr" => at.min(way),
            "rc16" => 2 * (way & 1) + (at & 1),
            _ => c >> (4 * at) & 15,
        };
        let byte = bytes[selector as usize & 7];
        // A selector's top bit asks for the byte's sign in all eight bits.
        let byte = if selector >= 8 { (byte as i8 >> 7) as u8 } else { byte };
        result |= u64::from(byte) << (8 * at);
    }
    result
}

/// `lop3`: the OR of the rows of `table` that are set.
fn look_up(table: u64, a: u64, b: u64, c: u64) -> u64 {
    let side = |value: u64, is_set: bool| if is_set { value } else { !value };
    let mut result = 0;
    for row in (0..8).filter(|row| table >> row & 1 == 1) {
        result |= side(a, row & 4 != 0) & side(b, row & 2 != 0) & side(c, row & 1 != 0);
    }
    result
}

fn dot(alu: &Alu, a: u64, b: u64) -> u64 {
    let count = if alu.operation == Operation::Dp4a { 4 } else { 2 };
    let b = if alu.half == Half::High { b >> 16 } else { b };
    let left = Type { bits: 32 / count, ..alu.ty };
    let right = Type { bits: 8, ..alu.last_type };
    (0..count).map(|at| left.read(a >> (left.bits * at)) * right.read(b >> (8 * at))).sum::<i128>() as u64
}

/// The place of the `offset`th set bit of `mask`, counting up or down from `base`.
fn nth_set(mask: u64, base: u32, offset: i32) -> u64 {
    let is_set = |bit: &u32| mask >> bit & 1 == 1;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(offset as usize - 1),
        _ => (0..=base).rev().filter(is_set).nth(offset.unsigned_abs() as usize - 1),
    };
    found.map_or(u64::MAX, u64::from)
}

/// The result of an instruction on single integers, and its carry.
pub fn evaluate(alu: &Alu, [a, b, c, d]: [u64; 4]) -> (u64, u64) {
    use Operation::*;
    let ty = alu.ty;
    let x = ty.read(a);
    let y = ty.read(b);
    let raw = a & ty.mask();
    let count = |raw: u64| if alu.mode == "clamp" { u64::from(raw as u32).min(32) } else { raw & 31 };
    let rectified = |value: i128| if alu.relu { value.max(0) } else { value } as u64;
    let result = match alu.operation {
        Add | Sub => return sum(alu, a, b, c),
        Mad => return sum(alu, product(alu, a, b), c, d),
        Mul => product(alu, a, b),
        // The ISA leaves division by zero to the machine.
        Div => x.checked_div(y).unwrap_or(-1) as u64,
        Rem => x.checked_rem(y).unwrap_or(-1) as u64,
        Abs => x.unsigned_abs() as u64,
        Neg => a.wrapping_neg(),
        Min => rectified(x.min(y)),
        Max => rectified(x.max(y)),
        Sad => c.wrapping_add(x.abs_diff(y) as u64),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Cnot => (raw == 0).into(),
        Lop3 => look_up(d, a, b, c),
        Shl => a.unbounded_shl(b as u32),
        Shr => (x >> (b as u32).min(127)) as u64,
        FunnelLeft => (b << 32 | raw) << count(c) >> 32,
        FunnelRight => (b << 32 | raw) >> count(c),
        Popc => raw.count_ones().into(),
        Clz => (raw.leading_zeros() - (64 - ty.bits)).into(),
        Bfind => match (if x < 0 { !x } else { x }).checked_ilog2() {
            Some(position) => if alu.mode == "shiftamt" { ty.bits - 1 - position } else { position }.into(),
            None => u64::MAX,
        },
        Brev => raw.reverse_bits() >> (64 - ty.bits),
        Bfe => extract(ty, a, b & 0xFF, c & 0xFF),
        Bfi => {
            let position = c as u8 as u32;
            let field = low_bits(d & 0xFF);
            b & !field.unbounded_shl(position) | (a & field).unbounded_shl(position)
        }
        Fns => nth_set(raw, b as u32 & 31, c as i32),
        Bmsk => low_bits(count(b)) << count(a),
        Szext => extract(ty, a, 0, count(b)),
        Prmt => permute(alu.mode, a, b, c),
        Dp4a | Dp2a => c.wrapping_add(dot(alu, a, b)),
        _ => 0,
    };
    (result, 0)
}
