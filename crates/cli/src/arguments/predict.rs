//! The flags of `predict` and `validate`.

use super::kernel::Kernel;
use super::{CalibrationArgument, RigArguments};
use clap::Args;
use picojoule_lab::validate::{self, Measurements, Suite};
use picojoule_lab::{Error, Override, RigSpec, parse_override, predict};
use std::path::PathBuf;

/// In seconds, which keeps fractions of a nanosecond out of the way and takes `1.25ms`.
fn parse_duration_s(text: &str) -> Result<f64, String> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("", 1.0)];
    let read = |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let seconds = units.into_iter().find_map(read).filter(|seconds| (1e-9..=1e7).contains(seconds));
    seconds.ok_or_else(|| "write a time above zero, such as 850us, 1.25ms or 2s".into())
}

#[derive(Args)]
#[group(skip)]
pub struct Basis {
    #[arg(long, value_name = "TABLE", help = format!("The costs and the GPU's constants: a run folder, its table, or {}", picojoule_lab::shipped_tables().join(", ")))]
    table: Option<PathBuf>,
    #[arg(long, value_name = "NAME|FILE", help = format!("A profile for the constants: a file, or {}", predict::Profile::names().join(", ")))]
    device: Option<String>,
    /// The clock that the launch runs at, in place of the profile's or the table's
    #[arg(long, value_name = "MHZ", value_parser = clap::value_parser!(u32).range(50..=10_000))]
    clock: Option<u32>,
    /// Estimate the registers, instead of waiting for ptxas
    #[arg(long)]
    no_ptxas: bool,
}

impl Basis {
    pub fn basis(&self) -> predict::Basis {
        predict::Basis {
            table: self.table.clone(),
            device: self.device.clone(),
            clock_mhz: self.clock,
            is_sustained: false,
            skips_ptxas: self.no_ptxas,
        }
    }
}

#[derive(Args)]
#[command(mut_arg("grid", |grid| grid.required(true)))]
#[command(group = clap::ArgGroup::new("basis").args(["table", "device"]).required(true).multiple(true))]
pub struct PredictArguments {
    #[command(flatten)]
    kernel: Kernel,
    #[command(flatten)]
    basis: Basis,
    /// The launch's measured time, such as 1.25ms, in place of the model's
    #[arg(long, value_name = "TIME", value_parser = parse_duration_s)]
    time: Option<f64>,
    /// For a line of the PTX that depends on data: the share of threads that branch, or its loop's trips
    #[arg(long, value_name = "LINE=25%|LINE=TRIPS", value_parser = parse_override)]
    assume: Vec<(u32, Override)>,
    /// A profile from `run --count`, whose counts replace the assumptions
    #[arg(long, value_name = "FILE", requires = "grid", conflicts_with = "assume")]
    profile: Option<PathBuf>,
    /// Also write the prediction as a page
    #[arg(long, visible_alias = "out", value_name = "FILE.html")]
    html: Option<PathBuf>,
    #[command(flatten)]
    force: super::Force,
}

impl PredictArguments {
    pub fn request(&self) -> predict::Request {
        predict::Request {
            file: self.kernel.file(),
            kernel: self.kernel.flags.kernel.clone(),
            launch: self.kernel.flags.launch(),
            overrides: self.assume.iter().copied().collect(),
            basis: self.basis.basis(),
            profile: self.profile.clone(),
            time_s: self.time,
            html: self.html.as_ref().map(|path| self.force.at(path)),
        }
    }
}

#[derive(Args)]
pub struct ValidateArguments {
    #[command(flatten)]
    basis: Basis,
    /// Score this list of launches and measured times or energies, instead of measuring the suite
    #[arg(long, value_name = "CSV", conflicts_with_all = ["rig", "gpu", "short", "only", "seed", "calibration"])]
    pub measured: Option<PathBuf>,
    #[command(flatten)]
    rig: RigArguments,
    /// Measure twelve launches, in under a minute
    #[arg(long)]
    short: bool,
    /// Only this family, kernel or launch of the suite; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Seeds the buffers, and the simulator's hidden costs [default: the table's, or 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    calibration: CalibrationArgument,
    /// The folder to write to, which must be new or empty [default: for the suite, a new folder in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl ValidateArguments {
    pub fn request(&self) -> Result<validate::Request, Error> {
        let measurements = match &self.measured {
            Some(path) => Measurements::Listed(path.clone()),
            None => Measurements::Suite(Box::new(Suite {
                rig: RigSpec::load(self.rig.rig.as_deref(), self.rig.gpu.clone())?,
                short: self.short,
                only: self.only.clone(),
                seed: self.seed,
                calibration: self.calibration.calibration.clone(),
            })),
        };
        Ok(validate::Request { measurements, basis: self.basis.basis(), out: self.out.clone() })
    }
}
