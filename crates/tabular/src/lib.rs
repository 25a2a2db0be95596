//! Reads users' power logs, however they were saved. Never guesses in silence: what it assumes is in
//! [`Log::notes`], and what it cannot settle is an error that names the [`Setting`] which would.

mod cells;
mod columns;
mod interleaving;
mod layout;
mod lines;
mod order;
mod outliers;
mod pmd_stream;
mod sheet;
mod table;
mod text;
mod time;
pub mod units;
mod user_sheet;
mod write;

pub use cells::{Delimiter, trimmed};
pub use lines::Lines;
pub use sheet::{Sheet, plain_name};
pub use text::{ReadError, TYPED_FILE_BYTES, decode, read_bytes, read_text};
pub use time::DateOrder;
pub use user_sheet::{SheetError, UserSheet};
pub use write::{Cell, to_csv};

use std::io::{self, Read};
use std::{fs::File, path::Path};

/// A fast meter's values are averaged over this long, which bounds the memory that a log takes.
const BIN_S: f64 = 0.001;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A meter's columns are added up into one. NVML's are kept apart.
    pub is_meter: bool,
    /// The power columns, or a raw stream's rails. Without any, they are recognised by name.
    pub columns: Vec<String>,
    pub watts_per_unit: Option<f64>,
    /// The unit of a time column of plain numbers, or the time between rows where there is no such column.
    pub seconds_per_unit: Option<f64>,
    pub date_order: Option<DateOrder>,
    /// The GPU to take from a log of several, by index, UUID or bus id.
    pub device: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// In lower case, without its unit.
    pub name: String,
    pub is_energy: bool,
    /// Seconds since the log's start, and watts or joules.
    pub samples: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    pub columns: Vec<Column>,
    /// When it starts, if it has dates. A date with no zone is read as UTC.
    pub start_unix_s: Option<f64>,
    /// Its times come from the meter's own crystal.
    pub clock_drifts: bool,
    /// Its dates could be read either way, and were read day first.
    pub date_order_assumed: bool,
    pub gpu_uuid: Option<String>,
    /// An `origin` column says that it came from the simulator.
    pub is_simulated: bool,
    pub notes: Vec<String>,
}

/// The field of [`Options`] that would settle an ambiguity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Columns,
    PowerUnit,
    TimeUnit,
    DateOrder,
    Device,
}

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LogError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Unreadable(String),
    #[error("it has rows of several devices by turns, and no column that tells them apart")]
    UnnamedDevices,
    #[error(
        "its column `{0}` is negative and the others are not, so that sensor is probably fitted the wrong way round"
    )]
    ReversedColumn(String),
    #[error("{cause}")]
    Ambiguous { cause: String, setting: Setting },
}

/// Reads a table of any kind, or a PMD-USB's raw stream.
pub fn read(path: &Path, options: &Options) -> Result<Log, LogError> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(4096).read_to_end(&mut start)?;
    let whole = start.as_slice().chain(file);
    // The NULs of UTF-16 pass for the zero bits that mark a stream's frames.
    match pmd_stream::recognise(&start).filter(|_| options.is_meter && !lines::is_text(&start)) {
        Some(timestamp) => pmd_stream::read(whole, timestamp, path, options),
        None => table::read(lines::Lines::new(whole, &start), options),
    }
}

/// Averages samples that lie within [`BIN_S`] of each other.
#[derive(Default)]
struct Bins {
    done: Vec<(f64, f64)>,
    first_s: f64,
    /// The open bin's count, and its sums of seconds since `first_s` and of watts.
    open: (f64, f64, f64),
}

impl Bins {
    fn add(&mut self, time_s: f64, watts: f64) {
        if (time_s - self.first_s).abs() >= BIN_S || self.open.0 == 0.0 {
            self.close();
            self.first_s = time_s;
        }
        self.open = (self.open.0 + 1.0, self.open.1 + time_s - self.first_s, self.open.2 + watts);
    }

    fn close(&mut self) {
        let (count, seconds, watts) = std::mem::take(&mut self.open);
        self.done.extend((count > 0.0).then(|| (self.first_s + seconds / count, watts / count)));
    }

    fn finish(mut self) -> Vec<(f64, f64)> {
        self.close();
        self.done
    }
}
