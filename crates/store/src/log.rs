//! A CSV file that only grows, by whole lines.

use crate::StoreError;
use crate::files::write_failed;
use picojoule_types::Origin;
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The last column of every line, so that no excerpt of simulated data passes for a measurement.
#[derive(Clone, Copy, Serialize)]
pub struct Stamp {
    pub origin: Origin,
}

/// Rounds a time or a power to the digits that a log keeps.
pub fn to_millionths(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

pub fn to_lines(records: impl Iterator<Item = impl Serialize>, with_header: bool) -> io::Result<Vec<u8>> {
    let mut lines = csv::WriterBuilder::new().has_headers(with_header).from_writer(Vec::new());
    for record in records {
        lines.serialize(record)?;
    }
    lines.into_inner().map_err(io::Error::other)
}

pub struct Log {
    path: PathBuf,
    file: File,
    /// Of its whole lines.
    length: u64,
}

impl Log {
    /// Fails if the file is there.
    pub fn create(folder: &Path, name: &str) -> Result<Self, StoreError> {
        let path = folder.join(name);
        match File::options().append(true).create_new(true).open(&path) {
            Ok(file) => Ok(Self { file, path, length: 0 }),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(StoreError::Occupied(folder.to_owned())),
            Err(error) => Err(write_failed(&path)(error)),
        }
    }

    /// Drops a last line that was cut off.
    pub fn reopen(folder: &Path, name: &str) -> Result<Self, StoreError> {
        let path = folder.join(name);
        let bytes = fs::read(&path).map_err(write_failed(&path))?;
        let length = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last as u64 + 1);
        let file = File::options().append(true).open(&path).map_err(write_failed(&path))?;
        file.set_len(length).map_err(write_failed(&path))?;
        Ok(Self { path, file, length })
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Returns once the lines are on disk.
    pub fn append(&mut self, records: impl Iterator<Item = impl Serialize>) -> Result<(), StoreError> {
        self.add(records, true)
    }

    pub fn append_unsynced(&mut self, records: impl Iterator<Item = impl Serialize>) -> Result<(), StoreError> {
        self.add(records, false)
    }

    fn add(&mut self, records: impl Iterator<Item = impl Serialize>, syncs: bool) -> Result<(), StoreError> {
        let written = self.write(records, syncs);
        if written.is_err() {
            // Should the disk have room again, the next lines must not follow half of one.
            let _ = self.file.set_len(self.length);
        }
        written.map_err(write_failed(&self.path))
    }

    fn write(&mut self, records: impl Iterator<Item = impl Serialize>, syncs: bool) -> io::Result<()> {
        let bytes = to_lines(records, self.length == 0)?;
        self.file.write_all(&bytes)?;
        if syncs {
            self.file.sync_data()?;
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}
