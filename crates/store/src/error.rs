//! What can go wrong with a stored file.

use picojoule_types::{Format, NewerFormat};
use std::{io, path::PathBuf};

/// A file or folder cannot be read, or must not be written.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum StoreError {
    #[error("{} already exists, and a result is never overwritten", .0.display())]
    Occupied(PathBuf),
    #[error("{} already exists. It has been edited, or is not {kind} that picojoule wrote here", path.display())]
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
    #[error("{} holds several runs, each in a folder of its own", .0.display())]
    HoldsRuns(PathBuf),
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
