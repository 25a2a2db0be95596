//! A GPU's level and spread of power, from a few kernels.

use super::{Power, Standing};
use crate::{LearnError, require};
use picojoule_stats::{deviation, mean};
use serde::{Deserialize, Serialize};

const LEAST_KERNELS: usize = 3;
/// A new GPU's spread is taken to be within about this share of the known ones', or as far off as they are apart.
const SPREAD_DOUBT: f64 = 0.15;
/// Huber's constant: a kernel further off than so many deviations counts for less.
const ROBUST_FROM: f64 = 1.0;
const ROUNDS: usize = 10;

/// One GPU's range of power. The logarithm of watts is `level + spread x standing`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// The logarithm of an average kernel's watts.
    pub level: f64,
    /// The standard deviation of that logarithm among kernels.
    pub spread: f64,
    /// Of the interval, for what so few kernels leave open.
    pub widening: f64,
}

/// The sum of `term` over `(x, y)` points, each times its weight.
fn weighted_sum(points: &[(f64, f64)], weights: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    points.iter().zip(weights).map(|(&(x, y), weight)| weight * term(x, y)).sum()
}

impl Scale {
    /// The [`Standing::value`] of a kernel that draws this on the GPU.
    pub fn standing_of(self, power_w: f64) -> f64 {
        (power_w.ln() - self.level) / self.spread
    }

    /// What a kernel of this standing draws on the GPU.
    pub fn power(self, standing: Standing) -> Power {
        let watts = |margin: f64| (self.level + self.spread * (standing.value + margin * self.widening)).exp();
        Power { power_w: watts(0.0), low_w: watts(standing.margins[0]), high_w: watts(standing.margins[1]) }
    }

    /// A robust line whose slope is drawn to the known GPUs' `spreads`. `error` is a standing's deviation.
    pub(super) fn fit(measured: &[(f64, f64)], spreads: &[f64], error: f64) -> Result<Self, LearnError> {
        require("rows to calibrate on", measured.len(), LEAST_KERNELS)?;
        let usual = mean(spreads.iter().copied()).unwrap_or(0.0);
        let apart = deviation(spreads.iter().copied()).unwrap_or(0.0);
        let noise = (error * usual).max(1e-3);
        let pull = (noise / (SPREAD_DOUBT * usual).hypot(apart)).powi(2);
        let points: Vec<(f64, f64)> = measured.iter().map(|&(standing, watts)| (standing, watts.ln())).collect();
        let mut weights = vec![1.0; points.len()];
        let mut level = 0.0;
        let mut spread = usual;
        for _ in 0..ROUNDS {
            let all: f64 = weights.iter().sum();
            let mean_x = weighted_sum(&points, &weights, |x, _| x) / all;
            let mean_y = weighted_sum(&points, &weights, |_, y| y) / all;
            let products = weighted_sum(&points, &weights, |x, y| (x - mean_x) * (y - mean_y));
            let squares = weighted_sum(&points, &weights, |x, _| (x - mean_x).powi(2));
            spread = ((products + pull * usual) / (squares + pull)).max(0.1 * usual);
            level = mean_y - spread * mean_x;
            for (weight, (x, y)) in weights.iter_mut().zip(&points) {
                *weight = (ROBUST_FROM * noise / (y - level - spread * x).abs()).min(1.0);
            }
        }
        // A GPU that scatters more about the line than unseen programs do is unlike the known ones.
        let scatter = deviation(points.iter().map(|(x, y)| y - level - spread * x)).unwrap_or(0.0);
        let unlikeness = (scatter / (spread * error).max(1e-3)).max(1.0);
        Ok(Self { level, spread, widening: (1.0 + 2.0 / points.len() as f64).sqrt() * unlikeness })
    }
}
