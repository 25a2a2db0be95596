//! Measures the suite's launches on a rig.

use super::list::{self, Entry};
use crate::bench::OpenBench;
use crate::repeat::{Repeat, SETTLE_S, upload};
use crate::{Error, Host, LaunchSpec, Progress, SweepError};
use picojoule_store::replace;
use picojoule_types::{Launch, Module, ModuleId};
use std::collections::BTreeMap;
use std::path::Path;

const MEASURE_S: f64 = 2.0;
const SHORT_MEASURE_S: f64 = 1.0;
const DEADLINE_S: f64 = 30.0;
/// A new CUDA process frees the buffers once they fill this share of the card.
const MOST_MEMORY_SHARE: f64 = 0.25;
/// After so many failures in a row, the rig is at fault and not the kernels.
const MOST_FAILURES_IN_A_ROW: usize = 5;

pub fn suite(short: bool, only: &[String]) -> Result<Vec<Entry>, Error> {
    let fault = |problem: String| Error::LaunchList { path: "the built-in suite".into(), problem };
    let entry = |case: picojoule_suite::Case| {
        let arguments = case.args.iter().map(|text| text.parse()).collect::<Result<_, _>>().map_err(fault)?;
        Ok(Entry {
            launch: LaunchSpec { grid: case.grid, block: case.block, shared_bytes: 0, arguments },
            args: case.args.join(" "),
            name: case.name,
            family: case.family,
            file: case.file,
            kernel: Some(case.kernel),
            overrides: BTreeMap::new(),
            device: None,
            time_s: None,
            energy_j: None,
            origin: None,
        })
    };
    let mut cases = picojoule_suite::cases().map_err(|error| fault(error.to_string()))?;
    let is_named =
        |case: &picojoule_suite::Case, name: &String| [&case.name, &case.kernel, &case.family].contains(&name);
    if let Some(name) = only.iter().find(|name| !cases.iter().any(|case| is_named(case, name))) {
        return Err(Error::NotInSuite(name.clone()));
    }
    cases.retain(
        |case| if only.is_empty() { case.short || !short } else { only.iter().any(|name| is_named(case, name)) },
    );
    cases.into_iter().map(entry).collect()
}

pub struct Session<'a> {
    pub open: &'a mut OpenBench,
    pub samples: super::samples::Samples,
    pub folder: &'a Path,
    pub seed: u64,
    pub short: bool,
    /// What NVML's readings are corrected by, as the table's were.
    pub correct: &'a dyn Fn(f64) -> f64,
}

#[derive(Default)]
pub struct Measured {
    pub entries: Vec<Entry>,
    pub failures: Vec<String>,
    pub throttled: usize,
    /// Why it ended early.
    pub stopped: Option<Error>,
    held_bytes: f64,
    modules: BTreeMap<String, ModuleId>,
}

impl Session<'_> {
    fn measure_s(&self) -> f64 {
        if self.short { SHORT_MEASURE_S } else { MEASURE_S }
    }

    fn prepare(&mut self, entry: &Entry, found: &mut Measured) -> Result<Launch, Error> {
        let launcher = self.open.bench.launcher.as_mut();
        if found.held_bytes > MOST_MEMORY_SHARE * launcher.device().memory_bytes as f64 {
            found.held_bytes = 0.0;
            launcher.restart()?;
        }
        if !found.modules.contains_key(&entry.file) {
            let ptx = picojoule_suite::file(&entry.file).unwrap_or_default();
            replace(&self.folder.join(&entry.file), ptx.as_bytes())?;
            found.modules.insert(entry.file.clone(), launcher.load(&Module { ptx: ptx.into(), cubin: None })?);
        }
        let given = entry.launch.resolve(launcher.has_contents().then_some(self.seed))?;
        for argument in &given.arguments {
            found.held_bytes +=
                if let picojoule_ptx::Argument::Buffer { bytes, .. } = argument { *bytes as f64 } else { 0.0 };
        }
        Ok(Launch {
            module: found.modules[&entry.file],
            kernel: entry.kernel.clone().unwrap_or_default(),
            grid: given.grid,
            block: given.block,
            shared_bytes: 0,
            args: given.arguments.into_iter().map(|argument| upload(launcher, argument)).collect::<Result<_, _>>()?,
        })
    }

    fn measure_one(
        &mut self,
        entry: &Entry,
        place: [usize; 2],
        found: &mut Measured,
        host: &mut dyn Host,
    ) -> Result<(), Error> {
        let (launch, each_s) = (self.prepare(entry, found)?, SETTLE_S + self.measure_s());
        let [done_s, planned_s] = place.map(|count| count as f64 * each_s);
        let show = |host: &mut dyn Host, own_s: f64| {
            host.show(Progress { done_s: done_s + own_s.min(each_s), planned_s, doing: &entry.name })
        };
        let repeat = Repeat { launch: &launch, once_s: None, measure_s: self.measure_s(), deadline_s: DEADLINE_S };
        let steady = repeat.measure(&mut self.open.bench, host, show)?;
        self.samples.add(&entry.name, &steady, self.open)?;
        found.throttled += usize::from(!steady.throttled_by.is_empty());
        found.entries.push(Entry {
            time_s: Some(steady.launch_s),
            energy_j: Some((self.correct)(steady.power_w) * steady.period_s),
            origin: Some(self.open.bench.launcher.device().origin()),
            ..entry.clone()
        });
        Ok(replace(&self.folder.join("measured.csv"), list::to_csv(&found.entries).as_bytes())?)
    }

    /// A launch that fails costs only itself. What has been measured is in the folder at every moment.
    pub fn measure(&mut self, entries: &[Entry], host: &mut dyn Host) -> Measured {
        let (mut found, mut failures_in_a_row) = (Measured::default(), 0);
        for (at, entry) in entries.iter().enumerate() {
            match self.measure_one(entry, [at, entries.len()], &mut found, host) {
                Ok(()) => failures_in_a_row = 0,
                Err(_) if host.is_interrupted() => found.stopped = Some(SweepError::Interrupted.into()),
                Err(error @ (Error::Faulted { .. } | Error::Gpu(_) | Error::Sweep(SweepError::Gaps(_))))
                    if failures_in_a_row < MOST_FAILURES_IN_A_ROW =>
                {
                    found.failures.push(format!("{}: {error}", entry.name));
                    (failures_in_a_row, found.held_bytes) = (failures_in_a_row + 1, f64::INFINITY);
                }
                Err(error) => found.stopped = Some(error),
            }
            if found.stopped.is_some() {
                break;
            }
        }
        found
    }
}
