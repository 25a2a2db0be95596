//! Numbers in either locale, and the scale of their units.

use picojoule_tabular::{Quantity, Unit};

/// A cell as it reads with a decimal point, and with a decimal comma. NaN where it cannot be read so.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub readings: [f64; 2],
    /// Significant digits, or `EXACT`.
    pub digits: u8,
}

const SCALED_UNITS: [&str; 9] = ["", "byte", "B", "hz", "Hz", "inst", "cycle", "thread", "op"];
const EXACT: u8 = u8::MAX;

impl Number {
    pub fn new(cell: &str, scale: f64) -> Self {
        // A list of instances may follow in brackets.
        let text = cell.split('(').next().unwrap_or_default().trim_end();
        let number = picojoule_tabular::Number::parse(text).filter(|number| number.suffix.is_empty());
        let readings = number.map_or([None; 2], |number| [number.with_point, number.with_comma]);
        let digits = text.split(['e', 'E']).take(1).flat_map(str::bytes).filter(u8::is_ascii_digit);
        let digits = digits.skip_while(|&digit| digit == b'0').count().min(99) as u8;
        let is_exact = digits == 0 || !text.contains(['.', ',', 'e', 'E']);
        Self {
            readings: readings.map(|value| value.filter(|value| *value >= 0.0).map_or(f64::NAN, |value| value * scale)),
            digits: if is_exact { EXACT } else { digits },
        }
    }

    /// 1 if only a decimal comma explains it, and -1 if only a point does.
    pub fn vote(self) -> i64 {
        i64::from(self.readings[0].is_nan()) - i64::from(self.readings[1].is_nan())
    }

    pub fn value(self, has_decimal_comma: bool) -> f64 {
        let usual = self.readings[usize::from(has_decimal_comma)];
        if usual.is_nan() { self.readings[usize::from(!has_decimal_comma)] } else { usual }
    }

    pub fn is_known(self) -> bool {
        !self.value(false).is_nan()
    }
}

/// To the base unit, from one such as `Gbyte/s`, `cycle/nsecond`, `Kbyte/cycle` or `us`. NaN if it is in doubt.
pub fn scale_of(unit: &str) -> f64 {
    match unit.split_once('/') {
        Some((above, below)) => scale_of_part(above) / scale_of_part(below),
        None => scale_of_part(unit),
    }
}

fn scale_of_part(unit: &str) -> f64 {
    if let Some(power) = unit.chars().next().and_then(|first| "KMGTP".find(first)) {
        return if SCALED_UNITS.contains(&&unit[1..]) { 1e3_f64.powi(power as i32 + 1) } else { f64::NAN };
    }
    if SCALED_UNITS.contains(&unit) {
        return 1.0;
    }
    match Unit::named(unit) {
        Some(Unit { quantity: Quantity::Time, scale }) => scale,
        _ if !unit.is_ascii() || unit.contains('?') => f64::NAN,
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_read_in_the_only_locale_that_fits_or_else_the_files() {
        let cases = [
            ("27.595.520", [27_595_520.0; 2]),
            ("1,619,726,202.90", [1_619_726_202.9; 2]),
            ("1.619,5", [1619.5; 2]),
            ("1\u{202f}619,5", [1619.5; 2]),
            ("0,125", [0.125; 2]),
            ("12,34,567", [1_234_567.0; 2]),
            ("1,5E+09", [1.5e9; 2]),
            ("1,536", [1536.0, 1.536]),
            ("1.536", [1.536, 1536.0]),
        ];
        for (cell, values) in cases {
            assert_eq!([false, true].map(|comma| Number::new(cell, 1.0).value(comma)), values, "{cell}");
        }
        for cell in ["no data", "n/a", "nan", "-nan", "inf", "", "-1", "1.2.3"] {
            assert!(!Number::new(cell, 1.0).is_known(), "{cell}");
        }
    }

    #[test]
    fn both_generations_of_units_scale() {
        let units = ["Ghz", "cycle/nsecond", "Gbyte/second", "Gbyte", "1/ns"].map(|unit| scale_of(unit).round());
        assert_eq!(units, [1e9; 5]);
        assert_eq!(
            ["usecond", "\u{fffd}s", "second", "inst/cycle", "Kbyte/cycle", ""].map(scale_of),
            [1e-6, 1e-6, 1.0, 1.0, 1e3, 1.0]
        );
    }
}
