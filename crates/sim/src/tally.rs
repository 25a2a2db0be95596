//! What the interpreter counts for a launch, instruction by instruction.

use crate::costs::{Request, Usage, WAVEFRONT_BYTES};
use crate::memory::{Allocation, Memory};
use crate::uniform::Varying;
use crate::{Fault, Parameters};
use picojoule_ptx::{
    Access, Argument, Contents, Counts, Function, Instruction, KernelLaunch, Module, Operand, Traffic, Variable, count,
};
use picojoule_types::{MemoryLevel, WARP_SIZE};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

const SECTOR_BYTES: f64 = 32.0;
const SECTORS_PER_LINE: f64 = 4.0;

/// A kernel and its arguments.
pub struct Call<'a> {
    pub module: &'a Module,
    pub kernel: &'a Function,
    pub arguments: &'a [u64],
    pub memory: &'a Memory,
    pub parameters: &'a Parameters,
}

/// One instruction of the text, and how a launch runs it.
pub struct Executed<'a> {
    pub instruction: &'a Instruction,
    /// By the average warp.
    pub times: f64,
    pub usage: Usage,
}

/// What one thread reads or writes. `None` for an instruction that is no access.
fn thread_bytes(instruction: &Instruction) -> Option<f64> {
    match (instruction.stem(), instruction.operands.get(2)) {
        ("cp", Some(Operand::Integer(bytes))) => Some(*bytes as f64),
        ("wmma", _) if !instruction.has_modifier("mma") => Some(8.0 * instruction.access_bytes()? as f64),
        ("ldmatrix" | "stmatrix", _) => Some(4.0 * matrices(instruction)?),
        ("ld" | "st" | "atom" | "red", _) if !instruction.has_modifier("param") => {
            Some(instruction.access_bytes()? as f64)
        }
        _ => None,
    }
}

/// The number in a modifier such as `.x4`.
fn matrices(instruction: &Instruction) -> Option<f64> {
    instruction.modifiers().find_map(|word| word.strip_prefix('x')?.parse().ok())
}

/// What so many sectors or wavefronts of all its requests come to for one.
fn bytes_per_request(access: &Access, units: u128) -> f64 {
    let unit_bytes = if access.traffic == Traffic::Shared { WAVEFRONT_BYTES } else { SECTOR_BYTES };
    unit_bytes * units as f64 / access.requests.max(1) as f64
}

/// See [`Request::loneness`]. A request's first sector says nothing, as the next request may fill its line.
fn loneness(access: &Access) -> f64 {
    let further_sectors = access.cost.saturating_sub(access.requests).max(1) as f64;
    let further_lines = access.lines.unwrap_or(0).saturating_sub(access.requests) as f64;
    ((SECTORS_PER_LINE * further_lines / further_sectors - 1.0) / (SECTORS_PER_LINE - 1.0)).clamp(0.0, 1.0)
}

fn is_load(instruction: &Instruction) -> bool {
    matches!(instruction.stem(), "ld" | "cp" | "ldmatrix") || instruction.has_modifier("load")
}

fn may_use_l1(instruction: &Instruction) -> bool {
    let bypasses_l1 = ["cg", "volatile", "relaxed", "bulk"].iter().any(|word| instruction.has_modifier(word));
    is_load(instruction) && !bypasses_l1
}

/// The accesses whose addresses the interpreter knew, and did not have to assume.
fn known_accesses<'a, 'b>(counts: &'b Counts<'a>) -> impl Iterator<Item = &'b Access<'a>> {
    let assumed: HashSet<_> = counts.assumptions.iter().map(|each| ptr::from_ref(each.instruction)).collect();
    counts.accesses.iter().filter(move |access| !assumed.contains(&ptr::from_ref(access.instruction)))
}

fn volume(sizes: [u32; 3]) -> f64 {
    sizes.map(f64::from).iter().product()
}

impl<'a> Call<'a> {
    /// What the arguments from `first` on point to.
    fn buffers_from(&self, first: usize) -> impl Iterator<Item = Allocation> {
        self.arguments.iter().skip(first).filter_map(|&value| self.memory.rest_from(value))
    }

    fn argument(&self, value: u64, parameter: &Variable) -> Argument {
        if let Some(buffer) = self.memory.rest_from(value) {
            return Argument::Buffer { bytes: buffer.bytes, contents: Contents::Unknown };
        }
        let mut bytes = value.to_le_bytes().to_vec();
        bytes.resize(parameter.size_bytes.unwrap_or(8) as usize, 0);
        Argument::Scalar(bytes)
    }

    fn count(&self, grid: [u32; 3], block: [u32; 3]) -> Result<Counts<'a>, Fault> {
        let pairs = self.arguments.iter().zip(&self.kernel.parameters);
        let arguments = pairs.map(|(&value, parameter)| self.argument(value, parameter)).collect();
        let launch = KernelLaunch { grid, block, shared_bytes: 0, arguments };
        count(self.module, self.kernel, &launch, &BTreeMap::new()).map_err(|error| Fault::InvalidPtx(error.to_string()))
    }

    /// Whether a global access can belong to no argument and no variable.
    fn is_astray(&self, access: &Access) -> bool {
        access.traffic != Traffic::Shared && access.argument.is_none() && self.module.variables.is_empty()
    }

    /// Faults if the launch reaches outside its buffers.
    pub fn check_bounds(&self, grid: [u32; 3], block: [u32; 3]) -> Result<(), Fault> {
        let counts = self.count(grid, block)?;
        let overruns = counts.footprints.iter().any(|each| each.overrun_line.is_some());
        let strays = known_accesses(&counts).any(|access| self.is_astray(access));
        if overruns || strays { Err(Fault::IllegalAddress) } else { Ok(()) }
    }

    /// A global access is served by the smallest level that holds its whole buffer and that it may use.
    fn level(&self, instruction: &Instruction, buffer_bytes: u64) -> MemoryLevel {
        let gpu = &self.parameters.gpu;
        if instruction.has_modifier("shared") && !instruction.has_modifier("global") {
            MemoryLevel::Shared
        } else if instruction.has_modifier("const") {
            MemoryLevel::Constant
        } else if instruction.has_modifier("local") {
            let writes_through = self.parameters.costs.local_stores_reach_l2 && !is_load(instruction);
            if writes_through { MemoryLevel::L2 } else { MemoryLevel::Local }
        } else if may_use_l1(instruction) && buffer_bytes <= gpu.l1_bytes() {
            MemoryLevel::L1
        } else if buffer_bytes <= gpu.l2_bytes() {
            MemoryLevel::L2
        } else {
            MemoryLevel::Dram
        }
    }

    /// `None` for an instruction that is no access.
    fn request(&self, instruction: &Instruction, access: Option<&Access>, lanes: f64) -> Option<Request> {
        let asked_bytes = thread_bytes(instruction)? * lanes;
        let argument = access.and_then(|access| access.argument).unwrap_or(0);
        let buffer_bytes = self.buffers_from(argument).next().map_or(u64::MAX, |buffer| buffer.bytes);
        Some(Request {
            level: self.level(instruction, buffer_bytes),
            is_load: is_load(instruction),
            moved_bytes: access.map_or(0.0, |it| bytes_per_request(it, it.cost)).max(asked_bytes),
            needed_bytes: access.map_or(0.0, |it| bytes_per_request(it, it.least_cost)).max(asked_bytes),
            loneness: access.map_or(0.0, loneness),
            buffer_bytes: if instruction.stem() == "cp" { None } else { Some(buffer_bytes as f64) },
        })
    }

    /// In the order of the text.
    pub fn tally(&self, grid: [u32; 3], block: [u32; 3]) -> Result<Vec<Executed<'a>>, Fault> {
        let counts = self.count(grid, block)?;
        let warps = volume(grid) * (volume(block) / f64::from(WARP_SIZE)).ceil();
        let live_share = self.buffers_from(0).map(|buffer| buffer.live_share).fold(1.0, f64::min);
        let accesses: HashMap<_, _> =
            known_accesses(&counts).map(|access| (ptr::from_ref(access.instruction), access)).collect();
        let varying = if self.parameters.costs.uniform_is_cheap { Some(Varying::of(self.kernel)) } else { None };
        let mut executed = Vec::new();
        for execution in &counts.executions {
            let instruction = execution.instruction;
            let active_lanes = execution.threads as f64 / execution.warps as f64;
            let access = accesses.get(&ptr::from_ref(instruction)).copied();
            let request = self.request(instruction, access, active_lanes);
            let is_uniform = varying.as_ref().is_some_and(|varying| varying.is_uniform(instruction));
            let live_share = if is_uniform { 0.0 } else { live_share };
            // A branch costs the same whoever takes it.
            let lanes = if instruction.stem() == "bra" { WARP_SIZE.into() } else { active_lanes };
            let times = execution.warps as f64 / warps;
            executed.push(Executed { instruction, times, usage: Usage { lanes, request, live_share } });
        }
        Ok(executed)
    }
}
