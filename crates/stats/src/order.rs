//! Medians and quantiles, by selection, which takes linear time.
//!
//! A `Vec` that is passed by value is reordered where it lies, without a copy. Values are ordered by
//! [`f64::total_cmp`].

fn collect(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    values.into_iter().collect()
}

/// The middle value. Of an even number it is the upper of the middle two, so always one of the values.
///
/// ```
/// assert_eq!(picojoule_stats::median([1.0, 2.0, 3.0, 10.0]), Some(3.0));
/// ```
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    median_in_place(&mut collect(values))
}

/// [`median`] of a slice, which is left in another order.
pub fn median_in_place(values: &mut [f64]) -> Option<f64> {
    nth_smallest(values, values.len() / 2)
}

/// The middle value. Of an even number it lies halfway between the middle two.
///
/// ```
/// assert_eq!(picojoule_stats::interpolated_median([1.0, 2.0, 3.0, 10.0]), Some(2.5));
/// ```
pub fn interpolated_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// The value `share` of the way from the least to the greatest, on a straight line between the nearest two.
///
/// `None` also if `share` is not between 0 and 1.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    quantile_in_place(&mut collect(values), share)
}

/// [`quantile`] of a slice, which is left in another order.
pub fn quantile_in_place(values: &mut [f64], share: f64) -> Option<f64> {
    if values.is_empty() || !(0.0..=1.0).contains(&share) {
        return None;
    }
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, greater) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = greater.iter().copied().reduce(f64::min).unwrap_or(below);
    // Arithmetic on an infinite value would give no number.
    if place.fract() == 0.0 || above == below {
        return Some(below);
    }
    Some(below + (above - below) * place.fract())
}

/// The least of the values that has more than `share` of them at or below it, or the greatest for a `share` of 1.
///
/// `None` also if `share` is not between 0 and 1.
pub fn upper_quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    if !(0.0..=1.0).contains(&share) {
        return None;
    }
    let mut values = collect(values);
    let last = values.len().checked_sub(1)?;
    let place = (share * values.len() as f64) as usize;
    nth_smallest(&mut values, place.min(last))
}

fn nth_smallest(values: &mut [f64], place: usize) -> Option<f64> {
    if place >= values.len() {
        return None;
    }
    Some(*values.select_nth_unstable_by(place, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_medians_differ_only_for_an_even_number() {
        assert_eq!(median([7.0, 1.0, 3.0]), Some(3.0));
        assert_eq!(interpolated_median([7.0, 1.0, 3.0]), Some(3.0));
        assert_eq!(median([7.0, 1.0, 3.0, 2.0]), Some(3.0));
        assert_eq!(interpolated_median([7.0, 1.0, 3.0, 2.0]), Some(2.5));
    }

    #[test]
    fn no_values_have_no_median_or_quantile() {
        assert_eq!(median([]), None);
        assert_eq!(quantile([], 0.5), None);
        assert_eq!(upper_quantile([], 0.5), None);
    }

    #[test]
    fn quantiles_run_from_the_least_to_the_greatest() {
        let values = [40.0, 10.0, 50.0, 20.0, 30.0];
        let shares = [0.0, 0.125, 0.25, 0.875, 1.0];
        assert_eq!(shares.map(|share| quantile(values, share).unwrap()), [10.0, 15.0, 20.0, 45.0, 50.0]);
        assert_eq!(shares.map(|share| upper_quantile(values, share).unwrap()), [10.0, 10.0, 20.0, 50.0, 50.0]);
    }

    #[test]
    fn a_share_beyond_the_values_has_no_quantile() {
        for share in [-0.1, 1.1, f64::NAN] {
            assert_eq!(quantile([1.0, 2.0], share), None);
            assert_eq!(upper_quantile([1.0, 2.0], share), None);
        }
    }

    #[test]
    fn an_infinite_neighbour_does_not_spoil_the_median() {
        assert_eq!(interpolated_median([1.0, 2.0, f64::INFINITY]), Some(2.0));
    }

    #[test]
    fn a_vector_is_not_copied() {
        let values = vec![3.0; 1000];
        let address = values.as_ptr();
        let collected = collect(values);
        assert_eq!(collected.as_ptr(), address);
    }

    #[test]
    fn a_million_shuffled_numbers_have_their_known_quantiles() {
        // The multiplier shares no factor with the count, so each number comes once.
        let mut values: Vec<f64> = (0..1_000_001_u64).map(|at| (at * 7919 % 1_000_001) as f64).collect();
        assert_eq!(median_in_place(&mut values), Some(500_000.0));
        assert_eq!(quantile_in_place(&mut values, 0.25), Some(250_000.0));
    }
}
