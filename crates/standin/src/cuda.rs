//! The driver API. A handle is an index plus one, and belongs to the context that was current when it was made.

use crate::pointers;
use crate::protocol::{Mark, Refusal, Request, ask, code::*};
use picojoule_types::Device;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, PoisonError};
use std::{cell::Cell, slice, time::Duration};

const EVENT_DISABLE_TIMING: u32 = 2;
const JIT_ERROR_LOG_BUFFER: u32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE: u32 = 6;
const FUNCTION_MAX_DYNAMIC_SHARED: u32 = 8;

// Attributes of a device.
const MAX_THREADS_PER_BLOCK: u32 = 1;
const MULTIPROCESSOR_COUNT: u32 = 16;
const MEMORY_CLOCK_KHZ: u32 = 36;
const MEMORY_BUS_BITS: u32 = 37;
const L2_BYTES: u32 = 38;
const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

const CUDA_VERSION: i32 = 13_000;
const BUS_BYTES: u32 = 512;
/// What a block may ask for, until a function's attribute says more, and at most.
const USUAL_SHARED_BYTES: u32 = 48 << 10;
const MOST_SHARED_BYTES: i32 = 232_448;
/// The contents of larger buffers are not sent to the testbed.
const LARGEST_KEPT_BYTES: usize = 1 << 20;
const DEFAULT_STREAM: usize = 0;

#[derive(Clone)]
struct Function {
    module: usize,
    name: String,
    parameter_bytes: Vec<u64>,
    most_shared_bytes: u32,
}

struct Event {
    is_timed: bool,
    /// `None` until it is recorded.
    mark: Option<Mark>,
}

enum Object {
    Module(usize),
    Function(Function),
    Event(Event),
}

pub(crate) struct Driver {
    /// Empty until `cuInit`.
    devices: Vec<Device>,
    /// The GPUs that have a context.
    retained: Vec<usize>,
    /// Each with its GPU.
    objects: Vec<(usize, Object)>,
    /// A launch has faulted, and nothing has waited for it yet.
    is_faulting: bool,
    /// The fault has been seen. The process cannot use CUDA again.
    has_faulted: bool,
}

static DRIVER: Mutex<Driver> = Mutex::new(Driver {
    devices: Vec::new(),
    retained: Vec::new(),
    objects: Vec::new(),
    is_faulting: false,
    has_faulted: false,
});

thread_local! {
    static CURRENT_GPU: Cell<Option<usize>> = const { Cell::new(None) };
}

type Outcome = Result<(), Refusal>;

pub(crate) unsafe fn put<T>(out: *mut T, value: T) -> Outcome {
    unsafe { pointers::put(out, value) }.map_err(|_| INVALID_VALUE.into())
}

unsafe fn put_text(out: *mut c_char, capacity: usize, text: &str) -> Outcome {
    unsafe { pointers::put_text(out, capacity, text) }.map_err(|_| INVALID_VALUE.into())
}

fn status(outcome: Outcome) -> u32 {
    match outcome {
        Ok(()) => SUCCESS,
        Err(refusal) => refusal.code,
    }
}

fn with_driver(call: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    let driver = &mut DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    if driver.devices.is_empty() {
        return NOT_INITIALIZED;
    }
    status(call(driver))
}

fn with_device(ordinal: i32, call: impl FnOnce(&Device) -> Outcome) -> u32 {
    with_driver(|driver| call(driver.devices.get(ordinal as usize).ok_or(INVALID_DEVICE)?))
}

/// `call` is given the GPU of this thread's context.
pub(crate) fn with_context(call: impl FnOnce(&mut Driver, usize) -> Outcome) -> u32 {
    with_driver(|driver| match CURRENT_GPU.get() {
        None => Err(INVALID_CONTEXT.into()),
        Some(_) if driver.has_faulted => Err(ILLEGAL_ADDRESS.into()),
        Some(gpu) => call(driver, gpu),
    })
}

impl Driver {
    unsafe fn create(&mut self, gpu: usize, object: Object, handle: *mut usize) -> Outcome {
        self.objects.push((gpu, object));
        unsafe { put(handle, self.objects.len()) }
    }

    fn object(&mut self, gpu: usize, handle: usize) -> Result<&mut Object, Refusal> {
        match self.objects.get_mut(handle.wrapping_sub(1)) {
            Some((owner, object)) if *owner == gpu => Ok(object),
            _ => Err(INVALID_HANDLE.into()),
        }
    }

    fn module(&mut self, gpu: usize, handle: usize) -> Result<usize, Refusal> {
        match self.object(gpu, handle)? {
            Object::Module(module) => Ok(*module),
            _ => Err(INVALID_HANDLE.into()),
        }
    }

    fn function(&mut self, gpu: usize, handle: usize) -> Result<Function, Refusal> {
        match self.object(gpu, handle)? {
            Object::Function(function) => Ok(function.clone()),
            _ => Err(INVALID_HANDLE.into()),
        }
    }

    fn event(&mut self, gpu: usize, handle: usize) -> Result<&mut Event, Refusal> {
        match self.object(gpu, handle)? {
            Object::Event(event) => Ok(event),
            _ => Err(INVALID_HANDLE.into()),
        }
    }

    /// When the queue passed an event that is timed and has been recorded.
    fn event_time_s(&mut self, gpu: usize, handle: usize) -> Result<f64, Refusal> {
        let Event { is_timed: true, mark: Some(mark) } = *self.event(gpu, handle)? else {
            return Err(INVALID_HANDLE.into());
        };
        reached_s(gpu, mark)?.ok_or(NOT_READY.into())
    }
}

fn reached_s(gpu: usize, mark: Mark) -> Result<Option<f64>, Refusal> {
    ask(gpu, Request::Reached(mark))
}

fn check_stream(stream: usize) -> Outcome {
    if stream == DEFAULT_STREAM { Ok(()) } else { Err(INVALID_HANDLE.into()) }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

unsafe fn text_at(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Asks the testbed for its GPUs.
#[unsafe(no_mangle)]
pub extern "C" fn cuInit(flags: u32) -> u32 {
    if flags != 0 {
        return INVALID_VALUE;
    }
    let devices: Vec<Device> = ask(0, Request::Devices).unwrap_or_default();
    if devices.is_empty() {
        return NO_DEVICE;
    }
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner).devices = devices;
    SUCCESS
}

/// Knows the real driver's words for the commoner codes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetErrorString(code: u32, text: *mut *const c_char) -> u32 {
    let message = match code {
        INVALID_VALUE => c"invalid argument",
        OUT_OF_MEMORY => c"out of memory",
        INVALID_IMAGE => c"device kernel image is invalid",
        INVALID_CONTEXT => c"invalid device context",
        INVALID_PTX => c"a PTX JIT compilation failed",
        INVALID_HANDLE => c"invalid resource handle",
        ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
        _ => c"unknown error",
    };
    status(unsafe { put(text, message.as_ptr()) })
}

/// Always CUDA 13.0. It works before `cuInit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDriverGetVersion(version: *mut i32) -> u32 {
    status(unsafe { put(version, CUDA_VERSION) })
}

/// As many as the testbed had at `cuInit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetCount(count: *mut i32) -> u32 {
    with_driver(|driver| unsafe { put(count, driver.devices.len() as i32) })
}

/// A device's handle is its ordinal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGet(device: *mut i32, ordinal: i32) -> u32 {
    with_device(ordinal, |_| unsafe { put(device, ordinal) })
}

/// Cuts the name short if it does not fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: i32, ordinal: i32) -> u32 {
    let capacity = usize::try_from(capacity).unwrap_or(0);
    with_device(ordinal, |device| unsafe { put_text(name, capacity, &device.name) })
}

fn uuid_bytes(device: &Device) -> Option<[u8; 16]> {
    let digits = device.uuid.strip_prefix("GPU-")?.replace('-', "");
    Some(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes())
}

/// The bytes of the UUID that NVML takes as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetUuid(uuid: *mut [u8; 16], ordinal: i32) -> u32 {
    with_device(ordinal, |device| {
        let bytes = uuid_bytes(device).ok_or(INVALID_VALUE)?;
        unsafe { put(uuid, bytes) }
    })
}

/// All of it can be allocated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceTotalMem_v2(bytes: *mut usize, ordinal: i32) -> u32 {
    with_device(ordinal, |device| unsafe { put(bytes, device.memory_bytes as usize) })
}

fn attribute_of(device: &Device, attribute: u32) -> Option<u32> {
    Some(match attribute {
        MAX_THREADS_PER_BLOCK => device.max_threads_per_block,
        MULTIPROCESSOR_COUNT => device.sm_count,
        // The bus moves data twice in a clock.
        MEMORY_CLOCK_KHZ => (device.dram_bytes_per_s? / 2e3 / f64::from(BUS_BYTES)) as u32,
        MEMORY_BUS_BITS => 8 * BUS_BYTES,
        L2_BYTES => device.l2_bytes as u32,
        CAPABILITY_MAJOR => device.arch.number / 10,
        CAPABILITY_MINOR => device.arch.number % 10,
        _ => return None,
    })
}

/// Refuses any attribute that picojoule has no use for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, ordinal: i32) -> u32 {
    with_device(ordinal, |device| {
        let found = attribute_of(device, attribute).ok_or(INVALID_VALUE)?;
        unsafe { put(value, found as i32) }
    })
}

/// From now on, NVML lists this process on the GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDevicePrimaryCtxRetain(context: *mut usize, ordinal: i32) -> u32 {
    with_driver(|driver| {
        let gpu = ordinal as usize;
        ask::<()>(gpu, Request::Open { pid: std::process::id() })?;
        driver.retained.push(gpu);
        unsafe { put(context, gpu + 1) }
    })
}

/// Holds for this thread alone. Null leaves it without a context.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: usize) -> u32 {
    with_driver(|driver| {
        let gpu = context.checked_sub(1);
        if gpu.is_some_and(|gpu| !driver.retained.contains(&gpu)) {
            return Err(INVALID_CONTEXT.into());
        }
        CURRENT_GPU.set(gpu);
        Ok(())
    })
}

/// A cubin does not come with its length: that is where the later of its two header tables ends.
unsafe fn elf_bytes(image: *const u8) -> Vec<u8> {
    let header = unsafe { slice::from_raw_parts(image, 64) };
    let field = |at: usize, size: usize| little_endian(&header[at..at + size]) as usize;
    let program_headers_end = field(32, 8) + field(54, 2) * field(56, 2);
    let section_headers_end = field(40, 8) + field(58, 2) * field(60, 2);
    unsafe { slice::from_raw_parts(image, program_headers_end.max(section_headers_end)) }.to_vec()
}

unsafe fn load_request(image: *const c_char) -> Request {
    if unsafe { CStr::from_ptr(image) }.to_bytes().starts_with(b"\x7FELF") {
        Request::LoadCubin(unsafe { elf_bytes(image.cast()) })
    } else {
        Request::LoadPtx(unsafe { text_at(image) })
    }
}

/// The JIT's options, as two C arrays of one length.
struct JitOptions {
    count: usize,
    keys: *const u32,
    values: *const *mut c_void,
}

impl JitOptions {
    unsafe fn get(&self, key: u32) -> Option<*mut c_void> {
        let at = (0..self.count).find(|&at| unsafe { *self.keys.add(at) } == key)?;
        Some(unsafe { *self.values.add(at) })
    }

    unsafe fn write_error_log(&self, text: &str) {
        let Some(buffer) = (unsafe { self.get(JIT_ERROR_LOG_BUFFER) }) else { return };
        let Some(size) = (unsafe { self.get(JIT_ERROR_LOG_BUFFER_SIZE) }) else { return };
        let _caller_wants_none = unsafe { put_text(buffer.cast(), size.addr(), text) };
    }
}

/// Takes PTX or a cubin. Of the JIT's options, it heeds only the error log.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadDataEx(
    module: *mut usize,
    image: *const c_char,
    option_count: u32,
    options: *const u32,
    values: *const *mut c_void,
) -> u32 {
    let options = JitOptions { count: option_count as usize, keys: options, values };
    with_context(|driver, gpu| match ask(gpu, unsafe { load_request(image) }) {
        Ok(number) => unsafe { driver.create(gpu, Object::Module(number), module) },
        Err(refusal) => {
            unsafe { options.write_error_log(&refusal.log) };
            Err(refusal)
        }
    })
}

/// Gives a new handle each time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) -> u32 {
    with_context(|driver, gpu| {
        let module = driver.module(gpu, module)?;
        let name = unsafe { text_at(name) };
        let parameter_bytes = ask(gpu, Request::Kernel { module, name: name.clone() })?;
        let found = Function { module, name, parameter_bytes, most_shared_bytes: USUAL_SHARED_BYTES };
        unsafe { driver.create(gpu, Object::Function(found), function) }
    })
}

/// Finds only a variable that a launch has used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: *mut u64,
    bytes: *mut usize,
    module: usize,
    name: *const c_char,
) -> u32 {
    with_context(|driver, gpu| {
        let module = driver.module(gpu, module)?;
        let name = unsafe { text_at(name) };
        let (start, length): (u64, usize) = ask(gpu, Request::Variable { module, name })?;
        unsafe { put(address, start) }?;
        unsafe { put(bytes, length) }
    })
}

/// The memory is freed when the process ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> u32 {
    with_context(|_, gpu| {
        let start = ask(gpu, Request::Allocate { bytes: bytes as u64 })?;
        unsafe { put(address, start) }
    })
}

/// Checks the bounds of every copy, but keeps the contents only of small ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoD_v2(address: u64, source: *const c_void, bytes: usize) -> u32 {
    with_context(|_, gpu| {
        if source.is_null() {
            return Err(INVALID_VALUE.into());
        }
        let mut data = None;
        if bytes <= LARGEST_KEPT_BYTES {
            data = Some(unsafe { slice::from_raw_parts(source.cast::<u8>(), bytes) }.to_vec());
        }
        ask(gpu, Request::Copy { address, bytes: bytes as u64, data })
    })
}

/// Reads a small buffer as the last launch left it, or that launch's stamps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoH_v2(destination: *mut u8, address: u64, bytes: usize) -> u32 {
    with_context(|_, gpu| {
        let data: Vec<u8> = ask(gpu, Request::Fetch { address, bytes: bytes as u64 })?;
        unsafe { destination.copy_from_nonoverlapping(data.as_ptr(), data.len().min(bytes)) };
        Ok(())
    })
}

/// Takes only the limit on dynamic shared memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuFuncSetAttribute(function: usize, attribute: u32, value: i32) -> u32 {
    with_context(|driver, gpu| {
        let Object::Function(function) = driver.object(gpu, function)? else { return Err(INVALID_VALUE.into()) };
        if attribute != FUNCTION_MAX_DYNAMIC_SHARED || !(0..=MOST_SHARED_BYTES).contains(&value) {
            return Err(INVALID_VALUE.into());
        }
        function.most_shared_bytes = value.cast_unsigned();
        Ok(())
    })
}

/// The first eight bytes of each.
unsafe fn read_arguments(parameters: *const *const u8, sizes: &[u64]) -> Result<Vec<u64>, Refusal> {
    if parameters.is_null() && !sizes.is_empty() {
        return Err(INVALID_VALUE.into());
    }
    let mut arguments = Vec::new();
    for (at, &size) in sizes.iter().enumerate() {
        let bytes = unsafe { slice::from_raw_parts(*parameters.add(at), size.min(8) as usize) };
        arguments.push(little_endian(bytes));
    }
    Ok(arguments)
}

/// Queues a launch on the default stream. A fault shows only when something waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: usize,
    parameters: *const *const u8,
    _extra: *const c_void,
) -> u32 {
    let grid = [grid_x, grid_y, grid_z];
    let block = [block_x, block_y, block_z];
    with_context(|driver, gpu| {
        let Function { module, name, parameter_bytes, most_shared_bytes } = driver.function(gpu, function)?;
        check_stream(stream)?;
        if shared_bytes > most_shared_bytes {
            return Err(INVALID_VALUE.into());
        }
        let arguments = unsafe { read_arguments(parameters, &parameter_bytes) }?;
        match ask(gpu, Request::Launch { module, name, grid, block, shared_bytes, arguments }) {
            Err(Refusal { code: ILLEGAL_ADDRESS, .. }) => driver.is_faulting = true,
            outcome => outcome?,
        }
        Ok(())
    })
}

/// Of the flags, it heeds only the one that disables timing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventCreate(event: *mut usize, flags: u32) -> u32 {
    let object = Object::Event(Event { is_timed: flags & EVENT_DISABLE_TIMING == 0, mark: None });
    with_context(|driver, gpu| unsafe { driver.create(gpu, object, event) })
}

/// Marks the end of the default stream's queue.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: usize, stream: usize) -> u32 {
    with_context(|driver, gpu| {
        check_stream(stream)?;
        let event = driver.event(gpu, event)?;
        event.mark = Some(ask(gpu, Request::Record)?);
        Ok(())
    })
}

/// Waits in real time, and for ever behind a kernel that hangs. A fault that it reports stays.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: usize) -> u32 {
    with_context(|driver, gpu| {
        if let Some(mark) = driver.event(gpu, event)?.mark {
            while reached_s(gpu, mark)?.is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        driver.has_faulted = driver.is_faulting;
        if driver.has_faulted { Err(ILLEGAL_ADDRESS.into()) } else { Ok(()) }
    })
}

/// Both events must be timed, recorded and passed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventElapsedTime(milliseconds: *mut f32, start: usize, end: usize) -> u32 {
    with_context(|driver, gpu| {
        let start_s = driver.event_time_s(gpu, start)?;
        let end_s = driver.event_time_s(gpu, end)?;
        unsafe { put(milliseconds, ((end_s - start_s) * 1000.0) as f32) }
    })
}
