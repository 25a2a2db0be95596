//! The round numbers that an axis is labelled with.

use std::ops::Range;

const ROUND_DIGITS: [i64; 3] = [1, 2, 5];
/// With room for fewer than this, a range could be left with one tick.
const LEAST_ROOM: usize = 5;
/// A wider range always holds two round numbers, and even steps would crowd at its top.
const NARROW_RATIO: f64 = 5.0;
/// Other sizes are written with a power of ten.
const WRITTEN_IN_FULL: Range<f64> = 1e-4..1e6;

/// The float nearest to `digits` x 10^`power`. Multiplying would give 0.30000000000000004 for 0.3.
fn decimal(digits: i64, power: i32) -> f64 {
    format!("{digits}e{power}").parse().unwrap_or(f64::NAN)
}

/// The multiples of the smallest step of 1, 2 or 5 x 10^n that cuts the range into at most `most` parts.
pub fn linear(low: f64, high: f64, most: usize) -> Vec<f64> {
    let least_step = (high - low) / most.max(LEAST_ROOM) as f64;
    if !least_step.is_normal() || least_step < 0.0 {
        return Vec::new();
    }
    let power = least_step.log10().floor() as i32;
    let digit = ROUND_DIGITS.into_iter().find(|&digit| decimal(digit, power) >= least_step).unwrap_or(10);
    let step = decimal(digit, power);
    let counts = (low / step).floor() as i64..=(high / step).ceil() as i64;
    let ticks = counts.map(|count| decimal(count * digit, power));
    ticks.filter(|tick| (low..=high).contains(tick)).collect()
}

/// Each of `digits` times each power of ten, within the range.
pub fn multiples_of_powers(digits: &[i64], low: f64, high: f64) -> Vec<f64> {
    let mut ticks = Vec::new();
    for power in low.log10().floor() as i32..=high.log10().ceil() as i32 {
        ticks.extend(digits.iter().map(|&digit| decimal(digit, power)));
    }
    ticks.retain(|tick| (low..=high).contains(tick));
    ticks
}

/// 1, 2 and 5 x 10^n. A wide range keeps only powers of ten, and a narrow one with few of them gets even steps.
pub fn logarithmic(low: f64, high: f64, most: usize) -> Vec<f64> {
    let most = most.max(LEAST_ROOM);
    let ticks = multiples_of_powers(&ROUND_DIGITS, low, high);
    if ticks.len() < 3 && high < NARROW_RATIO * low {
        return linear(low, high, most);
    }
    if ticks.len() <= most {
        return ticks;
    }
    let mut powers = multiples_of_powers(&[1], low, high);
    let stride = powers.len().div_ceil(most) as i32;
    powers.retain(|tick| tick.log10().round() as i32 % stride == 0);
    powers
}

/// A tick's text, and the exponent that follows it if it is too large or too small to write in full.
pub fn label(tick: f64) -> (String, Option<String>) {
    let scientific = format!("{tick:e}").replace('-', "−");
    let is_written_in_full = tick == 0.0 || WRITTEN_IN_FULL.contains(&tick.abs());
    match scientific.split_once('e') {
        Some(("1", exponent)) if !is_written_in_full => ("10".into(), Some(exponent.into())),
        Some((digits, exponent)) if !is_written_in_full => (format!("{digits}×10"), Some(exponent.into())),
        _ => (tick.to_string().replace('-', "−"), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linear_ticks_are_exact_multiples_of_a_round_step() {
        assert_eq!(linear(0.0, 350.0, 5), [0.0, 100.0, 200.0, 300.0]);
        assert_eq!(linear(-0.13, 0.31, 5), [-0.1, 0.0, 0.1, 0.2, 0.3]);
        assert_eq!(linear(1190.0, 2010.0, 5), [1200.0, 1400.0, 1600.0, 1800.0, 2000.0]);
        assert!(linear(1.0, 1.0, 5).is_empty());
        assert!(linear(0.0, f64::NAN, 5).is_empty());
    }

    #[test]
    fn logarithmic_ticks_are_one_two_and_five() {
        assert_eq!(logarithmic(0.17, 63.0, 10), [0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0]);
        assert_eq!(logarithmic(1.1, 9.0, 10), [2.0, 5.0]);
    }

    #[test]
    fn wide_ranges_are_thinned() {
        assert_eq!(logarithmic(0.03, 4e3, 10), [0.1, 1.0, 10.0, 100.0, 1000.0]);
        assert_eq!(logarithmic(1e-7, 1e7, 5), [1e-6, 1e-3, 1.0, 1e3, 1e6]);
    }

    #[test]
    fn narrow_ranges_get_even_steps() {
        assert_eq!(logarithmic(0.85, 1.18, 5), [0.9, 1.0, 1.1]);
        assert_eq!(logarithmic(0.37, 1.7, 7), [0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6]);
        assert_eq!(logarithmic(21.0, 49.0, 6), [25.0, 30.0, 35.0, 40.0, 45.0]);
    }

    #[test]
    fn every_range_has_two_ticks_and_no_more_than_there_is_room_for() {
        for start in -40..40 {
            let low = 1.37_f64.powi(start);
            for ratio in [1.001, 1.3, 2.4, 4.9, 9.9, 45.0, 95.0, 999.0, 1e6, 1e40] {
                for most in [0, 5, 6, 14] {
                    let count = logarithmic(low, low * ratio, most).len();
                    assert!((2..=most.max(LEAST_ROOM) + 1).contains(&count), "{low} x {ratio}: {count}");
                }
            }
        }
    }

    #[test]
    fn labels_are_short() {
        assert_eq!(label(0.0), ("0".into(), None));
        assert_eq!(label(-0.002), ("−0.002".into(), None));
        assert_eq!(label(50_000.0), ("50000".into(), None));
        assert_eq!(label(1e12), ("10".into(), Some("12".into())));
        assert_eq!(label(2e-6), ("2×10".into(), Some("−6".into())));
    }
}
