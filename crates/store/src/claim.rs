//! Keeps a run folder to one writer at a time.

use crate::StoreError;
use crate::files::{self, write_failed};
use std::fs::{self, File, TryLockError};
use std::path::Path;

/// The sole right to write to a folder. It is held until it is dropped, or its process dies.
pub struct Claim {
    _folder: File,
}

/// Locks `folder`, and creates it if need be. Fails if another process holds it.
pub fn claim(folder: &Path) -> Result<Claim, StoreError> {
    let handle = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(write_failed(folder))?;
    match handle.try_lock() {
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(folder.to_owned())),
        // Some network file systems have no locks, and a sweep must still run there.
        _ => Ok(Claim { _folder: handle }),
    }
}

/// Whether `folder` has a `run.json`, be it a sweep's or an import's.
pub fn is_run(folder: &Path) -> bool {
    folder.join(files::RUN).exists()
}

/// Whether a sweep creates this before its first plateau.
fn is_from_false_start(folder: &Path, entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_str().unwrap_or_default();
    if [files::NVML, files::METER, files::PLATEAUS].contains(&name) {
        return entry.metadata().is_ok_and(|about| about.len() == 0);
    }
    let is_rails = name.starts_with("rails-") && name.ends_with(".csv");
    let is_description = [files::BENCHMARKS, files::RUN].contains(&name.trim_end_matches(".partial"));
    folder.join(files::NVML).exists() && (is_rails || is_description)
}

/// Empties a folder that holds only what a sweep had created when it was killed before its first plateau.
pub fn clear_false_start(folder: &Path, _claim: &Claim) -> Result<(), StoreError> {
    let mut entries: Vec<_> = fs::read_dir(folder).map_err(write_failed(folder))?.flatten().collect();
    if is_run(folder) || !entries.iter().all(|entry| is_from_false_start(folder, entry)) {
        return Err(StoreError::Occupied(folder.to_owned()));
    }
    // That one goes last, as it is what vouches for the others.
    entries.sort_by_key(|entry| entry.file_name() == files::NVML);
    for entry in entries {
        fs::remove_file(entry.path()).map_err(write_failed(folder))?;
    }
    Ok(())
}
