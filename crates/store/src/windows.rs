//! The samples behind measured launches, kept so that they can be read again without the card.

use crate::{DetailWriter, SampleWriter, StoreError, replace};
use picojoule_tabular::{Cell, to_csv};
use picojoule_types::{Origin, Readings, Window, details::Details};
use std::path::{Path, PathBuf};

/// Writes the samples, and `windows.csv`, which says what ran when.
pub struct WindowWriter {
    samples: SampleWriter,
    details: DetailWriter,
    origin: Origin,
    path: PathBuf,
    rows: Vec<[Cell; 5]>,
}

impl WindowWriter {
    /// Fails unless `folder` is new or empty.
    pub fn create(folder: &Path, origin: Origin, meters: &[picojoule_types::MeterConfig]) -> Result<Self, StoreError> {
        Ok(Self {
            samples: SampleWriter::create(folder, origin, true, meters)?,
            details: DetailWriter::new(folder, origin),
            origin,
            path: folder.join("windows.csv"),
            rows: Vec::new(),
        })
    }

    /// Appends what the sensors have recorded.
    pub fn add_samples(&mut self, readings: &Readings, details: &Details) -> Result<(), StoreError> {
        self.samples.append(readings)?;
        self.details.append(details)
    }

    /// Notes that so many launches of `name` filled `window`.
    pub fn add_window(&mut self, name: &str, window: Window, launches: u64) -> Result<(), StoreError> {
        let [start_s, end_s] = [window.start_s, window.end_s].map(|time_s| Cell::number(format!("{time_s:.6}")));
        self.rows.push([Cell::text(name), start_s, end_s, Cell::number(launches), Cell::text(self.origin)]);
        replace(&self.path, to_csv(&["name", "start_s", "end_s", "launches", "origin"], &self.rows).as_bytes())
    }
}
