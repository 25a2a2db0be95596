//! What ran on a GPU and when, from any profiler's file.

mod chrome;
mod events;
mod json_stream;
mod nsight_csv;
mod nsight_sqlite;

use crate::{BreakdownError, TraceError};
use picojoule_tabular::Source;
use std::path::{Path, PathBuf};

const SQLITE: &[u8] = b"SQLite format 3\0";
const NSIGHT_REPORT: &[u8] = b"NVIDIA Tegra Profiler";
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A place in [`Trace::names`].
pub type Name = u32;

/// One kernel, copy or fill. Times count from the first launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub start_s: f64,
    pub end_s: f64,
    /// Its time, of which it has only an equal part where others run too.
    pub own_s: f64,
    pub kernel: Name,
    pub operator: Option<Name>,
    /// A place in [`Trace::range_sets`].
    pub ranges: u32,
}

/// One GPU's launches.
pub struct Trace {
    /// The GPU's number in the file.
    pub device: u32,
    pub(crate) names: Vec<String>,
    /// By their start.
    pub(crate) launches: Vec<Launch>,
    /// The ranges that a launch may be in at once.
    pub(crate) range_sets: Vec<Vec<Name>>,
    /// By name: how often an operator or a range was entered.
    pub(crate) entries: Vec<u64>,
    /// When the last launch ends.
    pub(crate) time_s: f64,
    /// When the profiler stopped. What the GPU did later is not known.
    pub(crate) watched_s: f64,
    /// Of the first launch, if the file has dates.
    pub(crate) start_unix_s: Option<f64>,
    /// The same, in the file's own microseconds.
    pub(crate) start_us: f64,
    pub(crate) gpu: Option<String>,
    pub(crate) warnings: picojoule_types::Warnings,
    /// The file and the byte at which its events begin, if Perfetto can open it.
    pub(crate) events_at: Option<(PathBuf, u64)>,
}

fn read(path: &Path, device: Option<u32>) -> Result<Trace, TraceError> {
    let source = Source::open(path)?;
    let start = source.start();
    let first = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start().first().copied();
    if start.starts_with(SQLITE) {
        return nsight_sqlite::read(path)?.finish(device);
    }
    if start.starts_with(NSIGHT_REPORT) || path.extension().is_some_and(|it| it == "nsys-rep" || it == "qdrep") {
        return Err(TraceError::NsightReport);
    }
    if !matches!(first, Some(b'{' | b'[')) {
        return nsight_csv::read(source, path)?.finish(device);
    }
    let (events, offset) = chrome::read(source)?;
    // A pipe cannot be read again.
    let events_at = Some((path.to_owned(), offset)).filter(|_| path.is_file());
    Ok(Trace { events_at, ..events.finish(device)? })
}

/// Reads a trace of PyTorch's profiler, or Nsight Systems' SQLite or CSV export. `device` chooses among several GPUs.
pub fn read_trace(path: &Path, device: Option<u32>) -> Result<Trace, BreakdownError> {
    read(path, device).map_err(|error| BreakdownError::BadTrace { path: path.into(), error })
}
