//! Run folders: an append-only journal, then tables. The only user of polars. Does no statistics.

mod claim;
mod destination;
mod details;
mod files;
mod import;
mod journal;
mod read;
mod read_table;
mod shipped;
mod tables;
mod whole;

pub use claim::{Claim, claim, clear_false_start, is_run};
pub use destination::Destination;
pub use details::{DetailWriter, read_details};
pub use files::{replace, write_json};
pub use import::{is_import, read_import, write_import, write_residuals};
pub use journal::{RunWriter, SampleWriter, check_vacant, write_info};
pub use read::{read_info, read_run};
pub use read_table::read_table;
pub use shipped::shipped_tables;
pub use tables::{write_clock_tables, write_table, write_truth};
pub use whole::read_whole_run;

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} already exists, and a result is never overwritten", .0.display())]
    Occupied(PathBuf),
    #[error("{} already exists, and is not {kind} that picojoule wrote here and nobody has edited", path.display())]
    NotOurs { path: PathBuf, kind: &'static str },
    #[error("{} is a folder", .0.display())]
    IsFolder(PathBuf),
    #[error("{} is the folder of an `agree`, and its report.html is that one's page", .0.display())]
    Agreement(PathBuf),
    #[error("{} is cut short: {sign}", path.display())]
    CutShort { path: PathBuf, sign: String },
    #[error("another picojoule is writing to {}", .0.display())]
    InUse(PathBuf),
    #[error("{} is not a run folder: it has no run.json", .0.display())]
    NotARun(PathBuf),
    #[error("{} holds imported measurements, and no run", .0.display())]
    Imported(PathBuf),
    #[error("there is no table {}", .0.display())]
    NoSuchTable(PathBuf),
    #[error("{} has format version {found}, and this picojoule reads up to {}", path.display(), picojoule_types::FORMAT_VERSION)]
    Newer { path: PathBuf, found: u64 },
    #[error("{} is damaged: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}
