//! The flags of `cap`.

use super::{RigArguments, agree::parse_percent};
use clap::{ArgGroup, Args, value_parser};
use picojoule_lab::cap::Request;
use std::{ffi::OsString, path::PathBuf};

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["data", "telemetry", "command"]).required(true).multiple(true))]
pub struct CapArguments {
    /// How much slower the work may get
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = |text: &str| parse_percent(text, 0.0..=1000.0))]
    max_slowdown: f64,
    /// Measured sweeps: power_limit, time, and power or energy
    #[arg(long, value_name = "CSV", num_args = 1..)]
    data: Vec<PathBuf>,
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
    /// Limits to try beyond the default [default: 2]. With --data, look at only so many
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=50))]
    probes: Option<u8>,
    /// Change the limit while the command runs, which needs root. It is restored on every way out
    #[arg(long, requires = "command")]
    apply: bool,
    /// Learn from sweeps and their logs, and write this model
    #[arg(long, value_name = "MODEL", requires_all = ["data", "telemetry"], conflicts_with_all = ["command", "evaluate", "out"])]
    pub train: Option<PathBuf>,
    #[command(flatten)]
    pub force: super::Force,
    /// Score the probes on the sweeps, or with their logs, the model
    #[arg(long, requires = "data", conflicts_with_all = ["command", "out"])]
    pub evaluate: bool,
    /// When scoring probes: no workload learns from one that has the same in this column
    #[arg(long, value_name = "COL", requires = "evaluate")]
    pub task_column: Option<String>,
    /// A folder for the plot and for what was probed, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub rig: RigArguments,
    /// A program that does the same work each time, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl CapArguments {
    pub fn request(&self) -> Request {
        Request {
            most_slowdown: self.max_slowdown / 100.0,
            data: self.data.clone(),
            columns: self.columns.clone(),
            telemetry: self.telemetry.clone(),
            limit_w: self.limit.map(f64::from),
            model: self.model.clone(),
            history: self.history.clone(),
            probes: self.probes.map(usize::from),
            applies: self.apply,
            out: self.out.clone(),
        }
    }
}
