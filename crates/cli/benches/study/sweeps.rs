//! Runs simulated sweeps side by side, and holds each table against its truth.

use picojoule_types::{Estimate, Sensor, Table};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{collections::HashMap, env, fs, path::Path, thread};

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// No seed up to this one is scored, as the method was developed on those.
const TUNING_SEEDS: u32 = 1000;
/// The same for rigs with mishaps.
const TUNING_SEEDS_WITH_MISHAPS: u32 = 5000;

/// A row that has a cost.
pub struct Scored {
    pub id: String,
    pub is_alias: bool,
    /// No flag casts doubt on it.
    pub is_sound: bool,
    pub energy_pj: Estimate,
    pub true_pj: f64,
}

impl Scored {
    pub fn is_covered(&self) -> bool {
        (self.energy_pj.low..=self.energy_pj.high).contains(&self.true_pj)
    }

    /// As a share of the truth.
    pub fn error(&self) -> f64 {
        self.energy_pj.value / self.true_pj - 1.0
    }
}

/// A sweep that ended with status 0.
pub struct Swept {
    pub seed: u32,
    pub table: Table,
    pub rows: Vec<Scored>,
}

/// The gain of NVML in a rig file, which a table states apart from its intervals.
fn nvml_gain(rig: &str) -> Option<f64> {
    let (_, nvml) = rig.split_once("[simulation.nvml]")?;
    nvml.split_once("gain = ")?.1.split_whitespace().next()?.parse().ok()
}

pub fn picojoule(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("PICOJOULE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_picojoule").into()));
    command.args(arguments.split_whitespace()).current_dir(folder).stderr(Stdio::null());
    command
}

/// `None` if it ended with the status 1 or 3.
fn sweep(rig: &str, arguments: &str, seed: u32) -> Result<Option<Swept>, Failure> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rig.toml"), rig)?;
    let arguments = format!("sweep --rig rig.toml --out run --json --seed {seed} {arguments}");
    let output = picojoule(folder.path(), &arguments).output()?;
    if matches!(output.status.code(), Some(1 | 3)) {
        return Ok(None);
    }
    let table: Table = serde_json::from_slice(&output.stdout)?;
    let gain = if table.sensor == Sensor::Meter { 1.0 } else { nvml_gain(rig).ok_or("the rig has no gain")? };
    let mut truth = HashMap::new();
    for line in csv::Reader::from_path(folder.path().join("run/truth.csv"))?.into_deserialize() {
        let (id, true_pj, _): (String, f64, String) = line?;
        truth.insert(id, gain * true_pj);
    }
    let mut rows = Vec::new();
    for row in &table.rows {
        let Some(energy_pj) = row.energy() else { continue };
        rows.push(Scored {
            id: row.id.clone(),
            is_alias: row.alias_of.is_some(),
            is_sound: !row.flags.iter().any(|flag| flag.casts_doubt()),
            energy_pj,
            true_pj: *truth.get(&row.id).ok_or("a row has no truth")?,
        });
    }
    Ok(Some(Swept { seed, table, rows }))
}

/// Those of `count` sweeps that ended with status 0. `rig` gives the rig file for a seed.
pub fn sweeps(rig: impl Fn(u32) -> String + Sync, arguments: &str, count: u32) -> Result<Vec<Swept>, Failure> {
    let unscored = if rig(1).contains("\n[[simulation.mishaps]]") { TUNING_SEEDS_WITH_MISHAPS } else { TUNING_SEEDS };
    Ok(for_seeds(unscored, count, |seed| sweep(&rig(seed), arguments, seed))?.into_iter().flatten().collect())
}

/// Does `job` on all cores, for `count` seeds after the `unscored` ones.
pub fn for_seeds<T: Send>(
    unscored: u32,
    count: u32,
    job: impl Fn(u32) -> Result<T, Failure> + Sync,
) -> Result<Vec<T>, Failure> {
    let next = AtomicU32::new(unscored + 1);
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let own = seeds.take_while(|&seed| seed <= unscored + count);
        own.map(&job).collect::<Vec<_>>()
    };
    let cores = thread::available_parallelism()?.get();
    let outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or(vec![Err("a worker failed".into())])).collect()
    });
    outcomes.into_iter().collect()
}
