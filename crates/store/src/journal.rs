//! Writes a run as it happens. A plateau is written after its samples, so one that is there is whole.

use crate::StoreError;
use crate::files::{self, BenchmarksFile, write_failed, write_json};
use picojoule_types::{Benchmark, MeterSample, NvmlSample, Origin, Plateau, Readings, RunInfo};
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Fails unless `folder` is absent or empty.
pub fn check_vacant(folder: &Path) -> Result<(), StoreError> {
    match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if !folder.is_file() => Err(write_failed(folder)(error)),
        _ => Err(StoreError::Occupied(folder.to_owned())),
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Stamp {
    pub origin: Origin,
}

#[derive(Serialize)]
struct Source<'a> {
    source: &'a str,
}

pub struct Log {
    path: PathBuf,
    file: File,
    /// Of its whole lines.
    length: u64,
}

impl Log {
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
        let open = || {
            let length = fs::read(&path)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last as u64 + 1);
            let file = File::options().append(true).open(&path)?;
            file.set_len(length).map(|()| (file, length))
        };
        let (file, length) = open().map_err(write_failed(&path))?;
        Ok(Self { path, file, length })
    }

    fn append(&mut self, records: impl Iterator<Item = impl Serialize>) -> Result<(), StoreError> {
        self.write(records, File::sync_data)
    }

    pub fn append_unsynced(&mut self, records: impl Iterator<Item = impl Serialize>) -> Result<(), StoreError> {
        self.write(records, |_| Ok(()))
    }

    fn write(
        &mut self,
        records: impl Iterator<Item = impl Serialize>,
        sync: fn(&File) -> io::Result<()>,
    ) -> Result<(), StoreError> {
        let write = || -> io::Result<u64> {
            let mut lines = csv::WriterBuilder::new().has_headers(self.length == 0).from_writer(Vec::new());
            records.into_iter().try_for_each(|record| lines.serialize(record))?;
            let bytes = lines.into_inner().map_err(io::Error::other)?;
            (&self.file).write_all(&bytes)?;
            sync(&self.file).map(|()| bytes.len() as u64)
        };
        // Should the disk have room again, the next lines must not follow half of one.
        self.length +=
            write().inspect_err(|_| drop(self.file.set_len(self.length))).map_err(write_failed(&self.path))?;
        Ok(())
    }
}

/// `nvml.csv` and `meter.csv`.
pub struct SampleWriter {
    stamp: Stamp,
    nvml: Option<Log>,
    meter: Option<Log>,
}

pub fn to_millionths(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

impl SampleWriter {
    pub fn create(folder: &Path, origin: Origin, has_nvml: bool, has_meters: bool) -> Result<Self, StoreError> {
        check_vacant(folder)?;
        fs::create_dir_all(folder).map_err(write_failed(folder))?;
        // Created exclusively and first: of two runs that race for a folder, one fails here.
        let nvml = has_nvml.then(|| Log::create(folder, files::NVML)).transpose()?;
        let meter = has_meters.then(|| Log::create(folder, files::METER)).transpose()?;
        Ok(Self { stamp: Stamp { origin }, nvml, meter })
    }

    /// Returns once all of it is on disk.
    pub fn append(&mut self, readings: &Readings) -> Result<(), StoreError> {
        let stamp = self.stamp;
        let nvml =
            readings.nvml.iter().map(|sample| (NvmlSample { time_s: to_millionths(sample.time_s), ..*sample }, stamp));
        let meters = readings.meters.iter().flat_map(|(source, samples)| {
            samples.iter().map(move |sample| {
                let [time_s, span_s, power_w] = [sample.time_s, sample.span_s, sample.power_w].map(to_millionths);
                (MeterSample { time_s, span_s, power_w, frames: sample.frames }, Source { source: &source.name }, stamp)
            })
        });
        self.nvml.as_mut().map_or(Ok(()), |log| log.append(nvml))?;
        self.meter.as_mut().map_or(Ok(()), |log| log.append(meters))
    }
}

pub fn write_info(folder: &Path, info: &RunInfo) -> Result<(), StoreError> {
    write_json(&folder.join(files::RUN), info)
}

pub struct RunWriter {
    samples: SampleWriter,
    plateaus: Log,
}

impl RunWriter {
    pub fn create(folder: &Path, info: &RunInfo, benchmarks: &[Benchmark]) -> Result<Self, StoreError> {
        let samples = SampleWriter::create(folder, info.origin, true, !info.rig.meters.is_empty())?;
        let plateaus = Log::create(folder, files::PLATEAUS)?;
        write_json(
            &folder.join(files::BENCHMARKS),
            &BenchmarksFile { origin: info.origin, benchmarks: benchmarks.into() },
        )?;
        write_info(folder, info)?;
        File::open(folder).and_then(|entries| entries.sync_all()).map_err(write_failed(folder))?;
        Ok(Self { samples, plateaus })
    }

    /// Goes on with a run that [`crate::read_run`] has accepted.
    pub fn reopen(folder: &Path, info: &RunInfo) -> Result<Self, StoreError> {
        let meter = (!info.rig.meters.is_empty()).then(|| Log::reopen(folder, files::METER)).transpose()?;
        let samples =
            SampleWriter { stamp: Stamp { origin: info.origin }, nvml: Some(Log::reopen(folder, files::NVML)?), meter };
        let plateaus = Log::reopen(folder, files::PLATEAUS)?;
        write_info(folder, info)?;
        Ok(Self { samples, plateaus })
    }

    /// Returns once all of it is on disk.
    pub fn append(&mut self, plateaus: &[Plateau], readings: &Readings) -> Result<(), StoreError> {
        self.samples.append(readings)?;
        self.plateaus.append(plateaus.iter().map(|plateau| (plateau, self.samples.stamp)))
    }
}
