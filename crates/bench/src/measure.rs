//! The energy that the rig draws while any program runs.

use crate::{
    BenchError, BenchWarning, Host, SensorError, SensorFault, Tally, Totals, Watches, best_source, what_the_meters_miss,
};
use picojoule_stats::{mean, mean_half_width};
use picojoule_types::{
    CalibratedReading, Calibration, Device, GpuLabel, MeasuringPoint, NvmlPower, Origin, Rig, Sensor, SourceTotal,
    Warnings,
};
use serde::Serialize;
use std::process::{Command, ExitStatus};

/// How often the card is asked who is using it.
const STRANGERS_S: f64 = 1.0;
/// Added to the pause in turn, so that repeats meet NVML's updates at different phases.
const STAGGER_S: f64 = 0.0618;
/// What Yang, Adamek and Armour advise for NVML.
const SHORTEST_FOR_NVML_S: f64 = 5.0;
const LEAST_READINGS: f64 = 20.0;

/// How often to run a program.
#[derive(Clone, Copy, Debug)]
pub struct Repeats {
    /// Two or more give an interval.
    pub count: u32,
    /// The rest between two runs.
    pub pause_s: f64,
}

/// What each source measured while a program ran.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Measured or simulated.
    pub origin: Origin,
    /// The one card that was read. `None` where only meters were, or several cards.
    pub gpu: Option<GpuLabel>,
    /// The name of the source to go by. `None` if none has a figure.
    #[serde(rename = "use")]
    pub best: Option<String>,
    /// A last run that did not finish is in no figure, unless it is the only one.
    pub counted_runs: usize,
    /// The mean over the runs.
    pub time_s: f64,
    /// Every run that was started.
    pub runs: Vec<Execution>,
    /// NVML's readings and the meters. For several cards, their sums and the wall meters.
    pub sources: Vec<Energy>,
    /// Each of several cards on its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<CardEnergy>,
    /// Why a figure may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// A source that died on the way.
    #[serde(skip)]
    pub fault: Option<SensorError>,
}

/// What one card of a box drew.
#[derive(Debug, Serialize)]
pub struct CardEnergy {
    /// CUDA's ordinal.
    pub index: u32,
    /// Its model and UUID.
    pub gpu: Option<GpuLabel>,
    /// The name of the source that is in the sum of all cards.
    #[serde(rename = "use")]
    pub best: Option<String>,
    /// Its own.
    pub sources: Vec<Energy>,
}

/// One run of the program.
#[derive(Debug, Serialize)]
pub struct Execution {
    /// From its start to its end.
    pub time_s: f64,
    /// `None` when a signal ended it.
    pub exit_status: Option<i32>,
}

/// One source's figures. They are `None` if its readings cannot be believed, or miss over a tenth of a run.
#[derive(Debug, Serialize)]
pub struct Energy {
    /// An NVML reading, or a meter's kind and port.
    pub name: String,
    /// What it sees.
    pub point: MeasuringPoint,
    /// The mean energy over the mean time.
    pub mean_w: Option<f64>,
    /// The mean over the runs, idle power included.
    pub energy_j: Option<f64>,
    /// From the scatter between runs, without the sensor's gain error.
    pub interval_j: Option<[f64; 2]>,
    /// Each counted run's.
    pub runs_j: Vec<Option<f64>>,
    /// How often it fell silent.
    pub gaps: u64,
    /// A calibration has corrected it.
    pub calibrated: bool,
    /// Why it has no figures.
    pub reason: Option<String>,
    /// Others' work may be in them.
    pub shared: bool,
}

fn run_once(
    watches: &mut Watches,
    command: &mut Command,
    host: &mut dyn Host,
) -> Result<(Execution, Totals), BenchError> {
    let program = command.get_program().display().to_string();
    let failed = |source| BenchError::CannotStartProgram { program: program.clone(), source };
    watches.begin(host);
    let mut child = command.spawn().map_err(failed)?;
    let mut interrupted_s = None;
    let mut looked_s = 0.0;
    let status: ExitStatus = loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            break status;
        }
        let now_s = watches.elapsed_s();
        // Ctrl-C reaches the program too, and it gets a moment to tidy up.
        if host.is_interrupted() && now_s - *interrupted_s.get_or_insert(now_s) > 2.0 {
            child.kill().map_err(failed)?;
        }
        watches.collect(f64::INFINITY, host);
        if now_s - looked_s > STRANGERS_S {
            looked_s = now_s;
            watches.look_for_strangers();
        }
        // Times the end to a thousandth of the run, with few wake-ups for a wall meter to see.
        watches.sleep_s((now_s / 1000.0).clamp(0.001, 0.05));
    };
    let time_s = watches.elapsed_s();
    let mut totals = watches.finish(time_s, host);
    for total in totals.parts.iter_mut().flatten().filter(|total| total.reason.is_none() && !total.covers(time_s)) {
        total.spoil(SensorFault::Gaps.into());
    }
    Ok((Execution { time_s, exit_status: status.code() }, totals))
}

/// The counter counts what the quickest reading reads.
fn nvml_sensor(name: &str) -> Option<Sensor> {
    let named = NvmlPower::ALL.map(Sensor::from).into_iter().find(|sensor| sensor.to_string() == name);
    named.or((name == Tally::COUNTER).then_some(Sensor::NvmlInstant))
}

pub(crate) fn shortest_run_s(name: &str, rig: &Rig) -> f64 {
    let meter = rig.meters.iter().find(|meter| meter.source().name == name);
    let nvml = nvml_sensor(name).map(|sensor| SHORTEST_FOR_NVML_S.max(LEAST_READINGS / 2.0 * sensor.memory_s()));
    nvml.or(meter.map(|meter| LEAST_READINGS * picojoule_meter::interval_s(meter).max(0.01))).unwrap_or(0.0)
}

/// What corrects this source, if it is one of NVML's readings.
fn correction<'c>(name: &str, calibration: Option<&'c Calibration>) -> Option<&'c CalibratedReading> {
    calibration?.of(nvml_sensor(name)?)
}

/// Corrects the figures of NVML's readings.
pub fn calibrate(totals: &mut [SourceTotal], calibration: Option<&Calibration>) {
    for total in totals {
        let Some(reading) = correction(&total.name, calibration) else { continue };
        total.mean_w = total.mean_w.map(|read_w| reading.board_w(read_w));
        total.energy_j = total.mean_w.map(|board_w| board_w * total.covered_s);
    }
}

/// Of one source, from its total in each run.
fn energy(totals: &[&SourceTotal], runs: &[Execution]) -> Option<Energy> {
    let SourceTotal { name, point, .. } = totals.first()?;
    let runs_j: Vec<Option<f64>> =
        totals.iter().zip(runs).map(|(total, run)| Some(total.mean_w? * run.time_s)).collect();
    let all_j: Vec<f64> = runs_j.iter().copied().collect::<Option<_>>().unwrap_or_default();
    let energy_j = mean(all_j.iter().copied());
    Some(Energy {
        name: name.clone(),
        point: *point,
        mean_w: energy_j.map(|joules| joules / mean_time_s(runs)),
        energy_j,
        interval_j: energy_j
            .zip(mean_half_width(all_j.iter().copied()))
            .map(|(joules, half)| [joules - half, joules + half]),
        runs_j,
        gaps: totals.iter().map(|total| total.gaps).sum(),
        calibrated: false,
        reason: totals.iter().find_map(|total| Some(total.reason.as_ref()?.text.clone())),
        shared: totals.iter().any(|total| total.shared),
    })
}

fn mean_time_s(runs: &[Execution]) -> f64 {
    runs.iter().map(|run| run.time_s).sum::<f64>() / runs.len() as f64
}

fn warnings(sources: &[Energy], time_s: f64, rig: &Rig) -> Warnings {
    let mut warnings = Warnings::default();
    for Energy { name, gaps, energy_j, .. } in sources {
        let shortest_s = shortest_run_s(name, rig);
        if time_s < shortest_s {
            warnings.add(BenchWarning::RunTooShort { name: name.clone(), time_s, shortest_s });
        }
        if *gaps > 0 && energy_j.is_some() {
            warnings.add(BenchWarning::ShortGaps { name: name.clone(), gaps: *gaps });
        }
    }
    warnings.add_all(what_the_meters_miss(rig).map(BenchWarning::PartlyMetered));
    warnings
}

fn pause(watches: &Watches, duration_s: f64, host: &dyn Host) {
    let end_s = watches.elapsed_s() + duration_s;
    while watches.elapsed_s() < end_s && !host.is_interrupted() {
        watches.sleep_s((end_s - watches.elapsed_s()).clamp(0.001, 0.1));
    }
}

/// Some sources over all counted runs.
struct Summary {
    sources: Vec<Energy>,
    /// Each source as it was in a run that spoiled it, or else in the last.
    worst: Vec<SourceTotal>,
}

impl Summary {
    fn of(totals: &[Vec<SourceTotal>], runs: &[Execution]) -> Self {
        let mut summary = Self { sources: Vec::new(), worst: Vec::new() };
        for source in 0..totals.first().map_or(0, Vec::len) {
            let own: Vec<&SourceTotal> = totals.iter().filter_map(|run| run.get(source)).collect();
            summary.sources.extend(energy(&own, runs));
            summary.worst.extend(own.iter().max_by_key(|total| total.reason.is_some()).map(|total| (*total).clone()));
        }
        summary
    }
}

/// Runs `command`, and stops repeating once it fails, a source dies or the user interrupts.
///
/// `calibrations` are in the order of the watches.
pub fn measure(
    mut watches: Watches,
    command: &mut Command,
    repeats: Repeats,
    calibrations: &[Option<Calibration>],
    host: &mut dyn Host,
) -> Result<Report, BenchError> {
    watches.mind_other_cards(host)?;
    let mut runs = Vec::new();
    let mut totals = Vec::new();
    for repeat in 1..=repeats.count.max(1) {
        let (run, mut total) = run_once(&mut watches, command, host)?;
        for (part, calibration) in total.parts.iter_mut().zip(calibrations) {
            calibrate(part, calibration.as_ref());
        }
        let is_whole = run.exit_status == Some(0) && !host.is_interrupted();
        if is_whole || runs.is_empty() {
            totals.push(total);
        }
        runs.push(run);
        if !is_whole || repeat >= repeats.count || watches.has_fault() {
            break;
        }
        pause(&watches, repeats.pause_s + (f64::from(repeat) * STAGGER_S) % 0.1, host);
        if host.is_interrupted() {
            break;
        }
    }
    Ok(Report { fault: watches.take_fault(), ..report(&watches, runs, &totals, calibrations) })
}

pub(crate) fn report(
    watches: &Watches,
    runs: Vec<Execution>,
    totals: &[Totals],
    calibrations: &[Option<Calibration>],
) -> Report {
    let counted = &runs[..totals.len()];
    let time_s = mean_time_s(counted);
    let mut whole = Summary::of(&totals.iter().map(|run| watches.whole(run)).collect::<Vec<_>>(), counted);
    let mut cards = Vec::new();
    let mut of_parts = Vec::new();
    for (at, (part, calibration)) in watches.parts.iter().zip(calibrations).enumerate() {
        let mut own = Summary::of(&totals.iter().map(|run| run.parts[at].clone()).collect::<Vec<_>>(), counted);
        for source in own.sources.iter_mut().chain(&mut whole.sources) {
            source.calibrated |= correction(&source.name, calibration.as_ref()).is_some();
        }
        let mut warnings = warnings(&own.sources, time_s, &part.watch.rig);
        warnings.add_all(part.watch.warnings(&own.worst));
        if calibration.iter().flat_map(|all| &all.readings).any(|reading| reading.offset_w.is_none()) {
            warnings.add(BenchWarning::OffsetUncalibrated);
        }
        of_parts.push(warnings);
        if let Some(index) = part.index {
            let gpu = part.watch.gpu.as_ref().map(Device::label);
            cards.push(CardEnergy { index, gpu, best: best_source(&own.worst), sources: own.sources });
        }
    }
    let mut warnings = watches.gather(of_parts);
    if counted.len() < runs.len() {
        warnings.add(BenchWarning::UnfinishedRun);
    }
    Report {
        origin: watches.origin(),
        gpu: watches.first().gpu.as_ref().filter(|_| !watches.is_box()).map(Device::label),
        best: watches.best(&whole.worst),
        counted_runs: totals.len(),
        time_s,
        runs,
        sources: whole.sources,
        cards,
        warnings,
        fault: None,
    }
}
