//! What sweeps and experiments share: a bench, kernels loaded on it, and a run folder to record into.

use crate::bench::{self, Host, OpenBench};
use crate::catalogue::Entry;
use crate::journal::{FolderJournal, next_start_s};
use crate::{Error, RigSpec, calibration};
use picojoule_microbench::{Build, Extras, build, richest};
use picojoule_store::{DetailWriter, RunWriter, check_vacant};
use picojoule_sweep::{Kernels, Loading, Progress, Session, SweepError};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Device, FORMAT_VERSION, MeterConfig, Readings, Run, RunInfo};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const USUAL_SEED: u64 = 1;

#[derive(Clone, Debug)]
pub struct Setup {
    pub rig: RigSpec,
    pub seed: Option<u64>,
    /// The run folder. Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
    /// Skip the audit and leave the PTX to the driver's JIT, even where the tools are present.
    pub jit: bool,
    /// A file from `agree`, which corrects NVML.
    pub calibration: Option<PathBuf>,
}

impl Setup {
    pub(crate) fn seed(&self) -> u64 {
        self.seed.unwrap_or(USUAL_SEED)
    }

    /// Opens the rig for a new run.
    pub(crate) fn open(&self, host: &dyn Host) -> Result<OpenBench, Error> {
        self.out.as_deref().map(check_vacant).transpose()?;
        bench::open(&self.rig, self.seed(), 0, host)
    }
}

pub struct Built {
    pub build: Build,
    pub tools: BTreeMap<String, String>,
    pub warning: Option<String>,
}

pub fn build_for(
    gpu: &Device,
    entries: &[&Entry],
    extras: Extras,
    jit: bool,
    host: &mut dyn Host,
) -> Result<Built, Error> {
    let (toolkit, warning) = match (!jit).then(Toolkit::find).transpose() {
        Err(error @ ToolError::NotFound(_)) => {
            (None, Some(format!("{error}, so the loops are unaudited: the compiler may have folded them.")))
        }
        found => (found?, None),
    };
    warning.iter().for_each(|warning| host.warn(warning));
    host.show(Progress { done_s: 0.0, planned_s: 0.0, doing: "assembling and loading the kernels" });
    let built = build(entries, richest(gpu.arch), toolkit.as_ref(), extras);
    // Ctrl-C also reaches ptxas, whose death must not pass for a verdict.
    if host.is_interrupted() {
        return Err(SweepError::Interrupted.into());
    }
    Ok(Built { build: built?, tools: toolkit.as_ref().map(Toolkit::versions).unwrap_or_default(), warning })
}

pub struct Recording {
    pub open: OpenBench,
    pub kernels: Kernels,
    pub info: RunInfo,
    pub folder: PathBuf,
}

impl Recording {
    /// Gets everything ready, and writes nothing yet.
    pub fn prepare(
        setup: &Setup,
        mut open: OpenBench,
        entries: &[&Entry],
        (extras, loading): (Extras, Loading),
        host: &mut dyn Host,
    ) -> Result<Self, Error> {
        let gpu = open.bench.launcher.device().clone();
        let calibration = setup.calibration.as_deref().map(|path| calibration::load(path, &gpu)).transpose()?;
        let shared = open.shared.iter().map(|why| format!("Others' work may be in the readings: {why}."));
        let left = open.left_locked_mhz.map(|mhz| format!("Note that {}.", Error::LeftLocked { mhz }));
        let mut warnings: Vec<String> = shared.chain(left).collect();
        warnings.iter().for_each(|warning| host.warn(warning));
        let Built { build, tools, warning } = build_for(&gpu, entries, extras, setup.jit, host)?;
        warnings.extend(warning);
        let kernels = Kernels::load(open.bench.launcher.as_mut(), build, loading, setup.seed())?;
        let started = now();
        let folder = setup.out.clone().unwrap_or_else(|| new_folder(&format!("{started}-{}", gpu.origin())));
        let info = RunInfo {
            format_version: FORMAT_VERSION,
            origin: gpu.origin(),
            picojoule_version: env!("CARGO_PKG_VERSION").into(),
            started,
            command_line: host.command_line(),
            seed: setup.seed(),
            gpu,
            driver: open.driver.clone(),
            power_limit_w: open.power_limit_w,
            tools,
            rig: setup.rig.rig.clone(),
            rig_file: setup.rig.text.clone(),
            sensor: open.bench.sensor,
            meter_identities: open.meter_identities.clone(),
            warnings: warnings.into_iter().map(picojoule_types::Warning::uncoded).collect(),
            calibration,
            order: None,
            locked_clock_mhz: None,
            resumed: Vec::new(),
            finished: None,
        };
        Ok(Self { open, kernels, info, folder })
    }

    /// Creates the run folder, and journals whatever `measure` does.
    pub fn record(
        &mut self,
        host: &mut dyn Host,
        measure: impl FnOnce(&mut Session) -> Result<(), SweepError>,
    ) -> Result<Run, Error> {
        let (info, benchmarks) = (self.info.clone(), self.kernels.benchmarks.clone());
        let writer = RunWriter::create(&self.folder, &info, &benchmarks)?;
        self.record_after(
            Run { info, benchmarks, plateaus: Vec::new(), readings: Readings::default() },
            writer,
            host,
            measure,
        )
    }

    /// Adds to `run`, whose folder `writer` has open.
    pub fn record_after(
        &mut self,
        mut run: Run,
        writer: RunWriter,
        host: &mut dyn Host,
        measure: impl FnOnce(&mut Session) -> Result<(), SweepError>,
    ) -> Result<Run, Error> {
        let (history, sitting, shift_s) = (run.plateaus.clone(), run.info.resumed.len() as u32, next_start_s(&run));
        let (sources, can_resume) =
            (self.info.rig.meters.iter().map(MeterConfig::source).collect(), run.info.order.is_some());
        let details = DetailWriter::new(&self.folder, self.info.origin);
        let mut journal =
            FolderJournal { folder: &self.folder, writer, details, host, run: &mut run, shift_s, sources };
        let mut session = Session::new(&mut self.open.bench, &self.kernels, &mut journal).resuming(history, sitting);
        let stopped = |cause: SweepError| Error::Stopped {
            folder: self.folder.clone(),
            can_resume,
            cause: Box::new(cause.into()),
        };
        measure(&mut session).and(session.finish()).map(|()| run).map_err(stopped)
    }
}

/// RFC 3339, UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// A folder in `runs/` that does not exist yet.
pub fn new_folder(name: &str) -> PathBuf {
    let name = name.replace(':', "");
    let numbered = (2..1000).map(|number| Path::new("runs").join(format!("{name}-{number}")));
    let first = Path::new("runs").join(&name);
    std::iter::once(first.clone()).chain(numbered).find(|folder| !folder.exists()).unwrap_or(first)
}
