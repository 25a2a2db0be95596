//! The file of what a launch was counted to execute.

use crate::file::Unit;
use picojoule_ptx::instrument::{self, FunctionCounts, Plan, RebuildError, WarpPath};
use picojoule_ptx::{Argument, Function, KernelLaunch, check::target_of};
use picojoule_types::{Arch, Format};
use serde::{Deserialize, Serialize};

const KIND: &str = "counts";

/// How often each block of a kernel ran in one launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountsProfile {
    /// See [`Format::Counts`].
    pub format_version: u32,
    /// Always `counts`, which tells this file from picojoule's others.
    pub kind: String,
    /// The GPU, the interpreter or the user's program, in words.
    pub counted_on: String,
    /// The PTX's target.
    pub arch: Option<Arch>,
    /// The grid, the block and the arguments, if they are known.
    pub launch: Option<String>,
    /// Those that some thread entered.
    pub functions: Vec<FunctionProfile>,
    /// The ways that chosen warps took. Empty unless that was asked for.
    pub traces: Vec<Trace>,
}

/// The counts of one kernel or function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionProfile {
    /// As the PTX spells it.
    pub name: String,
    /// A hash of its code, so that the counts are never applied to other code.
    pub fingerprint: String,
    /// The threads that entered it.
    pub entries: u64,
    /// Its basic blocks.
    pub blocks: Vec<Block>,
    /// Its instructions that have a predicate.
    pub guarded: Vec<Guarded>,
}

/// The counts of one basic block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// Of its first instruction.
    pub line: u32,
    /// From the first to past the last, counted through the function from 0.
    pub instructions: [usize; 2],
    /// How often a thread entered it.
    pub threads: u64,
    /// How often a warp did. `None` if that was not counted.
    pub warps: Option<u64>,
}

/// The count of one instruction that has a predicate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guarded {
    /// In the PTX, from 1.
    pub line: u32,
    /// Its place in the function, from 0.
    pub instruction: usize,
    /// With all its modifiers.
    pub opcode: String,
    /// Those whose guard held. `None` if that was not counted.
    pub threads: Option<u64>,
}

/// The ways that one warp's lanes took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    /// Its number in the launch.
    pub warp: u64,
    /// How many steps were recorded.
    pub events: u64,
    /// Those that did not fit, so that the paths end early.
    pub lost_events: u64,
    /// One for each group of lanes that went alike.
    pub paths: Vec<LanePath>,
}

/// The way that some of a warp's lanes took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LanePath {
    /// Those lanes, as a mask.
    pub lanes: u32,
    /// In the order in which they began.
    pub calls: Vec<Call>,
}

/// One run through a kernel or a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// Its name.
    pub function: String,
    /// How many calls it is inside of.
    pub depth: usize,
    /// Of each block that it ran.
    pub lines: Vec<u32>,
}

pub fn fingerprint(function: &Function) -> String {
    format!("{:016x}", instrument::fingerprint(function))
}

fn describe_argument(argument: &Argument) -> String {
    match argument {
        Argument::Scalar(bytes) => {
            let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
            format!("0x{digits}")
        }
        Argument::Buffer { bytes, .. } => format!("{bytes} bytes"),
    }
}

pub fn describe(launch: &KernelLaunch) -> String {
    let arguments: Vec<String> = launch.arguments.iter().map(describe_argument).collect();
    format!("grid {:?}, block {:?}, arguments [{}]", launch.grid, launch.block, arguments.join(", "))
}

fn function(FunctionCounts { function, entries, blocks, threads }: FunctionCounts) -> FunctionProfile {
    let mut profile = FunctionProfile {
        name: function.name.clone(),
        fingerprint: fingerprint(function),
        entries,
        blocks: Vec::new(),
        guarded: Vec::new(),
    };
    for block in blocks {
        profile.blocks.push(Block {
            line: function.instructions[block.instructions.start].position.line,
            instructions: [block.instructions.start, block.instructions.end],
            threads: block.threads,
            warps: block.warps,
        });
    }
    for (at, (instruction, threads)) in function.instructions.iter().zip(threads).enumerate() {
        if instruction.guard.is_some() {
            let line = instruction.position.line;
            profile.guarded.push(Guarded { line, instruction: at, opcode: instruction.opcode.clone(), threads });
        }
    }
    profile
}

fn call(instrument::Call { function, depth, blocks }: instrument::Call) -> Call {
    let lines = blocks.iter().map(|&at| function.instructions[at].position.line).collect();
    Call { function: function.name.clone(), depth, lines }
}

fn trace(WarpPath { warp, events, lost_events, paths }: WarpPath) -> Trace {
    let mut trace = Trace { warp, events, lost_events, paths: Vec::new() };
    for path in paths {
        trace.paths.push(LanePath { lanes: path.lanes, calls: path.calls.into_iter().map(call).collect() });
    }
    trace
}

impl CountsProfile {
    pub(super) fn new(unit: &Unit, plan: &Plan, counts: &[u8], counted_on: &str) -> Result<Self, RebuildError> {
        Ok(Self {
            format_version: Format::Counts.version(),
            kind: KIND.into(),
            counted_on: counted_on.into(),
            arch: target_of(&unit.module).map(|(number, suffix)| Arch { number, suffix }),
            launch: None,
            functions: plan.rebuild(counts)?.into_iter().filter(|it| it.entries > 0).map(function).collect(),
            traces: plan.paths(counts)?.into_iter().map(trace).collect(),
        })
    }
}
