//! The flags that name a kernel, its launch, and the GPU to predict it for.

use clap::Args;
use picojoule_lab::kernel::{ArgumentSpec, Constant, CounterOptions, KernelFile, LaunchSpec, parse_sizes};
use picojoule_lab::predict;
use picojoule_types::Arch;
use std::collections::BTreeSet;
use std::{ffi::OsString, path::PathBuf};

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
    /// The kernel, if the file has several, or a template's instance such as 'fill<4>'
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
    /// One per parameter or structure's member, in order: i32:-5, u64:9, f32:2.5, bytes:HEX, or buf:TYPE:COUNT[=random|VALUE|@FILE]
    #[arg(long, value_name = "TYPE:VALUE", requires = "grid", help_heading = "The launch")]
    arg: Vec<ArgumentSpec>,
    /// A value for a __constant__ variable, such as scale=f32:2.5 or filter=buf:f32:9=@FILE; may be repeated
    #[arg(long, value_name = "NAME=TYPE:VALUE", help_heading = "The launch")]
    constant: Vec<Constant>,
}

impl Kernel {
    pub fn file(&self) -> KernelFile {
        self.flags.file(self.file.clone())
    }
}

impl KernelFlags {
    pub fn file(&self, path: PathBuf) -> KernelFile {
        let file = KernelFile { path, arch: self.arch, nvcc_flags: self.nvcc_flag.clone(), ..KernelFile::default() };
        KernelFile { constants: self.constant.clone(), ..file }.with_kernel(self.kernel.as_deref())
    }

    pub fn launch(&self) -> LaunchSpec {
        let [grid, block] = [self.grid, self.block].map(|sizes| sizes.unwrap_or([1; 3]));
        LaunchSpec { grid, block, shared_bytes: self.shared.unwrap_or(0), arguments: self.arg.clone() }
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Basis {
    #[arg(long, value_name = "TABLE", help = format!("The costs and the GPU's constants: a run folder, its table, or {}", picojoule_lab::shipped_tables().join(", ")))]
    table: Option<PathBuf>,
    #[arg(long, value_name = "NAME|FILE", help = format!("A profile for the constants: a file, or {}", predict::DeviceProfile::names().join(", ")))]
    device: Option<String>,
    /// The clock that the launch runs at, in place of the profile's or the table's. `predict` also takes `best`, for least energy
    #[arg(long, value_name = "MHZ|best", value_parser = parse_clock)]
    clock: Option<predict::Clock>,
    /// A power limit in place of the card's. The clock and the voltage fall to meet it
    #[arg(long, value_name = "WATTS", requires = "table", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    power_limit: Option<u32>,
    /// The launch is timed in a short burst, on a card whose profile says that it starts at a lower clock
    #[arg(long, conflicts_with_all = ["table", "clock"])]
    cold_start: bool,
    /// Estimate the instructions and registers, instead of waiting for ptxas
    #[arg(long)]
    no_ptxas: bool,
}

fn parse_clock(text: &str) -> Result<predict::Clock, String> {
    match text.parse::<u32>() {
        Ok(mhz @ 50..=10_000) => Ok(predict::Clock::Mhz(mhz.into())),
        _ if text == "best" => Ok(predict::Clock::Best),
        _ => Err("write whole MHz from 50 to 10000, or `best`".into()),
    }
}

impl Basis {
    pub fn basis(&self) -> predict::Basis {
        predict::Basis {
            table: self.table.clone(),
            device: self.device.clone(),
            clock: self.clock,
            power_limit_w: self.power_limit.map(f64::from),
            starts_cold: self.cold_start,
            skips_ptxas: self.no_ptxas,
        }
    }
}

#[derive(Args)]
pub struct Tracing {
    /// Record the paths of these warps, numbered through the launch from 0
    #[arg(long, value_name = "WARP,...", value_delimiter = ',')]
    trace: Vec<u64>,
    /// The events that each trace has room for
    #[arg(long, value_name = "N", default_value_t = 4096, requires = "trace", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    trace_events: u32,
}

impl Tracing {
    pub fn options(&self, counts_warps: bool, counts_guards: bool) -> CounterOptions {
        let traced_warps = self.trace.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        CounterOptions {
            counts_warps,
            counts_guards,
            traced_warps,
            trace_events: self.trace_events,
            ..CounterOptions::default()
        }
    }
}
