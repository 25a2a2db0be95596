//! The jobs on finished data: fitting a run or anyone's measurements, and comparing and merging tables.

pub use picojoule_import::Request as ImportRequest;

use crate::recording::check_out;
use crate::{Destination, Error, Host, catalogue::Catalogue, rails};
use picojoule_report::{comparison_page, comparison_picture, import_page, run_page, table_page};
use picojoule_store::{self as store, StoreError, files};
use picojoule_sweep::SweepWarning;
use picojoule_types::{Comparison, FitSettings, Sensor, Table, import::Import};
use serde::Serialize;
use std::path::{Path, PathBuf};

const TOLERANCE_PERCENT: f64 = 5.0;
const GAIN_TOLERANCE_PERCENT: f64 = 1.0;

/// A table, and where it was written.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// It holds the table's three files.
    #[serde(rename = "run")]
    pub folder: PathBuf,
    /// The page in that folder.
    pub report: PathBuf,
    /// The table itself.
    #[serde(flatten)]
    pub table: Table,
}

/// What a fit is to do otherwise than the run was made with.
#[derive(Clone, Debug, Default)]
pub struct Refit {
    /// It stands in for any that the run has, and is kept for the fits after this one.
    pub calibration: Option<PathBuf>,
    /// The rails to add up in place of those of the rig file, as `pcie1,pcie2` or `2=pcie1`. They too are kept.
    pub rails: Vec<String>,
    /// Names and values of the fit's settings, such as `fit.context_percent`. The run keeps its own.
    pub settings: Vec<(String, String)>,
}

fn with_settings(mut fit: FitSettings, settings: &[(String, String)]) -> Result<FitSettings, Error> {
    for (name, value) in settings {
        fit.set(name, value)?;
    }
    Ok(fit)
}

fn publish(folder: &Path, table: Table, page: &str) -> Result<Outcome, Error> {
    let report = folder.join(files::REPORT);
    store::create_folder(folder)?;
    store::write_table(folder, &table)?;
    store::replace(&report, page.as_bytes())?;
    Ok(Outcome { folder: folder.to_owned(), report, table })
}

fn publish_without_run(folder: &Path, table: Table) -> Result<Outcome, Error> {
    let page = table_page(&table);
    publish(folder, table, &page)
}

/// Writes nothing unless the measurements give a table. They are stored with their own settings, whatever `fit` is.
fn publish_import(folder: &Path, import: &Import, fit: FitSettings) -> Result<Outcome, Error> {
    let mut fitted = import.clone();
    fitted.info.method.fit = fit;
    let (table, residuals) = picojoule_fit::fit_import(&fitted)?;
    store::create_folder(folder)?;
    store::write_import(folder, import)?;
    store::write_residuals(folder, &residuals)?;
    let page = import_page(&table, import, &residuals);
    publish(folder, table, &page)
}

/// Makes a table from measurements that were made with other tools, in `out` or else in a new folder under `runs/`.
pub fn import(
    request: &ImportRequest,
    settings: &[(String, String)],
    catalogue: &Catalogue,
    out: Option<&Path>,
    host: &dyn Host,
) -> Result<Outcome, Error> {
    check_out(out)?;
    let fit = with_settings(FitSettings::default(), settings)?;
    let mut import = picojoule_import::read(request, catalogue, store::now(), host.command_line())?;
    import.info.method.fit = fit;
    let name = format!("{}-{}", import.info.started, import.info.origin);
    publish_import(&out.map_or_else(|| store::new_folder(&name), Path::to_owned), &import, fit)
}

/// Rewrites a run's tables and report from its raw data alone.
pub fn fit(folder: &Path, refit: &Refit) -> Result<Outcome, Error> {
    fit_from(folder, refit, None)
}

/// `base` stands in for the run's own settings.
fn fit_from(folder: &Path, refit: &Refit, base: Option<FitSettings>) -> Result<Outcome, Error> {
    if store::is_import(folder) && refit.calibration.is_none() && refit.rails.is_empty() {
        let import = store::read_import(folder)?;
        return publish_import(
            folder,
            &import,
            with_settings(base.unwrap_or(import.info.method.fit), &refit.settings)?,
        );
    }
    if folder.join(files::AGREEMENT).exists() {
        return Err(StoreError::Agreement(folder.to_owned()).into());
    }
    let mut run = store::read_whole_run(folder)?;
    run.info.method.fit = with_settings(base.unwrap_or(run.info.method.fit), &refit.settings)?;
    let rails = if refit.rails.is_empty() { rails::kept(folder)? } else { rails::parse(&refit.rails, &run)? };
    rails::apply(&rails, folder, &mut run)?;
    let kept = folder.join(files::LATER_CALIBRATION);
    if let Some(path) = refit.calibration.as_ref().or(Some(&kept).filter(|kept| kept.exists())) {
        run.info.calibration = Some(store::read_calibration(path, &run.info.gpu)?);
    }
    if run.info.calibration.is_some() && run.info.sensor == Sensor::Meter {
        run.info.warnings.add(SweepWarning::CalibrationUnused);
    }
    let (table, residuals) = picojoule_fit::fit_with_residuals(&run)?;
    let page = run_page(&table, &run, &residuals);
    if refit.calibration.is_some() {
        store::write_json(&kept, &run.info.calibration)?;
    }
    if !refit.rails.is_empty() {
        store::write_json(&folder.join(files::LATER_RAILS), &rails)?;
    }
    publish(folder, table, &page)
}

/// As [`fit`], with the settings of the table that is there. A merged folder has no raw data, so its table stays as it
/// is. A shipped table is written into a new folder.
pub fn report(folder: &Path, refit: &Refit) -> Result<Outcome, Error> {
    match store::read_table(folder) {
        Ok(table) if refit.calibration.is_none() && !folder.exists() => {
            publish_without_run(&store::new_folder(&folder.to_string_lossy()), table)
        }
        Ok(table) if refit.calibration.is_none() && folder.is_dir() && !store::is_run(folder) => {
            publish_without_run(folder, table)
        }
        Ok(table) => fit_from(folder, refit, table.fit_settings),
        Err(_) => fit(folder, refit),
    }
}

/// The table of a run folder, a table file or a shipped table's name. A run that has none yet is fitted in memory.
///
/// ```
/// let table = picojoule_lab::tables::load("rtx-3090".as_ref())?;
/// assert!(table.row("fma.rn.f32").and_then(|row| row.energy_pj) > Some(1.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn load(path: &Path) -> Result<Table, Error> {
    if store::is_run(path) && !path.join(files::TABLE).exists() {
        return Ok(picojoule_fit::fit(&store::read_run(path)?)?);
    }
    Ok(store::read_table(path)?)
}

/// How to compare two tables.
#[derive(Clone, Debug)]
pub struct CompareRequest {
    /// How far two figures may differ and still count as the same. Without one, 5 % for tables and 1 % for gains.
    pub tolerance_percent: Option<f64>,
    /// Divide each ratio by the median, which takes out the sensors' gains.
    pub relative: bool,
    /// An `.html` or `.svg` file, or else a folder for `report.html`.
    pub out: Option<Destination>,
}

/// A table of format version 1 leaves its tools to the `run.json` beside it.
fn load_with_tools(path: &Path) -> Result<Table, Error> {
    let mut table = load(path)?;
    if let ([source], Ok(info)) = (&mut table.sources[..], store::read_info(path)) {
        source.tools = info.tools;
    }
    Ok(table)
}

fn compared(a: &Path, b: &Path, request: &CompareRequest) -> Result<Comparison, Error> {
    let [a_name, b_name] = [a, b].map(|path| path.display().to_string());
    let tolerance = |usual_percent: f64| request.tolerance_percent.unwrap_or(usual_percent) / 100.0;
    match (store::read_agreement(a)?, store::read_agreement(b)?) {
        (Some(then), Some(now)) => {
            Ok(picojoule_fit::compare_agreements((&a_name, &then), (&b_name, &now), tolerance(GAIN_TOLERANCE_PERCENT)))
        }
        (None, None) => {
            let [then, now] = [load_with_tools(a)?, load_with_tools(b)?];
            Ok(picojoule_fit::compare(
                (&a_name, &then),
                (&b_name, &now),
                tolerance(TOLERANCE_PERCENT),
                request.relative,
            ))
        }
        (then, _) => Err(StoreError::Agreement(if then.is_some() { a } else { b }.to_owned()).into()),
    }
}

/// Says what differs between two sweeps, or two checks of NVML, and whether each figure is the same or has changed.
///
/// ```
/// use picojoule_lab::tables::{CompareRequest, compare};
/// use picojoule_types::Change;
///
/// let request = CompareRequest { tolerance_percent: None, relative: false, out: None };
/// assert_eq!(compare("rtx-3090".as_ref(), "a100".as_ref(), &request)?.verdict, Change::Changed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compare(a: &Path, b: &Path, request: &CompareRequest) -> Result<Comparison, Error> {
    let comparison = compared(a, b, request)?;
    let Some(out) = &request.out else { return Ok(comparison) };
    let (file, text) = match out.path.extension().and_then(|end| end.to_str()) {
        Some("svg") => (out.clone(), comparison_picture(&comparison)),
        Some("html") => (out.clone(), comparison_page(&comparison)),
        _ if out.path.is_file() || out.path.join(files::TABLE).exists() => {
            return Err(StoreError::Occupied(out.path.clone()).into());
        }
        _ => (out.join(files::REPORT), comparison_page(&comparison)),
    };
    if let Some(folder) = file.path.parent() {
        store::create_folder(folder)?;
    }
    file.write("a comparison", &text)?;
    Ok(comparison)
}

/// Makes one table from the runs of several cards of one model, in the new or empty folder `out`.
///
/// The folder of a box stands for all the runs in it.
pub fn merge(runs: &[PathBuf], out: &Path) -> Result<Outcome, Error> {
    store::check_vacant(out)?;
    let mut tables = Vec::new();
    for path in runs {
        let within = if path.join(files::TABLE).exists() { Vec::new() } else { store::runs_within(path) };
        for run in if within.is_empty() { std::slice::from_ref(path) } else { &within } {
            tables.push((run.display().to_string(), load(run)?));
        }
    }
    publish_without_run(out, picojoule_fit::merge(&tables)?)
}
