//! Numbers as people and spreadsheets write them.

use crate::Unit;
use crate::heading::{LOST, LOST_MARKS};
use unicode_normalization::UnicodeNormalization;

/// Besides the comma and the point. Windows-1252 loses its no-break space.
const GROUPING_MARKS: [char; 6] = [' ', '\'', '’', '\u{a0}', '\u{202f}', LOST];
/// A longer word after a number makes the cell text, unless it is a known unit.
const LONGEST_UNKNOWN_UNIT: usize = 3;

/// A cell's number, read with either decimal mark. At least one reading is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number<'a> {
    /// Its value if the decimal mark is a point, and commas group digits.
    pub with_point: Option<f64>,
    /// Its value if the decimal mark is a comma, and points group digits.
    pub with_comma: Option<f64>,
    /// What follows the digits, which may be a unit.
    pub suffix: &'a str,
    is_suffix_apart: bool,
}

impl<'a> Number<'a> {
    /// `None` for text, and for what is not finite.
    ///
    /// ```
    /// use picojoule_tabular::Number;
    /// let number = Number::parse("1,234 mW").unwrap();
    /// assert_eq!((number.with_point, number.with_comma, number.suffix), (Some(1234.0), Some(1.234), "mW"));
    /// ```
    #[inline]
    pub fn parse(cell: &'a str) -> Option<Self> {
        if let Ok((value, length)) = fast_float2::parse_partial::<f64, _>(cell)
            && let (digits, suffix @ ("" | " W")) = cell.split_at(length)
        {
            let with_point = Some(Some(value).filter(|value| value.is_finite())?);
            let with_comma = match digits.bytes().position(|byte| byte == b'.') {
                None => with_point,
                Some(point) if point <= 4 && digits.len() == point + 4 => read(digits, ',', '.'),
                Some(_) => None,
            };
            return Some(Self { with_point, with_comma, suffix: suffix.trim_ascii_start(), is_suffix_apart: true });
        }
        Self::parse_any(cell)
    }

    fn parse_any(cell: &'a str) -> Option<Self> {
        if !cell.starts_with(|letter: char| letter.is_numeric() || "+-−.,".contains(letter)) {
            return None;
        }
        let (last, digit) = cell.char_indices().rfind(|(_, letter)| letter.is_numeric())?;
        let (digits, rest) = cell.split_at(last + digit.len_utf8());
        let suffix = rest.trim_start();
        let is_word = suffix.chars().all(|letter| letter.is_alphabetic() || "%°/?\u{fffd}".contains(letter));
        let is_short_word = is_word && suffix.chars().count() <= LONGEST_UNKNOWN_UNIT;
        if !is_short_word && (suffix.starts_with(['-', '_']) || Unit::named(suffix).is_none()) {
            return None;
        }
        let plain;
        let mut digits = digits;
        if !digits.is_ascii() {
            plain = digits.nfkc().collect::<String>().replace('−', "-");
            digits = &plain;
        }
        let with_point = read(digits, '.', ',');
        let with_comma = read(digits, ',', '.');
        with_point.or(with_comma)?;
        Some(Self { with_point, with_comma, suffix, is_suffix_apart: suffix.len() < rest.len() })
    }

    /// Its value, unless that hangs on the decimal mark, as that of `1,234` does.
    #[inline]
    pub fn certain(&self) -> Option<f64> {
        match (self.with_point, self.with_comma) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => one.or(other),
        }
    }

    /// Its value as a count, which has no fraction and no unit. So `65.536` is 65536, and `1.000` is in doubt.
    pub fn count(&self) -> Option<u64> {
        let is_count = |value: &f64| value.fract() == 0.0 && (0.0..1e19).contains(value) && self.suffix.is_empty();
        let whole = Self {
            with_point: self.with_point.filter(is_count),
            with_comma: self.with_comma.filter(is_count),
            ..*self
        };
        whole.certain().map(|value| value as u64)
    }

    /// The unit that its suffix names.
    #[inline]
    pub fn unit(&self) -> Option<Unit> {
        if self.suffix.is_empty() {
            return None;
        }
        let unit = Unit::named(self.suffix)?;
        // Right after the digits, what was lost may as well have been a no-break space.
        let is_unclear = unit.scale == 1e-6 && !self.is_suffix_apart && self.suffix.starts_with(LOST_MARKS);
        Some(if is_unclear { Unit::UNCLEAR } else { unit })
    }
}

fn is_grouped(whole: &str, mark: char) -> bool {
    let mut groups = whole.trim_start_matches(['-', '+']).split(mark);
    let first = groups.next().unwrap_or_default();
    let last = groups.next_back().unwrap_or_default();
    // India groups by two before the last three.
    let shortest = if mark == ',' { 2 } else { 3 };
    let are_middles_whole = groups.all(|group| (shortest..=3).contains(&group.len()));
    (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3 && are_middles_whole
}

fn read(digits: &str, decimal: char, grouping: char) -> Option<f64> {
    let (whole, fraction) = digits.split_once(decimal).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let mark = whole.chars().find(|letter| *letter == grouping || GROUPING_MARKS.contains(letter));
    if mark.is_some_and(|mark| !is_grouped(whole, mark)) {
        return None;
    }
    let mut plain = [0; 64];
    let mut length = 0;
    let point = fraction.map(|_| '.');
    let letters = whole.chars().filter(|letter| Some(*letter) != mark);
    for letter in letters.chain(point).chain(fraction.unwrap_or_default().chars()) {
        *plain.get_mut(length)? = u8::try_from(letter).ok()?;
        length += 1;
    }
    // A second kind of grouping mark is no decimal point.
    if mark.is_some() && whole.contains('.') && mark != Some('.') {
        return None;
    }
    fast_float2::parse::<f64, _>(&plain[..length]).ok().filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Quantity;

    #[test]
    fn each_spelling_has_only_the_readings_that_fit_it() {
        for (cell, with_point, with_comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("0.512", Some(0.512), None),
            ("1.234", Some(1.234), Some(1234.0)),
            ("-1,234", Some(-1234.0), Some(-1.234)),
            ("1,234.5 W", Some(1234.5), None),
            ("27.595.520", None, Some(27_595_520.0)),
            ("1\u{a0}234,567", None, Some(1234.567)),
            ("1\u{fffd}234,5", None, Some(1234.5)),
            ("1 234.567", Some(1234.567), None),
            ("1'234", Some(1234.0), Some(1234.0)),
            ("12,34,567", Some(1_234_567.0), None),
            ("1,5E+09", None, Some(1.5e9)),
            ("−１２", Some(-12.0), Some(-12.0)),
        ] {
            let number = Number::parse(cell).unwrap();
            assert_eq!((number.with_point, number.with_comma), (with_point, with_comma), "{cell}");
        }
        for text in ["", "nan", "inf", "1 2", "1.2.3", "14.07.2023", "16x16", "5-", "about 5", "12:30", "3 apples"] {
            assert_eq!(Number::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_lost_character_is_a_micro_only_where_it_can_be_no_space() {
        let unit = |cell| Number::parse(cell).unwrap().unit().unwrap();
        assert_eq!(unit("9 \u{fffd}s").scale, 1e-6);
        assert_eq!(unit("9 ?J").scale, 1e-6);
        assert_eq!(unit("9µs").scale, 1e-6);
        assert_eq!(unit("9\u{fffd}ms").scale, 1e-3);
        assert_eq!(unit("9\u{fffd}W").quantity, Quantity::Unclear);
        assert_eq!(unit("9?s").quantity, Quantity::Unclear);
    }
}
