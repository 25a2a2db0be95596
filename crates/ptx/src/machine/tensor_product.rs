//! Emulates `tcgen05.mma`, for dense matrices of 128 rows whose elements follow each other along K.

use super::tensor::unpacked;
use super::tensor_memory::{LANES, first_lanes};
use super::warp::Warp;
use super::watch::Column;
use super::{Machine, Stop};
use crate::Problem;
use crate::program::{Address, Op, ProductKind};
use crate::semantics::matrix::{Scaling, element_type};
use crate::semantics::{Format, Type};
use std::rc::Rc;

/// Of every kind.
const ROW_BYTES: u64 = 32;
/// The bits of an instruction descriptor that say the types of A and B, and the sizes.
const TYPES_AND_SIZES: u32 = 0x1F7E_1F80;
/// With block scaling, the one that is set for factors in UE8M0.
const POWERS_OF_TWO: u32 = 1 << 23;
const MOST_KNOWN_PRODUCTS: usize = 4;

/// One of the two matrices. B is held transposed.
#[derive(PartialEq)]
struct Matrix {
    ty: Type,
    /// The elements in each 16 bytes.
    per_piece: u32,
    pieces: Vec<u128>,
    /// With the factors of each row.
    scaling: Option<(Scaling, Vec<u32>)>,
}

impl Matrix {
    fn rows(&self) -> Vec<Vec<f64>> {
        let mut rows: Vec<_> = self.pieces.chunks(2).map(|row| unpacked(row, self.ty, self.per_piece)).collect();
        if let Some((scaling, factors)) = &self.scaling {
            for (row, &factors) in rows.iter_mut().zip(factors) {
                scaling.apply(row, factors.into());
            }
        }
        rows
    }
}

/// The last few products, column by column. A loop makes the same ones again, each of up to two million multiplies.
#[derive(Default)]
pub struct KnownProducts(Vec<(Vec<Matrix>, Rc<[f64]>)>);

impl KnownProducts {
    fn product(&mut self, matrices: Vec<Matrix>) -> Rc<[f64]> {
        if let Some((_, known)) = self.0.iter().find(|(known, _)| *known == matrices) {
            return known.clone();
        }
        let rows = matrices[0].rows();
        let mut product = Vec::new();
        for column in matrices[1].rows() {
            product.extend(rows.iter().map(|row| row.iter().zip(&column).map(|(a, b)| a * b).sum::<f64>()));
        }
        let product: Rc<[f64]> = product.into();
        self.0.truncate(MOST_KNOWN_PRODUCTS - 1);
        self.0.insert(0, (matrices, product.clone()));
        product
    }
}

/// The type that an instruction descriptor's `code` stands for, as it lies in shared memory.
fn element(kind: ProductKind, code: u32) -> Option<Type> {
    let names: &[&str] = match kind {
        ProductKind::F16 => &["f16", "bf16"],
        ProductKind::Tf32 => &["", "", "tf32"],
        ProductKind::I8 => &["u8", "s8"],
        ProductKind::F8F6F4 => &["e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"],
        ProductKind::F4 => &["", "e2m1"],
    };
    let ty = element_type(names.get(code as usize)?)?;
    if matches!(ty.format, Some(Format::E2m3 | Format::E3m2)) { Some(Type { bits: 6, ..ty }) } else { Some(ty) }
}

/// The types of A and B, and the columns of B. `None` unless the descriptor asks for 32-bit sums and nothing special.
fn described(descriptor: u32, kind: ProductKind, is_scaled: bool) -> Option<([Type; 2], usize)> {
    let others = descriptor & !TYPES_AND_SIZES;
    let wide_sums = if kind == ProductKind::I8 { 0x20 } else { 0x10 };
    let is_plain = if is_scaled { others & !POWERS_OF_TWO == 0 } else { others == wide_sums };
    let rows = (descriptor >> 24 & 0x1F) as usize * 16;
    let columns = (descriptor >> 17 & 0x3F) as usize * 8;
    if !is_plain || rows != LANES || !(8..=256).contains(&columns) {
        return None;
    }
    Some(([element(kind, descriptor >> 7 & 7)?, element(kind, descriptor >> 10 & 7)?], columns))
}

/// Rounded once, where a GPU rounds sooner.
fn added(kind: ProductKind, sum: u32, product: f64) -> u32 {
    if kind == ProductKind::I8 {
        return sum.wrapping_add_signed(product as i32);
    }
    ((f64::from(f32::from_bits(sum)) + product) as f32).to_bits()
}

impl Machine<'_> {
    /// The factors of each 32 rows take a column, and each quarter of the lanes must hold them all.
    fn factors(&mut self, warp: &Warp, op: &Op, lane: usize, place: Address, rows: usize) -> Result<Vec<u32>, Stop> {
        let columns = self.whole_columns(warp, op, lane, place, rows.div_ceil(32))?;
        if columns.iter().any(|column| column[32..] != column[..LANES - 32]) {
            return Err(self.fail(op.site, Problem::Invalid("the factors differ between the warps' lanes".into())));
        }
        Ok((0..rows).map(|row| columns[row / 32][row % 32]).collect())
    }

    pub(super) fn tensor_product(
        &mut self,
        warp: &Warp,
        op: &Op,
        lane: usize,
        sums: Address,
        kind: ProductKind,
        factors: Option<([Address; 2], usize)>,
    ) -> Result<(), Stop> {
        let [a, b, descriptor, adds] = self.sources(warp, op, 1 << lane).map(|value| value.lanes[lane]);
        let descriptor = descriptor as u32;
        let Some((types, width)) = described(descriptor, kind, factors.is_some()) else {
            let what = format!("a product with the instruction descriptor {descriptor:#X}");
            return Err(self.fail(op.site, Problem::NotEmulated(what)));
        };
        let mut matrices = Vec::new();
        for (at, (place, rows)) in [(a, LANES), (b, width)].into_iter().enumerate() {
            let mut scaling = None;
            if let Some((places, blocks)) = factors {
                let how = Scaling { blocks, is_power_of_two: descriptor & POWERS_OF_TWO != 0 };
                scaling = Some((how, self.factors(warp, op, lane, places[at], rows)?));
            }
            let ty = types[at];
            // Sixteen smaller elements are packed together, and padded to 16 bytes.
            let per_piece = if kind == ProductKind::F8F6F4 { 16 } else { 128 / ty.bits };
            matrices.push(Matrix {
                ty,
                per_piece,
                pieces: self.tensor_rows(op, place, rows as u64, ROW_BYTES)?,
                scaling,
            });
        }
        let inputs = first_lanes(|row| matrices[row % 2].pieces[row / 2] as u32);
        let product = self.known_products.product(matrices);
        let columns = self.whole_columns(warp, op, lane, sums, width)?;
        for (sum, &product) in columns.as_flattened_mut().iter_mut().zip(product.iter()) {
            *sum = added(kind, if adds & 1 == 1 { *sum } else { 0 }, product);
        }
        let format = if kind == ProductKind::I8 { None } else { Some(Format::F32) };
        let results = Column { lanes: first_lanes(|row| columns[0][row]), format };
        self.steps += 4 * width as u64;
        self.watch_columns(warp, op, &[inputs], Some(results));
        Ok(())
    }
}
