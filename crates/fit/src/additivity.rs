//! Tests whether costs add up, on mixed kernels that the fit never saw.

use crate::design::Equation;
use crate::loads::load;
use crate::model::{ASSUMED_CONTEXT, Model};
use crate::observe::{Observation, mean};
use nalgebra::{DMatrix, DVector};
use picojoule_types::{Additivity, Benchmark, MixResult};
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// The assumed variation stands unless the mixes refute it with this confidence.
const CONFIDENCE: f64 = 0.99;

struct Test<'a> {
    result: MixResult,
    equation: Equation,
    /// Each of its rows, with its rate in 10^12 per second and its energy.
    parts: Vec<(&'a Benchmark, f64, f64)>,
}

fn test<'a>(model: &Model<'a>, mix: &Observation) -> Option<Test<'a>> {
    let equation = model.design.equation(&load(mix, &model.observations, model.run))?;
    let row_terms = mix.benchmark.companions.len() + 1;
    let (solution, rows) = (&model.solution, &equation.terms[..row_terms]);
    let ids = mix.benchmark.companions.iter().map(|each| &each.row).chain([&mix.benchmark.opcode]);
    let part = |(id, &(column, rate)): (&String, &(usize, f64))| {
        let is_known = !model.visits_of(id).is_empty() && solution.entangled[column].is_none();
        Some((model.benchmark(id).filter(|_| is_known)?, rate, solution.values[column]))
    };
    let parts = ids.zip(rows).map(part).collect::<Option<_>>()?;
    let predicted_w = solution.predicted_w(rows);
    let measured_w =
        Some(equation.power_w - solution.predicted_w(&equation.terms[row_terms..])).filter(|it| *it > 0.0)?;
    let error_percent = 100.0 * (predicted_w / measured_w - 1.0);
    Some(Test {
        result: MixResult { id: mix.benchmark.id.clone(), measured_w, predicted_w, error_percent },
        equation,
        parts,
    })
}

/// The covariance of two mixes' errors, if costs varied by 100 % from loop to loop.
fn exposure_w2(model: &Model, a: &Test, b: &Test) -> f64 {
    let mut sum = 0.0;
    for &(row, rate, energy_pj) in &a.parts {
        let Some(&(_, other_rate, _)) = b.parts.iter().find(|(other, ..)| other.id == row.id) else { continue };
        // A row with companions was itself measured in a mixture, and carries that error into every mix.
        let mixtures = u8::from(std::ptr::eq(a, b)) + u8::from(!row.companions.is_empty());
        let inherited = model.context_variance(row, 1.0) - model.context_variance(row, 0.0);
        sum += rate * other_rate * (f64::from(mixtures) * energy_pj.powi(2) + inherited);
    }
    sum
}

fn noise_w2(model: &Model, a: &Test, b: &Test) -> f64 {
    let of_a_visit = model.solution.visit_variance(&a.equation) + model.solution.intercept_spread_w().powi(2);
    let own = if std::ptr::eq(a, b) { of_a_visit } else { 0.0 };
    own + model.solution.prediction_covariance(&a.equation.terms, &b.equation.terms)
}

pub fn additivity(model: &Model) -> Option<Additivity> {
    let mixes = model.observations.held_out.iter().filter(|mix| !mix.is_off_clock());
    let mut tests: Vec<Test> = mixes.filter_map(|mix| test(model, mix)).collect();
    tests.sort_by(|a, b| a.result.id.cmp(&b.result.id));
    tests.dedup_by(|next, kept| next.result.id == kept.result.id);
    let count = tests.len();
    let limit = ChiSquared::new(count as f64).ok()?.inverse_cdf(CONFIDENCE);
    let [noise, exposure] =
        [noise_w2, exposure_w2].map(|cell| DMatrix::from_fn(count, count, |i, j| cell(model, &tests[i], &tests[j])));
    let errors_w = DVector::from_fn(count, |at, _| tests[at].result.predicted_w - tests[at].result.measured_w);
    let misfit = |context: f64| {
        (&noise + &exposure * context.powi(2)).cholesky().map_or(0.0, |it| it.solve(&errors_w).dot(&errors_w))
    };
    let is_refuted = misfit(ASSUMED_CONTEXT) > limit;
    let mut contexts = (0..1000).map(|step| ASSUMED_CONTEXT + f64::from(step) * 0.001);
    let context = contexts.find(|&context| !is_refuted || misfit(context) <= count as f64).unwrap_or(1.0);
    Some(Additivity {
        error_percent: mean(tests.iter().map(|test| test.result.error_percent.powi(2)))?.sqrt(),
        context_percent: 100.0 * context,
        mixes: tests.into_iter().map(|test| test.result).collect(),
    })
}
