//! Tables of text, plain or sortable, that fit the width of a screen and of an A4 page.

use crate::chart::Picture;
use crate::page::Listing;
use picojoule_types::figure;

/// What fits on A4 beside a column of names, in the small type of the class `scores`.
const MOST_CHARACTERS: usize = 88;
/// A longer word may be broken anywhere, as it could push its table off the page.
const LONGEST_WHOLE_WORD: usize = 17;

fn longest_word(text: &str) -> usize {
    text.split_ascii_whitespace().map(|word| word.chars().count()).max().unwrap_or(0)
}

fn has_long_word(text: &str) -> bool {
    longest_word(text) > LONGEST_WHOLE_WORD
}

/// The CSS classes whose condition holds.
fn classes(choices: &[(&str, bool)]) -> String {
    let chosen: Vec<&str> = choices.iter().filter(|(_, holds)| *holds).map(|(name, _)| *name).collect();
    chosen.join(" ")
}

#[derive(Clone)]
pub struct Column {
    pub heading: String,
    is_text: bool,
}

impl Column {
    /// Its cells keep to the left, and wrap.
    pub fn text(heading: &str) -> Self {
        Self { heading: heading.into(), is_text: true }
    }

    /// Its cells keep to the right, on one line.
    pub fn number(heading: &str) -> Self {
        Self { heading: heading.into(), is_text: false }
    }

    pub fn classes(&self) -> String {
        classes(&[("text", self.is_text), ("long", has_long_word(&self.heading))])
    }
}

/// A column of names, and then columns of numbers.
pub fn columns(names: &str, numbers: &[impl AsRef<str>]) -> Vec<Column> {
    let mut columns = vec![Column::text(names)];
    columns.extend(numbers.iter().map(|heading| Column::number(heading.as_ref())));
    columns
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// Small print beneath the text.
    pub note: Option<String>,
    /// What a column of numbers sorts it by.
    pub sort_key: Option<f64>,
    /// It should catch the eye.
    pub is_flagged: bool,
    /// It stands in for a value.
    pub is_faint: bool,
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Cell {
    /// Three significant digits that sort by all of them. Blank without a value.
    pub fn number(value: Option<f64>) -> Self {
        match value {
            Some(value) => Self::sorted_by(value, figure(Some(value))),
            None => Self::default(),
        }
    }

    pub fn sorted_by(key: f64, text: String) -> Self {
        Self { text, sort_key: Some(key), ..Self::default() }
    }

    pub fn classes(&self, column: &Column) -> String {
        let is_long = has_long_word(&self.text);
        classes(&[("text", column.is_text), ("long", is_long), ("flag", self.is_flagged), ("aside", self.is_faint)])
    }
}

/// A plain table.
pub struct Grid {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
}

impl Grid {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, rows: Vec::new() }
    }

    /// As the terminal spells them: the heading of a column of numbers starts with `>`.
    pub fn with_headings(headings: &[&str]) -> Self {
        let column = |heading: &&str| heading.strip_prefix('>').map_or_else(|| Column::text(heading), Column::number);
        Self::new(headings.iter().map(column).collect())
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// For columns of numbers that the data decides: as few even tables as fit the page, each with the first column.
    pub fn split_to_fit(&self) -> Vec<Self> {
        let others: Vec<usize> = (1..self.columns.len()).collect();
        let mut size = 1;
        for table_count in 1..=others.len() {
            size = others.len().div_ceil(table_count);
            if others.chunks(size).all(|chunk| self.fits(chunk)) {
                break;
            }
        }
        others.chunks(size).map(|chunk| self.select(&[&[0], chunk].concat())).collect()
    }

    fn fits(&self, indices: &[usize]) -> bool {
        indices.iter().map(|&index| self.least_characters(index)).sum::<usize>() <= MOST_CHARACTERS
    }

    /// How narrow a column of numbers can be, with its padding. Only its heading wraps.
    fn least_characters(&self, index: usize) -> usize {
        let heading = longest_word(&self.columns[index].heading).min(LONGEST_WHOLE_WORD);
        let cells = self.rows.iter().filter_map(|row| row.get(index));
        1 + cells.map(|cell| cell.text.chars().count()).fold(heading, usize::max)
    }

    fn select(&self, indices: &[usize]) -> Self {
        let mut part = Self::new(indices.iter().map(|&index| self.columns[index].clone()).collect());
        for row in &self.rows {
            part.add(indices.iter().filter_map(|&index| row.get(index).cloned()));
        }
        part
    }
}

/// The one table of a page that can be sorted and searched.
pub struct Sortable<'a> {
    /// Those after the id's.
    pub columns: Vec<Column>,
    pub rows: Vec<SortableRow<'a>>,
}

pub struct SortableRow<'a> {
    pub id: &'a str,
    pub cells: Vec<Cell>,
    /// Words that find it without being shown.
    pub keywords: String,
    pub detail: Option<Detail<'a>>,
}

/// What opens beneath a row.
pub struct Detail<'a> {
    pub description: String,
    pub traces: Option<Traces>,
    pub listings: Vec<Listing<'a>>,
}

/// The power that some of a row's visits drew.
pub struct Traces {
    pub picture: Picture,
    pub shown: usize,
    pub visits: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_table_splits_evenly_and_loses_no_cell() {
        let headings: Vec<String> = (1..=11).map(|number| format!("{number:08}")).collect();
        let mut grid = Grid::new(columns("name", &headings));
        grid.add("a b c d e f g h i j k l".split(' ').map(String::from));
        let parts = grid.split_to_fit();
        let rows: Vec<String> =
            parts.iter().map(|part| part.rows[0].iter().map(|cell| cell.text.as_str()).collect()).collect();
        assert_eq!(rows, ["abcdefg", "ahijkl"]);
        assert_eq!(parts[1].columns[1].heading, "00000007");
    }

    #[test]
    fn only_long_words_may_be_broken() {
        let column = Column::text("Kernel");
        assert_eq!(Cell::from("many short words in a row".to_owned()).classes(&column), "text");
        assert_eq!(Cell::from("_ZN7cutlass6KernelI".to_owned()).classes(&column), "text long");
    }
}
