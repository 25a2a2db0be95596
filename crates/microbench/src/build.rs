//! Takes catalogue entries to loadable modules, with a verdict on each.

use crate::aliases::confirm_spellings;
use crate::assemble::{Unit, assemble};
use crate::generate::{Kernel, Rows};
use crate::judge::{judge_code, judge_values};
use crate::{Entry, Recipe, latency::chained, memo, merge::merge_rows, module_text, probe::Probe};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Arch, Benchmark, Module, Role, Verdict};
use rayon::prelude::*;
use std::collections::HashMap;

/// Why there is no build at all. A kernel that fails its audit is no error: it has a verdict.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum BuildError {
    /// ptxas refuses even an empty module for the architecture.
    #[error("ptxas {version} cannot assemble for {arch}: {log}")]
    #[strum(serialize = "tool-unknown-arch")]
    UnknownArch {
        /// The one that was asked for.
        arch: Arch,
        /// The version of ptxas.
        version: String,
        /// Its first complaint.
        log: String,
    },
    /// A recipe cannot be written out as a kernel.
    #[error("recipe `{id}`: {problem}")]
    #[strum(serialize = "recipe-invalid")]
    Recipe {
        /// The id of its row.
        id: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A tool could not be run.
    #[error(transparent)]
    #[strum(transparent)]
    Tool(#[from] ToolError),
}

/// What to build beside the rows' own loops. Aliases and latencies need the tools.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// Probes that confirm the other spellings which each recipe claims.
    pub aliases: bool,
    /// Each row's opcode in one dependent chain.
    pub latencies: bool,
    /// Each row's loop at another length.
    pub resized: bool,
}

/// What [`build`] makes.
#[derive(Clone, Debug)]
pub struct Build {
    /// One for each entry, whatever its verdict, and then the extras that can be measured.
    pub benchmarks: Vec<Benchmark>,
    /// The code of those that can be measured.
    pub modules: Vec<BuiltModule>,
}

/// A module to load, and what it is loaded for.
#[derive(Clone, Debug)]
pub struct BuiltModule {
    /// Its PTX, with the audited cubin if there is one.
    pub module: Module,
    /// The ids of the benchmarks that are to be launched from it.
    pub benchmarks: Vec<String>,
}

/// Writes each entry's kernel for `arch`, and judges it.
/// Audits with `toolkit`; without one, the modules are PTX for the driver's JIT.
/// `entries` must hold the companions of each entry, as [`crate::Catalogue`]'s selections do.
pub fn build(entries: &[&Entry], arch: Arch, toolkit: Option<&Toolkit>, extras: Extras) -> Result<Build, BuildError> {
    let subject = format!("{arch} {extras:?} {entries:?}");
    let Some(toolkit) = toolkit else {
        return build_anew(entries, arch, None, extras);
    };
    if let Some(known) = memo::recall(&subject, arch, toolkit) {
        return Ok(known);
    }
    let built = build_anew(entries, arch, Some(toolkit), extras)?;
    memo::remember(&subject, &built, toolkit);
    Ok(built)
}

fn build_anew(entries: &[&Entry], arch: Arch, toolkit: Option<&Toolkit>, extras: Extras) -> Result<Build, BuildError> {
    let rows = entries.iter().map(|entry| (entry.id.as_str(), entry.recipe().opcode.as_str())).collect();
    let mut builder = Builder { arch, toolkit, rows, done: HashMap::new(), modules: Vec::new() };
    // An audit needs the verdicts of the companions, so they go first.
    let deepest = entries.iter().map(|entry| entry.companion_depth).max().unwrap_or(0);
    for depth in 0..=deepest {
        builder.try_forms(entries.iter().copied().filter(|entry| entry.companion_depth == depth).collect())?;
    }
    builder.add_stamps(entries)?;

    let mut derived = Vec::new();
    if extras.latencies {
        derived.extend(builder.latency_chains(entries)?);
    }
    if extras.resized {
        derived.extend(builder.resized(entries)?);
    }

    let mut kernels: Vec<Kernel> = entries.iter().filter_map(|entry| builder.done.remove(&entry.id)).collect();
    if extras.aliases
        && let Some(toolkit) = toolkit
    {
        confirm_spellings(&mut kernels, arch, toolkit)?;
    }
    kernels.extend(derived);
    let mut benchmarks: Vec<Benchmark> = kernels.into_iter().map(|kernel| kernel.benchmark).collect();
    merge_rows(&mut benchmarks);
    Ok(Build { benchmarks, modules: builder.modules })
}

/// What a verdict says of a loop, whatever registers it uses.
fn loop_counts(verdict: &Verdict) -> Option<impl PartialEq> {
    let Verdict::Passed { machine_code, sass, loop_instructions, overhead_instructions, .. } = verdict else {
        return None;
    };
    Some((machine_code, sass, loop_instructions, overhead_instructions))
}

fn is_rejected(kernel: &Kernel) -> bool {
    matches!(kernel.benchmark.verdict, Verdict::Rejected { .. })
}

/// What to try if an entry's first form is rejected: the others, and then all of them reshaped.
fn fallback_forms(entry: &Entry) -> impl Iterator<Item = Recipe> {
    let reshaped = entry.recipes.iter().flat_map(Recipe::reshaped);
    entry.recipes[1..].iter().cloned().chain(reshaped)
}

struct Builder<'a> {
    arch: Arch,
    toolkit: Option<&'a Toolkit>,
    rows: Rows<'a>,
    /// The judged kernel of each entry so far, by id.
    done: HashMap<String, Kernel>,
    modules: Vec<BuiltModule>,
}

impl Builder<'_> {
    fn first_form(&self, entry: &Entry) -> Result<Kernel, BuildError> {
        let kernel = Kernel::new(entry.recipe(), &entry.family, &self.rows);
        kernel.map_err(|problem| BuildError::Recipe { id: entry.id.clone(), problem })
    }

    /// Takes each entry's first form that is not rejected. If all are rejected, the first one's reason stands.
    fn try_forms(&mut self, entries: Vec<&Entry>) -> Result<(), BuildError> {
        let first_forms = entries.par_iter().map(|entry| self.first_form(entry));
        let mut kernels: Vec<Kernel> = first_forms.collect::<Result<_, _>>()?;
        let mut others: Vec<_> = entries.iter().map(|entry| (entry, fallback_forms(entry))).collect();
        while !kernels.is_empty() {
            self.judge(&mut kernels)?;
            for kernel in kernels {
                tracing::debug!(kernel.benchmark.id, kernel.recipe.steps, verdict = ?kernel.benchmark.verdict);
                if !is_rejected(&kernel) || !self.done.contains_key(&kernel.benchmark.id) {
                    self.done.insert(kernel.benchmark.id.clone(), kernel);
                }
            }
            others.retain(|(entry, _)| self.done.get(&entry.id).is_some_and(is_rejected));
            kernels = Vec::new();
            for (entry, forms) in &mut others {
                kernels.extend(forms.find_map(|recipe| Kernel::new(&recipe, &entry.family, &self.rows).ok()));
            }
        }
        Ok(())
    }

    /// Code outside a loop can sway the assembler inside it, so a kernel gets stamps only if its loop stays the same.
    fn add_stamps(&mut self, entries: &[&Entry]) -> Result<(), BuildError> {
        let mut stamped: Vec<Kernel> = entries.par_iter().filter_map(|entry| self.stamped(entry)).collect();
        let plain_modules = self.modules.len();
        self.judge(&mut stamped)?;
        stamped.retain(|kernel| self.keeps_its_loop(&kernel.benchmark));
        for (at, module) in self.modules.iter_mut().enumerate() {
            let has_stamps = at >= plain_modules;
            module.benchmarks.retain(|id| stamped.iter().any(|each| each.benchmark.id == *id) == has_stamps);
        }
        self.modules.retain(|module| !module.benchmarks.is_empty());
        for kernel in stamped {
            self.done.insert(kernel.benchmark.id.clone(), kernel);
        }
        Ok(())
    }

    fn stamped(&self, entry: &Entry) -> Option<Kernel> {
        let Kernel { recipe, benchmark, .. } = self.done.get(&entry.id)?;
        if !benchmark.verdict.has_passed() && benchmark.role != Role::Reference {
            return None;
        }
        Kernel::new(&Recipe { stamps: true, ..recipe.clone() }, &entry.family, &self.rows).ok()
    }

    fn keeps_its_loop(&self, stamped: &Benchmark) -> bool {
        let Some(plain) = self.done.get(&stamped.id) else { return false };
        stamped.verdict.is_measurable() && loop_counts(&plain.benchmark.verdict) == loop_counts(&stamped.verdict)
    }

    fn latency_chains(&mut self, entries: &[&Entry]) -> Result<Vec<Kernel>, BuildError> {
        let kernels = entries.par_iter().filter_map(|entry| self.done.get(&entry.id));
        let rows = kernels.filter(|row| row.benchmark.role.has_row() && row.benchmark.verdict.has_passed());
        let mut chains: Vec<Kernel> = rows.filter_map(|row| chained(row, &self.rows)).collect();
        self.judge(&mut chains)?;
        for chain in &chains {
            tracing::debug!(chain.benchmark.id, verdict = ?chain.benchmark.verdict);
        }
        chains.retain(|chain| chain.benchmark.verdict.is_measurable());
        Ok(chains)
    }

    /// Each row's loop at twice its length, or at half of it where that is too long to pass the audit.
    fn resized(&mut self, entries: &[&Entry]) -> Result<Vec<Kernel>, BuildError> {
        let mut found: Vec<Kernel> = Vec::new();
        let mut left = entries.to_vec();
        for (name, halves) in [("doubled", 4), ("halved", 1)] {
            let mut kernels: Vec<Kernel> = left.par_iter().filter_map(|it| self.resize(it, name, halves)).collect();
            self.judge(&mut kernels)?;
            found.extend(kernels.into_iter().filter(|kernel| kernel.benchmark.verdict.is_measurable()));
            left.retain(|entry| found.iter().all(|other| other.benchmark.derived_from.as_ref() != Some(&entry.id)));
        }
        Ok(found)
    }

    /// A row's loop at `halves` halves of its length.
    fn resize(&self, entry: &Entry, name: &str, halves: u32) -> Option<Kernel> {
        let Kernel { recipe, benchmark, .. } = self.done.get(&entry.id)?;
        if !benchmark.role.has_row() || !benchmark.verdict.is_measurable() {
            return None;
        }
        let id = format!("{}@{name}", recipe.id);
        let steps = recipe.steps * halves / 2;
        let recipe = Recipe { id, steps, role: Role::Baseline, stamps: false, ..recipe.clone() };
        let mut kernel = Kernel::new(&recipe, &entry.family, &self.rows).ok()?;
        kernel.benchmark.derived_from = Some(entry.id.clone());
        Some(kernel)
    }

    /// Gives each kernel its verdict, and keeps the modules of those that can be measured.
    fn judge(&mut self, kernels: &mut [Kernel]) -> Result<(), BuildError> {
        match self.toolkit {
            Some(toolkit) => self.judge_assembled(kernels, toolkit)?,
            None => {
                for kernel in kernels.iter_mut() {
                    kernel.benchmark.verdict = kernel.recipe.unassembled_verdict(self.arch);
                }
                kernels.par_iter_mut().for_each(judge_values);
            }
        }
        // One module each, so that a kernel which the JIT refuses costs only its own row.
        for Kernel { recipe, benchmark, .. } in kernels.iter().filter(|each| each.benchmark.verdict.is_unaudited()) {
            let ptx = module_text(self.arch, &recipe.ptx_version, [benchmark.ptx.as_str()]);
            let module = Module { ptx, cubin: None };
            self.modules.push(BuiltModule { module, benchmarks: vec![benchmark.id.clone()] });
        }
        Ok(())
    }

    fn judge_assembled(&mut self, kernels: &mut [Kernel], toolkit: &Toolkit) -> Result<(), BuildError> {
        let probes: Vec<Option<Probe>> = kernels.iter().map(Probe::of).collect();
        let mut units = Vec::new();
        for (kernel, probe) in kernels.iter().zip(&probes) {
            let text = kernel.benchmark.ptx.clone() + probe.as_ref().map_or("", |probe| &probe.ptx);
            units.push(Unit { id: &kernel.benchmark.id, ptx_version: &kernel.recipe.ptx_version, text });
        }
        let assembled = assemble(&units, self.arch, toolkit)?;
        kernels.par_iter_mut().zip(&probes).for_each(|(kernel, probe)| {
            judge_code(kernel, probe.as_ref(), &assembled, &self.done);
            judge_values(kernel);
        });
        for (module, mut ids) in assembled.modules {
            ids.retain(|id| kernels.iter().any(|each| each.benchmark.id == *id && each.benchmark.verdict.has_passed()));
            if !ids.is_empty() {
                self.modules.push(BuiltModule { module, benchmarks: ids });
            }
        }
        Ok(())
    }
}
