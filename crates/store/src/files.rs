//! The names and shapes of a run folder's files, and how a whole file is replaced safely.

use crate::StoreError;
use picojoule_types::{Benchmark, Origin};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::{fs, path::Path};

pub const RUN: &str = "run.json";
pub const BENCHMARKS: &str = "benchmarks.json";
pub const PLATEAUS: &str = "plateaus.csv";
pub const NVML: &str = "nvml.csv";
pub const METER: &str = "meter.csv";
pub const LOOPS: &str = "loops.csv";
pub const LAUNCHES: &str = "launches.csv";
pub const NVML_CALLS: &str = "nvml-calls.csv";
pub const NVML_BUFFER: &str = "nvml-buffer.csv";
pub const MEASUREMENTS: &str = "measurements.json";

#[derive(Serialize, Deserialize)]
pub struct BenchmarksFile {
    pub origin: Origin,
    pub benchmarks: Vec<Benchmark>,
}

pub fn write_failed(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Write { path: path.to_owned(), source }
}

/// Leaves either the old file or the whole new one, whenever the program is stopped.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = fs::File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial))).map_err(write_failed(path))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::other).map_err(write_failed(path))?;
    replace(path, (text + "\n").as_bytes())
}
