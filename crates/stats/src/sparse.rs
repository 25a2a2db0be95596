//! Solves normal equations in which most unknowns meet only a few others.

use nalgebra::DMatrix;
use nalgebra_sparse::{CooMatrix, CscMatrix, factorization::CscCholesky};

/// The inverse of a symmetric matrix, quickly if most of its cells are zero. `None` unless it is positive definite.
pub fn inverse(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let size = matrix.nrows();
    let all: Vec<usize> = (0..size).collect();
    let factors = Factors::new(matrix, &all)?;
    Some(factors.solve(&DMatrix::identity(size, size)))
}

pub(crate) struct Factors {
    /// The unknowns, those with the fewest neighbours first, which keeps the factors as sparse as the matrix.
    order: Vec<usize>,
    cholesky: CscCholesky<f64>,
}

impl Factors {
    /// Of the rows and columns `kept`. `None` unless those are positive definite.
    pub(crate) fn new(matrix: &DMatrix<f64>, kept: &[usize]) -> Option<Self> {
        let mut order = kept.to_vec();
        order.sort_by_cached_key(|&at| matrix.column(at).iter().filter(|cell| **cell != 0.0).count());
        let mut cells = CooMatrix::new(order.len(), order.len());
        for (column, &from) in order.iter().enumerate() {
            let values = matrix.column(from);
            for (row, &at) in order.iter().enumerate() {
                if values[at] != 0.0 {
                    cells.push(row, column, values[at]);
                }
            }
        }
        let cholesky = CscCholesky::factor(&CscMatrix::from(&cells)).ok()?;
        Some(Self { order, cholesky })
    }

    /// The unknowns that were not kept are zero.
    pub(crate) fn solve(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let solved = self.cholesky.solve(&right.select_rows(&self.order));
        let mut whole = DMatrix::zeros(right.nrows(), right.ncols());
        for (from, mut into) in solved.column_iter().zip(whole.column_iter_mut()) {
            for (&at, &value) in self.order.iter().zip(from.iter()) {
                into[at] = value;
            }
        }
        whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nalgebra::dmatrix;

    #[test]
    fn the_second_difference_matrix_has_its_known_inverse() {
        let found = inverse(&dmatrix![2.0, -1.0, 0.0; -1.0, 2.0, -1.0; 0.0, -1.0, 2.0]).unwrap();
        let known = dmatrix![3.0, 2.0, 1.0; 2.0, 4.0, 2.0; 1.0, 2.0, 3.0] / 4.0;
        assert!((found - known).amax() < 1e-12);
    }

    #[test]
    fn an_indefinite_matrix_is_refused() {
        assert_eq!(inverse(&dmatrix![1.0, 2.0; 2.0, 1.0]), None);
    }
}
