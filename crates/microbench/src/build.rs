//! Takes catalogue entries to loadable modules, with a verdict on each.

use crate::aliases::confirm_spellings;
use crate::assemble::{Unit, assemble};
use crate::forms::{Form, judge_unread};
use crate::generate::{Kernel, Rows};
use crate::judge::{judge_code, judge_values};
use crate::{Entry, Recipe, latency::chained, memo, merge::merge_rows, module_text, probe::Probe, richest};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Arch, Benchmark, Module, Role, Verdict};
use rayon::prelude::*;
use std::collections::HashMap;

/// Why there is no build at all. A kernel that fails its audit is no error: it has a verdict.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum BuildError {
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

/// What stands between the recipes and the card.
#[derive(Clone, Copy)]
pub enum Tools<'a> {
    /// These assemble and audit every loop, and the card gets those very cubins.
    Auditing(&'a Toolkit),
    /// The driver gets PTX for this architecture, in the forms that are known to pass the audit there.
    Absent(Arch),
}

impl<'a> Tools<'a> {
    /// The toolkit if there is one, which then knows the architecture itself.
    pub fn of(toolkit: Option<&'a Toolkit>, arch: Arch) -> Self {
        toolkit.map_or(Self::Absent(arch), Self::Auditing)
    }

    pub(crate) fn arch(self) -> Arch {
        match self {
            Self::Auditing(toolkit) => toolkit.arch,
            Self::Absent(arch) => arch,
        }
    }
}

/// Writes each entry's kernel, and judges it.
/// `entries` must hold the companions of each entry, as [`crate::Catalogue`]'s selections do.
pub fn build(entries: &[&Entry], tools: Tools, extras: Extras) -> Result<Build, BuildError> {
    let Tools::Auditing(toolkit) = tools else {
        return build_anew(entries, tools, extras);
    };
    let subject = format!("{} {extras:?} {entries:?}", toolkit.arch);
    if let Some(known) = memo::recall(&subject, toolkit) {
        return Ok(known);
    }
    let built = build_anew(entries, tools, extras)?;
    memo::remember(&subject, &built, toolkit);
    Ok(built)
}

fn build_anew(entries: &[&Entry], tools: Tools, extras: Extras) -> Result<Build, BuildError> {
    let mut builder = Builder::new(entries, tools);
    for level in companions_first(entries) {
        builder.try_forms(&level)?;
    }

    let mut derived = Vec::new();
    if extras.latencies {
        derived.extend(builder.latency_chains(entries)?);
    }
    if extras.resized {
        derived.extend(builder.resized(entries)?);
    }

    let mut kernels: Vec<Kernel> = entries.iter().filter_map(|entry| builder.done.remove(&entry.id)).collect();
    if extras.aliases
        && let Tools::Auditing(toolkit) = tools
    {
        confirm_spellings(&mut kernels, toolkit)?;
    }
    kernels.extend(derived);
    let mut benchmarks: Vec<Benchmark> = kernels.into_iter().map(|kernel| kernel.benchmark).collect();
    merge_rows(&mut benchmarks);
    Ok(Build { benchmarks, modules: builder.modules })
}

/// `entries` in groups that borrow only from earlier groups: an audit needs the verdicts of the companions.
pub fn companions_first<'a>(entries: &[&'a Entry]) -> Vec<Vec<&'a Entry>> {
    let mut sorted = entries.to_vec();
    sorted.sort_by_key(|entry| entry.companion_depth);
    sorted.chunk_by(|a, b| a.companion_depth == b.companion_depth).map(<[_]>::to_vec).collect()
}

fn is_rejected(kernel: &Kernel) -> bool {
    matches!(kernel.benchmark.verdict, Verdict::Rejected { .. })
}

pub struct Builder<'a> {
    tools: Tools<'a>,
    rows: Rows<'a>,
    /// The judged kernel of each entry so far, by id.
    done: HashMap<String, Kernel>,
    modules: Vec<BuiltModule>,
}

impl<'a> Builder<'a> {
    pub fn new(entries: &[&'a Entry], tools: Tools<'a>) -> Self {
        let rows = entries.iter().map(|entry| (entry.id.as_str(), entry.recipe().opcode.as_str())).collect();
        Self { tools, rows, done: HashMap::new(), modules: Vec::new() }
    }

    pub fn kernel(&self, entry: &Entry, form: Form) -> Result<Kernel, BuildError> {
        let kernel = form.recipe(entry).and_then(|recipe| Kernel::new(&recipe, &entry.family, &self.rows));
        kernel.map_err(|problem| BuildError::Recipe { id: entry.id.clone(), problem })
    }

    /// Keeps the first kernel of each id that is not rejected. If all are rejected, the first one's reason stands.
    pub fn keep(&mut self, kernel: Kernel) {
        tracing::debug!(kernel.benchmark.id, kernel.recipe.steps, verdict = ?kernel.benchmark.verdict);
        let kept = self.done.get(&kernel.benchmark.id);
        if kept.is_none_or(|kept| is_rejected(kept) && !is_rejected(&kernel)) {
            self.done.insert(kernel.benchmark.id.clone(), kernel);
        }
    }

    /// Starts with the form that is known to pass, and goes on to the others where it does not.
    fn try_forms(&mut self, entries: &[&Entry]) -> Result<(), BuildError> {
        let is_audited = matches!(self.tools, Tools::Auditing(_));
        let arch = self.tools.arch();
        let first_forms = entries.par_iter().map(|entry| self.kernel(entry, Form::first(entry, arch, is_audited)));
        let mut kernels: Vec<Kernel> = first_forms.collect::<Result<_, _>>()?;
        let mut others: Vec<_> = entries.iter().map(|entry| (entry, Form::others(entry, arch))).collect();
        while !kernels.is_empty() {
            self.judge(&mut kernels)?;
            for kernel in std::mem::take(&mut kernels) {
                self.keep(kernel);
            }
            others.retain(|(entry, _)| is_audited && self.done.get(&entry.id).is_some_and(is_rejected));
            for (entry, forms) in &mut others {
                kernels.extend(forms.find_map(|form| self.kernel(entry, form).ok()));
            }
        }
        for entry in entries {
            self.add_line(entry);
        }
        Ok(())
    }

    /// Says which line of a user's file a rejection is about.
    fn add_line(&mut self, entry: &Entry) {
        if let Some(place) = &entry.place
            && let Some(kernel) = self.done.get_mut(&entry.id)
            && let Verdict::Rejected { reason } = &mut kernel.benchmark.verdict
        {
            *reason += &format!(" ({}, line {})", place.file, place.line_of(reason));
        }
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

    pub fn arch(&self) -> Arch {
        self.tools.arch()
    }

    /// Gives each kernel its verdict, and keeps the modules of those that can be measured.
    fn judge(&mut self, kernels: &mut [Kernel]) -> Result<(), BuildError> {
        self.judge_audited(kernels, judge_values)?;
        // What a toolkit is too old for goes to the driver, which knows the card's own features.
        let arch = if matches!(self.tools, Tools::Auditing(_)) { richest(self.arch()) } else { self.arch() };
        kernels.par_iter_mut().filter(|each| each.benchmark.verdict.is_unaudited()).for_each(|kernel| {
            judge_unread(kernel, arch);
            judge_values(kernel);
        });
        // One module each, so that a kernel which the JIT refuses costs only its own row.
        for Kernel { recipe, benchmark, .. } in kernels.iter().filter(|each| each.benchmark.verdict.is_unaudited()) {
            let ptx = module_text(arch, &recipe.ptx_version, [benchmark.ptx.as_str()]);
            let module = Module { ptx, cubin: None };
            self.modules.push(BuiltModule { module, benchmarks: vec![benchmark.id.clone()] });
        }
        Ok(())
    }

    /// Judges those that the toolkit can assemble, if there is one. Those whose code passes go on to `then`.
    pub fn judge_audited(
        &mut self,
        kernels: &mut [Kernel],
        then: impl Fn(&mut Kernel) + Sync,
    ) -> Result<(), BuildError> {
        let Tools::Auditing(toolkit) = self.tools else { return Ok(()) };
        let probes: Vec<Option<Probe>> = kernels.iter().map(Probe::of).collect();
        let mut units = Vec::new();
        for (kernel, probe) in kernels.iter().zip(&probes) {
            let text = kernel.benchmark.ptx.clone() + probe.as_ref().map_or("", |probe| &probe.ptx);
            units.push(Unit { id: &kernel.benchmark.id, ptx_version: &kernel.recipe.ptx_version, text });
        }
        let assembled = assemble(&units, toolkit)?;
        kernels.par_iter_mut().zip(&probes).for_each(|(kernel, probe)| {
            judge_code(kernel, probe.as_ref(), &assembled, &self.done);
            if kernel.benchmark.verdict.has_passed() {
                then(kernel);
            }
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
