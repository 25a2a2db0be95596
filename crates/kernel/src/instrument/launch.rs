//! Counts one launch: the same again with counters, on the GPU or the interpreter.

use super::profile::{CountsProfile, describe};
use super::{Instrumented, Options, refusal};
use crate::run::{Checked, Execution};
use crate::{KernelError, KernelWarning, Results, Unit, launch};
use picojoule_gpu::Launcher;
use picojoule_ptx::instrument::{COUNTS, Plan, has_active_masks};
use picojoule_ptx::{Function, KernelLaunch, emulate, parse};
use picojoule_types::{Origin, Warnings};
use serde::Serialize;

/// Tracing and counting warps can make a launch of short blocks this many times as long.
const MOST_SLOWDOWN: u64 = 20;
const MOST_COMPARED_STEPS: u64 = 20_000_000;

/// How to count a launch.
#[derive(Clone, Debug)]
pub struct Counting {
    /// What to count.
    pub options: Options,
    /// Hold a GPU's counts against the interpreter's.
    pub compares: bool,
}

/// What the counters found.
#[derive(Debug, Serialize)]
pub struct Counted {
    /// The places that count.
    pub counters: usize,
    /// What the counters add, as a share: of the time on a GPU, and of the warp instructions when emulated.
    pub overhead: Option<f64>,
    /// If the counts were compared.
    pub differences: Option<Differences>,
    /// The counts.
    pub profile: CountsProfile,
}

/// Blocks whose counts are not the interpreter's. Warps may differ, since a GPU is free in where it joins lanes.
#[derive(Debug, Default, Serialize)]
pub struct Differences {
    /// How many were compared.
    pub blocks: usize,
    /// Those of them whose count of threads differs.
    pub in_threads: usize,
    /// Those whose count of warps differs.
    pub in_warps: usize,
}

/// Where the launch with counters runs.
pub enum Runner<'a> {
    /// On the interpreter.
    Emulator,
    /// On a GPU, on which the plain launch had so many seconds.
    Gpu(&'a mut dyn Launcher, f64),
}

/// The kernel with counters in it.
struct Twin<'a> {
    unit: &'a Unit,
    kernel: &'a Function,
    launch: &'a KernelLaunch,
}

struct TwinRun {
    results: Results,
    counts: Vec<u8>,
    overhead: Option<f64>,
    counted_on: String,
}

impl Twin<'_> {
    fn emulate(&self, plain: &Execution) -> Result<TwinRun, KernelError> {
        let plain_steps = u64::try_from(plain.steps).unwrap_or(u64::MAX);
        let most_steps = plain_steps.saturating_mul(MOST_SLOWDOWN).saturating_add(MOST_COMPARED_STEPS);
        let done = emulate(&self.unit.module, self.kernel, self.launch, most_steps);
        let done = done.map_err(|error| self.unit.blame(error, true))?;
        let steps: u128 = done.counts.iter().map(|[warps, _]| warps).sum();
        let (_, counts) = done.variables.into_iter().find(|(name, _)| name == COUNTS).unwrap_or_default();
        let overhead = Some(steps as f64 / plain.steps as f64 - 1.0);
        Ok(TwinRun { results: done.buffers, counts, overhead, counted_on: "the interpreter".into() })
    }

    fn launch(&self, launcher: &mut dyn Launcher, deadline_s: f64, plain: &Execution) -> Result<TwinRun, KernelError> {
        let loaded = launch::load(launcher, self.unit, self.kernel, self.launch.clone())?;
        let time_s = loaded.run_once(launcher, deadline_s * MOST_SLOWDOWN as f64)?;
        let mut counted_on = launcher.device().name.clone();
        if launcher.device().origin() == Origin::Simulated {
            counted_on += " (SIMULATED)";
        }
        Ok(TwinRun {
            results: loaded.download(launcher)?,
            counts: launcher.read_variable(loaded.launch.module, COUNTS)?,
            overhead: time_s.zip(plain.time_s).map(|(counted_s, plain_s)| counted_s / plain_s - 1.0),
            counted_on,
        })
    }
}

fn compare(subject: &Checked, launch: &KernelLaunch, plan: &Plan, counts: &[u8]) -> Result<Differences, KernelError> {
    let Checked { unit, kernel, .. } = subject;
    let emulation = emulate(&unit.module, kernel, launch, MOST_COMPARED_STEPS);
    let emulated = emulation.map_err(|error| unit.blame(error, true))?.counts;
    let mut found = Differences::default();
    for own in plan.rebuild(counts).unwrap_or_default() {
        let earlier = unit.module.functions.iter().take_while(|function| !std::ptr::eq(*function, own.function));
        let emulated = &emulated[earlier.map(|function| function.instructions.len()).sum()..];
        let differs = |at: usize| own.threads[at].is_some_and(|threads| u128::from(threads) != emulated[at][1]);
        for block in &own.blocks {
            let [emulated_warps, _] = emulated[block.instructions.start];
            found.blocks += 1;
            found.in_threads += usize::from(block.instructions.clone().any(differs));
            found.in_warps += usize::from(block.warps.is_some_and(|warps| u128::from(warps) != emulated_warps));
        }
    }
    Ok(found)
}

impl Counting {
    /// Refuses what cannot be counted, before anything is run.
    pub fn check(&self, subject: &Checked) -> Result<(), KernelError> {
        if subject.unit.cubin.is_some() {
            return Err(refusal(subject.file, "it is a cubin, which holds no PTX to count".into()));
        }
        Ok(())
    }

    fn plan<'u>(
        &self,
        subject: &Checked<'u>,
        launch: &KernelLaunch,
        warnings: &mut Warnings,
    ) -> Result<Plan<'u>, KernelError> {
        let options = Options {
            kernels: vec![subject.kernel.name.clone()],
            counts_warps: self.options.counts_warps && has_active_masks(&subject.unit.module),
            most_threads: Some(launch.threads_per_block()),
            ..self.options.clone()
        };
        let plan = Plan::new(&subject.unit.module, &options);
        for (function, reason) in &plan.left_alone {
            if function.is_kernel {
                return Err(refusal(subject.file, format!("`{}` is not counted, because {reason}", function.name)));
            }
            warnings.add(KernelWarning::FunctionNotCounted { function: function.name.clone(), reason: reason.clone() });
        }
        if options.counts_warps != self.options.counts_warps {
            warnings.add(KernelWarning::WarpsNotCounted);
        }
        Ok(plan)
    }

    /// Runs the launch again with counters. Its doubts join the warnings of the `plain` run.
    pub fn count(&self, subject: &Checked, plain: &mut Execution, runner: Runner) -> Result<Counted, KernelError> {
        let Checked { file, unit, kernel, .. } = *subject;
        let launch = subject.fresh_launch()?;
        let plan = self.plan(subject, &launch, &mut plain.warnings)?;
        let ptx = plan.rewrite(&unit.ptx);
        let rewritten = Unit { name: format!("{}, with counters", unit.name), module: parse(&ptx), ptx, cubin: None };
        let Some(twin_kernel) = rewritten.module.kernel(&kernel.name) else {
            return Err(refusal(file, "its kernel was lost in the rewriting".into()));
        };
        let twin = Twin { unit: &rewritten, kernel: twin_kernel, launch: &launch };
        let run = match runner {
            Runner::Emulator => twin.emulate(plain)?,
            Runner::Gpu(launcher, deadline_s) => twin.launch(launcher, deadline_s, plain)?,
        };
        if run.results != plain.results {
            plain.warnings.add(KernelWarning::CountersChangeResults);
        }
        let profile = CountsProfile::new(unit, &plan, &run.counts, &run.counted_on);
        let profile = profile.map_err(|error| refusal(file, error.to_string()))?;
        let differences = if self.compares { Some(compare(subject, &launch, &plan, &run.counts)?) } else { None };
        Ok(Counted {
            counters: plan.summaries().map(|summary| Instrumented::from(summary).counters).sum(),
            overhead: run.overhead,
            differences,
            profile: CountsProfile { launch: Some(describe(&launch)), ..profile },
        })
    }
}
