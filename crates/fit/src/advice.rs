//! Chooses the visits that would narrow the table's intervals most.

use crate::design::Term;
use crate::model::Model;
use crate::observe::Observation;
use nalgebra::{DMatrix, DVector};
use picojoule_types::{IssueRate, Plateau, Purpose, Run};
use std::collections::BTreeMap;

/// A row that is known to this share, as a standard deviation, gains little from being known better.
const GOOD_ENOUGH: f64 = 0.01;
/// A row that has had so many visits disagrees with itself by nature.
const MOST_DOUBTFUL_VISITS: usize = 6;
/// A repeat costs little, so it takes less than a flag does.
const SUSPECT_INTERCEPT_DEVIATIONS: f64 = 3.0;
/// A gain that has kept this share of its last value has not fallen.
const UNCHANGED: f64 = 0.999;

/// A benchmark's id, the rate to visit it at, and for a rung of a ladder its blocks and warps.
type Visit<'a> = (&'a str, Option<IssueRate>, Option<(u32, u32)>);

struct Candidate<'a> {
    plateau: &'a Plateau,
    terms: &'a [Term],
    variance_w2: f64,
    /// When it was last worked out. Gains only fall as visits are added.
    gain: f64,
}

/// What the fit would know after the visits chosen so far.
struct Forecast {
    covariance: DMatrix<f64>,
    /// Each row's unknown, and the variance that no visit can remove.
    rows: Vec<(usize, f64)>,
}

/// At most `count` of a sweep's plateaus, which are to be made again. Those that a hidden load took come first, and
/// then rows whose visits disagree.
///
/// There are none if the run cannot be fitted yet.
pub fn advise(run: &Run, count: usize) -> Vec<Plateau> {
    let Ok(model) = Model::fit(run) else { return Vec::new() };
    let latest = latest_visits(&model.observations.used);
    let mut chosen = Vec::new();
    for (visit, at) in latest_visits(&model.observations.burdened) {
        if chosen.len() < count && !latest.contains_key(&visit) {
            chosen.push(model.observations.burdened[at].plateau);
        }
    }
    let mut candidates = Vec::new();
    for at in latest.into_values() {
        let plateau = model.observations.used[at].plateau;
        if chosen.len() < count.div_ceil(2) && plateau.purpose == Purpose::Row && is_doubtful(&model, at) {
            chosen.push(plateau);
        }
        let terms = &model.solution.centred[at].terms;
        candidates.push(Candidate { plateau, terms, variance_w2: model.solution.variances[at], gain: f64::INFINITY });
    }

    let mut forecast = Forecast::new(&model);
    while chosen.len() < count {
        let Some(best) = candidates.iter_mut().max_by(|a, b| a.gain.total_cmp(&b.gain)) else { break };
        let last_gain = best.gain;
        best.gain = forecast.gain(best).max(0.0);
        if best.gain >= UNCHANGED * last_gain {
            forecast.add(best);
            chosen.push(best.plateau);
        }
    }
    chosen.into_iter().cloned().collect()
}

/// The place of each row's last visit at each rate, and of each rung's.
fn latest_visits<'a>(visits: &[Observation<'a>]) -> BTreeMap<Visit<'a>, usize> {
    let mut latest = BTreeMap::new();
    for (at, Observation { benchmark, plateau, .. }) in visits.iter().enumerate() {
        let id = benchmark.id.as_str();
        match plateau.purpose {
            Purpose::Row if plateau.rate.is_some() => latest.insert((id, plateau.rate, None), at),
            Purpose::Ladder => latest.insert((id, plateau.rate, Some((plateau.blocks, plateau.warps_per_block))), at),
            _ => None,
        };
    }
    latest
}

fn is_doubtful(model: &Model, at: usize) -> bool {
    let visit = &model.observations.used[at];
    let id = &visit.benchmark.id;
    if model.places_of(id).len() >= MOST_DOUBTFUL_VISITS {
        return false;
    }
    let has_clock_strayed = visit.clock.is_off && !visit.is_throttled;
    has_clock_strayed
        || model.contradiction_w(id).is_some()
        || model.stray_intercept_w(id, SUSPECT_INTERCEPT_DEVIATIONS).is_some()
}

impl Forecast {
    fn new(model: &Model) -> Self {
        let solution = &model.solution;
        let mut rows = Vec::new();
        for row in model.run.benchmarks.iter().filter(|each| each.role.has_row()) {
            let Some(&unknown) = model.design.columns.get(row.id.as_str()) else { continue };
            if solution.is_separable(unknown) {
                let context = model.context_variance(row, model.settings().context());
                rows.push((unknown, context + (GOOD_ENOUGH * solution.values[unknown]).powi(2)));
            }
        }
        Self { covariance: solution.covariance.clone(), rows }
    }

    /// The covariance would fall by this vector's outer product.
    fn fall(&self, candidate: &Candidate) -> DVector<f64> {
        let mut along = DVector::zeros(self.covariance.nrows());
        for &(unknown, factor) in candidate.terms {
            along.axpy(factor, &self.covariance.column(unknown), 1.0);
        }
        let explained: f64 = candidate.terms.iter().map(|&(unknown, factor)| factor * along[unknown]).sum();
        along / (candidate.variance_w2 + explained.max(0.0)).sqrt()
    }

    /// The shares by which the rows' variances would fall, summed.
    fn gain(&self, candidate: &Candidate) -> f64 {
        let fall = self.fall(candidate);
        self.rows.iter().map(|&(at, lasting)| fall[at].powi(2) / (self.covariance[(at, at)] + lasting)).sum()
    }

    fn add(&mut self, candidate: &Candidate) {
        let fall = self.fall(candidate);
        self.covariance.ger(-1.0, &fall, &fall, 1.0);
    }
}
