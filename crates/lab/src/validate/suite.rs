//! Measures the suite's launches on a rig. What has been measured is in the folder at every moment.

use crate::USUAL_SEED;
use crate::recording::{calibration_of, stale_calibration};
use crate::{Error, Host, Partial, Progress, RigSpec};
use picojoule_bench::{Bench, BenchError, Repeat};
use picojoule_kernel::Loaded;
use picojoule_predict::validate::{list, list::Entry, mismatches};
use picojoule_predict::{PredictWarning, suite};
use picojoule_store::{WindowWriter, replace};
use picojoule_types::validation::Validation;
use picojoule_types::{CalibratedReading, Launch, Module, ModuleId, Sensor, Table};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MEASURE_S: f64 = 2.0;
const SHORT_MEASURE_S: f64 = 1.0;
const DEADLINE_S: f64 = 30.0;
/// After so many failures in a row, the rig is at fault and not the kernels.
const MOST_FAILURES_IN_A_ROW: usize = 5;

/// Which of the built-in launches to measure, and on what.
#[derive(Clone, Debug)]
pub struct Suite {
    /// The card and its sensors.
    pub rig: RigSpec,
    /// Twelve launches, each for half the time.
    pub short: bool,
    /// Families, kernels or launches. Without any, all.
    pub only: Vec<String>,
    /// Without one, the table's, which on the simulator is the same card.
    pub seed: Option<u64>,
    /// A file from [`crate::agree`], which corrects NVML.
    pub calibration: Option<PathBuf>,
}

impl Suite {
    pub(super) fn measure(
        &self,
        table: Option<&Table>,
        folder: &Path,
        validation: &mut Validation,
        host: &mut dyn Host,
    ) -> Result<Partial<Vec<Entry>>, Error> {
        let entries = suite::entries(self.short, &self.only)?;
        let seed = self.seed.or(table.and_then(|table| Some(table.sources.first()?.seed))).unwrap_or(USUAL_SEED);
        let mut bench = Bench::open(&self.rig, seed, 0, host)?;
        let calibration = calibration_of(bench.device(), self.calibration.as_deref())?;
        let correction = calibration.as_ref().and_then(|calibration| calibration.of(bench.sensor));
        validation.warnings.add_all(bench.others_work("energies"));
        validation.warnings.add_all(calibration.as_ref().and_then(|it| stale_calibration(it, bench.driver.as_deref())));
        if let Some(table) = table {
            let is_on_meters_scale = bench.sensor == Sensor::Meter || correction.is_some();
            validation.warnings.add_all(mismatches(table, bench.device(), is_on_meters_scale));
        }
        for warning in validation.warnings.iter() {
            host.warn(warning);
        }
        validation.measured_by = format!("{} on {}", bench.sensor, bench.device().label());
        let mut session = Session {
            writer: WindowWriter::create(folder, bench.device().origin(), &self.rig.rig.meters)?,
            settle_s: bench.settle_s(),
            bench,
            folder,
            seed,
            measure_s: if self.short { SHORT_MEASURE_S } else { MEASURE_S },
            correction,
            modules: BTreeMap::new(),
            measured: Vec::new(),
            throttled: 0,
        };
        let stopped = match session.measure_all(&entries, &mut validation.failures, host) {
            Err(error) if session.measured.is_empty() => return Err(error),
            outcome => outcome.err(),
        };
        validation.warnings.add_all(session.bench.discarded());
        if session.throttled > 0 {
            validation.warnings.add(PredictWarning::Throttled { count: session.throttled });
        }
        let reached = session.measured.len() + validation.failures.len();
        if reached < entries.len() {
            validation.warnings.add(PredictWarning::StoppedEarly { reached, launches: entries.len() });
        }
        Ok(Partial { result: session.measured, stopped })
    }
}

struct Session<'a> {
    bench: Bench,
    writer: WindowWriter,
    folder: &'a Path,
    seed: u64,
    settle_s: f64,
    measure_s: f64,
    /// What NVML's readings are corrected by, as the table's were.
    correction: Option<&'a CalibratedReading>,
    modules: BTreeMap<String, ModuleId>,
    measured: Vec<Entry>,
    throttled: usize,
}

impl Session<'_> {
    fn load(&mut self, entry: &Entry) -> Result<Launch, Error> {
        self.bench.make_room()?;
        let launcher = self.bench.launcher.as_mut();
        if !self.modules.contains_key(&entry.file) {
            let ptx = suite::file(&entry.file).unwrap_or_default();
            replace(&self.folder.join(&entry.file), ptx.as_bytes())?;
            self.modules.insert(entry.file.clone(), launcher.load(&Module { ptx: ptx.into(), cubin: None })?);
        }
        let given = entry.launch.resolve(launcher.has_contents().then_some(self.seed))?;
        let loaded =
            Loaded::new(launcher, self.modules[&entry.file], entry.kernel.as_deref().unwrap_or_default(), given)?;
        self.bench.note_uploads(loaded.held_bytes());
        Ok(loaded.launch)
    }

    fn measure_one(&mut self, entries: &[Entry], at: usize, host: &mut dyn Host) -> Result<(), Error> {
        let entry = &entries[at];
        let launch = self.load(entry)?;
        let each_s = self.settle_s + self.measure_s;
        let planned_s = entries.len() as f64 * each_s;
        let repeat = Repeat {
            launch: &launch,
            once_s: None,
            settle_s: self.settle_s,
            measure_s: self.measure_s,
            deadline_s: DEADLINE_S,
        };
        let steady = repeat.measure(&mut self.bench, host, |host, own_s| {
            host.show(Progress { done_s: at as f64 * each_s + own_s.min(each_s), planned_s, doing: &entry.name });
        })?;
        self.writer.add_samples(&steady.readings, &self.bench.sensors.take_details())?;
        self.writer.add_window(&entry.name, steady.window, steady.launches)?;
        self.throttled += usize::from(!steady.throttled_by.is_empty());
        let power_w = self.correction.map_or(steady.power_w, |correction| correction.board_w(steady.power_w));
        self.measured.push(Entry {
            time_s: Some(steady.launch_s),
            energy_j: Some(power_w * steady.period_s),
            origin: Some(self.bench.device().origin()),
            ..entry.clone()
        });
        Ok(replace(&self.folder.join("measured.csv"), list::to_csv(&self.measured).as_bytes())?)
    }

    /// A launch that fails costs only itself.
    fn measure_all(&mut self, entries: &[Entry], failures: &mut Vec<String>, host: &mut dyn Host) -> Result<(), Error> {
        let mut failures_in_a_row = 0;
        for (at, entry) in entries.iter().enumerate() {
            match self.measure_one(entries, at, host) {
                Ok(()) => failures_in_a_row = 0,
                Err(_) if host.is_interrupted() => return Err(BenchError::Interrupted.into()),
                Err(
                    error @ (Error::Gpu(_)
                    | Error::Bench(BenchError::LaunchFailed { .. } | BenchError::Gaps | BenchError::Spoiled(_))),
                ) if failures_in_a_row < MOST_FAILURES_IN_A_ROW => {
                    failures.push(format!("{}: {error}", entry.name));
                    failures_in_a_row += 1;
                    self.bench.note_fault();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
