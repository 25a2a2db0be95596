//! Turns values into pixels along one axis.

use super::ticks;

/// Beyond this, and below its inverse on a logarithmic axis, the arithmetic of margins could overflow.
const LARGEST_VALUE: f64 = 1e100;
/// More only clutter an axis, however long it is.
const MOST_TICKS: usize = 11;
const MARGIN_SHARE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spacing {
    Linear,
    Logarithmic,
}

impl Spacing {
    /// False for NaN and infinity, and on a logarithmic axis for zero and less.
    pub fn can_show(self, value: f64) -> bool {
        match self {
            Self::Linear => value.abs() <= LARGEST_VALUE,
            Self::Logarithmic => (1.0 / LARGEST_VALUE..=LARGEST_VALUE).contains(&value),
        }
    }

    /// The value in the units that are evenly spaced: its own, or decades.
    fn position(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Logarithmic => value.log10(),
        }
    }

    fn value(self, position: f64) -> f64 {
        match self {
            Self::Linear => position,
            Self::Logarithmic => 10_f64.powf(position),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Scale {
    spacing: Spacing,
    low_position: f64,
    high_position: f64,
    /// The pixel of the lowest value. On a vertical axis it is the larger.
    pub start: f64,
    pub end: f64,
}

impl Scale {
    /// From the least to the greatest of the `values` that it can show, or at 1 if there is none. Widen it before use.
    pub fn spanning(spacing: Spacing, values: impl IntoIterator<Item = f64>, [start, end]: [f64; 2]) -> Self {
        let shown = values.into_iter().filter(|value| spacing.can_show(*value));
        let positions: Vec<f64> = shown.map(|value| spacing.position(value)).collect();
        let low_position = positions.iter().copied().reduce(f64::min).unwrap_or(spacing.position(1.0));
        let high_position = positions.iter().copied().fold(low_position, f64::max);
        Self { spacing, low_position, high_position, start, end }
    }

    /// Its length in the values' unit, or in decades if it is logarithmic.
    pub fn extent(&self) -> f64 {
        self.high_position - self.low_position
    }

    /// By amounts in the unit of [`Self::extent`].
    pub fn widened(self, below: f64, above: f64) -> Self {
        Self { low_position: self.low_position - below, high_position: self.high_position + above, ..self }
    }

    /// With a little room at each end, and some extent even if all values are the same.
    pub fn with_margins(self) -> Self {
        let size = self.high_position.abs().max(1.0);
        let is_one_value = self.extent() < 1e-12 * size;
        let margin = if is_one_value { MARGIN_SHARE * size } else { MARGIN_SHARE * self.extent() };
        self.widened(margin, margin)
    }

    pub fn low(&self) -> f64 {
        self.spacing.value(self.low_position)
    }

    pub fn high(&self) -> f64 {
        self.spacing.value(self.high_position)
    }

    pub fn contains(&self, value: f64) -> bool {
        (self.low_position..=self.high_position).contains(&self.spacing.position(value))
    }

    /// A value beyond the scale lies at its edge, and one without a position at its start.
    pub fn pixel(&self, value: f64) -> f64 {
        let share = (self.spacing.position(value) - self.low_position) / self.extent();
        if share.is_nan() {
            return self.start;
        }
        self.start + (self.end - self.start) * share.clamp(0.0, 1.0)
    }

    /// Round values to label, about `least_gap` pixels apart or more.
    pub fn ticks(&self, least_gap: f64) -> Vec<f64> {
        let room = (self.end - self.start).abs() / least_gap;
        let most = MOST_TICKS.min(room as usize);
        match self.spacing {
            Spacing::Linear => ticks::linear(self.low(), self.high(), most),
            Spacing::Logarithmic => ticks::logarithmic(self.low(), self.high(), most),
        }
    }

    /// Unlabelled marks, which show that an axis is logarithmic.
    pub fn minor_ticks(&self) -> Vec<f64> {
        if self.spacing == Spacing::Linear || self.extent() > MOST_TICKS as f64 {
            return Vec::new();
        }
        ticks::multiples_of_powers(&[1, 2, 3, 4, 5, 6, 7, 8, 9], self.low(), self.high())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_scale_may_run_upwards() {
        let scale = Scale::spanning(Spacing::Linear, [30.0, -10.0, f64::NAN, f64::INFINITY], [200.0, 0.0]);
        assert_eq!([-10.0, 0.0, 30.0].map(|value| scale.pixel(value)), [200.0, 150.0, 0.0]);
    }

    #[test]
    fn a_logarithmic_scale_gives_each_decade_the_same_length() {
        let scale = Scale::spanning(Spacing::Logarithmic, [0.0, -5.0, 1.0, 100.0], [0.0, 400.0]).widened(1.0, 1.0);
        assert_eq!([0.1, 1.0, 10.0, 1000.0].map(|value| scale.pixel(value)), [0.0, 100.0, 200.0, 400.0]);
        assert_eq!([1e9, 0.0, -1.0, f64::NAN].map(|value| scale.pixel(value)), [400.0, 0.0, 0.0, 0.0]);
        assert!(scale.contains(999.0));
        assert!(!scale.contains(1001.0));
    }

    #[test]
    fn one_value_or_none_still_makes_an_axis() {
        for spacing in [Spacing::Linear, Spacing::Logarithmic] {
            for values in [vec![], vec![0.0], vec![1.0], vec![60.0, 60.0], vec![1e100]] {
                let scale = Scale::spanning(spacing, values, [0.0, 100.0]).with_margins();
                assert!(scale.ticks(30.0).len() >= 2, "{scale:?}");
            }
        }
        let scale = Scale::spanning(Spacing::Linear, [60.0], [0.0, 100.0]).with_margins();
        assert!((scale.pixel(60.0) - 50.0).abs() < 1e-9);
    }
}
