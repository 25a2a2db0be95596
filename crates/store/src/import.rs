//! The folder of an imported table: its provenance, its measurements, and how the table fits them.

use crate::StoreError;
use crate::files::{self, replace, write_failed, write_json};
use crate::read::{read_json, read_versioned};
use picojoule_tabular::Cell;
use picojoule_types::import::{HoldResidual, Import};
use std::{io, path::Path};

/// Whether `folder` holds imported measurements in place of a run's raw data.
pub fn is_import(folder: &Path) -> bool {
    folder.join(files::MEASUREMENTS).exists()
}

/// Writes `measurements.json` and `run.json` into a folder that exists.
pub fn write_import(folder: &Path, import: &Import) -> Result<(), StoreError> {
    write_json(&folder.join(files::MEASUREMENTS), &import.data)?;
    write_json(&folder.join(files::RUN), &import.info)
}

/// Reads what [`write_import`] wrote, unless a later picojoule did.
pub fn read_import(folder: &Path) -> Result<Import, StoreError> {
    Ok(Import {
        info: read_versioned(&folder.join(files::RUN), picojoule_types::Format::Import)?,
        data: read_json(&folder.join(files::MEASUREMENTS))?,
    })
}

fn residuals_csv(residuals: &[HoldResidual]) -> io::Result<Vec<u8>> {
    let mut lines = csv::Writer::from_writer(Vec::new());
    for residual in residuals {
        lines.serialize(HoldResidual { name: Cell::text(&residual.name).into(), ..residual.clone() })?;
    }
    lines.into_inner().map_err(io::Error::other)
}

/// Writes `residuals.csv`: each measured load beside what the table makes of it.
pub fn write_residuals(folder: &Path, residuals: &[HoldResidual]) -> Result<(), StoreError> {
    let path = folder.join("residuals.csv");
    let bytes = residuals_csv(residuals).map_err(write_failed(&path))?;
    replace(&path, &bytes)
}
