//! NVML. Its device handles are not CUDA's ordinals: only a UUID leads from one to the other.

use crate::pointers::{self, put_text};
use crate::protocol::{Request, ask};
use nvml_wrapper_sys::bindings::{nvmlFieldValue_t, nvmlProcessInfo_t, nvmlSample_t, nvmlValue_t};
use picojoule_types::{Device, NvmlSample};
use std::ffi::{CStr, c_char};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

const SUCCESS: u32 = 0;
const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const GPU_IS_LOST: u32 = 15;

const VALUE_IS_U32: u32 = 1;
const CLOCK_GRAPHICS: u32 = 0;
const CLOCK_SM: u32 = 1;
const CLOCK_MEMORY: u32 = 2;
const TEMPERATURE_OF_GPU: u32 = 0;
const SAMPLES_OF_POWER: u32 = 0;
const FIELD_MEMORY_TEMPERATURE: u32 = 82;
const FIELD_POWER_AVERAGE: u32 = 185;
const FIELD_POWER_INSTANT: u32 = 186;
const SCOPE_GPU: u32 = 0;
const SCOPE_MEMORY: u32 = 2;

/// The limits that the card takes.
const LIMITS_MW: RangeInclusive<u32> = 150_000..=700_000;
/// A handle is this minus CUDA's ordinal.
const FIRST_HANDLE: usize = 1000;

static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

/// NVML's code for a failure.
type Outcome<T = ()> = Result<T, u32>;

unsafe fn put<T>(out: *mut T, value: T) -> Outcome {
    unsafe { pointers::put(out, value) }.map_err(|_| INVALID_ARGUMENT)
}

fn status(call: impl FnOnce() -> Outcome) -> u32 {
    if !IS_INITIALISED.load(Ordering::SeqCst) {
        return UNINITIALIZED;
    }
    call().err().unwrap_or(SUCCESS)
}

fn query<T: serde::de::DeserializeOwned>(device: usize, request: Request) -> Outcome<T> {
    let ordinal = FIRST_HANDLE.checked_sub(device).ok_or(INVALID_ARGUMENT)?;
    ask(ordinal, request).map_err(|_| GPU_IS_LOST)
}

/// Makes a request that needs root.
fn change(device: usize, request: Request) -> Outcome {
    let is_allowed: bool = query(device, request)?;
    if is_allowed { Ok(()) } else { Err(NO_PERMISSION) }
}

/// Answers with one value of a fresh sample.
unsafe fn reading<T>(device: usize, out: *mut T, pick: impl FnOnce(NvmlSample) -> Option<T>) -> u32 {
    status(|| {
        let sample = query(device, Request::Sample)?;
        let value = pick(sample).ok_or(NOT_SUPPORTED)?;
        unsafe { put(out, value) }
    })
}

fn thousandths(value: Option<f64>) -> Option<u32> {
    value.map(|value| (value * 1000.0).round() as u32)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    IS_INITIALISED.store(true, Ordering::SeqCst);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> u32 {
    if IS_INITIALISED.swap(false, Ordering::SeqCst) { SUCCESS } else { UNINITIALIZED }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(version: *mut c_char, capacity: u32) -> u32 {
    status(|| {
        let text: String = query(FIRST_HANDLE, Request::DriverVersion)?;
        unsafe { put_text(version, capacity as usize, &text) }.map_err(|_| INVALID_ARGUMENT)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: *mut usize) -> u32 {
    status(|| {
        let wanted = unsafe { CStr::from_ptr(uuid) }.to_string_lossy();
        let devices: Vec<Device> = query(FIRST_HANDLE, Request::Devices)?;
        let ordinal = devices.iter().position(|each| each.uuid == wanted).ok_or(NOT_FOUND)?;
        unsafe { put(device, FIRST_HANDLE - ordinal) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetPowerUsage(device: usize, milliwatts: *mut u32) -> u32 {
    unsafe { reading(device, milliwatts, |sample| thousandths(sample.usage_w)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetTotalEnergyConsumption(device: usize, millijoules: *mut u64) -> u32 {
    unsafe { reading(device, millijoules, |sample| sample.energy_j.map(|joules| (joules * 1000.0) as u64)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetClockInfo(device: usize, clock: u32, mhz: *mut u32) -> u32 {
    unsafe { reading(device, mhz, |sample| current_mhz(&sample, clock)) }
}

fn current_mhz(sample: &NvmlSample, clock: u32) -> Option<u32> {
    match clock {
        CLOCK_GRAPHICS | CLOCK_SM => sample.sm_clock_mhz,
        CLOCK_MEMORY => sample.memory_clock_mhz,
        _ => None,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetTemperature(device: usize, sensor: u32, celsius: *mut u32) -> u32 {
    unsafe { reading(device, celsius, |sample| sample.temperature_c.filter(|_| sensor == TEMPERATURE_OF_GPU)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetCurrentClocksThrottleReasons(device: usize, reasons: *mut u64) -> u32 {
    unsafe { reading(device, reasons, |sample| sample.throttle_reasons) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetEnforcedPowerLimit(device: usize, milliwatts: *mut u32) -> u32 {
    status(|| {
        let limit_w: f64 = query(device, Request::PowerLimit)?;
        unsafe { put(milliwatts, (limit_w * 1000.0) as u32) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetPowerManagementLimit(device: usize, milliwatts: *mut u32) -> u32 {
    unsafe { nvmlDeviceGetEnforcedPowerLimit(device, milliwatts) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetPowerManagementLimitConstraints(
    _device: usize,
    least: *mut u32,
    most: *mut u32,
) -> u32 {
    status(|| {
        unsafe { put(least, *LIMITS_MW.start()) }?;
        unsafe { put(most, *LIMITS_MW.end()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetPowerManagementLimit(device: usize, milliwatts: u32) -> u32 {
    status(|| {
        if !LIMITS_MW.contains(&milliwatts) {
            return Err(INVALID_ARGUMENT);
        }
        change(device, Request::SetPowerLimit(f64::from(milliwatts) / 1000.0))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetMigMode(device: usize, current: *mut u32, pending: *mut u32) -> u32 {
    status(|| {
        let mode = u32::from(query::<bool>(device, Request::IsPartitioned)?);
        unsafe { put(current, mode) }?;
        unsafe { put(pending, mode) }
    })
}

/// Answers with the usual or the highest clock of the SMs.
unsafe fn clock(device: usize, kind: u32, mhz: *mut u32, pick: fn((Option<u32>, u32)) -> Option<u32>) -> u32 {
    status(|| {
        let clocks = query(device, Request::Clocks)?;
        if !matches!(kind, CLOCK_GRAPHICS | CLOCK_SM) {
            return Err(NOT_SUPPORTED);
        }
        unsafe { put(mhz, pick(clocks).ok_or(NOT_SUPPORTED)?) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetDefaultApplicationsClock(device: usize, kind: u32, mhz: *mut u32) -> u32 {
    unsafe { clock(device, kind, mhz, |(usual, _)| usual) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetMaxClockInfo(device: usize, kind: u32, mhz: *mut u32) -> u32 {
    unsafe { clock(device, kind, mhz, |(_, highest)| Some(highest)) }
}

fn lock_clock(device: usize, mhz: Option<u32>) -> u32 {
    status(|| change(device, Request::LockClock(mhz)))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetGpuLockedClocks(device: usize, least_mhz: u32, most_mhz: u32) -> u32 {
    if least_mhz > most_mhz { INVALID_ARGUMENT } else { lock_clock(device, Some(most_mhz)) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceResetGpuLockedClocks(device: usize) -> u32 {
    lock_clock(device, None)
}

fn field_value(sample: &NvmlSample, field: &nvmlFieldValue_t) -> Option<u32> {
    match (field.fieldId, field.scopeId) {
        (FIELD_POWER_AVERAGE, SCOPE_GPU) => thousandths(sample.average_w),
        (FIELD_POWER_INSTANT, SCOPE_GPU) => thousandths(sample.instant_w),
        // The simulator's memory has no sensors, so the board's stand for them.
        (FIELD_POWER_AVERAGE, SCOPE_MEMORY) => thousandths(sample.average_w.map(|board_w| board_w / 8.0)),
        (FIELD_MEMORY_TEMPERATURE, SCOPE_GPU) => sample.temperature_c,
        _ => None,
    }
}

/// Succeeds even when every field fails.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetFieldValues(device: usize, count: i32, fields: *mut nvmlFieldValue_t) -> u32 {
    status(|| {
        let sample: NvmlSample = query(device, Request::Sample)?;
        let count = usize::try_from(count).map_err(|_| INVALID_ARGUMENT)?;
        for field in unsafe { std::slice::from_raw_parts_mut(fields, count) } {
            let value = field_value(&sample, field);
            field.nvmlReturn = if value.is_some() { SUCCESS } else { NOT_SUPPORTED };
            field.valueType = VALUE_IS_U32;
            field.value.uiVal = value.unwrap_or(0);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    device: usize,
    count: *mut u32,
    out: *mut nvmlProcessInfo_t,
) -> u32 {
    status(|| {
        let pids: Vec<u32> = query(device, Request::Processes)?;
        let capacity = unsafe { count.replace(pids.len() as u32) } as usize;
        if capacity < pids.len() {
            return Err(INSUFFICIENT_SIZE);
        }
        for (at, pid) in pids.into_iter().enumerate() {
            let process =
                nvmlProcessInfo_t { pid, usedGpuMemory: 1 << 29, gpuInstanceId: u32::MAX, computeInstanceId: u32::MAX };
            unsafe { put(out.wrapping_add(at), process) }?;
        }
        Ok(())
    })
}

/// Without `out`, it gives only the count.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetSamples(
    device: usize,
    kind: u32,
    after_us: u64,
    value_type: *mut u32,
    count: *mut u32,
    out: *mut nvmlSample_t,
) -> u32 {
    status(|| {
        let mut samples: Vec<(u64, f64)> = query(device, Request::Buffered { after_us })?;
        if kind != SAMPLES_OF_POWER {
            return Err(NOT_SUPPORTED);
        }
        if samples.is_empty() {
            return Err(NOT_FOUND);
        }
        if !out.is_null() {
            samples.truncate(unsafe { count.read() } as usize);
            for (at, &(time_us, power_w)) in samples.iter().enumerate() {
                let value = nvmlValue_t { uiVal: (power_w * 1000.0) as u32 };
                unsafe { put(out.add(at), nvmlSample_t { timeStamp: time_us, sampleValue: value }) }?;
            }
        }
        unsafe { put(value_type, VALUE_IS_U32) }?;
        unsafe { put(count, samples.len() as u32) }
    })
}

// Zeus needs what follows, and is timed beside picojoule's windows.

#[unsafe(no_mangle)]
extern "C" fn nvmlInitWithFlags(_flags: u32) -> u32 {
    nvmlInit_v2()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetCount_v2(count: *mut u32) -> u32 {
    status(|| {
        let devices: Vec<Device> = query(FIRST_HANDLE, Request::Devices)?;
        unsafe { put(count, devices.len() as u32) }
    })
}

/// In the opposite order to CUDA's, as the two need not agree.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: *mut usize) -> u32 {
    status(|| {
        let devices: Vec<Device> = query(FIRST_HANDLE, Request::Devices)?;
        let ordinal = devices.len().checked_sub(index as usize + 1).ok_or(INVALID_ARGUMENT)?;
        unsafe { put(device, FIRST_HANDLE - ordinal) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetArchitecture(_device: usize, architecture: *mut u32) -> u32 {
    const HOPPER: u32 = 9;
    status(|| unsafe { put(architecture, HOPPER) })
}
