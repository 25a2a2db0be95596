//! Writes CSV in which users' text stays text.

use std::fmt::Display;

/// One cell of a row that is to be written.
#[derive(Clone, Debug)]
pub struct Cell(String);

impl Cell {
    /// A spreadsheet runs a cell that starts like a formula, and readers skip a line that starts like a remark.
    pub fn text(text: impl Display) -> Self {
        let text = text.to_string();
        if text.starts_with(['=', '+', '-', '@', '\t', '\r', '#']) {
            return Self(format!("'{text}"));
        }
        Self(text)
    }

    /// A number, which keeps its sign.
    pub fn number(value: impl Display) -> Self {
        Self(value.to_string())
    }

    /// A number, or a blank where it is not known.
    pub fn optional(value: Option<impl Display>) -> Self {
        value.map_or(Self(String::new()), Self::number)
    }
}

impl From<Cell> for String {
    fn from(cell: Cell) -> Self {
        cell.0
    }
}

/// A header and its rows, quoted where they need it.
pub fn to_csv<R: AsRef<[Cell]>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> String {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    // Writing text to memory cannot fail.
    let _ = writer.write_record(header);
    for row in rows {
        let _ = writer.write_record(row.as_ref().iter().map(|cell| &cell.0));
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}
