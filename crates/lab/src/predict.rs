//! A launch's time, power and energy, without running it.

pub use picojoule_predict::Profile;

use crate::analyze::{self, dynamic, resources};
use crate::instrument::Measured;
use crate::kernel_file::Unit;
use crate::text_file::read_text;
use crate::{Error, KernelFile, LaunchSpec, Override, PredictError};
use picojoule_predict::{Model, Modelled, Subject, is_unmodelled, ordinary_paths};
use picojoule_ptx::{Counts, Function, Guess};
use picojoule_types::analysis::Resources;
use picojoule_types::{Table, prediction::Prediction};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const PAGE: &str = "a prediction's page";

/// Where the constants and the costs come from. At least one is needed.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub table: Option<PathBuf>,
    /// A built-in profile's name, or a profile's file.
    pub device: Option<String>,
    /// In place of the profile's.
    pub clock_mhz: Option<u32>,
    /// The launches follow each other for seconds, so a card that starts slowly has reached its clock.
    pub is_sustained: bool,
    /// Estimate registers without ptxas.
    pub skips_ptxas: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub file: KernelFile,
    pub kernel: Option<String>,
    pub launch: LaunchSpec,
    pub overrides: BTreeMap<u32, Override>,
    /// A profile of the launch, whose counts replace the assumptions.
    pub profile: Option<PathBuf>,
    pub basis: Basis,
    pub time_s: Option<f64>,
    /// Where to write the page.
    pub html: Option<picojoule_store::Destination>,
}

/// Of a profile's file, or else of a built-in one.
pub(crate) fn profile_text(name: &str) -> Result<String, Error> {
    let path = Path::new(name);
    if path.is_file() { read_text(path) } else { Ok(Profile::built_in_text(name)?.into()) }
}

impl Basis {
    pub(crate) fn read_table(&self) -> Result<Option<Table>, Error> {
        Ok(self.table.as_deref().map(picojoule_store::read_table).transpose()?)
    }

    pub(crate) fn named_profile(&self) -> Result<Option<Profile>, Error> {
        let Some(name) = &self.device else { return Ok(None) };
        Ok(Some(Profile::parse(&profile_text(name)?, name)?))
    }

    pub(crate) fn model<'t>(&self, table: Option<&'t Table>) -> Result<Model<'t>, Error> {
        let mut profile = match self.named_profile()? {
            Some(profile) => profile,
            None => Profile::of_table(table.ok_or(Error::NoBasis)?)?,
        };
        profile.cold_start.take_if(|_| self.is_sustained || self.clock_mhz.is_some());
        profile.clock_mhz = self.clock_mhz.map_or(profile.clock_mhz, f64::from);
        Ok(Model::new(profile, table)?)
    }
}

/// What the counts rest on, and what is wrong with the launch.
#[derive(Default)]
pub(crate) struct Cautions {
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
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
    let undeclared = counts.diagnostics.first().map(|first| format!("The PTX is faulty: {first}."));
    Cautions {
        assumptions: found,
        warnings: dynamic::overruns(counts).filter(|_| may_be_exact).chain(undeclared).collect(),
    }
}

/// A launch as a user gives it.
pub(crate) struct Given<'a> {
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
    ) -> Result<T, Error> {
        let Self { unit, kernel, overrides, .. } = *self;
        if unit.cubin.is_some() {
            let problem = "it is a cubin, which holds no PTX to predict from".into();
            return Err(Error::KernelFile { path: unit.name.clone().into(), problem });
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
            PredictError::Run(error) => unit.blame(error, false),
            error => error.into(),
        })?;
        let mut cautions = cautions(unit, &counts, overrides, may_be_exact);
        cautions.assumptions.splice(..0, notes);
        cautions.warnings.extend(is_uneven.then(|| {
            "A few warps do most of the work, and the profile does not say which, so the modelled time may be outside its \
             interval. Supply the buffers, or give --time.".into()
        }));
        Ok(then(&modelled, &counts, cautions))
    }
}

/// What ptxas says of `kernel`, or of all kernels, for the profile's architecture or the nearest that it can do.
pub(crate) fn assemble(unit: &Unit, profile: &Profile, kernel: Option<&str>, basis: &Basis) -> resources::Assembled {
    let arch = resources::arch_for(unit, None);
    let arch = if arch.number >= profile.arch.number { arch } else { profile.arch };
    if basis.skips_ptxas { Ok(BTreeMap::new()) } else { resources::assemble(unit, arch, kernel) }
}

pub(crate) fn doubts(unit: &Unit, profile: &Profile) -> Vec<String> {
    let target = picojoule_ptx::check::target_of(&unit.module).map(|(number, _)| number);
    let too_new = target.filter(|&number| number > profile.arch.max(resources::OLDEST_ARCH).number).map(|number| {
        format!("The PTX is for sm_{number}, and would have to be compiled again to run on {}.", profile.arch)
    });
    let unread = unit.module.diagnostics.first().map(|first| {
        format!(
            "{} statement(s) could not be read and are left out, the first at {first}.",
            unit.module.diagnostics.len()
        )
    });
    too_new.into_iter().chain(unread).collect()
}

pub fn predict(request: &Request) -> Result<Prediction, Error> {
    predict_and(request, |_| ())
}

/// Also shows the launch's counts to `look`.
pub(crate) fn predict_and(request: &Request, look: impl FnOnce(&Counts)) -> Result<Prediction, Error> {
    request.html.iter().try_for_each(|out| out.check(PAGE))?;
    let table = request.basis.read_table()?;
    let model = request.basis.model(table.as_ref())?;
    let (profile, mut file) = (model.profile(), request.file.clone());
    let measured = request.profile.as_deref().map(Measured::read).transpose()?;
    file.arch =
        file.arch.or(measured.as_ref().and_then(Measured::arch)).or(Some(profile.arch.max(resources::OLDEST_ARCH)));
    let units = file.load()?;
    let (unit, kernel) = file.choose(&units, request.kernel.as_deref())?;
    let given =
        Given { unit, kernel, launch: &request.launch, overrides: &request.overrides, measured: measured.as_ref() };
    let mut refusal = None;
    let mut prediction = std::thread::scope(|scope| {
        let assembler = scope.spawn(|| assemble(unit, profile, Some(&kernel.name), &request.basis));
        let resources = || assembler.join().ok()?.map_err(|why| refusal = Some(why)).ok()?.remove(&kernel.name);
        given.model(&model, resources, |modelled, counts, cautions| {
            look(counts);
            let mut prediction = modelled.predict(request.time_s);
            prediction.assumptions.splice(..0, cautions.assumptions);
            prediction.warnings.add_uncoded(cautions.warnings);
            prediction
        })
    })?;
    prediction.warnings.add_uncoded(doubts(unit, profile));
    prediction.warnings.add_uncoded(refusal.map(|why| format!("The registers are not known, because {why}")));
    if let Some(out) = &request.html {
        out.write(PAGE, &picojoule_report::prediction_page(&prediction))?;
    }
    Ok(prediction)
}
