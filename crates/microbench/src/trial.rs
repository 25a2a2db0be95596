//! A launch small enough for the interpreter, which a GPU can repeat.

use crate::frame::{Parameter, RESULT_BYTES_PER_THREAD, parameters};
use crate::module_text;
use picojoule_ptx::{
    Argument, Contents, Emulation, Format, Instruction, KernelLaunch, Problem, Texels, element_type, emulate_watching,
    numbers, parse,
};
use picojoule_types::{Arch, Benchmark, Texture, WARP_SIZE, narrow};
use std::sync::LazyLock;

const RANDOM_BYTES: usize = 2 << 20;
const SEED_BYTES: usize = 64 << 10;
const MOST_STEPS: u64 = 50_000_000;
/// The second trip shows that the loop comes round.
const COMPARED_TRIPS: u32 = 2;

/// A fixed stream, so that a kernel's text and its verdict never change: SplitMix64.
pub fn random_words() -> impl Iterator<Item = u32> {
    (1_u64..).map(random_word)
}

fn random_word(at: u64) -> u32 {
    let word = at.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (word >> 32) as u32
}

static RANDOM: LazyLock<Vec<u8>> =
    LazyLock::new(|| random_words().flat_map(u32::to_le_bytes).take(RANDOM_BYTES).collect());

/// Why a trial does not vouch for a loop. Every code starts with `trial-`.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "trial-")]
pub enum TrialError {
    /// The loop has an instruction that the interpreter lacks. This says nothing against the loop.
    #[error("the interpreter cannot compute {0}")]
    NotEmulated(String),
    /// The loop is at fault, for this reason.
    #[error("{0}")]
    Failed(String),
}

/// One block, of the fewest warps that the kernel takes.
pub struct Trial<'a> {
    benchmark: &'a Benchmark,
    /// The size of the block.
    pub threads: u32,
    /// What the kernel takes, in order. [`Self::contents`] gives the bytes of each.
    pub parameters: Vec<Parameter>,
}

impl<'a> Trial<'a> {
    /// A trial whose buffers a GPU should leave as the interpreter does.
    /// A fold would blow a rounding error up, so folds are off where the two may round apart.
    pub fn for_comparison(benchmark: &'a Benchmark) -> Self {
        let live_bits = if benchmark.needs.inexact.is_some() { 0 } else { u32::MAX };
        Self::new(benchmark, live_bits, COMPARED_TRIPS)
    }

    pub(crate) fn new(benchmark: &'a Benchmark, live_bits: u32, trips: u32) -> Self {
        let parameters = parameters(benchmark, window_bytes(benchmark) as u64, live_bits, trips);
        Self { benchmark, threads: benchmark.needs.warp_group * WARP_SIZE, parameters }
    }

    /// What a parameter's buffer holds at the start.
    pub fn contents(&self, parameter: Parameter) -> Vec<u8> {
        let threads_bytes = self.threads as usize * RESULT_BYTES_PER_THREAD as usize;
        match parameter {
            Parameter::Window => self.narrowed(&RANDOM[RANDOM_BYTES - window_bytes(self.benchmark)..]),
            Parameter::Seeds => self.narrowed(&RANDOM[..SEED_BYTES.max(threads_bytes)]),
            Parameter::Texture(texture) => self.narrowed(&RANDOM[..texture.bytes() as usize]),
            Parameter::Results => vec![0; threads_bytes],
            Parameter::Word(word) | Parameter::Lanes(word) => word.to_le_bytes().to_vec(),
        }
    }

    /// Random bytes as the benchmark's kind of data.
    fn narrowed(&self, random: &[u8]) -> Vec<u8> {
        let mut bytes = random.to_vec();
        narrow(&mut bytes, self.benchmark.data().live_bits());
        bytes
    }

    fn argument(&self, parameter: Parameter) -> Argument {
        let bytes = self.contents(parameter);
        let length = bytes.len() as u64;
        let contents = match parameter {
            Parameter::Word(_) | Parameter::Lanes(_) => return Argument::Scalar(bytes),
            Parameter::Texture(Texture::Words { .. }) => Contents::Texels(Texels::Words, bytes),
            Parameter::Texture(Texture::Image { width, .. }) => Contents::Texels(Texels::Image { width }, bytes),
            _ => Contents::Bytes(bytes),
        };
        Argument::Buffer { bytes: length, contents }
    }

    /// Runs it with every access checked, and watches the opcode in the loop.
    pub fn emulate(&self) -> Result<Emulation, TrialError> {
        let text = module_text(Arch::new(90), "", [self.benchmark.ptx.as_str()]);
        let module = parse(&text);
        let Some(kernel) = module.kernel(&self.benchmark.kernel) else {
            return Err(TrialError::Failed("the interpreter cannot read it".into()));
        };
        let arguments = self.parameters.iter().map(|&parameter| self.argument(parameter)).collect();
        let launch = KernelLaunch { grid: [1; 3], block: [self.threads, 1, 1], shared_bytes: 0, arguments };
        let in_loop = line_ending_with(&text, "loop:")..line_ending_with(&text, "bra loop;");
        let is_watched = |it: &Instruction| it.opcode == self.benchmark.opcode && in_loop.contains(&it.position.line);
        emulate_watching(&module, kernel, &launch, MOST_STEPS, is_watched).map_err(|error| match error.problem {
            Problem::NotEmulated(what) => TrialError::NotEmulated(what),
            problem => TrialError::Failed(format!("on the interpreter, {problem}")),
        })
    }

    /// Says where `found`, a buffer from a GPU, is further from the interpreter's than rounding explains.
    pub fn difference(&self, expected: &[u8], found: &[u8]) -> Option<String> {
        let inexact = self.benchmark.needs.inexact.as_deref().and_then(element_type);
        let (format, bits) = inexact.map_or((None, 32), |ty| (ty.format, ty.bits));
        // Of the largest value. The ISA allows `.approx` up to 2^-10, and a tensor core keeps fewer bits of a long sum.
        let (word_bytes, tolerance) = match bits {
            64 => (8, 1e-5),
            32 => (4, 4e-3),
            _ => (2, 4e-2),
        };
        let words = expected.chunks(word_bytes).map(word_of).zip(found.chunks(word_bytes).map(word_of));
        let unlike: Vec<(usize, (u64, u64))> = words.enumerate().filter(|(_, (due, got))| due != got).collect();
        let value = |word| first_number(format, word, word_bytes as u32 * 8);
        let sizes = unlike.iter().map(|(_, (due, _))| value(*due).abs());
        let scale = sizes.filter(|size| size.is_finite()).fold(1.0, f64::max);
        let is_close = |due, got| (value(due) - value(got)).abs() <= tolerance * scale;
        let (at, (due, got)) = unlike.into_iter().find(|(_, (due, got))| !is_close(*due, *got))?;
        Some(format!("at byte {}, the GPU has {got:#x} and the interpreter {due:#x}", at * word_bytes))
    }
}

/// Two tiles, so that the cursor moves and wraps.
fn window_bytes(benchmark: &Benchmark) -> usize {
    (2 * benchmark.needs.tile_bytes as usize).min(RANDOM_BYTES / 2)
}

/// The number of the first such line, from 1.
fn line_ending_with(text: &str, end: &str) -> u32 {
    text.lines().position(|line| line.ends_with(end)).unwrap_or(0) as u32 + 1
}

/// Of up to eight little-endian bytes.
fn word_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// NaN for an integer, which is close to nothing.
fn first_number(format: Option<Format>, word: u64, bits: u32) -> f64 {
    let Some(format) = format else { return f64::NAN };
    numbers(format, word, bits).next().map_or(f64::NAN, |(value, _)| value)
}
