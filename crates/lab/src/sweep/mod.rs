//! A calibration sweep: measures the energy of each instruction, and writes a run folder.

mod cards;
mod clocks;
mod resume;

pub use cards::{BoxRequest, BoxSweep, CardSweep, over_cards};
pub use clocks::{ClockSweep, over_clocks};
pub use picojoule_bench::ClockChoice;
pub use picojoule_sweep::{Outline, Request};

use crate::catalogue::Catalogue;
use crate::loops::Loops;
use crate::recording::{Recording, warn};
use crate::tables::{self, Outcome};
use crate::{Error, Host, Setup};
use picojoule_bench::{BenchWarning, Setting, resting_clock_mhz, survey, what_the_meters_miss};
use picojoule_microbench::add_variants;
use picojoule_store::{claim, now, write_info, write_truth};
use picojoule_sweep::{Loading, Plan, Selection, lock_clock, true_costs_pj};
use picojoule_types::{Method, Origin, Role, Run, Sensor, SweepProfile, Warnings};
use serde::Serialize;
use std::time::Instant;

/// What lies outside the budget: the wait before the first plateau, and the last one, the fit and the report.
const CLOSING_S: f64 = 6.0;
const CLOSING_PER_LOOP_S: f64 = 0.01;

/// Measures the rows of the request, and fits them. The [crate's documentation](crate) has an example.
///
/// A sweep that stops on the way fails with [`Error::Stopped`], and its folder can be resumed or fitted.
pub fn sweep(setup: &Setup, catalogue: &Catalogue, request: &Request, host: &mut dyn Host) -> Result<Outcome, Error> {
    if request.resume
        && let Some(outcome) = resume::resume(setup, catalogue, request, host)?
    {
        return Ok(outcome);
    }
    sweep_selection(setup, &Selection::of_order(catalogue, &request.order(setup.jit))?, request, host)
}

/// Every entry gets a row, even one that only tests the method.
pub(crate) fn sweep_selection(
    setup: &Setup,
    selection: &Selection,
    request: &Request,
    host: &mut dyn Host,
) -> Result<Outcome, Error> {
    let began = Instant::now();
    let mut order = request.order(setup.jit);
    let method = request.method(Method::default())?;
    let resting_mhz = if request.clock.is_some() { resting_clock_mhz(&setup.rig, host)? } else { None };
    let mut bench = setup.open(host)?;
    let sensing = bench.sensing();
    Plan::check_budget(&order, &method, sensing)?;
    if let Some(choice) = request.clock {
        bench.expect_lock(choice)?;
    }
    let mut recording = Recording::prepare(setup, bench, selection, Loading::Tried(&order.axes), host)?;
    let (locked_clock_mhz, lock) = lock(&mut recording, request.clock, resting_mhz)?;
    if !setup.rig.rig.meters.is_empty() && recording.info.sensor != Sensor::Meter {
        let why = what_the_meters_miss(&setup.rig.rig).unwrap_or("The meter is too slow for a sweep's plateaus.");
        warn(&mut recording.info.warnings, BenchWarning::MeterNotFitted { why }, host);
    }
    for check in recording.kernels.benchmarks.iter_mut().filter(|each| each.role == Role::Check) {
        check.role = Role::Row;
    }
    recording.kernels.floor()?;
    recording.kernels.reference()?;
    if let Some(within_s) = request.within_s {
        let closing_s = CLOSING_S + CLOSING_PER_LOOP_S * selection.entries.len() as f64;
        order.budget_s = Some((within_s - began.elapsed().as_secs_f64() - closing_s).max(0.0).floor());
        Plan::check_budget(&order, &method, sensing)?;
    }
    let plan = request.plan(&order, method, setup.order_seed(), selection, sensing);
    recording.info.order = Some(order);
    recording.info.method = method;
    recording.info.locked_clock_mhz = locked_clock_mhz;
    let _claim = claim(&recording.folder)?;
    let run = recording.record(host, |session| picojoule_sweep::sweep(session, &plan))?;
    conclude(&recording, run, lock)
}

/// Without a `choice`, the card is left as it is.
fn lock(
    recording: &mut Recording,
    choice: Option<ClockChoice>,
    resting_mhz: Option<u32>,
) -> Result<(Option<u32>, Setting), Error> {
    let Some(choice) = choice else { return Ok((None, Setting::none())) };
    let (mhz, setting) = lock_clock::<Error>(&mut recording.bench, &recording.kernels, choice, resting_mhz)?;
    Ok((Some(mhz), setting))
}

/// A clock that stays locked is an error, but only once the table is safe.
fn conclude(recording: &Recording, run: Run, mut lock: Setting) -> Result<Outcome, Error> {
    let unlocked = lock.undo();
    let outcome = match finish(recording, run) {
        Err(cause @ Error::Store(_)) => {
            return Err(Error::Stopped { folder: recording.folder.clone(), can_resume: true, cause: Box::new(cause) });
        }
        outcome => outcome?,
    };
    unlocked?;
    Ok(outcome)
}

fn finish(recording: &Recording, mut run: Run) -> Result<Outcome, Error> {
    if let (Some(temperature_c), clock_mhz) = picojoule_fit::stated_conditions(&run) {
        let truth = true_costs_pj(&recording.bench, &recording.kernels, &run, temperature_c, clock_mhz);
        if !truth.is_empty() {
            write_truth(&recording.folder, &truth)?;
        }
    }
    run.info.finished = Some(now());
    write_info(&recording.folder, &run.info)?;
    // Fitted from the folder, so that a later fit gives the very same table.
    tables::fit(&recording.folder, &tables::Refit::default())
}

/// What a sweep would do.
#[derive(Debug, Serialize)]
pub struct DryRun {
    /// Whether its figures would be measured or simulated.
    pub origin: Origin,
    /// The card's name.
    pub gpu: String,
    /// How much it would measure.
    pub profile: SweepProfile,
    /// The time that it was given in place of the profile's.
    pub budget_s: Option<f64>,
    /// Its parts, and their durations.
    #[serde(flatten)]
    pub outline: Outline,
}

/// Assembles and audits the loops, which decides how many there are. Launches nothing, and writes no run.
///
/// ```
/// use picojoule_lab::{RigSpec, Setup, Unattended, catalogue, sweep};
///
/// let setup = Setup::new(RigSpec::load(Some("sim".as_ref()), None)?);
/// let request = sweep::Request { only: vec!["popc.b32".into()], budget_s: Some(60.0), ..Default::default() };
/// let plan = sweep::dry_run(&setup, &catalogue::load(&[])?, &request, &mut Unattended)?;
/// assert_eq!(plan.outline.duration_s.round(), 60.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn dry_run(setup: &Setup, catalogue: &Catalogue, request: &Request, host: &mut dyn Host) -> Result<DryRun, Error> {
    let order = request.order(setup.jit);
    let method = request.method(Method::default())?;
    let selection = Selection::of_order(catalogue, &order)?;
    let (gpu, sensing) = survey(&setup.rig, setup.seed(), host)?;
    Plan::check_budget(&order, &method, sensing)?;
    let (mut build, _) = Loops::new(&gpu, &selection, setup.jit).build(None, &mut Warnings::default(), host)?;
    add_variants(&mut build.benchmarks, &order.axes);
    let outline = request.plan(&order, method, setup.seed(), &selection, sensing).outline(&build.benchmarks);
    Ok(DryRun { origin: gpu.origin(), gpu: gpu.name, profile: order.profile, budget_s: order.budget_s, outline })
}
