//! Watts Up? Pro: one text record a second.

use crate::driver::is_plausible;
use crate::handshake::{exchange, rule_out_binary_meters, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::model::{Connected, Points, Rails};
use crate::transport::Transport;
use crate::{Driver, FIRST_BAUD, Link, MeterError, MeterModel, Reading};
use picojoule_types::{MeterConfig, RailPowers};
use std::io;

pub(super) const MODELS: &[MeterModel] = &[MeterModel {
    name: KIND,
    transport: Transport::Serial,
    rails: Rails::None,
    points: Points::Wall,
    bauds: &[FIRST_BAUD],
    reading_interval_s: 1.0,
    scpi_table: None,
    probes: &[Probe::Question(recognise)],
    connect,
    emulate: emulator::power_up,
    emulated_rails: &[],
}];

const KIND: &str = "watts-up";
const ASK_VERSION: &[u8] = b"#V,R,0;";
const START_LOGGING: &[u8] = b"#L,W,3,E,,1;";
const STOP_LOGGING: &[u8] = b"#L,R,0;";
const RECORD_FIELDS: usize = 21;
const LONGEST_PACKET_BYTES: usize = 256;
const ATTEMPTS: usize = 2;

fn recognise(link: &mut dyn Link) -> Recognised {
    let packets = Packets::default().feed(&exchange(link, ASK_VERSION)?);
    Ok(identity(&packets).map(|identity| Identified::new(KIND, identity)))
}

fn identity(packets: &[String]) -> Option<String> {
    let version = packets.iter().find(|packet| packet.starts_with("v,"))?;
    Some(format!("Watts Up?, {}", version.escape_debug()))
}

fn connect(link: &mut dyn Link, _config: &MeterConfig) -> Connected {
    rule_out_binary_meters(link)?;
    let mut failure = MeterError::Silent;
    for _ in 0..ATTEMPTS {
        let reply = exchange(link, ASK_VERSION)?;
        let mut packets = Packets::default();
        if let Some(identity) = identity(&packets.feed(&reply)) {
            link.write(START_LOGGING)?;
            return Ok(Box::new(Stream { packets, identity, lost_one: true }));
        }
        if !reply.is_empty() {
            failure = wrong_device(&reply);
        }
    }
    Err(failure)
}

/// Cuts a byte stream into the packets that run from `#` to `;`.
#[derive(Default)]
struct Packets {
    open: Option<String>,
}

impl Packets {
    fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut packets = Vec::new();
        for &byte in bytes {
            match byte {
                b'#' => self.open = Some(String::new()),
                b';' => packets.extend(self.open.take()),
                // Real meters put stray NULs around their line ends.
                b'\0' | b'\r' | b'\n' | b' ' => {}
                _ => self.append(byte),
            }
        }
        packets
    }

    fn append(&mut self, byte: u8) {
        let Some(open) = &mut self.open else { return };
        open.push(byte.into());
        if open.len() > LONGEST_PACKET_BYTES {
            self.open = None;
        }
    }
}

fn number(text: &str, per_unit: f64) -> Option<f64> {
    let value: u32 = text.parse().ok()?;
    Some(f64::from(value) / per_unit)
}

fn record_watts(packet: &str) -> Option<f64> {
    let fields: Vec<&str> = packet.split(',').collect();
    if fields.len() != RECORD_FIELDS {
        return None;
    }
    let ["d", _, "18", watts, volts, amps, ..] = fields[..] else { return None };
    let watts = number(watts, 10.0)?;
    // Volts and amps may be left unlogged, as `_`.
    if let Some(volts) = number(volts, 10.0)
        && let Some(amps) = number(amps, 1000.0)
        && !is_plausible(watts, volts, amps)
    {
        return None;
    }
    Some(watts)
}

struct Stream {
    packets: Packets,
    identity: String,
    lost_one: bool,
}

impl Driver for Stream {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn poll(&mut self, link: &mut dyn Link, _now_s: f64, wait_s: f64, out: &mut Vec<Reading>) -> io::Result<()> {
        let mut bytes = [0; 1024];
        let count = link.read(&mut bytes, wait_s)?;
        for packet in self.packets.feed(&bytes[..count]) {
            let watts = record_watts(&packet);
            if let Some(power_w) = watts {
                let rails_w = RailPowers::default();
                out.push(Reading { power_w, rails_w, age_s: 0.0, device_time_s: None, follows_gap: self.lost_one });
            }
            self.lost_one = watts.is_none();
        }
        Ok(())
    }

    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()> {
        link.write(STOP_LOGGING)
    }
}

mod emulator {
    use crate::emulation::{Display, Emulator, MAINS_VOLTS, Wiring, mains_amps};
    use picojoule_types::MeterConfig;

    /// The share of records that are followed by a NUL.
    const STRAY_NULS: f64 = 0.07;

    struct WattsUp {
        display: Display,
        command: Vec<u8>,
        replies: Vec<u8>,
        is_logging: bool,
    }

    pub fn power_up(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        let display = Display::new(wiring, 1.0);
        Box::new(WattsUp { display, command: Vec::new(), replies: Vec::new(), is_logging: false })
    }

    impl WattsUp {
        fn record(&mut self, watts: f64) -> String {
            let deciwatts = (watts * 10.0).round();
            let decivolts = (MAINS_VOLTS * 10.0).round();
            let milliamps = (mains_amps(watts) * 1000.0).round();
            let stray = if self.display.wiring.happens(STRAY_NULS) { "\0" } else { "" };
            format!("#d,-,18,{deciwatts},{decivolts},{milliamps},12,0,_,_,_,_,_,_,_,_,97,0,0,500,_;{stray}\r\n")
        }
    }

    impl Emulator for WattsUp {
        fn receive(&mut self, bytes: &[u8], host_baud: u32) {
            if host_baud != 115_200 {
                return;
            }
            for &byte in bytes {
                self.command.push(byte);
                match &self.command[..] {
                    b"#V,R,0;" => self.replies.extend(b"#v,-,8,1,65206,5,2,3,14,200612211910,0;\r\n"),
                    b"#L,W,3,E,,1;" => self.is_logging = true,
                    b"#L,R,0;" => self.is_logging = false,
                    [.., b'#'] => self.command = vec![byte],
                    _ => {}
                }
            }
        }

        fn transmit(&mut self, now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            out.append(&mut self.replies);
            let has_changed = self.display.advance(now_s, power_w);
            if has_changed
                && self.is_logging
                && let Some(watts) = self.display.shown_w
            {
                out.extend(self.record(watts).bytes());
            }
        }

        fn is_at_rest(&self) -> bool {
            !self.is_logging
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a real capture in kjordahl's Watts-Up--logger.
    const RECORD: &str = "#d,-,18,391,1200,335,79,0,34,2,391,1200,336,112,1198,275,91,0,0,600,427;";

    #[test]
    fn a_real_record_is_read_among_cut_and_garbled_ones() {
        let garbled = RECORD.replacen("391", "39100", 1);
        let short = RECORD.replacen("391,", "", 1);
        let text = format!("0,600,427;\r\n{}{RECORD}\0\r\0\n{garbled}{short}", &RECORD[..20]);
        let packets = Packets::default().feed(text.as_bytes());
        let watts: Vec<_> = packets.iter().map(|packet| record_watts(packet)).collect();
        assert_eq!(watts, [Some(39.1), None, None]);
    }
}
