//! A launch as the interpreter takes it, and the ways in which running one can fail.

use crate::Diagnostic;

#[derive(Clone, Debug, PartialEq)]
pub struct KernelLaunch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    pub arguments: Vec<Argument>,
}

impl KernelLaunch {
    pub fn threads_per_block(&self) -> u64 {
        self.block.iter().fold(1, |all: u64, &size| all.saturating_mul(size.into()))
    }

    pub fn warps_per_block(&self) -> u64 {
        self.threads_per_block().div_ceil(32)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// Little-endian.
    Scalar(Vec<u8>),
    Buffer {
        bytes: u64,
        contents: Contents,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// To an analysis. An emulation starts it at zero.
    Unknown,
    /// One element, over and over.
    Repeated(Vec<u8>),
    Bytes(Vec<u8>),
}

/// What the user says of a line that depends on data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Override {
    /// Its guard holds for this share of the threads.
    Share(f64),
    /// The loop that it starts or ends makes this many trips.
    Trips(u64),
    /// Its call through a pointer goes to this one of the module's functions.
    Callee(usize),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct RunError {
    pub line: u32,
    pub problem: Problem,
}

/// Its code is its problem's.
impl AsRef<str> for RunError {
    fn as_ref(&self) -> &str {
        self.problem.as_ref()
    }
}

/// Each text names a thread, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "kernel-")]
pub enum Problem {
    /// What is wrong with the PTX, or with the launch.
    #[error("{0}")]
    Invalid(String),
    #[error("this loop never ends")]
    Endless,
    #[error("still running here after {steps} warp instructions; the loop is too long to follow, or never ends")]
    TooLong { steps: u64 },
    #[error("calls are nested {calls} deep here; the recursion may never end")]
    TooDeep { calls: usize },
    /// The instruction, or a description of it.
    #[error("the emulator cannot compute {0}")]
    NotEmulated(String),
    /// Who accessed what.
    #[error("{0}")]
    BadAddress(String),
    #[error("{0} jumps to a target that does not exist")]
    BadTarget(String),
    #[error("{0} traps or fails an assertion")]
    Trap(String),
    #[error("{0} waits at a barrier that the others never reach")]
    Deadlock(String),
}

impl From<Diagnostic> for RunError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { line: diagnostic.position.line, problem: Problem::Invalid(diagnostic.message) }
    }
}
