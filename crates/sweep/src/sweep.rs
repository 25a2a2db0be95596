//! Spends a sweep's time: on the agenda first, and then wherever a repeat narrows the intervals most.

use crate::agenda::{Agenda, Step, ruinous};
use crate::plan::{Timing, VISITS_BETWEEN_REFERENCES, slowness};
use crate::{Plan, Progress, Session, SweepError, hold::Holder, rates::Rates, reference::Baseline, response::Response};
use picojoule_types::{Benchmark, Plateau};
use rand::{SeedableRng, seq::SliceRandom};
use std::collections::HashMap;

/// Of one step, in one sitting.
const MOST_TRIES: u32 = 4;
/// Before steps are tried again, so that what spoiled them can pass.
const PAUSE_S: f64 = 3.0;
/// The share of a budget's rest that one batch plans for, as its steps may take longer than expected.
const PLANNED_SHARE: f64 = 0.95;
/// A high rate that meets the power limit is repeated lower. A batch keeps time for that, so that steps which matter
/// less cannot crowd a row out. The next batch spends what was not needed.
const HIGH_RATE_VISITS: f64 = 1.5;
/// With less time left than this, one batch of repeats takes all of it.
const LAST_BATCH_S: f64 = 40.0;

pub struct Sweep<'a, 'k> {
    pub session: &'a mut Session<'k>,
    pub plan: &'a Plan,
    pub holder: Holder,
    pub baseline: Baseline,
    pub rates: HashMap<&'k str, Rates>,
    /// The benchmark that drew the most without throttling, and its watts.
    pub hottest: Option<(&'k Benchmark, f64)>,
    /// When the last reference ended.
    pub stretch_start_s: f64,
    pub faults_in_a_row: u32,
    agenda: Agenda<'k>,
    tries: HashMap<String, u32>,
    /// When the run would have begun, had it never been stopped.
    began_s: f64,
    /// What is left of the steps that must be done whatever the time.
    owed_s: f64,
    has_said_slow: bool,
}

/// Takes up wherever the session's history ends.
pub fn sweep(session: &mut Session, plan: &Plan) -> Result<(), SweepError> {
    let mut sweep = Sweep {
        plan,
        holder: Holder::new(Response::new(session.bench.sensor, plan.order.fixed_s)),
        baseline: Baseline::default(),
        rates: HashMap::new(),
        hottest: None,
        stretch_start_s: session.now_s(),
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
        if self.session.now_s() + needed_s > self.holder.deadline_s { Err(SweepError::OutOfTime) } else { Ok(()) }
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
    fn due_steps(&mut self) -> Result<Vec<(Step<'k>, u8)>, SweepError> {
        let mut steps = self.agenda.pending(&self.session.history);
        steps.retain(|(step, _)| self.tries.get(&step.name()).is_none_or(|&tries| tries < MOST_TRIES));
        let left_s = self.plan.order.budget_s.map_or(f64::INFINITY, |_| self.left_s() * PLANNED_SHARE);
        let steps = self.timing().fitting(steps, left_s, HIGH_RATE_VISITS);
        let fewest_tries = steps.iter().map(|(step, _)| self.tries.get(&step.name()).copied().unwrap_or(0)).min();
        self.pause("pausing before another try", (PAUSE_S * f64::from(fewest_tries.unwrap_or(0))).min(left_s / 4.0))?;
        steps.iter().for_each(|(step, _)| *self.tries.entry(step.name()).or_default() += 1);
        self.owed_s = steps.iter().map(|&(step, _)| self.timing().step_s(step)).sum();
        Ok(steps)
    }

    fn repeats(&mut self) -> Vec<(Step<'k>, u8)> {
        let left_s = self.left_s() - self.timing().plateau_s;
        let count = (if left_s > LAST_BATCH_S { left_s / 2.0 } else { left_s } / self.timing().visit_s()) as usize;
        if self.plan.order.fixed_s.is_some() {
            return self.agenda.least_visited(&self.session.history, count);
        }
        let advice = if count > 0 { self.session.journal.advise(count) } else { Vec::new() };
        let (benchmarks, ruinous) = (&self.session.kernels.benchmarks, ruinous(&self.session.history));
        let can_run = |each: &&Benchmark| each.is_measured() && !ruinous.contains(each.id.as_str());
        let step =
            |(id, rate)| Some((Step::Row(benchmarks.iter().find(|each| each.id == id).filter(can_run)?, rate), 0));
        advice.into_iter().filter_map(step).collect()
    }

    fn run_batch(&mut self, batch: &[(Step<'k>, u8)]) -> Result<(), SweepError> {
        for stage in batch.chunk_by(|a, b| a.1 == b.1) {
            for stretch in stage.chunks(VISITS_BETWEEN_REFERENCES) {
                for &(step, _) in stretch {
                    let step_s = self.timing().step_s(step);
                    self.announce(&step.name(), step_s)?;
                    self.patiently(|sweep| sweep.take(step))?;
                    self.owed_s -= step_s;
                }
                if !matches!(stretch, [(Step::Latency(_), _), ..]) {
                    self.check_reference()?;
                    self.say_if_slow();
                }
            }
        }
        Ok(())
    }

    fn say_if_slow(&mut self) {
        let (sensor, response) = (self.session.bench.sensor, &self.holder.response);
        let (plateau_s, slowness) = (response.plateau_s(), slowness(response.plateau_s()));
        if slowness > 1.0
            && response.is_learned()
            && self.plan.order.fixed_s.is_none()
            && !std::mem::replace(&mut self.has_said_slow, true)
        {
            let effect =
                if self.plan.order.budget_s.is_some() { "less fits the budget" } else { "the sweep takes longer" };
            self.session.journal.warn(crate::SweepWarning::SlowSensor { sensor, plateau_s, slowness, effect });
        }
    }
}
