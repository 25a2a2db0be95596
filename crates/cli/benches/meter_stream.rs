//! `cargo bench --bench meter_stream [SECONDS]`: the cost of recording a 20 kHz PowerSensor3 on a pseudo-terminal.

use picojoule_testbed::{Options, Testbed};
use std::process::{Command, Stdio};
use std::{error::Error, fs, thread, time::Duration};

const FRAMES_PER_S: f64 = 20_000.0;
const TICKS_PER_S: f64 = 100.0;

/// Seconds of processor time, and resident MiB.
fn usage(pid: u32) -> Option<(f64, f64)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks: Option<f64> = stat.split(' ').skip(13).take(2).map(|field| field.parse::<f64>().ok()).sum();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 = status.split("VmRSS:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some((ticks? / TICKS_PER_S, kib / 1024.0))
}

fn main() -> Result<(), Box<dyn Error>> {
    let seconds: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600);
    let (testbed, folder) = (Testbed::start(&Options::new(Some("powersensor3"))?)?, tempfile::tempdir()?);
    let mut monitor = Command::new(env!("CARGO_BIN_EXE_picojoule"));
    monitor.args(["monitor", "--json", "--duration", &seconds.to_string(), "--meter"]);
    monitor.arg(format!("powersensor3:{}", testbed.folder().join("meter").display()));
    let child = monitor.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    for tenth in 1..=10 {
        thread::sleep(Duration::from_millis(seconds * 100));
        let (cpu_s, resident_mib) = usage(child.id()).ok_or("monitor has ended early")?;
        let elapsed_s = (seconds * tenth) as f64 / 10.0;
        println!("{elapsed_s:5.0} s  {:.2} % of a core  {resident_mib:.1} MiB", 100.0 * cpu_s / elapsed_s);
    }
    let report: serde_json::Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    let source = &report["sources"][0];
    println!("{} frames of about {}, {} gaps", source["samples"], FRAMES_PER_S * seconds as f64, source["gaps"]);
    Ok(())
}
