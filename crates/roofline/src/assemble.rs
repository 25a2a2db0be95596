//! One roofline from Nsight Compute's exports, a sweep's table, and a launch that was never run.

use crate::export::{self, Export};
use crate::warning::RooflineWarning;
use crate::{Costs, ExportError, Launch, RooflineError, group, nominal, place::place};
use picojoule_predict::{self as predict, Basis, DeviceProfile};
use picojoule_tabular::Source;
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::roofline::Roofline;
use picojoule_types::{MemoryLevel, Origin, Table, Warnings};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const REPORT_MAGIC: &[u8] = b"NVR\0";
/// Counters are read in separate passes, so a launch may pass a peak by a little.
const MOST_SHARE: f64 = 1.1;

/// What to draw.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// CSV files of `ncu --csv`, or the profiler's own reports.
    pub exports: Vec<PathBuf>,
    /// One more point, which is predicted and not profiled.
    pub launch: Option<predict::Request>,
    /// The table and the device that give energies and missing roofs.
    pub basis: Basis,
    /// Parts of kernels' names. Here and below, none means all.
    pub only: Vec<String>,
    /// Parts of kernels' names to leave out.
    pub skip: Vec<String>,
    /// Their starts, so that `tensor` takes every path.
    pub precisions: Vec<String>,
    /// The levels of memory to draw.
    pub levels: Vec<MemoryLevel>,
}

/// Has the profiler export one of its own reports.
fn exported(path: &Path) -> Result<String, RooflineError> {
    let problem = match Tool::find("ncu").and_then(|ncu| ncu.export(path)) {
        Ok(text) => return Ok(text),
        Err(ToolError::NotFound(_)) => "there is no ncu here to read it".into(),
        Err(error) => error.to_string(),
    };
    Err(RooflineError::ProfilerReport { path: path.into(), problem })
}

fn read(path: &Path) -> Result<Export, RooflineError> {
    let bad = |error: ExportError| RooflineError::BadExport { path: path.into(), error };
    let unreadable = |error: std::io::Error| bad(ExportError::Unreadable(error.into()));
    let name = path.display().to_string();
    let mut source = Source::open(path).map_err(unreadable)?;
    if source.start().starts_with(REPORT_MAGIC) || name.ends_with(".ncu-rep") || name.ends_with(".ncu-repz") {
        source = Source::new(std::io::Cursor::new(exported(path)?)).map_err(unreadable)?;
    }
    export::read(source, &name).map_err(bad)
}

/// Each file once, with the launches that several of them describe joined.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<(&PathBuf, Export)>, RooflineError> {
    let mut seen = BTreeSet::new();
    let paths: Vec<&PathBuf> = paths.iter().filter(|path| seen.insert(*path)).collect();
    let mut exports: Vec<Export> = paths.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
    export::join(&mut exports);
    Ok(paths.into_iter().zip(exports).collect())
}

/// With their rates.
fn launches_of(export: &Export, warnings: &mut Warnings) -> Vec<Launch> {
    let mut launches = Vec::new();
    for profiled in &export.launches {
        let mut launch = profiled.launch.clone();
        profiled.reading().fill(&mut launch, warnings);
        launches.push(launch);
    }
    launches
}

impl Request {
    /// A file without the metrics is an error only if no other has them.
    fn launches(&self, warnings: &mut Warnings) -> Result<Vec<Launch>, RooflineError> {
        let mut launches = Vec::new();
        let mut lacking = Vec::new();
        for (path, export) in read_all(&self.exports)? {
            let mut doubts = Warnings::default();
            let own = launches_of(&export, &mut doubts);
            let was_joined = own.is_empty() && self.exports.len() > 1 && export.complaint.is_none();
            if own.iter().all(|launch| launch.work.is_empty()) && !was_joined {
                let error = ExportError::NoMetrics(export.complaint);
                lacking.push(RooflineError::BadExport { path: path.clone(), error });
                continue;
            }
            launches.extend(own);
            doubts.sort_by(|a, b| a.text.cmp(&b.text));
            warnings.add_all(export.warnings);
            warnings.add_all(doubts.iter().map(|doubt| doubt.about(path.display())));
        }
        if launches.is_empty() && !lacking.is_empty() {
            return Err(lacking.swap_remove(0));
        }
        warnings.add_all(lacking.into_iter().map(RooflineWarning::ExportWithoutMetrics));
        let has_any = |parts: &[String], launch: &Launch| parts.iter().any(|part| launch.kernel.contains(part));
        launches.retain(|launch| (self.only.is_empty() || has_any(&self.only, launch)) && !has_any(&self.skip, launch));
        if launches.is_empty() && !self.exports.is_empty() {
            return Err(RooflineError::NoKernelLeft);
        }
        Ok(launches)
    }

    fn wants(&self, precision: Option<&String>, level: Option<MemoryLevel>) -> bool {
        // Other formats than these three are only ever counted as a tensor path's source.
        let is_source = |own: &str, name: &str| {
            !["fp16", "fp32", "fp64"].contains(&name)
                && own.split('_').take_while(|it| *it != "dst").any(|it| it == name)
        };
        let is_named = |own: &String| {
            self.precisions.is_empty() || self.precisions.iter().any(|it| own.starts_with(it) || is_source(own, it))
        };
        precision.is_none_or(is_named)
            && level.is_none_or(|level| self.levels.is_empty() || self.levels.contains(&level))
    }
}

fn add_doubts(launch: &Launch, table: Option<&Table>, doubts: &mut Warnings) {
    for (name, rate) in launch.rates() {
        if rate.share_of_peak().is_some_and(|share| share > MOST_SHARE) {
            doubts.add(RooflineWarning::AbovePeak { file: launch.file.clone(), name });
        }
        if rate.peak_per_s.is_none() && rate.per_s().is_some_and(|per_s| per_s > 0.0) {
            doubts.add(RooflineWarning::NoRoofs { file: launch.file.clone(), has_profile: launch.profile.is_some() });
        }
    }
    let Some(device) = table.and_then(|table| table.device.as_ref()) else { return };
    let is_other_architecture = launch.capability.is_some_and(|capability| capability != device.arch.number);
    if is_other_architecture || launch.gpu.as_ref().is_some_and(|gpu| *gpu != device.name) {
        let gpu = launch.gpu_name().unwrap_or_default();
        doubts.add(RooflineWarning::NotTheTablesGpu { gpu, table_gpu: device.name.clone() });
    }
}

/// The profile of the table's GPU, at the table's clock.
fn profile_of(table: &Table) -> Option<DeviceProfile> {
    let like = DeviceProfile::like(table.device.as_ref()?).ok()?;
    Some(DeviceProfile { clock_mhz: table.clock_mhz.unwrap_or(like.clock_mhz), ..like })
}

/// Gives each launch the peaks that it lacks, and returns what is doubtful about them.
fn complete(launches: &mut [Launch], named: Option<&DeviceProfile>, table: Option<&Table>) -> Warnings {
    let of_table = table.and_then(profile_of);
    let mut doubts = Warnings::default();
    for launch in launches {
        let capability = launch.capability;
        let is_its_own = |profile: &&DeviceProfile| capability.is_none_or(|own| own == profile.arch.number);
        if let Some(profile) = named.or(of_table.as_ref().filter(is_its_own))
            && nominal::lend_peaks(launch, profile)
            && !is_its_own(&profile)
        {
            let file = launch.file.clone();
            doubts.add(RooflineWarning::RoofsOfAnotherArchitecture { file, profile: profile.name.clone() });
        }
        add_doubts(launch, table, &mut doubts);
    }
    doubts.sort_by(|a, b| a.text.cmp(&b.text));
    doubts
}

fn add_table(found: &mut Roofline, table: &Table, costs: &Costs) {
    let drawn = found.points.iter().map(|point| point.precision.as_str());
    let precisions = Vec::from_iter(drawn.chain(["fp16", "fp32", "fp64"]).collect::<BTreeSet<_>>());
    found.roofs.extend(costs.roofs(&precisions));
    found.energy_roofs = precisions.iter().filter_map(|precision| costs.energy_roof(precision)).collect();
    found.table_origin = Some(table.origin);
    if found.points.iter().any(|point| point.level == MemoryLevel::Dram && point.estimated_flop_per_joule.is_none()) {
        found.warnings.add(RooflineWarning::LaunchesWithoutEnergy);
    }
    if table.imported.is_some() {
        found.warnings.add(RooflineWarning::ImportedTable);
    }
    if table.origin == Origin::Simulated {
        found.warnings.insert(0, RooflineWarning::SimulatedTable.into());
    }
}

/// Reads the exports and places their launches. `table` is the one that the request's basis names.
pub fn roofline(request: &Request, table: Option<&Table>) -> Result<Roofline, RooflineError> {
    let mut found = Roofline::default();
    let named = request.basis.named_profile()?;
    let costs = table.map(Costs::new);
    let mut launches = request.launches(&mut found.warnings)?;
    if let Some(launch) = &request.launch {
        launches.push(nominal::predicted(launch, table, &mut found.warnings)?);
    }
    found.warnings.add_all(complete(&mut launches, named.as_ref(), table));
    for launch in &launches {
        let (points, not_drawn) = place(launch, costs.as_ref());
        found.points.extend(points.into_iter().filter(|it| request.wants(Some(&it.precision), Some(it.level))));
        found.not_drawn.extend(not_drawn.into_iter().filter(|it| request.wants(it.precision.as_ref(), it.level)));
    }
    found.groups = group::groups(&found.points);
    found.roofs = group::roofs(&launches);
    if let Some((table, costs)) = table.zip(costs) {
        add_table(&mut found, table, &costs);
    }
    found.roofs.retain(|roof| request.wants(roof.precision.as_ref(), roof.level));
    found.energy_roofs.retain(|roof| request.wants(Some(&roof.precision), None));
    Ok(found)
}
