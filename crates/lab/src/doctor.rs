//! Checks everything that a sweep needs, and goes on after a fault so that one visit finds them all.

use crate::bench::{self, choose_sensor, connect_meter, probe, start_worker};
use crate::clock_lock::{left_locked_mhz, unlock_leftover};
use crate::power_limit;
use crate::rig::what_the_meters_miss;
use crate::state::RigLock;
use crate::{Error, GpuError, Host, MeterError, RigSpec, SensorError};
use picojoule_gpu::{Launcher, NvmlTelemetry};
use picojoule_microbench::{Catalogue, Extras, build, richest};
use picojoule_sweep::{Kernels, Shape};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Clock, Device, MeterConfig, NvmlSample, Rig, Role, SystemClock, Window};

const LISTEN_S: f64 = 0.5;

#[derive(Debug)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    Good(String),
    /// A sweep will run, but its table is worth less.
    Doubtful(Error),
    Faulty(Error),
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn note(&mut self, name: &str, outcome: Outcome) {
        self.0.push(Check { name: name.into(), outcome });
    }

    /// Notes how `result` turned out, and passes a good one on.
    fn attempt<T>(
        &mut self,
        name: &str,
        result: Result<T, impl Into<Error>>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match result {
            Ok(value) => {
                self.note(name, Outcome::Good(describe(&value)));
                Some(value)
            }
            Err(error) => {
                self.note(name, Outcome::Faulty(error.into()));
                None
            }
        }
    }
}

/// Changes nothing, unless it may `fix` what a killed run left behind.
pub fn doctor(spec: &RigSpec, fix: bool, host: &dyn Host) -> Vec<Check> {
    let mut checks = Checks::default();
    let toolkit = Toolkit::find().map_err(|error| checks.note("tools", Outcome::Doubtful(error.into()))).ok();
    if let Some(Toolkit { ptxas, nvdisasm, .. }) = &toolkit {
        let found = [ptxas, nvdisasm].map(|tool| format!("{} {}", tool.path.display(), tool.version));
        checks.note("tools", Outcome::Good(found.join(", ")));
    }
    let launcher = if spec.simulation.is_some() {
        let describe = |open: &bench::OpenBench| {
            [describe_gpu(open.bench.launcher.device())]
                .iter()
                .chain(&open.meter_identities)
                .cloned()
                .collect::<Vec<_>>()
                .join("; ")
        };
        checks.attempt("simulator", bench::open(spec, 0, 0, host), describe).map(|open| open.bench.launcher)
    } else {
        let launcher = check_gpu(&mut checks, &spec.rig, fix, host);
        let is_busy = checks.0.iter().any(|check| matches!(check.outcome, Outcome::Faulty(Error::RigBusy { .. })));
        spec.rig.meters.iter().filter(|_| !is_busy).for_each(|meter| check_meter(&mut checks, meter));
        launcher
    };
    if let Some(missed) = what_the_meters_miss(&spec.rig) {
        checks.note("measuring point", Outcome::Doubtful(Error::PartlyMetered(missed)));
    }
    if let Some(mut launcher) = launcher {
        checks.attempt("test launch", test_launch(launcher.as_mut(), toolkit.as_ref()), String::clone);
    }
    checks.0
}

fn describe_gpu(gpu: &Device) -> String {
    format!("{}, {}, {} SMs, {}", gpu.name, gpu.arch, gpu.sm_count, gpu.uuid)
}

fn check_gpu(checks: &mut Checks, rig: &Rig, fix: bool, host: &dyn Host) -> Option<Box<dyn Launcher>> {
    let found = start_worker(host).and_then(|mut worker| Ok((worker.find(&rig.gpu)?, worker)));
    match &found {
        Ok(((_, gpu), _)) => checks.note("driver", Outcome::Good(format!("supports CUDA {}", gpu.cuda_version))),
        Err(GpuError::NoGpu | GpuError::NoSuchGpu { .. }) => checks.note("driver", Outcome::Good("loaded".into())),
        Err(error) => {
            checks.note("driver", Outcome::Faulty(error.clone().into()));
            return None;
        }
    }
    let ((ordinal, gpu), worker) = checks.attempt("GPU", found, |((_, gpu), _)| describe_gpu(gpu))?;
    // A test launch would spoil a running sweep's plateau, and its locked clock is no leftover.
    let _lock = checks.attempt("rig lock", RigLock::take(&gpu.uuid), |_| "free".into())?;
    let describe = |nvml: &NvmlTelemetry| {
        let limit = nvml.power_limit_w().map_or("unknown".into(), |limit| format!("{limit:.0} W"));
        format!("driver {}, power limit {limit}", nvml.driver_version().unwrap_or("unknown".into()))
    };
    if let Some(mut nvml) = checks.attempt("NVML", NvmlTelemetry::open(&gpu.uuid), describe) {
        let probes = probe(&mut nvml);
        checks.attempt("NVML readings", choose_sensor(rig, &probes), |(sensor, _)| {
            format!("{}; a sweep fits to {sensor}", describe_readings(&probes))
        });
        checks.note("other processes", bench::sharing(&nvml).map_or(Outcome::Good("none".into()), Outcome::Doubtful));
        let left_behind = match left_locked_mhz(&gpu.uuid) {
            None => Outcome::Good("nothing".into()),
            Some(mhz) if fix => unlock_leftover(&mut nvml, &gpu.uuid).map_or_else(Outcome::Faulty, |()| {
                Outcome::Good(format!("a clock locked to {mhz} MHz, which is now undone"))
            }),
            Some(mhz) => Outcome::Doubtful(Error::LeftLocked { mhz }),
        };
        checks.note("left behind", left_behind);
        match power_limit::owed_mw(&gpu.uuid) {
            Some(owed_mw) if fix => {
                let restored = power_limit::restore_leftover(&mut nvml, &gpu.uuid);
                checks.attempt("power limit", restored, |()| format!("restored to {} W", owed_mw / 1000));
            }
            Some(owed_mw) => checks.note("power limit", Outcome::Doubtful(Error::LeftCapped { owed_mw })),
            None => {}
        }
    }
    let launcher =
        checks.attempt("CUDA context", worker.open(ordinal, gpu), |_| "opened in a worker process".into())?;
    Some(Box::new(launcher))
}

fn describe_readings(probes: &[NvmlSample]) -> String {
    let reading = |name: &str, unit: &str, value: fn(&NvmlSample) -> Option<f64>| {
        probes.iter().find_map(value).map_or(format!("no {name}"), |value| format!("{name} {value:.0}{unit}"))
    };
    [
        reading("instant power", " W", |sample| sample.instant_w),
        reading("average power", " W", |sample| sample.average_w),
        reading("power usage", " W", |sample| sample.usage_w),
        reading("energy counter", " J", |sample| sample.energy_j),
        reading("SM clock", " MHz", |sample| sample.sm_clock_mhz.map(f64::from)),
        reading("memory clock", " MHz", |sample| sample.memory_clock_mhz.map(f64::from)),
        reading("temperature", " °C", |sample| sample.temperature_c.map(f64::from)),
        reading("throttle reasons", "", |sample| sample.throttle_reasons.map(|mask| mask as f64)),
    ]
    .join(", ")
}

fn check_meter(checks: &mut Checks, config: &MeterConfig) {
    let listen = || -> Result<String, Error> {
        let (mut meter, clock, mut samples) = (connect_meter(config)?, SystemClock::start(), Vec::new());
        while clock.now_s() < LISTEN_S + 2.0 * picojoule_meter::interval_s(config) {
            meter.poll(&clock, 0.05, &mut samples).map_err(SensorError::from)?;
        }
        let mean = Window { start_s: 0.0, end_s: clock.now_s() }.meter_mean(&samples);
        let mean = mean.ok_or(SensorError::Meter(picojoule_meter::MeterFault {
            name: config.source().name,
            error: MeterError::Stalled,
        }))?;
        let frames: f64 = samples.iter().map(|sample| f64::from(sample.frames)).sum();
        let rate = frames / samples.iter().map(|sample| sample.span_s).sum::<f64>();
        let rails = if config.rails.is_empty() { String::new() } else { format!(" on {}", config.rails.join(" + ")) };
        Ok(format!("{}; {rate:.0} readings a second; {:.1} W{rails}", meter.identity(), mean.value))
    };
    checks.attempt("meter", listen(), |heard| format!("{}: {heard}", config.port));
}

/// Takes the reference kernel down the path that a sweep takes, which finds a ptxas that the driver cannot serve.
fn test_launch(launcher: &mut dyn Launcher, toolkit: Option<&Toolkit>) -> Result<String, Error> {
    let catalogue = Catalogue::new(&[])?;
    let built = build(
        &catalogue.completed(&[], &[Role::Reference]),
        richest(launcher.device().arch),
        toolkit,
        Extras::default(),
    )?;
    let kernels = Kernels::load(launcher, built, picojoule_sweep::Loading::Tried(&[]), 0)?;
    let (reference, shape) = (kernels.reference()?, Shape::full(launcher.device()));
    let per_trip = f64::from(shape.blocks * shape.warps * picojoule_types::WARP_SIZE * reference.ops_per_iteration);
    let rate = per_trip / kernels.pilot(launcher, reference, shape, |_, _| ())? / 1e12;
    let path = if toolkit.is_some() { "from an audited cubin" } else { "through the JIT" };
    let results = if reference.trouble.is_some() { ", with other results than the interpreter's" } else { "" };
    Ok(format!("{} ran {path}, at {rate:.2} trillion a second{results}", reference.id))
}
