//! Checks each part of a rig, and goes on after a fault so that one visit finds them all.

use crate::host::start_worker;
use crate::sensors::{choose_sensor, connect_meter, probe};
use crate::settings::{self, Kind};
use crate::sieve::most_watts;
use crate::simulated::{USUAL_SEED, simulated_card};
use crate::state::RigLock;
use crate::{Bench, BenchError, Host, RigSpec, Sharing, Tally, Watch, what_the_meters_miss};
use picojoule_gpu::{GpuError, Launcher, NvmlTelemetry};
use picojoule_meter::MeterFault;
use picojoule_types::{Clock, Device, MeterConfig, NvmlSample, RailTotal, Rig, SystemClock, Window};

const LISTEN_S: f64 = 0.5;
/// Long enough to tell a frozen reading.
const WATCH_S: f64 = 2.5;

/// One part of a rig, and how it was found.
#[derive(Debug)]
pub struct Check<E = BenchError> {
    /// The part, such as `driver` or `meter`.
    pub name: &'static str,
    /// Its state.
    pub finding: Finding<E>,
}

/// The state of one part of a rig.
#[derive(Debug)]
pub enum Finding<E = BenchError> {
    /// It works, and this describes it.
    Good(String),
    /// A sweep will run, but others' power may land in its rows.
    Shared(Sharing),
    /// A sweep will run, but not on the meters, which miss this.
    PartlyMetered(&'static str),
    /// A sweep will run, but its table is worth less.
    Doubtful(E),
    /// No sweep will run.
    Faulty(E),
}

impl Check {
    /// The same check, with a wider type of error.
    pub fn widen<E: From<BenchError>>(self) -> Check<E> {
        let finding = match self.finding {
            Finding::Good(detail) => Finding::Good(detail),
            Finding::Shared(why) => Finding::Shared(why),
            Finding::PartlyMetered(missed) => Finding::PartlyMetered(missed),
            Finding::Doubtful(error) => Finding::Doubtful(error.into()),
            Finding::Faulty(error) => Finding::Faulty(error.into()),
        };
        Check { name: self.name, finding }
    }
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn note(&mut self, name: &'static str, finding: Finding) {
        self.0.push(Check { name, finding });
    }

    fn good(&mut self, name: &'static str, detail: impl Into<String>) {
        self.note(name, Finding::Good(detail.into()));
    }

    /// Notes a failure, and passes a success on.
    fn require<T>(&mut self, name: &'static str, result: Result<T, impl Into<BenchError>>) -> Option<T> {
        result.map_err(|error| self.note(name, Finding::Faulty(error.into()))).ok()
    }
}

/// The checks, and the GPU if it opened. Changes nothing, unless it may `fix` what a killed run left behind.
pub fn check_rig(spec: &RigSpec, fix: bool, host: &dyn Host) -> (Vec<Check>, Option<Box<dyn Launcher>>) {
    let mut checks = Checks::default();
    let launcher = match spec.simulation {
        Some(_) => check_simulator(&mut checks, spec, host),
        None => check_hardware(&mut checks, &spec.rig, fix, host),
    };
    if !checks.0.iter().any(|check| matches!(check.finding, Finding::Faulty(_))) {
        check_sensors(&mut checks, spec, host);
    }
    if let Some(missed) = what_the_meters_miss(&spec.rig) {
        checks.note("measuring point", Finding::PartlyMetered(missed));
    }
    (checks.0, launcher)
}

/// Watches every source as `measure` does. A counter at fault spoils no sweep, which goes by the power readings.
fn check_sensors(checks: &mut Checks, spec: &RigSpec, host: &dyn Host) {
    let mut host = Quiet(host);
    let Some(mut watch) = checks.require("sensors", Watch::open(spec, true, &mut host)) else { return };
    let end_s = watch.begin(&mut host) + WATCH_S;
    watch.clock.sleep_s(WATCH_S);
    let totals = watch.finish(end_s, &mut host);
    let faults = watch.sensor_faults();
    if faults.is_empty() {
        let means = totals.iter().filter_map(|total| Some(format!("{} {:.1} W", total.name, total.mean_w?)));
        checks.good("sensors", means.collect::<Vec<_>>().join(", "));
    }
    for total in totals.iter().filter(|total| !total.rails.is_empty()) {
        let describe = |rail: &RailTotal| {
            format!("{} {:.1} W{}", rail.name, rail.mean_w, if rail.counted { "" } else { " (not counted)" })
        };
        checks.good("rails", total.rails.iter().map(describe).collect::<Vec<_>>().join(", "));
    }
    let mut said = Vec::new();
    for (name, fault) in faults {
        if !said.contains(&fault) {
            let error = fault.clone().into();
            checks.note(
                "sensors",
                if name == Tally::COUNTER { Finding::Doubtful(error) } else { Finding::Faulty(error) },
            );
            said.push(fault);
        }
    }
}

/// Starts workers as its host does, and shows nothing.
struct Quiet<'a>(&'a dyn Host);

impl Host for Quiet<'_> {
    fn worker_command(&self) -> std::io::Result<std::process::Command> {
        self.0.worker_command()
    }
}

fn check_simulator(checks: &mut Checks, spec: &RigSpec, host: &dyn Host) -> Option<Box<dyn Launcher>> {
    let bench = checks.require("simulator", Bench::open(spec, USUAL_SEED, 0, host))?;
    let mut parts = vec![describe_gpu(bench.device())];
    parts.extend(bench.meter_identities);
    checks.good("simulator", parts.join("; "));
    if let Some(why) = simulated_card(spec, USUAL_SEED).ok().flatten().as_ref().and_then(Sharing::simulated) {
        checks.note("other processes", Finding::Shared(why));
    }
    Some(bench.launcher)
}

fn check_hardware(checks: &mut Checks, rig: &Rig, fix: bool, host: &dyn Host) -> Option<Box<dyn Launcher>> {
    let launcher = check_gpu(checks, rig, fix, host);
    // A running sweep has the meters too.
    if checks.0.iter().any(|check| matches!(check.finding, Finding::Faulty(BenchError::RigBusy { .. }))) {
        return launcher;
    }
    for meter in &rig.meters {
        if let Some(heard) = checks.require("meter", listen(meter)) {
            checks.good("meter", format!("{}: {heard}", meter.port));
        }
    }
    launcher
}

fn describe_gpu(gpu: &Device) -> String {
    format!("{}, {}, {} SMs, {}", gpu.name, gpu.arch, gpu.sm_count, gpu.uuid)
}

fn check_gpu(checks: &mut Checks, rig: &Rig, fix: bool, host: &dyn Host) -> Option<Box<dyn Launcher>> {
    let found = start_worker(host).and_then(|mut worker| Ok((worker.find(&rig.gpu)?, worker)));
    match &found {
        Ok(((_, gpu), _)) => checks.good("driver", format!("supports CUDA {}", gpu.cuda_version)),
        Err(GpuError::NoGpu | GpuError::NoSuchGpu { .. }) => checks.good("driver", "loaded"),
        Err(error) => return checks.require("driver", Err(error.clone())),
    }
    let ((ordinal, gpu), worker) = checks.require("GPU", found)?;
    checks.good("GPU", describe_gpu(&gpu));
    // A test launch would spoil a running sweep's plateau, and its locked clock is no leftover.
    let _lock = checks.require("rig lock", RigLock::take(&gpu.uuid))?;
    checks.good("rig lock", "free");
    if let Some(mut nvml) = checks.require("NVML", NvmlTelemetry::open(&gpu.uuid)) {
        check_nvml(checks, &mut nvml, rig);
        check_leftovers(checks, &mut nvml, &gpu.uuid, fix);
    }
    let launcher = checks.require("CUDA context", worker.open(ordinal, gpu))?;
    checks.good("CUDA context", "opened in a worker process");
    Some(Box::new(launcher))
}

fn check_nvml(checks: &mut Checks, nvml: &mut NvmlTelemetry, rig: &Rig) {
    let driver = nvml.driver_version().unwrap_or("unknown".into());
    let limit = nvml.power_limit_w().map_or("unknown".into(), |limit| format!("{limit:.0} W"));
    checks.good("NVML", format!("driver {driver}, power limit {limit}"));
    let probes = probe(nvml);
    if let Some(sensor) =
        checks.require("NVML readings", choose_sensor(rig, &probes, most_watts(nvml.highest_limit_w())))
    {
        checks.good("NVML readings", format!("{}; a sweep fits to {sensor}", describe_readings(&probes)));
    }
    checks.note("other processes", Sharing::of(nvml).map_or(Finding::Good("none".into()), Finding::Shared));
}

fn check_leftovers(checks: &mut Checks, nvml: &mut NvmlTelemetry, uuid: &str, fix: bool) {
    match settings::left_behind(uuid, Kind::Clock) {
        None => checks.good("left behind", "nothing"),
        Some(mhz) if !fix => checks.note("left behind", Finding::Doubtful(BenchError::LeftLocked { mhz })),
        Some(mhz) => {
            if checks.require("left behind", settings::undo(nvml, uuid, Kind::Clock)).is_some() {
                checks.good("left behind", format!("a clock locked to {mhz} MHz, which is now undone"));
            }
        }
    }
    let Some(owed_mw) = settings::left_behind(uuid, Kind::Limit) else { return };
    if !fix {
        checks.note("power limit", Finding::Doubtful(BenchError::LeftCapped { owed_mw }));
    } else if checks.require("power limit", settings::undo(nvml, uuid, Kind::Limit)).is_some() {
        checks.good("power limit", format!("restored to {} W", owed_mw / 1000));
    }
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

fn listen(config: &MeterConfig) -> Result<String, MeterFault> {
    let mut meter = connect_meter(config)?;
    let clock = SystemClock::start();
    let mut samples = Vec::new();
    while clock.now_s() < LISTEN_S + 2.0 * picojoule_meter::interval_s(config) {
        meter.poll(&clock, 0.05, &mut samples)?;
    }
    let mean = Window { start_s: 0.0, end_s: clock.now_s() }.meter_mean(&samples);
    let mean = mean.ok_or(MeterFault { name: config.source().name, error: meter.why_no_readings() })?;
    let frames: f64 = samples.iter().map(|sample| f64::from(sample.frames)).sum();
    let rate = frames / samples.iter().map(|sample| sample.span_s).sum::<f64>();
    let rails = if config.rails.is_empty() { String::new() } else { format!(" on {}", config.rails.join(" + ")) };
    Ok(format!("{}; {rate:.0} readings a second; {:.1} W{rails}", meter.identity(), mean.value))
}
