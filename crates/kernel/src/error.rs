//! What can be wrong with a user's kernel or launch.

use crate::{Objection, RunError};
use picojoule_gpu::GpuError;
use picojoule_toolkit::ToolError;
use std::path::PathBuf;

fn one_a_line(objections: &[Objection]) -> String {
    objections.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n       ")
}

fn in_brackets(place: &Option<String>) -> String {
    place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default()
}

/// A kernel cannot be read, counted or run.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum KernelError {
    #[error("{}: {problem}", path.display())]
    BadKernelFile { path: PathBuf, problem: String },
    #[error("{}: {log}", path.display())]
    NotCompiled { path: PathBuf, log: String },
    #[error("the variable `{name}`: {problem}")]
    BadConstant { name: String, problem: String },
    #[error("the default configuration leaves every buffer as it was, so no other can be checked against it")]
    NothingComputed,
    #[error("argument {index}: {problem}")]
    BadArgument { index: usize, problem: String },
    #[error("{file}: {}", one_a_line(objections))]
    BadLaunch { file: String, objections: Vec<Objection> },
    #[error("{file}: {error}{}", in_brackets(source_line))]
    Interpreter { file: String, error: RunError, source_line: Option<String>, is_emulation: bool },
    #[error("{}: {problem}", path.display())]
    BadCounts { path: PathBuf, problem: String },
    #[error("{}: {problem}", path.display())]
    NotInstrumented { path: PathBuf, problem: String },
    #[error("{0}")]
    BadSpace(String),
    #[error("the launch of `{kernel}` failed: {error}")]
    LaunchFailed { kernel: String, error: GpuError },
    #[error(transparent)]
    #[strum(transparent)]
    Tool(#[from] ToolError),
    #[error(transparent)]
    #[strum(transparent)]
    Gpu(#[from] GpuError),
}

/// A doubt about a kernel's results or counts.
#[derive(Clone, Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum KernelWarning {
    #[error("{file}: {complaint}")]
    UnreadStatement { file: String, complaint: String },
    #[error("Line {line} reaches outside {buffer}, which has {size_bytes} bytes.")]
    Overrun { line: u32, buffer: String, size_bytes: u64 },
    #[error("The printf on line {line} prints nothing when emulated.")]
    PrintfSkipped { line: u32 },
    #[error("`{name}` is in constant memory and was given no value, so it is zero. Give --constant {name}=TYPE:VALUE.")]
    ConstantUnset { name: String },
    #[error("The clock on line {line} counts warp instructions when emulated, and says nothing about time.")]
    ClockEmulated { line: u32 },
    #[error("Only the first {listed} values of argument {arg} are listed; --out saves them all.")]
    ValuesCut { listed: usize, arg: usize },
    #[error("`{function}` is not counted, because {reason}.")]
    FunctionNotCounted { function: String, reason: String },
    #[error("Warps are not counted before PTX ISA 6.2.")]
    WarpsNotCounted,
    #[error(
        "With counters, the buffers came out otherwise. If the order of atomics or a race does not explain that, do \
         not trust the counts."
    )]
    CountersChangeResults,
    #[error(
        "{file} is for a GPU before sm_70 or an ISA before 6.2, so each thread flushes its own counts, which is slower."
    )]
    FlushedByThread { file: String },
    #[error(
        "Neither the file nor the launch names `{name}`. Unless a header uses it, its trials differ only by noise."
    )]
    UnusedParameter { name: String },
    #[error("The simulated rig computes nothing, so no output was checked.")]
    OutputsUnchecked,
}
