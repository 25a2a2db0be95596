//! The one way to write a file that the user names.
//!
//! Looking like an output proves nothing, so each output leaves a digest of its kind, place and text in the cache.
//! Without that digest a file counts as the user's.

use crate::{StoreError, files::write_failed};
use picojoule_toolkit::Cache;
use serde::Serialize;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// No output is this large, so a larger file is not read.
const LARGEST_OUTPUT_BYTES: u64 = 1 << 30;
const RECEIPT: &str = "wrote";

/// Where an output goes.
#[derive(Clone, Debug)]
pub struct Destination {
    /// As the user gave it. It may be a link, a pipe or a device.
    pub path: PathBuf,
    /// Replace whatever file is there.
    pub force: bool,
}

impl Destination {
    /// A file in this one, which is a folder.
    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(name), force: self.force }
    }

    /// Refuses to be one of the job's `inputs`, which not even `force` may replace.
    pub fn check_apart_from<'p>(&self, inputs: impl IntoIterator<Item = &'p PathBuf>) -> Result<(), StoreError> {
        let Ok(own) = self.path.canonicalize() else { return Ok(()) };
        if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == own)) {
            return Err(StoreError::OutputIsInput(self.path.clone()));
        }
        Ok(())
    }

    /// The place counts, because an output can equal a file of the user's, as saved PTX does.
    fn receipt(&self, kind: &str, text: &str) -> Option<(Cache, String)> {
        let place = self.path.canonicalize().ok()?;
        Some((Cache::from_environment()?, Cache::key(&[kind, &place.to_string_lossy(), text])))
    }

    fn holds_own(&self, kind: &str) -> bool {
        let Ok(text) = fs::read_to_string(&self.path) else { return false };
        let Some((cache, key)) = self.receipt(kind, &text) else { return false };
        cache.read(&key, RECEIPT).is_some()
    }

    /// Refuses what [`Self::write`] would, before any work is spent. `kind` names the output, as "a prediction's page".
    pub fn check(&self, kind: &'static str) -> Result<(), StoreError> {
        let Ok(there) = self.path.metadata() else { return Ok(()) };
        if there.is_dir() {
            return Err(StoreError::IsFolder(self.path.clone()));
        }
        let has_nothing_to_lose = !there.is_file() || there.len() == 0;
        if self.force || has_nothing_to_lose {
            return Ok(());
        }
        if there.len() <= LARGEST_OUTPUT_BYTES && self.holds_own(kind) {
            return Ok(());
        }
        Err(StoreError::NotOurs { path: self.path.clone(), kind })
    }

    /// Leaves either the old file or the whole new one, whenever the program is stopped.
    pub fn write(&self, kind: &'static str, text: &str) -> Result<(), StoreError> {
        self.check(kind)?;
        self.put(text).map_err(write_failed(&self.path))?;
        if let Some((cache, key)) = self.receipt(kind, text) {
            // If this fails the output still stands, and replacing it takes `force`.
            let _ = cache.write(&key, RECEIPT, &[]);
        }
        Ok(())
    }

    /// As [`Self::write`], of `value` as indented JSON.
    pub fn write_json(&self, kind: &'static str, value: &impl Serialize) -> Result<(), StoreError> {
        let text = serde_json::to_string_pretty(value).map_err(io::Error::other).map_err(write_failed(&self.path))?;
        self.write(kind, &(text + "\n"))
    }

    fn put(&self, text: &str) -> io::Result<()> {
        let there = self.path.metadata().ok();
        // A pipe or a device must stay one.
        if there.as_ref().is_some_and(|there| !there.is_file()) {
            return fs::write(&self.path, text);
        }
        // So must a link.
        let path = if there.is_some() { self.path.canonicalize() } else { std::path::absolute(&self.path) }?;
        let folder = path.parent().unwrap_or(&path);
        // Otherwise the error would name the temporary file.
        folder.metadata()?;
        let permissions = there.map_or(Permissions::from_mode(0o666), |there| there.permissions());
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}
