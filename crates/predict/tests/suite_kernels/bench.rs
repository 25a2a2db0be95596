//! Runs one kernel on the emulator. The host holds every number as an `f64`, which is exact for all the types used.

use half::f16;
use picojoule_ptx::{Argument, Contents, KernelLaunch, emulate, parse};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MOST_STEPS: u64 = 5_000_000;

#[derive(Clone, Copy)]
pub enum Type {
    I8,
    U8,
    I32,
    U32,
    F16,
    F32,
    F64,
}

impl Type {
    fn encode(self, value: f64) -> Vec<u8> {
        match self {
            Self::I8 | Self::U8 => vec![value as i64 as u8],
            Self::I32 | Self::U32 => (value as i64 as u32).to_le_bytes().into(),
            Self::F16 => f16::from_f64(value).to_le_bytes().into(),
            Self::F32 => (value as f32).to_le_bytes().into(),
            Self::F64 => value.to_le_bytes().into(),
        }
    }

    fn decode(self, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::I8 => (bits as i8).into(),
            Self::I32 => (bits as i32).into(),
            Self::U8 | Self::U32 => bits as f64,
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// As a share of the largest expected value. It allows for the rounding of a few dozen operations.
    fn tolerance(self) -> f64 {
        match self {
            Self::F16 => 4e-3,
            Self::F32 => 1e-5,
            Self::F64 => 1e-13,
            _ => 0.0,
        }
    }
}

/// One argument of a kernel.
pub enum Slot<'v> {
    Int(usize),
    Real(Type, f64),
    In(Type, &'v [f64]),
    /// A buffer that starts at zero, and must end with these values.
    Out(Type, &'v [f64]),
}

impl Slot<'_> {
    fn argument(&self) -> Argument {
        let buffer = |bytes: Vec<u8>| Argument::Buffer { bytes: bytes.len() as u64, contents: Contents::Bytes(bytes) };
        match *self {
            Self::Int(value) => Argument::Scalar(Type::U32.encode(value as f64)),
            Self::Real(of, value) => Argument::Scalar(of.encode(value)),
            Self::In(of, values) => buffer(values.iter().flat_map(|&value| of.encode(value)).collect()),
            Self::Out(of, values) => buffer(of.encode(0.0).repeat(values.len())),
        }
    }
}

pub struct Bench {
    kernel: &'static str,
    random: ChaCha8Rng,
}

impl Bench {
    pub fn new(kernel: &'static str) -> Self {
        Self { kernel, random: ChaCha8Rng::seed_from_u64(1) }
    }

    /// Any bits for an integer, and -1 to 1 for a real.
    pub fn random(&mut self, of: Type, count: usize) -> Vec<f64> {
        let mut draw = || match of {
            Type::F16 | Type::F32 | Type::F64 => self.random.random_range(-1.0..1.0),
            _ => self.random.random::<u32>().into(),
        };
        (0..count).map(|_| of.decode(&of.encode(draw()))).collect()
    }

    /// Also requires the inputs to be left as they were, or a repeated launch would drift.
    pub fn check(&self, grid: [usize; 2], block: [usize; 2], slots: &[Slot]) {
        let case =
            picojoule_predict::suite::cases().unwrap().into_iter().find(|case| case.kernel == self.kernel).unwrap();
        let module = parse(picojoule_predict::suite::file(&case.file).unwrap());
        let [grid, block] = [grid, block].map(|[x, y]| [x as u32, y as u32, 1]);
        let arguments = slots.iter().map(Slot::argument).collect();
        let launch = KernelLaunch { grid, block, shared_bytes: 0, arguments };
        let emulation = emulate(&module, module.kernel(self.kernel).unwrap(), &launch, MOST_STEPS).unwrap();
        for options in [crate::shared::everything(), Default::default()] {
            crate::shared::assert_counts_match(
                &module,
                picojoule_predict::suite::file(&case.file).unwrap(),
                self.kernel,
                &launch,
                &options,
            );
        }
        assert!(slots.iter().any(|slot| matches!(slot, Slot::Out(_, values) if largest(values) > 0.0)));
        for (index, slot) in slots.iter().enumerate() {
            let (of, expected, tolerance) = match *slot {
                Slot::In(of, values) => (of, values, 0.0),
                Slot::Out(of, values) => (of, values, of.tolerance() * largest(values)),
                _ => continue,
            };
            let (_, bytes) = emulation.buffers.iter().find(|(argument, _)| *argument == index).unwrap();
            let found = bytes.chunks(bytes.len() / expected.len()).map(|element| of.decode(element));
            for (at, (found, expected)) in found.zip(expected).enumerate() {
                assert!((found - expected).abs() <= tolerance, "argument {index}[{at}] is {found}, not {expected}");
            }
        }
    }
}

pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A matrix in rows, from a function of the row and the column.
pub fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..rows * columns).map(|at| element(at / columns, at % columns)).collect()
}
