//! Finds a step in the floor that was too small for the sweep to notice. Left in, it would pass for leakage.

use crate::design::Design;
use crate::solve::{OUTLYING, Solution};
use nalgebra::DVector;

/// Fewer plateaus on one side are outliers, and no step.
const LEAST_PLATEAUS: usize = 4;

/// The first equation after the step that would improve the fit most, if noise cannot explain that.
pub fn clearest_break(design: &Design, solution: &Solution) -> Option<usize> {
    // A score test: `along` is what the model's own unknowns can imitate of a step that ends here.
    let (mut along, mut imitated) = (DVector::zeros(solution.values.len()), 0.0);
    let (mut pull, mut weight, mut best) = (0.0, 0.0, None::<(usize, f64)>);
    let mut loop_of = vec![None; design.equations.len()];
    for (number, own) in design.loops.iter().enumerate() {
        own.iter().for_each(|&at| loop_of[at] = Some(number));
    }
    // How much of each loop's intercept lies before the step.
    let mut passed = vec![0.0_f64; design.loops.len()];
    for (at, (equation, residual)) in solution.centred.iter().zip(&solution.residuals).enumerate() {
        let own = solution.variances[at].recip();
        if let Some(number) = loop_of[at] {
            let now = passed[number] + own * equation.sm_share;
            imitated += solution.intercept_variances_w2[number] * (now.powi(2) - passed[number].powi(2));
            passed[number] = now;
        }
        let shared: f64 = equation.terms.iter().map(|&(unknown, factor)| factor * along[unknown]).sum();
        imitated += 2.0 * own * shared + own * own * solution.prediction_covariance(&equation.terms, &equation.terms);
        for &(unknown, factor) in &equation.terms {
            along.axpy(own * factor, &solution.covariance.column(unknown), 1.0);
        }
        (pull, weight) = (pull + own * residual.watts, weight + own);
        let deviations = pull.abs() / (weight - imitated).max(1e-3 * own).sqrt();
        let is_inside = (LEAST_PLATEAUS..=design.equations.len().saturating_sub(LEAST_PLATEAUS)).contains(&(at + 1));
        if is_inside && deviations > best.map_or(OUTLYING, |(_, most)| most) {
            best = Some((at + 1, deviations));
        }
    }
    best.map(|(at, _)| at)
}
