//! The flags of `roofline`.

use super::kernel::KernelFlags;
use super::predict::Basis;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use picojoule_lab::roofline::{Output, Request};
use picojoule_lab::{Error, Override, parse_override, predict};
use picojoule_types::MemoryLevel;
use std::path::PathBuf;

fn level(name: String) -> MemoryLevel {
    [MemoryLevel::L1, MemoryLevel::L2].into_iter().find(|it| it.to_string() == name).unwrap_or(MemoryLevel::Dram)
}

#[derive(Args)]
#[command(mut_arg("kernel", |it| it.help("The kernel of the PTX; without PTX, the same as --only")))]
pub struct RooflineArguments {
    /// Nsight Compute's CSV exports or reports, and at most one .ptx or .cu file whose launch is predicted
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the plot as .svg or .html, or the points as .csv or .json; may be repeated
    #[arg(long, value_name = "FILE")]
    pub out: Vec<Output>,
    #[command(flatten)]
    force: super::Force,
    /// Only kernels whose name has this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// No kernels whose name has this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Only these precisions
    #[arg(long, value_delimiter = ',', value_parser = ["fp16", "bf16", "fp32", "fp64", "tensor"])]
    precision: Vec<String>,
    /// Only these levels
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(["dram", "l2", "l1"]).map(level))]
    level: Vec<MemoryLevel>,
    #[command(flatten)]
    basis: Basis,
    /// For a line of the PTX that depends on data, as for `predict`
    #[arg(long, value_name = "LINE=25%|LINE=TRIPS", value_parser = parse_override, requires = "grid")]
    assume: Vec<(u32, Override)>,
    #[command(flatten)]
    launch: KernelFlags,
}

impl RooflineArguments {
    pub fn request(&self) -> Result<Request, Error> {
        let is_kernel = |path: &PathBuf| path.extension().is_some_and(|it| it == "ptx" || it == "cu");
        let (kernels, exports): (Vec<_>, Vec<_>) = self.files.iter().cloned().partition(is_kernel);
        let launch = match (&kernels[..], self.launch.grid) {
            ([], None) => None,
            ([path], Some(_)) => Some(predict::Request {
                file: self.launch.file(path.clone()),
                kernel: self.launch.kernel.clone(),
                launch: self.launch.launch(),
                overrides: self.assume.iter().copied().collect(),
                basis: self.basis.basis(),
                profile: None,
                time_s: None,
                html: None,
            }),
            _ => {
                return Err(Error::Roofline(
                    "a predicted point needs one .ptx or .cu file, with --grid and --block".into(),
                ));
            }
        };
        Ok(Request {
            exports,
            only: self.only.iter().chain(self.launch.kernel.iter().filter(|_| launch.is_none())).cloned().collect(),
            launch,
            basis: self.basis.basis(),
            skip: self.skip.clone(),
            precisions: self.precision.clone(),
            levels: self.level.clone(),
            outputs: self.out.clone(),
            force: self.force.force,
        })
    }
}
