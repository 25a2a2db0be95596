//! Reads measurements that somebody else made, or that were made with other tools, as rates for the fit. Fits nothing.
#![warn(missing_docs)]

mod items;
mod launches;
mod lines;
mod peaks;
mod quoted;
mod warning;

use picojoule_microbench::Catalogue;
use picojoule_predict::{DeviceProfile, PredictError};
use picojoule_tabular::SheetError;
use picojoule_types::import::{Import, ImportInfo, Measurements};
use picojoule_types::{Format, Origin, Sensor};
use std::path::PathBuf;
use warning::ImportWarning;

/// A card that holds its limit reads up to this much above it.
const LIMIT_SLACK: f64 = 1.03;

/// The files to import, and what they do not say themselves.
#[derive(Clone, Debug)]
pub struct Request {
    /// A table with a line for each steady load.
    pub measured: PathBuf,
    /// A built-in profile's name, or a profile's file.
    pub device: String,
    /// Costs that the source gives without their measurements.
    pub quoted: Option<PathBuf>,
    /// Without one, the file's name.
    pub source: Option<String>,
    /// What data the loads ran on, in words.
    pub operands: Option<String>,
    /// What the power was read with.
    pub sensor: Sensor,
    /// Without one, the clock that most lines have.
    pub clock_mhz: Option<u32>,
}

/// Measurements cannot be imported.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum ImportError {
    #[error(transparent)]
    BadMeasurements(SheetError),
    #[error(transparent)]
    BadQuotedCosts(SheetError),
    #[error(transparent)]
    #[strum(transparent)]
    Predict(#[from] PredictError),
}

/// Reads the files, and counts the launches in them. `started` and `command_line` are for the provenance.
pub fn read(
    request: &Request,
    catalogue: &Catalogue,
    started: String,
    command_line: Vec<String>,
) -> Result<Import, ImportError> {
    let profile_text = DeviceProfile::text_of(&request.device)?;
    let profile = DeviceProfile::parse(&profile_text, &request.device)?;
    let mut lines =
        lines::read(&request.measured, catalogue, profile.sm_count).map_err(ImportError::BadMeasurements)?;
    let mut quoted = Vec::new();
    if let Some(path) = &request.quoted {
        quoted = quoted::read(path, catalogue, &mut lines.warnings).map_err(ImportError::BadQuotedCosts)?;
    }
    let of_launches = launches::count(&mut lines, &profile, catalogue, &request.measured)?;
    let lines::Lines { mut items, holds, is_simulated, mut warnings, .. } = lines;
    warnings.add_all(of_launches);
    for item in quoted {
        if items.iter().any(|measured| measured.id == item.id) {
            warnings.add(ImportWarning::MeasuredAndQuoted(item.id));
        } else {
            items.push(item);
        }
    }
    warnings.add_all(items::unknown_opcodes(&items));
    warnings.add_all(peaks::mark_too_fast(&mut items, &holds, &profile));
    let highest_w = holds.iter().map(|hold| hold.power_w).fold(0.0, f64::max);
    let power_limit_w = Some(profile.power_limit_w).filter(|limit_w| highest_w <= LIMIT_SLACK * limit_w);
    if power_limit_w.is_none() {
        warnings.add(ImportWarning::PowerAboveLimit { watts: highest_w, limit_w: profile.power_limit_w });
    }
    let file_name = request.measured.file_name().unwrap_or_default().to_string_lossy();
    let info = ImportInfo {
        format_version: Format::Import.version(),
        origin: if is_simulated { Origin::Simulated } else { Origin::Imported },
        picojoule_version: env!("CARGO_PKG_VERSION").into(),
        started,
        command_line,
        gpu: profile.device(),
        power_limit_w,
        sensor: request.sensor,
        clock_mhz: request.clock_mhz.map(f64::from),
        source: request.source.clone().unwrap_or(file_name.into_owned()),
        operands: request.operands.clone(),
        profile: profile_text,
        warnings,
        method: picojoule_types::Method::default(),
    };
    Ok(Import { info, data: Measurements { items, holds } })
}
