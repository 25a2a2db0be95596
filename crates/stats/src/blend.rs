//! A curve through a few points, as the mean of many guesses, each weighed by how well it fits them.

use nalgebra::{DMatrix, DVector};

/// Places this far apart stray from a guess almost independently.
const REACH: f64 = 0.3;

/// What a curve may be like before any point of it is known. Every list has a value for each place.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    /// The logarithm of how likely it is.
    pub log_weight: f64,
    /// Its most likely values.
    pub means: Vec<f64>,
    /// Each may be added with a factor that is a standard normal variable.
    pub shapes: Vec<Vec<f64>>,
}

/// How far the points may lie from any guess, as standard deviations.
#[derive(Clone, Copy, Debug)]
pub struct Slack {
    /// Alike at places that are near each other.
    pub stray: f64,
    /// Of each point by itself.
    pub noise: f64,
}

/// The guess bent towards what is `known`, and the logarithm of its weight then.
fn bent(guess: &Guess, places: &[f64], known: &[f64], slack: Slack) -> Option<(DVector<f64>, f64)> {
    let covariance = DMatrix::from_fn(places.len(), known.len(), |a, b| {
        let of_shapes: f64 = guess.shapes.iter().map(|shape| shape[a] * shape[b]).sum();
        of_shapes + slack.stray.powi(2) * (-(places[a] - places[b]).abs() / REACH).exp()
    });
    let noise = DMatrix::identity(known.len(), known.len()) * slack.noise.powi(2);
    let factored = (covariance.rows(0, known.len()) + noise).cholesky()?;
    let misses = DVector::from_iterator(known.len(), known.iter().zip(&guess.means).map(|(value, mean)| value - mean));
    let pulls = factored.solve(&misses);
    let log_weight = guess.log_weight - 0.5 * (misses.dot(&pulls) + factored.ln_determinant());
    Some((DVector::from_column_slice(&guess.means) + covariance * pulls, log_weight))
}

/// The curve at all `places`, which span about 0 to 1. Its values at the first few are `known`.
///
/// ```
/// use picojoule_stats::{Guess, Slack, blend};
///
/// let places = [0.0, 1.0, 0.5];
/// let line = Guess { log_weight: 0.0, means: vec![0.0; 3], shapes: vec![vec![10.0; 3], places.map(|x| 10.0 * x).into()] };
/// let curve = blend(&places, &[1.0, 3.0], Slack { stray: 0.01, noise: 0.01 }, [line]).unwrap();
/// assert!((curve[2] - 2.0).abs() < 0.01);
/// ```
pub fn blend(
    places: &[f64],
    known: &[f64],
    slack: Slack,
    guesses: impl IntoIterator<Item = Guess>,
) -> Option<Vec<f64>> {
    let all: Vec<_> = guesses.into_iter().filter_map(|guess| bent(&guess, places, known, slack)).collect();
    let most = all.iter().map(|(_, log_weight)| *log_weight).reduce(f64::max).filter(|most| most.is_finite())?;
    let mut sum = DVector::zeros(places.len());
    let mut total = 0.0;
    for (curve, log_weight) in all {
        let weight = (log_weight - most).exp();
        sum += curve * weight;
        total += weight;
    }
    Some((sum / total).data.into())
}
