//! Meters that are not on a serial port, through real sockets, files and programs.
#![cfg(test)]

mod examples;
mod hwmon;
mod instruments;
mod programs;

use picojoule_meter::{MeterChannel, MeterError, open_link, parse_meter};
use picojoule_types::{Clock, MeterSample, SystemClock};

const PATIENCE_S: f64 = 30.0;

/// As `--meter KIND:PORT` does.
fn connect(kind_and_port: &str) -> Result<MeterChannel, MeterError> {
    let config = parse_meter(kind_and_port)?;
    MeterChannel::connect(&config, open_link(&config)).map_err(|fault| fault.error)
}

fn refusal(kind_and_port: &str) -> String {
    connect(kind_and_port).err().expect("it was accepted").to_string()
}

/// Until there are `count` samples, or the meter fails.
fn record(meter: &mut MeterChannel, count: usize) -> (Vec<MeterSample>, Option<MeterError>) {
    let clock = SystemClock::start();
    let mut samples = Vec::new();
    while samples.len() < count {
        assert!(clock.now_s() < PATIENCE_S, "only {samples:?}");
        let outcome = meter.poll(&clock, 0.05, &mut samples);
        // As a run folder has them. Weighting by time may change the last bit.
        for sample in &mut samples {
            sample.power_w = (sample.power_w * 1e6).round() / 1e6;
        }
        if let Err(fault) = outcome {
            return (samples, Some(fault.error));
        }
    }
    (samples, None)
}

fn watts(meter: &mut MeterChannel, count: usize) -> Vec<f64> {
    let (samples, error) = record(meter, count);
    assert!(error.is_none(), "{error:?}");
    samples[..count].iter().map(|sample| sample.power_w).collect()
}

/// The time between two samples that neither stands for.
fn gap_s(pair: &[MeterSample]) -> f64 {
    pair[1].time_s - pair[1].span_s - pair[0].time_s
}
