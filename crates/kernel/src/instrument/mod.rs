//! Puts counters into a user's PTX, and turns what they counted into a profile.

mod apply;
mod launch;
mod profile;
mod stand_in;
mod traffic;

pub use apply::{Measured, Settled};
pub use launch::{Counted, Counting, Runner};
pub use picojoule_ptx::instrument::Options;
pub use profile::CountsProfile;

use crate::file::{Unit, kernels_of};
use crate::{KernelError, KernelFile, KernelWarning};
use picojoule_ptx::instrument::{Plan, Summary};
use picojoule_types::Warnings;
use serde::Serialize;
use std::path::{Path, PathBuf};

const LARGEST_COUNTS_BYTES: u64 = 1 << 30;

/// What [`instrument`] did to a file.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Those that got counters.
    pub kernels: Vec<Instrumented>,
    /// Those that kernels call.
    pub functions: Vec<Instrumented>,
    /// The kernels and functions that got none.
    pub left_alone: Vec<LeftAlone>,
    /// The new PTX of each module that got any.
    pub modules: Vec<Rewritten>,
    /// What will make the counting slow.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// The counters of one kernel or function.
#[derive(Debug, Serialize)]
pub struct Instrumented {
    /// As the PTX spells it.
    pub name: String,
    /// Its basic blocks.
    pub blocks: usize,
    /// Between those, and out of the function.
    pub edges: usize,
    /// The sum of the next three.
    pub counters: usize,
    /// The places that count threads.
    pub thread_counters: usize,
    /// The places that count warps.
    pub warp_counters: usize,
    /// The places that count the threads whose guard holds.
    pub guard_counters: usize,
}

/// A kernel or function that cannot be counted.
#[derive(Debug, Serialize)]
pub struct LeftAlone {
    /// As the PTX spells it.
    pub name: String,
    /// A clause that follows "because".
    pub reason: String,
}

/// A module with counters in it.
#[derive(Debug, Serialize)]
pub struct Rewritten {
    /// Where it is saved. Until then, its name.
    pub file: PathBuf,
    /// Of its array of counters.
    pub bytes: usize,
    /// Its text.
    #[serde(skip)]
    pub ptx: String,
}

impl From<Summary<'_>> for Instrumented {
    fn from(Summary { function, blocks, edges, thread_counters, warp_counters, guard_counters }: Summary) -> Self {
        let counters = thread_counters + warp_counters + guard_counters;
        Self { name: function.name.clone(), blocks, edges, counters, thread_counters, warp_counters, guard_counters }
    }
}

fn refusal(file: &KernelFile, problem: String) -> KernelError {
    KernelError::NotInstrumented { path: file.path.clone(), problem }
}

/// A plan for each module that is the best source of a wanted kernel.
fn plans<'u>(
    units: &'u [Unit],
    file: &KernelFile,
    options: &Options,
) -> Result<Vec<(&'u Unit, Plan<'u>)>, KernelError> {
    if units.iter().any(|unit| unit.cubin.is_some()) {
        return Err(refusal(file, "it is a cubin, which holds no PTX, and is left alone".into()));
    }
    let mut chosen = Vec::new();
    for name in &options.kernels {
        chosen.push(file.choose(units, Some(name))?);
    }
    if chosen.is_empty() {
        chosen = kernels_of(units);
    }
    let mut plans = Vec::new();
    for unit in units {
        let own = chosen.iter().filter(|(source, _)| std::ptr::eq(*source, unit));
        let own: Vec<String> = own.map(|(_, kernel)| kernel.name.clone()).collect();
        if own.is_empty() && !chosen.is_empty() {
            continue;
        }
        let kernels = if options.kernels.is_empty() { Vec::new() } else { own };
        plans.push((unit, Plan::new(&unit.module, &Options { kernels, ..options.clone() })));
    }
    Ok(plans)
}

/// Puts counters into each module of the file that has a wanted kernel.
pub fn instrument(file: &KernelFile, options: &Options) -> Result<Report, KernelError> {
    let units = file.load()?;
    let mut report = Report::default();
    for (unit, plan) in plans(&units, file, options)? {
        for (function, reason) in &plan.left_alone {
            report.left_alone.push(LeftAlone { name: function.name.clone(), reason: reason.clone() });
        }
        if plan.summaries().next().is_none() {
            continue;
        }
        let ptx = plan.rewrite(&unit.ptx);
        report.modules.push(Rewritten { file: unit.name.clone().into(), bytes: 8 * plan.words(), ptx });
        for summary in plan.summaries() {
            let list = if summary.function.is_kernel { &mut report.kernels } else { &mut report.functions };
            list.push(summary.into());
        }
        if !plan.flushes_by_warp {
            report.warnings.add(KernelWarning::FlushedByThread { file: unit.name.clone() });
        }
    }
    if report.modules.is_empty() {
        let why = report.left_alone.first().map(|it| format!("`{}` is left alone, because {}", it.name, it.reason));
        return Err(refusal(file, why.unwrap_or("it has no function".into())));
    }
    Ok(report)
}

/// The profile in `counts`, which holds the bytes of the array of a module that was instrumented with these options.
pub fn rebuild(file: &KernelFile, options: &Options, counts: &Path) -> Result<CountsProfile, KernelError> {
    let fault = |problem: String| KernelError::BadCounts { path: counts.into(), problem };
    let units = file.load()?;
    let bytes =
        picojoule_tabular::read_bytes(counts, LARGEST_COUNTS_BYTES).map_err(|error| fault(error.to_string()))?;
    let mut last_error = refusal(file, "it has no function".into());
    for (unit, plan) in plans(&units, file, options)? {
        match CountsProfile::new(unit, &plan, &bytes, "your program") {
            Ok(profile) => return Ok(profile),
            Err(error) => last_error = fault(error.to_string()),
        }
    }
    Err(last_error)
}
