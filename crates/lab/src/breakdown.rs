//! A program's energy by kernel.

pub use picojoule_roofline::collecting_command;
pub use picojoule_types::breakdown::Breakdown;

use crate::agree::LogOptions;
use crate::cards::own_file;
use crate::measure::{self, Repeats};
use crate::predict::{Basis, Clock, tables_of};
use crate::recording::check_out;
use crate::{Error, Host, Watches};
use picojoule_agree::BoardPower;
use picojoule_bench::BenchError;
use picojoule_breakdown::{BreakdownError, Measured, parts_csv, read_trace, scale_to, write_power_track};
use picojoule_predict::PredictError;
use picojoule_roofline::{COLLECTED_METRICS, read_counts};
use picojoule_store::{
    StoreError, create_folder, files, read_calibration_of, read_recording, read_table, replace, shipped_tables,
    write_json,
};
use picojoule_toolkit::Tool;
use picojoule_types::{Calibration, Device, MeasuringPoint, NvmlPower, Sensor};
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The card is watched for so long before a command, for its idle power.
const IDLE_S: f64 = 1.0;

/// A trace, and the power that was logged meanwhile.
#[derive(Clone, Debug)]
pub struct TraceRequest {
    /// From PyTorch's profiler, or Nsight Systems' SQLite or CSV export.
    pub trace: PathBuf,
    /// The GPU's number in the trace. Without one, its only GPU, or else the log's.
    pub trace_gpu: Option<u32>,
    /// A power log, or a folder of [`crate::monitor`]'s.
    pub power: PathBuf,
    /// A file from [`crate::agree`], which corrects NVML in a folder of `monitor`'s.
    pub calibration: Option<PathBuf>,
    /// How to read a log.
    pub log: LogOptions,
    /// A new or empty folder for the page, the table and the trace with its power. Without one, nothing is written.
    pub out: Option<PathBuf>,
}

impl TraceRequest {
    /// With nothing said of either file, and nothing written.
    pub fn new(trace: impl Into<PathBuf>, power: impl Into<PathBuf>) -> Self {
        Self {
            trace: trace.into(),
            trace_gpu: None,
            power: power.into(),
            calibration: None,
            log: LogOptions::default(),
            out: None,
        }
    }
}

/// A meter's watts stay as they are.
fn calibrate(power: &mut BoardPower, calibration: &Calibration) {
    let sensor = NvmlPower::ALL.into_iter().map(Sensor::from).find(|sensor| sensor.to_string() == power.name);
    let Some(reading) = sensor.and_then(|sensor| calibration.of(sensor)) else { return };
    for (_, watts) in &mut power.readings {
        *watts = reading.board_w(*watts);
    }
    power
        .notes
        .push(format!("NVML was corrected by its gain of {:.3} against {}.", reading.gain.value, calibration.meter));
}

fn read_power(request: &TraceRequest) -> Result<BoardPower, Error> {
    let TraceRequest { power: path, log: options, .. } = request;
    let calibration = own_file(request.calibration.as_deref(), request.trace_gpu);
    if !path.is_dir() {
        if calibration.is_some() {
            return Err(BreakdownError::CalibratedLog(path.into()).into());
        }
        return Ok(
            BoardPower::of_log(path, options).map_err(|error| BreakdownError::BadLog { path: path.into(), error })?
        );
    }
    let recording = read_recording(path)?;
    let power = recording.board_polls().and_then(|(name, polls)| BoardPower::of_polls(name, recording.origin, polls));
    let mut power = power.ok_or_else(|| BreakdownError::NoBoardPower(path.into()))?;
    if let Some((file, gpu)) = calibration.zip(recording.gpu.as_ref()) {
        calibrate(&mut power, &read_calibration_of(&file, &gpu.uuid, recording.origin)?);
    }
    let [start_unix_s, date_doubt_s] = [0, 1].map(|at| Some(recording.zero_unix_s()?[at]));
    let date_doubt_s = date_doubt_s.unwrap_or(0.0);
    Ok(BoardPower { start_unix_s, date_doubt_s, knows_zone: true, warnings: recording.warnings, ..power })
}

fn publish(mut found: Breakdown, out: Option<&Path>) -> Result<Breakdown, Error> {
    let Some(folder) = out else { return Ok(found) };
    create_folder(folder)?;
    found.folder = Some(folder.into());
    write_json(&folder.join(files::BREAKDOWN), &found)?;
    replace(&folder.join(files::BREAKDOWN_TABLE), parts_csv(&found).as_bytes())?;
    replace(&folder.join(files::REPORT), picojoule_report::breakdown_page(&found).as_bytes())?;
    Ok(found)
}

/// Lines the power up with the trace, and fits each kernel's. Kernels that always run together stay one group.
pub fn from_trace(request: &TraceRequest, _: &mut dyn Host) -> Result<Breakdown, Error> {
    check_out(request.out.as_deref())?;
    let power = read_power(request)?;
    let logged_gpu = request.log.device.as_ref().and_then(|index| index.parse().ok());
    let trace = read_trace(&request.trace, request.trace_gpu.or(logged_gpu))?;
    if request.trace_gpu.is_some_and(|wanted| wanted != trace.device) {
        let error = picojoule_breakdown::TraceError::WhichGpu(vec![trace.device]);
        return Err(BreakdownError::BadTrace { path: request.trace.clone(), error }.into());
    }
    let found = publish(picojoule_breakdown::from_trace(&trace, &power)?, request.out.as_deref())?;
    if let Some((folder, tracking)) = request.out.as_ref().zip(found.tracking.as_ref()) {
        let path = folder.join(files::POWER_TRACE);
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 20, std::fs::File::create_new(&path)?);
            write_power_track(&trace, tracking, &mut file)?;
            file.flush()
        };
        write().map_err(|source| StoreError::Write { path: path.clone(), source })?;
    }
    Ok(found)
}

/// Also returns the table's floor.
fn price(exports: &[PathBuf], page: Option<&str>, table: &Path) -> Result<(Breakdown, f64), Error> {
    let mut basis = Basis { table: Some(table.into()), ..Basis::default() };
    let tables = tables_of(&basis)?;
    let (counted, mut warnings) = read_counts(exports, page)?;
    let clocks_mhz = counted.iter().filter_map(|each| each.launch.as_ref().ok()?.clock_mhz);
    basis.clock = picojoule_stats::median(clocks_mhz).map(Clock::Mhz);
    let model = basis.model(&tables)?;
    let (table, prices) = basis.nearest(&tables).zip(model.counter_prices()).ok_or(PredictError::TableLacksCosts)?;
    warnings.add_all(model.warnings());
    Ok((picojoule_breakdown::from_counters(&counted, table, &prices, warnings)?, prices.floor_w()))
}

/// Prices Nsight Compute's `exports` with a `table`. `out` is a new or empty folder for the page and the table.
pub fn from_counters(exports: &[PathBuf], table: &Path, out: Option<&Path>) -> Result<Breakdown, Error> {
    check_out(out)?;
    publish(price(exports, None, table)?.0, out)
}

/// A program to measure, and then to profile.
#[derive(Clone, Debug)]
pub struct CommandRequest {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Without one, the shipped table of the card's model.
    pub table: Option<PathBuf>,
    /// A file from [`crate::agree`], which corrects NVML.
    pub calibration: Option<PathBuf>,
    /// A new or empty folder for the page, the table and the profiler's export.
    pub out: Option<PathBuf>,
}

fn shipped_table_of(gpu: Option<&Device>) -> Result<PathBuf, BreakdownError> {
    let is_its_own = |path: &PathBuf| {
        let own = read_table(path).ok().and_then(|table| table.device);
        own.zip(gpu).is_some_and(|(own, gpu)| gpu.name.ends_with(&own.name) && gpu.sm_count == own.sm_count)
    };
    let found = shipped_tables().into_iter().map(PathBuf::from).find(is_its_own);
    found.ok_or_else(|| BreakdownError::NoTableForGpu(gpu.map_or("card".into(), |gpu| gpu.name.clone())))
}

fn idle_w(watches: &mut Watches, host: &mut dyn Host) -> Option<f64> {
    watches.begin(host);
    watches.sleep_s(IDLE_S);
    let totals = watches.finish(IDLE_S, host);
    let sources = watches.whole(&totals);
    let best = watches.best(&sources)?;
    sources.iter().find(|source| source.name == best)?.mean_w
}

/// Runs the command twice: once to measure its energy, and once under Nsight Compute. What it prints goes to stderr.
pub fn of_command(mut watches: Watches, request: &CommandRequest, host: &mut dyn Host) -> Result<Breakdown, Error> {
    check_out(request.out.as_deref())?;
    if watches.is_box() {
        return Err(BenchError::OneGpuOnly.into());
    }
    let table = request.table.clone().map_or_else(|| shipped_table_of(watches.first().gpu.as_ref()), Ok)?;
    // Neither of these may fail only once the program has run.
    let basis = Basis { table: Some(table.clone()), ..Basis::default() };
    basis.model(&tables_of(&basis)?)?;
    let ncu = Tool::find("ncu")?;

    let idle_w = idle_w(&mut watches, host).ok_or(BreakdownError::NotMeasured)?;
    let mut program = Command::new(request.command.first().cloned().unwrap_or_default());
    program.args(request.command.iter().skip(1)).stdout(std::io::stderr());
    let once =
        measure::Request { repeats: Repeats { count: 1, pause_s: 0.0 }, calibration: request.calibration.clone() };
    let mut report = measure::measure(watches, &mut program, &once, host)?;
    if let Some(fault) = report.fault.take() {
        return Err(Error::Bench(fault.into()));
    }
    if report.runs.iter().any(|run| run.exit_status != Some(0)) {
        return Err(BreakdownError::ProgramFailed.into());
    }
    let best =
        report.sources.iter().find(|it| Some(&it.name) == report.best.as_ref() && it.point == MeasuringPoint::Board);
    let (name, energy_j) = best.and_then(|it| Some((&it.name, it.energy_j?))).ok_or(BreakdownError::NotMeasured)?;

    let page = ncu.profile(&COLLECTED_METRICS.concat(), &request.command)?;
    if let Some(folder) = &request.out {
        create_folder(folder)?;
        replace(&folder.join("ncu.csv"), page.as_bytes())?;
    }
    if page.contains("==ERROR== The application returned an error code") {
        return Err(BreakdownError::ProgramFailed.into());
    }
    let (mut found, floor_w) = price(&[], Some(&page), &table)?;
    scale_to(&mut found, &Measured { origin: report.origin, time_s: report.time_s, energy_j, idle_w, floor_w })?;
    found.notes.push(format!("They are scaled to the energy of a run without the profiler, by {name}."));
    found.warnings.add_all(report.warnings);
    publish(found, request.out.as_deref())
}
