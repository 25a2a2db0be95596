//! Least squares with some unknowns held non-negative: Lawson and Hanson's active set, on the normal equations.

use crate::sparse::Factors;
use nalgebra::{DMatrix, DVector};

const TOLERANCE: f64 = 1e-10;

/// Solves the normal equations `normal * x = rhs` as well as can be done with `x[i] >= 0` wherever `non_negative[i]`.
///
/// For a design `A` and data `y`, `normal` is `A'A` and `rhs` is `A'y`. `None` unless `normal` is positive definite.
pub fn nnls(normal: &DMatrix<f64>, rhs: &DVector<f64>, non_negative: &[bool]) -> Option<DVector<f64>> {
    let size = rhs.len();
    let right = DMatrix::from_column_slice(size, 1, rhs.as_slice());
    let least_descent = TOLERANCE * rhs.amax();
    let mut x = DVector::<f64>::zeros(size);
    // Where nearly all unknowns are positive, starting with every one free usually ends in one step.
    let mut is_free = vec![true; size];
    for _ in 0..10 * size + 10 {
        let free: Vec<usize> = (0..size).filter(|&i| is_free[i]).collect();
        let target = Factors::new(normal, &free)?.solve(&right).column(0).into_owned();

        // Go towards the target only until the first unknown reaches zero, and hold that one there.
        let crossing = free.iter().filter(|&&i| non_negative[i] && target[i] < 0.0);
        let shares = crossing.map(|&i| (i, x[i] / (x[i] - target[i])));
        if let Some((first, share)) = shares.min_by(|a, b| a.1.total_cmp(&b.1)) {
            x += (target - &x) * share;
            x[first] = 0.0;
            is_free[first] = false;
            continue;
        }

        x = target;
        let descent = rhs - normal * &x;
        let worth_freeing = (0..size).filter(|&i| !is_free[i] && descent[i] > least_descent);
        match worth_freeing.max_by(|&a, &b| descent[a].total_cmp(&descent[b])) {
            Some(steepest) => is_free[steepest] = true,
            None => return Some(x),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use nalgebra::{dmatrix, dvector};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    #[test]
    fn an_unknown_that_would_be_negative_is_zero_and_the_other_is_fitted_alone() {
        let normal = dmatrix![2.0, 1.0; 1.0, 2.0];
        let rhs = dvector![4.0, -1.0];
        assert!((nnls(&normal, &rhs, &[true, false]).unwrap() - dvector![3.0, -2.0]).amax() < 1e-12);
        assert!((nnls(&normal, &rhs, &[true, true]).unwrap() - dvector![2.0, 0.0]).amax() < 1e-12);
    }

    fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    proptest! {
        #![proptest_config(seeded())]

        /// For a convex problem these conditions prove the optimum.
        #[test]
        fn the_answer_meets_the_karush_kuhn_tucker_conditions(
            cells in vec(-1.0..1.0_f64, 72), data in vec(-5.0..5.0_f64, 12), bounded in vec(any::<bool>(), 6),
        ) {
            let design = DMatrix::from_vec(12, 6, cells);
            let normal = design.tr_mul(&design);
            let rhs = design.tr_mul(&DVector::from_vec(data));
            let x = nnls(&normal, &rhs, &bounded).unwrap();
            let gradient = &normal * &x - &rhs;
            for i in 0..6 {
                let is_held = bounded[i] && x[i] == 0.0;
                prop_assert!(!bounded[i] || x[i] >= 0.0);
                prop_assert!(gradient[i] > -1e-7, "{x} {gradient}");
                prop_assert!(is_held || gradient[i] < 1e-7, "{x} {gradient}");
            }
        }
    }
}
