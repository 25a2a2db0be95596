//! The energy that the rig draws while any program runs.

use crate::{
    BenchError, BenchWarning, Host, RigSpec, SensorError, SensorFault, Tally, Watch, best_source, what_the_meters_miss,
};
use picojoule_stats::{mean, mean_half_width};
use picojoule_types::{
    Calibration, Device, GpuLabel, MeasuringPoint, NvmlPower, Origin, Rig, Sensor, SourceTotal, Warnings,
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
    /// The one card that was read. `None` where only meters were.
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
    /// NVML's readings, then the meters.
    pub sources: Vec<Energy>,
    /// Why a figure may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// A source that died on the way.
    #[serde(skip)]
    pub fault: Option<SensorError>,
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
    watch: &mut Watch,
    command: &mut Command,
    host: &mut dyn Host,
) -> Result<(Execution, Vec<SourceTotal>), BenchError> {
    let program = command.get_program().display().to_string();
    let failed = |source| BenchError::CannotStartProgram { program: program.clone(), source };
    let start_s = watch.begin(host);
    let mut child = command.spawn().map_err(failed)?;
    let mut interrupted_s = None;
    let mut looked_s = start_s;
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
        if now_s - looked_s > STRANGERS_S {
            looked_s = now_s;
            watch.look_for_strangers();
        }
        // Times the end to a thousandth of the run, with few wake-ups for a wall meter to see.
        watch.clock.sleep_s(((now_s - start_s) / 1000.0).clamp(0.001, 0.05));
    };
    let end_s = watch.clock.now_s();
    let time_s = end_s - start_s;
    let mut totals = watch.finish(end_s, host);
    for total in totals.iter_mut().filter(|total| total.reason.is_none() && !total.covers(time_s)) {
        total.spoil(SensorFault::Gaps.into());
    }
    Ok((Execution { time_s, exit_status: status.code() }, totals))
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
        let read_w = total.mean_w?;
        Some(correction.map_or(read_w, |reading| reading.board_w(read_w)) * run.time_s)
    };
    let runs_j: Vec<Option<f64>> = totals.iter().zip(runs).map(run_j).collect();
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
        calibrated: correction.is_some(),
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

fn pause(watch: &Watch, duration_s: f64, host: &dyn Host) {
    let end_s = watch.clock.now_s() + duration_s;
    while watch.clock.now_s() < end_s && !host.is_interrupted() {
        watch.clock.sleep_s((end_s - watch.clock.now_s()).clamp(0.001, 0.1));
    }
}

/// A rig's sensors, ready to take the energy of programs.
pub struct Stopwatch {
    /// Its sources.
    pub watch: Watch,
    rig: Rig,
}

impl Stopwatch {
    /// As [`Watch::open`].
    pub fn open(spec: &RigSpec, with_gpu: bool, host: &mut dyn Host) -> Result<Self, BenchError> {
        Ok(Self { watch: Watch::open(spec, with_gpu, host)?, rig: spec.rig.clone() })
    }

    /// Stops repeating once the program fails, a source dies or the user interrupts.
    pub fn measure(
        mut self,
        command: &mut Command,
        repeats: Repeats,
        calibration: Option<&Calibration>,
        host: &mut dyn Host,
    ) -> Result<Report, BenchError> {
        let mut runs = Vec::new();
        let mut totals = Vec::new();
        for repeat in 1..=repeats.count.max(1) {
            let (run, total) = run_once(&mut self.watch, command, host)?;
            let is_whole = run.exit_status == Some(0) && !host.is_interrupted();
            if is_whole || runs.is_empty() {
                totals.push(total);
            }
            runs.push(run);
            if !is_whole || repeat >= repeats.count || !self.watch.faults.is_empty() {
                break;
            }
            pause(&self.watch, repeats.pause_s + (f64::from(repeat) * STAGGER_S) % 0.1, host);
            if host.is_interrupted() {
                break;
            }
        }

        let counted = &runs[..totals.len()];
        let mut sources = Vec::new();
        // Each source as it was in a run that spoiled it, or else in the last.
        let mut worst = Vec::new();
        for source in 0..totals.first().map_or(0, Vec::len) {
            let own: Vec<&SourceTotal> = totals.iter().filter_map(|run| run.get(source)).collect();
            sources.extend(energy(&own, counted, calibration));
            worst.extend(own.iter().max_by_key(|total| total.reason.is_some()).map(|total| (*total).clone()));
        }
        let time_s = mean_time_s(counted);
        let mut warnings = warnings(&sources, time_s, &self.rig);
        warnings.add_all(self.watch.warnings(&worst));
        if counted.len() < runs.len() {
            warnings.add(BenchWarning::UnfinishedRun);
        }
        if calibration.is_some_and(|all| all.readings.iter().any(|reading| reading.offset_w.is_none())) {
            warnings.add(BenchWarning::OffsetUncalibrated);
        }
        let origin = self.watch.origin();
        Ok(Report {
            origin,
            gpu: self.watch.gpu.as_ref().map(Device::label),
            best: best_source(&worst),
            counted_runs: totals.len(),
            time_s,
            runs,
            sources,
            warnings,
            fault: self.watch.faults.pop(),
        })
    }
}
