//! One roofline from Nsight Compute's exports, a sweep's table, and a launch that was never run.

use crate::{Costs, Export, ExportError, Launch, RooflineError, nominal};
use picojoule_predict::{self as predict, Basis, Profile};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::roofline::Roofline;
use picojoule_types::{MemoryLevel, Origin, Table};
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

const REPORT_MAGIC: &[u8] = b"NVR\0";
/// Counters are read in separate passes, so a launch may pass a peak by a little.
const MOST_SHARE: f64 = 1.1;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub exports: Vec<PathBuf>,
    pub launch: Option<predict::Request>,
    pub basis: Basis,
    /// Parts of kernels' names. Here and below, none means all.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// Their starts, so that `tensor` takes every path.
    pub precisions: Vec<String>,
    pub levels: Vec<MemoryLevel>,
}

fn read(path: &Path) -> Result<Export, RooflineError> {
    let unreadable = |error: std::io::Error| RooflineError::BadExport {
        path: path.into(),
        error: ExportError::Unreadable(error.into()),
    };
    let (mut file, mut start, name) =
        (std::fs::File::open(path).map_err(unreadable)?, Vec::new(), path.display().to_string());
    file.by_ref().take(4).read_to_end(&mut start).map_err(unreadable)?;
    let export = if start == REPORT_MAGIC || name.ends_with(".ncu-rep") || name.ends_with(".ncu-repz") {
        let text = Tool::find("ncu").and_then(|ncu| ncu.export(path)).map_err(|error| {
            let problem = match error {
                ToolError::NotFound(_) => "there is no ncu here to read it".into(),
                error => error.to_string(),
            };
            RooflineError::ProfilerReport { path: path.into(), problem }
        })?;
        crate::read(text.as_bytes(), &name)
    } else {
        crate::read(start.as_slice().chain(file), &name)
    };
    export.map_err(|error| RooflineError::BadExport { path: path.into(), error })
}

impl Request {
    /// A file without the metrics is an error only if no other has them.
    fn launches(&self, warnings: &mut Vec<String>) -> Result<Vec<Launch>, RooflineError> {
        let (mut launches, mut lacking, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for path in self.exports.iter().filter(|path| seen.insert(*path)) {
            match read(path) {
                Ok(export) => {
                    launches.extend(export.launches);
                    warnings.extend(export.warnings);
                }
                Err(error @ RooflineError::BadExport { error: ExportError::NoMetrics(_), .. }) => lacking.push(error),
                Err(error) => return Err(error),
            }
        }
        if launches.is_empty() && !lacking.is_empty() {
            return Err(lacking.swap_remove(0));
        }
        warnings.extend(lacking.iter().map(|error| format!("{error}. `ncu --set roofline` collects them.")));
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

fn doubts(launches: &[Launch], table: Option<&Table>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for launch in launches {
        let (file, device) = (&launch.file, table.and_then(|table| table.device.as_ref()));
        for (name, rate) in launch.rates() {
            if rate.share_of_peak().is_some_and(|share| share > MOST_SHARE) {
                found.insert(format!("{file}: a launch passes the peak of {name}, so a counter or the roof is wrong."));
            }
            if rate.peak_per_s.is_none() && rate.per_s().is_some_and(|per_s| per_s > 0.0) {
                let remedy = if launch.profile.is_some() { "the profile has none" } else { "--device gives them" };
                found.insert(format!("{file}: points lack roofs; {remedy}."));
            }
        }
        let differs = |device: &&picojoule_types::Device| {
            launch.capability.is_some_and(|it| it != device.arch.number)
                || launch.gpu.as_ref().is_some_and(|it| *it != device.name)
        };
        found.extend(device.filter(differs).map(|device| {
            format!(
                "{} is not the table's GPU, {}, so the sweep's roofs and the energies are not its own.",
                launch.gpu_name().unwrap_or_default(),
                device.name
            )
        }));
    }
    found
}

/// `table` is the one that the request's basis names.
pub fn roofline(request: &Request, table: Option<&Table>) -> Result<Roofline, RooflineError> {
    let mut found = Roofline::default();
    let mut warnings = Vec::new();
    let (named, costs) = (request.basis.named_profile()?, table.map(Costs::new));
    let mut launches = request.launches(&mut warnings)?;
    launches.extend(request.launch.as_ref().map(|it| nominal::predicted(it, table, &mut warnings)).transpose()?);
    let like_table = table.and_then(|table| {
        let like = Profile::like(table.device.as_ref()?).ok()?;
        Some(Profile { clock_mhz: table.clock_mhz.unwrap_or(like.clock_mhz), ..like })
    });
    let mut doubts = BTreeSet::new();
    for launch in &mut launches {
        let is_its_own = |profile: &&Profile| launch.capability.is_none_or(|it| it == profile.arch.number);
        let Some(profile) = named.as_ref().or(like_table.as_ref().filter(is_its_own)) else { continue };
        let (is_other, name) = (!is_its_own(&profile), &profile.name);
        if nominal::lend_peaks(launch, profile) && is_other {
            doubts
                .insert(format!("{} is from another architecture than {name}, whose roofs it is given.", launch.file));
        }
    }
    doubts.extend(self::doubts(&launches, table));
    warnings.extend(doubts);
    for launch in &launches {
        let (points, not_drawn) = crate::place(launch, costs.as_ref());
        found.points.extend(points.into_iter().filter(|it| request.wants(Some(&it.precision), Some(it.level))));
        found.not_drawn.extend(not_drawn.into_iter().filter(|it| request.wants(it.precision.as_ref(), it.level)));
    }
    found.groups = crate::groups(&found.points);
    found.roofs = crate::roofs(&launches);
    if let Some((table, costs)) = table.zip(costs) {
        let drawn: BTreeSet<&str> = found.points.iter().map(|it| it.precision.as_str()).collect();
        let precisions: Vec<&str> =
            drawn.iter().copied().chain(["fp16", "fp32", "fp64"]).collect::<BTreeSet<_>>().into_iter().collect();
        found.roofs.extend(costs.roofs(&precisions));
        found.energy_roofs = precisions.iter().filter_map(|it| costs.energy_roof(it)).collect();
        found.table_origin = Some(table.origin);
        if found.points.iter().any(|it| it.level == MemoryLevel::Dram && it.estimated_flop_per_joule.is_none()) {
            warnings.push("Some launches have no energy, for lack of a count or of a cost in the table.".into());
        }
        if table.imported.is_some() {
            warnings.push("The table is imported: its roofs are the highest rates that its source ran.".into());
        }
        if table.origin == Origin::Simulated {
            warnings.insert(0, "The table is SIMULATED: its roofs and energies say nothing about any GPU.".into());
        }
    }
    found.warnings.add_uncoded(warnings);
    found.roofs.retain(|it| request.wants(it.precision.as_ref(), it.level));
    found.energy_roofs.retain(|it| request.wants(Some(&it.precision), None));
    Ok(found)
}
