//! The energy that the rig draws while any program runs.

pub use picojoule_bench::measure::{Energy, Execution, Repeats, Report};

use crate::recording::{calibration_of, stale_calibration};
use crate::{Error, Host, RigSpec};
use picojoule_bench::measure::Stopwatch;
use std::{path::PathBuf, process::Command};

/// How to measure a program.
#[derive(Clone, Debug)]
pub struct Request {
    /// Read NVML as well as the meters.
    pub with_gpu: bool,
    /// How often to run it.
    pub repeats: Repeats,
    /// A file from [`crate::agree`], which corrects NVML.
    pub calibration: Option<PathBuf>,
}

/// Runs `command`, and stops repeating once it fails, a source dies or the user interrupts.
///
/// ```
/// use picojoule_lab::measure::{Repeats, Request, measure};
/// use picojoule_lab::{RigSpec, Unattended};
///
/// let rig = RigSpec::load(Some("sim".as_ref()), None)?;
/// let request = Request { with_gpu: true, repeats: Repeats { count: 1, pause_s: 0.0 }, calibration: None };
/// let report = measure(&rig, &mut std::process::Command::new("true"), &request, &mut Unattended)?;
/// assert!(report.warnings.has("run-too-short"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn measure(spec: &RigSpec, command: &mut Command, request: &Request, host: &mut dyn Host) -> Result<Report, Error> {
    let stopwatch = Stopwatch::open(spec, request.with_gpu, host)?;
    let calibration = match &stopwatch.watch.gpu {
        Some(gpu) => calibration_of(gpu, request.calibration.as_deref())?,
        None => None,
    };
    let stale = calibration.as_ref().and_then(|it| stale_calibration(it, stopwatch.watch.driver().as_deref()));
    let mut report = stopwatch.measure(command, request.repeats, calibration.as_ref(), host)?;
    report.warnings.add_all(stale);
    Ok(report)
}
