//! The flags of `instrument`, and those with which `run` counts.

use clap::Args;
use picojoule_lab::KernelFile;
use picojoule_lab::instrument::{Counting, Options, Request};
use picojoule_types::Arch;
use std::{ffi::OsString, path::PathBuf};

#[derive(Args)]
struct Tracing {
    /// Record the paths of these warps, numbered through the launch from 0
    #[arg(long, value_name = "WARP,...", value_delimiter = ',')]
    trace: Vec<u64>,
    /// The events that each trace has room for
    #[arg(long, value_name = "N", default_value_t = 4096, requires = "trace", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    trace_events: u32,
}

impl Tracing {
    fn options(&self, counts_warps: bool, counts_guards: bool) -> Options {
        let traced_warps = self.trace.iter().copied().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        Options { counts_warps, counts_guards, traced_warps, trace_events: self.trace_events, ..Options::default() }
    }
}

#[derive(Args)]
pub struct InstrumentArguments {
    /// PTX, a .cu file, or a program or library that holds PTX
    file: PathBuf,
    /// The PTX to write, or a folder if there are several modules. With --rebuild, the profile
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    force: super::Force,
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
    /// The largest block that you launch. Counters take registers, and this keeps such a block fitting
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1024))]
    max_threads: Option<u64>,
    /// Make a profile from these bytes of `picojoule_counts`. Give the flags that the module was instrumented with
    #[arg(long, value_name = "COUNTS")]
    pub rebuild: Option<PathBuf>,
    /// The architecture to compile for, or to choose a program's modules by
    #[arg(long)]
    arch: Option<Arch>,
    /// A flag for nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<OsString>,
}

impl InstrumentArguments {
    pub fn request(&self) -> Request {
        Request {
            file: KernelFile { path: self.file.clone(), arch: self.arch, nvcc_flags: self.nvcc_flag.clone() },
            options: Options {
                kernels: self.kernel.clone(),
                most_threads: self.max_threads,
                ..self.tracing.options(self.warps, self.guards)
            },
            out: self.force.at(&self.out),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Counting", mut_arg("trace", |trace| trace.requires("count")))]
pub struct CountArguments {
    /// Then run it with counters, and write a profile for `analyze` and `predict`
    #[arg(long)]
    count: bool,
    /// Where the profile goes
    #[arg(long, value_name = "FILE", default_value = "counts.json", requires = "count")]
    profile: PathBuf,
    #[command(flatten)]
    force: super::Force,
    /// Count neither warps nor guards, which costs least
    #[arg(long, requires = "count")]
    threads_only: bool,
    /// Also emulate the launch, and say in how many blocks the counts differ
    #[arg(long, requires = "count")]
    compare: bool,
    #[command(flatten)]
    tracing: Tracing,
}

impl CountArguments {
    pub fn counting(&self) -> Option<Counting> {
        let options = self.tracing.options(!self.threads_only, !self.threads_only);
        self.count.then(|| Counting { options, profile: self.force.at(&self.profile), compares: self.compare })
    }
}
