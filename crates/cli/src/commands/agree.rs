//! `agree`.

use super::{Command, Context};
use crate::flags::{AtOnce, PointName, RecordingFlags, parse_percent, parse_time};
use crate::output::{Output, banner, columns};
use crate::remedy::Exit;
use crate::terminal::Terminal;
use crate::text::cards::each_in_full;
use clap::{Args, ValueEnum};
use picojoule_lab::Error;
use picojoule_lab::agree::{self, DateOrder, LogOptions, LogRequest};
use picojoule_report::{describe_alignment, describe_quantity, describe_unknowns};
use picojoule_types::{Judgement, MeasuringPoint};
use std::path::PathBuf;

/// Check NVML against a meter, on the bench or from logs, and calibrate it
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    recording: RecordingFlags,
    /// How far NVML's gain may be from 1. The meter's own uncertainty is taken off this
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = |text: &str| parse_percent(text, 0.0..=100.0))]
    tolerance: f64,
    /// On a rig: take less than half the time, for wider intervals
    #[arg(long)]
    short: bool,
    #[command(flatten)]
    at_once: AtOnce,
    #[command(flatten)]
    record: RecordFlags,
    #[command(flatten)]
    logs: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "For the record")]
struct RecordFlags {
    /// Who does the check [default: the user who is logged in]
    #[arg(long, value_name = "NAME")]
    operator: Option<String>,
    /// The number on the card [default: NVML's, which a GeForce card lacks]
    #[arg(long, value_name = "TEXT")]
    card_serial: Option<String>,
    /// The number on the meter [default: `serial` in the rig file]
    #[arg(long, value_name = "TEXT")]
    meter_serial: Option<String>,
    /// The day until which the meter's own calibration holds, such as 2027-06-30 [default: `calibration_due` in the rig file]
    #[arg(long, value_name = "DAY", value_parser = picojoule_types::parse_day)]
    meter_due: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "From logs")]
#[group(requires = "nvml_log", conflicts_with_all = ["rig", "short", "jit"], multiple = true)]
struct LogFlags {
    /// The output of nvidia-smi, dcgmi dmon or PMT, or any table of time and power. Nothing is written without --out
    #[arg(long, value_name = "FILE")]
    nvml_log: Option<PathBuf>,
    /// A raw PMD-USB stream, a PowerSensor3 dump, a PTDaemon log, or any table of time and power
    #[arg(long, value_name = "FILE")]
    meter_log: Option<PathBuf>,
    /// NVML's power columns [default: all that are the board's by name]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    nvml_column: Vec<String>,
    /// The meter's columns, sensors or rails to add up
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    meter_column: Vec<String>,
    /// The unit of NVML's power, where the log gives none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    nvml_unit: Option<PowerUnit>,
    /// The unit of the meter's power, where the log gives none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    meter_unit: Option<PowerUnit>,
    /// The unit of NVML's time column, such as ms; or, with no such column, the time between rows, such as 100ms
    #[arg(long, value_name = "TIME", value_parser = parse_time_unit)]
    nvml_time_unit: Option<f64>,
    /// The same for the meter's log
    #[arg(long, value_name = "TIME", value_parser = parse_time_unit)]
    meter_time_unit: Option<f64>,
    /// How to read a date such as 07/08/2023
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrderName>,
    /// Line the logs up by shape alone, as when a meter's clock was never set
    #[arg(long)]
    ignore_dates: bool,
    /// What the meter's columns feed [default: board]
    #[arg(long, value_name = "POINT", conflicts_with_all = ["slot_share", "supply_efficiency"])]
    meter_point: Option<PointName>,
    /// The meter is on the cables, and the slot is assumed to carry this share of a change in load
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| parse_percent(text, 0.0..=50.0))]
    slot_share: Option<f64>,
    /// The meter is at the wall, and this share of a change there is assumed to reach the board
    #[arg(long, value_name = "PERCENT", conflicts_with = "slot_share", value_parser = |text: &str| parse_percent(text, 50.0..=100.0))]
    supply_efficiency: Option<f64>,
    /// The meter's own gain uncertainty
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| parse_percent(text, 0.0..=100.0))]
    meter_uncertainty: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PowerUnit {
    Uw = -6,
    Mw = -3,
    W = 0,
    Kw = 3,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DateOrderName {
    DayFirst,
    MonthFirst,
}

impl PowerUnit {
    pub fn watts(self) -> f64 {
        10_f64.powi(self as i32)
    }
}

impl From<DateOrderName> for DateOrder {
    fn from(name: DateOrderName) -> Self {
        match name {
            DateOrderName::DayFirst => Self::DayFirst,
            DateOrderName::MonthFirst => Self::MonthFirst,
        }
    }
}

pub fn parse_time_unit(text: &str) -> Result<f64, String> {
    let time = parse_time(text).or_else(|error| parse_time(&format!("1{text}")).map_err(|_| error))?;
    Some(time.as_secs_f64()).filter(|seconds| *seconds > 0.0).ok_or_else(|| "it must be longer than zero".into())
}

impl Flags {
    /// `None` when a rig is meant.
    fn log_request(&self) -> Option<LogRequest> {
        let logs = &self.logs;
        let options = |is_meter: bool, columns: &[String], unit: Option<PowerUnit>, seconds_per_unit| LogOptions {
            is_meter,
            columns: columns.to_vec(),
            watts_per_unit: unit.map(PowerUnit::watts),
            seconds_per_unit,
            date_order: logs.date_order.map(DateOrder::from),
            device: self.recording.rig.one_gpu().filter(|_| !is_meter).map(ToString::to_string),
            ..LogOptions::default()
        };
        Some(LogRequest {
            nvml: (logs.nvml_log.clone()?, options(false, &logs.nvml_column, logs.nvml_unit, logs.nvml_time_unit)),
            cards: self.recording.rig.gpu_list().cloned(),
            meter: logs
                .meter_log
                .clone()
                .map(|path| (path, options(true, &logs.meter_column, logs.meter_unit, logs.meter_time_unit))),
            ignores_dates: logs.ignore_dates,
            point: match (logs.meter_point, logs.slot_share, logs.supply_efficiency) {
                (Some(PointName::Cables), ..) | (_, Some(_), _) => Some(MeasuringPoint::Cables),
                (Some(PointName::Wall), ..) | (.., Some(_)) => Some(MeasuringPoint::Wall),
                (Some(PointName::Slot), ..) => Some(MeasuringPoint::Slot),
                (Some(PointName::Board), ..) => Some(MeasuringPoint::Board),
                (None, ..) => None,
            },
            assumed: logs.slot_share.or(logs.supply_efficiency).map(|percent| percent / 100.0),
            uncertainty_percent: logs.meter_uncertainty,
            tolerance_percent: self.tolerance,
        })
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let particulars = agree::Particulars {
            operator: self.record.operator.clone(),
            card_serial: self.record.card_serial.clone(),
            meter_serial: self.record.meter_serial.clone(),
            meter_due: self.record.meter_due.clone(),
        };
        if let Some(request) = self.log_request() {
            return Ok(render(&agree::from_logs(&request, &particulars, self.recording.out.as_deref())?));
        }
        let host = &mut Terminal::new();
        if let Some(setup) = self.recording.box_setup(self.at_once, host)? {
            return Ok(each_in_full(
                &agree::over_cards(setup, self.tolerance, self.short, &particulars, host)?,
                render,
            ));
        }
        Ok(render(&agree::on_rig(&self.recording.setup()?, self.tolerance, self.short, &particulars, host)?))
    }
}

fn render(report: &agree::Report) -> Output {
    let mut quantities = report.agreement.readings.iter().flat_map(|reading| reading.quantities());
    let has_figure = quantities.any(|(_, quantity)| quantity.is_ok());
    let remedy = "The notes say what each figure lacks. Record again, with a load that starts, holds and stops.";
    agreement(report).require(has_figure, Exit::Input, "neither a gain nor any timing was found", remedy)
}

fn agreement(report: &agree::Report) -> Output {
    let agreement = &report.agreement;
    let rows = agreement.readings.iter().flat_map(|reading| {
        let described = reading.quantities().map(|(name, quantity)| describe_quantity(name, quantity));
        let row = |first: &str, last: String, pick: fn(&Option<(String, String)>) -> &str| {
            let [gain, offset, period, window, lag, rise] = described.each_ref().map(|each| pick(each).to_owned());
            [first.to_owned(), gain, offset, period, window, lag, rise, last]
        };
        [
            row(&reading.name, reading.verdict.to_string(), |each| each.as_ref().map_or("-", |(value, _)| value)),
            row("  95 % interval", String::new(), |each| each.as_ref().map_or("", |(_, interval)| interval)),
        ]
    });
    let mut lines = vec![format!("{}. NVML = gain x meter + offset", banner(report.origin))];
    lines.extend(report.provenance.iter().cloned().chain(agreement.alignment.iter().map(describe_alignment)));
    lines.push(String::new());
    lines.extend(columns(
        ["reading", ">gain", ">offset W", ">update ms", ">window ms", ">lag ms", ">rise ms", "verdict"],
        rows,
    ));
    lines.push(String::new());
    lines.extend(describe_unknowns(&agreement.readings).into_iter().chain(agreement.notes.iter().cloned()));
    lines.push(format!("\nVerdict: {}. {}", agreement.verdict, agreement.summary));
    lines.push(match &report.folder {
        Some(folder) => format!("The record to print, with the plots, is {}", folder.join("report.html").display()),
        None => "Add --out DIR for plots and a calibration file.".into(),
    });
    lines.extend(
        report
            .calibration
            .iter()
            .map(|path| format!("To correct this card's NVML, add --calibration {}", path.display())),
    );
    Output::new(lines, report).answer_is_no(agreement.verdict == Judgement::Disagree)
}
