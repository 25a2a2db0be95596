//! How a chip's voltage follows its clock, and what that does to its floor.
//!
//! The shapes follow the published curves of two A100s and an H100 (yifueve/energaizer-ispass26-artifact).

/// Above the knee, the voltage rises as this power of the distance from it.
const BEND: f64 = 1.5;
/// At the top clock, the share of the floor that goes with the clock and the square of the voltage.
/// The rest goes with the voltage.
const CLOCKED_FLOOR_SHARE: f64 = 0.15;
/// Standard deviations from card to card: of the knee, and of the logarithm of the steepness.
const KNEE_SPREAD: f64 = 0.12;
const STEEPNESS_SPREAD: f64 = 0.2;
/// NVIDIA's clocks come in steps of so many MHz.
pub const CLOCK_STEP_MHZ: f64 = 15.0;

/// A voltage that is flat up to a knee, and then rises. Clocks are shares of the top one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VoltageShape {
    /// The highest clock that the lowest voltage serves.
    pub knee: f64,
    /// What the voltage gains from there to the top, over what the clock gains.
    pub steepness: f64,
}

impl VoltageShape {
    /// For a card of which nothing is known.
    pub const USUAL: Self = Self { knee: 0.72, steepness: 1.05 };

    /// As a share of the voltage at the top clock.
    pub fn voltage(self, clock: f64) -> f64 {
        let span = (1.0 - self.knee).max(f64::EPSILON);
        let rise = self.steepness * span;
        (1.0 + rise * ((clock - self.knee).max(0.0) / span).powf(BEND)) / (1.0 + rise)
    }

    /// The shapes that a card may have, each with the logarithm of how likely it is.
    pub fn plausible() -> Vec<(Self, f64)> {
        let mut all = Vec::new();
        for knee in (20..50).map(|step| 0.02 * f64::from(step)) {
            for deviations in [-1.5_f64, -0.75, 0.0, 0.75, 1.5] {
                let steepness = Self::USUAL.steepness * (STEEPNESS_SPREAD * deviations).exp();
                let log_weight = -0.5 * (deviations.powi(2) + ((knee - Self::USUAL.knee) / KNEE_SPREAD).powi(2));
                all.push((Self { knee, steepness }, log_weight));
            }
        }
        all
    }
}

/// The floor, as a share of that at the top clock. The clock and the voltage are such shares too.
pub fn floor_share(clock: f64, voltage: f64) -> f64 {
    (1.0 - CLOCKED_FLOOR_SHARE) * voltage + CLOCKED_FLOOR_SHARE * clock * voltage * voltage
}
