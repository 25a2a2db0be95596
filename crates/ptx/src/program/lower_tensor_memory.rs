//! Lowers `tcgen05`, for a block that works alone.

use super::lower::{Lowering, WORD};
use super::{Address, BarrierAction, Emulated, ProductKind, Space, TensorAction};
use crate::Operand;
use crate::semantics::matrix::Scaling;

/// Modifiers that change nothing in what an instruction computes.
const PLAIN: [&str; 5] = ["cta_group::1", "sync", "aligned", "b32", "b64"];

fn product_kind(modifier: &str) -> Option<ProductKind> {
    Some(match modifier {
        "kind::f16" => ProductKind::F16,
        "kind::tf32" => ProductKind::Tf32,
        "kind::i8" => ProductKind::I8,
        "kind::f8f6f4" | "kind::mxf8f6f4" => ProductKind::F8F6F4,
        "kind::mxf4" | "kind::mxf4nvf4" => ProductKind::F4,
        _ => return None,
    })
}

impl Lowering<'_, '_, '_> {
    pub(super) fn tensor_memory(&mut self) -> Option<Emulated> {
        let instruction = self.instruction;
        let modifiers: Vec<&str> = instruction.modifiers().filter(|name| !PLAIN.contains(name)).collect();
        let action = match (&modifiers[..], &instruction.operands[..]) {
            (["alloc"] | ["alloc", "shared::cta"], [place, columns]) => {
                self.op.sources = vec![self.source(columns, WORD)?];
                TensorAction::Allocate(self.address(place, self.space()?)?)
            }
            (["dealloc"], operands @ [_, _]) => {
                self.take_sources(operands, |_| WORD)?;
                TensorAction::Release
            }
            // What it waits for is done already. Without a cluster, a cluster's shared memory is the block's own.
            (["commit", "mbarrier::arrive::one", space @ ..], [barrier])
                if matches!(space, [] | ["shared::cluster"]) =>
            {
                let space = if space.is_empty() { Space::Generic } else { Space::Shared };
                self.op.sources.clear();
                return Some(Emulated::Mbarrier(self.address(barrier, space)?, BarrierAction::Arrive));
            }
            (["ld", "32x32b", _], [_, place]) => self.tensor_move(place, None, None)?,
            (["st", "32x32b", _], [place, values]) => self.tensor_move(place, None, Some(values))?,
            (["ld", "16x32bx2", _], [_, place, Operand::Integer(split)]) => {
                self.tensor_move(place, Some(*split), None)?
            }
            (["st", "16x32bx2", _], [place, Operand::Integer(split), values]) => {
                self.tensor_move(place, Some(*split), Some(values))?
            }
            (["cp", shape @ ..], [place, descriptor]) => self.tensor_copy(shape, place, descriptor)?,
            (["mma", kind], [sums, operands @ ..]) => self.tensor_product(product_kind(kind)?, sums, operands)?,
            (["mma", kind, "block_scale", size @ ..], [sums, operands @ ..])
                if size.iter().all(|name| name.starts_with("scale_vec") || name.starts_with("block")) =>
            {
                self.scaled_tensor_product(product_kind(kind)?, sums, operands)?
            }
            _ => return None,
        };
        Some(Emulated::TensorMemory(action))
    }

    /// Tensor memory is no space of the machine's, so only the base and the offset count.
    fn place(&mut self, operand: &Operand) -> Option<Address> {
        self.address(operand, Space::Generic)
    }

    fn tensor_move(&mut self, place: &Operand, split: Option<i64>, stored: Option<&Operand>) -> Option<TensorAction> {
        self.op.sources = match stored {
            Some(values) => self.values(values, WORD)?,
            None => Vec::new(),
        };
        Some(TensorAction::Move { place: self.place(place)?, split: split.map(|columns| columns as u64 & 0xFFFF) })
    }

    fn tensor_copy(&mut self, shape: &[&str], place: &Operand, descriptor: &Operand) -> Option<TensorAction> {
        let (rows, row_bytes) = match shape {
            ["128x256b"] => (128, 32),
            ["128x128b"] => (128, 16),
            ["32x128b", "warpx4"] => (32, 16),
            _ => return None,
        };
        self.op.sources = vec![self.source(descriptor, WORD)?];
        Some(TensorAction::Copy { place: self.place(place)?, rows, row_bytes })
    }

    fn tensor_product(&mut self, kind: ProductKind, sums: &Operand, operands: &[Operand]) -> Option<TensorAction> {
        if operands.len() != 4 {
            return None;
        }
        self.take_sources(operands, |_| WORD)?;
        Some(TensorAction::Product { sums: self.place(sums)?, kind, factors: None })
    }

    fn scaled_tensor_product(&mut self, kind: ProductKind, sums: &Operand, rest: &[Operand]) -> Option<TensorAction> {
        let [a, b, descriptor, a_factors, b_factors, adds] = rest else { return None };
        self.take_sources(&[a, b, descriptor, adds].map(Operand::clone), |_| WORD)?;
        let places = [self.place(a_factors)?, self.place(b_factors)?];
        let blocks = Scaling::blocks_in(self.instruction.modifiers())?;
        Some(TensorAction::Product { sums: self.place(sums)?, kind, factors: Some((places, blocks)) })
    }
}
