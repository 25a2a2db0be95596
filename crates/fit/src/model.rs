//! A run's fitted model, and how uncertain each row is for reasons that the fit itself cannot see.

use crate::design::{Design, LOOP_CONTROL};
use crate::observe::{Observation, Observations, observe};
use crate::solve::{OUTLYING, Solution, solve};
use crate::{FitError, breaks::clearest_break, levels::Levels, loads::load, pace::Paces};
use picojoule_types::{Benchmark, DEEPEST_COMPANION, Purpose, Run, Verdict};
use std::collections::HashMap;

/// How much a companion's cost is assumed to vary from one loop to another, as a standard deviation.
pub const ASSUMED_CONTEXT: f64 = 0.05;
pub const MOST_PURGES: usize = 3;
const MOST_BREAKS: usize = 8;

pub struct Model<'a> {
    pub run: &'a Run,
    pub observations: Observations<'a>,
    pub design: Design<'a>,
    pub solution: Solution,
    pub paces: Paces<'a>,
    pub levels: Levels<'a>,
    /// Visits that were left out because their benchmark's others contradict them.
    pub outliers: usize,
    /// By benchmark, its places in the used observations and in the equations.
    visits: HashMap<&'a str, Vec<usize>>,
    benchmarks: HashMap<&'a str, &'a Benchmark>,
}

/// Why a benchmark's speed shows that it did not do what it was meant to.
pub fn objection<'a>(id: &str, paces: &Paces, levels: &'a Levels) -> Option<&'a str> {
    let folded =
        paces.is_too_fast(id).then_some("it ran faster than the SMs can issue, so the compiler folded its loop");
    folded.or(levels.objection(id))
}

fn by_benchmark<'a>(used: &[Observation<'a>]) -> HashMap<&'a str, Vec<usize>> {
    let mut visits: HashMap<&str, Vec<usize>> = HashMap::new();
    used.iter().enumerate().for_each(|(at, each)| visits.entry(&each.benchmark.id).or_default().push(at));
    visits
}

impl<'a> Model<'a> {
    pub fn fit(run: &'a Run) -> Result<Self, FitError> {
        let mut observations = observe(run);
        let (paces, levels) = (Paces::new(run, &observations), Levels::new(run, &observations));
        let before = observations.used.len();
        observations.used.retain(|each| objection(&each.benchmark.id, &paces, &levels).is_none());
        let has_objections = observations.used.len() < before;
        // Before its first row, a run has only its load step, which may be the very thing that failed.
        let has_begun = run.plateaus.iter().any(|plateau| plateau.purpose == Purpose::Row);
        if !has_begun || (!has_objections && !observations.used.iter().any(|each| each.benchmark.role.has_row())) {
            return Err(FitError::NothingMeasured);
        }
        let (mut outliers, mut purges) = (0, 0);
        loop {
            let loads: Vec<_> = observations.used.iter().map(|each| load(each, &observations, run)).collect();
            let design = Design::new(&loads);
            let solution = solve(&design)?;
            if let Some(at) = clearest_break(&design, &solution).filter(|_| observations.breaks.len() < MOST_BREAKS) {
                observations.breaks.push(observations.used[at].progress);
                continue;
            }
            let wrong = if purges < MOST_PURGES { solution.outvoted(&design) } else { Vec::new() };
            if wrong.is_empty() {
                let visits = by_benchmark(&observations.used);
                let benchmarks = run.benchmarks.iter().map(|each| (each.id.as_str(), each)).collect();
                return Ok(Self { run, observations, design, solution, paces, levels, outliers, visits, benchmarks });
            }
            (outliers, purges) = (outliers + wrong.len(), purges + 1);
            for at in wrong.into_iter().rev() {
                observations.used.remove(at);
            }
        }
    }

    /// Its places in the used observations and in the equations.
    pub fn visits_of(&self, id: &str) -> &[usize] {
        self.visits.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn benchmark(&self, id: &str) -> Option<&'a Benchmark> {
        self.benchmarks.get(id).copied()
    }

    /// How far its visits lie from the model, if noise cannot explain that.
    pub fn contradiction_w(&self, id: &str) -> Option<f64> {
        let residuals = self.visits_of(id).iter().map(|&at| self.solution.residuals[at]);
        let is_inconsistent = residuals.clone().any(|each| each.deviations.abs() > OUTLYING);
        is_inconsistent.then(|| residuals.map(|each| each.watts.abs()).fold(0.0, f64::max))
    }

    /// What a row inherits from not knowing what else in its loop costs there, if that varies by `context`.
    pub fn context_variance(&self, benchmark: &Benchmark, context: f64) -> f64 {
        self.context_variance_within(benchmark, context, DEEPEST_COMPANION)
    }

    fn context_variance_within(&self, benchmark: &Benchmark, context: f64, depth: u32) -> f64 {
        let variances = benchmark.companions.iter().map(|companion| {
            let energy_pj = self.design.columns.get(companion.row.as_str()).map_or(0.0, |&at| self.solution.values[at]);
            let own = self.benchmark(&companion.row).filter(|_| depth > 0);
            let inherited = own.map_or(0.0, |own| self.context_variance_within(own, context, depth - 1));
            let per_op = f64::from(companion.per_iteration) / f64::from(benchmark.ops_per_iteration);
            (per_op * benchmark.needs.companion_share).powi(2) * ((context * energy_pj).powi(2) + inherited)
        });
        // Stray moves are charged to the row, and are taken to cost what loop control does.
        let overhead = if let Verdict::Passed { overhead_instructions, .. } = benchmark.verdict {
            overhead_instructions
        } else {
            0
        };
        let strays = f64::from(overhead.saturating_sub(benchmark.control_per_iteration))
            / f64::from(benchmark.ops_per_iteration);
        variances.sum::<f64>() + (strays * self.solution.values[LOOP_CONTROL]).powi(2)
    }
}
