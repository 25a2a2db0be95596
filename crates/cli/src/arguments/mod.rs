mod agree;
mod axes;
mod cap;
mod fit;
mod instrument;
mod kernel;
mod model;
mod predict;
mod roofline;
mod sweep;
mod tune;
mod watch;

pub use agree::AgreeArguments;
pub use cap::CapArguments;
pub use model::ModelCommand;
pub use sweep::SweepArguments;
pub use tune::TuneArguments;
pub use watch::MeasureArguments;

use clap::{Args, Parser, Subcommand, ValueEnum};
use picojoule_lab::{Destination, parse_gpu_choice};
use picojoule_types::{Arch, GpuChoice};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

const EXIT_STATUS: &str = "Exit status: 0 done; 1 done, and the answer is no; 2 bad usage or input; \
                           3 hardware or system failure; 130 interrupted.";

/// `90s`, `8m`, `1.5h`, or a bare number of seconds.
fn parse_time(text: &str) -> Result<Duration, String> {
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    bare.or(humantime::parse_duration(text).ok()).ok_or_else(|| "write a time as 500ms, 90s, 8m or 2h".into())
}

#[derive(Args, Clone, Copy)]
pub struct Force {
    /// Replace a file that picojoule did not write, or that was edited since
    #[arg(long)]
    force: bool,
}

impl Force {
    pub fn at(self, path: &Path) -> Destination {
        Destination { path: path.to_owned(), force: self.force }
    }
}

/// Measures what each PTX instruction costs in energy on an NVIDIA GPU.
#[derive(Parser)]
#[command(name = "picojoule", version, after_help = EXIT_STATUS)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document instead of text
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub json: bool,
    /// Add the recipes in this folder to the catalogue
    #[arg(long, global = true, value_name = "DIR", help_heading = "Everywhere")]
    pub recipes: Vec<PathBuf>,
    /// Log each tool call and plateau
    #[arg(short, long, global = true, help_heading = "Everywhere")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check the driver, GPU, NVML, tools and meters, and say how to mend each fault
    Doctor {
        #[command(flatten)]
        rig: RigArguments,
        /// Undo what a killed run left set on the GPU
        #[arg(long)]
        fix: bool,
    },
    /// List the benchmarks in the catalogue
    List {
        /// Only ids or opcodes that match, such as '*.f32'
        glob: Vec<String>,
    },
    /// Write each benchmark as a stand-alone PTX file
    Generate {
        /// The architecture, such as sm_90
        #[arg(long)]
        arch: Arch,
        /// The folder for the PTX files and manifest.json
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        force: Force,
        #[command(flatten)]
        only: Only,
    },
    /// Check with ptxas and nvdisasm that each loop's machine code is what its PTX says
    Audit {
        /// The architecture, such as sm_90
        #[arg(long)]
        arch: Arch,
        #[command(flatten)]
        only: Only,
    },
    /// Say which row stands for each instruction of some kernels
    Coverage(kernel::CoverageArguments),
    /// Measure the energy of each instruction
    Sweep(Box<SweepArguments>),
    /// Make a table from a run's raw data or from anyone's measurements, and print it
    Fit(Box<fit::FitArguments>),
    /// Rewrite a run's tables and report, or write out a shipped table, and say where the report is
    Report(RunFolder),
    /// Say of each row of two tables whether it is the same or has changed
    Compare(sweep::CompareArguments),
    /// Make one table from the runs of several cards of one model
    Merge {
        /// Run folders, or their table.json
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<PathBuf>,
        /// The folder to write to, which must be new or empty
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Check NVML against a meter, on the bench or from logs, and calibrate it
    Agree(Box<AgreeArguments>),
    /// Watch and record power
    Monitor(watch::MonitorArguments),
    /// Measure the energy of any program
    Measure(MeasureArguments),
    /// Count what any PTX holds, and what a launch of it executes
    Analyze(kernel::AnalyzeArguments),
    /// Check a launch, run it on a GPU or the interpreter, and print its buffers
    Run(kernel::RunArguments),
    /// Put the fewest counters into PTX, to count what depends on data
    Instrument(instrument::InstrumentArguments),
    /// Predict a launch's time, power and energy from its PTX
    Predict(predict::PredictArguments),
    /// Score predictions against the suite, measured on a rig, or against your own measurements
    Validate(predict::ValidateArguments),
    /// Learn power from static features, and carry it to a new GPU
    #[command(subcommand)]
    Model(ModelCommand),
    /// Find the power limit that saves most energy within a slowdown
    Cap(Box<CapArguments>),
    /// Find the best launch and -D parameters of a kernel in few trials
    Tune(Box<TuneArguments>),
    /// Draw one roofline from Nsight Compute's exports, with energy beside it
    Roofline(Box<roofline::RooflineArguments>),
    /// Test the sensor, or an assumption of the method, on this card
    Experiment {
        name: ExperimentName,
        #[command(flatten)]
        recording: RecordingArguments,
        /// Only show that it runs; the findings mean little
        #[arg(long)]
        short: bool,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Man {
        /// The folder, such as ~/.local/share/man/man1
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    #[command(hide = true)]
    CudaWorker,
    /// What `experiment levels` runs under the profiler
    #[command(hide = true)]
    LaunchLevels(RecordingArguments),
}

#[derive(Args)]
pub struct Only {
    /// Only ids or opcodes that match, such as '*.f32' or '{add,mul}.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
}

#[derive(Args)]
pub struct CalibrationArgument {
    /// Correct NVML with this card's calibration.json, from `agree`
    #[arg(long, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
}

#[derive(Args)]
pub struct RigArguments {
    /// A rig file, or `sim` for the simulated rig [default: the first GPU, NVML alone]
    #[arg(long)]
    pub rig: Option<PathBuf>,
    /// The GPU, by CUDA's index or by UUID
    #[arg(long, value_parser = parse_gpu_choice)]
    pub gpu: Option<GpuChoice>,
}

#[derive(Args)]
pub struct RecordingArguments {
    #[command(flatten)]
    pub rig: RigArguments,
    /// Seeds the operands and the order of plateaus, and the simulator's hidden costs [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The folder to write to, which must be new or empty [default: a new folder in runs/]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Skip the audit and let the driver compile the PTX; rows are flagged unaudited
    #[arg(long)]
    pub jit: bool,
}

#[derive(Args)]
pub struct RunFolder {
    /// The run folder, or a shipped table's name
    pub run: PathBuf,
    #[command(flatten)]
    pub calibration: CalibrationArgument,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExperimentName {
    /// Does NVML answer, and how quickly?
    Nvml,
    /// Does each loop run, and compute on the GPU what it does on the interpreter?
    Loops,
    /// Ten rows for 10 s each: does a brief plateau read what a long one does?
    Holds,
    /// Does each level of memory serve its row? Needs Nsight Compute
    Levels,
    /// Idle, full load, idle, with NVML polled every 10 ms
    Steps,
    /// Loads that switch about as fast as NVML updates
    SquareWaves,
    /// Is power a straight line in the issue rate?
    RateLadder,
    /// Is it one in the number of SMs?
    SmLadder,
    /// Does the floor depend on the kernel that holds it?
    Floors,
    /// Does one opcode cost the same under two companions?
    Companions,
    /// A minute of load, then the floor
    HeatStep,
}
