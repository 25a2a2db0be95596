//! The flags of `analyze` and `run`.

use super::{RigArguments, parse_time};
use clap::Args;
use picojoule_lab::{
    ArgumentSpec, Error, KernelFile, LaunchSpec, Override, RigSpec, analyze, parse_override, parse_sizes, run,
};
use picojoule_types::Arch;
use std::{ffi::OsString, path::PathBuf, time::Duration};

#[derive(Args)]
pub struct Kernel {
    /// PTX, a .cu file, or a program or library that holds PTX. `run` also takes a cubin
    file: PathBuf,
    #[command(flatten)]
    pub flags: KernelFlags,
}

#[derive(Args)]
pub struct KernelFlags {
    /// The architecture to compile and assemble for [default: the file's own]
    #[arg(long)]
    arch: Option<Arch>,
    /// A flag for nvcc, such as -DTILE=16; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<OsString>,
    /// The kernel, if the file has several
    #[arg(long, value_name = "NAME", help_heading = "The launch")]
    pub kernel: Option<String>,
    /// Blocks
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_sizes, requires = "block", help_heading = "The launch")]
    pub grid: Option<[u32; 3]>,
    /// Threads in a block
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_sizes, requires = "grid", help_heading = "The launch")]
    block: Option<[u32; 3]>,
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES", requires = "grid", help_heading = "The launch")]
    shared: Option<u32>,
    /// One per parameter, in order: i32:-5, u64:9, f32:2.5, bytes:HEX, or buf:TYPE:COUNT[=random|VALUE|@FILE]
    #[arg(long, value_name = "TYPE:VALUE", requires = "grid", help_heading = "The launch")]
    arg: Vec<ArgumentSpec>,
}

impl Kernel {
    pub fn file(&self) -> KernelFile {
        self.flags.file(self.file.clone())
    }
}

impl KernelFlags {
    pub fn file(&self, path: PathBuf) -> KernelFile {
        KernelFile { path, arch: self.arch, nvcc_flags: self.nvcc_flag.clone() }
    }

    pub fn launch(&self) -> LaunchSpec {
        let [grid, block] = [self.grid, self.block].map(|sizes| sizes.unwrap_or([1; 3]));
        LaunchSpec { grid, block, shared_bytes: self.shared.unwrap_or(0), arguments: self.arg.clone() }
    }
}

#[derive(Args)]
pub struct AnalyzeArguments {
    #[command(flatten)]
    kernel: Kernel,
    /// For a line of the PTX that depends on data: the share of threads that branch, or its loop's trips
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
    force: super::Force,
    /// Add the launch's features to this table, for `model`
    #[arg(long, value_name = "CSV", requires = "grid")]
    features: Option<PathBuf>,
}

impl AnalyzeArguments {
    pub fn request(&self) -> analyze::Request {
        analyze::Request {
            file: self.kernel.file(),
            kernel: self.kernel.flags.kernel.clone(),
            launch: self.kernel.flags.grid.map(|_| self.kernel.flags.launch()),
            overrides: self.assume.iter().copied().collect(),
            profile: self.profile.clone(),
            graph: self.graph.as_ref().map(|path| self.force.at(path)),
            save_ptx: self.save_ptx.as_ref().map(|path| self.force.at(path)),
            features: self.features.clone(),
        }
    }
}

#[derive(Args)]
#[command(mut_arg("grid", |grid| grid.required(true)))]
pub struct RunArguments {
    #[command(flatten)]
    kernel: Kernel,
    /// Run on the interpreter, with every access checked. Needs no GPU
    #[arg(long, conflicts_with_all = ["rig", "gpu", "energy", "timeout"])]
    emulate: bool,
    /// Give up emulating after this many warp instructions
    #[arg(long, value_name = "N", default_value_t = 20_000_000, requires = "emulate")]
    max_steps: u64,
    #[command(flatten)]
    rig: RigArguments,
    /// Then repeat the launch for some seconds, and measure its energy
    #[arg(long)]
    energy: bool,
    /// Give up on a launch that takes longer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_time)]
    timeout: Duration,
    /// Seeds the buffers that are random
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Save each buffer's raw bytes in this folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    counting: super::instrument::CountArguments,
}

impl RunArguments {
    pub fn request(&self) -> Result<run::Request, Error> {
        let place = if self.emulate {
            run::Where::Emulator { most_steps: self.max_steps }
        } else {
            let rig = Box::new(RigSpec::load(self.rig.rig.as_deref(), self.rig.gpu.clone())?);
            run::Where::Gpu { rig, deadline_s: self.timeout.as_secs_f64().max(0.001), with_energy: self.energy }
        };
        let Self { kernel, seed, out, .. } = self;
        Ok(run::Request {
            file: kernel.file(),
            kernel: kernel.flags.kernel.clone(),
            launch: kernel.flags.launch(),
            seed: *seed,
            place,
            out: out.clone(),
            counting: self.counting.counting(),
        })
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("rows").required(true))]
pub struct CoverageArguments {
    /// PTX, .cu files, or programs and libraries that hold PTX
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Against what the catalogue can measure on this architecture, such as sm_90a
    #[arg(long, group = "rows")]
    pub arch: Option<Arch>,
    /// Against what a sweep has measured: a run folder or its table
    #[arg(long, group = "rows", value_name = "TABLE")]
    pub table: Option<PathBuf>,
}

impl CoverageArguments {
    pub fn files(&self) -> Vec<KernelFile> {
        self.files
            .iter()
            .map(|path| KernelFile { path: path.clone(), arch: self.arch, nvcc_flags: Vec::new() })
            .collect()
    }
}
