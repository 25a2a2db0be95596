//! `cargo bench --bench eight_cards`: a box of stand-ins against one card, and `runs` on 2,000 folders.

use picojoule_testbed::{Options, Testbed};
use serde_json::Value;
use std::process::{Command, Stdio};
use std::{env, error::Error, fs, path::Path, time::Instant};

const SWEEP: &str = "sweep --only fma.rn.f32 --only add.f32 --only popc.b32";
const MONITOR_S: f64 = 30.0;
const POLL_S: f64 = 0.05;
const FOLDERS: u32 = 2000;

/// The document, and the seconds that it took.
fn timed(testbed: &Testbed, folder: &Path, arguments: &str) -> Result<(Value, f64), Box<dyn Error>> {
    let mut command = Command::new(env::var_os("PICOJOULE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_picojoule").into()));
    testbed.attach(command.args(arguments.split(' ')).arg("--json").current_dir(folder).stderr(Stdio::null()));
    let start = Instant::now();
    let output = command.output()?;
    let seconds = start.elapsed().as_secs_f64();
    if !output.status.success() {
        return Err(format!("`picojoule {arguments}` ended with {}", output.status).into());
    }
    Ok((serde_json::from_slice(&output.stdout)?, seconds))
}

fn sweeps(testbed: &Testbed, folder: &Path) -> Result<(), Box<dyn Error>> {
    timed(testbed, folder, &format!("{SWEEP} --dry-run"))?;
    let (_, one_s) = timed(testbed, folder, &format!("{SWEEP} --out one"))?;
    let (_, all_s) = timed(testbed, folder, &format!("{SWEEP} --gpu all --out all"))?;
    println!("One card takes {one_s:.1} s, and eight {all_s:.1} s: {:.2} times as long", all_s / one_s);
    Ok(())
}

fn polls(testbed: &Testbed, folder: &Path) -> Result<(), Box<dyn Error>> {
    let (watched, _) = timed(testbed, folder, &format!("monitor --gpu all --duration {MONITOR_S}s --out watched"))?;
    let cards = watched["cards"].as_array().ok_or("monitor gives no cards")?;
    let counts: Vec<String> = cards.iter().map(|card| card["sources"][0]["samples"].to_string()).collect();
    println!(
        "Of {} polls that are due, the cards have {}, with {} gaps",
        MONITOR_S / POLL_S,
        counts.join(", "),
        watched["sources"][0]["gaps"]
    );
    Ok(())
}

fn listing(testbed: &Testbed, folder: &Path) -> Result<(), Box<dyn Error>> {
    timed(testbed, folder, "sweep --rig sim --out whole")?;
    for number in 0..FOLDERS {
        let copy = folder.join(format!("many/{number}"));
        fs::create_dir_all(&copy)?;
        for file in fs::read_dir(folder.join("whole"))?.flatten() {
            fs::hard_link(file.path(), copy.join(file.file_name()))?;
        }
    }
    let (listed, seconds) = timed(testbed, folder, "runs many")?;
    println!(
        "`runs` lists {} sweeps of the whole catalogue in {seconds:.2} s",
        listed["runs"].as_array().map_or(0, Vec::len)
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let testbed = Testbed::start(&Options::new(None)?.as_a_box()?)?;
    sweeps(&testbed, folder.path())?;
    polls(&testbed, folder.path())?;
    listing(&testbed, folder.path())
}
