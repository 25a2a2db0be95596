//! A PMD-USB that misses one command while it is being connected.
#![cfg(test)]

use picojoule_meter::{Link, MeterChannel, model};
use picojoule_sim::wire::Wire;
use std::io;

struct Line {
    wire: Wire,
    /// Before the one that is lost.
    writes_left: i32,
}

impl Link for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writes_left -= 1;
        if self.writes_left == -1 { Ok(()) } else { self.wire.write(bytes) }
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        self.wire.read(buffer, wait_s)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.wire.set_baud(baud)
    }
}

#[test]
fn it_is_asked_again() {
    let config = model("pmd-usb").unwrap().wired_to_the_card("port");
    for lost in 0..5 {
        let line = Line { wire: Wire::new(&config).unwrap(), writes_left: lost };
        assert!(MeterChannel::connect(&config, Ok(Box::new(line))).is_ok(), "{lost}");
    }
}
