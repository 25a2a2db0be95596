//! Any table of named columns, as text and numbers, for readers that are not after a log's time and power.

use crate::LogError;
use crate::cells::{Delimiter, has_decimal_comma, number, trimmed};
use crate::lines::{Lines, is_text};
use std::io::Read;
use std::{collections::BTreeMap, fs::File, path::Path};

const LARGEST_BYTES: u64 = 256 << 20;
/// The delimiter and the header are found in so many lines.
const OPENING_LINES: usize = 200;
const BLANKS: [&str; 9] = ["", "na", "n/a", "[n/a]", "#n/a", "nan", "null", "none", "-"];

#[derive(Clone, Debug)]
pub struct Sheet {
    /// Without a header, the columns are called 1, 2 and so on.
    pub names: Vec<String>,
    pub has_header: bool,
    /// Each with its line.
    pub rows: Vec<(u64, Vec<String>)>,
    pub has_decimal_comma: bool,
}

fn cells(line: &[u8], delimiter: Delimiter) -> Vec<String> {
    // `nvidia-smi dmon` marks its header as a remark, in a cell of its own.
    let (line, mut ranges) =
        (line.strip_prefix(b"# ").filter(|_| delimiter == Delimiter::Blanks).unwrap_or(line), Vec::new());
    delimiter.split(line, &mut ranges);
    let text = |cell: &[u8]| {
        String::from_utf8(cell.to_vec()).unwrap_or_else(|_| cell.iter().copied().map(char::from).collect())
    };
    ranges.into_iter().map(|range| text(trimmed(&line[range])).replace("\"\"", "\"").trim().to_owned()).collect()
}

/// The most usual number of cells, and the lines that have it.
fn usual_width(lines: &[(u64, Vec<u8>)], delimiter: Delimiter) -> (usize, usize) {
    let mut widths: BTreeMap<usize, usize> = BTreeMap::new();
    lines.iter().for_each(|(_, line)| *widths.entry(cells(line, delimiter).len()).or_default() += 1);
    widths.into_iter().filter(|(width, _)| *width > 1).max_by_key(|(_, lines)| *lines).unwrap_or((1, 0))
}

/// In lower case, with `_` between its words.
pub fn plain_name(name: &str) -> String {
    let lower = name.to_lowercase().replace(['µ', 'μ'], "u");
    lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn read_lines(path: &Path) -> Result<Vec<(u64, Vec<u8>)>, LogError> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(LARGEST_BYTES + 1).read_to_end(&mut bytes)? as u64 > LARGEST_BYTES {
        return Err(LogError::Unreadable(format!("it is larger than the limit of {} MiB", LARGEST_BYTES >> 20)));
    }
    let start = &bytes[..bytes.len().min(4096)];
    if !is_text(start) {
        return Err(LogError::Unreadable(if bytes.is_empty() { "it is empty" } else { "it is not text" }.into()));
    }
    let (mut lines, mut found) = (Lines::new(&bytes[..], start), Vec::new());
    while let Some(line) = lines.next_line()?.map(<[u8]>::to_vec) {
        found.push((lines.number, line));
    }
    found.push((lines.number + 1, lines.rest().to_vec()));
    found.retain(|(_, line)| line.iter().any(|byte| !b" \t,;|\"\x1A".contains(byte)));
    Ok(found)
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self, LogError> {
        Self::read_headed(path, None)
    }

    /// The first line that has a cell `known` is the header. That finds it above rows that are mostly empty.
    pub fn read_headed(path: &Path, known: Option<&str>) -> Result<Self, LogError> {
        let lines = read_lines(path)?;
        let opening = &lines[..lines.len().min(OPENING_LINES)];
        let candidates = Delimiter::ALL.into_iter().rev().map(|delimiter| (delimiter, usual_width(opening, delimiter)));
        // Blanks also split titles, and commas decimals, so each must do clearly better than the likelier ones.
        let merit = |&(delimiter, (_, count)): &(Delimiter, (usize, usize))| match delimiter {
            Delimiter::Blanks => count.min(1),
            Delimiter::Byte(b',') | Delimiter::CommaAndSpace => 9 * count,
            _ => 10 * count,
        };
        let (delimiter, (width, _)) = candidates.max_by_key(merit).unwrap_or((Delimiter::Blanks, (1, 0)));
        let mut rows: Vec<(u64, Vec<String>)> =
            lines.iter().map(|(number, line)| (*number, cells(line, delimiter))).collect();
        let has_a_number = |cells: &[String]| {
            cells.iter().any(|cell| number(cell.as_bytes(), true).is_some_and(|(_, unit)| unit.len() < 4))
        };
        let is_full = |cells: &[String]| 2 * cells.iter().filter(|cell| !cell.is_empty()).count() > width;
        let first = rows.iter().position(|(_, cells)| cells.len() == width && is_full(cells) && has_a_number(cells));
        let is_named = |cells: &[String]| cells.len() > 1 && cells.iter().any(|cell| known == Some(&plain_name(cell)));
        let above = &rows[..first.unwrap_or(1).min(rows.len())];
        let header = (rows.iter().take(OPENING_LINES).position(|(_, cells)| is_named(cells)))
            .or(above.iter().rposition(|(_, cells)| cells.len() + 1 >= width && is_full(cells)));
        let has_units = |at: usize| {
            at > 0
                && lines[at - 1..=at].iter().all(|(_, line)| line.starts_with(b"# "))
                && delimiter == Delimiter::Blanks
        };
        let mut names = header.map_or_else(
            || (1..=width).map(|at| at.to_string()).collect(),
            |at| rows[at - usize::from(has_units(at))].1.clone(),
        );
        rows.drain(..header.map_or(first.unwrap_or(0), |at| at + 1));
        let remarks: Vec<u64> =
            lines.iter().filter(|(_, line)| line.starts_with(b"#")).map(|(number, _)| *number).collect();
        rows.retain(|(number, cells)| *cells != names && remarks.binary_search(number).is_err());
        names[0] = names[0].trim_start_matches(['#', ' ']).into();
        if let Some((line, cells)) = rows
            .iter()
            .find(|(_, cells)| cells.len() < names.len() || cells[names.len()..].iter().any(|it| !it.is_empty()))
        {
            return Err(LogError::Unreadable(format!(
                "line {line} has {} cells, and the table {} columns",
                cells.len(),
                names.len()
            )));
        }
        let all = rows.iter().flat_map(|(_, cells)| cells).map(String::as_bytes);
        let has_decimal_comma =
            has_decimal_comma(all.filter(|cell| number(cell, true).is_some_and(|(_, unit)| unit.len() < 4)), delimiter);
        Ok(Self { names, has_header: header.is_some(), rows, has_decimal_comma })
    }

    /// By its very name, or else whatever its case and punctuation.
    pub fn column(&self, name: &str) -> Option<usize> {
        let loosely = || self.names.iter().position(|own| plain_name(own) == plain_name(name));
        self.names.iter().position(|own| own == name).or_else(loosely)
    }

    pub fn is_blank(cell: &str) -> bool {
        BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
    }

    /// A number and the unit after it, if there is one.
    pub fn quantity<'a>(&self, cell: &'a str) -> Option<(f64, &'a str)> {
        let (value, unit) = number(cell.as_bytes(), self.has_decimal_comma)?;
        let unit = std::str::from_utf8(unit).ok()?.trim();
        Some((value, unit)).filter(|_| unit.len() < 4 && !unit.contains(|letter: char| letter.is_ascii_digit()))
    }
}
