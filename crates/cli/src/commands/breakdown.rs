//! `breakdown`.

use super::agree::{DateOrderName, PowerUnit, parse_time_unit};
use super::{Command, Context};
use crate::flags::{CalibrationFlag, Sources};
use crate::output::{Output, banner, columns, warning_lines};
use crate::terminal::Terminal;
use clap::{ArgGroup, Args};
use picojoule_lab::agree::LogOptions;
use picojoule_lab::breakdown::{Breakdown, CommandRequest, TraceRequest, from_counters, from_trace, of_command};
use picojoule_lab::{Error, errors::BenchError};
use picojoule_report::{breakdown_cells, breakdown_headings, breakdown_summary, describe_bases};
use picojoule_types::breakdown::{Basis, Part};
use std::{ffi::OsString, path::PathBuf};

const MOST_KERNELS: usize = 20;
const MOST_OTHERS: usize = 8;

/// Share a program's energy out among its kernels
#[derive(Args)]
#[command(group(ArgGroup::new("way").required(true).args(["trace", "ncu", "command"])))]
pub struct Flags {
    /// A trace of PyTorch's profiler, or Nsight Systems' export as SQLite or CSV
    #[arg(long, value_name = "FILE", requires = "power", conflicts_with_all = ["table", "rig", "meter"])]
    trace: Option<PathBuf>,
    /// The power during that trace: a folder of `monitor`, or a log of nvidia-smi or of a meter
    #[arg(long, value_name = "LOG", requires = "trace")]
    power: Option<PathBuf>,
    /// Nsight Compute's export or report, to price with --table; may be repeated
    #[arg(long, value_name = "FILE", requires = "table", conflicts_with_all = ["rig", "gpu", "meter", "calibration"])]
    ncu: Vec<PathBuf>,
    /// The costs that counters are priced with: a run folder, its table, or a shipped table's name [default for a command: the shipped table of the card's model]
    #[arg(long, value_name = "TABLE")]
    table: Option<PathBuf>,
    /// A new or empty folder for a page, a CSV table, and the trace with a track of its power
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    calibration: CalibrationFlag,
    /// A program and its arguments. It is run twice: to measure it, and under Nsight Compute
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    log: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Where a trace or a log does not say")]
#[group(requires = "trace", multiple = true)]
struct LogFlags {
    /// The GPU's number in a trace of several [default: that of --gpu, which chooses the log's card]
    #[arg(long, value_name = "N")]
    trace_gpu: Option<u32>,
    /// The log's column, or its columns or rails to add up
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    power_column: Vec<String>,
    /// The unit of its power
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    power_unit: Option<PowerUnit>,
    /// The unit of its time column, such as ms; or, with no such column, the time between rows, such as 100ms
    #[arg(long, value_name = "TIME", value_parser = parse_time_unit)]
    power_time_unit: Option<f64>,
    /// How to read a date such as 07/08/2023
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrderName>,
}

impl Flags {
    fn trace_request(&self) -> Option<TraceRequest> {
        let device = self.sources.rig.one_gpu().map(ToString::to_string);
        Some(TraceRequest {
            trace: self.trace.clone()?,
            trace_gpu: self.log.trace_gpu,
            power: self.power.clone()?,
            calibration: self.calibration.calibration.clone(),
            log: LogOptions {
                columns: self.log.power_column.clone(),
                watts_per_unit: self.log.power_unit.map(PowerUnit::watts),
                seconds_per_unit: self.log.power_time_unit,
                date_order: self.log.date_order.map(Into::into),
                device,
                ..LogOptions::default()
            },
            out: self.out.clone(),
        })
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        if self.sources.rig.gpu_list().is_some() {
            return Err(BenchError::OneGpuOnly.into());
        }
        let host = &mut Terminal::new();
        if let Some(request) = self.trace_request() {
            return Ok(render(&from_trace(&request, host)?));
        }
        if let Some(table) = self.table.as_ref().filter(|_| !self.ncu.is_empty()) {
            return Ok(render(&from_counters(&self.ncu, table, self.out.as_deref())?));
        }
        let request = CommandRequest {
            command: self.command.clone(),
            table: self.table.clone(),
            calibration: self.calibration.calibration.clone(),
            out: self.out.clone(),
        };
        Ok(render(&of_command(self.sources.watches(true, host)?, &request, host)?))
    }
}

fn table(kind: &str, parts: &[&Part], last: Option<&Part>, found: &Breakdown) -> Vec<String> {
    let most = if kind == "kernel" { MOST_KERNELS } else { MOST_OTHERS };
    let headings = breakdown_headings(kind, found);
    let shown = parts.iter().copied().take(most).chain(last);
    let mut lines = vec![String::new()];
    lines.extend(columns(headings, shown.map(|part| breakdown_cells(part, found))));
    if parts.len() > most {
        lines.push(format!("... and {} more, which --out and --json give", parts.len() - most));
    }
    lines
}

fn render(found: &Breakdown) -> Output {
    let mut lines =
        vec![format!("{}{}", banner(found.origin), found.gpu.as_ref().map_or(String::new(), |gpu| format!(": {gpu}")))];
    if found.kernels.iter().all(|kernel| kernel.basis == Basis::Counters)
        && found.origin != picojoule_types::Origin::Simulated
    {
        lines[0] = lines[0].replacen(banner(found.origin), "Priced from counters, not measured", 1);
    }
    lines.extend(breakdown_summary(found));
    lines.extend(table("kernel", &Vec::from_iter(&found.kernels), found.between.as_ref(), found));
    for (kind, parts) in [("range", &found.ranges), ("operator", &found.operators)] {
        if !parts.is_empty() {
            lines.extend(table(kind, &Vec::from_iter(parts), None, found));
        }
    }
    lines.push(String::new());
    lines.extend(describe_bases(found).into_iter().map(String::from));
    lines.extend(warning_lines(&found.warnings));
    lines.push(match &found.folder {
        Some(folder) => format!("The page is {}", folder.join("report.html").display()),
        None => "Add --out DIR for a page and a CSV table.".into(),
    });
    Output::new(lines, found)
}
