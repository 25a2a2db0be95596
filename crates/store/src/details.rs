//! The files that a run keeps for debugging. No fit needs them, so nothing waits for them to reach the disk.

use crate::StoreError;
use crate::files::{self, replace, write_failed};
use crate::log::{Log, Stamp, to_millionths};
use crate::read::read_log;
use picojoule_types::Origin;
use picojoule_types::details::{BufferedPower, Details, LaunchRecord, Mismatch, NvmlPoll};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, btree_map::Entry};
use std::fs;
use std::path::{Path, PathBuf};

/// Appends [`Details`] to a folder. Each file is created when it gets its first line.
pub struct DetailWriter {
    folder: PathBuf,
    stamp: Stamp,
    logs: BTreeMap<&'static str, Log>,
}

impl DetailWriter {
    /// Touches nothing yet. Every line will state `origin`.
    pub fn new(folder: &Path, origin: Origin) -> Self {
        Self { folder: folder.to_owned(), stamp: Stamp { origin }, logs: BTreeMap::new() }
    }

    fn add(
        &mut self,
        name: &'static str,
        records: impl ExactSizeIterator<Item = impl Serialize>,
    ) -> Result<(), StoreError> {
        if records.len() == 0 {
            return Ok(());
        }
        let log = match self.logs.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) if self.folder.join(name).exists() => slot.insert(Log::reopen(&self.folder, name)?),
            Entry::Vacant(slot) => slot.insert(Log::create(&self.folder, name)?),
        };
        let stamp = self.stamp;
        log.append_unsynced(records.map(|record| (record, stamp)))
    }

    fn keep(&self, Mismatch { kernel, argument, gpu, interpreter }: &Mismatch) -> Result<(), StoreError> {
        let folder = self.folder.join("differences");
        fs::create_dir_all(&folder).map_err(write_failed(&folder))?;
        replace(&folder.join(format!("{kernel}.arg{argument}.gpu.bin")), gpu)?;
        replace(&folder.join(format!("{kernel}.arg{argument}.interpreter.bin")), interpreter)
    }

    /// Rounds times to microseconds, and the launches' durations to nanoseconds.
    pub fn append(&mut self, details: &Details) -> Result<(), StoreError> {
        for mismatch in &details.mismatches {
            self.keep(mismatch)?;
        }
        let rounded_poll = |poll: &NvmlPoll| NvmlPoll { time_s: to_millionths(poll.time_s), ..poll.clone() };
        let rounded_sample = |sample: &BufferedPower| BufferedPower { read_s: to_millionths(sample.read_s), ..*sample };
        self.add(files::LOOPS, details.trials.iter())?;
        self.add(files::LAUNCHES, details.launches.iter().map(rounded_launch))?;
        self.add(files::NVML_CALLS, details.polls.iter().map(rounded_poll))?;
        self.add(files::NVML_BUFFER, details.buffered.iter().map(rounded_sample))
    }
}

fn rounded_launch(launch: &LaunchRecord) -> LaunchRecord {
    let duration_s = (launch.duration_s * 1e9).round() / 1e9;
    LaunchRecord { end_s: to_millionths(launch.end_s), duration_s, ..launch.clone() }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, StoreError> {
    let mut records = Vec::new();
    if path.exists() {
        read_log(path, &[], |record| {
            records.push(record);
            Ok(())
        })?;
    }
    Ok(records)
}

/// Reads back what a [`DetailWriter`] wrote, but for the buffers that differ. A missing file is an empty list.
pub fn read_details(folder: &Path) -> Result<Details, StoreError> {
    Ok(Details {
        launches: read(&folder.join(files::LAUNCHES))?,
        trials: read(&folder.join(files::LOOPS))?,
        mismatches: Vec::new(),
        polls: read(&folder.join(files::NVML_CALLS))?,
        buffered: read(&folder.join(files::NVML_BUFFER))?,
    })
}
