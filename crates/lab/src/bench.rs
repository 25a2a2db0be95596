//! Opens a rig, real or simulated, as a bench to measure on.

use crate::{Error, GpuError, RigSpec, clock_lock::left_locked_mhz, state::RigLock};
use picojoule_bench::{LiveSensors, SensorError, Sensors};
use picojoule_gpu::{ClockControl, Launcher, NvmlTelemetry, Telemetry, Worker};
use picojoule_meter::{MeterChannel, open_serial};
use picojoule_sim::{Parameters, SimulatedRig};
use picojoule_sweep::{Bench, Progress};
use picojoule_types::{
    Clock, Device, GpuChoice, MeterConfig, NvmlPower, NvmlSample, Origin, Rig, Sensor, SourceTotal, SystemClock,
};
use std::{process::Command, time::Duration};

/// A reading that fails once may still be supported.
const PROBES: usize = 3;

/// What a job needs from the program that runs it.
pub trait Host {
    /// A command whose process calls [`crate::serve_cuda`].
    fn worker_command(&self) -> std::io::Result<Command>;

    fn command_line(&self) -> Vec<String>;

    fn is_interrupted(&self) -> bool;

    fn show(&mut self, progress: Progress);

    /// What each source has measured so far, while it is being watched.
    fn show_totals(&mut self, origin: Origin, elapsed_s: f64, totals: &[SourceTotal]);

    /// Something that the user should know now, and that does not stop the job.
    fn warn(&mut self, warning: &str);
}

pub struct OpenBench {
    pub bench: Bench,
    pub driver: Option<String>,
    pub power_limit_w: Option<f64>,
    pub meter_identities: Vec<String>,
    pub shared: Option<Error>,
    pub simulator: Option<SimulatedRig>,
    /// What a killed run left the clock locked to.
    pub left_locked_mhz: Option<u32>,
    _lock: Option<RigLock>,
}

impl OpenBench {
    pub fn clock_control(&self) -> Result<Box<dyn ClockControl>, Error> {
        match &self.simulator {
            Some(simulator) => Ok(simulator.clock_control()),
            None => Ok(Box::new(NvmlTelemetry::open(&self.bench.launcher.device().uuid)?)),
        }
    }
}

pub fn start_worker(host: &dyn Host) -> Result<Worker, GpuError> {
    Worker::start(
        host.worker_command().map_err(|error| GpuError::Worker(format!("cannot find this program: {error}")))?,
    )
}

pub fn connect_meter(config: &MeterConfig) -> Result<MeterChannel, Error> {
    Ok(MeterChannel::connect(config, open_serial(&config.port)).map_err(SensorError::from)?)
}

pub fn probe(telemetry: &mut dyn Telemetry) -> Vec<NvmlSample> {
    (0..PROBES).map(|_| telemetry.read(0.0, true)).collect()
}

pub fn quickest_reading(probes: &[NvmlSample]) -> Option<NvmlPower> {
    NvmlPower::ALL.into_iter().find(|reading| probes.iter().any(|sample| reading.of(sample).is_some()))
}

/// Why power that is not ours may be in the readings. Ask before our worker opens the GPU: in a container, its id
/// differs from the one that NVML reports.
pub fn sharing(nvml: &NvmlTelemetry) -> Option<Error> {
    match nvml.processes() {
        _ if nvml.is_partitioned() => Some(Error::Partitioned),
        None => Some(Error::UnlistedProcesses),
        Some(pids) => (!pids.is_empty()).then_some(Error::SharedGpu { pids }),
    }
}

/// The source to fit to, and NVML's quickest power reading.
pub fn choose_sensor(rig: &Rig, probes: &[NvmlSample]) -> Result<(Sensor, Option<NvmlPower>), Error> {
    let nvml = quickest_reading(probes);
    let sensor = if picojoule_meter::meters_can_be_fitted(rig) { Some(Sensor::Meter) } else { nvml.map(Sensor::from) };
    Ok((sensor.ok_or(Error::NoPowerSource)?, nvml))
}

/// `sitting` counts the times that the run has been resumed.
pub fn open(spec: &RigSpec, seed: u64, sitting: u32, host: &dyn Host) -> Result<OpenBench, Error> {
    match &spec.simulation {
        Some(parameters) => open_simulated(&spec.rig, parameters, seed, sitting),
        None => open_live(&spec.rig, host),
    }
}

/// The GPU and the sensor that a sweep would use, found without opening either.
pub fn survey(spec: &RigSpec, seed: u64, host: &dyn Host) -> Result<(Device, Sensor), Error> {
    if let Some(parameters) = &spec.simulation {
        let Bench { launcher, sensor, .. } = open_simulated(&spec.rig, parameters, seed, 0)?.bench;
        return Ok((launcher.device().clone(), sensor));
    }
    let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
    let (sensor, _) = choose_sensor(&spec.rig, &probe(&mut NvmlTelemetry::open(&device.uuid)?))?;
    Ok((device, sensor))
}

fn open_live(rig: &Rig, host: &dyn Host) -> Result<OpenBench, Error> {
    let mut worker = start_worker(host)?;
    let (ordinal, device) = worker.find(&rig.gpu)?;
    let (lock, left_locked_mhz) = (RigLock::take(&device.uuid)?, left_locked_mhz(&device.uuid));
    let mut nvml = NvmlTelemetry::open(&device.uuid)?;
    let (shared, processes_due) = (sharing(&nvml), 1 + nvml.processes().unwrap_or_default().len() as u32);
    let (sensor, nvml_power) = choose_sensor(rig, &probe(&mut nvml))?;
    let launcher = worker.open(ordinal, device)?;
    let meters: Vec<MeterChannel> = rig.meters.iter().map(connect_meter).collect::<Result<_, _>>()?;
    let meter_identities = meters.iter().map(MeterChannel::identity).collect();
    let (driver, power_limit_w, clock) = (nvml.driver_version(), nvml.power_limit_w(), SystemClock::start());
    let sensors =
        LiveSensors::start(clock, Some(nvml.with_details()), Duration::from_millis(rig.nvml_poll_ms.into()), meters)?;
    let bench = Bench {
        launcher: Box::new(launcher),
        sensors: Box::new(sensors),
        clock: Box::new(clock),
        sensor,
        nvml_power,
        processes_due,
    };
    Ok(OpenBench {
        bench,
        driver,
        power_limit_w,
        meter_identities,
        shared,
        simulator: None,
        left_locked_mhz,
        _lock: Some(lock),
    })
}

/// A simulator that has run for long enough to have readings.
pub fn start_simulator(rig: &Rig, parameters: &Parameters, seed: u64, sitting: u32) -> Result<SimulatedRig, Error> {
    let simulator = SimulatedRig::new(rig, parameters, seed, sitting).map_err(SensorError::from)?;
    if rig.gpu != GpuChoice::default() {
        let present = vec![format!("0: {}", simulator.device().name)];
        return Err(GpuError::NoSuchGpu { wanted: rig.gpu.to_string(), present }.into());
    }
    simulator.sleep_s(0.5);
    Ok(simulator)
}

fn open_simulated(rig: &Rig, parameters: &Parameters, seed: u64, sitting: u32) -> Result<OpenBench, Error> {
    let mut simulator = start_simulator(rig, parameters, seed, sitting)?;
    let (sensor, nvml_power) = choose_sensor(rig, &simulator.drain().nvml)?;
    let part = || Box::new(simulator.clone());
    Ok(OpenBench {
        bench: Bench { launcher: part(), sensors: part(), clock: part(), sensor, nvml_power, processes_due: 1 },
        driver: None,
        power_limit_w: Some(parameters.power.limit_w),
        meter_identities: simulator.meter_identities(),
        shared: None,
        simulator: Some(simulator),
        left_locked_mhz: None,
        _lock: None,
    })
}
