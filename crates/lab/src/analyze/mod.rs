//! What a file's kernels hold, and what a launch of one executes.

pub(crate) mod dynamic;
pub(crate) mod resources;
mod structure;

use crate::instrument::Measured;
use crate::kernel_file::{Unit, kernels_of};
use crate::{Error, KernelFile, LaunchSpec, Override, features};
use picojoule_ptx::check::{check_header, check_launch};
use picojoule_ptx::{Counts, Diagnostic, Function, KernelLaunch};
use picojoule_store::Destination;
use picojoule_types::analysis::KernelAnalysis;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

const GRAPH: &str = "a picture of control flow";

#[derive(Clone, Debug)]
pub struct Request {
    pub file: KernelFile,
    pub kernel: Option<String>,
    pub launch: Option<LaunchSpec>,
    pub overrides: BTreeMap<u32, Override>,
    /// A profile of the launch, whose counts replace the assumptions.
    pub profile: Option<PathBuf>,
    /// Where to draw the kernel's control flow, and to save the PTX that its lines refer to.
    pub graph: Option<Destination>,
    pub save_ptx: Option<Destination>,
    /// A table to add the launch's features to, for `model`.
    pub features: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub kernels: Vec<KernelAnalysis>,
    /// The statements that could not be read, and are in no count.
    pub diagnostics: Vec<Complaint>,
}

#[derive(Debug, Serialize)]
pub struct Complaint {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub message: String,
}

impl Complaint {
    fn new(unit: &Unit, Diagnostic { position, message }: &Diagnostic) -> Self {
        Self { file: unit.name.clone(), line: position.line, column: position.column, message: message.clone() }
    }
}

pub(crate) fn count<'u>(
    unit: &'u Unit,
    kernel: &Function,
    launch: &KernelLaunch,
    overrides: &BTreeMap<u32, Override>,
) -> Result<Counts<'u>, Error> {
    unit.refuse(check_launch(kernel, launch, if unit.module.address_size == Some(64) { 8 } else { 4 }))?;
    picojoule_ptx::count(&unit.module, kernel, launch, overrides).map_err(|error| unit.blame(error, false))
}

fn analyze_one(
    unit: &Unit,
    kernel: &Function,
    request: &Request,
    measured: Option<&Measured>,
    diagnostics: &mut Vec<Complaint>,
) -> Result<KernelAnalysis, Error> {
    request.graph.iter().try_for_each(|out| out.check(GRAPH))?;
    request.save_ptx.iter().try_for_each(|out| out.write("saved PTX", &unit.ptx))?;
    request.launch.iter().try_for_each(|spec| unit.refuse(spec.mistyped(kernel)))?;
    let arch = resources::arch_for(unit, request.file.arch);
    let (mut may_be_exact, mut notes) = (true, Vec::new());
    let count = |spec: &LaunchSpec| {
        let Some(measured) = measured else { return count(unit, kernel, &spec.resolve(None)?, &request.overrides) };
        let settled = measured.settle(unit, kernel, &spec.resolve(None)?)?;
        (may_be_exact, notes) = (settled.is_exact, settled.notes);
        Ok(settled.counts)
    };
    let (counts, mut assembled) = std::thread::scope(|scope| {
        let assembler = scope.spawn(|| resources::assemble(unit, arch, Some(&kernel.name)));
        (request.launch.as_ref().map(count).transpose(), assembler.join().unwrap_or(Ok(BTreeMap::new())))
    });
    let counts = counts?;
    let mut analysis = structure::describe(unit, kernel, counts.as_ref(), true);
    resources::attach(&mut analysis, &mut assembled);
    if let Some((counts, spec)) = counts.as_ref().zip(request.launch.as_ref()) {
        if let Some(path) = &request.features {
            features::append(path, &kernel.name, &features::features(counts, &spec.resolve(None)?))?;
        }
        analysis.notes.extend(notes);
        dynamic::attach(&mut analysis, unit, counts, &request.overrides, may_be_exact);
        analysis.occupancy = resources::occupancy(arch, spec, counts.static_shared_bytes, analysis.resources.as_ref());
        diagnostics.extend(counts.diagnostics.iter().map(|each| Complaint::new(unit, each)));
    }
    analysis
        .notes
        .extend(check_header(&unit.module, None).iter().map(|objection| format!("It would not launch: {objection}.")));
    request.graph.iter().try_for_each(|out| out.write(GRAPH, &picojoule_report::flow_picture(&analysis)))?;
    Ok(analysis)
}

pub fn analyze(request: &Request) -> Result<Report, Error> {
    let (measured, mut file) = (request.profile.as_deref().map(Measured::read).transpose()?, request.file.clone());
    file.arch = file.arch.or(measured.as_ref().and_then(Measured::arch));
    let units = file.load()?;
    if units.iter().any(|unit| unit.cubin.is_some()) {
        return Err(Error::KernelFile {
            path: request.file.path.clone(),
            problem: "it is a cubin, which holds no PTX to analyse".into(),
        });
    }
    let mut diagnostics: Vec<Complaint> =
        units.iter().flat_map(|unit| unit.module.diagnostics.iter().map(|each| Complaint::new(unit, each))).collect();
    let all = kernels_of(&units);
    let wants_one =
        request.kernel.is_some() || request.launch.is_some() || request.graph.is_some() || request.save_ptx.is_some();
    let kernels = if wants_one || all.len() == 1 {
        let (unit, kernel) = request.file.choose(&units, request.kernel.as_deref())?;
        vec![analyze_one(unit, kernel, request, measured.as_ref(), &mut diagnostics)?]
    } else {
        let mut assembled = match &units[..] {
            [unit] if resources::is_quick_to_assemble(unit) => {
                resources::assemble(unit, resources::arch_for(unit, request.file.arch), None)
            }
            _ => Ok(BTreeMap::new()),
        };
        let describe = |(unit, kernel)| {
            let mut analysis = structure::describe(unit, kernel, None, false);
            resources::attach(&mut analysis, &mut assembled);
            analysis
        };
        all.into_iter().map(describe).collect()
    };
    Ok(Report { kernels, diagnostics })
}
