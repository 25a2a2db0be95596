//! The names and shapes of a run folder's files, and how a whole file is replaced safely.

use crate::StoreError;
use picojoule_types::{Benchmark, Origin};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::{fs, path::Path};

/// Where, when and how a run was made.
pub const RUN: &str = "run.json";
/// Its loops, with their code and audit.
pub const BENCHMARKS: &str = "benchmarks.json";
/// What ran when.
pub const PLATEAUS: &str = "plateaus.csv";
/// NVML's samples.
pub const NVML: &str = "nvml.csv";
/// The meters' samples.
pub const METER: &str = "meter.csv";
/// How each loop's trial launch went.
pub const LOOPS: &str = "loops.csv";
/// Each launch's time.
pub const LAUNCHES: &str = "launches.csv";
/// How long NVML's calls took, and their errors.
pub const NVML_CALLS: &str = "nvml-calls.csv";
/// NVML's own buffer of samples.
pub const NVML_BUFFER: &str = "nvml-buffer.csv";
/// The lines that an imported table is fitted to.
pub const MEASUREMENTS: &str = "measurements.json";
/// The whole table.
pub const TABLE: &str = "table.json";
/// A folder's page.
pub const REPORT: &str = "report.html";
/// The rails that `fit` was told to add up in place of the run's own.
pub const LATER_RAILS: &str = "later-rails.json";
/// What NVML and a meter made of the same loads.
pub const AGREEMENT: &str = "agreement.json";
/// What each source measured while it was watched.
pub const MONITOR: &str = "monitor.json";
/// A program's energy by kernel.
pub const BREAKDOWN: &str = "breakdown.json";
/// The same as a table.
pub const BREAKDOWN_TABLE: &str = "breakdown.csv";
/// Its trace, with a track of the power.
pub const POWER_TRACE: &str = "trace-with-power.json";
/// What an experiment found.
pub const EXPERIMENT: &str = "experiment.json";
/// How well the models predicted a list of launches.
pub const VALIDATION: &str = "validation.json";
/// The correction of NVML that follows from that.
pub const CALIBRATION: &str = "calibration.json";
/// One that was given to a fit, and is kept for later fits.
pub const LATER_CALIBRATION: &str = "later-calibration.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct BenchmarksFile {
    pub origin: Origin,
    pub benchmarks: Vec<Benchmark>,
}

pub(crate) fn write_failed(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Write { path: path.to_owned(), source }
}

fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Leaves either the old file or the whole new one, whenever the program is stopped.
///
/// This is for picojoule's own folders. A file that the user names goes through a [`crate::Destination`].
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let partial = path.with_added_extension("partial");
    let written = write_synced(&partial, bytes).and_then(|()| fs::rename(&partial, path));
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written.map_err(write_failed(path))
}

/// As [`replace`], with `value` as indented JSON.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::other).map_err(write_failed(path))?;
    replace(path, (text + "\n").as_bytes())
}
/// The rows of a sweep at several clocks.
pub const CLOCKS: &str = "clocks.csv";
