//! What sweeps and experiments share: a bench, kernels loaded on it, and a run folder to record into.

use crate::journal::{FolderJournal, next_start_s};
use crate::{Error, Host, RigSpec, loops::Loops};
use picojoule_bench::{Bench, BenchWarning, USUAL_SEED};
use picojoule_store::{DetailWriter, RunWriter, check_vacant, new_folder, now, read_calibration};
use picojoule_sweep::{Kernels, Loading, Selection, Session, SweepError};
use picojoule_types::{Calibration, Device, Format, MeterConfig, Readings, Run, RunInfo, Warning, Warnings};
use std::path::{Path, PathBuf};
use std::time::Duration;

const CALIBRATION_LIFE: Duration = Duration::from_hours(366 * 24);

/// Where and how a run is recorded.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The GPU and its meters.
    pub rig: RigSpec,
    /// Seeds the operands, the order of plateaus and a simulated card's costs. Without one, 1.
    pub seed: Option<u64>,
    /// The run folder, which must be new or empty. Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
    /// Have the driver compile the loops, even where ptxas is present.
    pub jit: bool,
    /// A file from [`crate::agree`], which corrects NVML.
    pub calibration: Option<PathBuf>,
    /// It varies the order of plateaus, so that a neighbour's heat does not come in step with a card's own.
    pub index_in_box: u32,
    /// See [`RunInfo::cards_beside`].
    pub cards_beside: u32,
}

impl Setup {
    /// Audited loops on this rig, recorded into a new folder.
    pub fn new(rig: RigSpec) -> Self {
        Self { rig, seed: None, out: None, jit: false, calibration: None, index_in_box: 0, cards_beside: 0 }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed.unwrap_or(USUAL_SEED)
    }

    pub(crate) fn order_seed(&self) -> u64 {
        self.seed().wrapping_add(u64::from(self.index_in_box) << 24)
    }

    /// Opens the rig for a new run.
    pub(crate) fn open(&self, host: &dyn Host) -> Result<Bench, Error> {
        check_out(self.out.as_deref())?;
        Ok(Bench::open(&self.rig, self.seed(), 0, host)?)
    }

    pub(crate) fn folder(&self, gpu: &Device) -> PathBuf {
        self.out.clone().unwrap_or_else(|| new_folder(&format!("{}-{}", now(), gpu.origin())))
    }
}

/// Fails unless the folder, if there is one, is new or empty.
pub fn check_out(folder: Option<&Path>) -> Result<(), Error> {
    Ok(folder.map_or(Ok(()), check_vacant)?)
}

pub fn calibration_of(gpu: &Device, path: Option<&Path>) -> Result<Option<Calibration>, Error> {
    Ok(path.map(|path| read_calibration(path, gpu)).transpose()?)
}

/// A driver can change how NVML reads, and a sensor ages.
pub fn stale_calibration(calibration: &Calibration, driver: Option<&str>) -> Option<BenchWarning> {
    if let Some((then, now)) = calibration.driver.as_deref().zip(driver).filter(|(then, now)| then != now) {
        return Some(BenchWarning::CalibratedOnOtherDriver { then: then.into(), now: now.into() });
    }
    let date = calibration.date.as_ref()?;
    let age = humantime::parse_rfc3339(date).ok()?.elapsed().ok()?;
    let day = date.get(..10)?.to_owned();
    if age > CALIBRATION_LIFE { Some(BenchWarning::OldCalibration { day }) } else { None }
}

/// Tells the user now, and keeps it for the result.
pub fn warn(warnings: &mut Warnings, warning: impl Into<Warning>, host: &mut dyn Host) {
    let warning = warning.into();
    host.warn(&warning);
    warnings.add(warning);
}

pub struct Recording {
    pub bench: Bench,
    pub kernels: Kernels,
    pub info: RunInfo,
    pub folder: PathBuf,
}

impl Recording {
    /// Gets everything ready, and writes nothing yet.
    pub fn prepare(
        setup: &Setup,
        bench: Bench,
        selection: &Selection,
        loading: Loading,
        host: &mut dyn Host,
    ) -> Result<Self, Error> {
        Self::prepare_after(None, setup, bench, selection, loading, host)
    }

    /// The same to go on with an `earlier` run.
    pub fn prepare_after(
        earlier: Option<&Run>,
        setup: &Setup,
        mut bench: Bench,
        selection: &Selection,
        loading: Loading,
        host: &mut dyn Host,
    ) -> Result<Self, Error> {
        let gpu = bench.device().clone();
        let calibration = calibration_of(&gpu, setup.calibration.as_deref())?;
        let mut warnings = Warnings::default();
        if let Some(others_work) = bench.others_work("readings") {
            warn(&mut warnings, others_work, host);
        }
        if let Some(stale) = calibration.as_ref().and_then(|it| stale_calibration(it, bench.driver.as_deref())) {
            warn(&mut warnings, stale, host);
        }
        for left_behind in bench.left_behind() {
            warn(&mut warnings, left_behind, host);
        }
        let loops = Loops { driver: bench.driver.as_deref(), earlier, ..Loops::new(&gpu, selection, setup.jit) };
        let (build, tools) = loops.build(Some(bench.launcher.as_mut()), &mut warnings, host)?;
        let kernels = Kernels::load(bench.launcher.as_mut(), build, loading, setup.seed())?;
        let folder = setup.folder(&gpu);
        let info = RunInfo {
            format_version: Format::Run.version(),
            origin: gpu.origin(),
            picojoule_version: env!("CARGO_PKG_VERSION").into(),
            started: now(),
            command_line: host.command_line(),
            seed: setup.seed(),
            gpu,
            driver: bench.driver.clone(),
            gpu_serial: bench.serial.clone(),
            power_limit_w: bench.power_limit_w,
            tools,
            rig: setup.rig.rig.clone(),
            rig_file: setup.rig.text.clone(),
            sensor: bench.sensor,
            meter_identities: bench.meter_identities.clone(),
            warnings,
            calibration,
            order: None,
            method: picojoule_types::Method::default(),
            locked_clock_mhz: None,
            cards_beside: setup.cards_beside,
            resumed: Vec::new(),
            finished: None,
        };
        Ok(Self { bench, kernels, info, folder })
    }

    /// Creates the run folder, and journals whatever `measure` does.
    pub fn record(
        &mut self,
        host: &mut dyn Host,
        measure: impl FnOnce(&mut Session) -> Result<(), SweepError>,
    ) -> Result<Run, Error> {
        let benchmarks = self.kernels.benchmarks.clone();
        let writer = RunWriter::create(&self.folder, &self.info, &benchmarks)?;
        let run = Run { info: self.info.clone(), benchmarks, plateaus: Vec::new(), readings: Readings::default() };
        self.record_after(run, writer, host, measure)
    }

    /// Adds to `run`, whose folder `writer` has open.
    pub fn record_after(
        &mut self,
        mut run: Run,
        writer: RunWriter,
        host: &mut dyn Host,
        measure: impl FnOnce(&mut Session) -> Result<(), SweepError>,
    ) -> Result<Run, Error> {
        let history = run.plateaus.clone();
        let sitting = run.info.resumed.len() as u32;
        let can_resume = run.info.order.is_some();
        let mut journal = FolderJournal {
            folder: &self.folder,
            writer,
            details: DetailWriter::new(&self.folder, self.info.origin),
            host,
            shift_s: next_start_s(&run),
            run: &mut run,
            sources: self.info.rig.meters.iter().map(MeterConfig::source).collect(),
        };
        let mut session = Session::new(&mut self.bench, &self.kernels, &mut journal).resuming(history, sitting);
        let measured = measure(&mut session);
        match measured.and(session.finish()) {
            Ok(()) => Ok(run),
            Err(cause) => {
                Err(Error::Stopped { folder: self.folder.clone(), can_resume, cause: Box::new(cause.into()) })
            }
        }
    }
}
