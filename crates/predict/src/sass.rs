//! Which row of a table stands for an opcode of the machine code, as a profiler names it.

use crate::energy::{BOOKKEEPING_SHARE, CONTROL_SHARE, HELPER};

pub const INTEGER: &str = "integer and logic";
pub const CONTROL: &str = "control";

/// The start of an opcode, the cause that it counts under, and the row. The first that fits is taken.
const ROWS: [(&str, &str, &str); 35] = [
    ("FFMA", "FP32", "fma.rn.f32"),
    ("FADD", "FP32", "add.f32"),
    ("FMUL", "FP32", "mul.f32"),
    ("DFMA", "FP64", "fma.rn.f64"),
    ("DMUL", "FP64", "mul.f64"),
    ("DADD", "FP64", "add.f64"),
    ("DSETP", "FP64", "add.f64"),
    ("HFMA2.MMA", CONTROL, HELPER),
    ("HFMA", "FP16", "fma.rn.f16x2"),
    ("HADD", "FP16", "add.f16x2"),
    ("HMUL", "FP16", "mul.f16x2"),
    ("MUFU.RCP", "special functions", "rcp.approx.ftz.f32"),
    ("MUFU.RSQ", "special functions", "rsqrt.approx.ftz.f32"),
    ("MUFU.LG2", "special functions", "lg2.approx.ftz.f32"),
    ("MUFU", "special functions", "ex2.approx.ftz.f32"),
    ("I2F", "conversions", "cvt.rn.f32.s32"),
    ("F2", "conversions", "cvt.rni.s32.f32"),
    ("FRND", "conversions", "cvt.rni.s32.f32"),
    ("SHFL", "shuffles and barriers", "shfl.sync.bfly.b32"),
    ("MOVM", "shuffles and barriers", "shfl.sync.bfly.b32"),
    ("BAR", "shuffles and barriers", "bar.sync"),
    ("IMAD.MOV", INTEGER, HELPER),
    ("IMAD", INTEGER, "mad.lo.s32"),
    ("IDP", INTEGER, "dp4a.u32.u32"),
    ("LOP", INTEGER, "lop3.b32"),
    ("SHF", INTEGER, "shf.l.wrap.b32"),
    ("POPC", INTEGER, "popc.b32"),
    ("BREV", INTEGER, "popc.b32"),
    ("LDC", CONTROL, HELPER),
    ("LDGDEPBAR", CONTROL, HELPER),
    ("REDUX", INTEGER, HELPER),
    ("U", CONTROL, HELPER),
    ("B", CONTROL, HELPER),
    ("WARP", CONTROL, HELPER),
    ("S2", CONTROL, HELPER),
];
const STEERING: [&str; 11] =
    ["EXIT", "NOP", "CALL", "RET", "YIELD", "R2UR", "DEPBAR", "MEMBAR", "SYNCS", "NANOSLEEP", "ERRBAR"];
const ACCESSES: [&str; 7] = ["LD", "ST", "ATOM", "RED", "TEX", "TLD", "SU"];

/// An instruction that is neither an access nor a product of matrices.
#[derive(Clone, Copy)]
pub struct Plain {
    pub cause: &'static str,
    pub row: &'static str,
}

impl Plain {
    /// `None` for an access, which its requests and sectors price, and for a product.
    pub fn of(opcode: &str) -> Option<Self> {
        if ProductKind::of_opcode(opcode).is_some() {
            return None;
        }
        if let Some(&(_, cause, row)) = ROWS.iter().find(|(start, ..)| opcode.starts_with(start)) {
            return Some(Self { cause, row });
        }
        let is_any = |starts: &[&str]| starts.iter().any(|start| opcode.starts_with(start));
        let cause = if is_any(&STEERING) { CONTROL } else { INTEGER };
        if is_any(&ACCESSES) { None } else { Some(Self { cause, row: HELPER }) }
    }

    /// Of its row's cost. In real kernels, integers are mostly addresses and counts, in which few bits change.
    pub fn share(self) -> f64 {
        match self.cause {
            INTEGER => BOOKKEEPING_SHARE,
            CONTROL => BOOKKEEPING_SHARE * CONTROL_SHARE,
            _ => 1.0,
        }
    }
}

/// What a tensor instruction multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProductKind {
    /// FP16 or BF16.
    Half,
    /// TF32.
    Tf32,
    /// FP64.
    Double,
    /// INT8, and narrower integers.
    Integer,
    /// FP8, and narrower reals.
    Quarter,
}

impl ProductKind {
    /// `None` unless it is a tensor instruction.
    pub fn of_opcode(opcode: &str) -> Option<Self> {
        let stem = opcode.split('.').next()?.strip_suffix("MMA")?;
        Some(match stem.trim_start_matches("UTC").chars().next()? {
            'H' if opcode.contains("TF32") => Self::Tf32,
            'H' => Self::Half,
            'D' => Self::Double,
            'I' | 'B' => Self::Integer,
            _ => Self::Quarter,
        })
    }

    /// The row, and its multiply-adds.
    pub(crate) fn row(self) -> (&'static str, f64) {
        match self {
            Self::Half => ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 2048.0),
            Self::Tf32 => ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 1024.0),
            Self::Double => ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", 256.0),
            Self::Integer => ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", 4096.0),
            Self::Quarter => ("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", 4096.0),
        }
    }
}

/// A launch's tensor work of one kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// What it multiplies.
    pub kind: ProductKind,
    /// For warps.
    pub instructions: f64,
    /// Of all of them. `None` if nothing gives their shape.
    pub multiply_adds: Option<f64>,
}
