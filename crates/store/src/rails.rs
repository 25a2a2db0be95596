//! Every input of a meter, in a file of its own beside `meter.csv`, with a line for each of its samples there.

use crate::StoreError;
use crate::log::{Log, to_millionths};
use crate::read::{damaged, read_bytes};
use picojoule_meter::rail_names;
use picojoule_types::{MeterConfig, MeterSample, Origin, RailPowers, Readings, Source};
use std::path::Path;

/// Meters are numbered from 1, in the order of the rig file.
fn file_name(index: usize) -> String {
    format!("rails-{}.csv", index + 1)
}

/// Appends one meter's rails.
pub struct RailWriter {
    source: Source,
    origin: Origin,
    log: Log,
}

impl RailWriter {
    /// One for each meter that has rails. A run that began without such files gets them from now on.
    pub fn open_all(folder: &Path, origin: Origin, meters: &[MeterConfig]) -> Result<Vec<Self>, StoreError> {
        let mut writers = Vec::new();
        for (index, meter) in meters.iter().enumerate() {
            let names = rail_names(meter);
            if names.is_empty() {
                continue;
            }
            let name = file_name(index);
            let mut log =
                if folder.join(&name).exists() { Log::reopen(folder, &name)? } else { Log::create(folder, &name)? };
            if log.is_empty() {
                let headings = names.iter().map(|name| format!("rail:{name}"));
                log.append(std::iter::once(
                    ["time_s".into()].into_iter().chain(headings).chain(["origin".into()]).collect::<Vec<_>>(),
                ))?;
            }
            writers.push(Self { source: meter.source(), origin, log });
        }
        Ok(writers)
    }

    pub fn append(&mut self, readings: &Readings) -> Result<(), StoreError> {
        let line = |sample: &MeterSample| {
            let mut cells = vec![to_millionths(sample.time_s).to_string()];
            cells.extend(sample.rails_w.iter().map(|watts| ((watts * 1e3).round() / 1e3 + 0.0).to_string()));
            cells.push(self.origin.to_string());
            cells
        };
        let samples = readings.meters.get(&self.source).into_iter().flatten();
        let lines: Vec<Vec<String>> = samples.filter(|sample| !sample.rails_w.is_empty()).map(line).collect();
        self.log.append(lines.into_iter())
    }
}

/// Gives `samples`, of the meter at `index` in the run's rig, the rails that were recorded with them.
pub fn read_rails(folder: &Path, index: usize, samples: &mut [MeterSample]) -> Result<(), StoreError> {
    let path = folder.join(file_name(index));
    if !path.exists() {
        return Ok(());
    }
    let bytes = read_bytes(&path)?;
    let whole_lines = &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)];
    for (record, line) in csv::Reader::from_reader(whole_lines).records().zip(2..) {
        let record = record.map_err(|error| damaged(&path, error))?;
        let cells = record.iter().take(record.len().saturating_sub(1));
        let numbers: Option<Vec<f64>> = cells.map(|cell| cell.parse().ok().filter(|it: &f64| it.is_finite())).collect();
        let Some([time_s, rails_w @ ..]) = numbers.as_deref() else {
            return Err(damaged(&path, format!("line {line}: a value is not a finite number")));
        };
        if let Ok(at) = samples.binary_search_by(|sample| sample.time_s.total_cmp(time_s)) {
            samples[at].rails_w = RailPowers::new(rails_w.iter().copied());
        }
    }
    Ok(())
}
