//! The energy that the rig draws while any program runs.

use crate::rig::what_the_meters_miss;
use crate::watch::Watch;
use crate::{Error, Host, RigSpec, calibration};
use picojoule_bench::Tally;
use picojoule_fit::mean_of_repeats;
use picojoule_types::{Calibration, MeasuringPoint, NvmlPower, Origin, Rig, Sensor, SourceTotal};
use serde::Serialize;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

/// Reads the energy counter about as often as it advances.
const SLOWEST_POLL_MS: u32 = 20;
/// Added to the pause in turn, so that repeats meet NVML's updates at different phases.
const STAGGER_S: f64 = 0.0618;
/// What Yang, Adamek and Armour advise for NVML.
const SHORTEST_FOR_NVML_S: f64 = 5.0;
const LEAST_READINGS: f64 = 20.0;
/// A run with more of it in gaps than this has no energy.
const LEAST_COVERAGE: f64 = 0.9;

#[derive(Clone, Debug)]
pub struct Request {
    pub with_gpu: bool,
    pub repeats: u32,
    pub pause_s: f64,
    pub calibration: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub origin: Origin,
    /// A last run that did not finish is in no figure, unless it is the only one.
    pub counted_runs: usize,
    /// The mean over the runs.
    pub time_s: f64,
    pub runs: Vec<Execution>,
    pub sources: Vec<Energy>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub fault: Option<Error>,
}

#[derive(Debug, Serialize)]
pub struct Execution {
    pub time_s: f64,
    /// `None` when a signal ended it.
    pub exit_status: Option<i32>,
}

#[derive(Debug, Serialize)]
pub struct Energy {
    pub name: String,
    pub point: MeasuringPoint,
    pub mean_w: Option<f64>,
    /// The mean over the runs, idle power included.
    pub energy_j: Option<f64>,
    /// From the scatter between runs, without the sensor's gain error.
    pub interval_j: Option<[f64; 2]>,
    pub runs_j: Vec<Option<f64>>,
    pub gaps: u64,
    pub calibrated: bool,
}

fn run_once(
    watch: &mut Watch,
    command: &mut Command,
    host: &mut dyn Host,
) -> Result<(Execution, Vec<SourceTotal>), Error> {
    let program = command.get_program().display().to_string();
    let failed = |source| Error::Command { program: program.clone(), source };
    let start_s = watch.begin(host);
    let mut child = command.spawn().map_err(failed)?;
    let mut interrupted_s = None;
    let status: ExitStatus = loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            break status;
        }
        let now_s = watch.clock.now_s();
        // Ctrl-C reaches the program too, and it gets a moment to tidy up.
        if host.is_interrupted() && now_s - *interrupted_s.get_or_insert(now_s) > 2.0 {
            child.kill().map_err(failed)?;
        }
        watch.collect(f64::INFINITY, host);
        // Times the end to a thousandth of the run, with few wake-ups for a wall meter to see.
        watch.clock.sleep_s(((now_s - start_s) / 1000.0).clamp(0.001, 0.05));
    };
    let end_s = watch.clock.now_s();
    Ok((Execution { time_s: end_s - start_s, exit_status: status.code() }, watch.finish(end_s, host)))
}

/// The counter counts what the quickest reading reads.
fn nvml_sensor(name: &str) -> Option<Sensor> {
    let named = NvmlPower::ALL.map(Sensor::from).into_iter().find(|sensor| sensor.to_string() == name);
    named.or((name == Tally::COUNTER).then_some(Sensor::NvmlInstant))
}

fn shortest_run_s(name: &str, rig: &Rig) -> f64 {
    let meter = rig.meters.iter().find(|meter| meter.source().name == name);
    let nvml = nvml_sensor(name).map(|sensor| SHORTEST_FOR_NVML_S.max(LEAST_READINGS / 2.0 * sensor.memory_s()));
    nvml.or(meter.map(|meter| LEAST_READINGS * picojoule_meter::interval_s(meter).max(0.01))).unwrap_or(0.0)
}

fn energy(totals: &[&SourceTotal], runs: &[Execution], calibration: Option<&Calibration>) -> Option<Energy> {
    let SourceTotal { name, point, .. } = totals.first()?;
    let correction = calibration.zip(nvml_sensor(name)).and_then(|(calibration, sensor)| calibration.of(sensor));
    let run_j = |(total, run): (&&SourceTotal, &Execution)| {
        let read_w = total.mean_w.filter(|_| total.covered_s >= LEAST_COVERAGE * run.time_s)?;
        Some(correction.map_or(read_w, |reading| reading.board_w(read_w)) * run.time_s)
    };
    let runs_j: Vec<Option<f64>> = totals.iter().zip(runs).map(run_j).collect();
    let mean = runs_j.iter().copied().collect::<Option<Vec<f64>>>().and_then(|all| mean_of_repeats(&all));
    Some(Energy {
        name: name.clone(),
        point: *point,
        mean_w: mean.map(|(joules, _)| joules / mean_time_s(runs)),
        energy_j: mean.map(|(joules, _)| joules),
        interval_j: mean.and_then(|(_, interval)| interval),
        runs_j,
        gaps: totals.iter().map(|total| total.gaps).sum(),
        calibrated: correction.is_some(),
    })
}

fn mean_time_s(runs: &[Execution]) -> f64 {
    runs.iter().map(|run| run.time_s).sum::<f64>() / runs.len() as f64
}

fn doubts(source: &Energy, time_s: f64, rig: &Rig) -> impl Iterator<Item = String> {
    let (Energy { name, gaps, .. }, shortest_s) = (source, shortest_run_s(&source.name, rig));
    let too_short = (time_s < shortest_s).then(|| {
        format!("A run of {time_s:.2} s is too short for {name}, which needs {shortest_s} s. Repeat the work inside the program.")
    });
    let gappy = (*gaps > 0).then(|| match source.energy_j {
        Some(_) => format!("{name} has {gaps} gap(s), under a tenth of any run, for which its mean stands in."),
        None => format!("{name} has gaps over more than a tenth of a run, so its energy is not known."),
    });
    too_short.into_iter().chain(gappy)
}

/// Stops repeating once the program fails, a source dies or the user interrupts.
pub fn measure(spec: &RigSpec, command: &mut Command, request: &Request, host: &mut dyn Host) -> Result<Report, Error> {
    let mut spec = spec.clone();
    spec.rig.nvml_poll_ms = spec.rig.nvml_poll_ms.min(SLOWEST_POLL_MS);
    let mut watch = Watch::open(&spec, request.with_gpu, host)?;
    let calibration = request
        .calibration
        .as_deref()
        .zip(watch.gpu.as_ref())
        .map(|(path, gpu)| calibration::load(path, gpu))
        .transpose()?;
    let (mut runs, mut totals) = (Vec::new(), Vec::new());
    for repeat in 1..=request.repeats.max(1) {
        let (run, total) = run_once(&mut watch, command, host)?;
        let goes_on = repeat < request.repeats && run.exit_status == Some(0) && watch.faults.is_empty();
        let is_whole = run.exit_status == Some(0) && !host.is_interrupted();
        totals.extend((is_whole || runs.is_empty()).then_some(total));
        runs.push(run);
        let pause_ends_s = watch.clock.now_s() + request.pause_s + (f64::from(repeat) * STAGGER_S) % 0.1;
        while goes_on && watch.clock.now_s() < pause_ends_s && !host.is_interrupted() {
            watch.clock.sleep_s((pause_ends_s - watch.clock.now_s()).clamp(0.001, 0.1));
        }
        if !goes_on || host.is_interrupted() {
            break;
        }
    }

    let counted = &runs[..totals.len()];
    let of_source = |at: usize| {
        energy(&totals.iter().filter_map(|run| run.get(at)).collect::<Vec<_>>(), counted, calibration.as_ref())
    };
    let (sources, time_s): (Vec<Energy>, _) = ((0..).map_while(of_source).collect(), mean_time_s(counted));
    let mut warnings: Vec<String> = sources.iter().flat_map(|source| doubts(source, time_s, &spec.rig)).collect();
    warnings.extend(what_the_meters_miss(&spec.rig).map(String::from));
    warnings.extend((counted.len() < runs.len()).then(|| "The last run did not finish, and is left out.".into()));
    let lacks_offset = calibration.is_some_and(|it| it.readings.iter().any(|reading| reading.offset_w.is_none()));
    warnings.extend(
        lacks_offset.then(|| "The calibration has a gain alone, so NVML's offset remains in the energy.".into()),
    );
    Ok(Report {
        origin: watch.origin(),
        counted_runs: totals.len(),
        time_s,
        runs,
        sources,
        warnings,
        fault: watch.faults.pop().map(Error::from),
    })
}
