//! A profile's counts in place of the interpreter's assumptions.

use super::profile::{FunctionProfile, Profile, describe, fingerprint};
use super::stand_in::{self, Tallied, Tally};
use super::traffic;
use crate::file::Unit;
use crate::{KernelError, Override, analyze};
use picojoule_ptx::{Counts, Executions, Function, Guess, KernelLaunch};
use picojoule_types::Arch;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Every warp of the stand-in runs what any counted warp ran, so it does this many times the work if few did.
const UNEVEN: f64 = 4.0;

pub struct Measured {
    path: PathBuf,
    profile: Profile,
}

pub struct Settled<'u> {
    pub counts: Counts<'u>,
    /// Under which the interpreter's warps go much as the counted ones did.
    pub overrides: BTreeMap<u32, Override>,
    /// The figures of memory are exact too.
    pub is_exact: bool,
    /// A few warps do most of the work, and the profile does not say which.
    pub is_uneven: bool,
    pub notes: Vec<String>,
}

/// By instruction.
fn tallies(function: &Function, own: &FunctionProfile) -> Option<Vec<Tally>> {
    let mut all = vec![Tally::default(); function.instructions.len()];
    for block in &own.blocks {
        let (warps, reached) = (block.warps.unwrap_or(block.threads.div_ceil(32)), block.threads);
        all.get_mut(block.instructions[0]..block.instructions[1])?.fill(Tally { warps, reached, passed: reached });
    }
    for guarded in &own.guarded {
        let tally = all.get_mut(guarded.instruction)?;
        tally.passed = guarded.threads.unwrap_or(tally.reached);
    }
    Some(all)
}

impl Measured {
    /// `path` names the profile in errors.
    pub fn new(path: &Path, profile: Profile) -> Self {
        Self { path: path.to_owned(), profile }
    }

    pub fn arch(&self) -> Option<Arch> {
        self.profile.arch
    }

    fn fault(&self, problem: String) -> KernelError {
        KernelError::BadCounts { path: self.path.clone(), problem }
    }

    fn check(&self, unit: &Unit, kernel: &Function, launch: &KernelLaunch) -> Result<(), KernelError> {
        let kernels: Vec<_> =
            self.profile.functions.iter().filter(|it| unit.module.kernel(&it.name).is_some()).collect();
        let threads = launch.grid.iter().fold(launch.threads_per_block(), |all, &size| all.saturating_mul(size.into()));
        let problem = match (&kernels[..], &self.profile.launch) {
            ([own], Some(theirs)) if own.name == kernel.name && *theirs != describe(launch) => {
                format!("it is of another launch: {theirs}")
            }
            ([own], _) if own.name == kernel.name && own.entries == threads => return Ok(()),
            ([own], _) if own.name == kernel.name => {
                format!("it counts {} threads, and this launch has {threads}", own.entries)
            }
            _ => format!("it is not of one launch of `{}` alone", kernel.name),
        };
        Err(self.fault(problem))
    }

    pub fn settle<'u>(
        &self,
        unit: &'u Unit,
        kernel: &Function,
        launch: &KernelLaunch,
    ) -> Result<Settled<'u>, KernelError> {
        self.check(unit, kernel, launch)?;
        let (mut executions, mut counted, mut first_site) = (Vec::new(), Vec::new(), 0);
        for (index, function) in unit.module.functions.iter().enumerate() {
            if let Some(own) = self.profile.functions.iter().find(|it| it.name == function.name) {
                let tallies = tallies(function, own).filter(|_| own.fingerprint == fingerprint(function));
                let tallies = tallies
                    .ok_or_else(|| self.fault(format!("`{}` was other code when it was counted", function.name)))?;
                let each = function.instructions.iter().zip(&tallies).zip(first_site..).filter(|it| it.0.1.warps > 0);
                executions.extend(each.map(|((instruction, tally), site)| Executions {
                    site,
                    function,
                    instruction,
                    warps: tally.warps.into(),
                    threads: tally.passed.into(),
                }));
                counted.push(Tallied { index, entries: own.entries, tallies });
            }
            first_site += function.instructions.len();
        }
        let overrides = stand_in::overrides(&unit.module, &counted);
        let mut counts = analyze::count(unit, kernel, launch, &overrides)?;
        let (is_exact, mut notes) = (counts.is_exact() && counts.executions == executions, Vec::new());
        notes.push(format!(
            "The instructions were counted on {}, and are read from {}.",
            self.profile.counted_on,
            self.path.display()
        ));
        let is_whole = |it: &FunctionProfile| {
            it.blocks.iter().all(|it| it.warps.is_some()) && it.guarded.iter().all(|it| it.threads.is_some())
        };
        notes.extend(
            (!self.profile.functions.iter().all(is_whole)).then(|| {
                "Where the profile lacks warps or guards, warps are taken to be full and guards to hold.".into()
            }),
        );
        let missing =
            counts.executions.iter().find(|it| self.profile.functions.iter().all(|own| own.name != it.function.name));
        notes.extend(missing.map(|it| format!("The profile has no counts for `{}`.", it.function.name)));
        let work = |all: &[Executions]| all.iter().map(|it| it.warps as f64).sum::<f64>();
        let is_uneven = work(&counts.executions) > UNEVEN * work(&executions);
        if !is_exact {
            notes.extend(traffic::scale(&mut counts, &executions));
        }
        counts.assumptions.retain(|it| it.guess == Guess::Address);
        (counts.executions, counts.trap, counts.sampled[1]) = (executions, None, None);
        counts.irregular_loops.clear();
        Ok(Settled { counts, overrides, is_exact, is_uneven, notes })
    }
}
