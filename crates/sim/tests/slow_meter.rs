//! A healthy meter that answers more slowly than it is meant to be polled.
#![cfg(test)]

use picojoule_meter::{Link, MeterChannel, model};
use picojoule_sim::wire::Wire;
use picojoule_types::{Clock, MeterSample};
use std::io;
use std::sync::{Arc, Mutex};

/// A wire on which a reply starts `delay_s` after its request, and each byte takes `byte_s`.
#[derive(Clone)]
struct SlowLine {
    wire: Arc<Mutex<Wire>>,
    delay_s: f64,
    byte_s: f64,
    next_byte_s: f64,
}

impl Clock for SlowLine {
    fn now_s(&self) -> f64 {
        self.wire.lock().unwrap().now_s
    }

    fn sleep_s(&self, seconds: f64) {
        self.wire.lock().unwrap().now_s += seconds;
    }
}

impl Link for SlowLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.next_byte_s = self.now_s() + self.delay_s;
        self.wire.lock().unwrap().write(bytes)
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        let early_s = self.next_byte_s - self.now_s();
        self.sleep_s(early_s.min(wait_s).max(0.0) + 1e-4);
        if early_s > wait_s {
            return Ok(0);
        }
        self.next_byte_s = self.now_s() + self.byte_s;
        self.wire.lock().unwrap().read(&mut buffer[..1], wait_s)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.wire.lock().unwrap().set_baud(baud)
    }
}

#[test]
fn its_readings_leave_no_gaps() {
    for (kind, delay_s, byte_s) in [("wt210", 0.0, 10.0 / 1200.0), ("wt310", 0.25, 0.0), ("hmc8015", 0.6, 0.001)] {
        let config = model(kind).unwrap().wired_to_the_card("port");
        let wire = Arc::new(Mutex::new(Wire::new(&config).unwrap()));
        let line = SlowLine { wire, delay_s, byte_s, next_byte_s: 0.0 };
        let mut channel = MeterChannel::connect(&config, Ok(Box::new(line.clone()))).unwrap();
        let mut samples = Vec::new();
        while samples.len() < 20 {
            channel.poll(&line, 0.05, &mut samples).unwrap();
        }
        let is_gap = |pair: &&[MeterSample]| (pair[1].time_s - pair[1].span_s - pair[0].time_s).abs() > 1e-9;
        // The emulator has no value now and then, which is a true gap.
        assert!(samples.windows(2).filter(is_gap).count() <= 1, "{kind}: {samples:?}");
    }
}
