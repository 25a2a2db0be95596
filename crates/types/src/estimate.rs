//! A figure together with how far it can be trusted.

use serde::{Deserialize, Serialize};

/// A value with its 95 % interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The best estimate, in the unit of whatever holds it.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Estimate {
    /// Scales the value and both ends. `divisor` must be positive.
    pub fn divided_by(self, divisor: f64) -> Self {
        Self { value: self.value / divisor, low: self.low / divisor, high: self.high / divisor }
    }

    /// From the value to the upper end, as the lower one may have been cut off at zero.
    pub fn half_width(self) -> f64 {
        (self.high - self.value).abs()
    }
}
