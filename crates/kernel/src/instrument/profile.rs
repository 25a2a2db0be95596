//! The file of what a launch was counted to execute.

use crate::file::Unit;
use picojoule_ptx::instrument::{self, FunctionCounts, Plan, RebuildError, WarpPath};
use picojoule_ptx::{Argument, Function, KernelLaunch, check::target_of};
use picojoule_types::{Arch, Format};
use serde::{Deserialize, Serialize};

const KIND: &str = "counts";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub format_version: u32,
    pub kind: String,
    /// In words.
    pub counted_on: String,
    /// The PTX's target.
    pub arch: Option<Arch>,
    /// The grid, the block and the arguments, if they are known.
    pub launch: Option<String>,
    /// Those that some thread entered.
    pub functions: Vec<FunctionProfile>,
    pub traces: Vec<Trace>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionProfile {
    pub name: String,
    pub fingerprint: String,
    pub entries: u64,
    pub blocks: Vec<Block>,
    pub guarded: Vec<Guarded>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub line: u32,
    /// From the first to past the last, counted through the function from 0.
    pub instructions: [usize; 2],
    pub threads: u64,
    pub warps: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guarded {
    pub line: u32,
    pub instruction: usize,
    pub opcode: String,
    /// Those whose guard held. `None` if that was not counted.
    pub threads: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    pub warp: u64,
    pub events: u64,
    pub lost_events: u64,
    pub paths: Vec<LanePath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LanePath {
    pub lanes: u32,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub function: String,
    pub depth: usize,
    /// Of each block that it ran.
    pub lines: Vec<u32>,
}

pub fn fingerprint(function: &Function) -> String {
    format!("{:016x}", instrument::fingerprint(function))
}

pub fn describe(launch: &KernelLaunch) -> String {
    let argument = |it: &Argument| match it {
        Argument::Scalar(bytes) => {
            format!("0x{}", bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        Argument::Buffer { bytes, .. } => format!("{bytes} bytes"),
    };
    let arguments: Vec<String> = launch.arguments.iter().map(argument).collect();
    format!("grid {:?}, block {:?}, arguments [{}]", launch.grid, launch.block, arguments.join(", "))
}

fn function(FunctionCounts { function, entries, blocks, threads }: FunctionCounts) -> FunctionProfile {
    let code = &function.instructions;
    let block = |it: instrument::BlockCount| Block {
        line: code[it.instructions.start].position.line,
        instructions: [it.instructions.start, it.instructions.end],
        threads: it.threads,
        warps: it.warps,
    };
    let guarded = code.iter().zip(threads).enumerate().filter(|(_, (it, _))| it.guard.is_some());
    FunctionProfile {
        name: function.name.clone(),
        fingerprint: fingerprint(function),
        entries,
        blocks: blocks.into_iter().map(block).collect(),
        guarded: guarded
            .map(|(instruction, (it, threads))| Guarded {
                line: it.position.line,
                instruction,
                opcode: it.opcode.clone(),
                threads,
            })
            .collect(),
    }
}

fn trace(WarpPath { warp, events, lost_events, paths }: WarpPath) -> Trace {
    let call = |it: instrument::Call| Call {
        function: it.function.name.clone(),
        depth: it.depth,
        lines: it.blocks.iter().map(|&at| it.function.instructions[at].position.line).collect(),
    };
    let paths =
        paths.into_iter().map(|it| LanePath { lanes: it.lanes, calls: it.calls.into_iter().map(call).collect() });
    Trace { warp, events, lost_events, paths: paths.collect() }
}

impl Profile {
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
