//! Which instructions work on the same values in all lanes of a warp.

use picojoule_ptx::{Function, Instruction};
use std::collections::HashSet;

/// The registers of a kernel that may differ between a warp's lanes.
pub struct Varying<'a>(HashSet<&'a str>);

/// Whatever its operands.
fn tells_lanes_apart(instruction: &Instruction) -> bool {
    let names_a_lane = instruction.read().iter().any(|name| name.starts_with("%tid") || name.starts_with("%lane"));
    let is_spread = matches!(instruction.stem(), "atom" | "call" | "ldmatrix" | "wmma" | "wgmma");
    // The carry flag is no register, so nothing is known of it.
    let takes_carry = matches!(instruction.stem(), "addc" | "subc" | "madc");
    names_a_lane || is_spread || takes_carry || instruction.has_modifier("local")
}

impl<'a> Varying<'a> {
    pub fn of(kernel: &'a Function) -> Self {
        let mut varying = Self(HashSet::new());
        let mut uniform: Vec<&Instruction> = kernel.instructions.iter().collect();
        loop {
            let before = uniform.len();
            uniform.retain(|instruction| varying.stays_uniform(instruction));
            if uniform.len() == before {
                return varying;
            }
        }
    }

    fn stays_uniform(&mut self, instruction: &'a Instruction) -> bool {
        let is_uniform = self.is_uniform(instruction);
        if !is_uniform {
            self.0.extend(instruction.written());
        }
        is_uniform
    }

    pub fn is_uniform(&self, instruction: &Instruction) -> bool {
        !tells_lanes_apart(instruction) && instruction.read().iter().all(|name| !self.0.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_varies_once_a_lanes_number_has_reached_it_even_by_way_of_a_loop() {
        let module = picojoule_ptx::parse(
            ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { .reg .b32 %a, %b, %c, %n;
             mov.u32 %n, %ctaid.x; mov.u32 %a, %tid.x; again: add.u32 %c, %b, 1; add.u32 %b, %a, %n;
             mul.lo.u32 %n, %n, %n; bra again; }",
        );
        let kernel = module.kernel("k").unwrap();
        let varying = Varying::of(kernel);
        let found: Vec<bool> = kernel.instructions.iter().map(|each| varying.is_uniform(each)).collect();
        assert_eq!(found, [true, false, false, false, true, true]);
    }
}
