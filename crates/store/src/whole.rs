//! Tells a run that was cut short in copying from one that was stopped.

use crate::{StoreError, files, read_run, read_table};
use picojoule_types::{Plateau, Run, Sensor};
use std::path::Path;

/// As [`read_run`], but refuses a run that has lost the end of a file since its table was made.
pub fn read_whole_run(folder: &Path) -> Result<Run, StoreError> {
    let run = read_run(folder)?;
    let Ok(table) = read_table(&folder.join(files::TABLE)) else { return Ok(run) };
    let Some(fitted) = table.time else { return Ok(run) };
    let cut = |name: &str, sign: String| Err(StoreError::CutShort { path: folder.join(name), sign });

    // One last line may be lost, as in a crash.
    let longest_s = run.plateaus.iter().map(|plateau| plateau.end_s - plateau.start_s).fold(0.0, f64::max);
    let held_s = Plateau::device_time_s(&run.plateaus);
    let fitted_s = fitted.device_s;
    if fitted_s > held_s + longest_s {
        return cut(files::PLATEAUS, format!("it holds {held_s:.1} s, and the table was made from {fitted_s:.1} s"));
    }

    // A plateau's samples reach the disk before its line, and a sweep marks one without samples as disturbed.
    if run.info.order.is_none() {
        return Ok(run);
    }
    let is_sound = |plateau: &&Plateau| plateau.disturbance.is_none() && plateau.rate.is_some();
    let Some(last) = run.plateaus.iter().rfind(is_sound) else { return Ok(run) };
    let mut ends_s = vec![(files::NVML, run.readings.nvml.last().map(|sample| sample.time_s))];
    if run.info.sensor == Sensor::Meter {
        let meter_ends_s = run.readings.meters.values().filter_map(|samples| Some(samples.last()?.time_s));
        ends_s.push((files::METER, meter_ends_s.reduce(f64::max)));
    }
    for (name, end_s) in ends_s {
        let end_s = end_s.unwrap_or(0.0);
        if end_s < last.start_s {
            return cut(name, format!("it ends at {end_s:.1} s, and the plateaus go on to {:.1} s", last.end_s));
        }
    }
    Ok(run)
}
