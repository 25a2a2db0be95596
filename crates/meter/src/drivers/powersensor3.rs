//! PowerSensor3, streaming.

use crate::handshake::{
    ASK_POWERSENSOR_VERSION, ask, exchange, powersensor_version, rule_out_named_meters, unexpected, wrong_device,
};
use crate::identify::{Identified, Probe, Recognised};
use crate::link::{drain, listen};
use crate::model::{Connected, Points, Rails};
use crate::rails::{choose_rails_by, position};
use crate::transport::Transport;
use crate::{Driver, FIRST_BAUD, Link, MeterError, MeterModel, Reading, rail_names};
use decoder::{Decoder, Frame, SENSORS};
use picojoule_types::{MeterConfig, RailPowers};
use std::io;

pub(super) const MODELS: &[MeterModel] = &[MeterModel {
    name: KIND,
    transport: Transport::Serial,
    rails: Rails::NamedByOwner(&NUMBERED_PAIRS),
    points: Points::Dc,
    bauds: &[FIRST_BAUD],
    reading_interval_s: 50e-6,
    scpi_table: None,
    probes: &[Probe::Stream(recognise_stream), Probe::Reply(ASK_POWERSENSOR_VERSION, recognise_version)],
    connect,
    emulate: emulator::power_up,
    emulated_rails: &["pcie1", "pcie2", "slot12v"],
}];

const KIND: &str = "powersensor3";
const NUMBERED_PAIRS: [&str; SENSORS / 2] = ["pair0", "pair1", "pair2", "pair3"];
const START_STREAM: u8 = b'S';
const STOP_STREAM: u8 = b'T';
const READ_CONFIG: u8 = b'R';
/// Any byte acknowledges a record; this one is no command.
const ACKNOWLEDGE: u8 = b's';
const CONFIG_DONE: u8 = b'D';
const NAME_BYTES: usize = 16;
/// The reference voltage, the sensitivity and whether the sensor is in use.
const RECORD_TAIL_BYTES: usize = 9;
/// From this version on, a record holds its pair's name after its sensor's.
const FIRST_VERSION_WITH_PAIR_NAMES: [u32; 2] = [1, 3];

fn recognise_stream(_link: &mut dyn Link, heard: &[u8]) -> Recognised {
    Ok(holds_frames(heard).then(|| Identified::new(KIND, "PowerSensor3, left streaming".into())))
}

fn recognise_version(link: &mut dyn Link, reply: &[u8]) -> Recognised {
    let Some(version) = powersensor_version(reply) else { return Ok(None) };
    let pairs = usable_pairs(&read_records(link, &version)?);
    Ok(Some(Identified::new(KIND, identity(&version, &pairs))))
}

fn connect(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    if holds_frames(&listen(link)?) {
        link.write(&[STOP_STREAM])?;
        drain(link)?;
    }
    rule_out_named_meters(link)?;
    let reply = exchange(link, &[ASK_POWERSENSOR_VERSION])?;
    let version = powersensor_version(&reply).ok_or_else(|| unexpected(&reply))?;
    let pairs = usable_pairs(&read_records(link, &version)?);
    let names: Vec<&str> = pairs.iter().map(|pair| pair.name.as_str()).collect();
    let chosen = choose_rails_by(config, &names, |name| find_pair(&pairs, name))?;
    let columns = columns(config, &pairs);
    link.write(&[START_STREAM])?;
    let identity = identity(&version, &pairs);
    Ok(Box::new(Stream { decoder: Decoder::default(), pairs, chosen, columns, identity, frames: Vec::new() }))
}

fn holds_frames(heard: &[u8]) -> bool {
    let mut frames = Vec::new();
    Decoder::default().feed(heard, &mut frames);
    !frames.is_empty()
}

fn identity(version: &str, pairs: &[Pair]) -> String {
    let names: Vec<String> = pairs.iter().map(Pair::both_names).collect();
    format!("PowerSensor3 {version}, with rails {}", names.join(", "))
}

fn find_pair(pairs: &[Pair], name: &str) -> Option<usize> {
    pairs.iter().position(|pair| position(&[pair.name.as_str(), pair.number], name).is_some())
}

/// The pair whose watts go under each of [`rail_names`]. No pair comes twice, so that the rails can be added up.
fn columns(config: &MeterConfig, pairs: &[Pair]) -> Vec<Option<usize>> {
    let mut columns = Vec::new();
    for name in rail_names(config) {
        let pair = find_pair(pairs, &name);
        columns.push(if columns.contains(&pair) { None } else { pair });
    }
    columns
}

/// Turns a level into volts or amps.
#[derive(Clone, Copy)]
struct Sensor {
    vref: f32,
    /// Negative when the sensor is wired in reverse.
    sensitivity: f32,
}

impl Sensor {
    fn value(self, level: u16) -> f64 {
        let pin_v = 3.3 * f64::from(level) / 1023.0;
        (pin_v - f64::from(self.vref)) / f64::from(self.sensitivity)
    }
}

/// What the meter has stored about one sensor.
struct Record {
    /// `None` unless it is in use.
    sensor: Option<Sensor>,
    /// Empty on older firmware.
    pair_name: String,
}

fn decode_record(record: &[u8]) -> Record {
    let (names, tail) = record.split_at(record.len() - RECORD_TAIL_BYTES);
    let vref = f32::from_le_bytes([tail[0], tail[1], tail[2], tail[3]]);
    let sensitivity = f32::from_le_bytes([tail[4], tail[5], tail[6], tail[7]]);
    let is_usable = tail[8] != 0 && vref.is_finite() && sensitivity.is_normal();
    let pair_name = names[NAME_BYTES..].split(|&byte| byte == 0).next().unwrap_or_default();
    Record {
        sensor: if is_usable { Some(Sensor { vref, sensitivity }) } else { None },
        pair_name: pair_name.trim_ascii().escape_ascii().to_string(),
    }
}

/// `version` is such as `F411-1.6.1`.
fn record_bytes(version: &str) -> usize {
    let numbers = version.split(['-', '.']).skip(1).take(2).map(|part| part.parse().unwrap_or(0));
    let names = if numbers.ge(FIRST_VERSION_WITH_PAIR_NAMES) { 2 } else { 1 };
    names * NAME_BYTES + RECORD_TAIL_BYTES
}

/// The meter waits for a byte after each record, the last one too, and reboots if it waits for 2 s.
fn read_records(link: &mut dyn Link, version: &str) -> Result<Vec<Record>, MeterError> {
    let mut records = Vec::new();
    for sensor in 0..SENSORS {
        let command = if sensor == 0 { READ_CONFIG } else { ACKNOWLEDGE };
        records.push(decode_record(&ask(link, command, record_bytes(version))?));
    }
    let done = ask(link, ACKNOWLEDGE, 1)?;
    if done != [CONFIG_DONE] {
        return Err(wrong_device(&done));
    }
    Ok(records)
}

/// A current sensor and the voltage sensor after it.
struct Pair {
    first_sensor: usize,
    name: String,
    /// Its name among [`NUMBERED_PAIRS`].
    number: &'static str,
    amps: Sensor,
    volts: Sensor,
}

impl Pair {
    fn both_names(&self) -> String {
        if self.name == self.number { self.name.clone() } else { format!("{} ({})", self.name, self.number) }
    }

    fn watts(&self, frame: &Frame) -> f64 {
        let amps = self.amps.value(frame.levels[self.first_sensor]);
        let volts = self.volts.value(frame.levels[self.first_sensor + 1]);
        amps * volts
    }
}

fn usable_pairs(records: &[Record]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (index, pair) in records.chunks_exact(2).enumerate() {
        let Some(amps) = pair[0].sensor else { continue };
        let Some(volts) = pair[1].sensor else { continue };
        let stored = &pair[0].pair_name;
        let is_unique = records.iter().step_by(2).filter(|record| record.pair_name == *stored).count() == 1;
        let number = NUMBERED_PAIRS[index];
        let name = if is_unique && !stored.is_empty() { stored.clone() } else { number.to_owned() };
        pairs.push(Pair { first_sensor: 2 * index, name, number, amps, volts });
    }
    renumber(&mut pairs);
    pairs
}

/// An owner may have stored `pair1` as the name of the first pair. That name wins, and the numbers change places.
fn renumber(pairs: &mut [Pair]) {
    for index in 0..pairs.len() {
        let Some(stored) = position(&NUMBERED_PAIRS, &pairs[index].name) else { continue };
        let given_up = pairs[index].number;
        for other in pairs.iter_mut().filter(|other| other.number == NUMBERED_PAIRS[stored]) {
            other.number = given_up;
        }
        pairs[index].number = NUMBERED_PAIRS[stored];
    }
}

struct Stream {
    decoder: Decoder,
    pairs: Vec<Pair>,
    /// Indices in `pairs`.
    chosen: Vec<usize>,
    columns: Vec<Option<usize>>,
    identity: String,
    frames: Vec<Frame>,
}

impl Driver for Stream {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn poll(&mut self, link: &mut dyn Link, _now_s: f64, wait_s: f64, out: &mut Vec<Reading>) -> io::Result<()> {
        let mut bytes = [0; 16_384];
        let count = link.read(&mut bytes, wait_s)?;
        self.decoder.feed(&bytes[..count], &mut self.frames);
        for frame in self.frames.drain(..) {
            let mut pairs_w = [0.0; SENSORS / 2];
            for (watts, pair) in pairs_w.iter_mut().zip(&self.pairs) {
                *watts = pair.watts(&frame);
            }
            out.push(Reading {
                power_w: self.chosen.iter().map(|&pair| pairs_w[pair]).sum(),
                rails_w: RailPowers::new(self.columns.iter().map(|pair| pair.map_or(0.0, |pair| pairs_w[pair]))),
                age_s: 0.0,
                device_time_s: Some(frame.time_us as f64 * 1e-6),
                follows_gap: frame.follows_gap,
            });
        }
        Ok(())
    }

    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()> {
        link.write(&[STOP_STREAM])?;
        drain(link)
    }
}

/// A frame is a timestamp word and eight sensor words. The top bits of each byte say which it is.
mod decoder {
    pub const SENSORS: usize = 8;
    const FRAME_BYTES: usize = 18;
    const TIMESTAMP_WRAP_US: u16 = 1024;
    /// Boards differ in their frame rate, so the usual step is learned from this many.
    const STEPS_TO_LEARN: usize = 9;
    /// The firmware skips a frame whenever it is still sending the last. So few in a row only lower the rate.
    const MOST_SKIPPED_FRAMES: u16 = 4;

    pub struct Frame {
        /// Since the first frame. A gap of over a millisecond is partly missing from it.
        pub time_us: u64,
        pub levels: [u16; SENSORS],
        pub follows_gap: bool,
    }

    #[derive(Default)]
    pub struct Decoder {
        unread: Vec<u8>,
        is_in_step: bool,
        last_timestamp: Option<u16>,
        /// Of the last frame, with wraps undone.
        time_us: u64,
        first_steps_us: Vec<u16>,
    }

    fn level(word: &[u8]) -> u16 {
        u16::from(word[0] & 0x0F) << 6 | u16::from(word[1] & 0x3F)
    }

    /// Only sensor 0 may carry the marker bit; on sensor 7 that bit makes the word a timestamp.
    fn is_sensor_word(word: &[u8], sensor: u8) -> bool {
        let highest_marker = u8::from(sensor == 0);
        word[0] >> 4 == 8 | sensor && word[1] >> 6 <= highest_marker
    }

    fn is_frame(bytes: &[u8]) -> bool {
        let has_timestamp = bytes[0] >> 4 == 0x0F && bytes[1] >> 6 == 1;
        has_timestamp && bytes[2..].chunks_exact(2).zip(0..).all(|(word, sensor)| is_sensor_word(word, sensor))
    }

    impl Decoder {
        /// Appends the frames that `bytes` complete.
        pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<Frame>) {
            self.unread.extend_from_slice(bytes);
            let mut at = 0;
            while let Some(&frame) = self.unread[at..].first_chunk::<FRAME_BYTES>() {
                if is_frame(&frame) {
                    out.push(self.decode(&frame));
                    self.is_in_step = true;
                    at += FRAME_BYTES;
                } else {
                    self.is_in_step = false;
                    at += 1;
                }
            }
            self.unread.drain(..at);
        }

        fn decode(&mut self, frame: &[u8]) -> Frame {
            let timestamp = level(frame);
            let mut follows_gap = true;
            if let Some(last) = self.last_timestamp.replace(timestamp) {
                let step_us = timestamp.wrapping_sub(last) % TIMESTAMP_WRAP_US;
                self.time_us += u64::from(step_us);
                follows_gap = !self.is_in_step || !self.is_unbroken(step_us);
            }
            let levels = std::array::from_fn(|sensor| level(&frame[2 + 2 * sensor..]));
            Frame { time_us: self.time_us, levels, follows_gap }
        }

        fn is_unbroken(&mut self, step_us: u16) -> bool {
            if self.first_steps_us.len() < STEPS_TO_LEARN {
                self.first_steps_us.push(step_us);
                self.first_steps_us.sort_unstable();
                return true;
            }
            let usual_us = self.first_steps_us[STEPS_TO_LEARN / 2];
            // A step between the multiples is a long gap, in which the timestamp has wrapped.
            let is_multiple = |frames: u16| step_us.abs_diff(frames * usual_us) <= usual_us / 5;
            step_us.abs_diff(usual_us) <= usual_us * 2 / 3 || (2..=MOST_SKIPPED_FRAMES + 1).any(is_multiple)
        }
    }
}

mod emulator {
    use crate::emulation::{Emulator, Wiring, volts_at};
    use picojoule_types::MeterConfig;

    const FRAME_S: f64 = 50e-6;
    const VOLTS_GAIN: f32 = 0.0877;
    const ZERO_AMPS_V: f32 = 1.65;
    /// Names and volts per amp. The second is wired in reverse, and the fourth pair is not in use.
    const PAIRS: [(&str, f32); 4] = [("pcie1", 0.025), ("pcie2", -0.025), ("slot12v", 0.12), ("", 0.0)];

    struct PowerSensor3 {
        wiring: Wiring,
        replies: Vec<u8>,
        /// While it sends its configuration: the record that the next byte asks for.
        next_record: Option<usize>,
        is_streaming: bool,
        next_frame_s: f64,
        harmful: Vec<u8>,
    }

    pub fn power_up(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(PowerSensor3 {
            wiring,
            replies: Vec::new(),
            next_record: None,
            is_streaming: false,
            next_frame_s: 0.0,
            harmful: Vec::new(),
        })
    }

    fn record(kind: &str, pair_name: &str, vref: f32, gain: f32) -> Vec<u8> {
        let mut record = format!("{kind:\0<16}{pair_name:\0<16}").into_bytes();
        record.extend(vref.to_le_bytes());
        record.extend(gain.to_le_bytes());
        record.push(u8::from(!pair_name.is_empty()));
        record
    }

    fn word(sensor: u8, marker: u8, level: u16) -> [u8; 2] {
        [0x80 | sensor << 4 | (level >> 6) as u8, marker << 6 | (level & 0x3F) as u8]
    }

    impl PowerSensor3 {
        fn send_record(&mut self, sensor: usize) {
            let Some(&(name, sensitivity)) = PAIRS.get(sensor / 2) else {
                self.next_record = None;
                self.replies.push(b'D');
                return;
            };
            self.next_record = Some(sensor + 1);
            if sensor.is_multiple_of(2) {
                self.replies.extend(record("MLX", name, ZERO_AMPS_V, sensitivity));
            } else {
                self.replies.extend(record("Volt", name, 0.0, VOLTS_GAIN));
            }
        }

        fn convert(&mut self, pin_v: f64) -> u16 {
            (pin_v / 3.3 * 1023.0 + self.wiring.dither()).clamp(0.0, 1023.0) as u16
        }

        fn send_frame(&mut self, power_w: f64, out: &mut Vec<u8>) {
            let time_us = (self.next_frame_s * (1.0 + self.wiring.clock_error) * 1e6).round() as u64;
            out.extend(word(7, 1, (time_us % 1024) as u16));
            let [pcie1_w, pcie2_w, slot_w] = self.wiring.read_rails_w(power_w);
            for (pair, watts) in [pcie1_w, pcie2_w, slot_w, 0.0].into_iter().enumerate() {
                let (_, sensitivity) = PAIRS[pair];
                let volts = volts_at(watts);
                let amps_level = self.convert(f64::from(ZERO_AMPS_V) + watts / volts * f64::from(sensitivity));
                let volts_level = self.convert(volts * f64::from(VOLTS_GAIN));
                let sensor = 2 * pair as u8;
                out.extend(word(sensor, 0, amps_level));
                out.extend(word(sensor + 1, 0, volts_level));
            }
        }
    }

    impl Emulator for PowerSensor3 {
        fn receive(&mut self, bytes: &[u8], _host_baud: u32) {
            for &byte in bytes {
                if let Some(sensor) = self.next_record {
                    self.send_record(sensor);
                    continue;
                }
                match byte {
                    b'R' => self.send_record(0),
                    b'V' => self.replies.extend(b"F411-1.6.1\r\n"),
                    b'S' => self.is_streaming = true,
                    b'T' | b'X' => self.is_streaming = false,
                    b'W' | b'Y' | b'Z' => self.harmful.push(byte),
                    _ => {}
                }
            }
        }

        fn transmit(&mut self, now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            out.append(&mut self.replies);
            while self.is_streaming && self.next_frame_s < now_s {
                self.send_frame(power_w, out);
                self.next_frame_s += FRAME_S;
            }
            self.next_frame_s = self.next_frame_s.max(now_s);
        }

        fn harmful_commands(&self) -> &[u8] {
            &self.harmful
        }

        fn is_at_rest(&self) -> bool {
            !self.is_streaming && self.next_record.is_none()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(time_us: u16) -> Vec<u8> {
        let time = [0xF0 | ((time_us % 1024) >> 6) as u8, 0x40 | (time_us & 0x3F) as u8];
        [&time[..], b"\x8A\x3C\x95\x07\xA0\0\xB0\0\xC0\0\xD0\0\xE0\0\xF0\0"].concat()
    }

    #[test]
    fn the_documented_frame_gives_its_watts_with_or_without_a_marker() {
        let mut bytes = frame(677).repeat(2);
        assert_eq!(bytes[..2], [0xFA, 0x65]);
        bytes[3] = 0x7C;
        let mut frames = Vec::new();
        Decoder::default().feed(&bytes, &mut frames);
        let amps = Sensor { vref: 1.65, sensitivity: 0.0625 }.value(frames[0].levels[0]);
        let volts = Sensor { vref: 0.0, sensitivity: 0.0877 }.value(frames[0].levels[1]);
        assert!((amps * volts - 117.02).abs() < 0.01);
        assert_eq!(frames[0].levels, frames[1].levels);
    }

    #[test]
    fn a_skipped_frame_lowers_the_rate_and_many_in_a_row_are_a_gap() {
        let is_sent = |index: &u16| *index != 30 && !(60..70).contains(index);
        let bytes: Vec<u8> = (0..100).filter(is_sent).flat_map(|index| frame(50 * index)).collect();
        let mut frames = Vec::new();
        Decoder::default().feed(&bytes, &mut frames);
        let gaps_us: Vec<u64> = frames.iter().filter(|frame| frame.follows_gap).map(|frame| frame.time_us).collect();
        assert_eq!(gaps_us, [0, 3500]);
    }

    #[test]
    fn stored_names_that_look_like_numbers_leave_every_pair_a_number_of_its_own() {
        let sensor = Some(Sensor { vref: 0.0, sensitivity: 1.0 });
        let record = |index: usize| Record { sensor, pair_name: format!("pair{}", index / 2 + 1) };
        let pairs = usable_pairs(&(0..SENSORS).map(record).collect::<Vec<_>>());
        let numbers: Vec<&str> = pairs.iter().map(|pair| pair.number).collect();
        assert_eq!(numbers, ["pair1", "pair2", "pair3", "pair0"]);
    }
}
