//! Names and makes the folders that results go into.

use crate::files::{self, write_failed};
use crate::{StoreError, is_run, read_info};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Where results go unless the user names a folder.
pub const RUNS: &str = "runs";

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

/// The run folders directly within `folder`, in the order of their names, in which numbers count as numbers.
pub fn runs_within(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut runs: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(|path| is_run(path)).collect();
    runs.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    runs
}

/// When the sweep in `folder` began, if it holds one.
fn sweep_start(folder: &Path) -> Option<String> {
    read_info(folder).ok().filter(|info| info.order.is_some()).map(|info| info.started)
}

fn latest(start: impl Fn(&Path) -> Option<String>) -> Option<PathBuf> {
    let folders = std::fs::read_dir(RUNS).ok()?.flatten().map(|entry| entry.path());
    folders.filter_map(|folder| Some((start(&folder)?, folder))).max().map(|(_, folder)| folder)
}

/// The sweep in `runs/` that began last.
pub fn latest_sweep() -> Option<PathBuf> {
    latest(sweep_start)
}

/// The sweep of several cards in `runs/` that began last.
pub fn latest_box() -> Option<PathBuf> {
    let is_of_a_card = |run: &&PathBuf| run.file_name().is_some_and(|name| name.to_string_lossy().contains("gpu"));
    latest(|folder| runs_within(folder).iter().filter(is_of_a_card).filter_map(|run| sweep_start(run)).max())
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
