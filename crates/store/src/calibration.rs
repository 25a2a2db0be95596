//! Calibration files, each of which belongs to one physical card.

use crate::stored::{not_a, read_stored};
use crate::{StoreError, files};
use picojoule_types::{Calibration, Device, Format, Origin};
use std::path::Path;

/// Reads the calibration of `gpu`. `path` is the file, or the folder that holds it.
pub fn read_calibration(path: &Path, gpu: &Device) -> Result<Calibration, StoreError> {
    read_calibration_of(path, &gpu.uuid, gpu.origin())
}

/// The same for a card of which only a recording is left.
pub fn read_calibration_of(path: &Path, uuid: &str, origin: Origin) -> Result<Calibration, StoreError> {
    let path = if path.is_dir() { path.join(files::CALIBRATION) } else { path.to_owned() };
    let calibration: Calibration = read_stored(&path, Format::Calibration)?;
    if !calibration.is_credible() {
        let (low, high) = Calibration::CREDIBLE_GAIN.into_inner();
        return Err(not_a(Format::Calibration, &path, format!("it must hold gains of {low} to {high}")));
    }
    if !calibration.gpu_uuid.eq_ignore_ascii_case(uuid) || calibration.origin != origin {
        let calibrated = format!("{} ({})", calibration.gpu_uuid, calibration.origin);
        let present = format!("{uuid} ({origin})");
        return Err(StoreError::OtherCard { path, calibrated, present });
    }
    Ok(calibration)
}
