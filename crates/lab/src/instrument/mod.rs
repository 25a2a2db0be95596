//! Puts counters into a user's PTX, and turns what they counted into a profile.

mod apply;
pub(crate) mod launch;
mod profile;
mod stand_in;
mod traffic;

pub(crate) use apply::Measured;
pub use launch::{Counted, Counting};
pub use picojoule_ptx::instrument::Options;
pub use profile::Profile;

use crate::kernel_file::{Unit, kernels_of};
use crate::text_file::read_at_most;
use crate::{Error, KernelFile};
use picojoule_ptx::instrument::{Plan, Summary};
use picojoule_store::Destination;
use serde::Serialize;
use std::path::{Path, PathBuf};

const LARGEST_COUNTS_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Request {
    pub file: KernelFile,
    pub options: Options,
    pub out: Destination,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub kernels: Vec<Instrumented>,
    /// Those that kernels call.
    pub functions: Vec<Instrumented>,
    pub left_alone: Vec<LeftAlone>,
    pub modules: Vec<Written>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Instrumented {
    pub name: String,
    pub blocks: usize,
    pub edges: usize,
    /// The sum of the next three.
    pub counters: usize,
    pub thread_counters: usize,
    pub warp_counters: usize,
    pub guard_counters: usize,
}

#[derive(Debug, Serialize)]
pub struct LeftAlone {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Written {
    pub file: PathBuf,
    /// Of its array of counters.
    pub bytes: usize,
}

impl From<Summary<'_>> for Instrumented {
    fn from(Summary { function, blocks, edges, thread_counters, warp_counters, guard_counters }: Summary) -> Self {
        let counters = thread_counters + warp_counters + guard_counters;
        Self { name: function.name.clone(), blocks, edges, counters, thread_counters, warp_counters, guard_counters }
    }
}

fn refusal(file: &KernelFile, problem: String) -> Error {
    Error::NotInstrumented { path: file.path.clone(), problem }
}

/// A plan for each module that is the best source of a wanted kernel.
fn plans<'u>(units: &'u [Unit], Request { file, options, out }: &Request) -> Result<Vec<(&'u Unit, Plan<'u>)>, Error> {
    if units.iter().any(|unit| unit.cubin.is_some()) {
        return Err(refusal(file, "it is a cubin, which holds no PTX, and is left alone".into()));
    }
    if out.path.canonicalize().is_ok_and(|out| file.path.canonicalize().is_ok_and(|own| own == out)) {
        return Err(refusal(file, "--out would overwrite it".into()));
    }
    let named = options.kernels.iter().map(|name| file.choose(units, Some(name))).collect::<Result<Vec<_>, _>>()?;
    let (chosen, mut plans) = (if named.is_empty() { kernels_of(units) } else { named }, Vec::new());
    for unit in units {
        let own: Vec<String> =
            chosen.iter().filter(|it| std::ptr::eq(it.0, unit)).map(|it| it.1.name.clone()).collect();
        if !own.is_empty() || chosen.is_empty() {
            let kernels = if options.kernels.is_empty() { Vec::new() } else { own };
            plans.push((unit, Plan::new(&unit.module, &Options { kernels, ..options.clone() })));
        }
    }
    Ok(plans)
}

/// Several modules make `out` a folder.
pub fn instrument(request: &Request) -> Result<Report, Error> {
    let (units, mut report) = (request.file.load()?, Report::default());
    let mut plans = plans(&units, request)?;
    let left = plans.iter().flat_map(|(_, plan)| &plan.left_alone);
    report.left_alone = left.map(|(it, reason)| LeftAlone { name: it.name.clone(), reason: reason.clone() }).collect();
    plans.retain(|(_, plan)| plan.summaries().next().is_some());
    if plans.is_empty() {
        let why = report.left_alone.first().map(|it| format!("`{}` is left alone, because {}", it.name, it.reason));
        return Err(refusal(&request.file, why.unwrap_or("it has no function".into())));
    }
    if plans.len() > 1 {
        let folder = &request.out.path;
        picojoule_store::check_vacant(folder)?;
        std::fs::create_dir_all(folder).map_err(|source| Error::Unwritable { path: folder.clone(), source })?;
    }
    for (unit, plan) in &plans {
        let file = if plans.len() > 1 { request.out.join(&unit.name) } else { request.out.clone() };
        file.write("an instrumented module", &plan.rewrite(&unit.ptx))?;
        report.modules.push(Written { file: file.path, bytes: 8 * plan.words() });
        for summary in plan.summaries() {
            if summary.function.is_kernel { &mut report.kernels } else { &mut report.functions }.push(summary.into());
        }
        report.warnings.extend((!plan.flushes_by_warp).then(|| {
            format!("{} is for a GPU before sm_70 or an ISA before 6.2, so each thread flushes its own counts, which is slower.", unit.name)
        }));
    }
    Ok(report)
}

/// `counts` holds the array's bytes, from a module that the same request wrote. The profile goes to `out`.
pub fn rebuild(request: &Request, counts: &Path) -> Result<Profile, Error> {
    let fault = |problem: String| Error::Counts { path: counts.into(), problem };
    let (units, bytes) = (request.file.load()?, read_at_most(counts, LARGEST_COUNTS_BYTES).map_err(fault)?);
    let tried =
        plans(&units, request)?.into_iter().map(|(unit, plan)| Profile::new(unit, &plan, &bytes, "your program"));
    let profile = tried.reduce(Result::or).ok_or_else(|| refusal(&request.file, "it has no function".into()))?;
    let profile = profile.map_err(|error| fault(error.to_string()))?;
    request.out.write_json(Profile::KIND, &profile)?;
    Ok(profile)
}
