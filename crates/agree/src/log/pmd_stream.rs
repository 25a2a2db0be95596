//! A PMD-USB's stream, saved byte for byte.

use super::bins::Bins;
use super::{Column, Log, LogError, LogNote, LogOptions, LogSetting, ambiguous};
use picojoule_meter::pmd_usb::{Decoder, RAILS, Timestamp, is_stream};
use std::io::Read;
use std::path::Path;

/// What recorded meters run at, give or take 0.1 %. The maker says 3 MHz.
const USUAL_TICKS_PER_S: f64 = 2_934_500.0;
/// GPU_Power_Benchmark writes this file beside the stream: Unix microseconds, this long after the stream began.
const START_FILE: &str = "PMD_start_ts.txt";
const START_FILE_DELAY_S: f64 = 0.05;
const START_FILE_BYTES: u64 = 1024;

pub fn recognise(start: &[u8]) -> Option<Timestamp> {
    Timestamp::ALL.into_iter().find(|&timestamp| is_stream(start, timestamp))
}

fn chosen_rails(names: &[String]) -> Result<Vec<usize>, LogError> {
    if let Some(unknown) = names.iter().find(|name| !RAILS.iter().any(|rail| name.eq_ignore_ascii_case(rail))) {
        let cause = format!("a PMD-USB has no rail `{unknown}`, only {}", RAILS.join(", "));
        return Err(ambiguous(LogSetting::Columns, cause));
    }
    let is_chosen = |rail: &usize| names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case(RAILS[*rail]));
    Ok((0..RAILS.len()).filter(is_chosen).collect())
}

fn start_unix_s(stream: &Path) -> Option<f64> {
    let text = picojoule_tabular::read_text(&stream.with_file_name(START_FILE), START_FILE_BYTES).ok()?;
    let stamp_us: u64 = text.trim().parse().ok()?;
    Some(stamp_us as f64 * 1e-6 - START_FILE_DELAY_S)
}

pub fn read(mut stream: impl Read, timestamp: Timestamp, path: &Path, options: &LogOptions) -> Result<Log, LogError> {
    let rails = chosen_rails(&options.columns)?;
    let mut decoder = Decoder::new(timestamp, [0; 8]);
    let mut bytes = vec![0; 1 << 16];
    let mut frames = Vec::new();
    let mut bins = Bins::new();
    let mut starts = 0_u64;
    while let count @ 1.. = stream.read(&mut bytes)? {
        decoder.feed(&bytes[..count], &mut frames);
        for frame in frames.drain(..) {
            starts += u64::from(frame.follows_gap);
            bins.add(frame.ticks as f64 / USUAL_TICKS_PER_S, rails.iter().map(|&rail| frame.rails_w[rail]).sum());
        }
    }

    let mut notes = vec![LogNote::RawStream];
    if starts > 1 {
        notes.push(LogNote::DamagedStream(starts - 1));
    }
    let start_unix_s = start_unix_s(path);
    if start_unix_s.is_some() {
        notes.push(LogNote::StartFromFile(START_FILE));
    }
    let name = rails.iter().map(|&rail| RAILS[rail]).collect::<Vec<_>>().join(" + ");
    let columns = vec![Column { name, is_energy: false, samples: bins.finish(&mut notes) }];
    Ok(Log { columns, start_unix_s, clock_drifts: true, notes, ..Log::default() })
}
