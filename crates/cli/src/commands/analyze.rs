//! `analyze`.

use super::{Command, Context};
use crate::flags::{Force, Kernel};
use crate::output::{Output, columns};
use crate::remedy::Exit;
use crate::terminal::say;
use crate::text::analysis::{detail, grouped};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::kernel::{Analysis, AnalysisFiles, Override, Subject, analyze, parse_override};
use picojoule_types::analysis::{Count, KernelAnalysis};
use std::path::PathBuf;

const MOST_COMPLAINTS: usize = 20;

/// Count a kernel's instructions, and what a launch of it executes
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    kernel: Kernel,
    /// Say what a line of the PTX does where that depends on data: the share of threads that branch, or a loop's trips
    #[arg(long, value_name = "LINE=25%|LINE=TRIPS", value_parser = parse_override, requires = "grid")]
    assume: Vec<(u32, Override)>,
    /// A profile from `run --count`, whose counts replace the assumptions
    #[arg(long, value_name = "FILE", requires = "grid", conflicts_with = "assume")]
    profile: Option<PathBuf>,
    /// Draw the kernel's control flow
    #[arg(long, value_name = "FILE.svg")]
    graph: Option<PathBuf>,
    /// Save the PTX that the line numbers refer to
    #[arg(long, value_name = "FILE")]
    save_ptx: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Add the launch's features to this table, for `model`
    #[arg(long, value_name = "CSV", requires = "grid")]
    features: Option<PathBuf>,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let subject = Subject {
            file: self.kernel.file(),
            kernel: self.kernel.flags.kernel.clone(),
            launch: self.kernel.flags.grid.map(|_| self.kernel.flags.launch()),
            overrides: self.assume.iter().copied().collect(),
        };
        let files = AnalysisFiles {
            counts: self.profile.clone(),
            graph: self.graph.as_ref().map(|path| self.force.at(path)),
            save_ptx: self.save_ptx.as_ref().map(|path| self.force.at(path)),
            features: self.features.clone(),
        };
        let report = analyze(&subject, &files)?;
        for complaint in complaints(&report) {
            say(&complaint);
        }
        let remedy = "Give a file with an `.entry`, or with a __global__ function.";
        Ok(analysis(&report).require(!report.kernels.is_empty(), Exit::Input, "there is nothing to analyse", remedy))
    }
}

fn complaints(report: &Analysis) -> impl Iterator<Item = String> {
    let listed = report.diagnostics.iter().take(MOST_COMPLAINTS);
    let more = report
        .diagnostics
        .len()
        .checked_sub(MOST_COMPLAINTS + 1)
        .map(|more| format!("warning: and {} more, which --json lists", more + 1));
    listed
        .map(|each| format!("warning: {}: line {}, column {}: {}", each.file, each.line, each.column, each.message))
        .chain(more)
}

fn analysis(report: &Analysis) -> Output {
    let row = |kernel: &KernelAnalysis| {
        let instructions = Count(kernel.static_counts.values().map(|count| count.0).sum());
        let registers = kernel.resources.as_ref().map(|each| Count(each.registers.into()));
        [grouped(Some(instructions)), kernel.loops.len().to_string(), grouped(registers), kernel.name.clone()]
    };
    let lines = match &report.kernels[..] {
        [] => vec!["It has no kernel.".into()],
        [kernel] => detail(kernel),
        all => [
            columns([">instructions", ">loops", ">registers", "kernel"], all.iter().map(row)),
            vec!["\nName one with --kernel for its details.".into()],
        ]
        .concat(),
    };
    Output::new(lines, report)
}
