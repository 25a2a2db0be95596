//! A card's own sensors and settings, through NVML.

use crate::{Control, Extras, GpuError, Telemetry, nvml_memory};
use nvml_wrapper::enum_wrappers::device::{Clock, Sampling, TemperatureSensor};
use nvml_wrapper::enums::device::{GpuLockedClocksSetting, SampleValue};
use nvml_wrapper::sys_exports::field_id::{NVML_FI_DEV_POWER_AVERAGE, NVML_FI_DEV_POWER_INSTANT};
use nvml_wrapper::{Device, Nvml, error::NvmlError, structs::device::FieldId};
use picojoule_types::NvmlSample;
use picojoule_types::details::{BufferedPower, Details, NvmlPoll};
use std::{collections::BTreeSet, sync::OnceLock, time::Instant};

/// One GPU's NVML readings. What a card supports is learned by asking it, never from its name.
pub struct NvmlTelemetry {
    device: Device<'static>,
    /// `None` unless they are wanted.
    details: Option<Details>,
    last_buffered_us: u64,
}

/// A card's power limits, in milliwatts.
#[derive(Clone, Copy, Debug)]
pub struct PowerLimits {
    /// The least that it can be set to.
    pub lowest: u32,
    /// What it is set to now.
    pub set: u32,
}

fn failed(action: String) -> impl FnOnce(NvmlError) -> GpuError {
    move |error| match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => GpuError::NoNvml,
        NvmlError::LibRmVersionMismatch => GpuError::DriverMismatch,
        error => GpuError::Nvml { action, cause: error.to_string() },
    }
}

/// No powered board draws nothing: NVML reports zero when it has no reading.
fn watts(milliwatts: f64) -> Option<f64> {
    if milliwatts > 0.0 { Some(milliwatts / 1000.0) } else { None }
}

impl NvmlTelemetry {
    /// NVML and CUDA number their devices differently, so the UUID is the only safe match.
    pub fn open(uuid: &str) -> Result<Self, GpuError> {
        static NVML: OnceLock<Result<Nvml, GpuError>> = OnceLock::new();
        let nvml = NVML.get_or_init(|| Nvml::init().map_err(failed("start".into()))).as_ref().map_err(Clone::clone)?;
        let device = nvml.device_by_uuid(uuid).map_err(failed(format!("open {uuid}")))?;
        Ok(Self { device, details: None, last_buffered_us: 0 })
    }

    /// Also keeps each call's time and error, the memory's readings and the driver's own samples.
    pub fn with_details(self) -> Self {
        Self { details: Some(Details::default()), ..self }
    }

    /// Such as `580.65.06`. `None` when NVML will not say.
    pub fn driver_version(&self) -> Option<String> {
        self.device.nvml().sys_driver_version().ok()
    }

    /// The limit that the card enforces now. `None` when NVML will not say.
    pub fn power_limit_w(&self) -> Option<f64> {
        watts(self.device.enforced_power_limit().ok()?.into())
    }

    /// The highest limit that the card can be given. `None` when NVML will not say.
    pub fn highest_limit_w(&self) -> Option<f64> {
        let constraints = self.device.power_management_limit_constraints().ok();
        constraints.and_then(|range| watts(range.max_limit.into())).or_else(|| self.power_limit_w())
    }

    /// The number that is printed on the board. GeForce cards give none.
    pub fn serial(&self) -> Option<String> {
        self.device.serial().ok()
    }

    /// The ids of the compute and graphics processes on the GPU; `None` when NVML will not say.
    pub fn processes(&self) -> Option<Vec<u32>> {
        self.list_processes().ok()
    }

    fn list_processes(&self) -> Result<Vec<u32>, NvmlError> {
        let graphics = self.device.running_graphics_processes().unwrap_or_default();
        let all = self.device.running_compute_processes()?.into_iter().chain(graphics);
        Ok(all.map(|process| process.pid).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Under MIG, CUDA sees one slice and NVML reads the whole card.
    pub fn is_partitioned(&self) -> bool {
        self.device.mig_mode().is_ok_and(|mode| mode.current != 0)
    }
}

fn number(value: SampleValue) -> f64 {
    match value {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    }
}

fn timed<T>(call_us: &mut Option<u32>, call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let outcome = call();
    *call_us = start.elapsed().as_micros().try_into().ok();
    outcome
}

/// The readings of one poll that failed, each with NVML's code.
#[derive(Default)]
struct Failures(Vec<String>);

impl Failures {
    fn note<T>(&mut self, reading: &str, outcome: Result<T, impl Into<u32>>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(code) => {
                self.0.push(format!("{reading}:{}", code.into()));
                None
            }
        }
    }
}

impl NvmlTelemetry {
    /// Instant and average. The call, each entry and each entry's value can all fail.
    fn power_fields_w(&self, poll: &mut NvmlPoll, failures: &mut Failures) -> [Option<f64>; 2] {
        let ids = [FieldId(NVML_FI_DEV_POWER_INSTANT), FieldId(NVML_FI_DEV_POWER_AVERAGE)];
        let fields = timed(&mut poll.fields_us, || self.device.field_values_for(&ids));
        let fields = failures.note("fields", fields).unwrap_or_default();
        let mut powers_w = [None; 2];
        for (at, (name, field)) in ["instant", "average"].into_iter().zip(fields).enumerate() {
            let value = failures.note(name, field.and_then(|field| field.value));
            powers_w[at] = value.map(number).and_then(watts);
        }
        powers_w
    }

    fn read_extras(&mut self, poll: &mut NvmlPoll, failures: &mut Failures) {
        let Some(details) = &mut self.details else { return };
        let [milliwatts, celsius] = timed(&mut poll.memory_us, || nvml_memory::read(&self.device));
        poll.memory_w = failures.note("memory_power", milliwatts).and_then(watts);
        poll.memory_temperature_c = failures.note("memory_temperature", celsius).filter(|celsius| *celsius > 0.0);
        let samples = match timed(&mut poll.buffer_us, || self.device.samples(Sampling::Power, self.last_buffered_us)) {
            // Nothing is new.
            Err(NvmlError::NotFound) => None,
            samples => failures.note("buffer", samples),
        };
        let seen_us = self.last_buffered_us;
        for sample in samples.into_iter().flatten().filter(|sample| sample.timestamp > seen_us) {
            self.last_buffered_us = self.last_buffered_us.max(sample.timestamp);
            let power_w = number(sample.value) / 1000.0;
            details.buffered.push(BufferedPower { read_s: poll.time_s, unix_us: sample.timestamp, power_w });
        }
    }
}

impl Telemetry for NvmlTelemetry {
    fn read(&mut self, time_s: f64, extras: Extras) -> NvmlSample {
        let mut poll = NvmlPoll { time_s, ..NvmlPoll::default() };
        let mut failures = Failures::default();
        let [instant_w, average_w] = self.power_fields_w(&mut poll, &mut failures);
        let device = &self.device;
        let usage_mw = timed(&mut poll.usage_us, || device.power_usage());
        let sm_clock_mhz = timed(&mut poll.sm_clock_us, || device.clock_info(Clock::SM));
        let memory_clock_mhz = timed(&mut poll.memory_clock_us, || device.clock_info(Clock::Memory));
        let temperature_c = timed(&mut poll.temperature_us, || device.temperature(TemperatureSensor::Gpu));
        let reasons = timed(&mut poll.reasons_us, || device.current_throttle_reasons());
        let mut sample = NvmlSample {
            time_s,
            instant_w,
            average_w,
            usage_w: failures.note("usage", usage_mw).and_then(|milliwatts| watts(milliwatts.into())),
            sm_clock_mhz: failures.note("sm_clock", sm_clock_mhz),
            memory_clock_mhz: failures.note("memory_clock", memory_clock_mhz),
            temperature_c: failures.note("temperature", temperature_c),
            throttle_reasons: failures.note("reasons", reasons).map(|reasons| reasons.bits()),
            energy_j: None,
            processes: None,
        };
        if extras.counter {
            let energy_mj = timed(&mut poll.energy_us, || device.total_energy_consumption());
            sample.energy_j = failures.note("energy", energy_mj).map(|millijoules| millijoules as f64 / 1000.0);
        }
        if extras.processes {
            let pids = timed(&mut poll.processes_us, || self.list_processes());
            sample.processes = failures.note("processes", pids).map(|pids| pids.len() as u32);
            self.read_extras(&mut poll, &mut failures);
        }
        if let Some(details) = &mut self.details {
            details.polls.push(NvmlPoll { errors: failures.0.join(";"), ..poll });
        }
        sample
    }

    fn take_details(&mut self) -> Details {
        self.details.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

fn clocks_failed(action: &str) -> impl FnOnce(NvmlError) -> GpuError {
    move |error| match error {
        NvmlError::NoPermission => GpuError::NoRightToClocks,
        error => failed(action.into())(error),
    }
}

impl Control for NvmlTelemetry {
    fn usual_and_highest_mhz(&self) -> Result<(Option<u32>, u32), GpuError> {
        let highest = self.device.max_clock_info(Clock::Graphics).map_err(clocks_failed("give the highest clock"))?;
        Ok((self.device.default_applications_clock(Clock::Graphics).ok(), highest))
    }

    fn lock_clock(&mut self, mhz: u32) -> Result<(), GpuError> {
        let setting = GpuLockedClocksSetting::Numeric { min_clock_mhz: mhz, max_clock_mhz: mhz };
        self.device.set_gpu_locked_clocks(setting).map_err(clocks_failed("lock the clock"))
    }

    fn unlock_clock(&mut self) -> Result<(), GpuError> {
        self.device.reset_gpu_locked_clocks().map_err(clocks_failed("unlock the clock"))
    }

    fn power_limits_mw(&self) -> Result<PowerLimits, GpuError> {
        let failed = || failed("give the power limit".into());
        let lowest = self.device.power_management_limit_constraints().map_err(failed())?.min_limit;
        Ok(PowerLimits { lowest, set: self.device.power_management_limit().map_err(failed())? })
    }

    fn set_power_limit_mw(&mut self, milliwatts: u32) -> Result<(), GpuError> {
        self.device.set_power_management_limit(milliwatts).map_err(|error| match error {
            NvmlError::NoPermission => GpuError::NoRightToLimit,
            error => failed("set the power limit".into())(error),
        })
    }
}
