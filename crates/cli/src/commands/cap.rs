//! `cap`.

use super::{Command, Context};
use crate::flags::{Force, RigFlags, parse_percent, program};
use crate::output::{Output, banner_on, columns, warning_lines};
use crate::terminal::Terminal;
use clap::{ArgGroup, Args, value_parser};
use picojoule_lab::Error;
use picojoule_lab::cap::{self, Advice, Live, Record, Request, Scores, describe};
use picojoule_types::figure;
use std::{ffi::OsString, path::Path, path::PathBuf};

/// The terminal shows about so many of the clocks that were not measured. JSON has all.
const MOST_FITTED_ROWS: usize = 8;

/// Find the power limit or the clock that saves most energy within a slowdown
#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["data", "telemetry", "command"]).required(true).multiple(true))]
pub struct Flags {
    /// How much slower the work may get
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = |text: &str| parse_percent(text, 0.0..=1000.0))]
    max_slowdown: f64,
    /// Measured sweeps: power_limit or clock_mhz, time, and power or energy
    #[arg(long, value_name = "CSV", num_args = 1..)]
    data: Vec<PathBuf>,
    /// For a sweep over clocks: also give its time and power at these
    #[arg(long, value_name = "MHZ,...", value_delimiter = ',', requires = "data", value_parser = parse_mhz)]
    at: Vec<f64>,
    /// The names of a sweep's columns, if it has no header
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// A log of the work without a cap, as nvidia-smi writes it
    #[arg(long, value_name = "LOG", num_args = 1..)]
    telemetry: Vec<PathBuf>,
    /// The limit that the log was made under, if it does not say
    #[arg(long, value_name = "WATTS", requires = "telemetry", value_parser = value_parser!(u32).range(1..5000))]
    limit: Option<u32>,
    /// A model from --train, for the telemetry
    #[arg(long, value_name = "MODEL", requires = "telemetry")]
    model: Option<PathBuf>,
    /// Sweeps of other workloads on this model of GPU, which guide the probes
    #[arg(long, value_name = "CSV", num_args = 1..)]
    history: Vec<PathBuf>,
    /// Settings to try beyond the default [default: 2 limits, or 3 clocks]. With --data, look at only so many
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=50))]
    probes: Option<u8>,
    /// Change the limit while the command runs, which needs root. It is restored on every way out
    #[arg(long, requires = "command")]
    apply: bool,
    /// With --apply: try clocks, and not power limits
    #[arg(long, requires = "apply", conflicts_with_all = ["data", "telemetry", "history"])]
    clocks: bool,
    /// Learn from sweeps and their logs, and write this model
    #[arg(long, value_name = "MODEL", requires_all = ["data", "telemetry"], conflicts_with_all = ["command", "evaluate", "out"])]
    train: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Score the probes on the sweeps, or with their logs, the model
    #[arg(long, requires = "data", conflicts_with_all = ["command", "out"])]
    evaluate: bool,
    /// When scoring probes: no workload learns from one that has the same in this column
    #[arg(long, value_name = "COL", requires = "evaluate")]
    task_column: Option<String>,
    /// A folder for the plot and for what was probed, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    rig: RigFlags,
    /// A program that does the same work each time, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn parse_mhz(text: &str) -> Result<f64, String> {
    let mhz = text.trim().parse().ok().filter(|mhz| (50.0..=1e4).contains(mhz));
    mhz.ok_or_else(|| "write a clock in MHz, from 50 to 10000".into())
}

impl Flags {
    fn request(&self) -> Request {
        Request {
            most_slowdown: self.max_slowdown / 100.0,
            data: self.data.clone(),
            columns: self.columns.clone(),
            telemetry: self.telemetry.clone(),
            limit_w: self.limit.map(f64::from),
            history: self.history.clone(),
            probes: self.probes.map(usize::from),
            at_mhz: self.at.clone(),
        }
    }
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let request = self.request();
        if let Some(out) = &self.train {
            let (sweeps, warnings) = cap::train(&request, &self.force.at(out))?;
            return Ok(Output::text(format!("Trained on {sweeps} sweeps. The model is in {}", out.display()))
                .with_warnings(&warnings));
        }
        if self.evaluate {
            let (scores, warnings) = cap::evaluate(&request, self.task_column.as_deref())?;
            return Ok(cap_scores(&scores).with_warnings(&warnings));
        }
        let rig = self.rig.spec()?;
        let mut command = program(&self.command, context.json);
        let (live, mut terminal) = if self.command.is_empty() {
            (None, Terminal::impatient())
        } else {
            (
                Some(Live { rig: &rig, command: &mut command, applies: self.apply, varies_clock: self.clocks }),
                Terminal::new(),
            )
        };
        let found = cap::advise(&request, self.model.as_deref(), live, self.out.as_deref(), &mut terminal)?;
        Ok(advice(&found, &request, self.out.as_deref()))
    }
}

fn percent(share: f64) -> String {
    format!("{:.1} %", 100.0 * share)
}

fn advice(advice: &Advice, request: &Request, out: Option<&Path>) -> Output {
    let describe = |advice| describe(advice, request.most_slowdown);
    let mut lines: Vec<String> =
        advice.origin.map(|origin| banner_on(origin, advice.gpu.as_ref())).into_iter().collect();
    if !advice.curve.is_empty() {
        let every = advice.curve.len().div_ceil(MOST_FITTED_ROWS);
        let shown = advice.curve.iter().enumerate().filter(|(at, it)| {
            let is_named = Some(it.clock_mhz) == advice.clock_mhz || request.at_mhz.contains(&it.clock_mhz);
            it.is_measured || is_named || at % every == 0
        });
        let rows = shown.map(|(_, it)| {
            let kind = if it.is_measured { "measured" } else { "fitted" };
            let [power, time] = [it.power_w, it.time_s].map(|value| figure(Some(value)));
            [format!("{:.0}", it.clock_mhz), power, time, percent(it.saving), percent(it.slowdown), kind.into()]
        });
        lines.extend(columns([">clock, MHz", ">W", ">time, s", ">energy saved", ">slowdown", ""], rows));
        lines.push(format!("\nAdvice, {}", describe(advice)));
    } else if advice.workloads.is_empty() {
        let rows = advice.effects.iter().map(|it| {
            let kind = if it.is_measured { "measured" } else { "expected" };
            [
                format!("{:.0}", it.cap_w),
                percent(it.saving),
                percent(it.slowdown),
                figure(it.temperature_c),
                kind.into(),
            ]
        });
        lines.extend(columns([">limit, W", ">energy saved", ">slowdown", ">°C", ""], rows));
        lines.push(format!("\nAdvice, {}", describe(advice)));
    }
    lines.extend(advice.workloads.iter().map(describe));
    lines.extend(
        advice
            .applied
            .map(|it| format!("Under {:.0} W the command took {:.2} s at {:.0} W.", it.cap_w, it.time, it.power_w)),
    );
    lines.extend(warning_lines(&advice.warnings));
    lines.extend(out.map(|out| format!("The curves are in {}", out.join("report.html").display())));
    Output::new(lines, advice)
}

fn cap_scores(scores: &Scores) -> Output {
    let (records, summary): (Vec<(&str, Record)>, _) = match scores {
        Scores::Probing(it) => (
            vec![("probing", it.probing), ("hindsight", it.hindsight)],
            format!(
                "{} workloads. Probing earns {} of the saving of hindsight.",
                it.workloads,
                it.share_of_hindsight.map_or("-".into(), percent)
            ),
        ),
        Scores::Telemetry(it) => (
            vec![
                ("model", it.model),
                ("rule of thumb", it.rule_of_thumb),
                ("one fixed limit", it.fixed_cap),
                ("hindsight", it.hindsight),
            ],
            format!(
                "{} workloads, each left out in turn. The fixed limits were {:?} W.",
                it.workloads, it.fixed_caps_w
            ),
        ),
    };
    let rows = records
        .into_iter()
        .map(|(name, it)| [name.into(), percent(it.mean_saving), percent(it.mean_slowdown), it.over_limit.to_string()]);
    Output::new(
        [columns(["choice", ">mean saving", ">mean slowdown", ">too slow"], rows), vec![summary]].concat(),
        scores,
    )
}
