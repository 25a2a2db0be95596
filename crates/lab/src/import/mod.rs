//! Makes a table from measurements that somebody else made, or that were made with other tools.

mod items;
mod launches;
mod lines;
mod peaks;
mod quoted;

use crate::catalogue::Catalogue;
use crate::predict::profile_text;
use crate::recording::{new_folder, now};
use crate::tables::{self, Outcome};
use crate::{Error, Host};
use picojoule_predict::Profile;
use picojoule_store::check_vacant;
use picojoule_types::import::{Import, ImportInfo, Measurements};
use picojoule_types::{FORMAT_VERSION, Origin, Sensor};
use std::path::PathBuf;

/// A card that holds its limit reads up to this much above it.
const LIMIT_SLACK: f64 = 1.03;

#[derive(Clone, Debug)]
pub struct Request {
    pub measured: PathBuf,
    /// A built-in profile's name, or a profile's file.
    pub device: String,
    /// Costs that the source gives without their measurements.
    pub quoted: Option<PathBuf>,
    /// Without one, the file's name.
    pub source: Option<String>,
    pub operands: Option<String>,
    pub sensor: Sensor,
    /// Without one, the clock that most lines have.
    pub clock_mhz: Option<u32>,
    /// Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
}

pub fn import(request: &Request, catalogue: &Catalogue, host: &dyn Host) -> Result<Outcome, Error> {
    request.out.as_deref().map(check_vacant).transpose()?;
    let profile_text = profile_text(&request.device)?;
    let profile = Profile::parse(&profile_text, &request.device)?;
    let mut lines = lines::read(&request.measured, catalogue, profile.sm_count)?;
    let quoted = request.quoted.as_deref().map(|path| quoted::read(path, catalogue)).transpose()?;
    launches::count(&mut lines, &profile, catalogue, &request.measured)?;
    let lines::Lines { mut items, holds, is_simulated, mut warnings, .. } = lines;
    for item in quoted.into_iter().flatten() {
        if items.iter().any(|measured| measured.id == item.id) {
            warnings.push(format!("`{}` is both measured and quoted. The quoted cost is left out.", item.id));
        } else {
            items.push(item);
        }
    }
    warnings.extend(items::unknown_opcodes(&items));
    warnings.extend(peaks::mark_too_fast(&mut items, &holds, &profile));
    let highest_w = holds.iter().map(|hold| hold.power_w).fold(0.0, f64::max);
    let power_limit_w = Some(profile.power_limit_w).filter(|limit_w| highest_w <= LIMIT_SLACK * limit_w);
    if power_limit_w.is_none() {
        warnings.push(format!(
            "A line draws {highest_w:.0} W, above the profile's limit of {} W. Check --device. The table states no limit.",
            profile.power_limit_w
        ));
    }
    let file_name = request.measured.file_name().unwrap_or_default().to_string_lossy();
    let info = ImportInfo {
        format_version: FORMAT_VERSION,
        origin: if is_simulated { Origin::Simulated } else { Origin::Imported },
        picojoule_version: env!("CARGO_PKG_VERSION").into(),
        started: now(),
        command_line: host.command_line(),
        gpu: profile.device(),
        power_limit_w,
        sensor: request.sensor,
        clock_mhz: request.clock_mhz.map(f64::from),
        source: request.source.clone().unwrap_or(file_name.into_owned()),
        operands: request.operands.clone(),
        profile: profile_text,
        warnings: warnings.into_iter().map(picojoule_types::Warning::uncoded).collect(),
    };
    let folder = request.out.clone().unwrap_or_else(|| new_folder(&format!("{}-{}", info.started, info.origin)));
    tables::publish_import(&folder, &Import { info, data: Measurements { items, holds } })
}
