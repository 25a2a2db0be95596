//! `instrument`.

use super::{Command, Context};
use crate::flags::{Force, Tracing};
use crate::output::{Output, columns, warning_lines};
use crate::text::counts::{cut, profile_lines};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::kernel::{CounterOptions, Instrumentation, KernelFile, instrument, rebuild};
use picojoule_types::Arch;
use std::{ffi::OsString, path::PathBuf};

/// Put counters into PTX, to count what depends on data
#[derive(Args)]
pub struct Flags {
    /// PTX, a .cu file, or a program or library that holds PTX
    file: PathBuf,
    /// The PTX to write, or a folder if there are several modules. With --rebuild, the profile
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    force: Force,
    /// Only this kernel and what it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Count warps as well as threads
    #[arg(long)]
    warps: bool,
    /// Count the threads for which each predicated instruction's guard holds
    #[arg(long)]
    guards: bool,
    #[command(flatten)]
    tracing: Tracing,
    /// The largest block that you launch. Counters take registers, and this leaves enough for such a block
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1024))]
    max_threads: Option<u64>,
    /// Make a profile from these bytes of `picojoule_counts`. Give the flags that the module was instrumented with
    #[arg(long, value_name = "COUNTS")]
    rebuild: Option<PathBuf>,
    /// The architecture to compile for, or to choose a program's modules by
    #[arg(long)]
    arch: Option<Arch>,
    /// A flag for nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<OsString>,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let file = KernelFile {
            path: self.file.clone(),
            arch: self.arch,
            nvcc_flags: self.nvcc_flag.clone(),
            ..KernelFile::default()
        };
        let options = CounterOptions {
            kernels: self.kernel.clone(),
            most_threads: self.max_threads,
            ..self.tracing.options(self.warps, self.guards)
        };
        let out = self.force.at(&self.out);
        let Some(counters) = &self.rebuild else { return Ok(instrumented(&instrument(&file, &options, &out)?)) };
        let profile = rebuild(&file, &options, counters, &out)?;
        Ok(Output::new(profile_lines(&profile, &self.out), profile))
    }
}

fn instrumented(report: &Instrumentation) -> Output {
    let all = || report.kernels.iter().chain(&report.functions);
    let rows = all().map(|it| {
        let [blocks, edges, threads, warps, guards] =
            [it.blocks, it.edges, it.thread_counters, it.warp_counters, it.guard_counters].map(|it| it.to_string());
        [blocks, edges, threads, warps, guards, it.name.clone()]
    });
    let mut lines = cut(columns([">blocks", ">edges", ">thread counters", ">warp", ">guard", "function"], rows));
    let (counters, blocks) = all().fold((0, 0), |sums, it| (sums.0 + it.counters, sums.1 + it.blocks));
    lines.push(format!("\n{counters} counters for {blocks} blocks."));
    lines.extend(cut(report
        .left_alone
        .iter()
        .map(|it| format!("`{}` is left alone, because {}.", it.name, it.reason))
        .collect()));
    lines.extend(warning_lines(&report.warnings));
    lines.extend(
        report
            .modules
            .iter()
            .map(|it| format!("Wrote {}, whose picojoule_counts has {} bytes.", it.file.display(), it.bytes)),
    );
    Output::new(lines, report).answer_is_no(!report.left_alone.is_empty())
}
