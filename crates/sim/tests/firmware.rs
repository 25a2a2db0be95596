//! Meters with other firmware than their emulators', and meters whose replies make no sense.
#![cfg(test)]

use picojoule_meter::{Emulator, MeterChannel, MeterError, MeterFault, model, models};
use picojoule_sim::wire::{SharedWire, Wire};
use picojoule_types::{Clock, MeterSample};

/// An emulator whose output is rewritten, given the time.
struct Altered<F> {
    meter: Box<dyn Emulator>,
    alter: F,
}

impl<F: FnMut(f64, &mut Vec<u8>) + Send> Emulator for Altered<F> {
    fn receive(&mut self, bytes: &[u8], host_baud: u32) {
        self.meter.receive(bytes, host_baud);
    }

    fn transmit(&mut self, now_s: f64, power_w: f64, host_baud: u32, out: &mut Vec<u8>) {
        self.meter.transmit(now_s, power_w, host_baud, out);
        (self.alter)(now_s, out);
    }
}

fn connect(kind: &str, alter: impl FnMut(f64, &mut Vec<u8>) + Send + 'static) -> (SharedWire, MeterChannel) {
    let config = model(kind).unwrap().wired_to_the_card("port");
    let mut wire = Wire::new(&config).unwrap();
    wire.meter = Box::new(Altered { meter: wire.meter, alter });
    let wire = SharedWire::new(wire);
    let channel = MeterChannel::connect(&config, Ok(Box::new(wire.clone()))).unwrap();
    (wire, channel)
}

/// Polls as a host does: in batches, and each a little later than the bytes came.
fn record(wire: &SharedWire, channel: &mut MeterChannel, seconds: f64) -> Result<Vec<MeterSample>, MeterFault> {
    let until_s = wire.now_s() + seconds;
    let mut samples = Vec::new();
    let mut polls = 0_u32;
    while wire.now_s() < until_s {
        polls += 1;
        wire.sleep_s(0.003);
        let late_s = f64::from(polls.wrapping_mul(2_654_435_761) >> 24) / 256.0 * 0.003;
        channel.poll(&Stopped(wire.now_s() + late_s), 0.0, &mut samples)?;
    }
    Ok(samples)
}

struct Stopped(f64);

impl Clock for Stopped {
    fn now_s(&self) -> f64 {
        self.0
    }

    fn sleep_s(&self, _seconds: f64) {}
}

fn assert_reads_the_board(samples: &[MeterSample]) {
    assert!(samples.len() > 20);
    assert!(samples.iter().all(|sample| (sample.power_w - Wire::BOARD_W).abs() < 6.0), "{samples:?}");
}

#[test]
fn a_powersensor3_is_read_with_every_generation_of_firmware() {
    for (version, has_pair_names) in [("F401-1.0.0", false), ("F411-1.2.1", false), ("F411-1.4.1-DEMO", true)] {
        let config = model("powersensor3").unwrap().usual_config("port");
        let mut wire = Wire::new(&config).unwrap();
        let alter = move |_, bytes: &mut Vec<u8>| {
            if bytes.starts_with(b"F411") {
                *bytes = format!("Firmware version: {version}\r\n").into_bytes();
            } else if bytes.len() == 41 && !has_pair_names {
                bytes.drain(16..32);
            }
        };
        wire.meter = Box::new(Altered { meter: wire.meter, alter });
        let wire = SharedWire::new(wire);
        let mut channel = MeterChannel::connect(&config, Ok(Box::new(wire.clone()))).unwrap();
        assert!(channel.identity().starts_with(&format!("PowerSensor3 {version}, ")), "{}", channel.identity());
        assert_reads_the_board(&record(&wire, &mut channel, 0.5).unwrap());
    }
}

#[test]
fn frames_that_a_powersensor3_drops_cost_no_more_than_their_own_time() {
    for (in_a_row, most_lost) in [(1, 0.002), (10, 0.013), (30, 0.015)] {
        let mut sent = 0;
        let (wire, mut channel) = connect("powersensor3", move |_, bytes| {
            if bytes.first().is_some_and(|first| first >> 4 == 0x0F) {
                let is_kept = |_: &&[u8]| {
                    sent += 1;
                    sent % (100 * in_a_row) < 99 * in_a_row
                };
                *bytes = bytes.chunks(18).filter(is_kept).flatten().copied().collect();
            }
        });
        let samples = record(&wire, &mut channel, 5.0).unwrap();
        let covered_s: f64 = samples[1..].iter().map(|sample| sample.span_s).sum();
        let lost = 1.0 - covered_s / (samples[samples.len() - 1].time_s - samples[0].time_s);
        assert!(lost < most_lost, "{in_a_row} in a row: {lost}");
        assert!(in_a_row == 1 || lost > 0.002, "{in_a_row} in a row are a gap: {lost}");
        assert_reads_the_board(&samples);
    }
}

#[test]
fn a_benchlab_2_is_read_with_every_generation_of_firmware() {
    for (id, block_bytes) in [(&[0xEE, 0x11, 4][..], 368), (&[0xEE, 0x11, 5], 384), (&[0xEE, 0x11, 8, 1], 384)] {
        let (wire, mut channel) = connect("benchlab", move |_, bytes| {
            if bytes.starts_with(&[0xEE, 0x10]) {
                *bytes = id.to_vec();
            } else if bytes.len() == 216 {
                // Four more temperatures come before the rails.
                bytes.splice(..0, [0; 8]);
                bytes.resize(block_bytes, 0);
            }
        });
        let identity = format!("BENCHLAB 2, firmware {}, serial number 2A0031001151333039373638", id[2]);
        assert_eq!(channel.identity(), identity);
        assert_reads_the_board(&record(&wire, &mut channel, 0.5).unwrap());
    }
}

#[test]
fn nonsense_is_told_from_silence() {
    const FAILS_AT_S: f64 = 15.0;
    for kind in models().map(|model| model.name) {
        let (wire, mut channel) = connect(kind, |now_s, bytes| {
            if now_s > FAILS_AT_S {
                bytes.fill(b'x');
            }
        });
        let error = record(&wire, &mut channel, 30.0).unwrap_err().error;
        assert!(matches!(&error, MeterError::Undecodable(words) if words.ends_with("xx\"")), "{kind}: {error}");

        let (wire, mut channel) = connect(kind, |now_s, bytes| {
            if now_s > FAILS_AT_S {
                bytes.clear();
            }
        });
        let error = record(&wire, &mut channel, 30.0).unwrap_err().error;
        assert!(matches!(error, MeterError::Stalled), "{kind}: {error}");
    }
}
