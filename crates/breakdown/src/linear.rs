//! Least squares with a prior on each unknown, and a scatter that is found from the residuals.

use crate::model::Prior;
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

/// Before any residual, readings are taken to scatter by this share of their mean. It weighs as much as one reading.
const USUAL_SCATTER_SHARE: f64 = 0.02;
const ROUNDS: usize = 3;

/// Readings, and what each unknown adds to them.
pub struct Problem<'a> {
    /// A column for each reading, already times its weight.
    design: DMatrix<f64>,
    watts: DVector<f64>,
    weights: &'a DVector<f64>,
    prior: &'a Prior,
    normal: DMatrix<f64>,
    /// The design times what the prior leaves of the readings.
    pull: DVector<f64>,
}

pub struct Solution {
    pub means_w: DVector<f64>,
    /// Weighted.
    pub residuals_w: DVector<f64>,
    /// Of a reading at full weight.
    pub variance: f64,
    /// The readings that the unknowns leave over.
    pub freedom: f64,
    /// How much better it explains the readings than a constant does, as a logarithm.
    pub evidence: f64,
    factors: Cholesky<f64, Dyn>,
}

impl Solution {
    pub fn covariance(&self) -> DMatrix<f64> {
        self.factors.inverse()
    }
}

impl<'a> Problem<'a> {
    pub fn new(mut design: DMatrix<f64>, watts: &[f64], weights: &'a DVector<f64>, prior: &'a Prior) -> Self {
        for (mut reading, weight) in design.column_iter_mut().zip(weights) {
            reading *= *weight;
        }
        let watts = weights.component_mul(&DVector::from_column_slice(watts));
        let normal = &design * design.transpose();
        let pull = &design * &watts - &normal * &prior.means_w;
        Self { design, watts, weights, prior, normal, pull }
    }

    fn mean_w(&self) -> f64 {
        self.watts.dot(self.weights) / self.weights.norm_squared()
    }

    fn usual_squares(&self) -> f64 {
        (USUAL_SCATTER_SHARE * self.mean_w()).powi(2).max(1e-6)
    }

    /// With readings that are taken to have this variance.
    pub fn solve_with(&self, variance: f64) -> Option<Solution> {
        let count = self.watts.len() as f64;
        let precisions = self.prior.deviations_w.map(|deviation| deviation.powi(-2));
        let factors = (&self.normal / variance + DMatrix::from_diagonal(&precisions)).cholesky()?;
        let moved_w = factors.solve(&self.pull) / variance;
        let means_w = &self.prior.means_w + &moved_w;
        let residuals_w = &self.watts - self.design.tr_mul(&means_w);
        // An unknown uses up a reading as far as the readings, and not the prior, decide it.
        let decided = precisions.len() as f64 - factors.inverse().diagonal().dot(&precisions);
        let freedom = (count - decided).max(0.0) + 1.0;
        let squares = residuals_w.norm_squared() + self.usual_squares();

        let volume = factors.ln_determinant() - precisions.iter().map(|it| it.ln()).sum::<f64>();
        let misfit = squares / variance + moved_w.component_mul(&moved_w).dot(&precisions);
        let constant_squares = (&self.watts - self.weights * self.mean_w()).norm_squared() + self.usual_squares();
        let of_constant = count * (constant_squares / count).ln() + count;
        let evidence = (of_constant - count * variance.ln() - misfit - volume) / 2.0;
        Some(Solution { means_w, residuals_w, variance: squares / freedom, freedom, evidence, factors })
    }

    pub fn solve(&self) -> Option<Solution> {
        let mut solution = self.solve_with(self.usual_squares())?;
        for _ in 1..ROUNDS {
            solution = self.solve_with(solution.variance)?;
        }
        Some(solution).filter(|solution| solution.evidence.is_finite())
    }
}
