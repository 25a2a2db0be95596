//! Each loop's line in rate has an intercept of its own, drawn about the activity cost that all share.
//!
//! They are integrated out rather than solved for, which keeps the system at one unknown a row.

use crate::design::{Design, Equation, Term};
use std::collections::BTreeMap;

/// What one loop's equations say about its intercept.
pub struct Intercept {
    /// Sums over those equations, each weighted by its share of the SMs over its variance: of the terms, of the
    /// powers, and of that share itself.
    pub terms: Vec<Term>,
    pub power: f64,
    pub weight: f64,
    /// Of the intercept, once those equations are known.
    pub variance_w2: f64,
}

impl Intercept {
    /// `spread_w2` is the variance of intercepts from loop to loop.
    pub fn new(design: &Design, own: &[usize], variances: &[f64], spread_w2: f64) -> Self {
        let mut terms: BTreeMap<usize, f64> = BTreeMap::new();
        let mut power = 0.0;
        let mut weight = 0.0;
        for &at in own {
            let equation = &design.equations[at];
            let share = equation.sm_share / variances[at];
            for &(unknown, factor) in &equation.terms {
                *terms.entry(unknown).or_default() += share * factor;
            }
            power += share * equation.power_w;
            weight += share * equation.sm_share;
        }
        Self { terms: terms.into_iter().collect(), power, weight, variance_w2: spread_w2 / (1.0 + spread_w2 * weight) }
    }

    /// One of the loop's equations, less what the intercept takes up of both its sides.
    pub fn taken_from(&self, equation: &Equation) -> Equation {
        let share = equation.sm_share * self.variance_w2;
        let mut terms: BTreeMap<usize, f64> = self.terms.iter().map(|&(at, sum)| (at, -share * sum)).collect();
        for &(unknown, factor) in &equation.terms {
            *terms.entry(unknown).or_default() += factor;
        }
        Equation { terms: terms.into_iter().collect(), power_w: equation.power_w - share * self.power, ..*equation }
    }
}
