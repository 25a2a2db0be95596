//! The PTX that declares, seeds, rotates and stores a recipe's register banks.

use crate::recipe::{Bank, Bits, Pattern, RegisterType, Values};
use std::collections::{BTreeMap, BTreeSet};

/// The rest of a thread's 256 bytes holds the opcode's last result, and a word of the frame's.
pub const MOST_STATE_BYTES: u32 = 232;
const MOST_REGISTERS_PER_BANK: u32 = 128;

/// A recipe's banks, by name.
pub struct Registers<'a>(pub &'a BTreeMap<String, Bank>);

impl<'a> Registers<'a> {
    /// Refuses a bank that cannot be declared, or more seeded registers than a thread has seeds.
    pub fn check(&self) -> Result<(), String> {
        for (name, bank) in self.0 {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
                return Err(format!("in `registers`, the bank `{name}` must be named with the letters a to z"));
            }
            if !(1..=MOST_REGISTERS_PER_BANK).contains(&bank.count) {
                return Err(format!(
                    "in `registers`, the bank `{name}` must have a count of 1 to {MOST_REGISTERS_PER_BANK}"
                ));
            }
        }
        let state_bytes = self.slots().last().map_or(0, |(_, bank, offset)| offset + bank.ty.bytes());
        if state_bytes > MOST_STATE_BYTES {
            return Err(format!("its seeded registers hold {state_bytes} bytes; the limit is {MOST_STATE_BYTES}"));
        }
        Ok(())
    }

    /// The bank and index of a name such as `%x3`.
    pub fn locate(&self, register: &str) -> Option<(&'a str, &'a Bank, u32)> {
        let bare = register.strip_prefix('%')?;
        let (name, index) = bare.split_at(bare.find(|c: char| c.is_ascii_digit())?);
        let (name, bank) = self.0.get_key_value(name)?;
        Some((name, bank, index.parse().ok()?))
    }

    /// Moves the registers of the banks that `moves` accepts on by `by` strides, wrapping within each bank.
    pub fn rotate(&self, ptx: &str, by: u32, moves: impl Fn(&Bank) -> bool) -> String {
        let mut rotated = String::new();
        let mut rest = ptx;
        while let Some(start) = rest.find('%') {
            let length = rest[start + 1..].find(|c: char| !c.is_ascii_alphanumeric());
            let end = length.map_or(rest.len(), |length| start + 1 + length);
            rotated += &rest[..start];
            match self.locate(&rest[start..end]).filter(|(_, bank, index)| moves(bank) && *index < bank.count) {
                Some((name, bank, index)) => {
                    let shift = by % bank.count * (bank.stride % bank.count);
                    rotated += &format!("%{name}{}", (index + shift) % bank.count);
                }
                None => rotated += &rest[start..end],
            }
            rest = &rest[end..];
        }
        rotated + rest
    }

    /// One `.reg` line for each bank.
    pub fn declarations(&self) -> String {
        self.0.iter().map(|(name, bank)| format!(".reg .{} %{name}<{}>;\n", bank.ty.name(), bank.count)).collect()
    }

    /// Each seeded register, with its offset in the thread's seeds and results.
    fn slots(&self) -> Vec<(String, &Bank, u32)> {
        let mut slots = Vec::new();
        let mut offset = 0_u32;
        for (name, bank) in self.0.iter().filter(|(_, bank)| bank.values.is_some() && constant(bank).is_none()) {
            for index in 0..bank.count {
                offset = offset.next_multiple_of(bank.ty.bytes());
                slots.push((format!("%{name}{index}"), bank, offset));
                offset += bank.ty.bytes();
            }
        }
        slots
    }

    /// Gives every register but the scratch ones its first value.
    pub fn seeding(&self) -> Result<String, String> {
        let mut code = String::new();
        for (register, bank, offset) in self.slots() {
            code += &seed(&register, bank, offset)?;
        }
        for (name, bank) in self.0 {
            let Some(operands) = constant(bank) else { continue };
            for index in 0..bank.count {
                code += &format!("and.b32 %{name}{index}, {operands};\n");
            }
        }
        Ok(code)
    }

    /// Stores the seeded registers that the loop changes.
    pub fn storing(&self, written: &BTreeSet<&str>) -> String {
        let mut code = String::new();
        for (register, bank, offset) in self.slots() {
            if !written.contains(register.as_str()) {
                continue;
            }
            code += &match bank.ty {
                RegisterType::Pred => {
                    format!("selp.b32 %bits, 1, 0, {register};\nst.global.b32 [%result+{offset}], %bits;\n")
                }
                ty => format!("st.global.{} [%result+{offset}], {register};\n", ty.name()),
            };
        }
        code
    }
}

/// The operands of the `and` that sets a register which takes no seed. The launch's parameters keep it opaque.
fn constant(bank: &Bank) -> Option<String> {
    match (bank.ty, bank.values?) {
        (RegisterType::B32, Values::Mask { mask }) => Some(format!("%live, {mask:#X}")),
        (RegisterType::B32, Values::Pattern(Pattern { varying: 0, fixed })) => Some(format!("%fixed, {fixed:#X}")),
        _ => None,
    }
}

/// Gives a word of random bits its pattern.
pub fn patterned(register: &str, Pattern { varying, fixed }: Pattern) -> String {
    format!("and.b32 %pinned, %fixed, {fixed:#X};\nlop3.b32 {register}, {register}, {varying:#X}, %pinned, 0xEA;\n")
}

fn seed(register: &str, bank: &Bank, offset: u32) -> Result<String, String> {
    use RegisterType::{B16, B32, B64, F32, F64, Pred};
    let ty = bank.ty.name();
    let load = |ty: &str, into: &str| format!("ld.global.{ty} {into}, [%seed+{offset}];\n");
    Ok(match (bank.ty, bank.values) {
        (Pred, Some(Values::Bits(Bits::Random))) => {
            load("b32", "%bits") + &format!("setp.lt.s32 {register}, %bits, 0;\n")
        }
        (B16 | B32 | B64, Some(Values::Bits(Bits::Random))) => load(ty, register),
        (B16 | B32 | B64, Some(Values::Bits(Bits::Odd))) => {
            load(ty, register) + &format!("or.{ty} {register}, {register}, 1;\n")
        }
        (B32, Some(Values::Pattern(pattern))) => load(ty, register) + &patterned(register, pattern),
        (B64, Some(Values::Pattern(pattern))) => {
            load("v2.b32", "{%low, %bits}")
                + &patterned("%bits", pattern)
                + &format!("mov.b64 {register}, {{%low, %bits}};\n")
        }
        (B32, Some(Values::Range([low, high]))) if 0.0 <= low && low < high && high <= f64::from(u32::MAX) => {
            let low = low as u32;
            let span = high as u32 - low;
            load(ty, register) + &format!("mad.hi.u32 {register}, {register}, {span}, {low};\n")
        }
        (F32 | F64, Some(Values::Range([low, high]))) if low < high && (high - low).is_finite() => {
            let bits = bank.ty.bytes() * 8;
            let scale = (high - low) / 2_f64.powi(bits as i32);
            // A float register cannot be converted from as an integer, so the bits land in a scratch one.
            let raw = if bank.ty == F32 { "%bits" } else { "%result" };
            load(&format!("b{bits}"), raw)
                + &format!("cvt.rn.{ty}.u{bits} {register}, {raw};\n")
                + &format!("fma.rn.{ty} {register}, {register}, {scale:.8e}, {low:?};    // {low} to {high}\n")
        }
        _ => {
            return Err(format!(
                "in `registers`, the values of {register} do not suit its type: floats take a rising range, b32 a rising range from 0, \
                 a pattern or a mask, b64 a pattern, any b type \"random\" or \"odd\", and predicates \"random\""
            ));
        }
    })
}
