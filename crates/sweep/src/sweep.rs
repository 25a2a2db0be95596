//! Spends a sweep's time: on the agenda first, and then wherever a repeat narrows the intervals most.

use crate::agenda::{Agenda, Stage, Staged, Step, failing_benchmarks};
use crate::plan::{Timing, USUAL_PLATEAU_S, slowness};
use crate::{
    Plan, Progress, Session, Shape, SweepError, SweepWarning, hold::Holder, rates::Rates, reference::ReferenceWatch,
    response::Response,
};
use picojoule_types::{Benchmark, Plateau, Purpose};
use rand::{SeedableRng, seq::SliceRandom};
use std::collections::HashMap;

/// Before steps are tried again, so that what spoiled them can pass.
const PAUSE_S: f64 = 3.0;
/// The share of a budget's rest that one batch plans for, as its steps may take longer than expected.
const PLANNED_SHARE: f64 = 0.95;
/// A high rate that meets the power limit is repeated lower. A batch keeps time for that, so that steps which matter
/// less cannot crowd a row out. The next batch spends what was not needed.
const HIGH_RATE_VISITS: f64 = 1.5;
/// With less time left than this, one batch of repeats takes all of it.
const LAST_BATCH_S: f64 = 40.0;

/// Among repeats alone the temperature hardly moves, and the floor is never seen.
const VISITS_PER_HEAT_BLOCK: usize = 600;

pub struct Sweep<'a, 'k> {
    pub session: &'a mut Session<'k>,
    pub plan: &'a Plan,
    pub holder: Holder,
    pub reference_watch: ReferenceWatch,
    pub rates: HashMap<&'k str, Rates>,
    /// The benchmark that drew the most without throttling, and its watts.
    pub hottest: Option<(&'k Benchmark, f64)>,
    /// When the last reference ended.
    pub stretch_start_s: f64,
    /// When the first of the references ended that are now off.
    pub reference_off_since_s: Option<f64>,
    pub faults_in_a_row: u32,
    agenda: Agenda<'k>,
    /// By the name of a step, in this sitting.
    tries: HashMap<String, u32>,
    /// When the run would have begun, had it never been stopped.
    began_s: f64,
    /// What is left of the steps that must be done whatever the time.
    owed_s: f64,
    has_said_slow: bool,
}

/// Measures what `plan` asks for and the session's history lacks, and then repeats visits until its time is up.
pub fn sweep(session: &mut Session, plan: &Plan) -> Result<(), SweepError> {
    session.method = plan.method;
    session.sensing = plan.sensing;
    let mut sweep = Sweep {
        plan,
        holder: Holder::new(Response::new(plan.sensing, plan.order.fixed_s, &plan.method)),
        reference_watch: ReferenceWatch::new(plan.method.sweep.drift_deviations),
        rates: HashMap::new(),
        hottest: None,
        stretch_start_s: session.now_s(),
        reference_off_since_s: None,
        faults_in_a_row: 0,
        agenda: Agenda::new(&session.kernels.benchmarks, &plan.core),
        tries: HashMap::new(),
        began_s: session.now_s() - Plateau::device_time_s(&session.history),
        owed_s: 0.0,
        has_said_slow: false,
        session,
    };
    sweep.holder.deadline_s = plan.order.budget_s.map_or(f64::INFINITY, |budget_s| sweep.began_s + budget_s);
    match sweep.run() {
        Err(SweepError::OutOfTime) => Ok(()),
        outcome => outcome,
    }
}

impl<'k> Sweep<'_, 'k> {
    pub fn timing(&self) -> Timing {
        self.plan.timing(self.agenda.loops, self.holder.response.plateau_s())
    }

    fn left_s(&self) -> f64 {
        self.began_s + self.timing().allowed_s - self.session.now_s()
    }

    /// Fails if the user has interrupted, or `needed_s` would pass the deadline.
    pub fn announce(&mut self, doing: &str, needed_s: f64) -> Result<(), SweepError> {
        let done_s = self.session.now_s() - self.began_s;
        let planned_s = self.plan.order.budget_s.unwrap_or(self.timing().allowed_s.max(done_s + self.owed_s));
        self.session.journal.announce(Progress { done_s, planned_s, doing })?;
        if self.session.now_s() + needed_s > self.holder.deadline_s {
            return Err(SweepError::OutOfTime);
        }
        Ok(())
    }

    fn run(&mut self) -> Result<(), SweepError> {
        if self.agenda.pending(&self.session.history).is_empty() && self.left_s() < self.opening_s() {
            return Ok(());
        }
        self.open()?;
        loop {
            let mut batch = self.due_steps()?;
            if batch.is_empty() {
                self.holder.deadline_s = self.began_s + self.timing().allowed_s;
                batch = self.repeats();
            }
            if batch.is_empty() {
                return Ok(());
            }
            let seed = self.plan.seed.wrapping_add((self.session.history.len() as u64) << 32);
            batch.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
            batch.sort_by_key(|(_, stage)| *stage);
            self.run_batch(&batch)?;
        }
    }

    /// What the agenda lacks and the budget allows.
    fn due_steps(&mut self) -> Result<Vec<Staged<'k>>, SweepError> {
        let mut steps = self.agenda.pending(&self.session.history);
        steps.retain(|&(step, _)| self.tries_of(step) < self.plan.method.sweep.most_tries);
        let left_s = if self.plan.order.budget_s.is_some() { self.left_s() * PLANNED_SHARE } else { f64::INFINITY };
        let steps = self.timing().fitting(steps, left_s, HIGH_RATE_VISITS);
        let fewest_tries = steps.iter().map(|&(step, _)| self.tries_of(step)).min().unwrap_or(0);
        self.pause("pausing before another try", (PAUSE_S * f64::from(fewest_tries)).min(left_s / 4.0))?;
        for (step, _) in &steps {
            *self.tries.entry(step.name()).or_default() += 1;
        }
        self.owed_s = steps.iter().map(|&(step, _)| self.timing().step_s(step)).sum();
        Ok(steps)
    }

    fn tries_of(&self, step: Step) -> u32 {
        self.tries.get(&step.name()).copied().unwrap_or(0)
    }

    /// Each batch takes half of the time that is left, so that the next can learn from it.
    fn repeats(&mut self) -> Vec<Staged<'k>> {
        let left_s = self.left_s() - self.timing().plateau_s;
        let batch_s = if left_s > LAST_BATCH_S { left_s / 2.0 } else { left_s };
        let count = (batch_s / self.timing().visit_s()) as usize;
        if count == 0 {
            return Vec::new();
        }
        if self.plan.order.fixed_s.is_some() {
            return self.agenda.least_visited(&self.session.history, count);
        }
        let heat_blocks = count / VISITS_PER_HEAT_BLOCK;
        let advice = self.session.journal.advise(count - heat_blocks * 2 * self.timing().thermal_plateaus());
        let kernels = self.session.kernels;
        let failing = failing_benchmarks(&self.session.history);
        let mut steps = Vec::new();
        for plateau in advice.iter().filter(|plateau| !failing.contains(plateau.benchmark.as_str())) {
            let is_its = |each: &&Benchmark| each.id == plateau.benchmark && each.is_measured();
            let Some(row) = kernels.benchmarks.iter().find(is_its) else { continue };
            let step = match (plateau.purpose, plateau.rate) {
                (Purpose::Row, Some(rate)) => Step::Row(row, rate),
                (_, rate) => Step::Again(row, Shape { blocks: plateau.blocks, warps: plateau.warps_per_block }, rate),
            };
            steps.push((step, Stage::CoreRows));
        }
        if !steps.is_empty() {
            steps.extend((0..heat_blocks).map(|block| (Step::HeatBlock(block), Stage::CoreRows)));
        }
        steps
    }

    fn run_batch(&mut self, batch: &[Staged<'k>]) -> Result<(), SweepError> {
        for stage in batch.chunk_by(|a, b| a.1 == b.1) {
            for stretch in stage.chunks(self.plan.method.sweep.visits_between_references as usize) {
                for &(step, _) in stretch {
                    let step_s = self.timing().step_s(step);
                    self.announce(&step.name(), step_s)?;
                    self.retry_when_clear(|sweep| sweep.run_step(step))?;
                    self.owed_s -= step_s;
                }
                if !matches!(stretch, [(Step::Latency(_), _), ..]) {
                    self.check_reference()?;
                    self.look_for_hidden_load()?;
                    self.say_if_slow();
                }
            }
        }
        Ok(())
    }

    /// Once, when the sensor's pace has been learned.
    fn say_if_slow(&mut self) {
        if self.has_said_slow || self.plan.order.fixed_s.is_some() {
            return;
        }
        let plateau_s = self.holder.response.plateau_s();
        let slowness = slowness(plateau_s);
        let was_lengthened = self.holder.response.least_settle_s > 0.0;
        if slowness <= 1.0 || was_lengthened || !self.holder.response.is_learned() {
            return;
        }
        self.has_said_slow = true;
        let sensor = self.session.bench.sensor;
        let effect = if self.plan.order.budget_s.is_some() { "less fits the budget" } else { "the sweep takes longer" };
        self.session.journal.warn(SweepWarning::SlowSensor {
            sensor,
            plateau_s,
            slowness: plateau_s / USUAL_PLATEAU_S,
            effect,
        });
    }
}
