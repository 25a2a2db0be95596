//! PZEM-004T v3, over Modbus RTU. Only ever asked to read.

use crate::handshake::{exchange, rule_out_binary_meters, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::model::{Connected, Points, Rails};
use crate::polled::{Codec, Poller, Reply};
use crate::transport::Transport;
use crate::{Link, MeterError, MeterModel, interval_s};
use crc::{CRC_16_MODBUS, Crc};
use picojoule_types::MeterConfig;

pub(super) const MODELS: &[MeterModel] = &[MeterModel {
    name: KIND,
    transport: Transport::Serial,
    rails: Rails::None,
    points: Points::Wall,
    bauds: &[BAUD],
    reading_interval_s: 0.25,
    scpi_table: None,
    probes: &[Probe::Question(recognise)],
    connect,
    emulate: emulator::power_up,
    emulated_rails: &[],
}];

const KIND: &str = "pzem-004t";
const IDENTITY: &str = "PZEM-004T";
const BAUD: u32 = 9600;
/// Ten input registers, from whichever single unit is on the line.
const READ_REGISTERS: [u8; 8] = [0xF8, 0x04, 0x00, 0x00, 0x00, 0x0A, 0x64, 0x64];
const REPLY_BYTES: usize = 25;
const REFUSAL_BYTES: usize = 5;
const CHECKSUM: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);
const ATTEMPTS: usize = 3;

fn recognise(link: &mut dyn Link) -> Recognised {
    link.set_baud(BAUD)?;
    match Modbus.decode(&exchange(link, &READ_REGISTERS)?) {
        Reply::Watts(_) => Ok(Some(Identified::new(KIND, IDENTITY.into()))),
        _ => Ok(None),
    }
}

fn connect(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    rule_out_binary_meters(link)?;
    link.set_baud(BAUD)?;
    let mut failure = MeterError::Silent;
    for _ in 0..ATTEMPTS {
        let reply = exchange(link, &READ_REGISTERS)?;
        if let Reply::Watts(_) = Modbus.decode(&reply) {
            return Ok(Box::new(Poller::new(Modbus, IDENTITY.into(), interval_s(config))));
        }
        if !reply.is_empty() {
            failure = wrong_device(&reply);
        }
    }
    Err(failure)
}

/// The last `length` bytes of `reply`, if they are a sound frame with `header` after its address.
fn last_frame<'a>(reply: &'a [u8], length: usize, header: &[u8]) -> Option<&'a [u8]> {
    let start = reply.len().checked_sub(length)?;
    let frame = &reply[start..];
    // A frame with its checksum appended has a checksum of zero.
    if frame[1..].starts_with(header) && CHECKSUM.checksum(frame) == 0 { Some(frame) } else { None }
}

struct Modbus;

impl Codec for Modbus {
    fn request(&self) -> &[u8] {
        &READ_REGISTERS
    }

    fn decode(&mut self, reply: &[u8]) -> Reply {
        if let Some(frame) = last_frame(reply, REPLY_BYTES, &[0x04, 0x14]) {
            // Registers are big-endian, but the low one of a pair comes first.
            let deciwatts = u32::from_be_bytes([frame[11], frame[12], frame[9], frame[10]]);
            return Reply::Watts(f64::from(deciwatts) / 10.0);
        }
        if last_frame(reply, REFUSAL_BYTES, &[0x84]).is_some() {
            return Reply::Unusable;
        }
        Reply::Incomplete
    }
}

mod emulator {
    use crate::emulation::{Display, Emulator, Wiring, mains_amps};
    use picojoule_types::MeterConfig;

    struct Pzem {
        display: Display,
        request: Vec<u8>,
        harmful: Vec<u8>,
    }

    pub fn power_up(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(Pzem { display: Display::new(wiring, 1.0), request: Vec::new(), harmful: Vec::new() })
    }

    fn with_checksum(body: &[u8]) -> Vec<u8> {
        let mut crc: u16 = 0xFFFF;
        for &byte in body {
            crc ^= u16::from(byte);
            for _ in 0..8 {
                crc = if crc & 1 == 1 { (crc >> 1) ^ 0xA001 } else { crc >> 1 };
            }
        }
        [body, &crc.to_le_bytes()].concat()
    }

    fn registers_reply(watts: f64) -> Vec<u8> {
        let milliamps = (mains_amps(watts) * 1000.0) as u32;
        let deciwatts = (watts * 10.0).round() as u32;
        // Volts, amps, watts, watt-hours, hertz, the power factor and the alarm.
        let registers = [2300, milliamps, milliamps >> 16, deciwatts, deciwatts >> 16, 12_345, 0, 500, 97, 0];
        let mut body = vec![0x01, 0x04, 0x14];
        for register in registers {
            body.extend((register as u16).to_be_bytes());
        }
        with_checksum(&body)
    }

    impl Emulator for Pzem {
        fn receive(&mut self, bytes: &[u8], host_baud: u32) {
            if host_baud == 9600 {
                self.request.extend(bytes);
            }
        }

        /// A Modbus frame ends with a pause, so what came since the last call is one request.
        fn transmit(&mut self, now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            self.display.advance(now_s, power_w);
            let request = std::mem::take(&mut self.request);
            let Some((body, _checksum)) = request.split_last_chunk::<2>() else { return };
            if with_checksum(body) != request {
                return;
            }
            match (body, self.display.shown_w) {
                ([0xF8 | 0x01, 0x04, 0, 0, 0, 10], Some(watts)) => out.extend(registers_reply(watts)),
                ([_, function @ (0x06 | 0x41 | 0x42), ..], _) => self.harmful.push(*function),
                ([_, function, ..], _) => out.extend(with_checksum(&[0x01, function | 0x80, 0x02])),
                _ => {}
            }
        }

        fn harmful_commands(&self) -> &[u8] {
            &self.harmful
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_gives_watts_and_any_flipped_bit_voids_it() {
        let reply = *b"\x01\x04\x14\x08\xFD\x08\x66\0\0\x12\xC0\0\0\x30\x39\0\0\x01\xF4\0\x61\0\0\xAC\xCA";
        assert_eq!(Modbus.decode(&reply), Reply::Watts(480.0));
        assert_eq!(Modbus.decode(&[0x01, 0x84, 0x02, 0xC2, 0xC1]), Reply::Unusable);
        assert_eq!(CHECKSUM.checksum(&READ_REGISTERS), 0);
        for bit in 0..8 * REPLY_BYTES {
            let mut damaged = reply;
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Modbus.decode(&damaged), Reply::Incomplete);
        }
    }
}
