//! Run folders: an append-only journal, then tables. The only user of polars. Does no statistics.

mod calibration;
mod claim;
mod columns;
mod destination;
mod details;
mod features;
pub mod files;
mod folder;
mod import;
mod journal;
mod read;
mod read_table;
mod recipes;
mod shipped;
mod stored;
mod tables;
mod whole;
mod windows;

pub use calibration::read_calibration;
pub use claim::{Claim, claim, clear_false_start, is_run};
pub use destination::Destination;
pub use details::{DetailWriter, read_details};
pub use features::append_features;
pub use files::{replace, write_json};
pub use folder::{check_no_agreement, create_folder, latest_sweep, new_folder, now};
pub use import::{is_import, read_import, write_import, write_residuals};
pub use journal::{RunWriter, SampleWriter, check_vacant, write_info};
pub use read::{read_info, read_run};
pub use read_table::read_table;
pub use recipes::read_recipes;
pub use shipped::shipped_tables;
pub use stored::{read_model, read_stored, write_model};
pub use tables::{write_clock_tables, write_table, write_truth};
pub use whole::read_whole_run;
pub use windows::WindowWriter;

use picojoule_types::{Format, NewerFormat};
use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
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
    #[error("{}: {newer}", path.display())]
    #[strum(serialize = "newer-format")]
    Newer { path: PathBuf, newer: NewerFormat },
    #[error("{}: {problem}", path.display())]
    WrongFile { format: Format, path: PathBuf, problem: String },
    #[error("{} is the calibration of {calibrated}, and this card is {present}", path.display())]
    OtherCard { path: PathBuf, calibrated: String, present: String },
    #[error("cannot read {}: {problem}", path.display())]
    UnreadableRecipes { path: PathBuf, problem: String },
    #[error("{} is one of the inputs, and would be overwritten", .0.display())]
    OutputIsInput(PathBuf),
    #[error("cannot add features to {}: {problem}", path.display())]
    NoFeatureTable { path: PathBuf, problem: String },
    #[error("{} is damaged: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("cannot read {}: {source}", path.display())]
    #[strum(serialize = "cannot-read")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    #[strum(serialize = "cannot-write")]
    Write { path: PathBuf, source: io::Error },
}
