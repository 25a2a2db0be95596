//! The jobs on finished data: fitting a run, and comparing and merging tables.

use crate::agree::AGREEMENT_FILE;
use crate::{Error, StoreError, calibration, recording::new_folder};
use picojoule_report::{comparison_page, comparison_picture, import_page, table_page};
use picojoule_store::{
    Destination, check_vacant, is_import, is_run, read_import, read_run, read_table, read_whole_run, replace,
    write_import, write_json, write_residuals, write_table,
};
use picojoule_types::{Comparison, Sensor, Table, import::Import};
use serde::Serialize;
use std::path::{Path, PathBuf};

const REPORT: &str = "report.html";
const LATER_CALIBRATION: &str = "later-calibration.json";

#[derive(Debug, Serialize)]
pub struct Outcome {
    #[serde(rename = "run")]
    pub folder: PathBuf,
    pub report: PathBuf,
    #[serde(flatten)]
    pub table: Table,
}

fn publish(folder: &Path, table: Table, page: &str) -> Result<Outcome, Error> {
    write_table(folder, &table)?;
    replace(&folder.join(REPORT), page.as_bytes())?;
    Ok(Outcome { folder: folder.to_owned(), report: folder.join(REPORT), table })
}

/// Writes nothing unless the measurements give a table.
pub(crate) fn publish_import(folder: &Path, import: &Import) -> Result<Outcome, Error> {
    let (table, residuals) = picojoule_fit::fit_import(import)?;
    create_folder(folder)?;
    write_import(folder, import)?;
    write_residuals(folder, &residuals)?;
    let page = import_page(&table, import, &residuals);
    publish(folder, table, &page)
}

/// Rewrites a run's tables and report from its raw data alone. `calibration` stands in for any that the run
/// was made with, and is kept for the fits after this one.
pub fn fit(folder: &Path, calibration: Option<&Path>) -> Result<Outcome, Error> {
    if is_import(folder) && calibration.is_none() {
        return publish_import(folder, &read_import(folder)?);
    }
    if folder.join(AGREEMENT_FILE).exists() {
        return Err(StoreError::Agreement(folder.to_owned()).into());
    }
    let mut run = read_whole_run(folder)?;
    let kept = folder.join(LATER_CALIBRATION);
    if let Some(path) = calibration.or(Some(kept.as_path()).filter(|it| it.exists())) {
        run.info.calibration = Some(calibration::load(path, &run.info.gpu)?);
    }
    if run.info.calibration.is_some() && run.info.sensor == Sensor::Meter {
        run.info.warnings.add_uncoded(["The calibration is not used: the table is fitted to the meter itself."]);
    }
    let table = picojoule_fit::fit(&run)?;
    let page = table_page(&table, Some(&run));
    calibration.and(run.info.calibration.as_ref()).map_or(Ok(()), |given| write_json(&kept, given))?;
    publish(folder, table, &page)
}

/// As [`fit`], which also serves a merged folder: that has no raw data, so its table stays as it is.
/// A shipped table is written into a new folder.
pub fn report(folder: &Path, calibration: Option<&Path>) -> Result<Outcome, Error> {
    match read_table(folder) {
        Ok(table) if folder.is_dir() && !is_run(folder) && calibration.is_none() => {
            let page = table_page(&table, None);
            publish(folder, table, &page)
        }
        Ok(table) if !folder.exists() && calibration.is_none() => {
            let copy = new_folder(&folder.to_string_lossy());
            create_folder(&copy)?;
            let page = table_page(&table, None);
            publish(&copy, table, &page)
        }
        _ => fit(folder, calibration),
    }
}

/// A run that has no table yet is fitted, and nothing is written.
fn load(path: &Path) -> Result<(String, Table), Error> {
    let is_unfitted = is_run(path) && !path.join("table.json").exists();
    let table = if is_unfitted { picojoule_fit::fit(&read_run(path)?)? } else { read_table(path)? };
    Ok((path.display().to_string(), table))
}

fn create_folder(folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder).map_err(|source| Error::Unwritable { path: folder.to_owned(), source })
}

#[derive(Clone, Debug)]
pub struct CompareRequest {
    pub tolerance_percent: f64,
    pub relative: bool,
    /// An `.html` or `.svg` file, or else a folder for `report.html`.
    pub out: Option<Destination>,
}

pub fn compare(a: &Path, b: &Path, request: &CompareRequest) -> Result<Comparison, Error> {
    let ((a_name, a), (b_name, b)) = (load(a)?, load(b)?);
    let comparison =
        picojoule_fit::compare((&a_name, &a), (&b_name, &b), request.tolerance_percent / 100.0, request.relative);
    let Some(out) = &request.out else { return Ok(comparison) };
    let (file, text) = match out.path.extension().and_then(|end| end.to_str()) {
        Some("svg") => (out.clone(), comparison_picture(&comparison)),
        Some("html") => (out.clone(), comparison_page(&comparison)),
        _ if out.path.is_file() || out.path.join("table.json").exists() => {
            return Err(StoreError::Occupied(out.path.clone()).into());
        }
        _ => (out.join(REPORT), comparison_page(&comparison)),
    };
    file.path.parent().map_or(Ok(()), create_folder)?;
    file.write("a comparison", &text)?;
    Ok(comparison)
}

pub fn merge(runs: &[PathBuf], out: &Path) -> Result<Outcome, Error> {
    check_vacant(out)?;
    let tables: Vec<_> = runs.iter().map(|path| load(path)).collect::<Result<_, _>>()?;
    let table = picojoule_fit::merge(&tables)?;
    create_folder(out)?;
    let page = table_page(&table, None);
    publish(out, table, &page)
}
