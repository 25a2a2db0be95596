//! Dates and times of day, in the spellings that loggers and spreadsheets use.

use jiff::civil::Date;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAY_S: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Default)]
pub struct TimeReader {
    pub order: Option<DateOrder>,
    /// Some date could be read either way, and no order was given.
    pub order_assumed: bool,
    pub has_dates: bool,
    /// The last date's text and its Unix seconds: most rows repeat it.
    last_date: (Vec<u8>, f64),
    /// Without dates: the last time of day, and the midnights passed, in seconds.
    undated: Option<(f64, f64)>,
}

fn leading_digits(text: &[u8]) -> (Option<f64>, &[u8]) {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    ((!digits.is_empty()).then(|| digits.iter().fold(0.0, |value, digit| value * 10.0 + f64::from(digit - b'0'))), rest)
}

/// The value of a `.5` or `,5` at the start of `text`, if there is one.
fn fraction(text: &[u8]) -> (Option<f64>, &[u8]) {
    let [b'.' | b',', digits @ ..] = text else { return (None, text) };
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
    (hours * 3600.0 + minutes * 60.0) * if text[sign] == b'-' { -1.0 } else { 1.0 }
}

/// `20231114221320.1`, or with `T`, `_` or `-` after the date, as `20231114 22:13:20.1`.
fn unpacked(cell: &[u8]) -> Option<Vec<u8>> {
    let (date, rest) = cell.split_at_checked(8)?;
    let rest = if b"T_- ".contains(rest.first()?) { &rest[1..] } else { rest };
    let (clock, rest) = rest.split_at_checked(6)?;
    // Unix times start with 1, and seventeen digits end in milliseconds.
    let point: &[u8] = match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => b"",
        3 => b".",
        _ => return None,
    };
    (date.starts_with(b"20") && date.iter().chain(clock).all(u8::is_ascii_digit) && clock < b"24".as_slice())
        .then(|| [date, b" ", &clock[..2], b":", &clock[2..4], b":", &clock[4..], point, rest].concat())
}

impl TimeReader {
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { order, ..Self::default() }
    }

    fn date_s(&mut self, text: &[u8]) -> Option<f64> {
        let text = String::from_utf8_lossy(text).to_lowercase();
        let numbers: Vec<i32> =
            text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect();
        let named_month = (1..).zip(MONTHS).find_map(|(month, name)| text.contains(name).then_some(month));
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

    /// Unix seconds for a date and time; for a time alone, seconds since the first midnight.
    pub fn read(&mut self, cell: &[u8]) -> Option<f64> {
        let Some(colon) = memchr::memchr(b':', cell) else { return self.read(&unpacked(cell)?) };
        let hour_digits = cell[..colon].iter().rev().take(2).take_while(|byte| byte.is_ascii_digit()).count();
        let (date, clock) = cell.split_at(colon - hour_digits);
        let ((first, _), (second, rest)) = (leading_digits(clock), leading_digits(&cell[colon + 1..]));
        let (third, rest) = rest.strip_prefix(b":").map_or((None, rest), leading_digits);
        let (fraction, rest) = fraction(rest);
        // A spreadsheet shows a time with tenths as minutes and seconds alone.
        let (hours, minutes, seconds, wrap_s) = match (third, fraction) {
            (None, Some(_)) => (0.0, first?, second?, 3600.0),
            _ => (first?, second?, third.unwrap_or(0.0), DAY_S),
        };
        let says = |word: &[u8]| rest.windows(2).any(|pair| pair.eq_ignore_ascii_case(word));
        let hours =
            if says(b"am") || says(b"pm") { hours % 12.0 + if says(b"pm") { 12.0 } else { 0.0 } } else { hours };
        let of_day_s = hours * 3600.0 + minutes * 60.0 + seconds + fraction.unwrap_or(0.0);
        if minutes >= 60.0 || seconds >= 61.0 {
            return None;
        }

        if date.is_empty() {
            let (last_s, passed_s) = self.undated.unwrap_or((of_day_s, 0.0));
            let passed_s = passed_s + if of_day_s < last_s - wrap_s / 2.0 { wrap_s } else { 0.0 };
            self.undated = Some((of_day_s, passed_s));
            return (!self.has_dates).then_some(of_day_s + passed_s);
        }
        if self.last_date.0 != date {
            // `Sat Jul  8 19:27:36 2023` has its year last.
            let with_year = || [date, b" ", rest].concat();
            self.last_date = (date.to_vec(), self.date_s(date).or_else(|| self.date_s(&with_year()))?);
        }
        self.has_dates = true;
        Some(self.last_date.1 + of_day_s - zone_s(rest))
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
            "20230714 19:27:36.5",
            "20230714192736.500",
            "20230714192736500",
            "20230714T212736.5+0200",
            "2023年7月14日 19:27:36.5",
        ] {
            let mut reader = TimeReader::default();
            assert_eq!(
                (reader.read(spelling.as_bytes()), reader.order_assumed),
                (Some(1_689_362_856.5), false),
                "{spelling}"
            );
        }
    }

    #[test]
    fn an_ambiguous_date_is_noticed_and_midnight_is_crossed() {
        let mut reader = TimeReader::default();
        let day_first_s = reader.read(b"07/08/2023 00:00:00").unwrap();
        let month_first_s = TimeReader::new(Some(DateOrder::MonthFirst)).read(b"07/08/2023 00:00:00").unwrap();
        assert!(reader.order_assumed && day_first_s - month_first_s == 30.0 * DAY_S);
        let mut reader = TimeReader::default();
        assert_eq!([reader.read(b"23:59:59"), reader.read(b"00:00:01")], [Some(86_399.0), Some(86_401.0)]);
        assert_eq!(TimeReader::default().read(b"2023-02-30 10:00:00"), None);
    }
}
