//! Tests of the sensor and of the method itself, which `scripts/gpu-check` runs on a new box.

mod levels;

pub use levels::{launch_levels, levels};
pub use picojoule_fit::findings::{Answer, Finding};

use crate::agree::live::nvml_alone;
use crate::catalogue::{Catalogue, Entry};
use crate::recording::Recording;
use crate::sweep::{Request, sweep_entries};
use crate::{Error, Experiment, Host, Setup, tables};
use picojoule_agree::compare;
use picojoule_fit::findings;
use picojoule_microbench::Extras;
use picojoule_store::{read_details, read_run, write_json};
use picojoule_sweep::Loading;
use picojoule_types::{Origin, Profile, Purpose, Role, Run, Sensor, spoiling_reasons};
use serde::Serialize;
use std::path::{Path, PathBuf};

/// Fast enough to see each of NVML's updates.
const RECORDING_POLL_MS: u32 = 10;
const COUNTER_TOLERANCE: f64 = 0.05;
/// Over less, the counter's own steps blur its ratio to the power readings.
const LEAST_COUNTER_S: f64 = 8.0;
const TWO_COMPANIONS: [&str; 2] = ["popc.b32", "popc.b32-beside-mad"];

#[derive(Debug, Serialize)]
pub struct Report {
    pub origin: Origin,
    pub run: PathBuf,
    /// What the method assumes, as a question.
    pub question: &'static str,
    pub verdict: Answer,
    pub findings: Vec<Finding>,
    pub plateaus: Vec<Reading>,
}

/// One steady plateau.
#[derive(Debug, Serialize)]
pub struct Reading {
    pub benchmark: String,
    pub blocks: u32,
    pub warps_per_block: u32,
    pub power_w: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub throttled_by: Vec<&'static str>,
}

fn named<'a>(catalogue: &'a Catalogue, ids: &[&str]) -> Vec<&'a Entry> {
    catalogue.entries().iter().filter(|entry| ids.contains(&entry.id.as_str())).collect()
}

pub fn record(setup: &Setup, experiment: Experiment, short: bool, host: &mut dyn Host) -> Result<Report, Error> {
    let (folder, run) = record_run(setup, experiment, short, host)?;
    let details = read_details(&folder)?;
    let (question, mut found) = match experiment {
        Experiment::Nvml => ("Does NVML give what a sweep needs?", findings::nvml(&run, &details)),
        Experiment::Loops => ("Does every loop run, and compute what it should?", findings::loops(&run, &details)),
        Experiment::Holds => ("Does a brief plateau read what a long one does?", findings::holds(&run, &details)),
        Experiment::SquareWaves => ("Is the instant power a short mean?", findings::square_waves(&run)),
        Experiment::RateLadder => ("Is power a straight line in the issue rate?", findings::rate_ladder(&run)),
        Experiment::SmLadder => ("Does each block add an SM, and as many watts?", findings::sm_ladder(&run, &details)),
        Experiment::Floors => ("Is the floor the same, whichever kernel holds it?", findings::floors(&run)),
        Experiment::HeatStep => ("Does power follow the reported temperature?", findings::heat_step(&run)),
        Experiment::Steps | Experiment::Agreement { .. } => ("Is NVML quick, and true to its counter?", steps(&run)),
    };
    if experiment != Experiment::Loops {
        found.extend(findings::troubles(&details).into_iter().filter(|finding| finding.value > Some(0.0)));
    }
    if experiment == Experiment::Holds {
        tables::fit(&folder, None)?;
    }
    report(&folder, &run, question, found)
}

fn steps(run: &Run) -> Vec<Finding> {
    let readings = compare(&nvml_alone(run)).map(|agreement| agreement.readings).unwrap_or_default();
    let period_ms = readings.first().and_then(|reading| Some(reading.update_period_ms.as_ref().ok()?.value));
    let is_long = picojoule_types::Plateau::device_time_s(&run.plateaus) >= LEAST_COUNTER_S;
    let ratio = readings.iter().find_map(|reading| reading.over_integrated_power).filter(|_| is_long);
    let quickest = crate::bench::quickest_reading(&run.readings.nvml).map_or(run.info.sensor, Sensor::from);
    vec![
        Finding::plain("NVML's update period", period_ms, "ms").within(0.0, 1e3 * quickest.memory_s()),
        Finding::plain("energy counter over integrated power", ratio, "")
            .within(1.0 - COUNTER_TOLERANCE, 1.0 + COUNTER_TOLERANCE),
    ]
}

fn entries(catalogue: &Catalogue, experiment: Experiment, short: bool) -> Vec<&Entry> {
    match experiment {
        Experiment::Nvml => Vec::new(),
        Experiment::Loops => {
            let chosen: Vec<&Entry> = catalogue.rows().filter(|entry| entry.is_core || !short).collect();
            crate::sweep::with_method(catalogue, &chosen, false)
        }
        Experiment::Holds => {
            let rows = &Experiment::LONG_ROWS[..if short { 2 } else { Experiment::LONG_ROWS.len() }];
            catalogue.completed(&named(catalogue, rows), &[Role::Floor, Role::Reference, Role::LoopControl])
        }
        _ => catalogue.completed(&named(catalogue, &Experiment::KERNELS), &[Role::Floor, Role::Reference]),
    }
}

pub(crate) fn record_run(
    setup: &Setup,
    experiment: Experiment,
    short: bool,
    host: &mut dyn Host,
) -> Result<(PathBuf, Run), Error> {
    let mut setup = setup.clone();
    // Holds are to be read as a sweep reads its plateaus.
    if !matches!(experiment, Experiment::Holds | Experiment::Loops) {
        setup.rig.rig.nvml_poll_ms = RECORDING_POLL_MS;
    }
    let catalogue = Catalogue::new(&[])?;
    let loading = match experiment {
        // As a sweep builds them, so that one after it finds them in the cache.
        Experiment::Loops => (Extras { aliases: true, latencies: true, resized: false }, Loading::Untried),
        _ => (Extras::default(), Loading::Tried(&[])),
    };
    let mut recording =
        Recording::prepare(&setup, setup.open(host)?, &entries(&catalogue, experiment, short), loading, host)?;
    recording.record(host, |session| experiment.run(session, short))?;
    let run = read_run(&recording.folder)?;
    Ok((recording.folder, run))
}

/// Sweeps one opcode under two companions. If costs add up, the two rows agree.
pub fn two_companions(setup: &Setup, short: bool, host: &mut dyn Host) -> Result<Report, Error> {
    let catalogue = Catalogue::new(&[])?;
    let budget_s = if short { 20.0 } else { 34.0 };
    let request =
        Request { profile: Some(Profile::Quick), budget_s: Some(budget_s), patience_s: budget_s, ..Request::default() };
    let outcome = sweep_entries(setup, &catalogue, &named(&catalogue, &TWO_COMPANIONS), &request, host)?;
    let found = findings::companions(&outcome.table, TWO_COMPANIONS);
    report(&outcome.folder, &read_run(&outcome.folder)?, "Does an opcode cost the same beside two companions?", found)
}

fn report(folder: &Path, run: &Run, question: &'static str, findings: Vec<Finding>) -> Result<Report, Error> {
    let plateaus = run.plateaus.iter().filter(|plateau| plateau.purpose != Purpose::Pulse).map(|plateau| {
        let conditions = run.readings.conditions(plateau.steady_window());
        Reading {
            benchmark: if plateau.purpose == Purpose::Idle { "idle".into() } else { plateau.benchmark.clone() },
            blocks: plateau.blocks,
            warps_per_block: plateau.warps_per_block,
            power_w: run.readings.power_w(run.info.sensor, plateau.steady_window()),
            clock_mhz: conditions.clock_mhz,
            temperature_c: conditions.temperature_c,
            throttled_by: spoiling_reasons(conditions.throttle_reasons),
        }
    });
    publish(folder, run.info.origin, question, findings, plateaus.collect())
}

fn publish(
    folder: &Path,
    origin: Origin,
    question: &'static str,
    findings: Vec<Finding>,
    plateaus: Vec<Reading>,
) -> Result<Report, Error> {
    let report =
        Report { origin, run: folder.to_owned(), question, verdict: Answer::of_all(&findings), findings, plateaus };
    write_json(&folder.join("experiment.json"), &report)?;
    Ok(report)
}
