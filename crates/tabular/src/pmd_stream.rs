//! A PMD-USB's stream, saved byte for byte.

use crate::{Bins, Column, Log, LogError, Options, Setting};
use picojoule_meter::pmd_usb::{Decoder, RAILS, Timestamp, is_stream};
use std::{fs, io::Read, path::Path};

/// What recorded meters run at, give or take 0.1 %. The maker says 3 MHz.
const USUAL_TICKS_PER_S: f64 = 2_934_500.0;
/// GPU_Power_Benchmark writes this file beside the stream: Unix microseconds, this long after the stream began.
const START_FILE: &str = "PMD_start_ts.txt";
const START_FILE_DELAY_S: f64 = 0.05;

pub fn recognise(start: &[u8]) -> Option<Timestamp> {
    Timestamp::ALL.into_iter().find(|&timestamp| is_stream(start, timestamp))
}

pub fn read(mut stream: impl Read, timestamp: Timestamp, path: &Path, options: &Options) -> Result<Log, LogError> {
    let is_chosen =
        |rail: &str| options.columns.is_empty() || options.columns.iter().any(|name| name.eq_ignore_ascii_case(rail));
    if let Some(unknown) = options.columns.iter().find(|name| !RAILS.iter().any(|rail| name.eq_ignore_ascii_case(rail)))
    {
        let cause = format!("a PMD-USB has no rail `{unknown}`, only {}", RAILS.join(", "));
        return Err(LogError::Ambiguous { cause, setting: Setting::Columns });
    }
    let rails: Vec<usize> = (0..RAILS.len()).filter(|&rail| is_chosen(RAILS[rail])).collect();
    let (mut decoder, mut bytes, mut frames) = (Decoder::new(timestamp, [0; 8]), vec![0; 1 << 16], Vec::new());
    let (mut bins, mut restarts) = (Bins::default(), 0_u64);
    while let count @ 1.. = stream.read(&mut bytes)? {
        decoder.feed(&bytes[..count], &mut frames);
        for frame in frames.drain(..) {
            restarts += u64::from(frame.follows_gap);
            bins.add(frame.ticks as f64 / USUAL_TICKS_PER_S, rails.iter().map(|&rail| frame.rails_w[rail]).sum());
        }
    }

    let name = rails.iter().map(|&rail| RAILS[rail]).collect::<Vec<_>>().join(" + ");
    let mut notes = vec!["It is a raw PMD-USB stream, which lacks the meter's ADC offsets.".to_owned()];
    notes.extend(
        (restarts > 1).then(|| format!("It is damaged in {} places, where some frames were skipped.", restarts - 1)),
    );
    let stamp = fs::read_to_string(path.with_file_name(START_FILE)).ok();
    let stamp_us = stamp.and_then(|text| text.trim().parse::<u64>().ok());
    notes.extend(stamp_us.map(|_| format!("Its start was taken from {START_FILE} beside it.")));
    Ok(Log {
        columns: vec![Column { name, is_energy: false, samples: bins.finish() }],
        start_unix_s: stamp_us.map(|micros| micros as f64 * 1e-6 - START_FILE_DELAY_S),
        clock_drifts: true,
        notes,
        ..Log::default()
    })
}
