//! Benchmarks loaded on a GPU, and their launches.

use crate::{SweepError, buffers::Buffers, trial::try_twice};
use picojoule_gpu::{GpuError, Launcher};
use picojoule_microbench::{Build, add_variants};
use picojoule_types::details::{Details, Stamp, TrialOutcome};
use picojoule_types::{Axis, Benchmark, Device, Launch, ModuleId, Role, Verdict, WARP_SIZE};
use std::collections::HashMap;

/// The kernels are compiled for blocks of up to this many warps.
const MOST_WARPS: u32 = 32;
const MOST_TRIPS: u32 = i32::MAX as u32;
/// A pilot launch is grown until its start-up no longer matters.
const PILOT_S: f64 = 0.001;
const PILOT_DEADLINE_S: f64 = 10.0;

/// Blocks go to SMs one each, so `blocks` is the SMs that issue and `warps` sets their rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The size of the grid.
    pub blocks: u32,
    /// In each block.
    pub warps: u32,
}

impl Shape {
    /// Every SM, with as many warps as a block holds.
    pub fn full(device: &Device) -> Self {
        Self { blocks: device.sm_count, warps: (device.max_threads_per_block / WARP_SIZE).clamp(1, MOST_WARPS) }
    }
}

/// How much is done to each loop as it is loaded.
#[derive(Clone, Copy)]
pub enum Loading<'a> {
    /// Each loop is launched once, and then gains a variant for each of these axes.
    Tried(&'a [Axis]),
    /// Nothing is launched.
    Untried,
}

/// Benchmarks with their modules and buffers on a GPU, ready to launch.
pub struct Kernels {
    /// All that were built, also those that were rejected and are not loaded.
    pub benchmarks: Vec<Benchmark>,
    /// How their first launches went.
    pub(crate) trials: Details,
    /// By kernel.
    modules: HashMap<String, ModuleId>,
    buffers: Buffers,
}

/// A loop that hangs or faults twice is rejected. One that computes what the interpreter does not is only marked.
fn try_out(
    launcher: &mut dyn Launcher,
    benchmark: &mut Benchmark,
    module: ModuleId,
    trials: &mut Details,
) -> Result<(), GpuError> {
    let tried = try_twice(launcher, benchmark, module)?;
    benchmark.trouble = Some(tried.outcome).filter(|outcome| *outcome >= TrialOutcome::Differs);
    if tried.outcome > TrialOutcome::Differs {
        benchmark.verdict = Verdict::Rejected { reason: format!("a short launch failed twice: {}", tried.detail) };
    }
    tried.note_in(trials, benchmark);
    Ok(())
}

impl Kernels {
    /// A row that the driver's JIT refuses is rejected, and the others go on.
    pub fn load(launcher: &mut dyn Launcher, build: Build, loading: Loading, seed: u64) -> Result<Self, SweepError> {
        let Build { mut benchmarks, modules: built } = build;
        let mut modules = HashMap::new();
        let mut trials = Details::default();
        for each in built {
            let mut own: Vec<&mut Benchmark> =
                benchmarks.iter_mut().filter(|b| each.benchmarks.contains(&b.id)).collect();
            match (launcher.load(&each.module), &mut own[..]) {
                (Err(error @ GpuError::Load { .. }), [row]) if each.module.cubin.is_none() && row.role == Role::Row => {
                    row.verdict = Verdict::Rejected { reason: error.to_string().replace('\n', ": ") };
                }
                (loaded, own) => {
                    let module = loaded?;
                    for benchmark in own {
                        modules.insert(benchmark.kernel.clone(), module);
                        if matches!(loading, Loading::Tried(_)) && launcher.has_contents() && benchmark.is_measured() {
                            try_out(launcher, benchmark, module, &mut trials)?;
                        }
                    }
                }
            }
        }
        if let Loading::Tried(axes) = loading {
            add_variants(&mut benchmarks, axes);
        }
        let buffers = Buffers::allocate(launcher, &mut benchmarks, seed)?;
        Ok(Self { benchmarks, trials, modules, buffers })
    }

    /// The first benchmark that `wanted` accepts, which must be measurable.
    pub fn require(&self, name: &str, wanted: impl Fn(&Benchmark) -> bool) -> Result<&Benchmark, SweepError> {
        let missing = |reason: &str| SweepError::MissingKernel { id: name.into(), reason: reason.into() };
        let benchmark = self.benchmarks.iter().find(|each| wanted(each)).ok_or_else(|| missing("it was not built"))?;
        benchmark.verdict.reason().map_or(Ok(benchmark), |reason| Err(missing(reason)))
    }

    /// The kernel whose warps sleep.
    pub fn floor(&self) -> Result<&Benchmark, SweepError> {
        self.require("floor", |each| each.role == Role::Floor)
    }

    /// The row that is revisited throughout a sweep.
    pub fn reference(&self) -> Result<&Benchmark, SweepError> {
        self.require("reference", |each| each.role == Role::Reference)
    }

    pub(crate) fn module(&self, benchmark: &Benchmark) -> Option<ModuleId> {
        self.modules.get(&benchmark.kernel).copied()
    }

    /// Of the last launch, which had this shape.
    pub(crate) fn stamps(&self, launcher: &mut dyn Launcher, shape: Shape) -> Result<Vec<Stamp>, GpuError> {
        launcher.stamps(self.buffers.results, shape.blocks)
    }

    /// Describes a launch of `benchmark` in which each thread makes `trips` trips of the loop.
    pub fn launch(&self, benchmark: &Benchmark, shape: Shape, trips: u32) -> Result<Launch, SweepError> {
        let not_loaded = || SweepError::MissingKernel { id: benchmark.id.clone(), reason: "it is not loaded".into() };
        Ok(Launch {
            module: self.module(benchmark).ok_or_else(not_loaded)?,
            kernel: benchmark.kernel.clone(),
            grid: [shape.blocks, 1, 1],
            block: [shape.warps * WARP_SIZE, 1, 1],
            shared_bytes: 0,
            args: self.buffers.arguments(benchmark, trips).ok_or_else(not_loaded)?,
        })
    }

    /// Seconds per trip of the loop, from a few short launches. `note` is told the trips and the seconds of each.
    pub fn pilot(
        &self,
        launcher: &mut dyn Launcher,
        benchmark: &Benchmark,
        shape: Shape,
        mut note: impl FnMut(u32, f64),
    ) -> Result<f64, SweepError> {
        let mut trips: u32 = 4;
        loop {
            // The first of the two pays for loading the kernel and for cold caches.
            let ends_s = launcher.run(&self.launch(benchmark, shape, trips)?, 2, PILOT_DEADLINE_S)?;
            let launch_s = if let [first, second] = ends_s[..] { (second - first).max(1e-6) } else { PILOT_S };
            if let Some(&first_s) = ends_s.first() {
                note(trips, first_s);
            }
            note(trips, launch_s);
            if launch_s >= PILOT_S || trips >= MOST_TRIPS {
                return Ok(launch_s / f64::from(trips));
            }
            let growth = (1.5 * PILOT_S / launch_s).min(200.0);
            trips = (f64::from(trips) * growth).ceil().min(MOST_TRIPS.into()) as u32;
        }
    }
}
