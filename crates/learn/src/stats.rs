//! The shared statistics on slices, giving 0 for no values.

/// The arithmetic mean.
pub fn mean(values: &[f64]) -> f64 {
    picojoule_stats::mean(values.iter().copied()).unwrap_or(0.0)
}

/// The standard deviation of just these values.
pub fn deviation(values: &[f64]) -> f64 {
    picojoule_stats::deviation(values.iter().copied()).unwrap_or(0.0)
}

/// Between the two nearest values, in a line.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    picojoule_stats::quantile(values.iter().copied(), share).unwrap_or(0.0)
}
