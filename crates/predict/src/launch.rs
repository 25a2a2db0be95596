//! A launch's time, power and energy, without running it.

use crate::{Basis, Model, Modelled, PredictError, PredictWarning, Profile, Subject, is_unmodelled, ordinary_paths};
use picojoule_kernel::analyze::{self, dynamic, resources};
use picojoule_kernel::instrument::Measured;
use picojoule_kernel::{KernelError, KernelFile, LaunchSpec, Override, Unit};
use picojoule_ptx::{Counts, Function, Guess};
use picojoule_types::analysis::Resources;
use picojoule_types::{Table, Warnings, prediction::Prediction};
use std::collections::BTreeMap;

/// A launch to predict.
#[derive(Clone, Debug)]
pub struct Request {
    /// The kernels.
    pub file: KernelFile,
    /// Needed if the file has several.
    pub kernel: Option<String>,
    /// Its sizes and arguments.
    pub launch: LaunchSpec,
    /// What to assume of lines that depend on data.
    pub overrides: BTreeMap<u32, Override>,
    /// The GPU, and its costs.
    pub basis: Basis,
    /// Its measured time, in place of the model's.
    pub time_s: Option<f64>,
}

/// What the counts rest on, and what is wrong with the launch.
#[derive(Default)]
pub struct Cautions {
    pub assumptions: Vec<String>,
    pub warnings: Warnings,
}

fn cautions(unit: &Unit, counts: &Counts, given: &BTreeMap<u32, Override>, may_be_exact: bool) -> Cautions {
    let (mut addresses, mut ordinary, mut found, decided) =
        (Vec::new(), Vec::new(), Vec::new(), ordinary_paths(counts));
    for each in &counts.assumptions {
        let summary = dynamic::summary(unit, each);
        if each.guess == Guess::Address {
            addresses.push(each.instruction);
        } else if decided.contains_key(&summary.line) && !given.contains_key(&summary.line) {
            ordinary.push(each.instruction);
        } else {
            let flag = summary.flag.map(|flag| format!(" To change that: {flag}")).unwrap_or_default();
            let place = summary.source.unwrap_or(summary.opcode);
            found.push(format!("Line {} ({place}) depends on data: {}.{flag}", summary.line, summary.assumed));
        }
    }
    found.extend(dynamic::listed(&addresses, "the addresses depend on data, which is taken to be random."));
    found.extend(dynamic::listed(&ordinary, "a test for extreme values is taken to find ordinary ones."));
    let unmodelled = counts.unmodelled.iter().copied().filter(|it| is_unmodelled(it)).collect();
    let loop_lines: Vec<u32> = given.keys().copied().filter(|_| !counts.assumptions.is_empty()).collect();
    found.extend(dynamic::notes(&Counts { unmodelled, footprints: Vec::new(), ..counts.clone() }, given, &loop_lines));
    let mut warnings = Warnings::default();
    if may_be_exact {
        warnings.add_all(dynamic::overruns(counts));
    }
    if let Some(first) = counts.diagnostics.first() {
        warnings.add(PredictWarning::FaultyPtx { first: first.to_string() });
    }
    Cautions { assumptions: found, warnings }
}

/// A launch as a user gives it.
pub struct Given<'a> {
    pub unit: &'a Unit,
    pub kernel: &'a Function,
    pub launch: &'a LaunchSpec,
    pub overrides: &'a BTreeMap<u32, Override>,
    pub measured: Option<&'a Measured>,
}

impl Given<'_> {
    /// Hands `then` the modelled launch, its counts and what those assume.
    pub fn model<T>(
        &self,
        model: &Model,
        resources: impl FnOnce() -> Option<Resources>,
        then: impl FnOnce(&Modelled, &Counts, Cautions) -> T,
    ) -> Result<T, PredictError> {
        let Self { unit, kernel, overrides, .. } = *self;
        if unit.cubin.is_some() {
            let problem = "it is a cubin, which holds no PTX to predict from".into();
            return Err(KernelError::BadKernelFile { path: unit.name.clone().into(), problem }.into());
        }
        unit.refuse(self.launch.mistyped(kernel))?;
        let launch = self.launch.resolve(None)?;
        let settled = self.measured.map(|it| it.settle(unit, kernel, &launch)).transpose()?;
        let is_uneven = settled.as_ref().is_some_and(|it| it.is_uneven);
        let (mut decided, mut counts, notes, may_be_exact) = match settled {
            Some(it) => (it.overrides, it.counts, it.notes, it.is_exact),
            None => (overrides.clone(), analyze::count(unit, kernel, &launch, overrides)?, Vec::new(), true),
        };
        let ordinary = ordinary_paths(&counts);
        if !ordinary.is_empty() {
            decided = ordinary.into_iter().chain(decided).collect();
            counts = analyze::count(unit, kernel, &launch, &decided)?;
        }
        let modelled = model.time(
            Subject { module: &unit.module, kernel, launch: &launch, overrides: &decided },
            &counts,
            resources,
        );
        let modelled = modelled.map_err(|error| match error {
            PredictError::Run(error) => unit.blame(error, false).into(),
            error => error,
        })?;
        let mut cautions = cautions(unit, &counts, overrides, may_be_exact);
        cautions.assumptions.splice(..0, notes);
        if is_uneven {
            cautions.warnings.add(PredictWarning::UnevenWarps);
        }
        Ok(then(&modelled, &counts, cautions))
    }
}

/// What ptxas says of `kernel`, or of all kernels, for the profile's architecture or the nearest that it can do.
pub fn assemble(unit: &Unit, profile: &Profile, kernel: Option<&str>, basis: &Basis) -> resources::Assembled {
    let arch = resources::arch_for(unit, None);
    let arch = if arch.number >= profile.arch.number { arch } else { profile.arch };
    if basis.skips_ptxas { Ok(BTreeMap::new()) } else { resources::assemble(unit, arch, kernel) }
}

/// What is amiss with a module, whatever its launch.
pub fn doubts(unit: &Unit, profile: &Profile) -> Warnings {
    let mut found = Warnings::default();
    if let Some((target, _)) = picojoule_ptx::check::target_of(&unit.module)
        && target > profile.arch.max(resources::OLDEST_ARCH).number
    {
        found.add(PredictWarning::PtxTooNew { target, arch: profile.arch });
    }
    let unread = &unit.module.diagnostics;
    if let Some(first) = unread.first() {
        found.add(PredictWarning::UnreadStatements { count: unread.len(), first: first.to_string() });
    }
    found
}

/// Predicts a launch, and shows its counts to `look`. `table` is the basis's, and `measured` replaces the assumptions.
pub fn predict(
    request: &Request,
    table: Option<&Table>,
    measured: Option<&Measured>,
    look: impl FnOnce(&Counts),
) -> Result<Prediction, PredictError> {
    let model = request.basis.model(table)?;
    let profile = model.profile();
    let mut file = request.file.clone();
    file.arch = file.arch.or(measured.and_then(Measured::arch)).or(Some(profile.arch.max(resources::OLDEST_ARCH)));
    let units = file.load()?;
    let (unit, kernel) = file.choose(&units, request.kernel.as_deref())?;
    let given = Given { unit, kernel, launch: &request.launch, overrides: &request.overrides, measured };
    let mut refusal = None;
    let mut prediction = std::thread::scope(|scope| {
        let assembler = scope.spawn(|| assemble(unit, profile, Some(&kernel.name), &request.basis));
        let resources = || assembler.join().ok()?.map_err(|why| refusal = Some(why)).ok()?.remove(&kernel.name);
        given.model(&model, resources, |modelled, counts, cautions| {
            look(counts);
            let mut prediction = modelled.predict(request.time_s);
            prediction.assumptions.splice(..0, cautions.assumptions);
            prediction.warnings.add_all(cautions.warnings);
            prediction
        })
    })?;
    prediction.warnings.add_all(doubts(unit, profile));
    prediction.warnings.add_all(refusal.map(|why| PredictWarning::RegistersUnknown { why }));
    Ok(prediction)
}
