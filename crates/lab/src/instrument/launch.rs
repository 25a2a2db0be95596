//! Counts one launch: the same again with counters, on the GPU or the interpreter.

use super::profile::{Profile, describe};
use super::{Options, refusal};
use crate::kernel_file::Unit;
use crate::run::{self, Results};
use crate::{Error, KernelFile};
use picojoule_gpu::Launcher;
use picojoule_ptx::instrument::{COUNTS, Plan, has_active_masks};
use picojoule_ptx::{Function, KernelLaunch, emulate, parse};
use picojoule_types::Origin;
use serde::Serialize;
use std::path::PathBuf;

/// Tracing and counting warps can make a launch of short blocks this many times as long.
const MOST_SLOWDOWN: u64 = 20;
const MOST_COMPARED_STEPS: u64 = 20_000_000;

#[derive(Clone, Debug)]
pub struct Counting {
    pub options: Options,
    pub profile: picojoule_store::Destination,
    /// Hold a GPU's counts against the interpreter's.
    pub compares: bool,
}

#[derive(Debug, Serialize)]
pub struct Counted {
    pub file: PathBuf,
    pub counters: usize,
    /// What the counters add, as a share: of the time on a GPU, and of the warp instructions when emulated.
    pub overhead: Option<f64>,
    pub differences: Option<Differences>,
    pub profile: Profile,
}

/// Blocks whose counts are not the interpreter's. Warps may differ, since a GPU is free in where it joins lanes.
#[derive(Debug, Default, Serialize)]
pub struct Differences {
    pub blocks: usize,
    pub in_threads: usize,
    pub in_warps: usize,
}

pub enum Runner<'a> {
    /// With the warp instructions of the plain launch.
    Emulator {
        steps: u128,
    },
    Gpu {
        launcher: &'a mut dyn Launcher,
        deadline_s: f64,
    },
}

pub struct Subject<'a> {
    pub file: &'a KernelFile,
    pub unit: &'a Unit,
    pub kernel: &'a Function,
    pub launch: KernelLaunch,
    /// Of the plain launch.
    pub results: &'a Results,
}

fn compare(Subject { unit, kernel, launch, .. }: &Subject, plan: &Plan, counts: &[u8]) -> Result<Differences, Error> {
    let direct =
        emulate(&unit.module, kernel, launch, MOST_COMPARED_STEPS).map_err(|error| unit.blame(error, true))?.counts;
    let mut found = Differences::default();
    for own in plan.rebuild(counts).unwrap_or_default() {
        let earlier = unit.module.functions.iter().take_while(|it| !std::ptr::eq(*it, own.function));
        let direct = &direct[earlier.map(|it| it.instructions.len()).sum()..];
        for block in &own.blocks {
            let differs = |at: usize| own.threads[at].is_some_and(|threads| u128::from(threads) != direct[at][1]);
            found.blocks += 1;
            found.in_threads += usize::from(block.instructions.clone().any(differs));
            found.in_warps +=
                usize::from(block.warps.is_some_and(|warps| u128::from(warps) != direct[block.instructions.start][0]));
        }
    }
    Ok(found)
}

impl Counting {
    /// Before anything is run.
    pub(crate) fn check(&self, file: &KernelFile, unit: &Unit) -> Result<(), Error> {
        self.profile.check(Profile::KIND)?;
        unit.cubin.as_ref().map_or(Ok(()), |_| Err(refusal(file, "it is a cubin, which holds no PTX to count".into())))
    }

    pub(crate) fn count(&self, subject: Subject, runner: Runner, report: &mut run::Report) -> Result<Counted, Error> {
        let Subject { file, unit, kernel, launch, .. } = &subject;
        let counts_warps = self.options.counts_warps && has_active_masks(&unit.module);
        let plan = Plan::new(
            &unit.module,
            &Options {
                kernels: vec![kernel.name.clone()],
                counts_warps,
                most_threads: Some(launch.threads_per_block()),
                ..self.options.clone()
            },
        );
        for (function, reason) in &plan.left_alone {
            let problem = format!("`{}` is not counted, because {reason}", function.name);
            if function.is_kernel { Err(refusal(file, problem))? } else { report.warnings.push(problem + ".") }
        }
        report.warnings.extend(
            (counts_warps != self.options.counts_warps).then(|| "Warps are not counted before PTX ISA 6.2.".into()),
        );
        let ptx = plan.rewrite(&unit.ptx);
        let twin = Unit { name: format!("{}, with counters", unit.name), module: parse(&ptx), ptx, cubin: None };
        let twin_kernel = twin
            .module
            .kernel(&kernel.name)
            .ok_or_else(|| refusal(file, "its kernel was lost in the rewriting".into()))?;
        let (results, counts, overhead, counted_on) = match runner {
            Runner::Emulator { steps } => {
                let most_steps = u64::try_from(steps)
                    .unwrap_or(u64::MAX)
                    .saturating_mul(MOST_SLOWDOWN)
                    .saturating_add(MOST_COMPARED_STEPS);
                let done =
                    emulate(&twin.module, twin_kernel, launch, most_steps).map_err(|error| twin.blame(error, true))?;
                let overhead = done.counts.iter().map(|it| it[0]).sum::<u128>() as f64 / steps as f64 - 1.0;
                let counts = done.variables.into_iter().find(|it| it.0 == COUNTS).unwrap_or_default().1;
                (done.buffers, counts, Some(overhead), "the interpreter".to_owned())
            }
            Runner::Gpu { launcher, deadline_s } => {
                let (mut own, deadline_s) = (run::Report::default(), deadline_s * MOST_SLOWDOWN as f64);
                let (done, results) =
                    run::launch_once(launcher, &twin, twin_kernel, launch.clone(), deadline_s, &mut own)?;
                let simulated = if own.origin == Some(Origin::Simulated) { " (SIMULATED)" } else { "" };
                let overhead = own.time_s.zip(report.time_s).map(|(counted_s, plain_s)| counted_s / plain_s - 1.0);
                (
                    results,
                    launcher.read_variable(done.module, COUNTS)?,
                    overhead,
                    own.gpu.unwrap_or_default() + simulated,
                )
            }
        };
        report.warnings.extend((results != *subject.results).then(|| {
            "With counters, the buffers came out otherwise. If the order of atomics or a race does not explain that, do not trust the counts.".into()
        }));
        let profile =
            Profile::new(unit, &plan, &counts, &counted_on).map_err(|error| refusal(file, error.to_string()))?;
        let profile = Profile { launch: Some(describe(launch)), ..profile };
        self.profile.write_json(Profile::KIND, &profile)?;
        Ok(Counted {
            file: self.profile.path.clone(),
            counters: plan.summaries().map(|it| super::Instrumented::from(it).counters).sum(),
            overhead,
            differences: self.compares.then(|| compare(&subject, &plan, &counts)).transpose()?,
            profile,
        })
    }
}
