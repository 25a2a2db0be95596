//! `tune`.

use super::{Command, Context};
use crate::flags::{Basis, RigFlags, parse_time};
use crate::output::{Output, banner_on, columns, warning_lines};
use crate::terminal::Terminal;
use clap::{Args, ValueEnum, value_parser};
use picojoule_lab::Error;
use picojoule_lab::kernel::{ArgumentSpec, Constant, KernelFile};
use picojoule_lab::tune::{self, LiveRequest, Objective, Order, Parameter, Replay, Scores, Template, Trial, Tuning};
use picojoule_types::figure;
use std::{ffi::OsString, path::PathBuf, time::Duration};

#[derive(Clone, Copy, ValueEnum)]
enum ObjectiveName {
    Time,
    Energy,
    /// Time times energy
    Product,
}

/// Find the best launch and -D parameters of a kernel in few trials
#[derive(Args)]
pub struct Flags {
    /// PTX or a .cu file
    #[arg(required_unless_present = "replay", requires_all = ["grid", "block", "param"])]
    file: Option<PathBuf>,
    /// Search a Kernel Tuner cache file, or a table of parameters and time_ms, seeing only the rows that are tried
    #[arg(long, value_name = "CACHE", conflicts_with_all = ["file", "rig", "gpu", "param", "table", "device"])]
    replay: Option<PathBuf>,
    /// A table's columns that are no parameters
    #[arg(long, value_name = "COL", value_delimiter = ',', requires = "replay")]
    ignore: Vec<String>,
    /// Score the two models on ten splits of the record, instead of searching
    #[arg(long, requires = "replay")]
    evaluate: bool,
    #[arg(long, value_enum, default_value = "time")]
    objective: ObjectiveName,
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    trials: u32,
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// A parameter and its values, the default first, such as TILE=16,8,32; may be repeated. `clock_mhz` locks the card's clock, which needs root
    #[arg(long, value_name = "NAME=A,B", help_heading = "The space")]
    param: Vec<Parameter>,
    /// Such as 'BX * BY <= 1024'; may be repeated
    #[arg(long, value_name = "EXPR", help_heading = "The space")]
    constraint: Vec<String>,
    /// Blocks, such as 'cdiv(4096, BX), cdiv(4096, BY)', which rounds up
    #[arg(long, value_name = "X[,Y,Z]", help_heading = "The space")]
    grid: Option<String>,
    /// Threads in a block, such as BX,BY
    #[arg(long, value_name = "X[,Y,Z]", help_heading = "The space")]
    block: Option<String>,
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES", default_value = "0", help_heading = "The space")]
    shared: String,
    /// The kernel, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// One per parameter of the kernel, as for `run`
    #[arg(long, value_name = "TYPE:VALUE")]
    arg: Vec<ArgumentSpec>,
    /// A value for a __constant__ variable, as for `run`
    #[arg(long, value_name = "NAME=TYPE:VALUE")]
    constant: Vec<Constant>,
    /// A flag for nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<OsString>,
    /// How far a real output may be from the default's, as a share of its buffer's largest
    #[arg(long, default_value_t = 1e-4, value_name = "SHARE")]
    tolerance: f64,
    /// A configuration that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    timeout: Duration,
    #[command(flatten)]
    rig: RigFlags,
    #[command(flatten)]
    basis: Basis,
}

impl Flags {
    fn order(&self) -> Order {
        let objective = match self.objective {
            ObjectiveName::Time => Objective::Time,
            ObjectiveName::Energy => Objective::Energy,
            ObjectiveName::Product => Objective::Product,
        };
        Order { objective, trials: self.trials as usize, seed: self.seed }
    }

    fn replay(&self) -> Option<Replay> {
        Some(Replay { path: self.replay.clone()?, ignored: self.ignore.clone() })
    }

    fn request(&self) -> Result<LiveRequest, Error> {
        Ok(LiveRequest {
            file: KernelFile {
                path: self.file.clone().unwrap_or_default(),
                nvcc_flags: self.nvcc_flag.clone(),
                constants: self.constant.clone(),
                ..KernelFile::default()
            }
            .with_kernel(self.kernel.as_deref()),
            kernel: self.kernel.clone(),
            template: Template {
                parameters: self.param.clone(),
                constraints: self.constraint.clone(),
                grid: self.grid.clone().unwrap_or_default(),
                block: self.block.clone().unwrap_or_default(),
                shared_bytes: self.shared.clone(),
                arguments: self.arg.clone(),
            },
            rig: self.rig.spec()?,
            basis: self.basis.basis(),
            tolerance: self.tolerance,
            deadline_s: self.timeout.as_secs_f64().max(0.001),
        })
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        match self.replay() {
            Some(record) if self.evaluate => Ok(tuning_scores(&tune::evaluate(&record, self.order())?)),
            Some(record) => Ok(tuning(&tune::replay(&record, self.order())?)),
            None => {
                let tuned = tune::on_rig(&self.request()?, self.order(), &mut Terminal::new())?;
                Ok(tuning(&tuned.result).stopped_by(tuned.stopped.as_ref()))
            }
        }
    }
}

const MOST_ROWS: usize = 10;

fn parameters(trial: &Trial) -> String {
    trial.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn tuning(tuning: &Tuning) -> Output {
    let cost = |trial: &Trial| tuning.objective.cost(trial);
    let (mut ran, failed): (Vec<&Trial>, Vec<_>) = tuning.history.iter().partition(|trial| cost(trial).is_some());
    ran.sort_by(|a, b| cost(a).partial_cmp(&cost(b)).unwrap_or(std::cmp::Ordering::Equal));
    let mut lines: Vec<String> =
        tuning.origin.map(|origin| banner_on(origin, tuning.gpu.as_ref())).into_iter().collect();
    lines.push(format!(
        "{} trials of {} configurations; {} failed.\n",
        tuning.trials,
        tuning.configurations,
        failed.len()
    ));
    let rows =
        ran.iter().take(MOST_ROWS).map(|trial| [figure(trial.time_ms), figure(trial.energy_j), parameters(trial)]);
    lines.extend(columns([">ms", ">J", "the best configurations"], rows));
    let gain = || Some(cost(tuning.default.as_ref()?)? / cost(tuning.best.as_ref()?)?);
    lines.extend(gain().map(|gain| format!("\nThe default costs {gain:.2} times as much as the best.")));
    lines.extend(
        failed
            .iter()
            .take(3)
            .map(|it| format!("failed: {}: {}", parameters(it), it.failure.as_deref().unwrap_or("it has no figure"))),
    );
    lines.extend(warning_lines(&tuning.warnings));
    Output::new(lines, tuning).answer_is_no(tuning.best.is_none())
}

fn tuning_scores(all: &Scores) -> Output {
    let scores = &all.models;
    let mut lines = vec![
        format!("Parameters: {}", all.parameters.join(", ")),
        format!(
            "{} configurations, of which {} fail. Means of ten 80/20 splits:",
            scores.configurations, scores.failures
        ),
        format!("R² on the logarithm of the cost {:.3}, MAPE {:.1} %", scores.r_squared, scores.mape_percent),
    ];
    let always = 100.0 * scores.accuracy_of_always_runs;
    lines.extend(scores.accuracy.map(|share| {
        format!("Running or failing is foreseen for {:.2} %; saying that all run, for {always:.2} %", 100.0 * share)
    }));
    lines.extend(warning_lines(&all.warnings));
    Output::new(lines, all)
}
