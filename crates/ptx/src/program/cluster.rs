//! The special registers of clusters, which follow from those of the grid.

use crate::{Instruction, Operand};

/// The arithmetic that gives what a `mov` reads from a cluster's register. `sizes` are the blocks of a cluster.
pub fn as_arithmetic(instruction: &Instruction, sizes: [u64; 3]) -> Option<Instruction> {
    let ("mov", [to, Operand::Name(name)]) = (instruction.stem(), &instruction.operands[..]) else { return None };
    let (stem, axis) = name.split_once('.').unwrap_or((name, "x"));
    let size = Operand::Integer(sizes[["x", "y", "z"].iter().position(|known| *known == axis)?].max(1) as i64);
    let of_grid = |stem: &str| Operand::Name(format!("{stem}.{axis}"));
    let (opcode, sources) = match stem {
        "%clusterid" => ("div.u32", vec![of_grid("%ctaid"), size]),
        "%nclusterid" => ("div.u32", vec![of_grid("%nctaid"), size]),
        "%cluster_ctaid" => ("rem.u32", vec![of_grid("%ctaid"), size]),
        "%cluster_ctarank" if sizes[1..] == [1, 1] => ("rem.u32", vec![of_grid("%ctaid"), size]),
        "%cluster_nctaid" => ("mov.u32", vec![size]),
        "%cluster_nctarank" => {
            ("mov.u32", vec![Operand::Integer(sizes.into_iter().fold(1, u64::saturating_mul) as i64)])
        }
        _ => return None,
    };
    let operands = [to.clone()].into_iter().chain(sources).collect();
    Some(Instruction { opcode: opcode.into(), operands, ..instruction.clone() })
}
