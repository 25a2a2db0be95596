//! Small steps on values with intervals, which sweeps and imports share.

use picojoule_types::{Estimate, Flag};

/// Two rates count as different when the lower is at most this share of the higher.
const DISTINCT_RATE: f64 = 0.8;

pub fn around(value: f64, half_width: f64) -> Estimate {
    Estimate { value, low: value - half_width, high: value + half_width }
}

/// The least and the greatest.
pub fn span(values: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    values.clone().reduce(f64::min).zip(values.reduce(f64::max))
}

/// Whether a row's rates are too close together to give it a slope of its own.
pub fn is_one_rate(rates: impl Iterator<Item = f64> + Clone) -> bool {
    span(rates).is_none_or(|(lowest, highest)| lowest > DISTINCT_RATE * highest)
}

/// The flags whose condition holds.
pub fn raised(flags: impl IntoIterator<Item = (Flag, bool)>) -> Vec<Flag> {
    flags.into_iter().filter(|(_, applies)| *applies).map(|(flag, _)| flag).collect()
}
