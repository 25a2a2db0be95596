//! Reads users' text and tables, however they were saved, and writes CSV. Knows no column's meaning.
//!
//! Three layers build on each other. [`Records`] splits a stream into cells. [`Reader`] finds the table among them, and
//! streams its rows. [`Sheet`] holds a whole table, and names the file, line and column in its errors.
//!
//! ```
//! use picojoule_tabular::{Quantity, Sheet};
//!
//! let text = "Bench 3\n\nlimit;time\nW;min\n250;10,5\nMeasured by Kim\n";
//! let sheet = Sheet::parse(text.as_bytes(), "sweep.csv".as_ref(), &|heading| heading.stem == "limit")?;
//! assert_eq!(sheet.amounts(sheet.require("time")?, Quantity::Time)?, [630.0]);
//! assert_eq!(sheet.warnings[0].to_string(), "Line 6 is no row of the table, and is left out.");
//! # Ok::<(), picojoule_tabular::SheetError>(())
//! ```
#![warn(missing_docs)]

mod cell;
mod heading;
mod layout;
mod notation;
mod number;
mod reader;
mod records;
mod sheet;
mod source;
mod split;
mod strays;
mod text;
mod time;
mod unit;
mod write;

pub use cell::{is_blank, is_summary, is_value};
pub use heading::{Heading, plain_name};
pub use notation::{Notation, Resolved};
pub use number::Number;
pub use reader::{Reader, Row};
pub use records::{Record, Records};
pub use sheet::{Sheet, SheetError};
pub use source::{Source, is_text};
pub use split::Delimiter;
pub use text::{ReadError, TYPED_FILE_BYTES, decode, read_bytes, read_text};
pub use time::{ClockReader, DateOrder, is_clock, is_date, serial_date_unix_s};
pub use unit::{LOST_MICRO, Quantity, Unit};
pub use write::{Cell, to_csv};

/// Says whether a heading is one that the caller looks for. That tells the header from titles and notes.
pub type IsKnown<'a> = &'a dyn Fn(&Heading) -> bool;

/// A file holds no table that can be read. The caller names the file.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum TableError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is a spreadsheet's workbook or another archive; open it, and save it as CSV")]
    Workbook,
    #[error("it is not text")]
    NotText,
    #[error("line {line} is longer than 1 MiB, so it is no table")]
    LongLine { line: u64 },
    #[error("no table of numbers begins in its first {lines} lines")]
    NoTable { lines: usize },
    #[error("line {line} names the columns in another order than the header above; split the file there")]
    ColumnsReordered { line: u64 },
}

/// Something in a table was left out, or is in doubt.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum TableWarning {
    #[error("Line {line} is no row of the table, and is left out.")]
    StrayLine { line: u64 },
    #[error("{count} lines are no rows of the table, and are left out. The first is line {first}.")]
    StrayLines { count: usize, first: u64 },
    #[error("Line {line} sums up the others, and is left out.")]
    SummaryLine { line: u64 },
    #[error("The last line is cut short, and left out.")]
    CutLastLine,
    #[error(
        "The last line has no ending, and its last number has fewer digits than those above. Check that it is whole."
    )]
    ShortLastNumber,
}
