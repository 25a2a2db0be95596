//! `cargo bench --bench breakdown [-- FIRST_SEED SEEDS LONGEST_SECONDS]`: `breakdown --trace` against the simulator's truth, and its
//! speed on a million launches.

use nix::sys::resource::{UsageWho, getrusage};
use picojoule_testbed::program::{Pattern, Program};
use serde_json::Value;
use std::io::{BufWriter, Write};
use std::{error::Error, fs, path::Path, process::Command, time::Instant};

const RIGS: [(&str, &str); 3] = [
    ("sim", include_str!("../../../rigs/sim.toml")),
    ("sim:h100", include_str!("../../../rigs/sim-h100.toml")),
    ("sim:rtx-3090", include_str!("../../../rigs/sim-rtx-3090.toml")),
];
/// The last is so short that little can be told, which the intervals must say.
const PROGRAMS: [(Pattern, f64); 5] = [
    (Pattern::Bursts, 30.0),
    (Pattern::Mixed, 30.0),
    (Pattern::TwoPhases, 30.0),
    (Pattern::Lockstep, 30.0),
    (Pattern::Mixed, 5.0),
];
const LAUNCHES: usize = 1_000_000;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn write(program: &Program, folder: &Path) -> Outcome<()> {
    let mut trace = BufWriter::new(fs::File::create(folder.join("trace.json"))?);
    program.write_trace(&mut trace)?;
    trace.flush()?;
    Ok(fs::write(folder.join("power.csv"), program.log(3600.0))?)
}

fn breakdown(folder: &Path) -> Outcome<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_picojoule"));
    let output = command
        .args("breakdown --trace trace.json --power power.csv --json".split(' '))
        .current_dir(folder)
        .output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

#[derive(Default)]
struct Score {
    /// Of each kernel or group with a tenth of the energy.
    large_errors: Vec<f64>,
    parts: usize,
    alone: usize,
    covered: usize,
    worst_whole: f64,
    refused: usize,
}

impl Score {
    fn add(&mut self, program: &Program, found: &Value) {
        let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
        let whole_j = program.sensed_whole_j();
        self.worst_whole = self.worst_whole.max((number(&found["energy_j"]) / whole_j - 1.0).abs());
        for part in found["kernels"].as_array().into_iter().flatten() {
            let name = part["name"].as_str().unwrap_or_default();
            let is_member: Vec<bool> = (0..10).map(|kernel| name.contains(&format!("kernel_{kernel}"))).collect();
            let true_j = program.sensed_j(|launch| is_member[launch.kernel]);
            self.parts += 1;
            self.alone += usize::from(part["basis"] == "fitted");
            self.covered +=
                usize::from((number(&part["energy_low_j"])..=number(&part["energy_high_j"])).contains(&true_j));
            if true_j > 0.1 * whole_j {
                self.large_errors.push((number(&part["energy_j"]) / true_j - 1.0).abs());
            }
        }
    }

    fn describe(&mut self) -> String {
        self.large_errors.sort_by(f64::total_cmp);
        let errors = &self.large_errors;
        format!(
            "{} parts, {} of them lone kernels, {:.1} % covered; {} large: median {:.2} %, worst {:.1} %, {} over 5 %; the whole at worst {:.1} % off; {} refused",
            self.parts,
            self.alone,
            100.0 * self.covered as f64 / self.parts as f64,
            errors.len(),
            100.0 * errors.get(errors.len() / 2).unwrap_or(&f64::NAN),
            100.0 * errors.last().unwrap_or(&f64::NAN),
            errors.iter().filter(|error| **error > 0.05).count(),
            100.0 * self.worst_whole,
            self.refused
        )
    }
}

fn speed(folder: &Path) -> Outcome<()> {
    let mut program = Program::run(&picojoule_testbed::parameters(RIGS[1].1)?, Pattern::Mixed, 270.0, 20, 1);
    program.launches.truncate(LAUNCHES);
    write(&program, folder)?;
    let start = Instant::now();
    breakdown(folder)?;
    println!(
        "{} launches, {} MiB: {:.1} s, and {} MiB of memory",
        program.launches.len(),
        folder.join("trace.json").metadata()?.len() >> 20,
        start.elapsed().as_secs_f64(),
        getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() >> 10
    );
    Ok(())
}

fn main() -> Outcome<()> {
    let numbers: Vec<u64> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let first = numbers.first().copied().unwrap_or(1001);
    let seeds = first..first + numbers.get(1).copied().unwrap_or(20);
    let scratch = tempfile::tempdir()?;
    let longest_s = numbers.get(2).map_or(f64::INFINITY, |&seconds| seconds as f64);
    for (name, rig) in RIGS.into_iter().filter(|_| !seeds.is_empty()) {
        for (pattern, time_s) in PROGRAMS.into_iter().filter(|(_, time_s)| *time_s <= longest_s) {
            let mut score = Score::default();
            for seed in seeds.clone() {
                let poll_ms = [10, 20, 50][seed as usize % 3];
                let program = Program::run(&picojoule_testbed::parameters(rig)?, pattern, time_s, poll_ms, seed);
                write(&program, scratch.path())?;
                match breakdown(scratch.path()) {
                    Ok(found) => score.add(&program, &found),
                    Err(_) => score.refused += 1,
                }
            }
            println!("{name}, {pattern:?} for {time_s} s: {}", score.describe());
        }
    }
    let mut accepted = 0;
    for seed in seeds.clone() {
        let parameters = picojoule_testbed::parameters(RIGS[1].1)?;
        let [own, other] = [seed, seed + 7000].map(|seed| Program::run(&parameters, Pattern::Mixed, 8.0, 20, seed));
        write(&own, scratch.path())?;
        fs::write(scratch.path().join("power.csv"), other.log(1e6))?;
        accepted += usize::from(breakdown(scratch.path()).is_ok());
    }
    println!("The log of another program, on another day, was accepted {accepted} times of {}", seeds.count());
    speed(scratch.path())
}
