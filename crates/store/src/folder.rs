//! Names and makes the folders that results go into.

use crate::files::{self, write_failed};
use crate::{StoreError, read_info};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Where results go unless the user names a folder.
const RUNS: &str = "runs";

/// The time as files state it: RFC 3339, UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// A folder in `runs/` that does not exist yet.
pub fn new_folder(name: &str) -> PathBuf {
    let name = name.replace(':', "");
    let mut folder = Path::new(RUNS).join(&name);
    let mut number = 1;
    while folder.exists() {
        number += 1;
        folder = Path::new(RUNS).join(format!("{name}-{number}"));
    }
    folder
}

/// Makes a folder and those above it.
pub fn create_folder(folder: &Path) -> Result<(), StoreError> {
    if folder.is_file() {
        return Err(StoreError::Occupied(folder.to_owned()));
    }
    std::fs::create_dir_all(folder).map_err(write_failed(folder))
}

/// The sweep in `runs/` that began last.
pub fn latest_sweep() -> Option<PathBuf> {
    let mut sweeps = Vec::new();
    for entry in std::fs::read_dir(RUNS).ok()?.flatten() {
        if let Ok(info) = read_info(&entry.path())
            && info.order.is_some()
        {
            sweeps.push((info.started, entry.path()));
        }
    }
    sweeps.into_iter().max().map(|(_, folder)| folder)
}

/// Fails if `folder` holds any of the files that an agreement is written as.
pub fn check_no_agreement(folder: &Path) -> Result<(), StoreError> {
    for name in [files::AGREEMENT, files::REPORT, files::CALIBRATION] {
        if folder.join(name).exists() {
            return Err(StoreError::Occupied(folder.join(name)));
        }
    }
    Ok(())
}
