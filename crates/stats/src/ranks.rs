//! Ranks, and how well two rankings agree.

use crate::mean;

/// Each value's place in rising order, from 1. Equal values share the mean of their places.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut ranks = vec![0.0; values.len()];
    let mut below = 0;
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        for &at in tied {
            ranks[at] = below as f64 + (tied.len() + 1) as f64 / 2.0;
        }
        below += tied.len();
    }
    ranks
}

/// Spearman's rank correlation, from -1 to 1. `None` for fewer than three pairs, and if one side never varies.
pub fn spearman(pairs: &[(f64, f64)]) -> Option<f64> {
    if pairs.len() < 3 {
        return None;
    }
    let (xs, ys): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let xs = centred_ranks(&xs)?;
    let ys = centred_ranks(&ys)?;
    let scale = (dot(&xs, &xs) * dot(&ys, &ys)).sqrt();
    if scale == 0.0 {
        return None;
    }
    Some(dot(&xs, &ys) / scale)
}

fn centred_ranks(values: &[f64]) -> Option<Vec<f64>> {
    let ranks = ranks(values);
    let centre = mean(ranks.iter().copied())?;
    Some(ranks.into_iter().map(|rank| rank - centre).collect())
}

fn dot(xs: &[f64], ys: &[f64]) -> f64 {
    xs.iter().zip(ys).map(|(x, y)| x * y).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_share_their_places() {
        assert_eq!(ranks(&[30.0, 10.0, 20.0, 20.0]), [4.0, 1.0, 2.5, 2.5]);
    }

    #[test]
    fn only_the_order_counts() {
        assert_eq!(spearman(&[(1.0, 10.0), (2.0, 500.0), (3.0, 501.0)]), Some(1.0));
        assert_eq!(spearman(&[(1.0, 3.0), (2.0, 2.0), (3.0, 1.0)]), Some(-1.0));
    }

    #[test]
    fn swaps_and_ties_give_the_known_correlations() {
        // Without ties it is 1 - 6 sum(d²) / (n³ - n), and the squares add up to 4.
        let swapped = spearman(&[(1.0, 2.0), (2.0, 1.0), (3.0, 4.0), (4.0, 3.0), (5.0, 5.0)]).unwrap();
        assert!((swapped - (1.0 - 6.0 * 4.0 / 120.0)).abs() < 1e-12);
        let tied = spearman(&[(1.0, 1.0), (2.0, 1.0), (3.0, 2.0), (4.0, 3.0)]).unwrap();
        assert!((tied - 0.9_f64.sqrt()).abs() < 1e-12);
    }

    #[test]
    fn two_pairs_or_a_constant_side_give_nothing() {
        assert_eq!(spearman(&[(1.0, 1.0), (2.0, 2.0)]), None);
        assert_eq!(spearman(&[(1.0, 3.0), (2.0, 3.0), (3.0, 3.0)]), None);
    }
}
