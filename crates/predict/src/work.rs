//! What one PTX instruction becomes, when it stands alone: machine instructions by pipe, and their latency.

use crate::DeviceProfile;
use picojoule_ptx::{Instruction, Operand, class_of, element_type, matrix_shape};
use smallvec::{SmallVec, smallvec};

const SPECIAL_CYCLES: f64 = 18.0;
const SPECIAL_REGISTER_CYCLES: f64 = 25.0;
const TENSOR_CYCLES: f64 = 17.0;
/// More instructions than this are a sequence.
const LONGEST_SHORT: f64 = 4.0;
const HALF_CYCLES: f64 = 6.0;
/// A predicate takes longer to reach a branch than a register takes to reach the next instruction.
const PREDICATE_CYCLES: f64 = 12.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    /// Also logic, comparisons and selections.
    Integer,
    /// Also integer multiplication.
    Fp32,
    Fp64,
    Fp16,
    Special,
    Tensor,
    /// Shared memory, L1 and shuffles.
    LoadStore,
}

impl Pipe {
    pub const COUNT: usize = 7;
    pub const NAMES: [&str; Self::COUNT] = [
        "integer pipe",
        "FP32 pipe",
        "FP64 pipe",
        "FP16 pipe",
        "special functions",
        "tensor cores",
        "shared memory and L1",
    ];
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    pub instructions: f64,
    /// The cycles for which it holds the whole SM's pipe.
    pub pipes: SmallVec<[(Pipe, f64); 2]>,
    pub latency_cycles: f64,
    /// So long that it holds its warp for most of its length.
    pub is_sequence: bool,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Alu,
    Multiply,
    Fp32,
    Fp64,
    /// To or from 64 bits.
    WideConversion,
    Fp16,
    Special,
    Shuffle,
    /// It only takes an issue slot.
    Control,
}

type Expansion = SmallVec<[(Unit, f64); 4]>;

impl Unit {
    pub const ALL: [Self; 9] = [
        Self::Alu,
        Self::Multiply,
        Self::Fp32,
        Self::Fp64,
        Self::WideConversion,
        Self::Fp16,
        Self::Special,
        Self::Shuffle,
        Self::Control,
    ];

    /// Its pipe, lanes and latency.
    fn on(self, DeviceProfile { lanes, latency_cycles: cycles, .. }: &DeviceProfile) -> (Option<Pipe>, f64, f64) {
        match self {
            Self::Alu => (Some(Pipe::Integer), lanes.integer, cycles.alu),
            Self::Multiply => (Some(Pipe::Fp32), lanes.integer, cycles.alu),
            Self::Fp32 => (Some(Pipe::Fp32), lanes.fp32, cycles.alu),
            Self::WideConversion if lanes.fp64 > lanes.special => (Some(Pipe::Special), lanes.special, SPECIAL_CYCLES),
            Self::Fp64 | Self::WideConversion => (Some(Pipe::Fp64), lanes.fp64, cycles.fp64),
            Self::Fp16 => (Some(Pipe::Fp16), lanes.fp16, HALF_CYCLES),
            Self::Special => (Some(Pipe::Special), lanes.special, SPECIAL_CYCLES),
            Self::Shuffle => (Some(Pipe::LoadStore), lanes.load_store, cycles.shared),
            Self::Control => (None, 1.0, 1.0),
        }
    }
}

/// One that takes an instruction to read. The others are constants of the launch.
pub fn reads_a_special_register(instruction: &Instruction) -> bool {
    let varying = ["%tid", "%ctaid", "%laneid", "%warpid", "%smid", "%clock", "%globaltimer"];
    let mut names = instruction.operands.iter().filter_map(Operand::name);
    names.any(|name| varying.iter().any(|start| name.starts_with(start)))
}

/// Division, roots and the like, by the usual path through what ptxas emits for them.
fn special_function(instruction: &Instruction) -> Expansion {
    use Unit::*;
    let has = |word| instruction.has_modifier(word);
    match instruction.stem() {
        _ if has("f64") && has("approx") && has("ftz") => smallvec![(Special, 1.0)],
        _ if has("f64") => smallvec![(Special, 1.0), (Fp64, 8.0), (Alu, 4.0), (Control, 3.0)],
        "div" if has("approx") || has("full") => smallvec![(Special, 1.0), (Fp32, 3.0), (Alu, 1.0)],
        "div" => smallvec![(Special, 2.0), (Fp32, 5.0), (Control, 3.0)],
        "sqrt" | "rcp" if !has("approx") => smallvec![(Special, 1.0), (Fp32, 4.0), (Alu, 2.0), (Control, 3.0)],
        "sin" | "cos" => smallvec![(Special, 1.0), (Fp32, 1.0)],
        _ if has("f16x2") || has("bf16x2") => smallvec![(Special, 2.0), (Alu, 1.0)],
        _ if has("ftz") || instruction.stem() == "tanh" || !has("f32") => smallvec![(Special, 1.0)],
        // Subnormal operands are scaled, and the result is scaled back.
        _ => smallvec![(Special, 1.0), (Fp32, 2.0), (Alu, 1.0)],
    }
}

fn integer(instruction: &Instruction, is_wide: bool) -> Expansion {
    use Unit::*;
    let has = |word| instruction.has_modifier(word);
    let is_by_constant = matches!(instruction.operands.last(), Some(Operand::Integer(_)));
    match (instruction.stem(), is_wide) {
        ("div" | "rem", false) if is_by_constant => smallvec![(Multiply, 2.0), (Alu, 2.0)],
        ("div" | "rem", false) => {
            smallvec![(Special, 3.0), (Multiply, 6.0), (Alu, if has("u32") { 7.0 } else { 13.0 })]
        }
        ("div" | "rem", true) => smallvec![(Special, 3.0), (Multiply, 30.0), (Alu, 35.0)],
        ("mul" | "mad", true) if has("hi") => smallvec![(Multiply, 6.0), (Alu, 2.0)],
        ("mul" | "mad", true) => smallvec![(Multiply, 3.0), (Alu, 1.0)],
        ("mul" | "mad" | "madc" | "mul24" | "mad24" | "dp4a" | "dp2a", _) => smallvec![(Multiply, 1.0)],
        ("min" | "max" | "abs", true) => smallvec![(Alu, 4.0)],
        (_, true) => smallvec![(Alu, 2.0)],
        _ => smallvec![(Alu, 1.0)],
    }
}

fn is_float(word: &&str) -> bool {
    (word.starts_with('f') && *word != "ftz") || word.starts_with("bf") || word.starts_with('e')
}

fn conversion(instruction: &Instruction) -> Expansion {
    let has = |word| instruction.has_modifier(word);
    let rounds_to_whole = ["rni", "rzi", "rmi", "rpi"].into_iter().any(has);
    match instruction.modifiers().filter(is_float).count() {
        _ if has("f64") => smallvec![(Unit::WideConversion, 1.0)],
        0 => smallvec![(Unit::Alu, 1.0)],
        2 if !rounds_to_whole && instruction.opcode.ends_with("f16") => smallvec![(Unit::Fp16, 1.0)],
        2 if !rounds_to_whole => smallvec![(Unit::Alu, 1.0)],
        _ => smallvec![(Unit::Special, 1.0)],
    }
}

fn expansion(instruction: &Instruction) -> Expansion {
    use Unit::*;
    let stem = instruction.stem();
    let has = |word| instruction.has_modifier(word);
    let is_wide = ["s64", "u64", "b64"].into_iter().any(has);
    let words = if is_wide { 2.0 } else { 1.0 };
    match class_of(&instruction.opcode) {
        "special function" => special_function(instruction),
        "fp32" | "fp64" if stem == "div" => special_function(instruction),
        "fp32" if matches!(stem, "min" | "max" | "copysign") => smallvec![(Alu, 1.0)],
        "fp64" if matches!(stem, "min" | "max") => smallvec![(Fp64, 1.0), (Alu, 3.0)],
        "fp32" => smallvec![(Fp32, 1.0)],
        "fp64" => smallvec![(Fp64, 1.0)],
        "fp16" => smallvec![(Fp16, 1.0)],
        "integer" => integer(instruction, is_wide),
        "conversion" => conversion(instruction),
        "compare and select" if has("f64") && stem != "selp" => smallvec![(Fp64, 1.0)],
        "compare and select" if has("f64") => smallvec![(Alu, 2.0)],
        "logic and bits" if matches!(stem, "popc" | "clz" | "bfind" | "brev") => smallvec![(Special, words)],
        "compare and select" | "logic and bits" => smallvec![(Alu, words)],
        "warp" if matches!(stem, "vote" | "activemask" | "elect") => smallvec![(Alu, 1.0)],
        "warp" => smallvec![(Shuffle, 1.0)],
        "tensor" if stem == "movmatrix" => smallvec![(Shuffle, 1.0)],
        "move" | "unknown" => smallvec![(Alu, 1.0)],
        _ => smallvec![(Control, 1.0)],
    }
}

/// A warp's, in a matrix product.
pub fn multiply_adds(opcode: &str) -> Option<f64> {
    let has = |wanted| opcode.split('.').any(|word| word == wanted);
    if !has("mma") && !has("mma_async") {
        return None;
    }
    let [m, n, k] = opcode.split('.').find_map(matrix_shape)?;
    let warps = if has("wgmma") { 4.0 } else { 1.0 };
    let sparsity = if has("sp") { 2.0 } else { 1.0 };
    Some((m * n * k) as f64 / warps / sparsity)
}

fn matrix_product(instruction: &Instruction, profile: &DeviceProfile) -> Option<Work> {
    let products = multiply_adds(&instruction.opcode)?;
    let types: SmallVec<[_; 4]> = instruction.modifiers().filter_map(element_type).collect();
    let result_bits = types.first()?.bits;
    // `wmma` on halves names only its accumulators.
    let input_bits = if types.len() > 2 { types[1].bits } else { 16 };
    let lanes = &profile.lanes;
    let per_cycle = match input_bits {
        64 => lanes.fp64 * if lanes.fp64 > 8.0 { 2.0 } else { 1.0 },
        _ if result_bits == 32 && !instruction.has_modifier("s32") => {
            lanes.tensor_fp16_into_fp32 * 16.0 / f64::from(input_bits)
        }
        _ => lanes.tensor_fp16 * 16.0 / f64::from(input_bits),
    };
    let per_instruction = if profile.arch.number < 80 { 1024.0 } else { 2048.0 };
    let cycles = products / per_cycle;
    Some(Work {
        instructions: if instruction.stem() == "wmma" { (products / per_instruction).ceil() } else { 1.0 },
        pipes: smallvec![(Pipe::Tensor, cycles)],
        latency_cycles: TENSOR_CYCLES + 4.0 * cycles,
        is_sequence: false,
    })
}

impl Work {
    fn of_expansion(expansion: impl IntoIterator<Item = (Unit, f64)>, profile: &DeviceProfile) -> Self {
        let mut work = Self::default();
        for (unit, count) in expansion {
            let (pipe, lanes, latency_cycles) = unit.on(profile);
            work.instructions += count;
            work.pipes.extend(pipe.map(|pipe| (pipe, count * 32.0 / lanes)));
            // About half of a sequence lies on its longest chain.
            work.latency_cycles += latency_cycles * (count + 1.0) / 2.0;
        }
        Self { is_sequence: work.instructions > LONGEST_SHORT, ..work }
    }

    /// So many instructions on each of [`Unit::ALL`].
    pub fn of_units(counts: [f64; Unit::ALL.len()], profile: &DeviceProfile) -> Self {
        Self::of_expansion(Unit::ALL.into_iter().zip(counts).filter(|(_, count)| *count > 0.0), profile)
    }

    /// A memory access's pipe and latency follow from its addresses, and are not in here.
    pub fn of(instruction: &Instruction, profile: &DeviceProfile) -> Self {
        if let Some(work) = matrix_product(instruction, profile) {
            return work;
        }
        let mut work = Self::of_expansion(expansion(instruction), profile);
        match instruction.stem() {
            "mov" if reads_a_special_register(instruction) => work.latency_cycles = SPECIAL_REGISTER_CYCLES,
            "setp" => work.latency_cycles = work.latency_cycles.max(PREDICATE_CYCLES),
            "mul" | "mad" if instruction.has_modifier("wide") || instruction.has_modifier("hi") => {
                for (_, cycles) in &mut work.pipes {
                    *cycles *= 2.0;
                }
            }
            _ => {}
        }
        work
    }
}
