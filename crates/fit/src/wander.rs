//! Lets the floor wander through a run that was disturbed.
//!
//! Leakage shows only in slow changes of temperature, so any slow change of power can pass for it. Where there is a
//! sign of one, the floor gets a free course through the run. Leakage then rests on its prior, and the intervals widen.

use crate::effects::Effect;
use crate::solution::Solution;

/// The course bends after so many plateaus, and at most so many times.
const LEAST_PLATEAUS_BETWEEN_BENDS: usize = 6;
const MOST_BENDS: usize = 60;
/// Neighbouring visits' residuals that go together more than this, and more than chance would have it, show wander.
const LEAST_CORRELATION: f64 = 0.15;
const CHANCE_DEVIATIONS: f64 = 3.0;

/// For a visit at this `place` among a run's `plateaus`: its weights on the bends before and after it.
pub fn effects(place: usize, plateaus: usize) -> [(Effect, f64); 2] {
    let spacing = plateaus.div_ceil(MOST_BENDS).max(LEAST_PLATEAUS_BETWEEN_BENDS);
    let share_past = (place % spacing) as f64 / spacing as f64;
    [(Effect::Wander(place / spacing), 1.0 - share_past), (Effect::Wander(place / spacing + 1), share_past)]
}

pub fn shows_in_residuals(solution: &Solution) -> bool {
    let residuals = &solution.residuals;
    let products: f64 = residuals.windows(2).map(|pair| pair[0].deviations * pair[1].deviations).sum();
    let squares: f64 = residuals.iter().map(|each| each.deviations.powi(2)).sum();
    products > squares * LEAST_CORRELATION.max(CHANCE_DEVIATIONS / (residuals.len() as f64).sqrt())
}
