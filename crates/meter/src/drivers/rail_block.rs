//! PMD2, PMD2X and BENCHLAB: polled for a block of rails that has no header, checksum or timestamp.

use crate::handshake::{ASK_NAME, ask_for, exchange, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::link::drain;
use crate::model::{Connected, Points, Rails};
use crate::polled::{Codec, Poller, Reply};
use crate::rails::choose_rails;
use crate::transport::Transport;
use crate::{FIRST_BAUD, Link, MeterError, MeterModel, interval_s};
use picojoule_types::{MeterConfig, RailPowers};

pub(super) const MODELS: &[MeterModel] = &[
    MeterModel {
        name: PMD2_FAMILY.kind,
        transport: Transport::Serial,
        rails: Rails::Fixed(&PMD2_RAILS),
        points: Points::Dc,
        bauds: &[FIRST_BAUD],
        reading_interval_s: 0.01,
        scpi_table: None,
        probes: &[Probe::Reply(ASK_NAME, |link, name| recognise(link, name, &PMD2_FAMILY))],
        connect: |link, config| connect(link, config, &PMD2_FAMILY),
        emulate: emulator::power_up_pmd2,
        emulated_rails: &["pcie1", "pcie2", "atx12v"],
    },
    MeterModel {
        name: BENCHLAB_FAMILY.kind,
        transport: Transport::Serial,
        rails: Rails::Fixed(&BENCHLAB_RAILS),
        points: Points::Dc,
        bauds: &[FIRST_BAUD],
        reading_interval_s: 0.01,
        scpi_table: None,
        probes: &[Probe::Reply(ASK_NAME, |link, name| recognise(link, name, &BENCHLAB_FAMILY))],
        connect: |link, config| connect(link, config, &BENCHLAB_FAMILY),
        emulate: emulator::power_up_benchlab,
        emulated_rails: &["pcie1", "pcie2", "atx12v"],
    },
];

// The larger models also report single wires. Those are left out, because `hpwr` already is their sum.
const PMD2_RAILS: [&str; 10] = ["atx12v", "5v", "5vsb", "3v3", "hpwr", "eps1", "eps2", "pcie1", "pcie2", "pcie3"];
const BENCHLAB_RAILS: [&str; 11] =
    ["eps1", "eps2", "3v3", "5v", "5vsb", "atx12v", "pcie1", "pcie2", "pcie3", "hpwr1", "hpwr2"];
const MAKER_ID: u8 = 0xEE;
const SERIAL_NUMBER_BYTES: usize = 12;

/// Models that share their commands.
struct Family {
    kind: &'static str,
    /// How the reply to [`ASK_NAME`] starts.
    name: &'static [u8],
    ask_id: u8,
    ask_serial_number: u8,
    rails: &'static [&'static str],
    /// Of a product and its firmware.
    layout: fn(u8, u8) -> Option<Layout>,
}

const PMD2_FAMILY: Family = Family {
    kind: "pmd2",
    name: b"ElmorLabs PMD2",
    ask_id: 0x01,
    ask_serial_number: 0x02,
    rails: &PMD2_RAILS,
    layout: pmd2_layout,
};
const BENCHLAB_FAMILY: Family = Family {
    kind: "benchlab",
    name: b"BENCHLAB",
    ask_id: 0x0E,
    ask_serial_number: 0x0D,
    rails: &BENCHLAB_RAILS,
    layout: benchlab_layout,
};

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
const BENCHLAB_2_BEFORE_FIRMWARE_5: Layout = Layout { block_bytes: 368, ..BENCHLAB_2 };

fn pmd2_layout(product: u8, _firmware: u8) -> Option<Layout> {
    match product {
        0x15 => Some(PMD2),
        0x17 => Some(PMD2X),
        _ => None,
    }
}

fn benchlab_layout(product: u8, firmware: u8) -> Option<Layout> {
    match product {
        0x10 => Some(BENCHLAB),
        0x11 if firmware < 5 => Some(BENCHLAB_2_BEFORE_FIRMWARE_5),
        0x11 => Some(BENCHLAB_2),
        _ => None,
    }
}

/// One meter, as it describes itself.
struct Unit {
    layout: Layout,
    identity: String,
}

/// Only for a meter that has given its family's name: the same bytes press a PC's buttons on another.
fn ask_unit(link: &mut dyn Link, family: &Family) -> Result<Unit, MeterError> {
    let id = ask_for(link, family.ask_id, &[MAKER_ID])?;
    // Later firmware adds a fourth byte, its patch level.
    let ([_, product, firmware] | [_, product, firmware, _]) = id[..] else { return Err(wrong_device(&id)) };
    let layout = (family.layout)(product, firmware).ok_or_else(|| wrong_device(&id))?;
    let mut identity = format!("{}, firmware {firmware}", layout.model);
    let serial_number = exchange(link, &[family.ask_serial_number])?;
    if serial_number.len() == SERIAL_NUMBER_BYTES {
        identity += ", serial number ";
        identity.extend(serial_number.iter().map(|byte| format!("{byte:02X}")));
    }
    Ok(Unit { layout, identity })
}

fn recognise(link: &mut dyn Link, name: &[u8], family: &Family) -> Recognised {
    if !name.starts_with(family.name) {
        return Ok(None);
    }
    Ok(Some(Identified::new(family.kind, ask_unit(link, family)?.identity)))
}

fn connect(link: &mut dyn Link, config: &MeterConfig, family: &Family) -> Connected {
    // A PMD2 announces itself when the port opens, which would shift every later reply.
    drain(link)?;
    ask_for(link, ASK_NAME, family.name)?;
    let Unit { layout, identity } = ask_unit(link, family)?;
    let codec = RailBlock { layout, rail_count: family.rails.len(), chosen: choose_rails(config, family.rails)? };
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
    rail_count: usize,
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
        let rails = reply[first_rail_at..].chunks_exact(rail_bytes).take(self.rail_count);
        match rails.map(rail_watts).collect::<Option<Vec<f64>>>() {
            Some(rails_w) if reply.len() == block_bytes => {
                Reply::Rails(self.chosen.iter().map(|&rail| rails_w[rail]).sum(), RailPowers::new(rails_w))
            }
            _ => Reply::Unusable,
        }
    }
}

mod emulator {
    use crate::emulation::{Emulator, Wiring, volts_at};
    use picojoule_types::MeterConfig;

    const PMD2_NAME: &[u8] = b"ElmorLabs PMD2\0";
    const CHIP_ID: [u8; 12] = [0x2A, 0x00, 0x31, 0x00, 0x11, 0x51, 0x33, 0x30, 0x39, 0x37, 0x36, 0x38];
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
                    (Model::Pmd2, 0x02) | (Model::Benchlab, 0x0D) => out.extend(CHIP_ID),
                    (Model::Pmd2, 0x04) => out.extend(self.sensor_block(power_w)),
                    (Model::Pmd2, 0x05..=0x09 | 0xF0..=0xF2) => self.harmful.push(command),
                    (Model::Benchlab, 0x00) => out.extend(b"BENCHLAB\0"),
                    (Model::Benchlab, 0x0E) => out.extend([0xEE, 0x10, 0x04]),
                    (Model::Benchlab, 0x01) => out.extend(self.sensor_block(power_w)),
                    (Model::Benchlab, 0x02 | 0x04 | 0x06 | 0x08 | 0x0A..=0x0C | 0x10..=0x12 | 0x16 | 0xF0..=0xF2) => {
                        self.harmful.push(command)
                    }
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
            let mut codec = RailBlock { layout, rail_count: 10, chosen: vec![rail] };
            let rails_w = RailPowers::new((0..10).map(|index| if index == rail { 247.025 } else { 0.0 }));
            let mut block = vec![0; layout.block_bytes];
            block[at..][..2].copy_from_slice(&volts);
            block[at + layout.rail_bytes - 8..][..8].copy_from_slice(&amps_and_watts);
            assert_eq!(codec.decode(&block), Reply::Rails(247.025, rails_w));
            assert_eq!(codec.decode(&block[1..]), Reply::Incomplete);
            for _ in 1..10 {
                block.rotate_left(1);
                assert_eq!(codec.decode(&block), Reply::Unusable);
            }
        }
    }
}
