//! Chooses the visits that would narrow the table's intervals most.

use crate::design::Term;
use crate::model::Model;
use nalgebra::{DMatrix, DVector};
use picojoule_types::{IssueRate, Purpose, Run};
use std::collections::BTreeMap;

/// A row that is known to this share, as a standard deviation, gains little from being known better.
const GOOD_ENOUGH: f64 = 0.01;
/// A row that has had so many visits disagrees with itself by nature.
const MOST_DOUBTFUL_VISITS: usize = 6;
/// A gain that has kept this share of its last value has not fallen.
const UNCHANGED: f64 = 0.999;

/// A benchmark's id, and the rate to visit it at.
type Visit<'a> = (&'a str, IssueRate);

struct Candidate<'a> {
    visit: Visit<'a>,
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

/// The next visits of a sweep, at most `count`, as benchmark ids with a rate. Rows whose visits disagree come first.
///
/// There are none if the run cannot be fitted yet.
pub fn advise(run: &Run, count: usize) -> Vec<(String, IssueRate)> {
    let Ok(model) = Model::fit(run) else { return Vec::new() };
    let mut chosen = Vec::new();
    let mut candidates = Vec::new();
    for (visit, at) in latest_visits(&model) {
        if chosen.len() < count.div_ceil(2) && is_doubtful(&model, at) {
            chosen.push(visit);
        }
        let terms = &model.solution.centred[at].terms;
        candidates.push(Candidate { visit, terms, variance_w2: model.solution.variances[at], gain: f64::INFINITY });
    }

    let mut forecast = Forecast::new(&model);
    while chosen.len() < count {
        let Some(best) = candidates.iter_mut().max_by(|a, b| a.gain.total_cmp(&b.gain)) else { break };
        let last_gain = best.gain;
        best.gain = forecast.gain(best).max(0.0);
        if best.gain >= UNCHANGED * last_gain {
            forecast.add(best);
            chosen.push(best.visit);
        }
    }
    chosen.into_iter().map(|(id, rate)| (id.to_owned(), rate)).collect()
}

/// The place of each row's last visit at each rate.
fn latest_visits<'a>(model: &Model<'a>) -> BTreeMap<Visit<'a>, usize> {
    let mut latest = BTreeMap::new();
    for (at, visit) in model.observations.used.iter().enumerate() {
        if let (Purpose::Row, Some(rate)) = (visit.plateau.purpose, visit.plateau.rate) {
            latest.insert((visit.benchmark.id.as_str(), rate), at);
        }
    }
    latest
}

fn is_doubtful(model: &Model, at: usize) -> bool {
    let visit = &model.observations.used[at];
    let id = &visit.benchmark.id;
    if model.places_of(id).len() >= MOST_DOUBTFUL_VISITS {
        return false;
    }
    let has_clock_strayed = visit.is_off_clock && !visit.is_throttled;
    has_clock_strayed || model.contradiction_w(id).is_some()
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
