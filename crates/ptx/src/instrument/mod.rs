//! Rewrites PTX to count with few counters, and rebuilds every block's counts from them.

mod calls;
mod emit;
mod graph;
mod path;
mod plan;
mod probes;
mod rebuild;
mod registers;
mod repeats;
mod tree;
mod trips;
mod uniform;
mod values;

pub use path::{Call, LanePath, WarpPath};
pub use rebuild::{BlockCount, FunctionCounts, RebuildError};

use crate::check::{parse_version, target_of};
use crate::{Function, Module};
use calls::{Calls, unread};
use plan::FunctionPlan;

/// The module's array of 64-bit words: a fingerprint, the counters, and the traces.
pub const COUNTS: &str = "picojoule_counts";
/// A 32-bit variable. While it is not zero, nothing is added to the array.
pub const PAUSED: &str = "picojoule_paused";

/// What to count beside the threads in each block.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The kernels to instrument, with all that they call. None means every function.
    pub kernels: Vec<String>,
    /// Also the warps that run each block.
    pub counts_warps: bool,
    /// Also the threads for which each guard holds, where it guards no branch.
    pub counts_guards: bool,
    /// By their number in the launch: the block's, times the warps in a block, plus the warp's own.
    pub traced_warps: Vec<u64>,
    /// The events that each of them has room for.
    pub trace_events: u32,
    /// The largest block, for kernels that state none.
    /// The assembler then spills before the counters keep it from fitting.
    pub most_threads: Option<u64>,
}

/// How many counters one function gets, beside its size.
pub struct Summary<'m> {
    /// The kernel or function.
    pub function: &'m Function,
    /// Basic blocks that can be reached.
    pub blocks: usize,
    /// With those that leave the function.
    pub edges: usize,
    /// Those from which every block's threads follow.
    pub thread_counters: usize,
    /// 0 without [`Options::counts_warps`].
    pub warp_counters: usize,
    /// 0 without [`Options::counts_guards`].
    pub guard_counters: usize,
}

/// Where a module's counters go. The same plan rewrites its text, and later reads the counters.
pub struct Plan<'m> {
    module: &'m Module,
    options: Options,
    functions: Vec<FunctionPlan<'m>>,
    /// Each with the reason.
    pub left_alone: Vec<(&'m Function, String)>,
    /// The target has `match.sync`, so a warp's lanes can add up before they flush.
    pub flushes_by_warp: bool,
    /// Where the traces start, after the fingerprint and the counters.
    first_trace_word: usize,
}

/// Whether the module can count warps, and trace them.
pub fn has_active_masks(module: &Module) -> bool {
    module.version.as_deref().and_then(parse_version).is_some_and(|version| version >= (6, 2))
        && target_of(module).is_some_and(|(target, _)| target >= 30)
}

fn refusal(module: &Module, options: &Options) -> Option<&'static str> {
    let is_tracing = !options.traced_warps.is_empty();
    let mut names =
        module.variables.iter().chain(module.functions.iter().flat_map(|it| &it.variables)).map(|it| &it.name);
    if names.any(|name| name.trim_start_matches('%').starts_with("picojoule_")) {
        Some("its module is instrumented already")
    } else if module.version.is_none() || target_of(module).is_none_or(|(target, _)| target < 20) {
        Some("its module has no header for sm_20 or later")
    } else if (options.counts_warps || is_tracing) && !has_active_masks(module) {
        Some("warps can be told apart only from PTX ISA 6.2 and sm_30 on")
    } else if is_tracing && !module.has_wide_pointers() {
        Some("a trace needs 64-bit addresses")
    } else {
        None
    }
}

impl<'m> Plan<'m> {
    /// A function that cannot be instrumented is no error: it is listed in [`Self::left_alone`].
    pub fn new(module: &'m Module, options: &Options) -> Self {
        let calls = Calls::new(module);
        let refusal = refusal(module, options);
        let wanted = calls.reached_from(&options.kernels);
        let mut functions = Vec::new();
        let mut left_alone = Vec::new();
        // The first word is the fingerprint.
        let mut words = 1;
        for function in &module.functions {
            if !options.kernels.is_empty() && !wanted.contains(function.name.as_str()) {
                continue;
            }
            let planned = match refusal.map(String::from).or_else(|| unread(module, function)) {
                Some(reason) => Err(reason),
                None => FunctionPlan::new(function, options, words, &|call| calls.may_exit(call)),
            };
            match planned {
                Ok(plan) => {
                    words += plan.counters.len();
                    functions.push(plan);
                }
                Err(reason) => left_alone.push((function, reason)),
            }
        }
        let flushes_by_warp = has_active_masks(module) && target_of(module).is_some_and(|(target, _)| target >= 70);
        Self { module, options: options.clone(), functions, left_alone, flushes_by_warp, first_trace_word: words }
    }

    /// One for each function that is instrumented.
    pub fn summaries(&self) -> impl Iterator<Item = Summary<'m>> {
        self.functions.iter().map(FunctionPlan::summary)
    }

    /// The length of [`COUNTS`].
    pub fn words(&self) -> usize {
        self.trace_word(self.options.traced_warps.len())
    }

    /// A trace is its number of events, and then each event's point and lanes.
    fn trace_word(&self, trace: usize) -> usize {
        self.first_trace_word + trace * (1 + self.options.trace_events as usize)
    }

    /// Of the code and of what each word counts.
    fn fingerprint(&self) -> u64 {
        let layout = self.functions.iter().map(|it| format!("{} {:?}", fingerprint(it.function), it.counters));
        hash(layout.chain([format!("{:?} {}", self.options.traced_warps, self.words())])) >> 1
    }
}

/// FNV-1a, which is the same in every build.
fn hash(texts: impl Iterator<Item = String>) -> u64 {
    let bytes = texts.flat_map(|text| text.into_bytes().into_iter().chain([0]));
    bytes.fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3))
}

/// Of a function's instructions, whatever lines they stand on.
pub fn fingerprint(function: &Function) -> u64 {
    let mut texts = Vec::new();
    for instruction in &function.instructions {
        if let Some(guard) = &instruction.guard {
            texts.push(format!("{}{}", guard.negated, guard.predicate));
        }
        texts.push(instruction.opcode.clone());
        texts.extend(instruction.operands.iter().map(ToString::to_string));
    }
    for label in &function.labels {
        texts.push(format!("{} {} {:?}", label.name, label.at, label.targets));
    }
    hash(texts.into_iter())
}
