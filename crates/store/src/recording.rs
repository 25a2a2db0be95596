//! Reads back the folder that `monitor` wrote.

use crate::read::{read_samples, read_versioned};
use crate::{StoreError, files};
use picojoule_types::{Format, GpuLabel, MeterSample, NvmlPower, Origin, Readings, Rig, Sensor, Warnings};
use serde::Deserialize;
use std::path::Path;
use std::time::UNIX_EPOCH;

#[derive(Deserialize)]
struct StoredSource {
    name: String,
    mean_w: Option<f64>,
}

/// `monitor.json`, and the samples beside it.
#[derive(Deserialize)]
pub struct Recording {
    /// Measured or simulated.
    pub origin: Origin,
    /// `None` where only meters were read, or several cards.
    #[serde(default)]
    pub gpu: Option<GpuLabel>,
    /// Why its figures may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
    started: String,
    #[serde(default)]
    started_unix_s: Option<f64>,
    start_s: f64,
    rig: Rig,
    sources: Vec<StoredSource>,
    #[serde(skip)]
    readings: Readings,
}

/// Reads a folder of `monitor`'s.
pub fn read_recording(folder: &Path) -> Result<Recording, StoreError> {
    let recording: Recording = read_versioned(&folder.join(files::MONITOR), Format::Monitor)?;
    let readings = read_samples(folder, &recording.rig.meters, folder.join(files::NVML).exists())?;
    Ok(Recording { readings, ..recording })
}

/// Of the sample that holds a moment.
fn power_w(samples: &[MeterSample], time_s: f64) -> Option<f64> {
    let sample = samples.get(samples.partition_point(|sample| sample.time_s < time_s))?;
    Some(sample.power_w).filter(|_| sample.time_s - sample.span_s <= time_s)
}

impl Recording {
    /// The date at which its samples' times are zero, and how far that may be off.
    pub fn zero_unix_s(&self) -> Option<[f64; 2]> {
        if let Some(started_s) = self.started_unix_s {
            return Some([started_s - self.start_s, 0.0]);
        }
        let whole_s = humantime::parse_rfc3339(&self.started).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64();
        Some([whole_s + 0.5 - self.start_s, 0.5])
    }

    /// A source that failed the sensors' checks has no figure.
    fn is_sound(&self, name: &str) -> bool {
        self.sources.iter().any(|source| source.name == name && source.mean_w.is_some())
    }

    fn of_meters(&self) -> Option<(String, Vec<(f64, f64)>)> {
        let sources: Vec<_> = self.rig.dc_meters().map(|meter| meter.source()).collect();
        if !self.rig.meters_cover_board() || !sources.iter().all(|source| self.is_sound(&source.name)) {
            return None;
        }
        let meters: Vec<&Vec<MeterSample>> =
            sources.iter().map(|it| self.readings.meters.get(it)).collect::<Option<_>>()?;
        let sum = |sample: &MeterSample| {
            let parts_w = meters.iter().map(|samples| power_w(samples, sample.time_s - sample.span_s / 2.0));
            Some((sample.time_s, parts_w.sum::<Option<f64>>()?))
        };
        let name = sources.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(" + ");
        Some((name, meters.first()?.iter().filter_map(sum).collect()))
    }

    /// The name of its best source of one whole board's power, and that source's seconds and watts.
    pub fn board_polls(&self) -> Option<(String, Vec<(f64, f64)>)> {
        let of_nvml = |reading: NvmlPower| {
            let name = Sensor::from(reading).to_string();
            let polls: Vec<_> = self.readings.nvml.iter().filter_map(|it| Some((it.time_s, reading.of(it)?))).collect();
            if self.is_sound(&name) && !polls.is_empty() { Some((name, polls)) } else { None }
        };
        self.of_meters().or_else(|| NvmlPower::ALL.into_iter().find_map(of_nvml))
    }
}
