//! Takes catalogue entries to loadable modules, with a verdict on each.

use crate::aliases::{confirm_spellings, merge_rows};
use crate::assemble::{Assembled, Unit, assemble};
use crate::generate::{Kernel, Rows};
use crate::{
    Entry, Recipe, TrialError, audit::audit, latency::chained, liveness::liveness, memo, module_text, probe::Probe,
};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Arch, Benchmark, Module, Role, Verdict};
use rayon::prelude::*;
use std::collections::HashMap;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum BuildError {
    #[error("ptxas {version} cannot assemble for {arch}: {log}")]
    #[strum(serialize = "tool-unknown-arch")]
    UnknownArch { arch: Arch, version: String, log: String },
    #[error("recipe `{id}`: {problem}")]
    #[strum(serialize = "recipe-invalid")]
    Recipe { id: String, problem: String },
    #[error(transparent)]
    #[strum(transparent)]
    Tool(#[from] ToolError),
}

/// What to build beside the rows' own loops. Aliases and latencies need the tools.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub aliases: bool,
    pub latencies: bool,
    /// Each row's loop at another length.
    pub resized: bool,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub benchmarks: Vec<Benchmark>,
    pub modules: Vec<BuiltModule>,
}

#[derive(Clone, Debug)]
pub struct BuiltModule {
    pub module: Module,
    /// The ids of the benchmarks that are to be launched from it.
    pub benchmarks: Vec<String>,
}

/// Audits with `toolkit`; without one, the modules are PTX for the driver's JIT.
/// `entries` must hold the companions of each entry, as [`crate::Catalogue`]'s selections do.
pub fn build(entries: &[&Entry], arch: Arch, toolkit: Option<&Toolkit>, extras: Extras) -> Result<Build, BuildError> {
    let subject = format!("{arch} {extras:?} {entries:?}");
    if let Some(known) = toolkit.and_then(|toolkit| memo::recall(&subject, arch, toolkit)) {
        return Ok(known);
    }
    let built = build_anew(entries, arch, toolkit, extras)?;
    toolkit.inspect(|toolkit| memo::remember(&subject, &built, toolkit));
    Ok(built)
}

fn build_anew(entries: &[&Entry], arch: Arch, toolkit: Option<&Toolkit>, extras: Extras) -> Result<Build, BuildError> {
    let rows = entries.iter().map(|entry| (entry.id.as_str(), entry.recipe().opcode.as_str())).collect();
    let mut builder = Builder { arch, toolkit, rows, done: HashMap::new(), modules: Vec::new() };
    for depth in 0..=entries.iter().map(|entry| entry.companion_depth).max().unwrap_or(0) {
        builder.try_forms(entries.iter().copied().filter(|entry| entry.companion_depth == depth).collect())?;
    }
    builder.add_stamps(entries)?;
    let chains = entries
        .par_iter()
        .filter_map(|entry| builder.done.get(&entry.id))
        .filter(|row| extras.latencies && row.benchmark.role.has_row() && row.benchmark.verdict.has_passed());
    let mut chains: Vec<Kernel> = chains.filter_map(|row| chained(row, &builder.rows)).collect();
    builder.judge(&mut chains)?;
    chains.iter().for_each(|chain| tracing::debug!(chain.benchmark.id, verdict = ?chain.benchmark.verdict));
    chains.retain(|chain| chain.benchmark.verdict.is_measurable());

    if extras.resized {
        chains.extend(builder.resized(entries)?);
    }

    let mut kernels: Vec<Kernel> = entries.iter().filter_map(|entry| builder.done.remove(&entry.id)).collect();
    if let Some(toolkit) = toolkit.filter(|_| extras.aliases) {
        confirm_spellings(&mut kernels, arch, toolkit)?;
    }
    let mut benchmarks: Vec<Benchmark> = kernels.into_iter().chain(chains).map(|kernel| kernel.benchmark).collect();
    merge_rows(&mut benchmarks);
    Ok(Build { benchmarks, modules: builder.modules })
}

/// Whatever registers it uses.
fn is_same_loop(plain: &Verdict, stamped: &Verdict) -> bool {
    let counts = |verdict: &Verdict| match verdict {
        Verdict::Passed { machine_code, sass, loop_instructions, overhead_instructions, .. } => {
            Some((machine_code.clone(), sass.clone(), *loop_instructions, *overhead_instructions))
        }
        _ => None,
    };
    stamped.is_measurable() && counts(plain) == counts(stamped)
}

struct Builder<'a> {
    arch: Arch,
    toolkit: Option<&'a Toolkit>,
    rows: Rows<'a>,
    done: HashMap<String, Kernel>,
    modules: Vec<BuiltModule>,
}

impl Builder<'_> {
    /// Takes each entry's first form that is not rejected, and then tries them reshaped. If all are rejected, the first one's reason stands.
    fn try_forms(&mut self, entries: Vec<&Entry>) -> Result<(), BuildError> {
        let is_rejected = |kernel: &Kernel| matches!(kernel.benchmark.verdict, Verdict::Rejected { .. });
        let write = |entry: &&Entry| {
            Kernel::new(entry.recipe(), &entry.family, &self.rows)
                .map_err(|problem| BuildError::Recipe { id: entry.id.clone(), problem })
        };
        let mut kernels: Vec<Kernel> = entries.par_iter().map(write).collect::<Result<_, _>>()?;
        let mut others: Vec<_> = entries
            .iter()
            .map(|entry| {
                (entry, entry.recipes[1..].iter().cloned().chain(entry.recipes.iter().flat_map(Recipe::reshaped)))
            })
            .collect();
        while !kernels.is_empty() {
            self.judge(&mut kernels)?;
            for kernel in kernels {
                tracing::debug!(kernel.benchmark.id, kernel.recipe.steps, verdict = ?kernel.benchmark.verdict);
                if !is_rejected(&kernel) || !self.done.contains_key(&kernel.benchmark.id) {
                    self.done.insert(kernel.benchmark.id.clone(), kernel);
                }
            }
            others.retain(|(entry, _)| self.done.get(&entry.id).is_some_and(is_rejected));
            kernels = others
                .iter_mut()
                .filter_map(|(entry, forms)| {
                    forms.find_map(|recipe| Kernel::new(&recipe, &entry.family, &self.rows).ok())
                })
                .collect();
        }
        Ok(())
    }

    /// Code outside a loop can sway the assembler inside it, so a kernel gets stamps only if its loop stays the same.
    fn add_stamps(&mut self, entries: &[&Entry]) -> Result<(), BuildError> {
        let stamp = |entry: &&Entry| {
            let Kernel { recipe, benchmark, .. } = self.done.get(&entry.id)?;
            (benchmark.verdict.has_passed() || benchmark.role == Role::Reference).then_some(())?;
            Kernel::new(&Recipe { stamps: true, ..recipe.clone() }, &entry.family, &self.rows).ok()
        };
        let mut stamped: Vec<Kernel> = entries.par_iter().filter_map(stamp).collect();
        let plain_modules = self.modules.len();
        self.judge(&mut stamped)?;
        stamped.retain(|Kernel { benchmark, .. }| {
            self.done.get(&benchmark.id).is_some_and(|plain| is_same_loop(&plain.benchmark.verdict, &benchmark.verdict))
        });
        for (at, module) in self.modules.iter_mut().enumerate() {
            module.benchmarks.retain(|id| stamped.iter().any(|each| each.benchmark.id == *id) == (at >= plain_modules));
        }
        self.modules.retain(|module| !module.benchmarks.is_empty());
        self.done.extend(stamped.into_iter().map(|kernel| (kernel.benchmark.id.clone(), kernel)));
        Ok(())
    }

    /// Each row's loop at twice its length, or at half of it where that is too long to pass the audit.
    fn resized(&mut self, entries: &[&Entry]) -> Result<Vec<Kernel>, BuildError> {
        let mut found: Vec<Kernel> = Vec::new();
        for (name, halves) in [("doubled", 4), ("halved", 1)] {
            let resize = |entry: &&Entry| {
                let Kernel { recipe, benchmark, .. } = self.done.get(&entry.id)?;
                let is_new = found.iter().all(|other| other.benchmark.derived_from.as_ref() != Some(&entry.id));
                (is_new && benchmark.role.has_row() && benchmark.verdict.is_measurable()).then_some(())?;
                let (id, steps) = (format!("{}@{name}", recipe.id), recipe.steps * halves / 2);
                let recipe = Recipe { id, steps, role: Role::Baseline, stamps: false, ..recipe.clone() };
                let mut kernel = Kernel::new(&recipe, &entry.family, &self.rows).ok()?;
                kernel.benchmark.derived_from = Some(entry.id.clone());
                Some(kernel)
            };
            let mut kernels: Vec<Kernel> = entries.par_iter().filter_map(resize).collect();
            self.judge(&mut kernels)?;
            found.extend(kernels.into_iter().filter(|kernel| kernel.benchmark.verdict.is_measurable()));
        }
        Ok(found)
    }

    /// Gives each kernel its verdict, and keeps the modules of those that can be measured.
    fn judge(&mut self, kernels: &mut [Kernel]) -> Result<(), BuildError> {
        let probes: Vec<Option<Probe>> = kernels.iter().map(Probe::of).collect();
        let units = kernels.iter().zip(&probes).map(|(kernel, probe)| Unit {
            id: &kernel.benchmark.id,
            ptx_version: &kernel.recipe.ptx_version,
            text: kernel.benchmark.ptx.clone() + probe.as_ref().map_or("", |probe| &probe.ptx),
        });
        let assembled =
            self.toolkit.map(|toolkit| assemble(&units.collect::<Vec<_>>(), self.arch, toolkit)).transpose()?;
        kernels.par_iter_mut().zip(&probes).for_each(|(kernel, probe)| {
            kernel.benchmark.verdict = match &assembled {
                Some(assembled) => self
                    .read_code(kernel, probe.as_ref(), assembled)
                    .unwrap_or_else(|reason| Verdict::Rejected { reason }),
                None => kernel.recipe.unassembled_verdict(self.arch),
            };
            let function = assembled.as_ref().and_then(|assembled| assembled.functions.get(&kernel.benchmark.kernel));
            let body =
                function.and_then(|function| function.last_loop()).filter(|_| kernel.benchmark.role != Role::Latency);
            kernel.benchmark.sass_loop = body.map(|body| body.iter().map(|each| each.text.clone() + "\n").collect());
            if kernel.benchmark.verdict.is_measurable() && kernel.benchmark.role != Role::Latency {
                match liveness(kernel) {
                    Ok(toggled_share) => kernel.benchmark.toggled_share = toggled_share,
                    Err(TrialError::NotEmulated(_)) => kernel.benchmark.is_unemulated = true,
                    Err(TrialError::Failed(reason)) => kernel.benchmark.verdict = Verdict::Rejected { reason },
                }
            }
        });
        let has_passed =
            |id: &String| kernels.iter().any(|each| each.benchmark.id == *id && each.benchmark.verdict.has_passed());
        for (module, ids) in assembled.map(|assembled| assembled.modules).unwrap_or_default() {
            let benchmarks: Vec<String> = ids.into_iter().filter(has_passed).collect();
            self.modules.extend((!benchmarks.is_empty()).then_some(BuiltModule { module, benchmarks }));
        }
        // One module each, so that a kernel which the JIT refuses costs only its own row.
        for Kernel { recipe, benchmark, .. } in kernels.iter().filter(|each| each.benchmark.verdict.is_unaudited()) {
            let module =
                Module { ptx: module_text(self.arch, &recipe.ptx_version, [benchmark.ptx.as_str()]), cubin: None };
            self.modules.push(BuiltModule { module, benchmarks: vec![benchmark.id.clone()] });
        }
        Ok(())
    }

    fn read_code(&self, kernel: &Kernel, probe: Option<&Probe>, assembled: &Assembled) -> Result<Verdict, String> {
        if let Some(verdict) = assembled.refused.get(&kernel.benchmark.id) {
            return Ok(verdict.clone());
        }
        let function =
            |name: &String| assembled.functions.get(name).ok_or_else(|| format!("nvdisasm did not list `{name}`"));
        let single = probe.map(|probe| probe.lowering(function(&probe.kernel)?)).transpose()?;
        let verdict_of = |row: &String| self.done.get(row).map_or(&Verdict::Unaudited, |done| &done.benchmark.verdict);
        let companions: Vec<&Verdict> =
            kernel.benchmark.companions.iter().map(|companion| verdict_of(&companion.row)).collect();
        audit(kernel, function(&kernel.benchmark.kernel)?, single, &companions)
    }
}
