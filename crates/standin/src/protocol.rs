//! What the libraries ask of the testbed. Each reply is a `Result` whose error is a [`Refusal`].

use picojoule_gpu::wire;
use picojoule_types::Texture;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::sync::{Mutex, PoisonError};
use std::{os::unix::net::UnixStream, path::Path};

/// Names the testbed's socket.
pub const SOCKET_VARIABLE: &str = "PICOJOULE_STANDIN_SOCKET";

/// CUDA's error codes.
pub mod code {
    /// No error.
    pub const SUCCESS: u32 = 0;
    /// An argument is null or out of range.
    pub const INVALID_VALUE: u32 = 1;
    /// An allocation does not fit.
    pub const OUT_OF_MEMORY: u32 = 2;
    /// `cuInit` has not been called.
    pub const NOT_INITIALIZED: u32 = 3;
    /// There is no testbed, or it has no GPU.
    pub const NO_DEVICE: u32 = 100;
    /// No GPU has this ordinal.
    pub const INVALID_DEVICE: u32 = 101;
    /// The cubin is not one that was assembled here.
    pub const INVALID_IMAGE: u32 = 200;
    /// This thread has no context, or one that was never retained.
    pub const INVALID_CONTEXT: u32 = 201;
    /// The cubin is for another architecture.
    pub const NO_BINARY_FOR_GPU: u32 = 209;
    /// ptxas or the simulator refuses the module.
    pub const INVALID_PTX: u32 = 218;
    /// The handle is of another kind, or of another context.
    pub const INVALID_HANDLE: u32 = 400;
    /// The module has no kernel or variable of this name.
    pub const NOT_FOUND: u32 = 500;
    /// The queue has not passed the event.
    pub const NOT_READY: u32 = 600;
    /// A kernel has faulted.
    pub const ILLEGAL_ADDRESS: u32 = 700;
    /// The testbed cannot be reached, or cannot answer.
    pub const UNKNOWN: u32 = 999;
}

/// Why a call fails.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// One of [`code`].
    pub code: u32,
    /// What the JIT would write to its error log.
    pub log: String,
}

impl From<u32> for Refusal {
    fn from(code: u32) -> Self {
        Self { code, log: String::new() }
    }
}

/// A point in a GPU's queue: after a launch, if there was one, and no earlier than a time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mark {
    /// The number of the process's last launch.
    pub after_launch: Option<usize>,
    /// On the testbed's clock.
    pub recorded_s: f64,
}

/// Each variant names what it is answered with.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<Device>`
    Devices,
    /// `()`. The process shows on the GPU until its connection closes.
    Open {
        /// The caller's own.
        pid: u32,
    },
    /// The cubin for this PTX.
    Compile(String),
    /// The module's number.
    LoadPtx(String),
    /// The module's number.
    LoadCubin(Vec<u8>),
    /// The sizes of the kernel's parameters.
    Kernel {
        /// As loading numbered it.
        module: usize,
        /// As the PTX spells it.
        name: String,
    },
    /// Its address and its size, after the last launch.
    Variable {
        /// As loading numbered it.
        module: usize,
        /// As the PTX spells it.
        name: String,
    },
    /// The address.
    Allocate {
        /// The length.
        bytes: u64,
    },
    /// `()`.
    Copy {
        /// On the GPU.
        address: u64,
        /// The length.
        bytes: u64,
        /// Comes along when it is small enough to be kept.
        data: Option<Vec<u8>>,
    },
    /// The bytes there, after the last launch.
    Fetch {
        /// On the GPU.
        address: u64,
        /// The length.
        bytes: u64,
    },
    /// The handle of a new texture object.
    Texture {
        /// On the GPU.
        address: u64,
        /// How the memory there is read.
        texture: Texture,
    },
    /// `()`
    Launch {
        /// As loading numbered it.
        module: usize,
        /// As the PTX spells it.
        name: String,
        /// Blocks in x, y and z.
        grid: [u32; 3],
        /// Threads of a block in x, y and z.
        block: [u32; 3],
        /// Dynamic shared memory for each block.
        shared_bytes: u32,
        /// The first eight bytes of each.
        arguments: Vec<u64>,
    },
    /// A [`Mark`] at the end of the queue.
    Record,
    /// When the queue passed the mark, if it has.
    Reached(Mark),
    /// `NvmlSample`
    Sample,
    /// The power samples that are newer, as microseconds and watts.
    Buffered {
        /// The time of the last sample that the caller has.
        after_us: u64,
    },
    /// Watts.
    PowerLimit,
    /// Whether the caller had the right.
    SetPowerLimit(f64),
    /// Process ids.
    Processes,
    /// Whether MIG is on.
    IsPartitioned,
    /// The default application clock and the highest.
    Clocks,
    /// Whether the caller had the right. `None` unlocks.
    LockClock(Option<u32>),
    /// Its text.
    DriverVersion,
}

static CONNECTION: Mutex<Option<UnixStream>> = Mutex::new(None);

/// Connects this process to a testbed. Without a call, the first request uses [`SOCKET_VARIABLE`].
pub fn connect(socket: &Path) -> std::io::Result<()> {
    *CONNECTION.lock().unwrap_or_else(PoisonError::into_inner) = Some(UnixStream::connect(socket)?);
    Ok(())
}

pub(crate) fn ask<T: DeserializeOwned>(gpu: usize, request: Request) -> Result<T, Refusal> {
    let mut connection = CONNECTION.lock().unwrap_or_else(PoisonError::into_inner);
    if connection.is_none() {
        *connection = std::env::var_os(SOCKET_VARIABLE).and_then(|socket| UnixStream::connect(socket).ok());
    }
    let stream = connection.as_mut().ok_or(code::UNKNOWN)?;
    wire::send(stream, &(gpu, request)).map_err(|_| code::UNKNOWN)?;
    wire::receive(stream).map_err(|_| code::UNKNOWN)?
}
