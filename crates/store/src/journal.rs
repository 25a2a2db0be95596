//! Writes a run as it happens. A plateau is written after its samples, so one that is there is whole.

use crate::StoreError;
use crate::files::{self, BenchmarksFile, write_failed, write_json};
use crate::log::{Log, Stamp, to_lines, to_millionths};
use crate::rails::RailWriter;
use picojoule_types::{Benchmark, MeterConfig, MeterSample, NvmlSample, Origin, Plateau, Readings, RunInfo};
use serde::Serialize;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

/// Fails unless `folder` is absent or empty.
pub fn check_vacant(folder: &Path) -> Result<(), StoreError> {
    match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if !folder.is_file() => Err(write_failed(folder)(error)),
        _ => Err(StoreError::Occupied(folder.to_owned())),
    }
}

#[derive(Serialize)]
struct SourceColumn<'a> {
    source: &'a str,
}

fn rounded(sample: &MeterSample) -> MeterSample {
    MeterSample {
        time_s: to_millionths(sample.time_s),
        span_s: to_millionths(sample.span_s),
        power_w: to_millionths(sample.power_w),
        frames: sample.frames,
        rails_w: sample.rails_w,
    }
}

/// Appends samples to `nvml.csv`, `meter.csv` and the files of rails.
pub struct SampleWriter {
    stamp: Stamp,
    nvml: Option<Log>,
    meter: Option<Log>,
    rails: Vec<RailWriter>,
}

impl SampleWriter {
    /// Makes the folder, and a file for each kind of source that there is. Fails unless `folder` is new or empty.
    pub fn create(folder: &Path, origin: Origin, has_nvml: bool, meters: &[MeterConfig]) -> Result<Self, StoreError> {
        check_vacant(folder)?;
        fs::create_dir_all(folder).map_err(write_failed(folder))?;
        // Created exclusively and first: of two runs that race for a folder, one fails here.
        let nvml = if has_nvml { Some(Log::create(folder, files::NVML)?) } else { None };
        let meter = if meters.is_empty() { None } else { Some(Log::create(folder, files::METER)?) };
        Ok(Self { stamp: Stamp { origin }, nvml, meter, rails: RailWriter::open_all(folder, origin, meters)? })
    }

    /// Returns once all of it is on disk.
    pub fn append(&mut self, readings: &Readings) -> Result<(), StoreError> {
        let stamp = self.stamp;
        if let Some(log) = &mut self.nvml {
            let line = |sample: &NvmlSample| (NvmlSample { time_s: to_millionths(sample.time_s), ..*sample }, stamp);
            log.append(readings.nvml.iter().map(line))?;
        }
        if let Some(log) = &mut self.meter {
            let mut lines = Vec::new();
            for (source, samples) in &readings.meters {
                for sample in samples {
                    lines.push((rounded(sample), SourceColumn { source: &source.name }, stamp));
                }
            }
            log.append(lines.into_iter())?;
        }
        self.rails.iter_mut().try_for_each(|writer| writer.append(readings))
    }
}

/// Writes or replaces a run's `run.json`.
pub fn write_info(folder: &Path, info: &RunInfo) -> Result<(), StoreError> {
    write_json(&folder.join(files::RUN), info)
}

/// The file may have fewer columns than the lines that are to follow.
fn rewrite_plateaus(folder: &Path, origin: Origin, plateaus: &[Plateau]) -> Result<(), StoreError> {
    let path = folder.join(files::PLATEAUS);
    let lines = to_lines(plateaus.iter().map(|plateau| (plateau, Stamp { origin })), true);
    crate::replace(&path, &lines.map_err(write_failed(&path))?)
}

/// Appends plateaus and their samples to a run folder.
pub struct RunWriter {
    samples: SampleWriter,
    plateaus: Log,
}

impl RunWriter {
    /// Starts a run. Fails unless `folder` is new or empty.
    pub fn create(folder: &Path, info: &RunInfo, benchmarks: &[Benchmark]) -> Result<Self, StoreError> {
        let samples = SampleWriter::create(folder, info.origin, true, &info.rig.meters)?;
        let plateaus = Log::create(folder, files::PLATEAUS)?;
        let benchmarks = BenchmarksFile { origin: info.origin, benchmarks: benchmarks.into() };
        write_json(&folder.join(files::BENCHMARKS), &benchmarks)?;
        write_info(folder, info)?;
        File::open(folder).and_then(|entries| entries.sync_all()).map_err(write_failed(folder))?;
        Ok(Self { samples, plateaus })
    }

    /// Goes on with a run that [`crate::read_run`] has accepted, and found these `plateaus` in.
    pub fn reopen(folder: &Path, info: &RunInfo, plateaus: &[Plateau]) -> Result<Self, StoreError> {
        let meter = if info.rig.meters.is_empty() { None } else { Some(Log::reopen(folder, files::METER)?) };
        let nvml = Some(Log::reopen(folder, files::NVML)?);
        let rails = RailWriter::open_all(folder, info.origin, &info.rig.meters)?;
        let samples = SampleWriter { stamp: Stamp { origin: info.origin }, nvml, meter, rails };
        rewrite_plateaus(folder, info.origin, plateaus)?;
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
