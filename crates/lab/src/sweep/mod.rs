//! A calibration sweep.

mod clocks;
mod resume;
mod truth;

pub use clocks::{ClockSweep, over_clocks};

use crate::bench::{self, OpenBench};
use crate::catalogue::{Catalogue, Entry};
use crate::clock_lock::{self, ClockLock};
use crate::recording::{Recording, build_for, now};
use crate::rig::what_the_meters_miss;
use crate::tables::{self, Outcome};
use crate::{ClockChoice, Error, Host, Outline, Setup, undo_settings};
use picojoule_microbench::{Extras, add_variants};
use picojoule_store::{claim, write_info};
use picojoule_sweep::Plan;
use picojoule_types::{Axis, Order, Origin, Profile, Role, Run, Sensor};
use serde::Serialize;

/// What lies outside the budget: the wait before the first plateau, and the last one, the fit and the report.
const CLOSING_S: f64 = 6.0;
const CLOSING_PER_LOOP_S: f64 = 0.01;

/// What is left out is the usual for a new run, and what it was for one that is resumed.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Patterns of rows. Without any, the profile decides.
    pub only: Vec<String>,
    pub profile: Option<Profile>,
    pub budget_s: Option<f64>,
    /// End this soon after the start, whatever assembling and loading take.
    pub within_s: Option<f64>,
    /// Each adds a variant of every row that can take it.
    pub axes: Vec<Axis>,
    pub fixed_s: Option<f64>,
    pub baselines: bool,
    pub clock: Option<ClockChoice>,
    /// Takes up the run in the folder, or starts one if there is none.
    pub resume: bool,
    /// How long to wait for a meter, for NVML, or for another process to leave.
    pub patience_s: f64,
}

impl Request {
    fn order(&self, setup: &Setup) -> Order {
        let Self { only, profile, budget_s, axes, fixed_s, baselines, .. } = self.clone();
        Order { only, profile: profile.unwrap_or_default(), budget_s, axes, jit: setup.jit, fixed_s, baselines }
    }

    fn plan(&self, order: &Order, seed: u64, entries: &[&Entry]) -> Plan {
        let core = entries.iter().filter(|entry| entry.is_core).map(|entry| entry.id.clone()).collect();
        Plan { order: order.clone(), seed, patience_s: self.patience_s, core }
    }
}

fn chosen<'c>(catalogue: &'c Catalogue, order: &Order) -> Result<Vec<&'c Entry>, Error> {
    let mut chosen = catalogue.matching(&order.only)?;
    chosen.retain(|entry| entry.is_core || !order.only.is_empty() || order.profile != Profile::Quick);
    Ok(chosen)
}

fn extras(order: &Order) -> Extras {
    Extras { aliases: true, latencies: true, resized: order.baselines }
}

pub(crate) fn with_method<'c>(catalogue: &'c Catalogue, chosen: &[&Entry], baselines: bool) -> Vec<&'c Entry> {
    let mut roles = vec![Role::Floor, Role::Reference, Role::LoopControl];
    roles.extend(baselines.then_some(Role::Baseline));
    let mut entries = catalogue.completed(chosen, &roles);
    entries.extend(catalogue.mixes_of(&entries));
    entries
}

pub fn sweep(setup: &Setup, catalogue: &Catalogue, request: &Request, host: &mut dyn Host) -> Result<Outcome, Error> {
    if request.resume {
        return resume::resume(setup, catalogue, request, host);
    }
    sweep_entries(setup, catalogue, &chosen(catalogue, &request.order(setup))?, request, host)
}

/// Every entry of `chosen` gets a row, even one that only tests the method.
pub(crate) fn sweep_entries(
    setup: &Setup,
    catalogue: &Catalogue,
    chosen: &[&Entry],
    request: &Request,
    host: &mut dyn Host,
) -> Result<Outcome, Error> {
    let began = std::time::Instant::now();
    let (mut order, mut open) = (request.order(setup), setup.open(host)?);
    let entries = with_method(catalogue, chosen, order.baselines);
    Plan::check_budget(&order, open.bench.sensor)?;
    let (locked_clock_mhz, _lock) = lock_clock(&mut open, request.clock)?;
    let mut recording = Recording::prepare(
        setup,
        open,
        &entries,
        (extras(&order), picojoule_sweep::Loading::Tried(&order.axes)),
        host,
    )?;
    if !setup.rig.rig.meters.is_empty() && recording.info.sensor != Sensor::Meter {
        let why = what_the_meters_miss(&setup.rig.rig).unwrap_or("The meter is too slow for a sweep's plateaus.");
        let warning = format!("{why} So it is recorded, and NVML is fitted.");
        host.warn(&warning);
        recording.info.warnings.add_uncoded([warning]);
    }
    let kernels = &mut recording.kernels;
    kernels.benchmarks.iter_mut().filter(|each| each.role == Role::Check).for_each(|each| each.role = Role::Row);
    kernels.floor().and(kernels.reference())?;
    if let Some(within_s) = request.within_s {
        let closing_s = CLOSING_S + CLOSING_PER_LOOP_S * entries.len() as f64;
        order.budget_s = Some((within_s - began.elapsed().as_secs_f64() - closing_s).max(0.0).floor());
        Plan::check_budget(&order, recording.info.sensor)?;
    }
    let plan = request.plan(&order, setup.seed(), &entries);
    (recording.info.order, recording.info.locked_clock_mhz) = (Some(order), locked_clock_mhz);
    let _claim = claim(&recording.folder)?;
    let run = recording.record(host, |session| picojoule_sweep::sweep(session, &plan))?;
    conclude(recording, run)
}

fn lock_clock(open: &mut OpenBench, choice: Option<ClockChoice>) -> Result<(Option<u32>, Option<ClockLock>), Error> {
    let Some(choice) = choice else { return Ok((None, None)) };
    let mut control = open.clock_control()?;
    let mhz = clock_lock::resolve(control.as_ref(), choice)?;
    open.left_locked_mhz = None;
    // A simulated card ends with its process, and leaves nothing behind.
    if open.simulator.is_some() {
        return Ok((control.lock_clock(mhz).map(|()| Some(mhz))?, None));
    }
    Ok((Some(mhz), Some(ClockLock::take(control, &open.bench.launcher.device().uuid, mhz)?)))
}

fn conclude(recording: Recording, mut run: Run) -> Result<Outcome, Error> {
    let folder = &recording.folder;
    let unlocked = undo_settings();
    let mut finish = || {
        truth::write(&recording, &run)?;
        run.info.finished = Some(now());
        write_info(folder, &run.info)?;
        // Fitted from the folder, so that a later `fit` gives the very same table.
        tables::fit(folder, None)
    };
    let outcome = finish().map_err(|cause| match cause {
        Error::Store(_) => Error::Stopped { folder: folder.clone(), can_resume: true, cause: Box::new(cause) },
        _ => cause,
    })?;
    unlocked.map(|()| outcome)
}

#[derive(Debug, Serialize)]
pub struct DryRun {
    pub origin: Origin,
    pub gpu: String,
    pub profile: Profile,
    pub budget_s: Option<f64>,
    #[serde(flatten)]
    pub outline: Outline,
}

/// Assembles and audits the loops, which decides how many there are. Launches nothing, and writes no run.
pub fn dry_run(setup: &Setup, catalogue: &Catalogue, request: &Request, host: &mut dyn Host) -> Result<DryRun, Error> {
    let order = request.order(setup);
    let entries = with_method(catalogue, &chosen(catalogue, &order)?, order.baselines);
    let (gpu, sensor) = bench::survey(&setup.rig, setup.seed(), host)?;
    Plan::check_budget(&order, sensor)?;
    let mut benchmarks = build_for(&gpu, &entries, extras(&order), setup.jit, host)?.build.benchmarks;
    add_variants(&mut benchmarks, &order.axes);
    let outline = request.plan(&order, setup.seed(), &entries).outline(&benchmarks, sensor);
    Ok(DryRun { origin: gpu.origin(), gpu: gpu.name, profile: order.profile, budget_s: order.budget_s, outline })
}
