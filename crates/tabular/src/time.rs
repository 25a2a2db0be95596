//! Dates, times of day and durations, in the spellings that loggers and spreadsheets use.

use crate::{Quantity, Unit};
use jiff::civil::Date;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const HOUR_S: f64 = 3600.0;
const DAY_S: f64 = 86_400.0;
/// Spreadsheets count days from the end of 1899.
const SERIAL_DAYS_TO_1970: f64 = 25_569.0;

/// How to read a date such as 07/08/2023.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// As 7 August.
    DayFirst,
    /// As 8 July.
    MonthFirst,
}

/// Reads a column of dates and times, from the top down.
#[derive(Default)]
pub struct ClockReader {
    /// Some date could be read either way, and no order was given. It was read day first.
    pub order_assumed: bool,
    /// Otherwise it has seen only times of day.
    pub has_dates: bool,
    order: Option<DateOrder>,
    /// The last date's text and its Unix seconds: most rows repeat it.
    last_date: (Vec<u8>, f64),
    /// Without dates: the last time of day, and the midnights passed, in seconds.
    undated: Option<(f64, f64)>,
}

/// A time of day, and the text on either side of it.
struct TimeOfDay<'a> {
    before: &'a [u8],
    seconds: f64,
    /// When it starts again from zero.
    wrap_s: f64,
    after: &'a [u8],
}

fn leading_digits(text: &[u8]) -> (Option<f64>, &[u8]) {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if digits.is_empty() {
        return (None, rest);
    }
    (Some(digits.iter().fold(0.0, |value, digit| value * 10.0 + f64::from(digit - b'0'))), rest)
}

/// The value of a `.5`, `,5` or `:500` at the start of `text`, if there is one.
fn fraction(text: &[u8]) -> (Option<f64>, &[u8]) {
    let [b'.' | b',' | b':', digits @ ..] = text else { return (None, text) };
    let (value, rest) = leading_digits(digits);
    (value.map(|value| value / 10_f64.powi((digits.len() - rest.len()) as i32)), rest)
}

/// Seconds east of UTC, for a `+02:00` or `-0500` anywhere in `text`.
fn zone_s(text: &[u8]) -> f64 {
    let Some(sign) = text.iter().position(|byte| matches!(byte, b'+' | b'-')) else { return 0.0 };
    let (hours, minutes) = match leading_digits(&text[sign + 1..]) {
        (Some(hours), [b':', minutes @ ..]) => (hours, leading_digits(minutes).0.unwrap_or(0.0)),
        (Some(both), _) if both > 14.0 => ((both / 100.0).floor(), both % 100.0),
        (hours, _) => (hours.unwrap_or(0.0), 0.0),
    };
    let seconds = hours * HOUR_S + minutes * 60.0;
    if text[sign] == b'-' { -seconds } else { seconds }
}

/// `20231114221320.1`, or with `T`, `_` or `-` after the date, as `20231114 22:13:20.1`.
fn unpacked(cell: &[u8]) -> Option<Vec<u8>> {
    let (date, rest) = cell.split_at_checked(8)?;
    let rest = if b"T_- ".contains(rest.first()?) { &rest[1..] } else { rest };
    let (clock, rest) = rest.split_at_checked(6)?;
    // Unix times start with 1, and seventeen digits end in milliseconds.
    if !date.starts_with(b"20") || !date.iter().chain(clock).all(u8::is_ascii_digit) || clock >= b"24".as_slice() {
        return None;
    }
    let point: &[u8] = match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => b"",
        3 => b".",
        _ => return None,
    };
    Some([date, b" ", &clock[..2], b":", &clock[2..4], b":", &clock[4..], point, rest].concat())
}

/// `14.11.2023 22.13.20,1` or `2023-11-14_22-13-20`, with colons in its time of day.
fn with_colons(cell: &[u8]) -> Option<Vec<u8>> {
    let gap = cell.iter().rposition(|byte| b" _".contains(byte))?;
    let mark = gap + cell[gap..].iter().position(|byte| b".-".contains(byte))?;
    let [first, b'0'..=b'5', b'0'..=b'9', second, b'0'..=b'5', b'0'..=b'9', ..] = cell[mark..] else { return None };
    if first != second || !is_date(str::from_utf8(&cell[..gap]).ok()?) {
        return None;
    }
    let mut cell = cell.to_vec();
    cell[mark] = b':';
    cell[mark + 3] = b':';
    Some(cell)
}

impl<'a> TimeOfDay<'a> {
    /// `colon` is the first in `cell`.
    fn around(cell: &'a [u8], colon: usize) -> Option<Self> {
        let hour_digits = cell[..colon].iter().rev().take(2).take_while(|byte| byte.is_ascii_digit()).count();
        let (before, clock) = cell.split_at(colon - hour_digits);
        let (first, _) = leading_digits(clock);
        let (second, rest) = leading_digits(&cell[colon + 1..]);
        let (third, rest) = rest.strip_prefix(b":").map_or((None, rest), leading_digits);
        let (fraction, after) = fraction(rest);
        // A spreadsheet shows a time with tenths as minutes and seconds alone.
        let (mut hours, minutes, seconds, wrap_s) = match (third, fraction) {
            (None, Some(_)) => (0.0, first?, second?, HOUR_S),
            _ => (first?, second?, third.unwrap_or(0.0), DAY_S),
        };
        if minutes >= 60.0 || seconds >= 61.0 {
            return None;
        }
        let says = |word: &[u8]| after.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
        if says(b"pm") || says(b"p.m") {
            hours = hours % 12.0 + 12.0;
        } else if says(b"am") || says(b"a.m") {
            hours %= 12.0;
        }
        let seconds = hours * HOUR_S + minutes * 60.0 + seconds + fraction.unwrap_or(0.0);
        Some(Self { before, seconds, wrap_s, after })
    }
}

impl ClockReader {
    /// Without an `order`, dates that read two ways are read day first.
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { order, ..Self::default() }
    }

    fn date_s(&mut self, text: &[u8]) -> Option<f64> {
        let text = String::from_utf8_lossy(text).to_lowercase();
        let runs = text.split(|letter: char| !letter.is_ascii_digit());
        let numbers: Vec<i32> = runs.filter_map(|digits| digits.parse().ok()).collect();
        let named_month = (1..).zip(MONTHS).find(|(_, name)| text.contains(name)).map(|(month, _)| month);
        let (year, month, day) = match (&numbers[..], named_month) {
            (&[packed], None) => (packed / 10_000, packed / 100 % 100, packed % 100),
            (&[year @ (32..), day], Some(month)) | (&[day, year], Some(month)) => (year, month, day),
            (&[year @ (32..), month, day], None) => (year, month, day),
            (&[day @ (13..), month, year], None) | (&[month, day @ (13..), year], None) => (year, month, day),
            (&[first, second, year], None) => {
                // Nobody writes the month first with dots.
                self.order_assumed |= self.order.is_none() && first != second && !text.contains('.');
                if self.order == Some(DateOrder::MonthFirst) { (year, first, second) } else { (year, second, first) }
            }
            _ => return None,
        };
        let year = if year < 100 { year + 2000 } else { year };
        let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs_f64())
    }

    /// Unix seconds for a date and time, in UTC if it names no zone. For a time alone, seconds since the first midnight.
    pub fn read(&mut self, cell: &str) -> Option<f64> {
        self.read_bytes(cell.as_bytes())
    }

    fn read_bytes(&mut self, cell: &[u8]) -> Option<f64> {
        let Some(colon) = cell.iter().position(|byte| *byte == b':') else {
            return self.read_bytes(&unpacked(cell).or_else(|| with_colons(cell))?);
        };
        let time = TimeOfDay::around(cell, colon)?;
        if time.before.is_empty() {
            return self.undated_s(&time);
        }
        if self.last_date.0 != time.before {
            // `Sat Jul  8 19:27:36 2023` has its year last.
            let with_year = || [time.before, b" ", time.after].concat();
            let date_s = self.date_s(time.before).or_else(|| self.date_s(&with_year()))?;
            self.last_date = (time.before.to_vec(), date_s);
        }
        self.has_dates = true;
        Some(self.last_date.1 + time.seconds - zone_s(time.after))
    }

    fn undated_s(&mut self, time: &TimeOfDay) -> Option<f64> {
        if self.has_dates {
            return None;
        }
        let (last_s, mut passed_s) = self.undated.unwrap_or((time.seconds, 0.0));
        if time.seconds < last_s - time.wrap_s / 2.0 {
            passed_s += time.wrap_s;
        }
        self.undated = Some((time.seconds, passed_s));
        Some(time.seconds + passed_s)
    }
}

/// Whether it holds a time of day, with or without a date.
pub fn is_clock(cell: &str) -> bool {
    ClockReader::default().read(cell).is_some()
}

/// Whether it is a date alone, such as `2026-03-02`, `2.3.26` or `2 Mar 2026`.
pub fn is_date(cell: &str) -> bool {
    let mut parts = cell.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let is_month =
        |part: &str| MONTHS.iter().any(|month| part.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(month)));
    let is_part = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()) || is_month(part);
    let has_shape = (6..=20).contains(&cell.len()) && parts.clone().count() == 3 && parts.all(is_part);
    has_shape && ClockReader::default().date_s(cell.as_bytes()).is_some()
}

/// Unix seconds for a spreadsheet's date that is shown as a number of days.
pub fn serial_date_unix_s(days: f64) -> f64 {
    (days - SERIAL_DAYS_TO_1970) * DAY_S
}

/// Seconds, if `cell` is written as `h:mm:ss` or `m:ss.s`. Inside, `None` for a `10:24` that its column's unit does not settle.
pub fn duration_s(cell: &str, unit: Option<Unit>) -> Option<Option<f64>> {
    if !cell.contains(':') || !cell.bytes().all(|byte| byte.is_ascii_digit() || b":.,".contains(&byte)) {
        return None;
    }
    let parts: Vec<f64> = cell.split(':').map(|part| part.replace(',', ".").parse().ok()).collect::<Option<_>>()?;
    let scale = unit.filter(|unit| unit.quantity == Quantity::Time && unit.scale >= 60.0).map(|unit| unit.scale);
    match parts[..] {
        [hours, minutes, seconds] => Some(Some(hours * HOUR_S + minutes * 60.0 + seconds)),
        [minutes, seconds] if cell.contains(['.', ',']) => Some(Some(minutes * 60.0 + seconds)),
        [whole, sixtieths] => Some(scale.map(|scale| whole * scale + sixtieths * scale / 60.0)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_moment_reads_the_same() {
        for spelling in [
            "2023/07/14 19:27:36.5",
            "2023-07-14T19:27:36.500Z",
            "2023-07-14T21:27:36.5+02:00",
            "2023-07-14 13:57:36.5 -0530",
            "14.07.2023 19:27:36,5",
            "7/14/23 7:27:36.5 PM",
            "14-Jul-2023 19:27:36.500000",
            "Friday, July 14, 2023 19:27:36.5",
            "Fri Jul 14 19:27:36.5 2023",
            "2023-07-14 19:27:36:500",
            "14.7.2023 19.27.36,5",
            "2023-07-14_19-27-36.5",
            "20230714 19:27:36.5",
            "20230714192736.500",
            "20230714192736500",
            "20230714T212736.5+0200",
            "2023年7月14日 19:27:36.5",
        ] {
            let mut reader = ClockReader::default();
            assert_eq!((reader.read(spelling), reader.order_assumed), (Some(1_689_362_856.5), false), "{spelling}");
        }
    }

    #[test]
    fn an_ambiguous_date_is_noticed_and_midnight_is_crossed() {
        let mut reader = ClockReader::default();
        let day_first_s = reader.read("07/08/2023 00:00:00").unwrap();
        let month_first_s = ClockReader::new(Some(DateOrder::MonthFirst)).read("07/08/2023 00:00:00").unwrap();
        assert!(reader.order_assumed && day_first_s - month_first_s == 30.0 * DAY_S);
        let mut reader = ClockReader::default();
        assert_eq!([reader.read("23:59:59"), reader.read("00:00:01")], [Some(86_399.0), Some(86_401.0)]);
        assert_eq!(ClockReader::default().read("2023-02-30 10:00:00"), None);
    }
}
