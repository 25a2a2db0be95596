//! Tests whether costs add up, on mixed kernels that the fit never saw.

use crate::design::Equation;
use crate::loads::load;
use crate::model::Model;
use crate::observe::Observation;
use nalgebra::{DMatrix, DVector};
use picojoule_stats::{chi_squared_quantile, mean};
use picojoule_types::{Additivity, Benchmark, MixResult};

/// The assumed variation stands unless the mixes refute it with this confidence.
const CONFIDENCE: f64 = 0.99;
/// A refuted variation is raised in such steps.
const CONTEXT_STEP: f64 = 0.001;
const MOST_CONTEXT_STEPS: u32 = 1000;

struct Mix<'a> {
    result: MixResult,
    /// In watts as the sensor reads them.
    error_w: f64,
    equation: Equation,
    parts: Vec<Part<'a>>,
}

/// One of a mix's rows.
struct Part<'a> {
    row: &'a Benchmark,
    /// In 10^12 per second.
    rate: f64,
    energy_pj: f64,
}

pub fn additivity(model: &Model) -> Option<Additivity> {
    let visits = model.observations.mixes.iter().filter(|visit| !visit.clock.is_off);
    let mut mixes: Vec<Mix> = visits.filter_map(|visit| predict(model, visit)).collect();
    mixes.sort_by(|a, b| a.result.id.cmp(&b.result.id));
    mixes.dedup_by(|next, kept| next.result.id == kept.result.id);
    Some(Additivity {
        error_percent: mean(mixes.iter().map(|mix| mix.result.error_percent.powi(2)))?.sqrt(),
        context_percent: 100.0 * context(model, &mixes)?,
        mixes: mixes.into_iter().map(|mix| mix.result).collect(),
    })
}

/// `None` unless all of its rows have a cost.
fn predict<'a>(model: &Model<'a>, visit: &Observation) -> Option<Mix<'a>> {
    let solution = &model.solution;
    let benchmark = visit.benchmark;
    let equation = model.design.equation(&load(visit, &model.observations, model.run))?;
    let (row_terms, other_terms) = equation.terms.split_at(benchmark.companions.len() + 1);
    let ids = benchmark.companions.iter().map(|each| &each.row).chain([&benchmark.opcode]);
    let mut parts = Vec::new();
    for (id, &(column, rate)) in ids.zip(row_terms) {
        if model.places_of(id).is_empty() || !solution.is_separable(column) {
            return None;
        }
        parts.push(Part { row: model.benchmark(id)?, rate, energy_pj: solution.values[column] });
    }
    let predicted_w = solution.predicted_w(row_terms);
    let measured_w = equation.power_w - solution.predicted_w(other_terms);
    if measured_w.is_nan() || measured_w <= 0.0 {
        return None;
    }
    let error_percent = 100.0 * (predicted_w / measured_w - 1.0);
    let error_w = predicted_w - measured_w;
    let [measured_w, predicted_w] = [measured_w, predicted_w].map(|read_w| read_w / (1.0 + visit.error_slope));
    let result = MixResult { id: benchmark.id.clone(), measured_w, predicted_w, error_percent };
    Some(Mix { result, error_w, equation, parts })
}

/// How much costs vary from loop to loop: as assumed, or else by as much as the mixes' errors need.
fn context(model: &Model, mixes: &[Mix]) -> Option<f64> {
    let count = mixes.len();
    let noise = DMatrix::from_fn(count, count, |i, j| noise_w2(model, &mixes[i], &mixes[j], i == j));
    let exposure = DMatrix::from_fn(count, count, |i, j| exposure_w2(model, &mixes[i], &mixes[j], i == j));
    let errors_w = DVector::from_fn(count, |at, _| mixes[at].error_w);
    let misfit = |context: f64| chi_squared(&errors_w, &noise + &exposure * context.powi(2));

    let assumed = model.settings().context();
    if misfit(assumed) <= chi_squared_quantile(CONFIDENCE, count as f64)? {
        return Some(assumed);
    }
    let mut raised = (0..MOST_CONTEXT_STEPS).map(|step| assumed + f64::from(step) * CONTEXT_STEP);
    Some(raised.find(|&context| misfit(context) <= count as f64).unwrap_or(1.0))
}

fn chi_squared(errors: &DVector<f64>, covariance: DMatrix<f64>) -> f64 {
    covariance.cholesky().map_or(0.0, |factors| factors.solve(errors).dot(errors))
}

/// The covariance of two mixes' errors, if costs varied by 100 % from loop to loop.
fn exposure_w2(model: &Model, a: &Mix, b: &Mix, is_same_mix: bool) -> f64 {
    let mut sum = 0.0;
    for &Part { row, rate, energy_pj } in &a.parts {
        let Some(other) = b.parts.iter().find(|other| other.row.id == row.id) else { continue };
        // A row with companions was itself measured in a mixture, and carries that error into every mix.
        let mixtures = u8::from(is_same_mix) + u8::from(!row.companions.is_empty());
        let inherited = model.context_variance(row, 1.0) - model.context_variance(row, 0.0);
        sum += rate * other.rate * (f64::from(mixtures) * energy_pj.powi(2) + inherited);
    }
    sum
}

/// The covariance of two mixes' errors that the fit's own noise gives.
fn noise_w2(model: &Model, a: &Mix, b: &Mix, is_same_mix: bool) -> f64 {
    let solution = &model.solution;
    let of_the_fit = solution.prediction_covariance(&a.equation.terms, &b.equation.terms);
    if !is_same_mix {
        return of_the_fit;
    }
    let of_the_visit = solution.scatter.variance(&a.equation, model.design.lowest_w) + solution.scatter.intercepts_w2;
    of_the_visit + of_the_fit
}
