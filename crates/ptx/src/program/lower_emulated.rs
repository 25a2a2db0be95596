//! Lowers the matrix and asynchronous instructions.

use super::lower::{Lowering, WORD};
use super::{BarrierAction, Emulated, Source, Space};
use crate::Operand;
use crate::semantics::Type;
use crate::semantics::matrix::{Product, Role, Scaling, element_type, per_register, shape};

const NOT_EMULATED: [&str; 5] = ["sp", "sp::ordered_metadata", "tensor", "reduce", "multicast::cluster"];

impl Lowering<'_, '_, '_> {
    pub(super) fn emulated(&mut self) -> Option<Emulated> {
        let instruction = self.instruction;
        let operands = &self.instruction.operands[..];
        let has = |modifier| instruction.has_modifier(modifier);
        if NOT_EMULATED.into_iter().any(has) {
            return None;
        }
        match instruction.stem() {
            "mma" => self.mma(),
            "wmma" if has("mma") => self.mma(),
            "wmma" => self.fragment(),
            "wgmma" => self.wgmma(),
            "movmatrix" => self.take_sources(operands.get(1..2)?, |_| WORD).map(|()| Emulated::Transpose),
            "mbarrier" => self.mbarrier(),
            "cp" if has("bulk") => self.bulk_copy(),
            "tcgen05" => self.tensor_memory(),
            "tex" => self.texture(),
            _ => None,
        }
    }

    fn texture(&mut self) -> Option<Emulated> {
        let [_, Operand::Coordinates(place)] = &self.instruction.operands[..] else { return None };
        let [handle, coordinates] = &place[..] else { return None };
        let modifiers: Vec<&str> = self.instruction.modifiers().collect();
        let (dimensions, ty) = match modifiers[..] {
            ["1d", "v4", "u32" | "s32" | "f32", "s32"] => (1, WORD),
            ["2d", "v4", "f32", "f32"] => (2, Type::named("f32")?),
            _ => return None,
        };
        self.op.sources = self.values(coordinates, ty)?;
        if self.op.sources.len() != dimensions || self.instruction.written().len() != 4 {
            return None;
        }
        Some(Emulated::Texture(self.source(handle, WORD)?))
    }

    fn product(&self, types: [Type; 4]) -> Option<Product> {
        let [m, n, k] = self.instruction.modifiers().find_map(shape)?;
        let m = if self.instruction.stem() == "wgmma" { m / 4 } else { m };
        let is_covered = self.instruction.stem() != "wmma" || ([m, n, k] == [16; 3] && types[0].bits == 16);
        let product = Product { m, n, k, types, satfinite: self.instruction.has_modifier("satfinite") };
        if is_covered && product.is_laid_out() { Some(product) } else { None }
    }

    fn named_types(&self) -> Vec<Type> {
        let types = self.instruction.modifiers().filter_map(element_type);
        if self.instruction.modifiers().any(|name| name.ends_with("f8f6f4")) {
            return types.map(|ty| Type { bits: ty.bits.max(8), ..ty }).collect();
        }
        types.collect()
    }

    /// Appends a fragment to the sources, and returns its length. `wmma`'s repeat their elements.
    fn take_fragment(&mut self, operand: &Operand, product: &Product, role: Role) -> Option<usize> {
        let ty = product.type_of(role);
        let before = self.op.sources.len();
        let values = self.values(operand, ty)?;
        self.op.sources.extend(values);
        let count = self.op.sources.len() - before;
        if count * per_register(ty) >= product.per_lane(role) { Some(count) } else { None }
    }

    fn mma(&mut self) -> Option<Emulated> {
        let half = Type::named("f16")?;
        let product = self.product(match self.named_types()[..] {
            [d, a, b, c] => [a, b, c, d],
            [d, c] => [half, half, c, d],
            _ => return None,
        })?;
        let [_, a, b, c, rest @ ..] = &self.instruction.operands[..] else { return None };
        let is_scaled = self.instruction.has_modifier("block_scale") || !rest.is_empty();
        let factors = if is_scaled { Some(self.factors(rest)?) } else { None };
        self.op.sources.clear();
        let lengths = [self.take_fragment(a, &product, Role::A)?, self.take_fragment(b, &product, Role::B)?];
        self.take_fragment(c, &product, Role::C)?;
        Some(Emulated::Mma(product, lengths, factors))
    }

    /// Only factors in the first bytes of the first threads are emulated.
    fn factors(&mut self, operands: &[Operand]) -> Option<(Scaling, [Source; 2])> {
        let [a, a_selector, b, b_selector] = operands else { return None };
        let first = Operand::Group(vec![Operand::Integer(0); 2]);
        if *a_selector != first || *b_selector != first {
            return None;
        }
        let blocks = Scaling::blocks_in(self.instruction.modifiers())?;
        let scaling = Scaling { blocks, is_power_of_two: self.instruction.has_modifier("ue8m0") };
        Some((scaling, [self.source(a, WORD)?, self.source(b, WORD)?]))
    }

    fn wgmma(&mut self) -> Option<Emulated> {
        let [d, a, b] = self.named_types()[..] else { return None };
        let product = self.product([a, b, d, d])?;
        let [_, a, rest @ ..] = &self.instruction.operands[..] else { return None };
        let (scalars, transposes) = rest.split_at(rest.len().min(4));
        let mut sources = self.values(a, WORD)?;
        let length = sources.len();
        self.take_sources(scalars, |_| WORD)?;
        if scalars.len() < 2 {
            return None;
        }
        self.op.sources.resize(4, Source::Constant(1));
        sources.append(&mut self.op.sources);
        self.op.sources = sources;
        let is_covered = matches!(length, 1 | 4) && transposes.iter().all(|each| *each == Operand::Integer(0));
        if is_covered { Some(Emulated::Wgmma(product, length)) } else { None }
    }

    fn fragment(&mut self) -> Option<Emulated> {
        let instruction = self.instruction;
        let roles = [("a", Role::A), ("b", Role::B), ("c", Role::C), ("d", Role::C)];
        let (_, role) = roles.into_iter().find(|(name, _)| instruction.has_modifier(name))?;
        let ty = *self.named_types().first()?;
        let input = if role == Role::C { Type::named("f16")? } else { ty };
        let product = self.product([input, input, ty, ty])?;
        let ([first, second], stride) = instruction.operands.split_first_chunk()?;
        self.op.sources.clear();
        let address = if instruction.has_modifier("store") {
            self.take_fragment(second, &product, role)?;
            first
        } else {
            second
        };
        let stride = stride.first().map_or(Some(Source::Constant(16)), |stride| self.source(stride, WORD))?;
        self.op.sources.push(stride);
        let address = self.address(address, self.space()?)?;
        // B is held transposed.
        let is_by_rows = instruction.has_modifier("row") != (role == Role::B);
        Some(Emulated::Fragment { product, role, address, is_by_rows })
    }

    fn mbarrier(&mut self) -> Option<Emulated> {
        let instruction = self.instruction;
        let has = |modifier| instruction.has_modifier(modifier);
        let at = instruction.operands.iter().position(|operand| matches!(operand, Operand::Address { .. }))?;
        self.take_sources(&instruction.operands[at + 1..], |_| WORD)?;
        let action = match (instruction.modifiers().next()?, self.op.sources.len()) {
            ("init", 1) => BarrierAction::Init,
            ("arrive", count) if count == usize::from(has("expect_tx")) => BarrierAction::Arrive,
            ("test_wait" | "try_wait", 1..) => BarrierAction::Test,
            ("inval", 0) => BarrierAction::Invalidate,
            _ => return None,
        };
        Some(Emulated::Mbarrier(self.address(&instruction.operands[at], self.space()?)?, action))
    }

    fn bulk_copy(&mut self) -> Option<Emulated> {
        let instruction = self.instruction;
        // Without a cluster, a cluster's shared memory is the block's own.
        let mut spaces = instruction.modifiers().filter_map(|name| Space::named(name.trim_end_matches("::cluster")));
        let [to, from, bytes, rest @ ..] = &instruction.operands[..] else { return None };
        self.take_sources(std::slice::from_ref(bytes), |_| WORD)?;
        let barrier = rest.first().and_then(|barrier| self.address(barrier, Space::Shared));
        Some(Emulated::BulkCopy {
            to: self.address(to, spaces.next()?)?,
            from: self.address(from, spaces.next()?)?,
            barrier,
        })
    }
}
