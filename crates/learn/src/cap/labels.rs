//! Which columns tell a table's workloads apart.

use crate::warning::CapWarning;
use picojoule_tabular::{Sheet, is_blank, is_clock, is_date, plain_name};
use picojoule_types::Warnings;
use std::collections::{BTreeMap, BTreeSet};

/// Numbers in these columns count repeats.
const REPEATS: [&str; 7] = ["repeat", "repetition", "rep", "run", "trial", "seed", "iteration"];
const REMARKS: [&str; 12] = [
    "origin",
    "operator",
    "technician",
    "user",
    "note",
    "notes",
    "remark",
    "remarks",
    "comment",
    "comments",
    "date",
    "timestamp",
];

/// A column that may name workloads.
struct Label<'a> {
    column: usize,
    cells: Vec<&'a str>,
}

/// How a set of labels parts the rows.
struct Parts {
    workloads: usize,
    /// Pairs of a workload and a limit.
    points: usize,
}

fn parts<'a>(labels: impl Iterator<Item = &'a Label<'a>> + Clone, limits_w: &[f64]) -> Parts {
    let key = |row: usize| labels.clone().map(|label| label.cells[row]).collect::<Vec<_>>();
    let points: BTreeSet<_> = limits_w.iter().enumerate().map(|(row, limit_w)| (key(row), limit_w.to_bits())).collect();
    Parts { workloads: points.iter().map(|(key, _)| key).collect::<BTreeSet<_>>().len(), points: points.len() }
}

/// Dates, and names such as `run-17` that no two rows share.
fn is_stamp(cells: &[&str]) -> bool {
    let are_distinct = cells.iter().collect::<BTreeSet<_>>().len() == cells.len();
    let has_digit = |cell: &&str| cell.contains(|letter: char| letter.is_ascii_digit());
    (are_distinct && cells.iter().all(has_digit)) || cells.iter().all(|cell| is_date(cell) || is_clock(cell))
}

/// A column with names only in the first row of each sweep, as merged cells are saved, with the rest filled in.
fn filled_down<'a>(label: &Label<'a>, limits_w: &[f64]) -> Option<Label<'a>> {
    let mut cells = label.cells.clone();
    for row in 1..cells.len() {
        if cells[row].is_empty() {
            cells[row] = cells[row - 1];
        }
    }
    let filled = Label { column: label.column, cells };
    let Parts { workloads, points } = parts([&filled].into_iter(), limits_w);
    let parts_more = points > parts([label].into_iter(), limits_w).points;
    if !label.cells[0].is_empty() && parts_more && points >= 2 * workloads { Some(filled) } else { None }
}

/// The columns of words that are neither stamps nor remarks.
fn worded<'a>(sheet: &'a Sheet, columns: &[usize], limits_w: &[f64], warnings: &mut Warnings) -> Vec<Label<'a>> {
    let mut labels = Vec::new();
    for &column in columns.iter().filter(|&&column| !sheet.is_numeric(column)) {
        let label = Label { column, cells: sheet.labels(column) };
        let blanks = label.cells.iter().filter(|cell| is_blank(cell)).count();
        if let Some(filled) = filled_down(&label, limits_w) {
            warnings.add(CapWarning::LabelsFilledDown(sheet.name(column).into()));
            labels.push(filled);
        } else if 2 * blanks > label.cells.len() {
            if blanks < label.cells.len() {
                warnings.add(CapWarning::ColumnIsRemark(sheet.name(column).into()));
            }
        } else if !is_stamp(&label.cells) {
            labels.push(label);
        }
    }
    labels
}

/// Each row's labels, by their columns' names. A column is a label if it parts rows of one limit, or goes along with
/// those that do. `used` are the columns of figures.
pub fn labels(
    sheet: &Sheet,
    used: &[usize],
    limits_w: &[f64],
    warnings: &mut Warnings,
) -> Vec<BTreeMap<String, String>> {
    let is_named = |column: usize, names: &[&str]| names.contains(&plain_name(sheet.name(column)).as_str());
    let is_free = |column: &usize| !used.contains(column) && !is_named(*column, &REMARKS);
    let columns: Vec<usize> = (0..sheet.headings.len()).filter(is_free).collect();
    let mut words = worded(sheet, &columns, limits_w, warnings);
    // Those that leave the longest sweeps come first, so that a workload's name is preferred to a remark on some runs.
    words.sort_by_cached_key(|label| {
        let Parts { workloads, points } = parts([label].into_iter(), limits_w);
        (std::cmp::Reverse(points), workloads)
    });
    let numbers = columns.iter().filter(|&&column| sheet.is_numeric(column) && !is_named(column, &REPEATS));
    let numbers = numbers.map(|&column| Label { column, cells: sheet.texts(column).collect() });

    let mut chosen: Vec<Label> = Vec::new();
    let mut others = Vec::new();
    for label in words.into_iter().chain(numbers) {
        let before = parts(chosen.iter(), limits_w);
        let after = parts(chosen.iter().chain([&label]), limits_w);
        let is_words = !sheet.is_numeric(label.column);
        if after.points > before.points && (is_words || after.points >= 2 * after.workloads) {
            chosen.push(label);
        } else if is_words {
            others.push(label);
        }
    }
    for label in others {
        if parts(chosen.iter().chain([&label]), limits_w).workloads == parts(chosen.iter(), limits_w).workloads {
            chosen.push(label);
        } else {
            warnings.add(CapWarning::ColumnIsRemark(sheet.name(label.column).into()));
        }
    }
    let named = |label: &Label, row: usize| (sheet.name(label.column).to_owned(), label.cells[row].to_owned());
    (0..sheet.rows.len()).map(|row| chosen.iter().map(|label| named(label, row)).collect()).collect()
}
