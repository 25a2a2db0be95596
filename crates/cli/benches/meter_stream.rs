//! `cargo bench --bench meter_stream [SECONDS]`: the cost of recording every rail of a 20 kHz PowerSensor3 on a
//! pseudo-terminal. It fails if frames or rails are lost, or if that takes 3 % of a core.

use picojoule_testbed::{Options, Testbed};
use serde_json::Value;
use std::process::{Command, Stdio};
use std::{error::Error, fs, thread, time::Duration};

const FRAMES_PER_S: f64 = 20_000.0;
const TICKS_PER_S: f64 = 100.0;
const MOST_CORE_PERCENT: f64 = 3.0;
/// The emulator has two cables and the slot.
const WIRED_RAILS: usize = 3;
/// The recording's two ends fall between batches.
const ENDS_S: f64 = 0.05;

/// Seconds of processor time, and resident MiB.
fn usage(pid: u32) -> Option<(f64, f64)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks: Option<f64> = stat.split(' ').skip(13).take(2).map(|field| field.parse::<f64>().ok()).sum();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 = status.split("VmRSS:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some((ticks? / TICKS_PER_S, kib / 1024.0))
}

/// The wired rails must all have been recorded, and add up to the meter's figure.
fn check_rails(source: &Value) -> Result<(), Box<dyn Error>> {
    let rails = source["rails"].as_array().ok_or("monitor gives no rails")?;
    let rails_w: Vec<f64> = rails.iter().filter_map(|rail| rail["mean_w"].as_f64()).collect();
    let mean_w = source["mean_w"].as_f64().ok_or("monitor gives no power")?;
    println!("rails {rails_w:.2?} W, of {mean_w:.2} W");
    let wired = rails_w.iter().filter(|&&watts| watts > 1.0).count();
    if wired != WIRED_RAILS || (rails_w.iter().sum::<f64>() - mean_w).abs() > 0.01 {
        return Err("a rail was lost".into());
    }
    Ok(())
}

fn check_frames(source: &Value, seconds: f64) -> Result<(), Box<dyn Error>> {
    let frames = source["samples"].as_f64().ok_or("monitor gives no count of samples")?;
    println!("{frames} frames of about {}, {} gaps", FRAMES_PER_S * seconds, source["gaps"]);
    // A single skipped frame is no gap, so the count is checked too.
    if source["gaps"] != 0 || frames < FRAMES_PER_S * (seconds - ENDS_S) {
        return Err("frames were lost".into());
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let seconds: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600);
    let testbed = Testbed::start(&Options::new(Some("powersensor3"))?)?;
    let folder = tempfile::tempdir()?;
    let mut monitor = Command::new(env!("CARGO_BIN_EXE_picojoule"));
    monitor.args(["monitor", "--json", "--out", "out", "--duration", &seconds.to_string(), "--meter"]);
    monitor.arg(format!("powersensor3:{}", testbed.folder().join("meter").display()));
    let child = monitor.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut core_percent = 0.0;
    for tenth in 1..=10 {
        thread::sleep(Duration::from_millis(seconds * 100));
        let (cpu_s, resident_mib) = usage(child.id()).ok_or("monitor has ended early")?;
        let elapsed_s = (seconds * tenth) as f64 / 10.0;
        core_percent = 100.0 * cpu_s / elapsed_s;
        println!("{elapsed_s:5.0} s  {core_percent:.2} % of a core  {resident_mib:.1} MiB");
    }
    let report: Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    check_frames(&report["sources"][0], seconds as f64)?;
    check_rails(&report["sources"][0])?;
    if core_percent >= MOST_CORE_PERCENT {
        return Err(format!("it took {MOST_CORE_PERCENT} % of a core or more").into());
    }
    Ok(())
}
