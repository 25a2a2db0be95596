//! A power sensor that Linux has a driver for: polled for a whole number of microwatts.

use crate::driver::LARGEST_VALUE;
use crate::handshake::quote;
use crate::model::{Connected, Points, Rails};
use crate::polled::{Codec, Poller, Reply};
use crate::transport::{Transport, hwmon};
use crate::{Link, MeterError, MeterModel, interval_s};
use picojoule_types::MeterConfig;

pub(super) const MODELS: &[MeterModel] = &[MeterModel {
    name: "hwmon",
    transport: Transport::Hwmon,
    rails: Rails::None,
    points: Points::Any,
    bauds: &[],
    // Too slow to be fitted, because many of these refresh only about once a second.
    reading_interval_s: 0.25,
    scpi_table: None,
    probes: &[],
    connect,
    emulate: emulator::power_up,
    emulated_rails: &[],
}];

const ATTEMPTS: usize = 3;
/// A server's sensor may be read by way of its management controller.
const REPLY_WAIT_S: f64 = 2.0;

fn connect(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    let mut failure = MeterError::Silent;
    for _ in 0..ATTEMPTS {
        link.write(Microwatts.request())?;
        let mut reply = [0; 256];
        let count = link.read(&mut reply, REPLY_WAIT_S)?;
        if let Reply::Watts(_) = Microwatts.decode(&reply[..count]) {
            let identity = hwmon::describe(&config.port).unwrap_or("hwmon".into());
            return Ok(Box::new(Poller::new(Microwatts, identity, interval_s(config))));
        }
        if count > 0 {
            failure = MeterError::Undecodable(quote(reply[..count].trim_ascii()));
        }
    }
    Err(failure)
}

fn watts(line: &[u8]) -> Option<f64> {
    let microwatts: i64 = str::from_utf8(line).ok()?.trim().parse().ok()?;
    Some(microwatts as f64 / 1e6).filter(|watts| watts.abs() < LARGEST_VALUE)
}

struct Microwatts;

impl Codec for Microwatts {
    fn request(&self) -> &[u8] {
        b"?"
    }

    fn decode(&mut self, reply: &[u8]) -> Reply {
        let Some(line) = reply.strip_suffix(b"\n") else { return Reply::Incomplete };
        watts(line).map_or(Reply::Unusable, Reply::Watts)
    }
}

mod emulator {
    use crate::emulation::{Display, Emulator, Wiring};
    use picojoule_types::MeterConfig;

    struct PowerFile {
        display: Display,
        is_asked: bool,
    }

    pub fn power_up(wiring: Wiring, config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(PowerFile { display: Display::new(wiring, crate::interval_s(config)), is_asked: false })
    }

    impl Emulator for PowerFile {
        fn receive(&mut self, bytes: &[u8], _host_baud: u32) {
            self.is_asked |= bytes.contains(&b'?');
        }

        fn transmit(&mut self, now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            self.display.advance(now_s, power_w);
            if let Some(watts) = self.display.shown_w
                && std::mem::take(&mut self.is_asked)
            {
                out.extend(format!("{:.0}\n", watts * 1e6).bytes());
            }
        }
    }
}
