//! Runs a small launch whole, with every access checked.

use crate::machine::{LARGEST_SPELLED_BYTES, Machine, Mode, Stop};
use crate::program::{Program, Space};
use crate::{Function, Instruction, KernelLaunch, Module, Problem, RunError, Sighting, check};

/// What a launch left in memory, and what it did on the way.
pub struct Emulation {
    /// Each buffer's place among the arguments, and its bytes.
    pub buffers: Vec<(usize, Vec<u8>)>,
    /// The module's variables in global memory, by name.
    pub variables: Vec<(String, Vec<u8>)>,
    /// For each of the module's instructions: the warps that issued it, and the threads whose guard held.
    pub counts: Vec<[u128; 2]>,
    /// The lines of the `printf` calls that were reached. They print nothing.
    pub skipped_calls: Vec<u32>,
    /// Each execution of a watched instruction, in order.
    pub sightings: Vec<Sighting>,
}

/// Runs a launch on known values, for at most `most_steps` warp instructions. A bad access is an error.
/// Blocks run one after another, and a block's warps in turns.
pub fn emulate(
    module: &Module,
    kernel: &Function,
    launch: &KernelLaunch,
    most_steps: u64,
) -> Result<Emulation, RunError> {
    emulate_watching(module, kernel, launch, most_steps, |_| false)
}

/// As [`emulate`], and keeps the operands that each block's first warp gives to the instructions that are watched.
pub fn emulate_watching(
    module: &Module,
    kernel: &Function,
    launch: &KernelLaunch,
    most_steps: u64,
    is_watched: impl Fn(&Instruction) -> bool,
) -> Result<Emulation, RunError> {
    check::require_shape(kernel, launch)?;
    let program = Program::new(module, kernel)?;
    if let Some(diagnostic) = program.diagnostics.first() {
        return Err(diagnostic.clone().into());
    }
    let mut machine = Machine::new(&program, launch, Mode::Emulate, most_steps);
    machine.watch.is_watched =
        module.functions.iter().flat_map(|function| &function.instructions).map(is_watched).collect();
    if let Some(region) = machine.memory.0.iter().find(|region| region.bytes > LARGEST_SPELLED_BYTES) {
        let problem = Problem::NotEmulated(format!("with {}, which has over 1 GiB", region.name));
        return Err(RunError { line: kernel.position.line, problem });
    }
    if let Err(Stop::Failed(error)) = machine.run() {
        return Err(error);
    }
    let mut buffers = Vec::new();
    let mut variables = Vec::new();
    for region in machine.memory.0 {
        match region.argument {
            Some(argument) => buffers.push((argument, region.into_bytes())),
            None if region.space == Space::Global => {
                variables.push((region.name.replace('`', ""), region.into_bytes()))
            }
            None => {}
        }
    }
    buffers.sort_by_key(|(argument, _)| *argument);
    Ok(Emulation {
        buffers,
        variables,
        counts: machine.ledger.page.counts,
        sightings: machine.watch.sightings,
        skipped_calls: machine.doubts.external.iter().map(|&site| program.line(site)).collect(),
    })
}
