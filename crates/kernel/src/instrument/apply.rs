//! A profile's counts in place of the interpreter's assumptions.

use super::profile::{CountsProfile, FunctionProfile, describe, fingerprint};
use super::stand_in::{self, Tallied, Tally};
use super::traffic;
use crate::file::Unit;
use crate::{KernelError, Override, analyze};
use picojoule_ptx::{Counts, Executions, Function, Guess, KernelLaunch, Module};
use picojoule_types::Arch;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Every warp of the stand-in runs what any counted warp ran, so it does this many times the work if few did.
const UNEVEN: f64 = 4.0;

/// A [`CountsProfile`] that a user has given, to be used in place of assumptions.
pub struct Measured {
    path: PathBuf,
    profile: CountsProfile,
}

/// What a profile makes of one launch.
pub struct Settled<'u> {
    /// The profile's instructions, with the stand-in's traffic.
    pub counts: Counts<'u>,
    /// Under which the interpreter's warps go much as the counted ones did.
    pub overrides: BTreeMap<u32, Override>,
    /// The figures of memory are exact too.
    pub is_exact: bool,
    /// A few warps do most of the work, and the profile does not say which.
    pub is_uneven: bool,
    /// Where the counts come from, and what is still estimated.
    pub notes: Vec<String>,
}

/// By instruction.
fn tallies(function: &Function, own: &FunctionProfile) -> Option<Vec<Tally>> {
    let mut all = vec![Tally::default(); function.instructions.len()];
    for block in &own.blocks {
        let warps = block.warps.unwrap_or(block.threads.div_ceil(32));
        let [first, end] = block.instructions;
        all.get_mut(first..end)?.fill(Tally { warps, reached: block.threads, passed: block.threads });
    }
    for guarded in &own.guarded {
        let tally = all.get_mut(guarded.instruction)?;
        tally.passed = guarded.threads.unwrap_or(tally.reached);
    }
    Some(all)
}

/// Whether it has every count that can be switched off.
fn is_whole(function: &FunctionProfile) -> bool {
    let has_warps = function.blocks.iter().all(|block| block.warps.is_some());
    has_warps && function.guarded.iter().all(|guarded| guarded.threads.is_some())
}

fn warp_instructions(executions: &[Executions]) -> f64 {
    executions.iter().map(|each| each.warps as f64).sum()
}

/// The instructions that some warp was counted to execute.
fn executions<'u>(module: &'u Module, counted: &[Tallied]) -> Vec<Executions<'u>> {
    let mut executions = Vec::new();
    for Tallied { index, tallies, .. } in counted {
        let function = &module.functions[*index];
        let first_site: usize = module.functions[..*index].iter().map(|earlier| earlier.instructions.len()).sum();
        for (at, (instruction, tally)) in function.instructions.iter().zip(tallies).enumerate() {
            if tally.warps > 0 {
                executions.push(Executions {
                    site: first_site + at,
                    function,
                    instruction,
                    warps: tally.warps.into(),
                    threads: tally.passed.into(),
                });
            }
        }
    }
    executions
}

impl Measured {
    /// `path` names the profile in errors.
    pub fn new(path: &Path, profile: CountsProfile) -> Self {
        Self { path: path.to_owned(), profile }
    }

    /// The target of the PTX that was counted.
    pub fn arch(&self) -> Option<Arch> {
        self.profile.arch
    }

    fn fault(&self, problem: String) -> KernelError {
        KernelError::BadCounts { path: self.path.clone(), problem }
    }

    fn function(&self, name: &str) -> Option<&FunctionProfile> {
        self.profile.functions.iter().find(|function| function.name == name)
    }

    fn check(&self, unit: &Unit, kernel: &Function, launch: &KernelLaunch) -> Result<(), KernelError> {
        let is_kernel = |function: &&FunctionProfile| unit.module.kernel(&function.name).is_some();
        let kernels: Vec<_> = self.profile.functions.iter().filter(is_kernel).collect();
        let own = match kernels[..] {
            [own] if own.name == kernel.name => own,
            _ => return Err(self.fault(format!("it is not of one launch of `{}` alone", kernel.name))),
        };
        if let Some(theirs) = &self.profile.launch
            && *theirs != describe(launch)
        {
            return Err(self.fault(format!("it is of another launch: {theirs}")));
        }
        let threads = launch.grid.iter().fold(launch.threads_per_block(), |all, &size| all.saturating_mul(size.into()));
        if own.entries != threads {
            return Err(self.fault(format!("it counts {} threads, and this launch has {threads}", own.entries)));
        }
        Ok(())
    }

    /// The counts of each of the module's functions that the profile has.
    fn tally(&self, module: &Module) -> Result<Vec<Tallied>, KernelError> {
        let mut counted = Vec::new();
        for (index, function) in module.functions.iter().enumerate() {
            let Some(own) = self.function(&function.name) else { continue };
            match tallies(function, own) {
                Some(tallies) if own.fingerprint == fingerprint(function) => {
                    counted.push(Tallied { index, entries: own.entries, tallies });
                }
                _ => return Err(self.fault(format!("`{}` was other code when it was counted", function.name))),
            }
        }
        Ok(counted)
    }

    fn notes(&self, stand_in: &Counts) -> Vec<String> {
        let counted_on = &self.profile.counted_on;
        let path = self.path.display();
        let mut notes = vec![format!("The instructions were counted on {counted_on}, and are read from {path}.")];
        if !self.profile.functions.iter().all(is_whole) {
            notes
                .push("Where the profile lacks warps or guards, warps are taken to be full and guards to hold.".into());
        }
        if let Some(missing) = stand_in.executions.iter().find(|each| self.function(&each.function.name).is_none()) {
            notes.push(format!("The profile has no counts for `{}`.", missing.function.name));
        }
        notes
    }

    /// The counts of a launch by this profile. Fails if that is of other code, or of another launch.
    ///
    /// A profile holds no addresses, so the traffic comes from a stand-in: the same launch on the interpreter.
    pub fn settle<'u>(
        &self,
        unit: &'u Unit,
        kernel: &Function,
        launch: &KernelLaunch,
    ) -> Result<Settled<'u>, KernelError> {
        self.check(unit, kernel, launch)?;
        let counted = self.tally(&unit.module)?;
        let executions = executions(&unit.module, &counted);
        let overrides = stand_in::overrides(&unit.module, &counted);
        let mut counts = analyze::count(unit, kernel, launch, &overrides)?;
        let is_exact = counts.is_exact() && counts.executions == executions;
        let is_uneven = warp_instructions(&counts.executions) > UNEVEN * warp_instructions(&executions);
        let mut notes = self.notes(&counts);
        if !is_exact {
            notes.extend(traffic::scale(&mut counts, &executions));
        }
        // All that the stand-in doubted of the control flow is now counted.
        counts.executions = executions;
        counts.assumptions.retain(|assumption| assumption.guess == Guess::Address);
        counts.trap = None;
        counts.sampled[1] = None;
        counts.irregular_loops.clear();
        Ok(Settled { counts, overrides, is_exact, is_uneven, notes })
    }
}
