//! Matrix products, and which lane holds which element.

use super::{Format, Type, float};
use rustc_apfloat::Round;

/// A matrix in a product, `D = A x B + C`. D is laid out as C is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    A,
    B,
    C,
}

/// The sizes and types of one matrix instruction. A is `m` by `k`, and B is `k` by `n`.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// For one warp, so `m` is at most 16.
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// The elements of A, B, C and D.
    pub types: [Type; 4],
    pub satfinite: bool,
}

/// One element, as a matrix instruction names it.
pub fn element_type(name: &str) -> Option<Type> {
    let float = |format| Type { format: Some(format), ..Type::unsigned(8) };
    match name {
        "e2m1" => Some(Type { bits: 4, ..float(Format::E2m1) }),
        "e2m3" => Some(float(Format::E2m3)),
        "e3m2" => Some(float(Format::E3m2)),
        "e4m3" => Some(float(Format::E4m3)),
        "e5m2" => Some(float(Format::E5m2)),
        "s4" | "u4" => Some(Type { is_signed: name == "s4", ..Type::unsigned(4) }),
        _ => Type::named(name).filter(|ty| !ty.is_pair && ty.bits > 1),
    }
}

/// The sizes in a modifier such as `m16n8k16`.
pub fn shape(name: &str) -> Option<[usize; 3]> {
    let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    let sizes = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
    if sizes.iter().all(|size| (4..=256).contains(size)) { Some(sizes) } else { None }
}

/// The elements that are packed into one register.
pub fn per_register(ty: Type) -> usize {
    (32 / ty.bits as usize).max(1)
}

/// Exact for every element type.
pub fn number(ty: Type, raw: u64) -> f64 {
    match ty.format {
        Some(Format::Tf32) => float::value(Format::F32, raw & !0x1FFF, false),
        // Where it has a byte to itself, it lies in the middle.
        Some(Format::E2m1) if ty.bits == 8 => float::value(Format::E2m1, raw >> 2, false),
        Some(format) => float::value(format, raw & ty.mask(), false),
        None => ty.read(raw) as f64,
    }
}

/// How a block-scaled product scales each row of A and each column of B.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    /// The equal parts of a row, each of which has a byte for its factor.
    pub blocks: usize,
    /// The factors are UE8M0. Otherwise they are UE4M3.
    pub is_power_of_two: bool,
}

impl Scaling {
    /// The blocks that an opcode names, or else those of its kind.
    pub fn blocks_in<'a>(modifiers: impl Iterator<Item = &'a str>) -> Option<usize> {
        let mut of_kind = None;
        for modifier in modifiers {
            match modifier {
                "scale_vec::1X" => return Some(1),
                "scale_vec::2X" => return Some(2),
                "scale_vec::4X" | "block16" => return Some(4),
                "kind::mxf8f6f4" => of_kind = Some(1),
                "kind::mxf4" | "kind::mxf4nvf4" => of_kind = Some(2),
                _ => {}
            }
        }
        of_kind
    }

    /// Scales `row` by the low bytes of `factors`.
    pub fn apply(self, row: &mut [f64], factors: u64) {
        let block_length = (row.len() / self.blocks).max(1);
        for (block, byte) in row.chunks_mut(block_length).zip(factors.to_le_bytes()) {
            let factor = match byte {
                0xFF => f64::NAN,
                _ if self.is_power_of_two => 2_f64.powi(i32::from(byte) - 127),
                _ => float::value(Format::E4m3, u64::from(byte & 0x7F), false),
            };
            for element in block {
                *element *= factor;
            }
        }
    }
}

impl Product {
    /// The type of one matrix's elements.
    pub fn type_of(&self, role: Role) -> Type {
        self.types[role as usize]
    }

    /// Its rows and columns. B is held transposed, so that its rows are as long as A's.
    pub fn size(&self, role: Role) -> (usize, usize) {
        match role {
            Role::A => (self.m, self.k),
            Role::B => (self.n, self.k),
            Role::C => (self.m, self.n),
        }
    }

    /// The elements that each lane holds.
    pub fn per_lane(&self, role: Role) -> usize {
        self.size(role).0 * self.size(role).1 / 32
    }

    /// The row and column of a lane's `index`th element.
    pub fn cell(&self, role: Role, lane: usize, index: usize) -> (usize, usize) {
        let packed = per_register(self.type_of(role));
        let group = lane / 4;
        let member = lane % 4;
        let register = index / packed;
        let along_k = |chunk: usize| (4 * chunk + member) * packed + index % packed;
        let chunks = (self.k / (4 * packed)).max(1);
        match role {
            Role::A => (group + 8 * (register % 2), along_k(register / 2)),
            Role::B => (group + 8 * (register / chunks), along_k(register % chunks)),
            Role::C => (group + 8 * (index / 2 % 2), 8 * (index / 4) + 2 * member + index % 2),
        }
    }

    /// Whether every lane's elements fill whole registers and fall inside the matrices.
    pub fn is_laid_out(&self) -> bool {
        [Role::A, Role::B, Role::C].into_iter().all(|role| self.is_matrix_laid_out(role))
    }

    fn is_matrix_laid_out(&self, role: Role) -> bool {
        let count = self.per_lane(role);
        let (rows, columns) = self.size(role);
        let fills_registers = count > 0 && count.is_multiple_of(per_register(self.type_of(role)));
        let mut last_lane = (0..count).map(|index| self.cell(role, 31, index));
        fills_registers && last_lane.all(|(row, column)| row < rows && column < columns)
    }

    /// One element of D. Sums are rounded once, at the end; a GPU rounds sooner, and differs in the last bits.
    pub fn element(&self, a: &[f64], b: &[f64], c: f64) -> u64 {
        let ty = self.types[3];
        let sum = if ty.bits == 64 {
            a.iter().zip(b).fold(c, |sum, (a, b)| a.mul_add(*b, sum))
        } else {
            c + a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>()
        };
        match ty.format {
            Some(format) => float::bits(format, sum, Round::NearestTiesToEven),
            None if self.satfinite => u64::from(sum as i32 as u32),
            None => u64::from(sum as i64 as u32),
        }
    }
}
