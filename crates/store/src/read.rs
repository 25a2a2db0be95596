//! Reads a run folder back, also one whose writer was killed mid-line.

use crate::StoreError;
use crate::files::{self, BenchmarksFile};
use picojoule_types::{
    Format, MeterConfig, MeterSample, NvmlPower, NvmlSample, Plateau, Readings, Run, RunInfo, StoredAgreement,
};
use serde::{Deserialize, de::DeserializeOwned};
use std::{fmt::Display, fs, path::Path};

#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

/// Deserialises from `run.json` only if every meter of its rig has a driver.
#[derive(Deserialize)]
struct KnownMeters {
    #[serde(rename = "rig")]
    _rig: KnownRig,
}

#[derive(Deserialize)]
struct KnownRig {
    #[serde(rename = "meters")]
    _meters: Vec<picojoule_types::MeterConfig<picojoule_meter::KnownKind>>,
}

#[derive(Deserialize)]
struct MeterLine {
    time_s: f64,
    span_s: f64,
    power_w: f64,
    frames: u32,
    source: String,
}

pub fn damaged(path: &Path, problem: impl Display) -> StoreError {
    StoreError::Damaged { path: path.to_owned(), problem: problem.to_string() }
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, StoreError> {
    fs::read(path).map_err(|source| StoreError::Read { path: path.to_owned(), source })
}

/// Reads a JSON file that has no version of its own.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, StoreError> {
    serde_json::from_str(&picojoule_tabular::decode(&read_bytes(path)?)).map_err(|error| damaged(path, error))
}

pub fn read_versioned<T: DeserializeOwned>(path: &Path, format: Format) -> Result<T, StoreError> {
    let Versioned { format_version: found } = read_json(path)?;
    format.check(found).map_err(|newer| StoreError::Newer { path: path.to_owned(), newer })?;
    read_json(path)
}

/// Hands each whole line to `accept`, which names what is wrong with it, if anything.
pub fn read_log<T: DeserializeOwned>(
    path: &Path,
    columns: &[&str],
    mut accept: impl FnMut(T) -> Result<(), &'static str>,
) -> Result<(), StoreError> {
    let bytes = read_bytes(path)?;
    let whole_lines = &bytes[..bytes.iter().rposition(|byte| b"\r\n".contains(byte)).map_or(0, |last| last + 1)];
    let mut reader = csv::Reader::from_reader(whole_lines);
    let header = reader.headers().map_err(|error| damaged(path, error))?;
    // A reading that may be absent would otherwise vanish in silence with its column.
    if let Some(missing) =
        columns.iter().find(|column| !header.is_empty() && !header.iter().any(|name| name == **column))
    {
        return Err(damaged(path, format!("it has no column `{missing}`")));
    }
    for (record, line) in reader.deserialize().zip(2..) {
        accept(record.map_err(|error| damaged(path, error))?)
            .map_err(|fault| damaged(path, format!("line {line}: {fault}")))?;
    }
    Ok(())
}

fn check(numbers: impl IntoIterator<Item = f64>, time_s: f64, before_s: Option<f64>) -> Result<(), &'static str> {
    if !numbers.into_iter().chain([time_s]).all(f64::is_finite) {
        return Err("a value is not a finite number");
    }
    if before_s.is_some_and(|before_s| time_s < before_s) { Err("time runs backwards") } else { Ok(()) }
}

/// Reads only `run.json`, and refuses a folder that no sweep wrote.
pub fn read_info(folder: &Path) -> Result<RunInfo, StoreError> {
    let path = folder.join(files::RUN);
    if !path.try_exists().unwrap_or(folder.is_dir()) {
        let holds_runs = !crate::runs_within(folder).is_empty();
        return Err(if holds_runs {
            StoreError::HoldsRuns(folder.to_owned())
        } else {
            StoreError::NotARun(folder.to_owned())
        });
    }
    if crate::is_import(folder) {
        return Err(StoreError::Imported(folder.to_owned()));
    }
    let info = read_versioned(&path, Format::Run)?;
    read_json::<KnownMeters>(&path)?;
    Ok(info)
}

/// Reads what `agree` found, from its folder or its `agreement.json`. `None` if `path` is neither.
pub fn read_agreement(path: &Path) -> Result<Option<StoredAgreement>, StoreError> {
    let file = if path.ends_with(files::AGREEMENT) { path.to_owned() } else { path.join(files::AGREEMENT) };
    if file.is_file() { read_versioned(&file, Format::Agreement).map(Some) } else { Ok(None) }
}

/// Reads a run with all its raw samples. A last line that its writer did not finish is left out.
pub fn read_run(folder: &Path) -> Result<Run, StoreError> {
    let info = read_info(folder)?;
    let BenchmarksFile { benchmarks, .. } = read_json(&folder.join(files::BENCHMARKS))?;

    let mut plateaus: Vec<Plateau> = Vec::new();
    read_log(&folder.join(files::PLATEAUS), &[], |each: Plateau| {
        check([each.start_s, each.settle_s, each.launch_s], each.end_s, plateaus.last().map(|last| last.end_s))?;
        plateaus.push(each);
        Ok(())
    })?;

    let readings = read_samples(folder, &info.rig.meters, true)?;
    Ok(Run { info, benchmarks, plateaus, readings })
}

pub fn read_samples(folder: &Path, meters: &[MeterConfig], has_nvml: bool) -> Result<Readings, StoreError> {
    let mut readings = Readings::default();
    let optional = ["instant_w", "average_w", "usage_w", "sm_clock_mhz", "temperature_c", "throttle_reasons"];
    if has_nvml {
        read_log(&folder.join(files::NVML), &optional, |each: NvmlSample| {
            let powers = NvmlPower::ALL.into_iter().filter_map(|reading| reading.of(&each));
            check(powers, each.time_s, readings.nvml.last().map(|last| last.time_s))?;
            readings.nvml.push(each);
            Ok(())
        })?;
    }
    // A meter that never spoke must still void the sum of all meters.
    readings.meters = meters.iter().map(|meter| (meter.source(), Vec::new())).collect();
    if !readings.meters.is_empty() {
        read_log(&folder.join(files::METER), &[], |MeterLine { time_s, span_s, power_w, frames, source }| {
            let own = readings.meters.iter_mut().find(|(meter, _)| meter.name == source);
            let (_, samples) = own.ok_or("its source is not a meter of the run's rig")?;
            check([span_s, power_w], time_s, samples.last().map(|last| last.time_s))?;
            samples.push(MeterSample { time_s, span_s, power_w, frames, rails_w: Default::default() });
            Ok(())
        })?;
    }
    Ok(readings)
}
