//! Ordinary least squares with intervals, for the few plateaus of an experiment.

use crate::estimate::around;
use nalgebra::{DMatrix, DVector};
use picojoule_stats::t95;
use picojoule_types::Estimate;

/// With fewer, chance can make the scatter look like nothing.
const LEAST_FREEDOM: usize = 3;

/// Each point is its factors and its value. Gives a coefficient for each factor, beside a constant that is not returned.
pub fn regress(points: &[(Vec<f64>, f64)]) -> Option<Vec<Estimate>> {
    let count = points.first()?.0.len() + 1;
    let freedom = points.len().checked_sub(count).filter(|freedom| *freedom >= LEAST_FREEDOM)?;
    let factors =
        DMatrix::from_fn(points.len(), count, |row, column| points[row].0.get(column).copied().unwrap_or(1.0));
    let values = DVector::from_fn(points.len(), |row, _| points[row].1);
    // The ridge lets a factor that never varies pass, with an interval that says nothing.
    let inverse = (factors.tr_mul(&factors) + DMatrix::identity(count, count) * 1e-9).cholesky()?.inverse();
    let coefficients = &inverse * factors.tr_mul(&values);
    let variance = (values - factors * &coefficients).norm_squared() / freedom as f64;
    let t95 = t95(freedom as f64)?;
    let estimate = |at: usize| around(coefficients[at], t95 * (variance * inverse[(at, at)]).sqrt());
    Some((0..count - 1).map(estimate).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_its_textbook_slope_and_interval() {
        let points = [(1.0, 2.0), (2.0, 4.0), (3.0, 5.0), (4.0, 4.0), (5.0, 5.0)].map(|(x, y)| (vec![x], y));
        let slope = regress(&points).unwrap()[0];
        // The residuals' squares add up to 2.4, and Student's quantile for three degrees of freedom is 3.1824.
        assert!((slope.value - 0.6).abs() < 1e-6);
        assert!((slope.half_width() - 3.1824 * (2.4_f64 / 3.0 / 10.0).sqrt()).abs() < 1e-3);
        assert!(regress(&points[..4]).is_none());
    }
}
