//! Splits a line into cells, and reads numbers as people and spreadsheets write them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delimiter {
    Byte(u8),
    /// nvidia-smi's, which tells it from a decimal comma.
    CommaAndSpace,
    Blanks,
}

impl Delimiter {
    /// The likelier to be meant, where several would split a line, the earlier.
    pub const ALL: [Self; 6] =
        [Self::Byte(b'\t'), Self::Byte(b';'), Self::Byte(b'|'), Self::Byte(b','), Self::CommaAndSpace, Self::Blanks];

    /// Replaces `cells` with the ranges of the cells of `line`. Delimiters within double quotes do not count.
    pub fn split(self, line: &[u8], cells: &mut Vec<Range<usize>>) {
        cells.clear();
        let (mut start, mut is_quoted) = (0, false);
        for (at, &byte) in line.iter().enumerate() {
            is_quoted ^= byte == b'"';
            let is_delimiter = match self {
                Self::Byte(delimiter) => byte == delimiter,
                Self::CommaAndSpace => byte == b',' && line.get(at + 1).is_none_or(|next| *next == b' '),
                Self::Blanks => byte.is_ascii_whitespace(),
            };
            if is_delimiter && !is_quoted {
                cells.push(start..at);
                start = at + 1;
            }
        }
        cells.push(start..line.len());
        if self == Self::Blanks {
            cells.retain(|cell| !cell.is_empty());
        }
    }
}

/// Without surrounding blanks and quotes.
pub fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        cell => cell,
    }
}

/// A number and whatever follows it, which may be its unit.
pub fn number(cell: &[u8], has_decimal_comma: bool) -> Option<(f64, &[u8])> {
    let (value, length) = fast_float2::parse_partial::<f64, _>(cell).ok()?;
    if length == cell.len() && !has_decimal_comma {
        return value.is_finite().then_some((value, &[]));
    }
    // The unit starts at the first letter that is no exponent. Before it may stand any kind of grouping.
    let is_exponent = |at: usize| matches!(cell[at..], [b'e' | b'E', b'0'..=b'9' | b'+' | b'-', ..]);
    let is_unit = |at: usize| (cell[at].is_ascii_alphabetic() && !is_exponent(at)) || cell[at] == b'%';
    let (digits, unit) = cell.split_at((0..cell.len()).find(|&at| is_unit(at)).unwrap_or(cell.len()));
    let last_mark = digits.iter().rfind(|byte| matches!(byte, b',' | b'.'));
    let is_comma_decimal = last_mark == Some(&b',') && (has_decimal_comma || digits.contains(&b'.'));
    let (grouping, mut plain, mut length) = (if is_comma_decimal { b'.' } else { b',' }, [0; 64], 0);
    for &byte in digits.iter().filter(|&&byte| byte != grouping && byte.is_ascii() && !b" '".contains(&byte)) {
        *plain.get_mut(length)? = if byte == b',' { b'.' } else { byte };
        length += 1;
    }
    let value: f64 = fast_float2::parse(&plain[..length]).ok()?;
    value.is_finite().then_some((value, unit))
}

/// Whether a comma in these cells is a decimal mark. It is a grouping only if every comma could be one,
/// and then only in a file that has decimal points or is delimited by commas.
pub fn has_decimal_comma<'a>(cells: impl Iterator<Item = &'a [u8]>, delimiter: Delimiter) -> bool {
    let numbers: Vec<&[u8]> = cells.filter(|cell| number(cell, true).is_some()).collect();
    let fits_a_grouping = numbers.iter().filter_map(|cell| {
        let last_mark = cell.iter().rposition(|byte| matches!(byte, b',' | b'.')).filter(|&at| cell[at] == b',')?;
        let digits_after = cell[last_mark + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits_before = cell[..last_mark].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        Some(digits_after == 3 && digits_before <= 3 && !cell.starts_with(b"0,"))
    });
    let may_group =
        delimiter == Delimiter::Byte(b',') || numbers.iter().any(|cell| cell.contains(&b'.') && !cell.contains(&b','));
    fits_a_grouping.into_iter().any(|fits| !fits || !may_group)
}
