//! `model`, and its steps.

use super::{Command, Context};
use crate::flags::Force;
use crate::output::{Output, columns, warning_lines};
use clap::{Args, Subcommand, value_parser};
use picojoule_lab::Error;
use picojoule_lab::model::{self, Columns, Data, Method, Predictions, Proposal, Scores, Summary, Trial};
use picojoule_types::Warnings;
use serde_json::json;
use std::path::PathBuf;

/// Learn kernels' power on some GPUs, and predict it on a new one
#[derive(Args)]
#[command(arg_required_else_help = true)]
pub struct Flags {
    #[command(subcommand)]
    step: Step,
}

#[derive(Args)]
struct DataFlags {
    /// A table with a row for each kernel and GPU; may be repeated
    #[arg(long, value_name = "CSV", required = true, num_args = 1..)]
    data: Vec<PathBuf>,
    /// The column of watts. Every other column of numbers is a feature
    #[arg(long, value_name = "COL")]
    target: String,
    /// The column that names the GPU [default: each file is one GPU]
    #[arg(long, value_name = "COL")]
    gpu_column: Option<String>,
    /// The column that names the program. No program is ever both trained and tested on
    #[arg(long, value_name = "COL")]
    group_column: String,
    /// Columns that are not features, such as other measurements
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Programs that count as one, such as bfs,bfs2; may be repeated
    #[arg(long, value_name = "A,B")]
    same: Vec<String>,
    /// Seeds the random choices, so that a result can be repeated
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
}

impl DataFlags {
    fn data(&self) -> Data {
        let (target, gpu, group) = (self.target.clone(), self.gpu_column.clone(), self.group_column.clone());
        Data {
            files: self.data.clone(),
            columns: Columns { target, gpu, group, ..Columns::default() },
            ignored: self.ignore.clone(),
            same: self.same.iter().map(|names| names.split(',').map(String::from).collect()).collect(),
        }
    }
}

#[derive(Args)]
struct Applied {
    /// A model's file
    model: PathBuf,
    /// A table with the model's features
    #[arg(long, value_name = "CSV")]
    data: PathBuf,
}

#[derive(Subcommand)]
enum Step {
    /// Learn from kernels that were measured on some GPUs
    Train {
        #[command(flatten)]
        data: DataFlags,
        /// The model's file
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
        #[command(flatten)]
        force: Force,
    },
    /// Say which of some kernels to measure on a new GPU
    Propose {
        #[command(flatten)]
        applied: Applied,
        /// How many kernels to propose
        #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Carry a model to a new GPU, by about ten kernels that were measured on it
    Calibrate {
        #[command(flatten)]
        applied: Applied,
        /// The calibrated model's file
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
        #[command(flatten)]
        force: Force,
    },
    /// Predict each row's power, with an 80 % interval
    Predict(Applied),
    /// Score the method on GPUs and programs that it has not seen, beside plain ones
    Evaluate {
        #[command(flatten)]
        data: DataFlags,
        /// A table of `program` and `fold` [default: five, drawn by the seed]
        #[arg(long, value_name = "CSV")]
        folds: Option<PathBuf>,
        /// Programs to calibrate on, a random row of each
        #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u32).range(3..))]
        calibration_size: u32,
        /// Calibrations to draw for each GPU and fold
        #[arg(long, default_value_t = 100, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
        repeats: u32,
    },
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        Ok(match &self.step {
            Step::Train { data, out, force } => summary(&model::train(&data.data(), data.seed, &force.at(out))?),
            Step::Propose { applied, count } => {
                let (proposed, warnings) = model::propose(&applied.model, &applied.data, *count as usize)?;
                proposals(&proposed).with_warnings(&warnings)
            }
            Step::Calibrate { applied, out, force } => {
                summary(&model::calibrate(&applied.model, &applied.data, &force.at(out))?)
            }
            Step::Predict(applied) => powers(&model::predict(&applied.model, &applied.data)?),
            Step::Evaluate { data, folds, calibration_size, repeats } => {
                let trial = Trial {
                    folds: folds.clone(),
                    calibration_programs: *calibration_size as usize,
                    repeats: *repeats as usize,
                    seed: data.seed,
                };
                evaluation(&model::evaluate(&data.data(), &trial)?)
            }
        })
    }
}

fn warned(mut lines: Vec<String>, warnings: &Warnings) -> Vec<String> {
    lines.extend(warning_lines(warnings));
    lines
}

fn summary(summary: &Summary) -> Output {
    let Summary { rows, features, gpus, .. } = summary;
    let what = match summary.typical_w.zip(summary.calibration_mape_percent) {
        Some((watts, percent)) => format!(
            "Calibrated on {rows} rows, which it meets within {percent:.1} % on average. A typical kernel draws {watts:.0} W."
        ),
        None => format!("Trained on {rows} rows from {}.\nFeatures: {}", gpus.join(", "), features.join(", ")),
    };
    Output::new(warned(vec![what, format!("The model is in {}", summary.model.display())], &summary.warnings), summary)
}

fn powers(found: &Predictions) -> Output {
    let rows = found.predictions.iter().zip(1..).map(|(it, row): (_, u64)| {
        [row.to_string(), format!("{:.1}", it.power_w), format!("{:.1} to {:.1}", it.low_w, it.high_w)]
    });
    Output::new(warned(columns([">row", ">W", "80 % interval"], rows), &found.warnings), found)
}

fn proposals(all: &[Proposal]) -> Output {
    Output::new(
        columns([">line", "kernel"], all.iter().map(|it| [it.line.to_string(), it.name.clone()])),
        json!({ "proposals": all }),
    )
}

fn name(method: Method) -> &'static str {
    match method {
        Method::Calibrated => "new GPU: this model",
        Method::OneFactor => "new GPU: trees times one factor",
        Method::QuantileTransfer => "new GPU: quantile transfer",
        Method::CalibrationMedian => "new GPU: the calibration's median",
        Method::Uncalibrated => "new GPU: trees, not calibrated",
        Method::SameGpuTrees => "same GPU: trees",
        Method::SameGpuMedian => "same GPU: its median",
    }
}

fn evaluation(scores: &Scores) -> Output {
    let all = &scores.evaluation;
    let rows = all.scores.iter().map(|it| {
        let by_gpu = it.mape_percent_by_gpu.iter().map(|(gpu, percent)| format!("{gpu} {percent:.1}"));
        [
            name(it.method).into(),
            format!("{:.1} %", it.mape_percent),
            format!("{:+.1} %", it.median_error_percent),
            it.interval_coverage.map_or("-".into(), |share| format!("{:.0} %", 100.0 * share)),
            by_gpu.collect::<Vec<_>>().join(", "),
        ]
    });
    let mut lines = vec![
        format!(
            "{} rows of {} programs in {} folds. No tested program is trained on.",
            all.rows, all.programs, all.folds
        ),
        format!("Features: {}\n", scores.features.join(", ")),
    ];
    lines.extend(columns(["method", ">MAPE", ">median error", ">in 80 % interval", "MAPE by GPU"], rows));
    Output::new(warned(lines, &scores.warnings), scores)
}
