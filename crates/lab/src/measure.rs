//! The energy that the rig draws while any program runs.

pub use picojoule_bench::measure::{CardEnergy, Energy, Execution, Repeats, Report};

use crate::cards::own_file;
use crate::recording::{calibration_of, stale_calibration};
use crate::{Error, Host, Watches};
use picojoule_types::Calibration;
use std::path::{Path, PathBuf};
use std::process::Command;

/// How to measure a program.
#[derive(Clone, Debug)]
pub struct Request {
    /// How often to run it.
    pub repeats: Repeats,
    /// A file from [`crate::agree`], which corrects NVML. `{gpu}` in its name stands for each card's index.
    pub calibration: Option<PathBuf>,
}

/// In the order of the watches.
pub(crate) fn calibrations(watches: &Watches, path: Option<&Path>) -> Result<Vec<Option<Calibration>>, Error> {
    let mut calibrations = Vec::new();
    for part in &watches.parts {
        let path = own_file(path, part.index);
        calibrations
            .push(part.watch.gpu.as_ref().map(|gpu| calibration_of(gpu, path.as_deref())).transpose()?.flatten());
    }
    Ok(calibrations)
}

/// Runs `command`, and stops repeating once it fails, a source dies or the user interrupts.
///
/// ```
/// use picojoule_lab::measure::{Repeats, Request, measure};
/// use picojoule_lab::{RigSpec, Unattended, Watches};
///
/// let rig = RigSpec::load(Some("sim".as_ref()), None)?;
/// let request = Request { repeats: Repeats { count: 1, pause_s: 0.0 }, calibration: None };
/// let watches = Watches::of_rig(&rig, true, &mut Unattended)?;
/// let report = measure(watches, &mut std::process::Command::new("true"), &request, &mut Unattended)?;
/// assert!(report.warnings.has("run-too-short"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn measure(
    watches: Watches,
    command: &mut Command,
    request: &Request,
    host: &mut dyn Host,
) -> Result<Report, Error> {
    let calibrations = calibrations(&watches, request.calibration.as_deref())?;
    let driver = watches.first().driver();
    let mut report = picojoule_bench::measure::measure(watches, command, request.repeats, &calibrations, host)?;
    report.warnings.add_all(calibrations.iter().flatten().filter_map(|it| stale_calibration(it, driver.as_deref())));
    Ok(report)
}
