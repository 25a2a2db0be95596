//! Weighs, for each visit, whether a load that nothing lists added to its power.
//!
//! Such a load only ever adds. A loop's clean visits lie on one line in rate, which meets the axis near the other
//! loops' lines. So each line that a loop might have is tried, and is believed as far as it leaves its visits on it
//! or above it.

use crate::design::Design;
use crate::observe::{Observation, by_shape};
use crate::solution::Solution;
use picojoule_stats::{mean, quantile};
use std::f64::consts::{SQRT_2, TAU};

/// A quarter of a normal variable's sizes lie below so many deviations.
const LOWER_QUARTILE: f64 = 0.3186;
const LEAST_PAIRS: usize = 12;
/// The scatter is taken to double in variance at this load, until the fit's own can be trusted.
const DOUBLING_LOAD_W: f64 = 200.0;
/// Scatter this many times that of the quietest repeats is not the card's own.
const MOST_EXCESS_SCATTER: f64 = 1.5;
/// Leaving the highest visits out shrinks the fit's scatter, which would condemn the next highest. It stops here.
const LEAST_SCATTER_SHARE: f64 = 0.7;
const LEAST_SCATTER_W: f64 = 0.3;
/// The least and the most that loops' intercepts are taken to spread by.
const INTERCEPT_SPREAD_W: [f64; 2] = [0.8, 2.5];
/// An H100's repeats differ by up to this share of their load, for its ripple and for steps in its voltage.
const OWN_SCATTER_SHARE: f64 = 0.015;
/// Deviations of the intercept to try, and their weights: Gauss and Hermite's rule.
const INTERCEPTS: [(f64, f64); 7] = [
    (-3.750, 0.000_548),
    (-2.367, 0.030_757),
    (-1.154, 0.240_123),
    (0.0, 0.457_143),
    (1.154, 0.240_123),
    (2.367, 0.030_757),
    (3.750, 0.000_548),
];
const MOST_SLOPES: f64 = 100.0;
/// How often a visit is off in either direction for no known reason, and by how many watts.
const GLITCH_CHANCE: f64 = 0.002;
const GLITCH_W: f64 = 10.0;

/// A load that would meet all visits of one shape by no more than this chance did not: those watts are the loop's.
const LEAST_COINCIDENCE: f64 = 0.002;

/// A hidden load, over a whole run.
#[derive(Clone, Copy, Debug)]
pub struct HiddenLoad {
    /// Of the visits that it is in.
    pub share: f64,
    /// Its mean there.
    pub watts: f64,
}

/// A hidden load in one visit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Burden {
    pub chance: f64,
    /// The expected values of its watts and of their square, with the chance in them.
    pub watts: f64,
    square_w2: f64,
}

impl Burden {
    pub fn deviation_w(self) -> f64 {
        (self.square_w2 - self.watts.powi(2)).max(0.0).sqrt()
    }
}

/// One visit, against its loop's fitted line without the loop's own intercept.
#[derive(Clone, Copy)]
struct Point {
    residual_w: f64,
    deviation_w: f64,
    /// Of the loop's highest rate, and of the SMs.
    rate_share: f64,
    sm_share: f64,
}

/// A fit's visits, ready to be weighed.
pub struct Scales {
    points: Vec<Point>,
    loops: Vec<Vec<usize>>,
    /// The visits of each loop in each shape.
    shapes: Vec<Vec<usize>>,
    intercept_spread_w: f64,
    /// The fit's scatter is well above that of its quietest repeats.
    pub is_scatter_excessive: bool,
}

/// The scatter at no load, from the nearest quarter of the pairs of like visits. A hidden load spares those.
fn quiet_scatter_w(visits: &[Observation], shapes: &[Vec<usize>], residuals_w: &[f64]) -> Option<f64> {
    let mut differences_w = Vec::new();
    for pair in shapes.iter().flat_map(|own| own.windows(2)) {
        let [earlier, later] = [pair[0], pair[1]];
        // Two slices of one plateau share its noise.
        if visits[earlier].place != visits[later].place {
            differences_w.push((residuals_w[later] - residuals_w[earlier]).abs() / load_factor(&visits[later]));
        }
    }
    if differences_w.len() < LEAST_PAIRS {
        return None;
    }
    Some(f64::max(quantile(differences_w, 0.25)? / (LOWER_QUARTILE * SQRT_2), LEAST_SCATTER_W))
}

fn load_factor(visit: &Observation) -> f64 {
    f64::hypot(1.0, visit.work_w / DOUBLING_LOAD_W)
}

fn normal_density(value: f64, deviation: f64) -> f64 {
    (-0.5 * (value / deviation).powi(2)).exp() / (deviation * TAU.sqrt())
}

impl HiddenLoad {
    /// Where a search starts.
    pub const SUSPECTED: Self = Self { share: 0.2, watts: 15.0 };

    /// What the visits' burdens add up to.
    pub fn of(burdens: &[Burden]) -> Option<Self> {
        let share = mean(burdens.iter().map(|burden| burden.chance))?.max(1e-6);
        Some(Self { share, watts: mean(burdens.iter().map(|burden| burden.watts))? / share })
    }

    /// The density of a visit that lies so far above its line, and the part of that in which it bears this load.
    fn densities(self, above_w: f64, deviation_w: f64) -> (f64, f64) {
        // Its sizes follow a gamma distribution, which leaves the smallest to the noise.
        let scale_w = self.watts.max(3.0 * deviation_w) / 2.0;
        let burdened = self.share * above_w.max(0.0) / scale_w.powi(2) * (-above_w.max(0.0) / scale_w).exp();
        let glitch = GLITCH_CHANCE / (2.0 * GLITCH_W) / (1.0 + (above_w / GLITCH_W).abs()).powi(2);
        (burdened + (1.0 - self.share) * (normal_density(above_w, deviation_w) + glitch), burdened)
    }
}

impl Scales {
    /// On a card that [`Solution::has_own_scatter`], the highest intercepts would pass for a load. So each is taken
    /// for its loop's own, and only the loops that have visits to spare can show one.
    pub fn new(visits: &[Observation], design: &Design, solution: &Solution, has_own_scatter: bool) -> Self {
        let equations = if has_own_scatter { &solution.centred } else { &design.equations };
        let left_w = equations.iter().map(|equation| equation.power_w - solution.predicted_w(&equation.terms));
        let residuals_w: Vec<f64> = visits.iter().zip(left_w).map(|(visit, left_w)| left_w + visit.hidden_w).collect();
        let shapes = by_shape(visits);
        let quiet_w = quiet_scatter_w(visits, &shapes, &residuals_w);
        let most_w = quiet_w.map_or(f64::INFINITY, |quiet_w| MOST_EXCESS_SCATTER * quiet_w);
        let least_w = quiet_w.map_or(LEAST_SCATTER_W, |quiet_w| LEAST_SCATTER_SHARE * quiet_w);
        let mut points = Vec::new();
        for ((visit, equation), &residual_w) in visits.iter().zip(&design.equations).zip(&residuals_w) {
            let fitted_w = solution.scatter.of_load_w2(equation.power_w - design.lowest_w).sqrt();
            let own_w = fitted_w.min(most_w * load_factor(visit)).max(least_w);
            let own_w = if has_own_scatter { own_w.hypot(OWN_SCATTER_SHARE * visit.work_w) } else { own_w };
            // A visit at another clock is not judged.
            let deviation_w =
                if visit.clock.is_off { own_w.hypot(equation.doubt_w) } else { own_w.hypot(visit.ripple_doubt_w) };
            points.push(Point { residual_w, deviation_w, rate_share: 1.0, sm_share: equation.sm_share });
        }
        for own in &design.loops {
            let fastest = own.iter().map(|&at| visits[at].trips_per_s).fold(f64::MIN_POSITIVE, f64::max);
            for &at in own {
                points[at].rate_share = (visits[at].trips_per_s / fastest).max(1e-3);
            }
        }
        let spread_w = if has_own_scatter { 0.0 } else { solution.intercept_spread_w() };
        Self {
            points,
            shapes,
            loops: design.loops.iter().chain([&design.rests]).cloned().collect(),
            intercept_spread_w: spread_w.clamp(INTERCEPT_SPREAD_W[0], INTERCEPT_SPREAD_W[1]),
            is_scatter_excessive: solution.visit_scatter_w().hypot(spread_w / 2.0) > most_w,
        }
    }

    /// Of the clean visits that would show a load best.
    pub fn usual_deviation_w(&self, has_own_scatter: bool) -> f64 {
        let share = if has_own_scatter { 0.0 } else { 0.5 };
        quantile(self.points.iter().map(|point| point.deviation_w), share).unwrap_or(LEAST_SCATTER_W)
    }

    /// By visit, if the run has such a load.
    pub fn weigh(&self, load: HiddenLoad) -> Vec<Burden> {
        let mut burdens = vec![Burden::default(); self.points.len()];
        for own in &self.loops {
            let points: Vec<Point> = own.iter().map(|&at| self.points[at]).collect();
            for (&at, burden) in own.iter().zip(self.weigh_loop(&points, load)) {
                burdens[at] = burden;
            }
        }
        for own in self.shapes.iter().filter(|own| own.len() > 1) {
            if own.iter().all(|&at| burdens[at].chance > 0.5) && load.share.powi(own.len() as i32) < LEAST_COINCIDENCE {
                for &at in own {
                    burdens[at] = Burden::default();
                }
            }
        }
        burdens
    }

    fn weigh_loop(&self, points: &[Point], load: HiddenLoad) -> Vec<Burden> {
        let mut lines = Vec::new();
        for rise_w in rises_to_try_w(points, load) {
            for (deviations, weight) in INTERCEPTS {
                let line = Line { rise_w, intercept_w: deviations * self.intercept_spread_w };
                let fit = points.iter().map(|point| load.densities(line.above_w(point), point.deviation_w).0.ln());
                lines.push((line, weight.ln() + fit.sum::<f64>()));
            }
        }
        let best = lines.iter().map(|(_, belief)| *belief).fold(f64::NEG_INFINITY, f64::max);
        lines.retain(|(_, belief)| belief - best > -12.0);
        let total: f64 = lines.iter().map(|(_, belief)| (belief - best).exp()).sum();

        let mut burdens = vec![Burden::default(); points.len()];
        for (line, belief) in lines {
            for (point, burden) in points.iter().zip(&mut burdens) {
                let above_w = line.above_w(point);
                let (all, burdened) = load.densities(above_w, point.deviation_w);
                let chance = (belief - best).exp() / total * burdened / all;
                burden.chance += chance;
                burden.watts += chance * above_w;
                burden.square_w2 += chance * above_w.powi(2);
            }
        }
        burdens
    }
}

/// Against the fitted one.
#[derive(Clone, Copy)]
struct Line {
    /// At the loop's highest rate.
    rise_w: f64,
    intercept_w: f64,
}

impl Line {
    fn above_w(self, point: &Point) -> f64 {
        point.residual_w - self.rise_w * point.rate_share - self.intercept_w * point.sm_share
    }
}

/// From well below the loop's fast visits, which may all bear the load, to just above them.
fn rises_to_try_w(points: &[Point], load: HiddenLoad) -> Vec<f64> {
    let fast = points.iter().filter(|point| point.rate_share > 0.7);
    let Some(deviation_w) = fast.clone().map(|point| point.deviation_w).reduce(f64::min) else { return Vec::new() };
    let rises_w = fast.map(|point| point.residual_w / point.rate_share);
    let margin_w = 3.0 * deviation_w + 2.0 * INTERCEPT_SPREAD_W[1];
    let least_w = rises_w.clone().fold(f64::INFINITY, f64::min) - margin_w - 2.0 * load.watts;
    let most_w = rises_w.fold(f64::NEG_INFINITY, f64::max) + margin_w;
    let count = ((most_w - least_w) / deviation_w).ceil().clamp(1.0, MOST_SLOPES);
    (0..=count as u32).map(|step| least_w + (most_w - least_w) * f64::from(step) / count).collect()
}
