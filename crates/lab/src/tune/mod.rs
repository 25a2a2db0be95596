//! The best configuration of a kernel in few trials: on a rig, or replayed from a record of all of them.

mod clock;

pub use picojoule_kernel::space::{Parameter, Template};
pub use picojoule_learn::tune::{Objective, Order, Replay, Scores, Trial, Tuning};

use crate::kernel::KernelFile;
use crate::predict::{Basis, tables_of};
use crate::{Error, Host, Partial, Progress, RigSpec};
use clock::ClockKeeper;
use picojoule_bench::{Bench, BenchError, ClockChoice, Repeat};
use picojoule_kernel::space::{Configuration, is_unchanged, with_random_inputs};
use picojoule_kernel::{KernelError, KernelWarning, LaunchSpec, Results, analyze};
use picojoule_learn::tune::{self, Search};
use picojoule_predict::{Clock, DeviceProfile, Model, UserLaunch};
use picojoule_ptx::{Argument, KernelLaunch};
use picojoule_types::{Device, Launch, Table, Warnings, Window};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Configurations that are compiled and predicted for the prior.
const PRIOR_SAMPLE: usize = 40;
/// Outlasts a cold start's low clock.
const WARMING_S: f64 = 0.25;
const TIMING_S: f64 = 0.05;
const ENERGY_S: f64 = 1.5;

/// A kernel to tune on a card.
#[derive(Clone, Debug)]
pub struct LiveRequest {
    /// PTX or CUDA C++.
    pub file: KernelFile,
    /// Needed if the file has several.
    pub kernel: Option<String>,
    /// The parameters, and the launch in terms of them.
    pub template: Template,
    /// The card and its sensors.
    pub rig: RigSpec,
    /// For the prior. Without a table or a device, the built-in profile that is most like the card.
    pub basis: Basis,
    /// How far a real number may be from the default's, as a share of its buffer's largest.
    pub tolerance: f64,
    /// A configuration that takes longer has failed.
    pub deadline_s: f64,
}

impl LiveRequest {
    fn model<'t>(&self, clock_mhz: Option<f64>, device: &Device, tables: &'t [Table]) -> Result<Model<'t>, Error> {
        if tables.is_empty() && self.basis.device.is_none() {
            let profile = DeviceProfile::like(device)?;
            let clock_mhz = clock_mhz.unwrap_or(profile.clock_mhz);
            return Ok(Model::new(profile.at_clock(clock_mhz), None, &[])?);
        }
        Ok(Basis { clock: clock_mhz.map(Clock::Mhz).or(self.basis.clock), ..self.basis.clone() }.model(tables)?)
    }

    /// The default's launch, with random inputs. One that cannot be counted stays as it is.
    fn inputs(&self, default: &Configuration, device: &Device) -> Option<LaunchSpec> {
        let units = default.build(&self.file, device.arch).ok()?;
        let (unit, kernel) = self.file.choose(&units, self.kernel.as_deref()).ok()?;
        let counts = analyze::count(unit, kernel, &default.launch.resolve(None).ok()?, &Default::default()).ok()?;
        Some(with_random_inputs(&default.launch, &counts))
    }

    fn predict(&self, configuration: &Configuration, device: &Device, tables: &[Table]) -> Option<Trial> {
        let model = &self.model(configuration.clock_mhz().map(f64::from), device, tables).ok()?;
        let units = configuration.build(&self.file, device.arch).ok()?;
        let (unit, kernel) = self.file.choose(&units, self.kernel.as_deref()).ok()?;
        let given =
            UserLaunch { unit, kernel, launch: &configuration.launch, overrides: &Default::default(), measured: None };
        let foreseen = given.model(model, || None, |modelled, _, _| modelled.predict(None)).ok()?;
        // Without a table, power is taken to be the same for all.
        let energy_j = foreseen.energy_j.or(Some(foreseen.time_s));
        Some(Trial { time_ms: Some(foreseen.time_s), energy_j, ..Trial::default() })
    }

    /// Tells the search what some configurations are predicted to cost.
    fn set_prior(
        &self,
        search: &mut Search,
        all: &[Configuration],
        device: &Device,
        objective: Objective,
    ) -> Result<(), Error> {
        let tables = tables_of(&self.basis)?;
        self.model(None, device, &tables)?;
        let cost = |at: usize| Some((at, objective.cost(&self.predict(&all[at], device, &tables)?)?));
        let prior: Vec<(usize, f64)> = search.sample(PRIOR_SAMPLE).into_par_iter().filter_map(cost).collect();
        search.set_prior(&prior);
        Ok(())
    }
}

struct Runner<'a> {
    request: &'a LiveRequest,
    objective: Objective,
    bench: Bench,
    clock: Option<ClockKeeper>,
    arguments: Vec<Argument>,
    /// The default's buffers.
    expected: Option<Results>,
}

impl Runner<'_> {
    fn time(&mut self, launch: &Launch, once_s: f64, host: &mut dyn Host) -> Result<Trial, Error> {
        let deadline_s = self.request.deadline_s;
        if self.objective != Objective::Time {
            let repeat = Repeat {
                launch,
                once_s: Some(once_s),
                settle_s: picojoule_bench::SETTLE_S,
                measure_s: ENERGY_S,
                deadline_s,
            };
            let steady = repeat.measure(&mut self.bench, host, |_, _| ())?;
            let energy_j = Some(steady.power_w * steady.period_s);
            return Ok(Trial { time_ms: Some(1e3 * steady.launch_s), energy_j, ..Trial::default() });
        }
        let start_s = self.bench.clock.now_s();
        self.bench.run_batch(launch, WARMING_S / once_s, deadline_s)?;
        let ends_s = self.bench.run_batch(launch, (TIMING_S / once_s).max(4.0), deadline_s)?;
        let readings = self.bench.sensors.drain();
        self.bench
            .check_alone(&readings, Window { start_s, end_s: self.bench.clock.now_s() })
            .map_err(BenchError::from)?;
        let time_ms = picojoule_stats::median(ends_s.windows(2).map(|pair| 1e3 * (pair[1] - pair[0])));
        Ok(Trial { time_ms, ..Trial::default() })
    }

    fn measure(&mut self, configuration: &Configuration, host: &mut dyn Host) -> Result<Trial, Error> {
        let LiveRequest { file, kernel, template, tolerance, deadline_s, .. } = self.request;
        let launcher = self.bench.launcher.as_mut();
        let units = configuration.build(file, launcher.device().arch)?;
        let (unit, kernel) = file.choose(&units, kernel.as_deref())?;
        let spec = &configuration.launch;
        let arguments = self.arguments.clone();
        let given = KernelLaunch { grid: spec.grid, block: spec.block, shared_bytes: spec.shared_bytes, arguments };
        let loaded = picojoule_kernel::load(launcher, unit, kernel, given)?;
        let once_s = loaded.run_once(launcher, *deadline_s)?.unwrap_or(TIMING_S);
        let results = if launcher.has_contents() { loaded.download(launcher)? } else { Results::new() };
        self.bench.note_uploads(loaded.held_bytes());
        if self.expected.is_none() && !results.is_empty() && is_unchanged(&self.arguments, &results) {
            return Err(KernelError::NothingComputed.into());
        }
        if let Some((keeper, mhz)) = self.clock.as_mut().zip(configuration.clock_mhz()) {
            keeper.hold(&mut self.bench, mhz, &loaded.launch, once_s, *deadline_s)?;
        }
        // The first launch that gets here is the default's.
        let expected = self.expected.get_or_insert_with(|| results.clone());
        match template.difference(expected, &results, *tolerance) {
            Some(difference) => Ok(Trial { failure: Some(difference), ..Trial::default() }),
            None => self.time(&loaded.launch, once_s, host),
        }
    }

    /// Only the default's failure is an error: without it, there is nothing to check the others against.
    fn run(&mut self, configuration: &Configuration, host: &mut dyn Host) -> Result<Trial, Error> {
        self.bench.make_room()?;
        let trial = match self.measure(configuration, host) {
            _ if host.is_interrupted() => return Err(BenchError::Interrupted.into()),
            Ok(trial) => trial,
            Err(error) if self.expected.is_none() => return Err(error),
            Err(error @ Error::Bench(BenchError::Sensor(_) | BenchError::Spoiled(_))) => return Err(error),
            Err(error) => {
                if may_have_ruined_cuda(&error) {
                    self.bench.note_fault();
                }
                Trial { failure: error.to_string().lines().next().map(String::from), ..Trial::default() }
            }
        };
        Ok(Trial { parameters: configuration.values.clone(), ..trial })
    }
}

fn may_have_ruined_cuda(error: &Error) -> bool {
    matches!(
        error,
        Error::Gpu(_)
            | Error::Bench(BenchError::LaunchFailed { .. })
            | Error::Kernel(KernelError::LaunchFailed { .. } | KernelError::Gpu(_))
    )
}

/// Compiles, checks and measures configurations, the default first.
pub fn on_rig(request: &LiveRequest, order: Order, host: &mut dyn Host) -> Result<Partial<Tuning>, Error> {
    let all = request.template.configurations()?;
    let clocks_mhz: BTreeSet<u32> = all.iter().filter_map(Configuration::clock_mhz).collect();
    let clock = if clocks_mhz.is_empty() { None } else { Some(ClockKeeper::new(&request.rig, host)?) };
    let mut bench = Bench::open(&request.rig, order.seed, 0, host)?;
    for mhz in clocks_mhz {
        bench.expect_lock(ClockChoice::Mhz(mhz))?;
    }
    let origin = Some(bench.device().origin());
    let gpu = Some(bench.device().label());
    let has_contents = bench.launcher.has_contents();
    let mut warnings = Warnings::from_iter(bench.others_work("figures"));
    if !has_contents {
        warnings.add(KernelWarning::OutputsUnchecked);
    }
    for name in request.template.unused(&request.file) {
        warnings.add(KernelWarning::UnusedParameter { name: name.into() });
    }
    let inputs = request.inputs(&all[0], bench.device()).unwrap_or(all[0].launch.clone());
    let arguments = inputs.resolve(has_contents.then_some(order.seed))?.arguments;
    let values: Vec<_> = all.iter().map(|configuration| configuration.values.clone()).collect();
    let mut search = Search::new(tune::as_numbers(&values), order.seed);
    // Trying everything needs no order.
    if order.trials < all.len() {
        request.set_prior(&mut search, &all, bench.device(), order.objective)?;
    }
    let mut runner = Runner { request, objective: order.objective, bench, clock, arguments, expected: None };
    let planned_s = order.trials.min(all.len()) as f64;
    let (tuning, stopped) = tune::run_search(search, Some(0), order, |at, done| {
        host.show(Progress { done_s: done as f64, planned_s, doing: "tuning" });
        runner.run(&all[at], host)
    });
    let stopped = stopped.or(runner.clock.as_mut().and_then(|keeper| keeper.release().err()));
    warnings.add_all(runner.bench.discarded());
    match stopped {
        Some(error) if tuning.history.is_empty() => Err(Error::DefaultFailed(Box::new(error))),
        stopped => Ok(Partial { result: Tuning { origin, gpu, warnings, ..tuning }, stopped }),
    }
}

/// Searches a record of every configuration's result, seeing only the results that the search asks for.
pub fn replay(record: &Replay, order: Order) -> Result<Tuning, Error> {
    Ok(tune::replay(record, order)?)
}

/// Scores the search's two models on splits of a record.
pub fn evaluate(record: &Replay, order: Order) -> Result<Scores, Error> {
    Ok(tune::evaluate(record, order)?)
}
