//! Means and deviations. None of them stores the values; those that need two passes clone the iterator.

/// The arithmetic mean.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sum = 0.0;
    let mut count = 0_usize;
    for value in values {
        sum += value;
        count += 1;
    }
    if count == 0 {
        return None;
    }
    Some(sum / count as f64)
}

/// The root of the mean squared distance from the mean: the standard deviation of just these values.
pub fn deviation(values: impl IntoIterator<Item = f64, IntoIter: Clone>) -> Option<f64> {
    variance(values.into_iter()).map(f64::sqrt)
}

/// The standard deviation of what the values were drawn from, with one less than their number as the divisor.
pub fn sample_deviation(values: impl IntoIterator<Item = f64, IntoIter: Clone>) -> Option<f64> {
    let values = values.into_iter();
    let count = values.clone().count();
    if count < 2 {
        return None;
    }
    let centre = mean(values.clone())?;
    let squares: f64 = values.map(|value| (value - centre).powi(2)).sum();
    Some((squares / (count - 1) as f64).sqrt())
}

/// The share of the actual values' variance that the predictions explain. Each pair is `(actual, predicted)`.
///
/// `None` if the actual values never vary.
pub fn r_squared(pairs: impl IntoIterator<Item = (f64, f64), IntoIter: Clone>) -> Option<f64> {
    let pairs = pairs.into_iter();
    let whole = variance(pairs.clone().map(|(actual, _)| actual))?;
    if whole == 0.0 {
        return None;
    }
    let unexplained = mean(pairs.map(|(actual, predicted)| (actual - predicted).powi(2)))?;
    Some(1.0 - unexplained / whole)
}

fn variance(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let centre = mean(values.clone())?;
    mean(values.map(|value| (value - centre).powi(2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Their mean is 5, and their squared distances from it add up to 32.
    const VALUES: [f64; 8] = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0];

    #[test]
    fn eight_values_have_their_known_mean_and_deviations() {
        assert_eq!(mean(VALUES), Some(5.0));
        assert_eq!(deviation(VALUES), Some(2.0));
        assert_eq!(sample_deviation(VALUES), Some((32.0_f64 / 7.0).sqrt()));
    }

    #[test]
    fn a_large_offset_costs_the_deviation_no_digits() {
        assert_eq!(deviation(VALUES.map(|value| value + 1e12)), Some(2.0));
    }

    #[test]
    fn too_few_values_give_nothing() {
        assert_eq!(mean([]), None);
        assert_eq!(deviation([]), None);
        assert_eq!(deviation([3.0]), Some(0.0));
        assert_eq!(sample_deviation([3.0]), None);
    }

    #[test]
    fn r_squared_is_one_for_the_truth_and_zero_for_the_mean() {
        assert_eq!(r_squared(VALUES.map(|value| (value, value))), Some(1.0));
        assert_eq!(r_squared(VALUES.map(|value| (value, 5.0))), Some(0.0));
        assert_eq!(r_squared(VALUES.map(|value| (value, value + 1.0))), Some(0.75));
        assert_eq!(r_squared([(1.0, 2.0), (1.0, 3.0)]), None);
    }
}
