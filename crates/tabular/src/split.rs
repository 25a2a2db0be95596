//! Splits one record into cells. The `csv` crate cannot: it takes no runs of blanks, and one stray quote in a title
//! would swallow the table below it.

use crate::Unit;
use std::ops::Range;

/// A quote that is not closed within this many bytes is a character like any other.
const LONGEST_QUOTED_BYTES: usize = 1 << 19;
/// DCGM writes these before a number, with a blank between.
const ENTITIES: [&str; 3] = ["GPU", "GPU-I", "GPU-CI"];

/// What parts the cells of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    /// A comma, a semicolon, a tab or a bar.
    Byte(u8),
    /// nvidia-smi's, which tells it from a decimal comma.
    CommaAndSpace,
    /// Any run of spaces and tabs. A unit stays with its number or its name.
    Blanks,
    /// The same, but a date and the time after it are one cell.
    BlanksAroundDates,
    /// Nothing: the table has one column.
    Line,
}

fn ends_line(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

impl Delimiter {
    /// The likelier to be meant, where several would split a line, the earlier.
    pub const ALL: [Self; 8] = [
        Self::Byte(b'\t'),
        Self::Byte(b';'),
        Self::Byte(b'|'),
        Self::Byte(b','),
        Self::CommaAndSpace,
        Self::Blanks,
        Self::BlanksAroundDates,
        Self::Line,
    ];

    pub(crate) fn is_blanks(self) -> bool {
        matches!(self, Self::Blanks | Self::BlanksAroundDates)
    }

    /// The first delimiter or line end from `from` on, or the end of the text.
    #[inline]
    fn find(self, bytes: &[u8], from: usize) -> usize {
        let rest = &bytes[from..];
        let found = match self {
            Self::Byte(delimiter) => rest.iter().position(|&byte| byte == delimiter || ends_line(byte)),
            Self::CommaAndSpace => (0..rest.len()).find(|&at| ends_line(rest[at]) || is_comma_and_space(&rest[at..])),
            Self::Blanks | Self::BlanksAroundDates => rest.iter().position(u8::is_ascii_whitespace),
            Self::Line => rest.iter().position(|&byte| ends_line(byte)),
        };
        from + found.unwrap_or(rest.len())
    }

    #[inline]
    fn skip_padding(self, bytes: &[u8], mut at: usize) -> usize {
        while at < bytes.len() && (bytes[at] == b' ' || (bytes[at] == b'\t' && self != Self::Byte(b'\t'))) {
            at += 1;
        }
        at
    }

    /// Whether only padding lies between `at` and the end of the cell.
    #[inline]
    fn ends_cell(self, bytes: &[u8], at: usize) -> bool {
        let next = self.skip_padding(bytes, at);
        let Some(&byte) = bytes.get(next) else { return true };
        match self {
            _ if ends_line(byte) => true,
            Self::Byte(delimiter) => byte == delimiter,
            Self::CommaAndSpace => is_comma_and_space(&bytes[next..]),
            Self::Blanks | Self::BlanksAroundDates => next > at,
            Self::Line => false,
        }
    }

    /// The quote that closes a cell whose text begins at `from`. Only a cell that is quoted by the rules may span lines.
    #[inline]
    fn closing_quote(self, bytes: &[u8], from: usize) -> Option<usize> {
        let limit = bytes.len().min(from + LONGEST_QUOTED_BYTES);
        let mut spans_lines = false;
        let mut has_lone_quote = false;
        let mut at = from;
        loop {
            at += bytes.get(at..limit)?.iter().position(|&byte| byte == b'"' || ends_line(byte))?;
            if bytes[at] != b'"' {
                spans_lines = true;
            } else if bytes.get(at + 1) == Some(&b'"') {
                at += 1;
            } else if self.ends_cell(bytes, at + 1) {
                return Some(at);
            } else {
                has_lone_quote = true;
            }
            if spans_lines && has_lone_quote {
                return None;
            }
            at += 1;
        }
    }

    /// Replaces `cells` with those of the record that `text` begins with. Returns its length without its ending.
    pub(crate) fn split(self, text: &str, cells: &mut Vec<Range<usize>>) -> usize {
        let bytes = text.as_bytes();
        cells.clear();
        let mut at = 0;
        loop {
            at = self.skip_padding(bytes, at);
            let closing = if bytes.get(at) == Some(&b'"') { self.closing_quote(bytes, at + 1) } else { None };
            let end = self.find(bytes, closing.unwrap_or(at));
            let cell = trimmed(text, closing.map_or(at..end, |closing| at + 1..closing));
            if !self.is_blanks() || closing.is_some() {
                cells.push(cell);
            } else {
                self.add_word(text, cell, cells);
            }
            if end == bytes.len() || ends_line(bytes[end]) {
                return end;
            }
            at = end + 1;
        }
    }

    fn add_word(self, text: &str, word: Range<usize>, cells: &mut Vec<Range<usize>>) {
        if word.is_empty() {
            return;
        }
        match cells.last_mut() {
            Some(last) if self.are_one_cell(&text[last.clone()], &text[word.clone()]) => last.end = word.end,
            _ => cells.push(word),
        }
    }

    fn are_one_cell(self, before: &str, word: &str) -> bool {
        let starts_with_digit = |text: &str| text.starts_with(|letter: char| letter.is_ascii_digit());
        if before == "#" || (before.starts_with('[') && !before.ends_with(']')) {
            return true;
        }
        if starts_with_digit(word) {
            let is_date_and_time = self == Self::BlanksAroundDates && word.contains(':') && crate::is_date(before);
            return is_date_and_time || ENTITIES.contains(&before);
        }
        if starts_with_digit(before) && before.ends_with(|letter: char| letter.is_ascii_digit()) {
            return matches!(word, "AM" | "PM") || (!word.starts_with('-') && Unit::named(word).is_some());
        }
        word.starts_with(['[', '(']) && !before.ends_with([']', ')']) && Unit::named(word).is_some()
    }
}

fn is_comma_and_space(bytes: &[u8]) -> bool {
    matches!(bytes, [b','] | [b',', b' ' | b'\r' | b'\n', ..])
}

#[inline]
fn trimmed(text: &str, cell: Range<usize>) -> Range<usize> {
    if let [first, .., last] = &text.as_bytes()[cell.clone()]
        && first.is_ascii_graphic()
        && last.is_ascii_graphic()
    {
        return cell;
    }
    // Files that were joined have a byte-order mark in their middle, and DOS ended a file with Ctrl-Z.
    let is_padding = |letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\x1A');
    let rest = text[cell.clone()].trim_start_matches(is_padding);
    let start = cell.end - rest.len();
    start..start + rest.trim_end_matches(is_padding).len()
}
