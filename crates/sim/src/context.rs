//! What one process has on the simulated GPU: modules, memory, and what each of its launches will take.

use crate::costs::HiddenCosts;
use crate::demand::{Demand, Repeating};
use crate::memory::Memory;
use crate::tally::Call;
use crate::workload::Workload;
use crate::{Fault, Parameters, SimulatedLaunch};
use picojoule_ptx::{Function, Module, parse};
use std::collections::{HashMap, HashSet};

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
const MAX_BLOCKS: u64 = (1 << 31) - 1;

/// The launches of one loop on the same buffers.
pub struct Series {
    pub kernel: Repeating,
    pub seen: Vec<Workload>,
}

pub struct Context {
    pub memory: Memory,
    modules: Vec<Module>,
    /// Each distinct launch so far.
    workloads: HashMap<SimulatedLaunch, Workload>,
    series: HashMap<SimulatedLaunch, Series>,
    within_bounds: HashSet<SimulatedLaunch>,
}

impl Context {
    pub fn new(parameters: &Parameters) -> Self {
        Self {
            memory: Memory::new(parameters.gpu.memory_bytes()),
            modules: Vec::new(),
            workloads: HashMap::new(),
            series: HashMap::new(),
            within_bounds: HashSet::new(),
        }
    }

    /// Returns the module's number.
    pub fn load(&mut self, ptx: &str) -> Result<usize, Fault> {
        let module = parse(ptx);
        if let Some(diagnostic) = module.diagnostics.first() {
            return Err(Fault::InvalidPtx(diagnostic.to_string()));
        }
        self.modules.push(module);
        Ok(self.modules.len() - 1)
    }

    pub fn module(&self, module: usize) -> Option<&Module> {
        self.modules.get(module)
    }

    pub fn kernel(&self, module: usize, name: &str) -> Result<&Function, Fault> {
        self.module(module).and_then(|module| module.kernel(name)).ok_or(Fault::NoSuchKernel)
    }

    /// `None` unless the launch is of a loop that has been planned.
    pub fn series_of(&self, launch: &SimulatedLaunch) -> Option<&Series> {
        self.series.get(&launch.series())
    }

    pub fn workload(&mut self, launch: &SimulatedLaunch, hidden: &HiddenCosts) -> Result<Workload, Fault> {
        if let Some(&known) = self.workloads.get(launch) {
            return Ok(known);
        }
        let workload = self.plan(launch, hidden)?;
        self.workloads.insert(launch.clone(), workload);
        Ok(workload)
    }

    pub fn check_loop_bounds(&mut self, launch: &SimulatedLaunch, parameters: &Parameters) -> Result<(), Fault> {
        let first_trip = launch.of_one_trip();
        if self.series_of(launch).is_some() && !self.within_bounds.contains(&first_trip) {
            self.call(&first_trip, parameters)?.check_bounds(launch.grid, launch.block)?;
            self.within_bounds.insert(first_trip);
        }
        Ok(())
    }

    fn call<'a>(&'a self, launch: &'a SimulatedLaunch, parameters: &'a Parameters) -> Result<Call<'a>, Fault> {
        Ok(Call {
            module: self.module(launch.module).ok_or(Fault::NoSuchKernel)?,
            kernel: self.kernel(launch.module, &launch.kernel)?,
            arguments: &launch.arguments,
            memory: &self.memory,
            parameters,
        })
    }

    fn plan(&mut self, launch: &SimulatedLaunch, hidden: &HiddenCosts) -> Result<Workload, Fault> {
        check_shape(launch, self.kernel(launch.module, &launch.kernel)?)?;
        // In a larger grid than a loop's, one warp does not stand for all.
        let may_be_loop = launch.blocks() <= hidden.parameters.gpu.sm_count.into();
        if may_be_loop && let Some(series) = self.find_or_start_series(launch, hidden)? {
            let warp = series.kernel.demand(launch.trips());
            let workload = Workload::new(&warp, launch, hidden);
            series.seen.push(workload);
            return Ok(workload);
        }
        let call = self.call(launch, hidden.parameters)?;
        call.check_bounds(launch.grid, launch.block)?;
        let warp = Demand::of(&call.tally(launch.grid, launch.block)?, hidden)?;
        Ok(Workload::new(&warp, launch, hidden))
    }

    /// `None` if the kernel is no loop.
    fn find_or_start_series(
        &mut self,
        launch: &SimulatedLaunch,
        hidden: &HiddenCosts,
    ) -> Result<Option<&mut Series>, Fault> {
        let key = launch.series();
        if !self.series.contains_key(&key)
            && let Some(kernel) = Repeating::of(&self.call(launch, hidden.parameters)?, hidden)?
        {
            self.series.insert(key.clone(), Series { kernel, seen: Vec::new() });
        }
        Ok(self.series.get_mut(&key))
    }
}

fn check_shape(launch: &SimulatedLaunch, kernel: &Function) -> Result<(), Fault> {
    let most_threads = kernel.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS_PER_BLOCK.into());
    let is_block_valid = (1..=most_threads).contains(&launch.threads_per_block());
    let is_grid_valid = (1..=MAX_BLOCKS).contains(&launch.blocks());
    if is_block_valid && is_grid_valid { Ok(()) } else { Err(Fault::InvalidShape) }
}
