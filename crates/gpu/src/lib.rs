//! Launch and telemetry traits, with the CUDA driver and NVML behind them. Knows no opcode.

#![warn(missing_docs)]

mod channel;
#[allow(unsafe_code)]
mod cuda;
mod error;
#[allow(unsafe_code)]
mod jit;
mod nvml;
#[allow(unsafe_code)]
mod nvml_memory;
#[allow(unsafe_code)]
mod texture;
pub mod wire;
mod worker;

pub use channel::{CounterReading, CounterRequests, NvmlChannel};
pub use error::GpuError;
pub use nvml::{NvmlTelemetry, PowerLimits};
pub use worker::{Worker, WorkerLauncher, ordinal_of, serve};

use picojoule_types::details::{Details, Stamp};
use picojoule_types::{BufferId, Device, Launch, Module, ModuleId, NvmlSample};

/// Runs kernels on one GPU.
pub trait Launcher {
    /// The GPU that it runs them on.
    fn device(&self) -> &Device;

    /// The cubin that the driver makes of `ptx` for this GPU. `None` if it has no driver.
    fn compile(&mut self, _ptx: &str) -> Option<Result<Vec<u8>, GpuError>> {
        None
    }

    /// Loads a module's cubin, or has the driver compile its PTX.
    fn load(&mut self, module: &Module) -> Result<ModuleId, GpuError>;

    /// Allocates device memory and fills it with words whose `live_bits` are random.
    fn allocate(&mut self, bytes: u64, seed: u64, live_bits: u32) -> Result<BufferId, GpuError>;

    /// Allocates device memory that holds `bytes`.
    fn upload(&mut self, bytes: Vec<u8>) -> Result<BufferId, GpuError>;

    /// The first so many `bytes` of a buffer.
    fn download(&mut self, buffer: BufferId, bytes: u64) -> Result<Vec<u8>, GpuError>;

    /// All of a module's variable in global memory.
    fn read_variable(&mut self, _module: ModuleId, name: &str) -> Result<Vec<u8>, GpuError> {
        Err(GpuError::Cuda { action: format!("read `{name}`"), cause: "this GPU has no memory contents".into() })
    }

    /// What the first `blocks` of the last launch noted in their `results`.
    fn stamps(&mut self, results: BufferId, blocks: u32) -> Result<Vec<Stamp>, GpuError> {
        Ok(Stamp::read_all(&self.download(results, u64::from(blocks) * Stamp::BLOCK_BYTES as u64)?))
    }

    /// Whether kernels compute results that can be downloaded.
    fn has_contents(&self) -> bool {
        true
    }

    /// Queues `launch` `count` more times, and waits until at most `leave` are unfinished, so that the GPU never waits
    /// for the host. Returns when each one that has ended since the last call did, in seconds from the start of the
    /// series, which is over once none is left. Past `deadline_s` the launch counts as hung.
    fn feed(&mut self, launch: &Launch, count: u32, leave: u32, deadline_s: f64) -> Result<Vec<f64>, GpuError>;

    /// A whole series at once.
    fn run(&mut self, launch: &Launch, count: u32, deadline_s: f64) -> Result<Vec<f64>, GpuError> {
        self.feed(launch, count, 0, deadline_s)
    }

    /// Replaces a context that a fault or a hang has ruined. Modules and allocations keep their ids; uploads are lost.
    fn restart(&mut self) -> Result<(), GpuError>;
}

/// Changes a GPU's clock and power limit, which needs the right to and outlives the process.
pub trait Control: Send {
    /// The card's default application clock, which not every card and driver gives, and its highest.
    fn usual_and_highest_mhz(&self) -> Result<(Option<u32>, u32), GpuError>;

    /// Pins the SMs' clock until [`Self::unlock_clock`].
    fn lock_clock(&mut self, mhz: u32) -> Result<(), GpuError>;

    /// Lets the card choose its clock again.
    fn unlock_clock(&mut self) -> Result<(), GpuError>;

    /// The limit that is set, and the lowest that the card takes.
    fn power_limits_mw(&self) -> Result<PowerLimits, GpuError>;

    /// Holds the board's mean power under this.
    fn set_power_limit_mw(&mut self, milliwatts: u32) -> Result<(), GpuError>;
}

/// The readings that not every poll takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// The energy counter, which frequent reading disturbs.
    pub counter: bool,
    /// The list of processes, which is slow.
    pub processes: bool,
}

/// Reads one GPU's own sensors.
pub trait Telemetry {
    /// Power, clocks, temperature and throttle reasons, and the `extras`.
    fn read(&mut self, time_s: f64, extras: Extras) -> NvmlSample;

    /// How the reads since the last call went, where that is kept.
    fn take_details(&mut self) -> Details {
        Details::default()
    }
}
