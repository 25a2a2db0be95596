//! Finds the loops whose line in rate passes far from the others', with no repeat to confirm it.
//!
//! Two visits always lie on a line, so a brief load on one of them leaves no residual. It shows only in where that
//! line meets the axis. A real card has such loops too, and a second visit tells which it is.

use crate::design::Design;
use crate::observe::{Observation, by_shape};
use crate::solution::{Residual, Solution};
use picojoule_stats::median;
use picojoule_types::Purpose;
use std::collections::{HashMap, HashSet};

/// Half of a normal variable's sizes lie below so many deviations.
const MEDIAN_SIZE: f64 = 0.6745;
/// With fewer loops, nothing shows what is usual.
const LEAST_LOOPS: usize = 8;
/// The median of a few loops can be small by chance, so the usual size is taken to be at least this.
const LEAST_USUAL_DEVIATIONS: f64 = 0.4;

/// The loops' intercepts that stand unconfirmed, by benchmark.
///
/// Their deviations go by the median loop, as the outliers themselves widen the fit's spread.
pub fn unconfirmed_intercepts<'a>(
    visits: &[Observation<'a>],
    design: &Design,
    solution: &Solution,
) -> HashMap<&'a str, Residual> {
    let sizes: Vec<f64> = solution.intercepts.iter().map(|it| it.deviations.abs()).filter(|size| *size > 0.0).collect();
    let Some(median_size) = median(sizes.iter().copied()).filter(|_| sizes.len() >= LEAST_LOOPS) else {
        return HashMap::new();
    };
    let usual = (median_size / MEDIAN_SIZE).max(LEAST_USUAL_DEVIATIONS);
    let unrepeated = with_a_lone_visit(visits);
    let mut found = HashMap::new();
    for (own, intercept) in design.loops.iter().zip(&solution.intercepts) {
        let id = visits[own[0]].benchmark.id.as_str();
        if unrepeated.contains(id) {
            found.insert(id, Residual { deviations: intercept.deviations / usual, ..*intercept });
        }
    }
    found
}

/// The rows that have only one plateau at one of their rates.
fn with_a_lone_visit<'a>(visits: &[Observation<'a>]) -> HashSet<&'a str> {
    let mut ids = HashSet::new();
    for own in by_shape(visits) {
        let first = &visits[own[0]];
        if first.plateau.purpose == Purpose::Row && own.iter().all(|&at| visits[at].place == first.place) {
            ids.insert(first.benchmark.id.as_str());
        }
    }
    ids
}
