//! Compares a log of NVML's with a meter's, each on a clock of its own.

use crate::report::{Report, sensor_named, view};
use crate::{AgreeError, Clocks, Comparison, DateOrder, LogOptions, MeterSeries, NvmlSeries, compare};
use picojoule_tabular::{Log, LogError};
use picojoule_types::{MeasuringPoint, MeterSample, Origin, Sensor};
use std::path::{Path, PathBuf};

const UUID_CHARACTERS: usize = 40;
/// A row stands for the time since the one before, unless that is this many usual steps, and a tenth of a second more.
const LONGEST_STEPS: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct LogRequest {
    pub nvml: (PathBuf, LogOptions),
    /// Without one, only the sensor's timing is found.
    pub meter: Option<(PathBuf, LogOptions)>,
    /// Line the logs up by shape alone, as when a meter's clock was never set.
    pub ignores_dates: bool,
    pub point: MeasuringPoint,
    /// The slot's share for a meter on the cables; the supply's efficiency for one at the wall.
    pub assumed: Option<f64>,
    pub uncertainty_percent: Option<f64>,
    pub tolerance_percent: f64,
}

fn read(path: &Path, options: &LogOptions) -> Result<Log, AgreeError> {
    picojoule_tabular::read(path, options).map_err(|error| AgreeError::BadLog {
        path: path.to_owned(),
        is_meter: options.is_meter,
        error,
    })
}

fn meter_samples(rows: &[(f64, f64)]) -> Vec<MeterSample> {
    let mut steps_s: Vec<f64> = rows.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    let middle = steps_s.len() / 2;
    let usual_s = if steps_s.is_empty() { 0.0 } else { *steps_s.select_nth_unstable_by(middle, f64::total_cmp).1 };
    let sample = |pair: &[(f64, f64)]| {
        let step_s = pair[1].0 - pair[0].0;
        let span_s = if step_s > LONGEST_STEPS * usual_s + 0.1 { usual_s } else { step_s };
        MeterSample { time_s: pair[1].0, span_s, power_w: pair[1].1, frames: 1 }
    };
    rows.windows(2).map(sample).collect()
}

/// Returns the result, and the readings that it rests on.
pub fn from_logs(request: &LogRequest) -> Result<(Report, Comparison), AgreeError> {
    match compare_logs(request, None) {
        // Dates that can be read either way were read day first, and the other log may settle it.
        Err(first @ AgreeError::NoOverlap { .. }) if request.nvml.1.date_order.is_none() => {
            compare_logs(request, Some(DateOrder::MonthFirst)).map_err(|_| first)
        }
        outcome => outcome,
    }
}

fn compare_logs(request: &LogRequest, tried_order: Option<DateOrder>) -> Result<(Report, Comparison), AgreeError> {
    let mut provenance = Vec::new();
    let mut open = |(path, options): &(PathBuf, LogOptions)| {
        let log = read(path, &LogOptions { date_order: options.date_order.or(tried_order), ..options.clone() })?;
        let names: Vec<&str> = log.columns.iter().map(|column| column.name.as_str()).collect();
        let order = log.date_order_assumed.then(|| "Its dates were read day first.".to_owned());
        let notes: String = log.notes.iter().chain(&order).map(|note| format!(" {note}")).collect();
        provenance.push(format!("From {}: {}.{notes}", path.display(), names.join(", ")));
        Ok::<_, AgreeError>(log)
    };
    let (nvml, meter) = (open(&request.nvml)?, request.meter.as_ref().map(&mut open).transpose()?);
    let is_nvml = |log: &Log| log.columns.iter().any(|own| nvml.columns.iter().any(|it| it.samples == own.samples));
    // One file may hold both, if the meter's column is named.
    let is_same = |(path, options): &&(PathBuf, LogOptions)| {
        let is_one_file = path.canonicalize().is_ok_and(|own| request.nvml.0.canonicalize().is_ok_and(|it| it == own));
        options.columns == request.nvml.1.columns && (is_one_file || meter.as_ref().is_some_and(is_nvml))
    };
    if let Some((path, _)) = request.meter.as_ref().filter(is_same) {
        let cause = "it holds the very readings of NVML's log, which would only agree with themselves".into();
        return Err(AgreeError::BadLog { path: path.clone(), is_meter: true, error: LogError::Unreadable(cause) });
    }
    provenance
        .extend(tried_order.map(|_| "Dates were read month first, the only way in which the logs overlap.".into()));

    let is_simulated = nvml.is_simulated || meter.as_ref().is_some_and(|log| log.is_simulated);
    let clocks = meter.as_ref().map_or(Clocks::Shared, |meter| Clocks::Separate {
        dated_difference_s: nvml
            .start_unix_s
            .filter(|_| !request.ignores_dates)
            .zip(meter.start_unix_s)
            .map(|(nvml_s, meter_s)| nvml_s - meter_s),
        meter_drifts: meter.clock_drifts,
    });
    let series = nvml.columns.into_iter().map(|column| NvmlSeries {
        name: column.name,
        is_energy: column.is_energy,
        samples: column.samples,
    });
    let mut series: Vec<NvmlSeries> = series.collect();
    let quickest_first = [Sensor::NvmlInstant, Sensor::NvmlUsage, Sensor::NvmlAverage];
    series.sort_by_key(|each| {
        (each.is_energy, quickest_first.iter().position(|sensor| *sensor == sensor_named(&each.name)))
    });
    let meter = meter.zip(request.meter.as_ref()).map(|(log, (path, _))| MeterSeries {
        name: path.display().to_string(),
        samples: log.columns.iter().map(|column| meter_samples(&column.samples)).collect(),
        uncertainty_percent: request.uncertainty_percent,
        view: view(request.point, request.assumed),
    });
    let comparison =
        Comparison { nvml: series, meter, clocks, steps: Vec::new(), tolerance_percent: request.tolerance_percent };

    let uuid = nvml.gpu_uuid.or(request.nvml.1.device.clone()).filter(|uuid| uuid.len() == UUID_CHARACTERS);
    let origin = if is_simulated { Origin::Simulated } else { Origin::Hardware };
    Ok((Report::new(origin, compare(&comparison)?, uuid, provenance), comparison))
}
