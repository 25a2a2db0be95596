//! `predict`.

use super::{Command, Context};
use crate::flags::{Basis, Force, Kernel};
use crate::output::{Output, banner, columns, warning_lines};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::kernel::{KernelFile, Override, parse_override, parse_sizes};
use picojoule_lab::predict::{Request, predict};
use picojoule_report::{part_cells, prediction_facts};
use picojoule_types::prediction::{Part, Prediction};
use picojoule_types::{Origin, with_prefix};
use std::path::PathBuf;

/// In seconds, which keeps fractions of a nanosecond out of the way and takes `1.25ms`.
fn parse_duration_s(text: &str) -> Result<f64, String> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("", 1.0)];
    let read = |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let seconds = units.into_iter().find_map(read).filter(|seconds| (1e-9..=1e7).contains(seconds));
    seconds.ok_or_else(|| "write a time above zero, such as 850us, 1.25ms or 2s".into())
}

/// Predict a launch's time, power and energy from its PTX
#[derive(Args)]
#[command(mut_arg("grid", |grid| grid.required(true)))]
#[command(group = clap::ArgGroup::new("basis").args(["table", "device"]).required(true).multiple(true))]
pub struct Flags {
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
    /// Say whether this or another kernel is cheaper, with the same arguments: its name, or its file
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["time", "profile", "assume"], help_heading = "Against another")]
    against: Option<PathBuf>,
    /// The other's blocks [default: the same]
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_sizes, requires = "against", help_heading = "Against another")]
    against_grid: Option<[u32; 3]>,
    /// The other's threads in a block [default: the same]
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_sizes, requires = "against", help_heading = "Against another")]
    against_block: Option<[u32; 3]>,
    /// Also write the prediction as a page
    #[arg(long, visible_alias = "out", value_name = "FILE.html")]
    html: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

impl Flags {
    fn other(&self, own: &Request) -> Option<Request> {
        let against = self.against.as_ref()?;
        let mut other = own.clone();
        other.launch.grid = self.against_grid.unwrap_or(own.launch.grid);
        other.launch.block = self.against_block.unwrap_or(own.launch.block);
        // No kernel's name has a dot or a slash.
        if against.is_file() || against.to_string_lossy().contains(['.', '/']) {
            other.file = KernelFile { path: against.clone(), ..other.file };
        } else {
            other.kernel = Some(against.to_string_lossy().into_owned());
            other.file = other.file.with_kernel(other.kernel.as_deref());
        }
        Some(other)
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let request = Request {
            file: self.kernel.file(),
            kernel: self.kernel.flags.kernel.clone(),
            launch: self.kernel.flags.launch(),
            overrides: self.assume.iter().copied().collect(),
            basis: self.basis.basis(),
            time_s: self.time,
        };
        let page = self.html.as_ref().map(|path| self.force.at(path));
        Ok(prediction(&predict(&request, self.other(&request).as_ref(), self.profile.as_deref(), page.as_ref())?))
    }
}

const MOST_ROWS: usize = 8;

fn parts(name: &str, parts: &[Part]) -> Vec<String> {
    let mut lines = vec![String::new()];
    lines.extend(columns(
        [name, ">warp instructions", ">time", ">energy"],
        parts.iter().take(MOST_ROWS).map(part_cells),
    ));
    lines.extend((parts.len() > MOST_ROWS).then(|| format!("and {} smaller", parts.len() - MOST_ROWS)));
    lines
}

fn prediction(prediction: &Prediction) -> Output {
    let mut lines = vec![format!("Prediction for {}", prediction.kernel)];
    lines.extend(
        prediction.origin.filter(|origin| *origin == Origin::Simulated).map(|origin| banner(origin).to_owned()),
    );
    lines.extend(prediction_facts(prediction).into_iter().map(|(name, value)| format!("{name:11} {value}")));
    let busy = prediction.utilisation.iter().take(4).map(|it| format!("{} {:.0} %", it.resource, 100.0 * it.share));
    lines.push(format!("{:11} {}", "Busiest", busy.collect::<Vec<_>>().join(", ")));
    if !prediction.terms.is_empty() {
        let terms = prediction.terms.iter().map(|it| format!("{} {}", it.name, with_prefix(it.energy_j, "J")));
        lines.push(format!("{:11} {}", "Spent on", terms.collect::<Vec<_>>().join(", ")));
    }
    lines.extend(parts("class", &prediction.by_class));
    if !prediction.by_level.is_empty() {
        let levels = prediction.by_level.iter().map(|it| {
            [
                it.level.to_string(),
                with_prefix(it.bytes, "B"),
                it.energy_j.map_or("-".into(), |joules| with_prefix(joules, "J")),
            ]
        });
        lines.push(String::new());
        lines.extend(columns(["level", ">bytes", ">energy"], levels));
    }
    lines.extend(parts("loop", &prediction.by_loop));
    lines.extend(parts("line", &prediction.by_line));
    if !prediction.uncovered.is_empty() {
        let rows = prediction.uncovered.iter().take(MOST_ROWS).map(|it| {
            [it.opcode.clone(), format!("{:.2} %", 100.0 * it.share), it.row.clone().unwrap_or("a guess".into())]
        });
        lines.push(String::new());
        lines.extend(columns(["without a row", ">share", "priced as"], rows));
    }
    lines.push(String::new());
    lines.extend(prediction.assumptions.iter().map(|text| format!("assumed: {text}")));
    lines.extend(warning_lines(&prediction.warnings));
    Output::new(lines, prediction)
}
