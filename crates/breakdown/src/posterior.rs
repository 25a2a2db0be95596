//! What the readings say of each column's watts, over all the accounts that fit them.

use crate::activity::{Activity, Response};
use crate::alignment::{Account, Chosen, rate_doubt, weights};
use crate::linear::Problem;
use crate::model::{FIRST_KERNEL, Levels, OUTSIDE, Prior, REST};
use nalgebra::{DMatrix, DVector};
use picojoule_agree::BoardPower;
use picojoule_stats::{Z95, t95};
use rayon::prelude::*;

const MOST_READINGS: usize = 20_000;
/// No account is quite right, so the scores of two differ by more than they should.
const SCORE_TRUST: f64 = 0.5;
/// A part is known if neither its deviation nor the prior's hold on it is above this share of the spread of kernels.
const KNOWN_SHARE: f64 = 0.2;
/// What the model leaves out, as deviations: a share of any energy, and of what sets it apart from the mean. The second
/// is for the part of a step that a board takes seconds over.
const MODEL_SHARE: f64 = 0.003;
const CONTRAST_SHARE: f64 = 0.02;
/// Nor does a sensor keep to a straight line. An RTX 3090's reads a light load up to 5 W low.
const BEND_W: f64 = 1.0;
/// Of the spread of kernels, how much launches of one may differ without the readings showing it...
const SPLIT_SHARE: f64 = 0.3;
/// ...and where they do show it, the difference is up to this many times their straying.
const STRAY_FACTOR: f64 = 2.5;
/// The log of a steady mix never shows how far its kernels lie apart, so the prior can be too narrow.
const GUESS_FACTOR: f64 = 1.5;

/// The readings, and what the best account makes of them.
pub struct Fitted {
    pub response: Response,
    pub chosen: Chosen,
    pub fitted_w: DVector<f64>,
    pub residual_w: f64,
}

struct Fit {
    means_w: DVector<f64>,
    covariance: DMatrix<f64>,
    /// What the covariance grows by, for a scatter that few readings give.
    widening: f64,
    fitted: Fitted,
}

pub struct Posterior {
    pub means_w: DVector<f64>,
    covariance: DMatrix<f64>,
    /// How far each column's watts move, when the prior of another moves by its deviation.
    holds_w: DMatrix<f64>,
    pub levels: Levels,
    pub best: Fitted,
}

/// A part of the run: the seconds of each column in it, and the joules by which each column's prior can move it.
#[derive(Clone)]
pub struct Share {
    pub seconds: DVector<f64>,
    pub holds_j: DVector<f64>,
}

impl Share {
    pub fn time_s(&self) -> f64 {
        self.seconds[REST]
    }

    /// How far the priors can move it, all pulling one way.
    pub fn hold_j(&self) -> f64 {
        self.holds_j.lp_norm(1)
    }

    pub fn add(&mut self, other: &Self) {
        self.seconds += &other.seconds;
        self.holds_j += &other.holds_j;
    }
}

/// How many readings are worth one that is independent.
fn likeness(residuals_w: &DVector<f64>) -> f64 {
    let count = residuals_w.len();
    let at_lag = |lag: usize| residuals_w.rows(0, count - lag).dot(&residuals_w.rows(lag, count - lag));
    let correlations = (1..count / 4).map(|lag| at_lag(lag) / at_lag(0));
    1.0 + 2.0 * correlations.take_while(|correlation| *correlation > 0.05).sum::<f64>()
}

/// The response with each of its four figures moved by a tenth of what it may be off.
fn nudged(response: Response, power: &BoardPower) -> [Response; 4] {
    let [one_s, other_s] = response.windows_s;
    [
        Response { middle_s: response.middle_s + 0.05 * response.reach_s(), ..response },
        Response { fast_share: response.fast_share + 0.1 * rate_doubt(power).min(1e-3), ..response },
        Response { windows_s: [1.05 * one_s, other_s], ..response },
        Response { windows_s: [one_s, 1.05 * other_s], ..response },
    ]
}

fn fit(activity: &Activity, power: &BoardPower, levels: Levels, response: Response) -> Option<Fit> {
    let prior = &activity.model.prior(levels);
    let chosen = Chosen::around(power, response, activity.time_s, MOST_READINGS);
    let seen = activity.seen(response, &chosen.times_s);
    let weights = weights(&seen);
    let first_w = Problem::new(seen.clone(), &chosen.watts, &weights, prior).solve()?.means_w;
    let first_fitted_w = seen.tr_mul(&first_w);

    // The response was fitted too, so each of its figures is one more unknown.
    let width = seen.nrows();
    let mut design = seen.insert_rows(width, 4, 0.0);
    for (at, other) in nudged(response, power).into_iter().enumerate() {
        let change_w = activity.seen(other, &chosen.times_s).tr_mul(&first_w) - &first_fitted_w;
        design.set_row(width + at, &change_w.transpose());
    }
    let prior = Prior {
        means_w: prior.means_w.clone().insert_rows(width, 4, 0.0),
        deviations_w: prior.deviations_w.clone().insert_rows(width, 4, 10.0),
    };
    let problem = Problem::new(design.clone(), &chosen.watts, &weights, &prior);
    let plain = problem.solve()?;
    let likeness = likeness(&plain.residuals_w);
    // The search has had its pick of many responses, so few readings fit better than they should.
    let doubted = plain.variance + (levels.spread_w() / plain.freedom).powi(2);
    let solution = problem.solve_with(doubted * likeness)?;
    Some(Fit {
        means_w: solution.means_w.rows(0, width).into(),
        covariance: solution.covariance().view((0, 0), (width, width)).into(),
        widening: (t95((plain.freedom / likeness).max(3.0))? / Z95).powi(2),
        fitted: Fitted {
            response,
            fitted_w: design.tr_mul(&solution.means_w),
            chosen,
            residual_w: plain.variance.sqrt(),
        },
    })
}

impl Posterior {
    /// `accounts` has the best first.
    pub fn new(activity: &Activity, power: &BoardPower, levels: Levels, accounts: &[Account]) -> Option<Self> {
        let prior = activity.model.prior(levels);
        let best_score = accounts.first()?.score;
        let weighed = |it: &Account| {
            Some(((SCORE_TRUST * (it.score - best_score)).exp(), fit(activity, power, levels, it.response)?))
        };
        let fits: Vec<(f64, Fit)> = accounts.par_iter().filter_map(weighed).collect();
        let total: f64 = fits.iter().map(|(weight, _)| weight).sum();
        let width = activity.model.width();
        let mut means_w = DVector::zeros(width);
        for (weight, fit) in &fits {
            means_w += &fit.means_w * (weight / total);
        }
        let mut covariance = DMatrix::zeros(width, width);
        let mut holds_w = DMatrix::zeros(width, width);
        for (weight, fit) in &fits {
            let off_w = &fit.means_w - &means_w;
            covariance += (&fit.covariance * fit.widening + &off_w * off_w.transpose()) * (weight / total);
            holds_w += &fit.covariance * (weight / total);
        }
        // The drift's prior is no guess at a kernel, and what lies outside is in no part.
        for (column, mut holds) in holds_w.row_iter_mut().enumerate() {
            let is_guess = column < activity.model.first_knot() && !OUTSIDE.contains(&column);
            holds *= if is_guess { prior.deviations_w[column].recip() } else { 0.0 };
        }
        Some(Self { means_w, covariance, holds_w, levels, best: fits.into_iter().next()?.1.fitted })
    }

    pub fn share(&self, seconds: Vec<f64>) -> Share {
        let seconds = DVector::from_vec(seconds);
        Share { holds_j: &self.holds_w * &seconds, seconds }
    }

    pub fn energy_j(&self, share: &Share) -> f64 {
        self.means_w.dot(&share.seconds)
    }

    fn variance(&self, share: &Share) -> f64 {
        (&self.covariance * &share.seconds).dot(&share.seconds).max(0.0)
    }

    /// Whether the readings decide it, and not the priors.
    pub fn is_known(&self, share: &Share) -> bool {
        let most_j = KNOWN_SHARE * self.levels.spread_w() * share.time_s();
        most_j > 0.0 && share.hold_j() <= most_j && self.variance(share).sqrt() <= most_j
    }

    /// Launches of one kernel for different ends need not draw the same. This is the deviation of a share that holds only
    /// some of them, of those in `whole`. It lasts `stretch_s` at a time.
    pub fn split_doubt_j(&self, share: &Share, whole: &Share, kernels: usize, stretch_s: f64) -> f64 {
        let Fitted { response, chosen, residual_w, .. } = &self.best;
        let span_s = chosen.times_s.last().zip(chosen.times_s.first()).map_or(0.0, |(last, first)| last - first);
        let finest_s = 2.0 * response.reach_s().max(span_s / chosen.times_s.len() as f64);
        let spread_w = self.levels.spread_w();
        // A difference that lasts long enough would show as readings that stray.
        let doubt_w =
            if stretch_s < finest_s { spread_w } else { (SPLIT_SHARE * spread_w).max(STRAY_FACTOR * residual_w) };
        let own = (FIRST_KERNEL..FIRST_KERNEL + kernels).filter(|column| share.seconds[*column] > 0.0);
        let split_s = own.map(|column| share.seconds[column] * (1.0 - share.seconds[column] / whole.seconds[column]));
        doubt_w * split_s.fold(0.0, f64::hypot)
    }

    /// Whether that doubt leaves it a figure.
    pub fn bears_split(&self, share: &Share, split_doubt_j: f64) -> bool {
        split_doubt_j <= SPLIT_SHARE * self.levels.spread_w() * share.time_s()
    }

    /// Half of its 95 % interval, in the run `whole`.
    pub fn half_width_j(&self, share: &Share, whole: &Share, split_doubt_j: f64) -> f64 {
        let energy_j = self.energy_j(share);
        let contrast_j = energy_j - self.energy_j(whole) * share.time_s() / whole.time_s();
        let own_j = self.variance(share).sqrt() * if self.is_known(share) { 1.0 } else { GUESS_FACTOR };
        let doubts_j = [MODEL_SHARE * energy_j, CONTRAST_SHARE * contrast_j, BEND_W * share.time_s(), split_doubt_j];
        Z95 * doubts_j.into_iter().fold(own_j, f64::hypot)
    }
}
