//! The flags of `model`.

use clap::{Args, Subcommand, value_parser};
use picojoule_lab::model::{Columns, Data};
use std::path::PathBuf;

#[derive(Args)]
pub struct DataArguments {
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
    /// Columns that are no features, such as other measurements
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Programs that count as one, such as bfs,bfs2; may be repeated
    #[arg(long, value_name = "A,B")]
    same: Vec<String>,
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub seed: u64,
}

impl DataArguments {
    pub fn data(&self) -> Data {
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
pub struct Applied {
    /// A model's file
    pub model: PathBuf,
    /// A table with the model's features
    #[arg(long, value_name = "CSV")]
    pub data: PathBuf,
}

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Learn from kernels that were measured on some GPUs
    Train {
        #[command(flatten)]
        data: DataArguments,
        /// The model's file
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
        #[command(flatten)]
        force: super::Force,
    },
    /// Say which of some kernels to measure on a new GPU
    Propose {
        #[command(flatten)]
        applied: Applied,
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
        force: super::Force,
    },
    /// Predict each row's power, with an 80 % interval
    Predict(Applied),
    /// Score the method on GPUs and programs that it has not seen, beside plain ones
    Evaluate {
        #[command(flatten)]
        data: DataArguments,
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
