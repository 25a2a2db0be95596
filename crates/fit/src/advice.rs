//! Chooses the visits that would narrow the table's intervals most.

use crate::model::{ASSUMED_CONTEXT, Model};
use nalgebra::{DMatrix, DVector};
use picojoule_types::{IssueRate, Purpose, Run};
use std::collections::BTreeMap;

/// A row that is known to this share, as a standard deviation, gains little from being known better.
const GOOD_ENOUGH: f64 = 0.01;

struct Candidate<'a> {
    visit: (&'a str, IssueRate),
    terms: &'a [(usize, f64)],
    variance_w2: f64,
    /// When it was last worked out. Gains only fall as visits are added.
    gain: f64,
}

struct Outlook {
    covariance: DMatrix<f64>,
    /// Each row's unknown, and the variance that no visit can remove.
    rows: Vec<(usize, f64)>,
}

impl Outlook {
    /// The covariance would fall by this vector's outer product.
    fn fall(&self, candidate: &Candidate) -> DVector<f64> {
        let mut along = DVector::zeros(self.covariance.nrows());
        candidate.terms.iter().for_each(|&(at, weight)| along.axpy(weight, &self.covariance.column(at), 1.0));
        let explained: f64 = candidate.terms.iter().map(|&(at, weight)| weight * along[at]).sum();
        along / (candidate.variance_w2 + explained.max(0.0)).sqrt()
    }

    /// The shares by which the rows' variances would fall, summed.
    fn gain(&self, candidate: &Candidate) -> f64 {
        let fall = self.fall(candidate);
        self.rows.iter().map(|&(at, lasting)| fall[at].powi(2) / (self.covariance[(at, at)] + lasting)).sum()
    }
}

/// At most `count` visits, as benchmark ids with a rate. Rows whose visits disagree come first.
pub fn advise(run: &Run, count: usize) -> Vec<(String, IssueRate)> {
    let Ok(model) = Model::fit(run) else { return Vec::new() };
    let (solution, visits) = (&model.solution, model.observations.used.iter().zip(0_usize..));
    let latest: BTreeMap<_, _> = visits
        .filter(|(visit, _)| visit.plateau.purpose == Purpose::Row)
        .filter_map(|(visit, at)| Some(((visit.benchmark.id.as_str(), visit.plateau.rate?), (visit, at))))
        .collect();
    let is_doubtful = |id: &str, is_off_clock: bool| {
        // After so many, its visits disagree by nature.
        model.visits_of(id).len() < 6 && (is_off_clock || model.contradiction_w(id).is_some())
    };
    let doubtful =
        latest.iter().filter(|((id, _), (visit, _))| is_doubtful(id, visit.is_off_clock() && !visit.throttled));
    let mut chosen: Vec<(&str, IssueRate)> = doubtful.map(|(visit, _)| *visit).take(count.div_ceil(2)).collect();

    let rows = run.benchmarks.iter().filter(|each| each.role.has_row()).filter_map(|row| {
        let at = *model.design.columns.get(row.id.as_str()).filter(|&&at| solution.entangled[at].is_none())?;
        Some((at, model.context_variance(row, ASSUMED_CONTEXT) + (GOOD_ENOUGH * solution.values[at]).powi(2)))
    });
    let mut outlook = Outlook { covariance: solution.covariance.clone(), rows: rows.collect() };
    let candidate = |(&visit, &(_, at)): (_, &(_, usize))| Candidate {
        visit,
        variance_w2: solution.variances[at],
        terms: &solution.centred[at].terms,
        gain: f64::INFINITY,
    };
    let mut candidates: Vec<Candidate> = latest.iter().map(candidate).collect();
    while chosen.len() < count {
        let Some(best) = candidates.iter_mut().max_by(|a, b| a.gain.total_cmp(&b.gain)) else { break };
        let gain = outlook.gain(best).max(0.0);
        let is_still_best = gain >= 0.999 * std::mem::replace(&mut best.gain, gain);
        if is_still_best {
            let fall = outlook.fall(best);
            outlook.covariance.ger(-1.0, &fall, &fall, 1.0);
            chosen.push(best.visit);
        }
    }
    chosen.into_iter().map(|(id, rate)| (id.to_owned(), rate)).collect()
}
