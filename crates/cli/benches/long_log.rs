//! `cargo bench --bench long_log [-- MINUTES...]`: the time and the peak memory of `agree` on long logs: text at 20 kHz,
//! and a PMD-USB's stream. The meter's log goes through a pipe, and its clock has an offset and a drift.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

const GAIN: f64 = 0.96;
const ROWS_PER_S: u64 = 20_000;
/// Frames that are less than 200 ticks apart are no PMD-USB's, so this is the fastest stream there can be.
const FRAMES_PER_S: u64 = 14_600;
const USUAL_MINUTES: [u64; 2] = [30, 480];
const NOON_UNIX_S: u64 = 1_689_336_000;
const DRIFT: f64 = 1.0002;
const TICKS_PER_S: f64 = 2_934_500.0;
/// The stream's codes: 12 V, and the watts of one step of current at that.
const VOLT_CODE: u16 = 1586;
const WATTS_PER_CODE: f64 = 1586.0 * 0.007568 * 0.0488;

type Writer = fn(&mut dyn Write, u64) -> io::Result<()>;

fn scatter(number: u64) -> f64 {
    let mixed = number.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (mixed >> 11) as f64 / (1_u64 << 53) as f64
}

fn load_w(time_s: f64) -> f64 {
    60.0 + 300.0 * scatter((time_s / 2.713) as u64)
}

/// The meter's own seconds, and its watts.
fn meter_row(row: u64, rows_per_s: u64) -> (f64, f64) {
    let time_s = row as f64 / rows_per_s as f64;
    (time_s * DRIFT, load_w(time_s) + 6.0 * (scatter(row) - 0.5))
}

/// `format!` would take longer than the reading does.
fn put_digits(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn write_text(out: &mut dyn Write, seconds: u64) -> io::Result<()> {
    writeln!(out, "time,power_w")?;
    let mut line = *b"0000000000.000000,000.00\n";
    for row in 0..seconds * ROWS_PER_S {
        let (time_s, watts) = meter_row(row, ROWS_PER_S);
        let time_us = ((time_s + 41.7) * 1e6) as u64;
        let centiwatts = (watts * 100.0) as u64;
        put_digits(&mut line[..10], NOON_UNIX_S + time_us / 1_000_000);
        put_digits(&mut line[11..17], time_us);
        put_digits(&mut line[18..21], centiwatts / 100);
        put_digits(&mut line[22..24], centiwatts);
        out.write_all(&line)?;
    }
    Ok(())
}

fn write_stream(out: &mut dyn Write, seconds: u64) -> io::Result<()> {
    let mut frame = [0; 20];
    frame[4..6].copy_from_slice(&(VOLT_CODE << 4).to_le_bytes());
    for row in 0..seconds * FRAMES_PER_S {
        let (time_s, watts) = meter_row(row, FRAMES_PER_S);
        frame[..4].copy_from_slice(&((time_s * TICKS_PER_S) as u64 as u32).to_le_bytes());
        frame[6..8].copy_from_slice(&(((watts / WATTS_PER_CODE + 0.5) as u16) << 4).to_le_bytes());
        out.write_all(&frame)?;
    }
    Ok(())
}

/// Polled every 10 ms, from a sensor that updates every 101 ms with the mean of the last 25.
fn write_nvml(path: &Path, seconds: u64) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "timestamp, power.draw [W]")?;
    for poll in 0..seconds * 100 {
        let update = poll * 10 / 101;
        let mean_w = (0..25).map(|ms| load_w((update * 101) as f64 / 1e3 - f64::from(ms) / 1e3)).sum::<f64>() / 25.0;
        let clock = format!("{:02}:{:02}:{:05.2}", 12 + poll / 360_000, poll / 6000 % 60, (poll % 6000) as f64 / 100.0);
        writeln!(out, "2023/07/14 {clock}, {:.2} W", GAIN * mean_w + scatter(update))?;
    }
    out.flush()
}

/// The CPU seconds of all runs so far, and the highest peak of memory among them in MiB.
fn used() -> Result<(f64, i64), Box<dyn Error>> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(((usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3, usage.max_rss() >> 10))
}

fn measure(folder: &Path, minutes: u64, kind: &str, write: Writer) -> Result<(), Box<dyn Error>> {
    let (before_s, _) = used()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_picojoule"));
    command.args(["agree", "--json", "--nvml-log", "nvml.csv", "--meter-log", "/dev/stdin"]).current_dir(folder);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut pipe = BufWriter::with_capacity(1 << 16, child.stdin.take().ok_or("there is no pipe")?);
    write(&mut pipe, minutes * 60)?;
    drop(pipe);
    let report: serde_json::Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    let (after_s, peak_mib) = used()?;
    let reading = &report["readings"][0];
    println!(
        "{minutes:3} min of {kind}: {:6.1} CPU s, peak so far {peak_mib} MiB, gain {} of {GAIN}, window {} of 25 ms",
        after_s - before_s,
        reading["gain"],
        reading["window_ms"]
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut lengths: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    if lengths.is_empty() {
        lengths.extend(USUAL_MINUTES);
    }
    for minutes in lengths {
        let folder = tempfile::tempdir()?;
        write_nvml(&folder.path().join("nvml.csv"), minutes * 60)?;
        measure(folder.path(), minutes, "text", write_text)?;
        measure(folder.path(), minutes, "stream", write_stream)?;
    }
    Ok(())
}
