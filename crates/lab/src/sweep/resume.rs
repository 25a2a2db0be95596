//! Takes up a sweep where it stopped, if the card, the driver and the catalogue are still the same.

use super::{Request, chosen, conclude, extras, lock_clock, sweep_entries, with_method};
use crate::bench::{self, OpenBench};
use crate::recording::{Recording, now};
use crate::tables::{self, Outcome};
use crate::{ClockChoice, Error, Host, RigSpec, Setup, calibration, catalogue::Catalogue};
use picojoule_sim::Parameters;
use picojoule_store::{RunWriter, claim, clear_false_start, is_run, read_info, read_run};
use picojoule_types::{Benchmark, GpuChoice, MeterConfig, Order, Resumption, Rig, Run, RunInfo, Verdict};
use std::fmt::Debug;
use std::path::{Path, PathBuf};

/// The sweep in `runs/` that began last.
fn latest() -> Result<PathBuf, Error> {
    let folders = std::fs::read_dir("runs").into_iter().flatten().flatten().map(|entry| entry.path());
    let sweeps = folders
        .filter_map(|folder| Some((read_info(&folder).ok().filter(|info| info.order.is_some())?.started, folder)));
    sweeps.max().map(|(_, folder)| folder).ok_or(Error::NothingToResume)
}

pub fn resume(setup: &Setup, catalogue: &Catalogue, request: &Request, host: &mut dyn Host) -> Result<Outcome, Error> {
    let folder = setup.out.clone().map_or_else(latest, Ok)?;
    if !is_run(&folder) {
        if folder.is_dir() {
            clear_false_start(&folder, &claim(&folder)?)?;
        }
        return sweep_entries(setup, catalogue, &chosen(catalogue, &request.order(setup))?, request, host);
    }
    let _claim = claim(&folder)?;
    let run = read_run(&folder)?;
    let spent_s = picojoule_types::Plateau::device_time_s(&run.plateaus);
    let had_s = run.info.order.as_ref().and_then(|order| order.budget_s).unwrap_or(spent_s);
    let is_over = run.info.finished.is_some() && request.budget_s.is_none_or(|budget_s| budget_s <= had_s);
    match take_up(&folder, run, is_over, (setup, catalogue, request), host) {
        Ok(Some(outcome)) => Ok(outcome),
        // A finished run needs no rig, but says so if it is offered the wrong one.
        Err(error) if !is_over || matches!(error, Error::CannotResume { .. }) => Err(error),
        _ => tables::fit(&folder, None),
    }
}

fn take_up(
    folder: &Path,
    mut run: Run,
    is_over: bool,
    (given, catalogue, request): (&Setup, &Catalogue, &Request),
    host: &mut dyn Host,
) -> Result<Option<Outcome>, Error> {
    let refuse = |difference| Error::CannotResume { folder: folder.to_owned(), difference };
    let order = run.info.order.clone().ok_or_else(|| refuse("it is not a sweep that recorded its plan".into()))?;
    check_request(&run.info, &order, given, request).map_err(refuse)?;
    let order = Order { budget_s: request.budget_s.or(order.budget_s), ..order };
    let first_rig = match &run.info.rig_file {
        Some(text) => RigSpec::parse(text, &run.info.rig.name)?,
        None => RigSpec::load(None, None)?,
    };
    let mut rig = if given.rig.text.is_some() { given.rig.clone() } else { first_rig.clone() };
    rig.rig.gpu =
        Some(&given.rig.rig.gpu).filter(|gpu| **gpu != GpuChoice::default()).unwrap_or(&run.info.rig.gpu).clone();
    check_rig(&first_rig, &rig).map_err(refuse)?;
    let setup =
        Setup { rig, seed: Some(run.info.seed), out: Some(folder.to_owned()), jit: order.jit, calibration: None };

    let mut open = bench::open(&setup.rig, run.info.seed, run.info.resumed.len() as u32 + 1, host)?;
    check_bench(&run.info, &open).map_err(refuse)?;
    if let Some(path) = &given.calibration {
        let is_same = run.info.calibration == Some(calibration::load(path, &run.info.gpu)?);
        is_same
            .then_some(())
            .ok_or_else(|| refuse("it had another calibration; give this one to `picojoule fit`".into()))?;
    }
    let chosen = chosen(catalogue, &order).map_err(|error| refuse(format!("the catalogue differs: {error}")))?;
    let entries = with_method(catalogue, &chosen, order.baselines);
    let (_, _lock) = lock_clock(&mut open, run.info.locked_clock_mhz.filter(|_| !is_over).map(ClockChoice::Mhz))?;
    let mut recording = Recording::prepare(
        &setup,
        open,
        &entries,
        (extras(&order), picojoule_sweep::Loading::Tried(&order.axes)),
        host,
    )?;
    differ("the tools", &run.info.tools, &recording.info.tools).map_err(refuse)?;
    check_catalogue(&run.benchmarks, &mut recording.kernels.benchmarks).map_err(refuse)?;
    if is_over {
        return Ok(None);
    }

    let (plan, info) = (request.plan(&order, run.info.seed, &entries), &mut run.info);
    let new_warnings: Vec<_> =
        recording.info.warnings.iter().filter(|it| !info.warnings.contains(it)).cloned().collect();
    info.warnings.extend(new_warnings);
    let picojoule_version = recording.info.picojoule_version.clone();
    info.resumed.push(Resumption { started: now(), command_line: host.command_line(), picojoule_version });
    (info.order, info.finished) = (Some(order), None);
    let writer = RunWriter::reopen(folder, info)?;
    let run = recording.record_after(run, writer, host, |session| picojoule_sweep::sweep(session, &plan))?;
    conclude(recording, run).map(Some)
}

fn differ<T: PartialEq + Debug>(what: &str, then: &T, now: &T) -> Result<(), String> {
    if then == now { Ok(()) } else { Err(format!("it began with {what} {then:?}, and now has {now:?}")) }
}

fn check_request(info: &RunInfo, order: &Order, setup: &Setup, request: &Request) -> Result<(), String> {
    differ("the seed", &info.seed, &setup.seed.unwrap_or(info.seed))?;
    differ("the profile", &order.profile.to_string(), &request.profile.unwrap_or(order.profile).to_string())?;
    differ("--only", &order.only, if request.only.is_empty() { &order.only } else { &request.only })?;
    let axes = |axes: &[picojoule_types::Axis]| axes.iter().map(ToString::to_string).collect::<Vec<_>>();
    differ("the axes", &axes(&order.axes), &axes(if request.axes.is_empty() { &order.axes } else { &request.axes }))?;
    differ("--fixed", &order.fixed_s, &request.fixed_s.or(order.fixed_s))?;
    differ("--baselines", &order.baselines, &(order.baselines || request.baselines))?;
    differ("--jit", &order.jit, &(order.jit || setup.jit))?;
    match (info.locked_clock_mhz, request.clock) {
        (None, None) | (Some(_), Some(ClockChoice::Usual)) => Ok(()),
        (Some(then), Some(ClockChoice::Mhz(now))) => differ("the clock locked to", &then, &now),
        // A setting is never changed unasked.
        (Some(then), None) => (info.finished.is_some() && request.budget_s.is_none())
            .then_some(())
            .ok_or(format!("its clock was locked, so it needs --lock-clocks {then}")),
        (None, Some(_)) => Err("it began with the clock unlocked".into()),
    }
}

fn check_rig(then: &RigSpec, now: &RigSpec) -> Result<(), String> {
    let card = |spec: &RigSpec| spec.simulation.clone().map(|all| Parameters { mishaps: Vec::new(), ..all });
    match (card(then), card(now)) {
        (Some(then), Some(now)) if then != now => return Err("the rig file simulates another card".into()),
        (Some(_), None) | (None, Some(_)) => return Err("one of the two rigs is simulated, so the card differs".into()),
        _ => {}
    }
    let describe = |meter: &MeterConfig| format!("{} on {:?} {}", meter.kind, meter.point, meter.rails.join("+"));
    let meters = |rig: &Rig| rig.meters.iter().map(describe).collect::<Vec<_>>();
    differ("the meters", &meters(&then.rig), &meters(&now.rig))
}

fn check_bench(info: &RunInfo, open: &OpenBench) -> Result<(), String> {
    let gpu = open.bench.launcher.device();
    differ("the card", &info.gpu.uuid, &gpu.uuid)?;
    differ("the driver", &info.driver.as_deref().unwrap_or("unknown"), &open.driver.as_deref().unwrap_or("unknown"))?;
    differ("the card's SMs at", &info.gpu.sm_count, &gpu.sm_count)?;
    differ("the sensor", &info.sensor.to_string(), &open.bench.sensor.to_string())
}

/// Stamps lie outside the loop, so a run that began without them goes on with them.
fn measured_lines(benchmark: &Benchmark) -> impl Iterator<Item = &str> {
    let lines = benchmark.ptx.lines().filter(|line| !line.contains("stamp"));
    lines.map(|line| line.split("//").next().unwrap_or(line).trim()).filter(|line| !line.is_empty())
}

/// A row that was rejected then stays so.
fn check_catalogue(then: &[Benchmark], now: &mut [Benchmark]) -> Result<(), String> {
    let is_rejected = |each: &Benchmark| matches!(each.verdict, Verdict::Rejected { .. });
    let recipes = |all: &[Benchmark]| {
        all.iter().filter(|each| each.axis.is_none()).map(|each| each.id.clone()).collect::<Vec<_>>()
    };
    let (old_ids, new_ids) = (recipes(then), recipes(now));
    if let Some(id) = old_ids.iter().find(|id| !new_ids.contains(id)) {
        return Err(format!("the catalogue differs: `{id}` is no longer in it"));
    }
    for new in now {
        match then.iter().find(|old| old.id == new.id) {
            Some(old) if !measured_lines(old).eq(measured_lines(new)) => {
                return Err(format!("the catalogue differs: the loop of `{}` has changed", new.id));
            }
            Some(old) if is_rejected(old) => new.verdict = old.verdict.clone(),
            Some(_) => {}
            None if new.axis.is_some() => new.verdict = Verdict::Rejected { reason: "its row was rejected".into() },
            None => return Err(format!("the catalogue differs: `{}` is new", new.id)),
        }
    }
    Ok(())
}
