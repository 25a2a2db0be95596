//! `roofline`.

use super::{Command, Context};
use crate::flags::{Basis, Force, KernelFlags};
use crate::output::{Output, columns, warning_lines};
use crate::remedy::Exit;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use picojoule_lab::kernel::{Override, parse_override};
use picojoule_lab::roofline::{Form, Request, roofline};
use picojoule_lab::{Destination, Error, errors::RooflineError, predict};
use picojoule_report::{GROUP_HEADINGS, group_cells, not_drawn_lines};
use picojoule_types::{MemoryLevel, roofline::Roofline};
use std::path::PathBuf;

fn parse_output(name: &str) -> Result<(Form, PathBuf), &'static str> {
    let form = match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "svg" => Form::Svg,
        "html" => Form::Html,
        "csv" => Form::Csv,
        "json" => Form::Json,
        _ => return Err("end the name in .svg, .html, .csv or .json"),
    };
    Ok((form, name.into()))
}

fn level(name: String) -> MemoryLevel {
    [MemoryLevel::L1, MemoryLevel::L2].into_iter().find(|it| it.to_string() == name).unwrap_or(MemoryLevel::Dram)
}

/// Draw one roofline from Nsight Compute's exports, with energy beside it
#[derive(Args)]
#[command(mut_arg("kernel", |it| it.help("The kernel of the PTX; without PTX, the same as --only")))]
pub struct Flags {
    /// Nsight Compute's CSV exports or reports, and at most one .ptx or .cu file whose launch is predicted
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the plot as .svg or .html, or the points as .csv or .json; may be repeated
    #[arg(long, value_name = "FILE", value_parser = parse_output)]
    out: Vec<(Form, PathBuf)>,
    #[command(flatten)]
    force: Force,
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

impl Flags {
    fn request(&self) -> Result<Request, Error> {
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
                time_s: None,
            }),
            _ => return Err(RooflineError::IncompleteLaunch.into()),
        };
        Ok(Request {
            exports,
            only: self.only.iter().chain(self.launch.kernel.iter().filter(|_| launch.is_none())).cloned().collect(),
            launch,
            basis: self.basis.basis(),
            skip: self.skip.clone(),
            precisions: self.precision.clone(),
            levels: self.level.clone(),
        })
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let outputs: Vec<_> = self.out.iter().map(|(form, path)| (*form, self.force.at(path))).collect();
        let found = roofline(&self.request()?, &outputs)?;
        let remedy = "Profile a kernel that does floating-point work with `ncu --set roofline`, or loosen --precision and --level.";
        Ok(render(&found, &outputs).require(!found.points.is_empty(), Exit::Input, "there is nothing to draw", remedy))
    }
}

const MOST_ROWS: usize = 60;

fn render(found: &Roofline, outputs: &[(Form, Destination)]) -> Output {
    let headings = GROUP_HEADINGS.map(|it| {
        if ["kernel", "grid", "precision", "level", "limit"].contains(&it) { it.into() } else { format!(">{it}") }
    });
    let mut lines = match found.groups.len() {
        0 => vec!["No launch has both FLOPs and bytes to draw.".into()],
        _ => columns(headings.each_ref().map(String::as_str), found.groups.iter().take(MOST_ROWS).map(group_cells)),
    };
    let more = found.groups.len().saturating_sub(MOST_ROWS);
    lines.extend((more > 0).then(|| format!("... and {more} more rows, which --json and --out FILE.csv give")));
    lines.push(String::new());
    lines.extend(not_drawn_lines(found).into_iter().map(|line| format!("not drawn: {line}")));
    lines.extend(warning_lines(&found.warnings));
    if !found.points.is_empty() {
        lines.extend(outputs.iter().map(|(_, out)| format!("Wrote {}", out.path.display())));
        if outputs.is_empty() {
            lines.push("--out plot.svg draws it.".into());
        }
    }
    Output::new(lines, found)
}
