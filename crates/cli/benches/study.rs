//! `cargo bench --bench study -- STUDY [SEEDS]`: long studies of the planner on the simulator, with NVML alone.
//! The studies are `standard`, `quick`, `rigs` and `fixed`. They skip the seeds that the planner was tuned on.

use picojoule_stats::median;
use picojoule_types::{Sensor, Table};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{collections::HashMap, fs, thread};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const RIG: &str = include_str!("../../../rigs/sim.toml");
const TUNING_SEEDS: u32 = 1000;
const NVML_GAIN: f64 = 0.95;
const WALL_METER: &str = "[[meter]]\nkind = 'watts-up'\nport = 'simulated'\npoint = 'wall'\n[simulation.gpu]";
const UNTUNED_RIGS: [(&str, &[(&str, &str)]); 4] = [
    (
        "air-cooled and hot",
        &[
            ("ambient_c = 30.0", "ambient_c = 40.0"),
            ("fast_c_per_w = 0.05", "fast_c_per_w = 0.07"),
            ("slow_c_per_w = 0.05", "slow_c_per_w = 0.11"),
            ("slow_s = 40.0", "slow_s = 90.0"),
        ],
    ),
    ("tight power cap", &[("limit_w = 385.0", "limit_w = 200.0")]),
    ("1 s mean only", &[("has_instant = true", "has_instant = false")]),
    ("1 Hz wall meter", &[("[simulation.gpu]", WALL_METER)]),
];

struct Score {
    half_width: f64,
    error: f64,
    covered: f64,
    /// Within 6 % or 2 W.
    close: f64,
    rows: f64,
    device_s: f64,
    measuring: f64,
    steady: f64,
}

fn nvml_alone(changes: &[(&str, &str)]) -> String {
    let (head, rest) = RIG.split_once("[[meter]]").unwrap_or_default();
    let rig = head.to_owned() + rest.find("[simulation.gpu]").map_or("", |at| &rest[at..]);
    changes.iter().fold(rig, |rig, (from, to)| rig.replace(from, to))
}

fn score(rig: &str, arguments: &str, seed: u32) -> Result<Score, Failure> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rig.toml"), rig)?;
    let mut sweep = Command::new(env!("CARGO_BIN_EXE_picojoule"));
    sweep.args(format!("sweep --rig rig.toml --out run --json --seed {seed} {arguments}").split_whitespace());
    let table: Table = serde_json::from_slice(&sweep.current_dir(&folder).stderr(Stdio::null()).output()?.stdout)?;
    let gain = if table.sensor == Sensor::Meter { 1.0 } else { NVML_GAIN };
    let lines = csv::Reader::from_path(folder.path().join("run/truth.csv"))?.into_deserialize();
    let truth: HashMap<String, f64> =
        lines.map(|line| line.map(|(id, pj, _): (_, f64, String)| (id, gain * pj))).collect::<Result<_, _>>()?;
    let measured = table.rows.iter().filter(|row| row.alias_of.is_none());
    let rows: Vec<_> =
        measured.filter_map(|row| Some((row.energy()?, row.rate_per_s?, *truth.get(&row.id)?))).collect();
    let share = |count: usize| count as f64 / rows.len() as f64;
    let time = table.time.ok_or("the table has no times")?;
    Ok(Score {
        half_width: table.median_half_width().ok_or("the table has no rows")?,
        error: median(rows.iter().map(|(it, _, true_pj)| (it.value / true_pj - 1.0).abs())).unwrap_or(f64::NAN),
        covered: share(rows.iter().filter(|(it, _, true_pj)| (it.low..=it.high).contains(true_pj)).count()),
        close: share(
            rows.iter().filter(|(it, rate, pj)| (it.value - pj).abs() <= (0.06 * pj).max(2e12 / rate)).count(),
        ),
        rows: rows.len() as f64,
        device_s: time.device_s,
        measuring: time.measuring_s / time.device_s,
        steady: time.steady_s / time.device_s,
    })
}

/// Prints the study's line, and returns the mean of the seeds' median half-widths.
fn study(name: &str, rig: &str, arguments: &str, seeds: u32) -> Result<f64, Failure> {
    let next = AtomicU32::new(1);
    let work = || {
        let own = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&seed| seed <= seeds);
        own.map(|seed| score(rig, arguments, TUNING_SEEDS + seed)).collect::<Vec<_>>()
    };
    let cores = thread::available_parallelism()?.get();
    let scores: Vec<Score> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_default()).collect::<Result<_, _>>()
    })?;
    let mean = |pick: fn(&Score) -> f64| scores.iter().map(pick).sum::<f64>() / scores.len() as f64;
    let range = |pick: fn(&Score) -> f64, unit: f64| {
        let values = || scores.iter().map(|score| unit * pick(score));
        format!(
            "{:.2} ({:.2} to {:.2})",
            unit * mean(pick),
            values().fold(f64::MAX, f64::min),
            values().fold(0.0, f64::max)
        )
    };
    println!(
        "{name}, {} seeds, simulated: {:.0} rows in {} min; in plateaus {:.1} %, steady {:.0} %; median half-width {} %, \
         at most 3 % in {} seeds; covered {} %; median error {:.2} %; within 6 % or 2 W {:.1} %",
        scores.len(),
        mean(|it| it.rows),
        range(|it| it.device_s, 1.0 / 60.0),
        100.0 * mean(|it| it.measuring),
        100.0 * mean(|it| it.steady),
        range(|it| it.half_width, 100.0),
        scores.iter().filter(|it| it.half_width <= 0.03).count(),
        range(|it| it.covered, 100.0),
        100.0 * mean(|it| it.error),
        100.0 * mean(|it| it.close),
    );
    Ok(mean(|it| it.half_width))
}

/// Lengthens a fixed plan until its intervals are as narrow as `standard`'s.
fn against_fixed_plans(seeds: u32) -> Result<(), Failure> {
    let rig = nvml_alone(&[]);
    let wanted = study("standard", &rig, "", seeds)?;
    for fixed in ["0.25s", "1s"] {
        let mut shorter: Option<(f64, f64)> = None;
        for minutes in [20.0, 30.0, 45.0, 68.0, 100.0, 150.0] {
            let flags = format!("--fixed {fixed} --budget {minutes}m");
            let half_width = study(&flags, &rig, &flags, seeds)?;
            if half_width <= wanted {
                let between =
                    |(before, wider): (f64, f64)| before + (minutes - before) * (wider - wanted) / (wider - half_width);
                println!("--fixed {fixed} needs {:.1} times as long", shorter.map_or(minutes, between) / 20.0);
                break;
            }
            shorter = Some((minutes, half_width));
        }
    }
    Ok(())
}

fn main() -> Result<(), Failure> {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let (name, seeds) = (words.next(), words.next().map(|count| count.parse()).transpose()?);
    let is_wanted = |study: &str| name.as_deref().is_none_or(|name| name == study);
    if is_wanted("quick") {
        study("quick", &nvml_alone(&[]), "--profile quick", seeds.unwrap_or(200))?;
    }
    if is_wanted("standard") {
        study("standard", &nvml_alone(&[]), "", seeds.unwrap_or(200))?;
    }
    for (rig, changes) in UNTUNED_RIGS.into_iter().filter(|_| is_wanted("rigs")) {
        study(&format!("{rig}, quick"), &nvml_alone(changes), "--profile quick", 5 * seeds.unwrap_or(10))?;
        study(&format!("{rig}, standard"), &nvml_alone(changes), "", seeds.unwrap_or(10))?;
    }
    if is_wanted("fixed") {
        against_fixed_plans(seeds.unwrap_or(4))?;
    }
    Ok(())
}
