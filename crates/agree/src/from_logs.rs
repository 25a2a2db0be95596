//! Compares a log of NVML's with a meter's, each on a clock of its own.

use crate::other_cards::{CardTrace, add_up};
use crate::report::{Report, sensor_named, view};
use crate::trace::median_step_s;
use crate::{AgreeError, Clocks, Column, Comparison, DateOrder, Log, LogError, LogOptions, MeterSeries, NvmlSeries};
use crate::{compare, read_log};
use picojoule_types::{GpuList, MeasuringPoint, MeterSample, Origin, Sensor};
use std::path::{Path, PathBuf};

const UUID_CHARACTERS: usize = 40;
/// A row stands for the time since the one before, unless that is this many usual steps, and a tenth of a second more.
const LONGEST_STEPS: f64 = 3.0;
const QUICKEST_FIRST: [Sensor; 3] = [Sensor::NvmlInstant, Sensor::NvmlUsage, Sensor::NvmlAverage];
const MACHINE_WORDS: [&str; 5] = ["system", "wall", "mains", "server", "node"];

/// Two logs, and what is known of the meter.
#[derive(Clone, Debug)]
pub struct LogRequest {
    /// The log of the card's own sensor, and how to read it.
    pub nvml: (PathBuf, LogOptions),
    /// The cards of NVML's log to add up. A wall meter sees them all, whatever this says.
    pub cards: Option<GpuList>,
    /// Without one, only the sensor's timing is found.
    pub meter: Option<(PathBuf, LogOptions)>,
    /// Line the logs up by shape alone, as when a meter's clock was never set.
    pub ignores_dates: bool,
    /// Where the meter is wired in. Without that, it is taken to see the whole board.
    pub point: Option<MeasuringPoint>,
    /// The slot's share for a meter on the cables; the supply's efficiency for one at the wall.
    pub assumed: Option<f64>,
    /// Of the meter's own gain.
    pub uncertainty_percent: Option<f64>,
    /// How far NVML's gain may be from 1, beyond the meter's uncertainty.
    pub tolerance_percent: f64,
}

impl LogRequest {
    fn point(&self) -> MeasuringPoint {
        self.point.unwrap_or(MeasuringPoint::Board)
    }
}

struct Logs {
    nvml: Log,
    other_cards: Vec<CardTrace>,
    meter: Option<Log>,
    provenance: Vec<String>,
}

fn read((path, options): &(PathBuf, LogOptions), tried_order: Option<DateOrder>) -> Result<Log, AgreeError> {
    let options = LogOptions { date_order: options.date_order.or(tried_order), ..options.clone() };
    read_log(path, &options).map_err(|error| AgreeError::BadLog {
        path: path.clone(),
        is_meter: options.is_meter,
        error,
    })
}

fn describe(path: &Path, log: &Log) -> String {
    let names: Vec<&str> = log.columns.iter().map(|column| column.name.as_str()).collect();
    let notes: String = log.notes.iter().map(|note| format!(" {note}")).collect();
    format!("From {}: {}.{notes}", path.display(), names.join(", "))
}

fn is_one_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub(crate) fn is_of_a_machine(name: &str) -> bool {
    let name = picojoule_tabular::plain_name(name);
    name.split('_').any(|word| MACHINE_WORDS.contains(&word)) && !name.contains("gpu")
}

pub(crate) fn is_of_the_slot(name: &str) -> bool {
    let name = picojoule_tabular::plain_name(name);
    let has = |wanted: &str| name.split('_').any(|word| word == wanted);
    has("slot") && !has("total")
}

/// The quickest power of the card `device`, on the clock of the log `first`.
fn read_other_card(
    request: &LogRequest,
    device: &str,
    first: &Log,
    order: Option<DateOrder>,
) -> Result<CardTrace, AgreeError> {
    let (path, options) = &request.nvml;
    let refuse =
        |cause: String| AgreeError::BadLog { path: path.clone(), is_meter: false, error: LogError::Unreadable(cause) };
    if !path.is_file() {
        return Err(refuse(
            "it has several cards to add up, and a pipe can be read only once; save it to a file".into(),
        ));
    }
    let log = read(&(path.clone(), LogOptions { device: Some(device.into()), ..options.clone() }), order)?;
    let later_s = log.start_unix_s.zip(first.start_unix_s).map_or(0.0, |(own_s, first_s)| own_s - first_s);
    let power = nvml_series(log.columns).into_iter().find(|series| !series.is_energy && !series.samples.is_empty());
    let power = power.ok_or_else(|| refuse(format!("it has no power of the card `{device}` to add to the others")))?;
    Ok(power.samples.into_iter().map(|(time_s, watts)| (time_s + later_s, watts)).collect())
}

/// One card's log, and the other cards that the meter sees.
fn read_cards(request: &LogRequest, order: Option<DateOrder>) -> Result<(Log, Vec<CardTrace>), AgreeError> {
    let (path, options) = &request.nvml;
    let listed: Vec<String> = match &request.cards {
        Some(GpuList::Listed(choices)) => choices.iter().map(ToString::to_string).collect(),
        _ => Vec::new(),
    };
    let sees_all = request.point() == MeasuringPoint::Wall || request.cards == Some(GpuList::All);
    let device = listed.first().cloned().or(options.device.clone());
    let first = read(&(path.clone(), LogOptions { device, takes_first_device: sees_all, ..options.clone() }), order)?;
    let others = if sees_all { &first.other_devices } else { listed.get(1..).unwrap_or_default() };
    let others = others.iter().filter(|_| request.meter.is_some());
    let traces = others.map(|device| read_other_card(request, device, &first, order)).collect::<Result<_, _>>()?;
    Ok((first, traces))
}

fn read_logs(request: &LogRequest, tried_order: Option<DateOrder>) -> Result<Logs, AgreeError> {
    let (nvml_path, nvml_options) = &request.nvml;
    let (nvml, other_cards) = read_cards(request, tried_order)?;
    let mut provenance = vec![describe(nvml_path, &nvml)];
    let Some(named @ (path, options)) = &request.meter else {
        return Ok(Logs { nvml, other_cards, meter: None, provenance });
    };
    let meter = read(named, tried_order)?;
    provenance.push(describe(path, &meter));
    if request.point() == MeasuringPoint::Board
        && options.columns.is_empty()
        && let Some(column) = meter.columns.iter().find(|column| is_of_a_machine(&column.name))
    {
        let error = LogError::WholeMachine(column.name.clone());
        return Err(AgreeError::BadLog { path: path.clone(), is_meter: true, error });
    }
    if request.point() == MeasuringPoint::Board
        && options.columns.is_empty()
        && let [only] = &meter.columns[..]
        && is_of_the_slot(&only.name)
    {
        let error = LogError::OnlyAPart(only.name.clone());
        return Err(AgreeError::BadLog { path: path.clone(), is_meter: true, error });
    }
    let is_nvmls = |own: &Column| nvml.columns.iter().any(|other| other.samples == own.samples);
    // One file may hold both, if the meter's column is named.
    if options.columns == nvml_options.columns && (is_one_file(path, nvml_path) || meter.columns.iter().any(is_nvmls)) {
        let cause = "it holds the very readings of NVML's log, which would only agree with themselves".into();
        return Err(AgreeError::BadLog { path: path.clone(), is_meter: true, error: LogError::Unreadable(cause) });
    }
    Ok(Logs { nvml, other_cards, meter: Some(meter), provenance })
}

fn meter_samples(column: Column) -> Vec<MeterSample> {
    let usual_s = median_step_s(&column.samples).unwrap_or(0.0);
    let sample = |pair: &[(f64, f64)]| {
        let step_s = pair[1].0 - pair[0].0;
        let span_s = if step_s > LONGEST_STEPS * usual_s + 0.1 { usual_s } else { step_s };
        MeterSample { time_s: pair[1].0, span_s, power_w: pair[1].1, frames: 1, rails_w: Default::default() }
    };
    column.samples.windows(2).map(sample).collect()
}

pub(crate) fn nvml_series(columns: Vec<Column>) -> Vec<NvmlSeries> {
    let series = columns.into_iter().map(|Column { name, is_energy, samples }| NvmlSeries { name, is_energy, samples });
    let mut series: Vec<NvmlSeries> = series.collect();
    series.sort_by_key(|each| (each.is_energy, QUICKEST_FIRST.iter().position(|it| *it == sensor_named(&each.name))));
    series
}

fn clocks(request: &LogRequest, nvml: &Log, meter: Option<&Log>) -> Clocks {
    let Some(meter) = meter else { return Clocks::Shared };
    let starts_s = nvml.start_unix_s.zip(meter.start_unix_s).filter(|_| !request.ignores_dates);
    let dated_difference_s = starts_s.map(|(nvml_s, meter_s)| nvml_s - meter_s);
    Clocks::Separate { dated_difference_s, meter_drifts: meter.clock_drifts }
}

fn compare_logs(request: &LogRequest, logs: Logs) -> Result<(Report, Comparison), AgreeError> {
    let Logs { nvml, other_cards, meter, provenance } = logs;
    let is_simulated = nvml.is_simulated || meter.as_ref().is_some_and(|log| log.is_simulated);
    let origin = if is_simulated { Origin::Simulated } else { Origin::Hardware };
    let clocks = clocks(request, &nvml, meter.as_ref());
    let meter = meter.zip(request.meter.as_ref()).map(|(log, (path, _))| MeterSeries {
        name: path.display().to_string(),
        samples: log.columns.into_iter().map(meter_samples).collect(),
        uncertainty_percent: request.uncertainty_percent,
        view: view(request.point(), request.assumed),
    });
    let mut comparison = Comparison {
        nvml: nvml_series(nvml.columns),
        meter,
        clocks,
        steps: Vec::new(),
        tolerance_percent: request.tolerance_percent,
    };
    let uuid = nvml.gpu_uuid.or(request.nvml.1.device.clone()).filter(|uuid| uuid.len() == UUID_CHARACTERS);
    let added = add_up(&mut comparison, &other_cards);
    let report = Report::new(origin, compare(&comparison)?, uuid, provenance).of_cards(added);
    Ok((Report { is_point_assumed: request.point.is_none(), ..report }, comparison))
}

fn compare_month_first(request: &LogRequest) -> Result<(Report, Comparison), AgreeError> {
    let mut logs = read_logs(request, Some(DateOrder::MonthFirst))?;
    logs.provenance.push("Dates were read month first, the only way in which the logs overlap.".into());
    compare_logs(request, logs)
}

/// Returns the result, and the readings that it rests on.
pub fn from_logs(request: &LogRequest) -> Result<(Report, Comparison), AgreeError> {
    let logs = read_logs(request, None)?;
    let is_order_assumed = logs.meter.iter().chain([&logs.nvml]).any(|log| log.date_order_assumed);
    // A pipe cannot be read again.
    let are_files = request.meter.iter().chain([&request.nvml]).all(|(path, _)| path.is_file());
    match compare_logs(request, logs) {
        Err(first @ AgreeError::NoOverlap { .. }) if is_order_assumed && are_files => {
            compare_month_first(request).map_err(|_| first)
        }
        outcome => outcome,
    }
}
