//! ElmorLabs PMD-USB, streaming. Its [`Decoder`] also reads streams that other programs saved.

use crate::handshake::{ASK_NAME, ask, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::link::drain;
use crate::model::{Connected, Points, Rails};
use crate::rails::choose_rails;
use crate::transport::Transport;
use crate::{Driver, FIRST_BAUD, Link, MeterError, MeterModel, Reading};
use picojoule_types::{MeterConfig, RailPowers};
use std::io;

pub use decoder::{Decoder, Frame, Timestamp, is_stream};

pub(super) const MODELS: &[MeterModel] = &[MeterModel {
    name: KIND,
    transport: Transport::Serial,
    rails: Rails::Fixed(&RAILS),
    points: Points::Dc,
    // 230400 is left out: a zero byte sent at that rate can reach a meter at 115200 as its reset command.
    bauds: &[FIRST_BAUD, 460_800, 921_600, 1_500_000, 2_000_000],
    reading_interval_s: 220e-6,
    scpi_table: None,
    probes: &[Probe::Stream(recognise_stream), Probe::Reply(ASK_NAME, recognise_name)],
    connect,
    emulate: emulator::power_up,
    emulated_rails: &["pcie1", "pcie2", "eps1"],
}];

const KIND: &str = "pmd-usb";
/// The meter's inputs, in the order in which a frame holds them.
pub const RAILS: [&str; 4] = ["pcie1", "pcie2", "eps1", "eps2"];
const USUAL_BAUD: u32 = 921_600;
/// Real meters run about 2 % slower, so the channel fits the rate.
const NOMINAL_TICKS_PER_S: f64 = 3e6;

const ATTEMPTS: usize = 3;
const NAME: &[u8] = b"ElmorLabs PMD-USB";
const ASK_ID: u8 = 0x01;
const ASK_CONFIG: u8 = 0x04;
const SET_LINE: u8 = 0x08;
const START_STREAM: [u8; 4] = [0x07, 1, 4, 0xFF];
const STOP_STREAM: [u8; 4] = [0x07, 0, 0, 0];
// Places in the stored configuration.
const OFFSETS_AT: usize = 4;
const AVERAGING_AT: usize = 22;

fn recognise_stream(link: &mut dyn Link, _heard: &[u8]) -> Recognised {
    let baud = leftover::find_baud(link)?;
    Ok(baud.map(|baud| Identified::new(KIND, format!("PMD-USB, left streaming at {baud} baud"))))
}

fn recognise_name(link: &mut dyn Link, name: &[u8]) -> Recognised {
    if name != NAME {
        return Ok(None);
    }
    let firmware = ask(link, ASK_ID, 3)?[2];
    Ok(Some(Identified::new(KIND, format!("PMD-USB, firmware {firmware}"))))
}

/// A reply that is late, or a change of rate that was not heard, costs an attempt. The first error is the one told.
fn connect(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    let first_error = match start_stream(link, config) {
        Err(error @ (MeterError::Silent | MeterError::WrongDevice(_))) => error,
        outcome => return outcome,
    };
    for _ in 1..ATTEMPTS {
        link.set_baud(FIRST_BAUD)?;
        if let Ok(driver) = start_stream(link, config) {
            return Ok(driver);
        }
    }
    Err(first_error)
}

fn start_stream(link: &mut dyn Link, config: &MeterConfig) -> Connected {
    let rails = choose_rails(config, &RAILS)?;
    let baud = config.baud.unwrap_or(USUAL_BAUD);
    leftover::stop_stream(link)?;
    if let Err(first_error) = check_name(link) {
        // The rate outlives the program that set it.
        link.set_baud(baud)?;
        drain(link)?;
        check_name(link).map_err(|_| first_error)?;
    }
    let firmware = ask(link, ASK_ID, 3)?[2];
    let config_bytes = if firmware < 6 { 26 } else { 34 };
    let stored = ask(link, ASK_CONFIG, config_bytes)?;
    let offsets = std::array::from_fn(|channel| stored[OFFSETS_AT + channel] as i8);
    change_baud(link, baud)?;
    check_name(link)?;
    link.write(&START_STREAM)?;
    Ok(Box::new(Stream {
        decoder: Decoder::new(Timestamp::FourBytes, offsets),
        rails,
        identity: format!("PMD-USB, firmware {firmware}, averaging setting {}, {baud} baud", stored[AVERAGING_AT]),
        frames: Vec::new(),
    }))
}

fn check_name(link: &mut dyn Link) -> Result<(), MeterError> {
    let name = ask(link, ASK_NAME, NAME.len())?;
    if name == NAME { Ok(()) } else { Err(wrong_device(&name)) }
}

fn change_baud(link: &mut dyn Link, baud: u32) -> io::Result<()> {
    const NO_PARITY: u32 = 2;
    const EIGHT_BITS: u32 = 0;
    const ONE_STOP_BIT: u32 = 0;
    let mut command = vec![SET_LINE];
    for setting in [baud, NO_PARITY, EIGHT_BITS, ONE_STOP_BIT] {
        command.extend(setting.to_le_bytes());
    }
    link.write(&command)?;
    drain(link)?;
    link.set_baud(baud)
}

struct Stream {
    decoder: Decoder,
    rails: Vec<usize>,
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
            out.push(Reading {
                power_w: self.rails.iter().map(|&rail| frame.rails_w[rail]).sum(),
                rails_w: RailPowers::new(frame.rails_w),
                age_s: 0.0,
                device_time_s: Some(frame.ticks as f64 / NOMINAL_TICKS_PER_S),
                follows_gap: frame.follows_gap,
            });
        }
        Ok(())
    }

    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()> {
        link.write(&STOP_STREAM)?;
        drain(link)?;
        change_baud(link, FIRST_BAUD)
    }
}

/// The stream has no sync byte and no checksum. Frames are recognised by the zero low bits of their eight words, and
/// by timestamps that advance plausibly.
mod decoder {
    use std::ops::RangeInclusive;

    const VOLTS_PER_CODE: f64 = 0.007568;
    const AMPS_PER_CODE: f64 = 0.0488;
    const CHANNEL_BYTES: usize = 16;
    /// From a frame at 2 Mbaud to a few at 115200.
    const PLAUSIBLE_STEP_TICKS: RangeInclusive<u32> = 200..=20_000;
    /// Consecutive good frames that prove an alignment.
    const FRAMES_TO_LOCK: usize = 4;
    /// One good successor is not enough: after a shift by a whole word, about one frame in fifty still passes.
    const FRAMES_TO_STAY: usize = 3;
    const FRAMES_TO_RECOGNISE: usize = 10;

    /// How much of its timer the meter was asked to put before each frame.
    #[derive(Clone, Copy, Debug)]
    pub enum Timestamp {
        /// Wraps every 22 ms.
        TwoBytes = 2,
        /// Wraps every 24 minutes.
        FourBytes = 4,
    }

    impl Timestamp {
        /// In the order in which to try them on an unknown stream.
        pub const ALL: [Self; 2] = [Self::FourBytes, Self::TwoBytes];
    }

    /// One reading of all four inputs.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Frame {
        /// Since the first frame, with wraps undone.
        pub ticks: u64,
        /// In the order of [`super::RAILS`].
        pub rails_w: [f64; 4],
        /// It is the first frame, or bytes were skipped before it.
        pub follows_gap: bool,
    }

    /// Finds the frames in a stream that comes in pieces, and may be damaged.
    pub struct Decoder {
        timestamp_bytes: usize,
        offsets: [i8; 8],
        unread: Vec<u8>,
        is_locked: bool,
        is_damaged: bool,
        /// The raw and the unwrapped timestamp of the last frame.
        last: Option<(u32, u64)>,
    }

    /// Whether `bytes` are a piece of a stream of frames with this size of timestamp.
    pub fn is_stream(bytes: &[u8], timestamp: Timestamp) -> bool {
        let mut frames = Vec::new();
        Decoder::new(timestamp, [0; 8]).feed(bytes, &mut frames);
        frames.len() >= FRAMES_TO_RECOGNISE
    }

    impl Decoder {
        /// `offsets` are the meter's stored ADC offsets, in channel order.
        pub fn new(timestamp: Timestamp, offsets: [i8; 8]) -> Self {
            Self {
                timestamp_bytes: timestamp as usize,
                offsets,
                unread: Vec::new(),
                is_locked: false,
                is_damaged: false,
                last: None,
            }
        }

        /// Appends the frames that `bytes` complete. A frame is held back until the next two vouch for its end.
        pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<Frame>) {
            self.unread.extend_from_slice(bytes);
            let frame_bytes = self.frame_bytes();
            let mut at = 0;
            while let Some(ahead) = self.unread.get(at..at + frame_bytes * self.frames_to_trust()) {
                if !self.are_consecutive_frames(ahead) {
                    self.is_locked = false;
                    self.is_damaged = true;
                    at += 1;
                    continue;
                }
                if self.is_damaged {
                    // The first frame after damage may have borrowed its timestamp from the wreck.
                    self.is_damaged = false;
                    at += frame_bytes;
                }
                out.push(self.decode_at(at));
                self.is_locked = true;
                at += frame_bytes;
            }
            self.unread.drain(..at);
        }

        fn frame_bytes(&self) -> usize {
            self.timestamp_bytes + CHANNEL_BYTES
        }

        fn frames_to_trust(&self) -> usize {
            if self.is_locked { FRAMES_TO_STAY } else { FRAMES_TO_LOCK }
        }

        fn timestamp(&self, frame: &[u8]) -> u32 {
            frame[..self.timestamp_bytes].iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
        }

        fn step_ticks(&self, from: u32, to: u32) -> u32 {
            let mask = u32::MAX >> (32 - 8 * self.timestamp_bytes);
            to.wrapping_sub(from) & mask
        }

        fn are_consecutive_frames(&self, bytes: &[u8]) -> bool {
            let mut before = None;
            for frame in bytes.chunks_exact(self.frame_bytes()) {
                let mut low_bytes = frame[self.timestamp_bytes..].iter().step_by(2);
                if low_bytes.any(|low| low & 0x0F != 0) {
                    return false;
                }
                let timestamp = self.timestamp(frame);
                if let Some(before) = before
                    && !PLAUSIBLE_STEP_TICKS.contains(&self.step_ticks(before, timestamp))
                {
                    return false;
                }
                before = Some(timestamp);
            }
            true
        }

        fn decode_at(&mut self, at: usize) -> Frame {
            let frame = &self.unread[at..];
            let raw = self.timestamp(frame);
            let ticks = match self.last {
                Some((last_raw, last_ticks)) => last_ticks + u64::from(self.step_ticks(last_raw, raw)),
                None => 0,
            };
            let rails_w = std::array::from_fn(|rail| self.rail_w(&frame[self.timestamp_bytes..], rail));
            self.last = Some((raw, ticks));
            Frame { ticks, rails_w, follows_gap: !self.is_locked }
        }

        fn rail_w(&self, words: &[u8], rail: usize) -> f64 {
            let volts = self.code(words, 2 * rail) * VOLTS_PER_CODE;
            volts * self.code(words, 2 * rail + 1) * AMPS_PER_CODE
        }

        /// Codes are signed: an idle input reads slightly negative, and clamping it would bias the mean.
        fn code(&self, words: &[u8], channel: usize) -> f64 {
            let word = i16::from_le_bytes([words[2 * channel], words[2 * channel + 1]]);
            f64::from((word >> 4) + i16::from(self.offsets[channel]))
        }
    }
}

/// A stream that a crashed program left running, at any rate and with any timestamp and choice of channels.
mod leftover {
    use super::STOP_STREAM;
    use crate::handshake::wrong_device;
    use crate::link::{STREAM_BYTES, drain, listen};
    use crate::{Link, MeterError};
    use std::io;
    use std::ops::RangeInclusive;

    /// Slowest first: bytes heard at too fast a rate are full of zero bits, and could pass for frames.
    const LISTED_BAUDS: [u32; 6] = [115_200, 230_400, 460_800, 921_600, 1_500_000, 2_000_000];
    const TIMESTAMP_BYTES: [usize; 4] = [0, 1, 2, 4];
    const CHANNELS: usize = 8;
    const FRAMES_TO_RECOGNISE: usize = 16;
    /// 10 to 14 V.
    const RAIL_VOLT_WORDS: RangeInclusive<u16> = 0x5290..=0x73A0;
    /// From the shortest frame at 2 Mbaud to a few of the longest at 115200.
    const PLAUSIBLE_STEP_TICKS: RangeInclusive<u16> = 50..=20_000;

    /// Leaves the link at the stream's rate. The stop command rewrites a PMD2's calibration, so it is sent only to
    /// what has shown PMD-USB frames.
    pub fn stop_stream(link: &mut dyn Link) -> Result<(), MeterError> {
        let first_heard = listen(link)?;
        if first_heard.len() < STREAM_BYTES {
            return Ok(());
        }
        if find_baud(link)?.is_none() {
            return Err(wrong_device(&first_heard));
        }
        link.write(&STOP_STREAM)?;
        Ok(drain(link)?)
    }

    /// Listens at each rate, and leaves the link at the one that shows frames.
    pub fn find_baud(link: &mut dyn Link) -> io::Result<Option<u32>> {
        for baud in LISTED_BAUDS {
            link.set_baud(baud)?;
            if holds_frames(&listen(link)?) {
                return Ok(Some(baud));
            }
        }
        Ok(None)
    }

    fn holds_frames(heard: &[u8]) -> bool {
        for timestamp_bytes in TIMESTAMP_BYTES {
            for channels in 1..=CHANNELS {
                let frame_bytes = timestamp_bytes + 2 * channels;
                let mut runs = heard.windows(FRAMES_TO_RECOGNISE * frame_bytes);
                if runs.any(|run| are_frames(run, timestamp_bytes, frame_bytes)) {
                    return true;
                }
            }
        }
        false
    }

    /// Every channel's low four bits are zero. Zeros alone prove little, so a 12 V rail or a running timer must show.
    fn are_frames(run: &[u8], timestamp_bytes: usize, frame_bytes: usize) -> bool {
        let mut has_rail = false;
        for at in (timestamp_bytes..frame_bytes).step_by(2) {
            if words_at(run, frame_bytes, at).any(|word| word & 0x0F != 0) {
                return false;
            }
            has_rail |= words_at(run, frame_bytes, at).all(|word| RAIL_VOLT_WORDS.contains(&word));
        }
        has_rail || (timestamp_bytes >= 2 && has_running_timer(run, frame_bytes))
    }

    fn has_running_timer(run: &[u8], frame_bytes: usize) -> bool {
        let ticks: Vec<u16> = words_at(run, frame_bytes, 0).collect();
        ticks.windows(2).all(|pair| PLAUSIBLE_STEP_TICKS.contains(&pair[1].wrapping_sub(pair[0])))
    }

    /// The word at one place in each frame.
    fn words_at(run: &[u8], frame_bytes: usize, at: usize) -> impl Iterator<Item = u16> {
        run.chunks_exact(frame_bytes).map(move |frame| u16::from_le_bytes([frame[at], frame[at + 1]]))
    }
}

mod emulator {
    use crate::emulation::{Emulator, Wiring, volts_at};
    use picojoule_types::MeterConfig;
    use rand::RngExt;

    const POWER_UP_BAUD: u32 = 115_200;
    /// What the ADC reads too low by, and the configuration says to add back.
    const OFFSETS: [i8; 8] = [3, -2, -1, 4, 0, 2, 1, -3];
    /// An input with nothing plugged in does not read zero.
    const UNCONNECTED_W: f64 = 1.3;
    const FASTEST_FRAME_S: f64 = 0.000_197;
    /// The share of frames that take half as long again.
    const LATE_FRAMES: f64 = 0.04;

    #[derive(Clone, Copy)]
    struct Format {
        timestamp_bytes: usize,
        channel_mask: u8,
    }

    struct PmdUsb {
        wiring: Wiring,
        baud: u32,
        command: Vec<u8>,
        replies: Vec<u8>,
        /// `None` unless it is streaming.
        format: Option<Format>,
        next_frame_s: f64,
        harmful: Vec<u8>,
    }

    pub fn power_up(wiring: Wiring, _config: &MeterConfig) -> Box<dyn Emulator> {
        Box::new(PmdUsb {
            wiring,
            baud: POWER_UP_BAUD,
            command: Vec::new(),
            replies: Vec::new(),
            format: None,
            next_frame_s: 0.0,
            harmful: Vec::new(),
        })
    }

    /// The ADC's two channels for one input, before rounding.
    fn volt_and_amp_codes(watts: f64) -> [f64; 2] {
        let volts = volts_at(watts);
        [volts / 0.007568, watts / volts / 0.0488]
    }

    impl PmdUsb {
        /// Returns false while the command still lacks bytes.
        fn obey(&mut self) -> bool {
            match self.command[..] {
                [0x00] => self.replies.extend(b"ElmorLabs PMD-USB"),
                [0x01] => self.replies.extend([0xEE, 0x0A, 0x06]),
                [0x04] => {
                    self.replies.extend([6, 0, 0, 0]);
                    self.replies.extend(OFFSETS.map(i8::cast_unsigned));
                    self.replies.extend([0; 22]);
                }
                [0x07, 0, _, _] => self.format = None,
                [0x07, _, timestamp_bytes, channel_mask] => {
                    self.format = Some(Format { timestamp_bytes: timestamp_bytes.min(4).into(), channel_mask });
                }
                [0x08, a, b, c, d, ..] if self.command.len() == 17 => {
                    self.baud = u32::from_le_bytes([a, b, c, d]).max(1200);
                }
                [0x07 | 0x08, ..] => return false,
                [harmful @ (0x05 | 0xF0 | 0xF1)] => self.harmful.push(harmful),
                _ => {}
            }
            true
        }

        fn stream_until(&mut self, now_s: f64, power_w: f64, format: Format) {
            let frame_bytes = format.timestamp_bytes as f64 + 2.0 * f64::from(format.channel_mask.count_ones());
            let wire_s = 10.0 * frame_bytes / f64::from(self.baud);
            while self.next_frame_s < now_s {
                self.send_frame(power_w, format);
                let stretch = if self.wiring.happens(LATE_FRAMES) { 1.5 } else { 1.03 };
                self.next_frame_s += wire_s.max(FASTEST_FRAME_S) * stretch;
            }
        }

        fn send_frame(&mut self, power_w: f64, format: Format) {
            let ticks = (self.next_frame_s * 3e6 * (1.0 + self.wiring.clock_error)) as u64;
            self.replies.extend(&ticks.to_le_bytes()[..format.timestamp_bytes]);
            let [pcie1_w, pcie2_w, slot_w] = self.wiring.read_rails_w(power_w);
            let codes = [pcie1_w, pcie2_w, slot_w, UNCONNECTED_W].map(volt_and_amp_codes);
            for (channel, code) in codes.as_flattened().iter().enumerate() {
                if format.channel_mask >> channel & 1 == 0 {
                    continue;
                }
                let rounded = (code + self.wiring.dither()).floor();
                let raw = (rounded - f64::from(OFFSETS[channel])).clamp(-2048.0, 2047.0) as i16;
                self.replies.extend((raw << 4).to_le_bytes());
            }
        }
    }

    impl Emulator for PmdUsb {
        fn receive(&mut self, bytes: &[u8], host_baud: u32) {
            for &byte in bytes {
                // A command may change the rate in the middle of these bytes.
                if host_baud != self.baud {
                    return;
                }
                self.command.push(byte);
                if self.obey() {
                    self.command.clear();
                }
            }
        }

        fn transmit(&mut self, now_s: f64, power_w: f64, host_baud: u32, out: &mut Vec<u8>) {
            match self.format {
                Some(format) => self.stream_until(now_s, power_w, format),
                None => self.next_frame_s = now_s,
            }
            // At another rate, the host hears noise.
            if host_baud != self.baud {
                self.wiring.random.fill(&mut self.replies[..]);
            }
            out.append(&mut self.replies);
        }

        fn harmful_commands(&self) -> &[u8] {
            &self.harmful
        }

        fn is_at_rest(&self) -> bool {
            self.format.is_none() && self.baud == POWER_UP_BAUD
        }
    }
}
