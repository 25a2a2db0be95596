//! What the libraries ask of the testbed. Each reply is a `Result` whose error is a [`Refusal`].

use picojoule_gpu::wire;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::sync::{Mutex, PoisonError};
use std::{os::unix::net::UnixStream, path::Path};

/// Names the testbed's socket.
pub const SOCKET_VARIABLE: &str = "PICOJOULE_STANDIN_SOCKET";

/// CUDA's error codes.
pub mod code {
    pub const INVALID_VALUE: u32 = 1;
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const NOT_INITIALIZED: u32 = 3;
    pub const NO_DEVICE: u32 = 100;
    pub const INVALID_DEVICE: u32 = 101;
    pub const INVALID_IMAGE: u32 = 200;
    pub const INVALID_CONTEXT: u32 = 201;
    pub const NO_BINARY_FOR_GPU: u32 = 209;
    pub const INVALID_PTX: u32 = 218;
    pub const INVALID_HANDLE: u32 = 400;
    pub const NOT_FOUND: u32 = 500;
    pub const NOT_READY: u32 = 600;
    pub const ILLEGAL_ADDRESS: u32 = 700;
    pub const UNKNOWN: u32 = 999;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub code: u32,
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
    pub after_launch: Option<usize>,
    pub recorded_s: f64,
}

/// Each variant names what it is answered with.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<Device>`
    Devices,
    /// `()`. The process shows on the GPU until its connection closes.
    Open { pid: u32 },
    /// The module's number.
    LoadPtx(String),
    /// The module's number.
    LoadCubin(Vec<u8>),
    /// The sizes of the kernel's parameters.
    Kernel { module: usize, name: String },
    /// Its address and its size, after the last launch.
    Variable { module: usize, name: String },
    /// The address.
    Allocate { bytes: u64 },
    /// `()`. `data` comes along when it is small enough to be kept.
    Copy { address: u64, bytes: u64, data: Option<Vec<u8>> },
    /// The bytes there, after the last launch.
    Fetch { address: u64, bytes: u64 },
    /// `()`
    Launch { module: usize, name: String, grid: [u32; 3], block: [u32; 3], shared_bytes: u32, arguments: Vec<u64> },
    /// A [`Mark`] at the end of the queue.
    Record,
    /// When the queue passed the mark, if it has.
    Reached(Mark),
    /// `NvmlSample`
    Sample,
    /// The power samples that are newer, as microseconds and watts.
    Buffered { after_us: u64 },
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
    wire::send(stream, &(gpu, request)).and_then(|()| wire::receive(stream)).map_err(|_| code::UNKNOWN)?
}

/// Writes through a caller's pointer, unless it is null.
pub(crate) unsafe fn put<T>(out: *mut T, value: T) -> Option<()> {
    (!out.is_null()).then(|| unsafe { out.write(value) })
}

/// Copies as much of `text` as fits, and a NUL.
pub(crate) unsafe fn put_text(out: *mut std::ffi::c_char, capacity: usize, text: &str) -> Option<()> {
    let length = text.len().min(capacity.checked_sub(1).filter(|_| !out.is_null())?);
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr().cast(), length);
        put(out.add(length), 0)
    }
}
