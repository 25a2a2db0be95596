//! Finds a step in the floor that was too small for the sweep to notice. Left in, it would pass for leakage.

use crate::design::Design;
use crate::solution::Solution;
use nalgebra::DVector;

/// Fewer plateaus on one side are outliers, and no step.
const LEAST_PLATEAUS: usize = 4;

/// The first equation after the step that would improve the fit most, if that is by more than `least_deviations`.
pub fn clearest_break(design: &Design, solution: &Solution, least_deviations: f64) -> Option<usize> {
    let inside = LEAST_PLATEAUS..=design.equations.len().saturating_sub(LEAST_PLATEAUS);
    let mut best = None;
    let mut best_deviations = least_deviations;
    for (last_before, deviations) in step_scores(design, solution).into_iter().enumerate() {
        if inside.contains(&(last_before + 1)) && deviations > best_deviations {
            best = Some(last_before + 1);
            best_deviations = deviations;
        }
    }
    best
}

/// A score test: for each equation, by how many deviations the residuals call for a step right after it.
fn step_scores(design: &Design, solution: &Solution) -> Vec<f64> {
    let loop_numbers = loop_numbers(design);
    // The weighted residuals before the step, and their weights.
    let mut pull = 0.0;
    let mut total_weight = 0.0;
    // How the model's own unknowns would move to imitate the step, and how much of the weight that takes away.
    let mut imitation = DVector::zeros(solution.values.len());
    let mut imitated_weight = 0.0;
    // How much of each loop's intercept lies before the step.
    let mut passed = vec![0.0_f64; design.loops.len()];
    let mut scores = Vec::new();
    for (at, equation) in solution.centred.iter().enumerate() {
        let weight = solution.variances[at].recip();
        if let Some(number) = loop_numbers[at] {
            let now = passed[number] + weight * equation.sm_share;
            imitated_weight += solution.intercept_variances_w2[number] * (now.powi(2) - passed[number].powi(2));
            passed[number] = now;
        }
        let with_earlier: f64 = equation.terms.iter().map(|&(unknown, factor)| factor * imitation[unknown]).sum();
        let with_itself = solution.prediction_covariance(&equation.terms, &equation.terms);
        imitated_weight += 2.0 * weight * with_earlier + weight * weight * with_itself;
        for &(unknown, factor) in &equation.terms {
            imitation.axpy(weight * factor, &solution.covariance.column(unknown), 1.0);
        }
        pull += weight * solution.residuals[at].watts;
        total_weight += weight;
        scores.push(pull.abs() / (total_weight - imitated_weight).max(1e-3 * weight).sqrt());
    }
    scores
}

/// For each equation, its place among the design's loops.
fn loop_numbers(design: &Design) -> Vec<Option<usize>> {
    let mut numbers = vec![None; design.equations.len()];
    for (number, own) in design.loops.iter().enumerate() {
        for &at in own {
            numbers[at] = Some(number);
        }
    }
    numbers
}
