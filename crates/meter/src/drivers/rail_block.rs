//! PMD2, PMD2X and BENCHLAB: polled for a block of rails that has no header, checksum or timestamp.

use crate::config::choose_rails;
use crate::handshake::{ASK_NAME, ask, ask_for, wrong_device};
use crate::link::drain;
use crate::model::{Connected, Points, Rails};
use crate::polled::{Codec, Poller, Reply};
use crate::{FIRST_BAUD, Link, MeterError, MeterModel, interval_s};
use picojoule_types::MeterConfig;

pub(super) const MODELS: &[MeterModel] = &[
    MeterModel {
        name: "pmd2",
        rails: Rails::Fixed(&PMD2_RAILS),
        points: Points::Dc,
        bauds: &[FIRST_BAUD],
        reading_interval_s: 0.01,
        scpi_table: None,
        connect: connect_pmd2,
        emulate: emulator::power_up_pmd2,
        emulated_rails: &["pcie1", "pcie2", "atx12v"],
    },
    MeterModel {
        name: "benchlab",
        rails: Rails::Fixed(&BENCHLAB_RAILS),
        points: Points::Dc,
        bauds: &[FIRST_BAUD],
        reading_interval_s: 0.01,
        scpi_table: None,
        connect: connect_benchlab,
        emulate: emulator::power_up_benchlab,
        emulated_rails: &["pcie1", "pcie2", "atx12v"],
    },
];

// The larger models also report single wires. Those are left out, because `hpwr` already is their sum.
const PMD2_RAILS: [&str; 10] = ["atx12v", "5v", "5vsb", "3v3", "hpwr", "eps1", "eps2", "pcie1", "pcie2", "pcie3"];
const BENCHLAB_RAILS: [&str; 11] =
    ["eps1", "eps2", "3v3", "5v", "5vsb", "atx12v", "pcie1", "pcie2", "pcie3", "hpwr1", "hpwr2"];
/// So many rails must be sound for a block to count. Every model has them.
const CHECKED_RAILS: usize = 10;
const PMD2_ASK_ID: u8 = 0x01;
const BENCHLAB_ASK_ID: u8 = 0x0E;

#[derive(Clone, Copy)]
struct Layout {
    model: &'static str,
    request: [u8; 1],
    first_rail_at: usize,
    /// Millivolts in two bytes, padding if there is any, then milliamps and milliwatts in four each.
    rail_bytes: usize,
    block_bytes: usize,
}

const PMD2: Layout = Layout { model: "PMD2", request: [0x04], first_rail_at: 4, rail_bytes: 10, block_bytes: 122 };
const PMD2X: Layout = Layout { model: "PMD2X", first_rail_at: 8, block_bytes: 192, ..PMD2 };
const BENCHLAB: Layout =
    Layout { model: "BENCHLAB", request: [0x01], first_rail_at: 48, rail_bytes: 12, block_bytes: 216 };
const BENCHLAB_2: Layout = Layout { model: "BENCHLAB 2", first_rail_at: 56, block_bytes: 384, ..BENCHLAB };
const BENCHLAB_2_BEFORE_FIRMWARE_6: Layout = Layout { block_bytes: 368, ..BENCHLAB_2 };

fn connect_pmd2(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    let id = identify(link, b"ElmorLabs PMD2", PMD2_ASK_ID)?;
    let layout = match id[..] {
        [0xEE, 0x15, _] => PMD2,
        [0xEE, 0x17, _] => PMD2X,
        _ => return Err(wrong_device(&id)),
    };
    start_polling(layout, id[2], &PMD2_RAILS, config)
}

fn connect_benchlab(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    let id = identify(link, b"BENCHLAB", BENCHLAB_ASK_ID)?;
    let layout = match id[..] {
        [0xEE, 0x10, _] => BENCHLAB,
        [0xEE, 0x11, ..6] => BENCHLAB_2_BEFORE_FIRMWARE_6,
        [0xEE, 0x11, _] => BENCHLAB_2,
        _ => return Err(wrong_device(&id)),
    };
    start_polling(layout, id[2], &BENCHLAB_RAILS, config)
}

/// Returns three bytes: the maker, the product and the firmware.
fn identify(link: &mut dyn Link, name: &[u8], ask_id: u8) -> Result<Vec<u8>, MeterError> {
    // A PMD2 announces itself when the port opens, which would shift every later reply.
    drain(link)?;
    ask_for(link, ASK_NAME, name)?;
    ask(link, ask_id, 3)
}

fn start_polling(layout: Layout, firmware: u8, rails: &[&str], config: &MeterConfig) -> Connected {
    let codec = RailBlock { layout, chosen: choose_rails(config, rails)? };
    let identity = format!("{}, firmware {firmware}", layout.model);
    Ok(Box::new(Poller::new(codec, identity, interval_s(config))))
}

/// Each rail states volts, amps and watts, and their agreement stands in for a checksum.
fn rail_watts(rail: &[u8]) -> Option<f64> {
    let (rest, milliwatts) = rail.split_last_chunk()?;
    let volts = f64::from(i16::from_le_bytes(*rest.first_chunk()?)) / 1000.0;
    let amps = f64::from(i32::from_le_bytes(*rest.last_chunk()?)) / 1000.0;
    let watts = f64::from(i32::from_le_bytes(*milliwatts)) / 1000.0;
    let is_in_range = (-1.0..20.0).contains(&volts) && amps.abs() < 200.0;
    let is_consistent = (volts * amps - watts).abs() <= 5.0 + 0.2 * watts.abs();
    if is_in_range && is_consistent { Some(watts) } else { None }
}

struct RailBlock {
    layout: Layout,
    chosen: Vec<usize>,
}

impl Codec for RailBlock {
    fn request(&self) -> &[u8] {
        &self.layout.request
    }

    fn decode(&mut self, reply: &[u8]) -> Reply {
        let Layout { first_rail_at, rail_bytes, block_bytes, .. } = self.layout;
        if reply.len() < block_bytes {
            return Reply::Incomplete;
        }
        let rails_w: Vec<Option<f64>> = reply[first_rail_at..].chunks_exact(rail_bytes).map(rail_watts).collect();
        if reply.len() > block_bytes || rails_w[..CHECKED_RAILS].contains(&None) {
            return Reply::Unusable;
        }
        let sum_w: Option<f64> = self.chosen.iter().map(|&rail| rails_w[rail]).sum();
        sum_w.map_or(Reply::Unusable, Reply::Watts)
    }
}

mod emulator {
    use crate::emulation::{Emulator, Wiring, volts_at};
    use picojoule_types::MeterConfig;

    const PMD2_NAME: &[u8] = b"ElmorLabs PMD2\0";
    /// The share of sensor reads that come back cut short.
    const FAILED_READS: f64 = 0.002;

    #[derive(Clone, Copy)]
    struct Rail {
        volts: f64,
        watts: f64,
    }

    // The rails that carry the rest of the machine.
    const FIVE: Rail = Rail { volts: 5.02, watts: 14.0 };
    const STANDBY: Rail = Rail { volts: 5.04, watts: 1.0 };
    const THREE: Rail = Rail { volts: 3.31, watts: 4.0 };
    const CPU: Rail = Rail { volts: 12.1, watts: 62.0 };
    const UNUSED: Rail = Rail { volts: 12.15, watts: 0.0 };

    #[derive(Clone, Copy)]
    enum Model {
        Pmd2,
        Benchlab,
    }

    struct RailMeter {
        wiring: Wiring,
        model: Model,
        /// What it says unasked when the port opens.
        greeting: Vec<u8>,
        commands: Vec<u8>,
        harmful: Vec<u8>,
    }

    pub fn power_up_pmd2(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(RailMeter::new(wiring, Model::Pmd2, PMD2_NAME))
    }

    pub fn power_up_benchlab(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(RailMeter::new(wiring, Model::Benchlab, b""))
    }

    fn encode(header_bytes: usize, rails: &[Rail], padding: &[u8], length: usize) -> Vec<u8> {
        let mut block = vec![0x0C; header_bytes];
        for Rail { volts, watts } in rails {
            block.extend(((volts * 1000.0) as i16).to_le_bytes());
            block.extend(padding);
            block.extend(((watts / volts * 1000.0) as i32).to_le_bytes());
            block.extend(((watts * 1000.0) as i32).to_le_bytes());
        }
        block.resize(length, 0);
        block
    }

    impl RailMeter {
        fn new(wiring: Wiring, model: Model, greeting: &[u8]) -> Self {
            Self { wiring, model, greeting: greeting.to_vec(), commands: Vec::new(), harmful: Vec::new() }
        }

        fn sensor_block(&mut self, power_w: f64) -> Vec<u8> {
            let card_w = self.wiring.read_rails_w(power_w);
            let [pcie1, pcie2, atx12v] = card_w.map(|watts| Rail { volts: volts_at(watts), watts });
            let mut block = match self.model {
                Model::Pmd2 => {
                    let rails = [atx12v, FIVE, STANDBY, THREE, UNUSED, CPU, UNUSED, pcie1, pcie2, UNUSED];
                    encode(4, &rails, &[], 122)
                }
                Model::Benchlab => {
                    let rails = [CPU, UNUSED, THREE, FIVE, STANDBY, atx12v, pcie1, pcie2, UNUSED, UNUSED, UNUSED];
                    encode(48, &rails, &[0xA5; 2], 216)
                }
            };
            if self.wiring.happens(FAILED_READS) {
                block.truncate(block.len() / 2);
            }
            block
        }
    }

    impl Emulator for RailMeter {
        /// A USB CDC port ignores its baud rate.
        fn receive(&mut self, bytes: &[u8], _host_baud: u32) {
            self.commands.extend(bytes);
        }

        fn transmit(&mut self, _now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            out.append(&mut self.greeting);
            for command in std::mem::take(&mut self.commands) {
                match (self.model, command) {
                    (Model::Pmd2, 0x00) => out.extend(PMD2_NAME),
                    (Model::Pmd2, 0x01) => out.extend([0xEE, 0x15, 0x02]),
                    (Model::Pmd2, 0x04) => out.extend(self.sensor_block(power_w)),
                    (Model::Pmd2, 0x05..=0x09 | 0xF0..=0xF2) => self.harmful.push(command),
                    (Model::Benchlab, 0x00) => out.extend(b"BENCHLAB\0"),
                    (Model::Benchlab, 0x0E) => out.extend([0xEE, 0x10, 0x04]),
                    (Model::Benchlab, 0x01) => out.extend(self.sensor_block(power_w)),
                    (Model::Benchlab, 0x02 | 0x04 | 0x0A | 0xF0..=0xF2) => self.harmful.push(command),
                    _ => {}
                }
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
    fn a_rail_is_read_at_its_place_and_a_shifted_block_is_refused() {
        // 12.050 V, 20.500 A, 247.025 W.
        let volts = [0x12, 0x2F];
        let amps_and_watts = [0x14, 0x50, 0x00, 0x00, 0xF1, 0xC4, 0x03, 0x00];
        for (layout, rail, at) in [(PMD2, 4, 44), (PMD2X, 4, 48), (BENCHLAB, 9, 156), (BENCHLAB_2, 9, 164)] {
            let mut codec = RailBlock { layout, chosen: vec![rail] };
            let mut block = vec![0; layout.block_bytes];
            block[at..][..2].copy_from_slice(&volts);
            block[at + layout.rail_bytes - 8..][..8].copy_from_slice(&amps_and_watts);
            assert_eq!(codec.decode(&block), Reply::Watts(247.025));
            assert_eq!(codec.decode(&block[1..]), Reply::Incomplete);
            for _ in 1..10 {
                block.rotate_left(1);
                assert_eq!(codec.decode(&block), Reply::Unusable);
            }
        }
    }
}
