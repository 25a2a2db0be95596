//! The CUDA driver API. Runs only in the worker process, on one thread, and frees by exiting.

use crate::{GpuError, jit::ErrorLog, texture::Textures};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use picojoule_types::{Arch, Arg, BufferId, Device, Launch, Module, ModuleId, narrow};
use rand::{Rng, SeedableRng};
use std::ffi::{CStr, CString, c_void};

/// A large buffer repeats this much random data. A prime number of 4 KiB pages, so no cache set sees a pattern.
const RANDOM_TILE_BYTES: u64 = 4096 * 4099;
const OLDEST_DRIVER: i32 = 12_000;

pub fn describe(error: DriverError) -> String {
    let text = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
    format!("{text} (error {})", error.0 as u32)
}

fn failed(action: impl Into<String>) -> impl FnOnce(DriverError) -> GpuError {
    move |error| match error.0 {
        CUresult::CUDA_ERROR_STUB_LIBRARY => GpuError::StubLibrary,
        CUresult::CUDA_ERROR_NO_DEVICE => GpuError::NoGpu,
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => GpuError::DriverMismatch,
        _ => GpuError::Cuda { action: action.into(), cause: describe(error) },
    }
}

/// Lists the GPUs by ordinal. Creates no context, so this process does not yet show on any of them.
pub fn devices() -> Result<Vec<Device>, GpuError> {
    // SAFETY: loads the system's libcuda, as any CUDA program does. Every other call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(GpuError::NoDriver);
    }
    result::init().map_err(failed("start"))?;
    let mut version = 0;
    // SAFETY: `version` outlives the call.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(failed("report its version"))?;
    let cuda_version = format!("{}.{}", version / 1000, version % 1000 / 10);
    if version < OLDEST_DRIVER {
        return Err(GpuError::DriverTooOld(cuda_version));
    }
    let count = result::device::get_count().map_err(failed("count the GPUs"))?;
    let mut devices = Vec::new();
    for ordinal in 0..count {
        devices.push(device(ordinal, &cuda_version).map_err(failed(format!("describe GPU {ordinal}")))?);
    }
    Ok(devices)
}

fn device(ordinal: i32, cuda_version: &str) -> Result<Device, DriverError> {
    let handle = result::device::get(ordinal)?;
    // SAFETY: `handle` came from the driver.
    let attribute = |which| unsafe { result::device::get_attribute(handle, which) }.map(i32::unsigned_abs);
    let hex: String = result::device::get_uuid(handle)?.bytes.iter().map(|&byte| format!("{byte:02x}")).collect();
    // DRAM transfers on both edges of its clock. A driver need not report either figure.
    let clock_khz = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).unwrap_or(0);
    let bus_bits = attribute(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH).unwrap_or(0);
    let dram_bytes_per_s = 2e3 * f64::from(clock_khz) * f64::from(bus_bits) / 8.0;
    Ok(Device {
        dram_bytes_per_s: if dram_bytes_per_s > 0.0 { Some(dram_bytes_per_s) } else { None },
        name: result::device::get_name(handle)?,
        uuid: format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]),
        arch: Arch::new(
            10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        sm_count: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        max_threads_per_block: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        l2_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        // SAFETY: `handle` came from the driver.
        memory_bytes: unsafe { result::device::total_mem(handle) }? as u64,
        cuda_version: cuda_version.to_owned(),
    })
}

/// The current thread's context, and what was created in it.
#[derive(Default)]
pub struct Context {
    modules: Vec<sys::CUmodule>,
    buffers: Vec<sys::CUdeviceptr>,
    textures: Textures,
    /// The start of the series, then the end of each of its launches.
    events: Vec<sys::CUevent>,
    /// The launches of the series so far.
    queued: usize,
    /// Those of them whose ends the caller has been told.
    reported: usize,
}

impl Context {
    pub fn open(ordinal: i32) -> Result<Self, GpuError> {
        // SAFETY: each handle comes from the driver, in the call before.
        let make_current = |handle| unsafe { result::ctx::set_current(result::primary_ctx::retain(handle)?) };
        result::device::get(ordinal).and_then(make_current).map_err(failed("open the GPU"))?;
        Ok(Self::default())
    }

    pub fn load(&mut self, module: Module) -> Result<ModuleId, GpuError> {
        let image = module.cubin.unwrap_or_else(|| [module.ptx.as_bytes(), b"\0"].concat());
        let mut log = ErrorLog::new();
        let mut handle = std::ptr::null_mut();
        // SAFETY: the image is a whole cubin or NUL-terminated text, and the log is as large as its option says.
        let outcome = unsafe {
            sys::cuModuleLoadDataEx(
                &raw mut handle,
                image.as_ptr().cast(),
                2,
                log.options.as_mut_ptr(),
                log.values.as_mut_ptr(),
            )
        };
        outcome.result().map_err(|error| log.refusal(error))?;
        self.modules.push(handle);
        Ok(ModuleId(self.modules.len() - 1))
    }

    pub fn allocate(&mut self, bytes: u64, seed: u64, live_bits: u32) -> Result<BufferId, GpuError> {
        // SAFETY: the memory is filled below, before any kernel can read it.
        let start =
            unsafe { result::malloc_sync(bytes as usize) }.map_err(failed(format!("allocate {bytes} bytes")))?;
        let mut tile = vec![0_u8; bytes.min(RANDOM_TILE_BYTES) as usize];
        rand_chacha::ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut tile);
        narrow(&mut tile, live_bits);
        for offset in (0..bytes).step_by(RANDOM_TILE_BYTES as usize) {
            let piece = &tile[..(bytes - offset).min(RANDOM_TILE_BYTES) as usize];
            // SAFETY: the piece ends inside the allocation.
            unsafe { result::memcpy_htod_sync(start + offset, piece) }.map_err(failed("fill a buffer"))?;
        }
        self.buffers.push(start);
        Ok(BufferId(self.buffers.len() - 1))
    }

    pub fn upload(&mut self, bytes: &[u8]) -> Result<BufferId, GpuError> {
        let action = format!("fill a buffer of {} bytes", bytes.len());
        // SAFETY: the memory is filled below, before any kernel can read it.
        let start = unsafe { result::malloc_sync(bytes.len()) }.map_err(failed(&action))?;
        // SAFETY: the allocation is as long as `bytes`.
        unsafe { result::memcpy_htod_sync(start, bytes) }.map_err(failed(&action))?;
        self.buffers.push(start);
        Ok(BufferId(self.buffers.len() - 1))
    }

    pub fn download(&self, buffer: BufferId, bytes: u64) -> Result<Vec<u8>, GpuError> {
        let start = *self.buffers.get(buffer.0).ok_or_else(|| GpuError::Worker("there is no such buffer".into()))?;
        let mut copy = vec![0; bytes as usize];
        // SAFETY: the driver checks the device's side, and `copy` is as long as what is asked for.
        unsafe { result::memcpy_dtoh_sync(&mut copy, start) }.map_err(failed("read a buffer"))?;
        Ok(copy)
    }

    pub fn read_variable(&self, module: ModuleId, name: &str) -> Result<Vec<u8>, GpuError> {
        let (Some(&module), Ok(symbol)) = (self.modules.get(module.0), CString::new(name)) else {
            return Err(GpuError::Worker("there is no such module".into()));
        };
        let action = format!("read `{name}`");
        let mut start = 0;
        let mut bytes = 0;
        // SAFETY: the module belongs to the current context, and the other three outlive the call.
        let found = unsafe { sys::cuModuleGetGlobal_v2(&raw mut start, &raw mut bytes, module, symbol.as_ptr()) };
        found.result().map_err(failed(&action))?;
        let mut copy = vec![0; bytes];
        // SAFETY: the copy is as long as the driver says the variable is.
        unsafe { result::memcpy_dtoh_sync(&mut copy, start) }.map_err(failed(&action))?;
        Ok(copy)
    }

    /// `None` for an unknown buffer.
    fn bytes_of(&mut self, arg: &Arg) -> Option<Result<Vec<u8>, DriverError>> {
        // The driver reads as many bytes as each parameter has, and on a little-endian host those are the low ones.
        let value = match arg {
            Arg::U32(value) => Ok(u64::from(*value)),
            Arg::Bytes(bytes) => return Some(Ok(bytes.clone())),
            Arg::Structure(bytes, members) => return self.bytes_of_structure(*bytes, members),
            Arg::Buffer(id) => Ok(*self.buffers.get(id.0)?),
            Arg::Texture(id, texture) => self.textures.handle(*self.buffers.get(id.0)?, *texture),
        };
        Some(value.map(|value| value.to_le_bytes().to_vec()))
    }

    fn bytes_of_structure(&mut self, bytes: u64, members: &[(u64, Arg)]) -> Option<Result<Vec<u8>, DriverError>> {
        let mut whole = Vec::new();
        for (offset, member) in members {
            whole.resize(*offset as usize, 0);
            match self.bytes_of(member)? {
                Ok(own) => whole.extend(own),
                Err(error) => return Some(Err(error)),
            }
        }
        whole.resize(bytes as usize, 0);
        Some(Ok(whole))
    }

    pub fn feed(&mut self, launch: &Launch, count: u32, leave: u32) -> Result<Vec<f64>, GpuError> {
        let kernel = launch.kernel.as_str();
        let unknown = |what: &str| GpuError::Worker(format!("the launch of `{kernel}` names an unknown {what}"));
        let module = *self.modules.get(launch.module.0).ok_or_else(|| unknown("module"))?;
        let name = CString::new(kernel).map_err(|_| unknown("kernel"))?;
        let mut values = Vec::new();
        for arg in &launch.args {
            values.push(self.bytes_of(arg).ok_or_else(|| unknown("buffer"))?.map_err(failed("make a texture"))?);
        }
        let queued = self.queue(module, name, launch, &mut values, count as usize);
        let ends_s = queued.and_then(|()| self.wait(leave as usize));
        if ends_s.is_err() || self.reported == self.queued {
            // The series is over.
            self.queued = 0;
            self.reported = 0;
        }
        ends_s.map_err(failed(format!("run `{kernel}`")))
    }

    fn queue(
        &mut self,
        module: sys::CUmodule,
        name: CString,
        launch: &Launch,
        values: &mut [Vec<u8>],
        count: usize,
    ) -> Result<(), DriverError> {
        while self.events.len() <= self.queued + count {
            // A blocking wait sleeps instead of spinning, which a wall meter would see.
            self.events.push(result::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC)?);
        }
        let ends = &self.events[1..=self.queued + count];
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let stream = result::stream::null();
        // SAFETY: the module and the events belong to the current context, and `values` outlives the launches.
        // The caller matches arguments to parameters; a kernel that misbehaves ruins only this process.
        unsafe {
            let function = result::module::get_function(module, name)?;
            if launch.shared_bytes > 0 {
                // Beyond 48 KiB in all, a kernel gets shared memory only by asking.
                let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                result::function::set_function_attribute(function, attribute, launch.shared_bytes.cast_signed())?;
            }
            if self.queued == 0 {
                result::event::record(self.events[0], stream)?;
            }
            for &end in &ends[self.queued..] {
                result::launch_kernel(
                    function,
                    launch.grid.into(),
                    launch.block.into(),
                    launch.shared_bytes,
                    stream,
                    &mut pointers,
                )?;
                result::event::record(end, stream)?;
            }
        }
        self.queued += count;
        Ok(())
    }

    /// Waits until at most `leave` launches are unfinished. Returns when each one that was not yet reported ended.
    fn wait(&mut self, leave: usize) -> Result<Vec<f64>, DriverError> {
        let finished = self.queued.saturating_sub(leave).max(self.reported);
        let fresh = &self.events[1..][self.reported..finished];
        self.reported = finished;
        if let Some(&last) = fresh.last() {
            // SAFETY: the event belongs to the current context.
            unsafe { result::event::synchronize(last) }?;
        }
        let mut ends_s = Vec::new();
        for &end in fresh {
            // SAFETY: both events belong to the current context, and have been reached.
            let elapsed_ms = unsafe { result::event::elapsed(self.events[0], end) }?;
            ends_s.push(f64::from(elapsed_ms) / 1000.0);
        }
        Ok(ends_s)
    }
}
