//! Writes a session into its run folder, and keeps the same run in memory for the planner's advice.

use crate::{Host, Progress};
use picojoule_store::{DetailWriter, RunWriter, StoreError, write_info};
use picojoule_sweep::{Journal, SweepError, SweepWarning};
use picojoule_types::{Plateau, Readings, Run, Source, Warning, details::Details};
use std::path::Path;

/// What stands between two sittings on the run's clock: long enough that no heat is taken to carry over.
const PAUSE_S: f64 = 600.0;

pub struct FolderJournal<'a> {
    pub folder: &'a Path,
    pub writer: RunWriter,
    pub details: DetailWriter,
    pub host: &'a mut dyn Host,
    pub run: &'a mut Run,
    /// From the bench's clock to the run's.
    pub shift_s: f64,
    /// The bench's meters, in the order of the run's. Their ports may have changed since it began.
    pub sources: Vec<Source>,
}

/// Where on the run's clock the next sitting begins.
pub fn next_start_s(run: &Run) -> f64 {
    let meters = run.readings.meters.values().filter_map(|samples| Some(samples.last()?.time_s));
    let ends_s = meters
        .chain(run.readings.nvml.last().map(|last| last.time_s))
        .chain(run.plateaus.last().map(|last| last.end_s));
    ends_s.reduce(f64::max).map_or(0.0, |last_s| last_s.ceil() + PAUSE_S)
}

fn failed(error: StoreError) -> SweepError {
    SweepError::Journal(Box::new(error))
}

impl FolderJournal<'_> {
    /// On the run's clock, and under the names that its meters first had.
    fn as_in_the_run(&self, readings: &Readings) -> Readings {
        let mut moved = Readings { nvml: readings.nvml.clone(), ..Readings::default() };
        for (now, first) in self.sources.iter().zip(&self.run.info.rig.meters) {
            moved.meters.insert(first.source(), readings.meters.get(now).cloned().unwrap_or_default());
        }
        for sample in &mut moved.nvml {
            sample.time_s += self.shift_s;
        }
        for sample in moved.meters.values_mut().flatten() {
            sample.time_s += self.shift_s;
        }
        moved
    }
}

impl Journal for FolderJournal<'_> {
    fn record(&mut self, plateaus: &[Plateau], readings: &Readings) -> Result<(), SweepError> {
        let mut plateaus = plateaus.to_vec();
        for plateau in &mut plateaus {
            plateau.start_s += self.shift_s;
            plateau.end_s += self.shift_s;
        }
        let readings = self.as_in_the_run(readings);
        self.writer.append(&plateaus, &readings).map_err(failed)?;
        self.run.plateaus.extend(plateaus);
        self.run.readings.append(readings);
        Ok(())
    }

    fn note(&mut self, mut details: Details) -> Result<(), SweepError> {
        details.shift(self.shift_s);
        self.details.append(&details).map_err(failed)
    }

    fn announce(&mut self, progress: Progress) -> Result<(), SweepError> {
        self.host.show(progress);
        if self.host.is_interrupted() { Err(SweepError::Interrupted) } else { Ok(()) }
    }

    fn warn(&mut self, warning: SweepWarning) {
        let lasts = warning.lasts();
        let warning = Warning::from(warning);
        self.host.warn(&warning);
        if lasts {
            self.run.info.warnings.add(warning);
            // A disk that is full will stop the next plateau.
            let _ = write_info(self.folder, &self.run.info);
        }
    }

    fn advise(&mut self, count: usize) -> Vec<Plateau> {
        picojoule_fit::advise(self.run, count)
    }
}
