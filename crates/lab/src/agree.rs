//! Does this card's sensor agree with the meter, and by how much is it to be corrected?

pub use picojoule_agree::{DateOrder, LogOptions, LogRequest, Report};

use crate::experiment::record_run;
use crate::{Error, Host, Setup};
use picojoule_agree::Comparison;
use picojoule_store::{check_no_agreement, create_folder, files, replace, write_json};
use picojoule_sweep::Experiment;
use std::path::Path;

fn publish(mut report: Report, comparison: &Comparison, folder: &Path) -> Result<Report, Error> {
    create_folder(folder)?;
    report.folder = Some(folder.to_owned());
    match report.to_calibration(comparison) {
        Ok(calibration) => write_json(report.calibration.insert(folder.join(files::CALIBRATION)), &calibration)?,
        Err(reason) => report.agreement.notes.push(format!("No calibration was written: {reason}.")),
    }
    write_json(&folder.join(files::AGREEMENT), &report)?;
    let page = picojoule_report::agreement_page(&report.agreement, report.origin, &report.provenance);
    replace(&folder.join(files::REPORT), page.as_bytes())?;
    Ok(report)
}

/// Drives the card through loads, and compares what NVML and the meters made of them. `short` trades the intervals'
/// width for time.
///
/// ```
/// use picojoule_lab::{RigSpec, Setup, Unattended, agree};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let setup = Setup { out: Some(folder.join("run")), ..Setup::new(RigSpec::load(Some("sim".as_ref()), None)?) };
/// let report = agree::on_rig(&setup, 5.0, true, &mut Unattended)?;
/// // The simulated NVML reads 5 % low.
/// let gain = report.agreement.readings[0].gain.clone()?;
/// assert!((gain.value - 0.95).abs() < 0.02);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn on_rig(setup: &Setup, tolerance_percent: f64, short: bool, host: &mut dyn Host) -> Result<Report, Error> {
    let experiment = Experiment::Agreement { meter_interval_s: picojoule_meter::slowest_meter_s(&setup.rig.rig) };
    let (folder, run) = record_run(setup, experiment, short, host)?;
    let sources = picojoule_bench::run_totals(&run).unwrap_or_default();
    match picojoule_agree::from_run(&run, sources, tolerance_percent) {
        Ok((report, comparison)) => publish(report, &comparison, &folder),
        Err(cause) => Err(Error::Stopped { folder, can_resume: false, cause: Box::new(cause.into()) }),
    }
}

/// Lines up a log of NVML's with a meter's, and compares them. Writes nothing without a folder `out`.
pub fn from_logs(request: &LogRequest, out: Option<&Path>) -> Result<Report, Error> {
    if let Some(folder) = out {
        check_no_agreement(folder)?;
    }
    let (report, comparison) = picojoule_agree::from_logs(request)?;
    match out {
        Some(folder) => publish(report, &comparison, folder),
        None => Ok(report),
    }
}
