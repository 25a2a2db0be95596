//! Emulates the tensor cores' instructions.

use super::value::{Lanes, Value, WHOLE_WARP};
use super::warp::Warp;
use super::{Machine, Stop};
use crate::Problem;
use crate::program::{Address, Op, Source, Space};
use crate::semantics::Type;
use crate::semantics::matrix::{Product, Role, Scaling, number, per_register};
use std::ops::Range;

/// A matrix in shared memory is made of blocks of eight rows of this many bytes.
const CORE_BYTES: u64 = 16;

fn element_of(registers: &[Lanes], ty: Type, lane: usize, index: usize) -> u64 {
    let packed = per_register(ty);
    registers.get(index / packed).map_or(0, |lanes| lanes[lane] >> ((index % packed) as u32 * ty.bits) & ty.mask())
}

/// The matrix that the lanes hold between them, row by row.
fn gathered(product: &Product, role: Role, registers: &[Lanes]) -> Vec<f64> {
    let ty = product.type_of(role);
    let (rows, columns) = product.size(role);
    let mut matrix = vec![0.0; rows * columns];
    for lane in 0..32 {
        for index in 0..product.per_lane(role) {
            let (row, column) = product.cell(role, lane, index);
            matrix[row * columns + column] = number(ty, element_of(registers, ty, lane, index));
        }
    }
    matrix
}

/// The first so many elements of each piece.
pub(super) fn unpacked(pieces: &[u128], ty: Type, per_piece: u32) -> Vec<f64> {
    let mut elements = Vec::with_capacity(pieces.len() * per_piece as usize);
    for piece in pieces {
        elements.extend((0..per_piece).map(|at| number(ty, (piece >> (at * ty.bits)) as u64 & ty.mask())));
    }
    elements
}

/// Gives each destination its elements, by lane and index.
fn scatter(warp: &mut Warp, op: &Op, ty: Type, element: impl Fn(usize, usize) -> u64) {
    let packed = per_register(ty);
    for (at, &register) in op.destinations.iter().enumerate() {
        let word = |lane| (0..packed).map(|part| element(lane, at * packed + part) << (part as u32 * ty.bits)).sum();
        warp.frame.write(register, WHOLE_WARP, Value::plain(std::array::from_fn(word)));
    }
}

impl Machine<'_> {
    fn lanes(&self, warp: &Warp, op: &Op, sources: impl IntoIterator<Item = Source>) -> Vec<Lanes> {
        sources.into_iter().map(|source| self.read(warp, source, WHOLE_WARP, op.site).lanes).collect()
    }

    fn multiply(&mut self, warp: &mut Warp, op: &Op, product: &Product, [a, b, c]: [Vec<f64>; 3]) {
        let Product { m, n, k, .. } = *product;
        self.steps += (m * n * k / 256) as u64;
        scatter(warp, op, product.types[3], |lane, index| {
            let (row, column) = product.cell(Role::C, lane, index % product.per_lane(Role::C));
            product.element(&a[row * k..][..k], &b[column * k..][..k], c[row * n + column])
        });
    }

    pub(super) fn mma(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        product: &Product,
        [a, b]: [usize; 2],
        factors: Option<(Scaling, [Source; 2])>,
    ) {
        let registers = self.lanes(warp, op, op.sources.iter().copied());
        let parts = [(Role::A, &registers[..a]), (Role::B, &registers[a..a + b]), (Role::C, &registers[a + b..])];
        let [mut a, mut b, c] = parts.map(|(role, registers)| gathered(product, role, registers));
        if let Some((scaling, sources)) = factors {
            // Of each four lanes, the first two hold the factors of A's rows, and the first those of B's column.
            let factors = self.lanes(warp, op, sources);
            for (at, row) in a.chunks_mut(product.k).enumerate() {
                scaling.apply(row, factors[0][at % 8 * 4 + at / 8 % 2]);
            }
            for (at, column) in b.chunks_mut(product.k).enumerate() {
                scaling.apply(column, factors[1][at % 8 * 4]);
            }
        }
        self.multiply(warp, op, product, [a, b, c]);
    }

    /// Some rows of the matrix that a descriptor names, one after the other, in pieces of 16 bytes.
    pub(super) fn described_rows(
        &self,
        op: &Op,
        descriptor: u64,
        rows: Range<u64>,
        row_bytes: u64,
    ) -> Result<Vec<u128>, Stop> {
        if descriptor >> 61 != 0 {
            return Err(self.fail(op.site, Problem::NotEmulated("a matrix in swizzled shared memory".into())));
        }
        let [start, along_k, across] = [0, 16, 32].map(|shift| (descriptor >> shift & 0x3FFF) << 4);
        let peek = |offset| self.memory.peek(Space::Shared, Space::Shared.window() + offset, 8).map(u128::from);
        let mut pieces = Vec::new();
        for row in rows {
            for piece in 0..row_bytes / CORE_BYTES {
                let offset = start + row / 8 * across + row % 8 * CORE_BYTES + piece * along_k;
                let Some((low, high)) = peek(offset).zip(peek(offset + 8)) else {
                    let what = format!("a descriptor reaches byte {offset}, outside shared memory");
                    return Err(self.fail(op.site, Problem::BadAddress(what)));
                };
                pieces.push(low | high << 64);
            }
        }
        Ok(pieces)
    }

    /// The rows from `first` on of a `wgmma`'s matrix.
    fn described(&self, op: &Op, descriptor: u64, product: &Product, role: Role, first: u64) -> Result<Vec<f64>, Stop> {
        let ty = product.type_of(role);
        let (rows, columns) = product.size(role);
        let row_bytes = columns as u64 * u64::from(ty.bits) / 8;
        if !row_bytes.is_multiple_of(CORE_BYTES) {
            return Err(self.fail(op.site, Problem::NotEmulated(format!("a wgmma on rows of {row_bytes} bytes"))));
        }
        let pieces = self.described_rows(op, descriptor, first..first + rows as u64, row_bytes)?;
        Ok(unpacked(&pieces, ty, 128 / ty.bits))
    }

    pub(super) fn wgmma(&mut self, warp: &mut Warp, op: &Op, product: &Product, length: usize) -> Result<(), Stop> {
        let registers = self.lanes(warp, op, op.sources.iter().copied());
        let [b, adds, a_sign, b_sign] = std::array::from_fn(|at| registers[length + at][0]);
        let mut a = match length {
            1 => self.described(op, registers[0][0], product, Role::A, 16 * (warp.number % 4))?,
            _ => gathered(product, Role::A, &registers[..length]),
        };
        if a_sign as u32 != b_sign as u32 {
            for element in &mut a {
                *element = -*element;
            }
        }
        let b = self.described(op, b, product, Role::B, 0)?;
        let added = if adds == 0 { &[] } else { &op.destinations[..] };
        let added = self.lanes(warp, op, added.iter().copied().map(Source::Register));
        let c = gathered(product, Role::C, &added);
        self.multiply(warp, op, product, [a, b, c]);
        Ok(())
    }

    /// The ISA leaves a fragment's layout open. This one is `mma`'s, which is what ptxas uses from sm_75 on.
    pub(super) fn move_fragment(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        (product, role): (&Product, Role),
        address: Address,
        is_by_rows: bool,
    ) -> Result<(), Stop> {
        let ty = product.type_of(role);
        let mut registers = self.lanes(warp, op, op.sources.iter().copied());
        let bytes = u64::from(ty.bits / 8);
        let stride = registers.pop().map_or(0, |lanes| lanes[0] & 0xFFFF_FFFF);
        let mut loaded = Vec::new();
        for index in 0..product.per_lane(role) {
            let mut offsets = [0; 32];
            for (lane, offset) in offsets.iter_mut().enumerate() {
                let (row, column) = product.cell(role, lane, index);
                let (major, minor) = if is_by_rows { (row, column) } else { (column, row) };
                *offset = (major as u64 * stride + minor as u64) * bytes;
            }
            let mut stored = None;
            if op.destinations.is_empty() {
                stored = Some(std::array::from_fn(|lane| element_of(&registers, ty, lane, index)));
            }
            loaded.push(self.swap(warp, op, (address, &offsets), WHOLE_WARP, bytes, stored)?);
        }
        scatter(warp, op, ty, |lane, index| loaded[index % loaded.len()][lane]);
        Ok(())
    }

    pub(super) fn transpose(&mut self, warp: &mut Warp, op: &Op) {
        let half = Type::unsigned(16);
        let registers = self.lanes(warp, op, op.sources.iter().copied());
        scatter(warp, op, half, |lane, index| {
            element_of(&registers, half, (lane % 4 * 2 + index % 2) * 4 + lane / 8, lane / 4 % 2)
        });
    }
}
