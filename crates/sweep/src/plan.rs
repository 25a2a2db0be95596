//! How long a sweep may take, and what fits into that time.

use crate::agenda::{Agenda, Step};
use crate::session::{LINGER_S, settle_s};
use crate::{SweepError, load_step, response::Response};
use picojoule_types::{Benchmark, IssueRate, Order, Profile, Role, Sensor};
use std::collections::HashSet;

pub const VISITS_BETWEEN_REFERENCES: usize = 20;
/// Long enough for NVML to report the clock.
pub const LATENCY_S: f64 = 0.1;
/// The plateau that the profiles' times are made for.
const USUAL_PLATEAU_S: f64 = 0.75;
/// A sensor that is slower by less than this is given no more time.
const NOTICEABLY_SLOWER: f64 = 1.2;
/// What pilots, and repeats at a lower rate, add to a first visit.
const PILOTS_S: f64 = 0.06;
/// The floor, the ladder, and both rates of the reference, loop control and a companion.
const LEAST_PLATEAUS: f64 = 12.0;

#[derive(Clone, Debug)]
pub struct Plan {
    pub order: Order,
    pub seed: u64,
    /// How long to wait for a meter, for NVML, or for another process to leave.
    pub patience_s: f64,
    /// The rows that come first.
    pub core: HashSet<String>,
}

/// What a sweep is expected to do, before it has learned anything about the card.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Outline {
    pub sensor: Sensor,
    pub plateau_s: f64,
    pub duration_s: f64,
    /// How many times as long as usual this sensor makes the profile take.
    pub slowness: f64,
    pub parts: Vec<Part>,
    pub rows: usize,
    /// What a budget has no room for.
    pub rows_left_out: usize,
    pub rows_at_one_rate: usize,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Part {
    pub name: &'static str,
    pub plateaus: usize,
    pub duration_s: f64,
}

pub fn slowness(plateau_s: f64) -> f64 {
    Some(plateau_s / USUAL_PLATEAU_S).filter(|ratio| *ratio > NOTICEABLY_SLOWER).unwrap_or(1.0)
}

/// The load step and a cold floor.
pub fn opening_s(sensor: Sensor, plateau_s: f64) -> f64 {
    2.0 * (settle_s(sensor, false) + load_step::MEASURE_S) + plateau_s
}

/// The lengths of things, at the pace that is known now.
#[derive(Clone, Copy)]
pub struct Timing {
    pub plateau_s: f64,
    pub allowed_s: f64,
}

impl Timing {
    /// In each half of a heat block.
    pub fn thermal_plateaus(self) -> usize {
        ((self.allowed_s / self.plateau_s / 30.0) as usize).clamp(2, 16)
    }

    /// With its share of the references.
    pub fn visit_s(self) -> f64 {
        self.plateau_s * (1.0 + 1.0 / VISITS_BETWEEN_REFERENCES as f64)
    }

    pub fn step_s(self, step: Step) -> f64 {
        match step {
            Step::Ladder(_) | Step::Row(..) => self.visit_s() + PILOTS_S,
            Step::Latency(_) => 1.2 * LATENCY_S,
            Step::HeatBlock(_) => 2.0 * self.thermal_plateaus() as f64 * self.plateau_s + LINGER_S,
        }
    }

    /// The first of `steps` that fit into `left_s`, if a row at its high rate takes `high_rate_visits` visits.
    pub fn fitting<'k>(
        self,
        steps: Vec<(Step<'k>, u8)>,
        mut left_s: f64,
        high_rate_visits: f64,
    ) -> Vec<(Step<'k>, u8)> {
        let mut fitting = Vec::new();
        for (step, stage) in steps {
            if self.step_s(step) > left_s {
                continue;
            }
            let visits = if matches!(step, Step::Row(_, IssueRate::High)) { high_rate_visits } else { 1.0 };
            left_s -= self.step_s(step) * visits;
            fitting.push((step, stage));
        }
        fitting
    }
}

impl Plan {
    /// Fails for a budget that would give no row at all.
    pub fn check_budget(order: &Order, sensor: Sensor) -> Result<(), SweepError> {
        let plateau_s = Response::new(sensor, order.fixed_s).plateau_s();
        let least_s = (opening_s(sensor, plateau_s) + LEAST_PLATEAUS * (plateau_s + PILOTS_S)).ceil();
        let too_small = order.budget_s.filter(|budget_s| *budget_s < least_s);
        too_small.map_or(Ok(()), |budget_s| Err(SweepError::BudgetTooSmall { budget_s, least_s }))
    }

    pub(crate) fn timing(&self, loops: usize, plateau_s: f64) -> Timing {
        // Up to its usual number of loops, a profile keeps to its promised time.
        let (fixed_s, per_loop_s, usual_loops, promised_s) = match self.order.profile {
            Profile::Quick => (60.0, 2.5, 55.0, 175.0),
            Profile::Standard => (100.0, 2.1, 620.0, 1195.0),
            Profile::Thorough => (300.0, 8.0, 620.0, 4795.0),
        };
        let loops = loops as f64;
        let profile_s = f64::min(fixed_s + per_loop_s * loops, promised_s * (loops / usual_loops).max(1.0));
        Timing { plateau_s, allowed_s: self.order.budget_s.unwrap_or(profile_s * slowness(plateau_s)) }
    }

    pub fn outline(&self, benchmarks: &[Benchmark], sensor: Sensor) -> Outline {
        let (agenda, plateau_s) =
            (Agenda::new(benchmarks, &self.core), Response::new(sensor, self.order.fixed_s).plateau_s());
        let (timing, opening_s) = (self.timing(agenda.loops, plateau_s), opening_s(sensor, plateau_s));
        let left_s = self.order.budget_s.map_or(f64::INFINITY, |all_s| all_s - opening_s);
        let steps = timing.fitting(agenda.steps.clone(), left_s, 1.0);
        let mut parts = vec![Part { name: "load step and cold floor", plateaus: 3, duration_s: opening_s }];
        for &(step, _) in &steps {
            let (name, plateaus) = match step {
                Step::Ladder(_) => ("SM ladder", 1),
                Step::Row(mix, _) if mix.role == Role::Mix => ("mixed kernels", 1),
                Step::Row(other, _) if other.role == Role::Baseline => ("loops for the published models", 1),
                Step::Row(_, IssueRate::High) => ("loops at their high rate", 1),
                Step::Row(_, IssueRate::Low) => ("loops at their low rate", 1),
                Step::Latency(_) => ("latencies", 1),
                Step::HeatBlock(_) => ("heating and cooling", 2 * timing.thermal_plateaus()),
            };
            if parts.iter().all(|part| part.name != name) {
                parts.push(Part { name, plateaus: 0, duration_s: 0.0 });
            }
            for part in parts.iter_mut().filter(|part| part.name == name) {
                (part.plateaus, part.duration_s) = (part.plateaus + plateaus, part.duration_s + timing.step_s(step));
            }
        }
        let first_pass_s: f64 = parts.iter().map(|part| part.duration_s).sum();
        let spare_s = (timing.allowed_s - first_pass_s).max(0.0);
        let plateaus = (spare_s / timing.visit_s()) as usize;
        let name = if self.order.fixed_s.is_some() {
            "repeats of all loops alike"
        } else {
            "repeats where they narrow intervals most"
        };
        parts.push(Part { name, plateaus, duration_s: spare_s });
        let rows_at = |steps: &[(Step, u8)], wanted| {
            steps
                .iter()
                .filter(|(step, _)| matches!(step, Step::Row(row, rate) if row.role.has_row() && *rate == wanted))
                .count()
        };
        let (rows, reached) = (rows_at(&agenda.steps, IssueRate::High), rows_at(&steps, IssueRate::High));
        Outline {
            sensor,
            plateau_s,
            duration_s: first_pass_s + spare_s,
            slowness: slowness(plateau_s),
            parts,
            rows,
            rows_left_out: rows - reached,
            rows_at_one_rate: reached.saturating_sub(rows_at(&steps, IssueRate::Low)),
        }
    }
}
