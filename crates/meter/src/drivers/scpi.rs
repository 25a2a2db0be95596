//! Bench meters that speak SCPI: Yokogawa, GW Instek, Rohde & Schwarz, and any that a rig file describes.

use crate::driver::is_plausible;
use crate::handshake::{rule_out_binary_meters, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::link::drain;
use crate::model::{Connected, Points, Rails, ScpiTable};
use crate::polled::{Codec, Poller, Reply};
use crate::{ConfigError, FIRST_BAUD, Link, MeterError, MeterModel, interval_s};
use picojoule_types::{MeterConfig, ScpiConfig};
use std::io;

pub(super) const MODELS: &[MeterModel] = &[
    MeterModel {
        name: "wt210",
        reading_interval_s: 0.1,
        scpi_table: None,
        connect: |link, config| connect(link, config, Dialect::wt210()),
        emulate: |wiring, config| emulator::power_up(&emulator::WT210, wiring, config),
        ..ANY_SCPI_METER
    },
    MeterModel {
        name: "wt310",
        reading_interval_s: 0.1,
        scpi_table: None,
        connect: |link, config| connect(link, config, Dialect::wt310()),
        emulate: |wiring, config| emulator::power_up(&emulator::WT310, wiring, config),
        ..ANY_SCPI_METER
    },
    MeterModel {
        name: "gpm-8213",
        reading_interval_s: 0.25,
        scpi_table: None,
        connect: |link, config| connect(link, config, Dialect::gpm_8213()),
        emulate: |wiring, config| emulator::power_up(&emulator::GPM_8213, wiring, config),
        ..ANY_SCPI_METER
    },
    MeterModel {
        name: "hmc8015",
        reading_interval_s: 0.1,
        scpi_table: None,
        connect: |link, config| connect(link, config, Dialect::hmc8015()),
        emulate: |wiring, config| emulator::power_up(&emulator::HMC8015, wiring, config),
        ..ANY_SCPI_METER
    },
    MeterModel { probes: &[Probe::Question(recognise)], ..ANY_SCPI_METER },
];

const ANY_SCPI_METER: MeterModel = MeterModel {
    name: "scpi",
    rails: Rails::None,
    points: Points::Any,
    bauds: &[1200, 2400, 4800, USUAL_BAUD, 19_200, 38_400, 57_600, FIRST_BAUD],
    reading_interval_s: 1.0,
    scpi_table: Some(ScpiTable { check, emulated: emulator::unnamed_dialogue }),
    probes: &[],
    connect: |link, config| connect(link, config, Dialect::from_rig_file(config)?),
    emulate: |wiring, config| emulator::power_up(&emulator::UNNAMED, wiring, config),
    emulated_rails: &[],
};

const USUAL_BAUD: u32 = 9600;
const USUAL_TERMINATOR: &str = "\n";
const ANSWER_WAIT_S: f64 = 0.7;
const LONGEST_ANSWER_BYTES: usize = 512;
const IDENTITY_ATTEMPTS: usize = 3;
/// A meter that does not report its settings is not waited for on every one.
const MOST_UNANSWERED_SETTINGS: usize = 2;
/// "No data" and "over range" are 9.91e37 and 9.9e37. A megawatt is no more real.
const LARGEST_VALUE: f64 = 1e6;
const SAME_POWER_FACTOR: f64 = 0.01;

/// What to say to one model, and how to read its replies.
struct Dialect {
    /// Text that the answer to `*IDN?` must hold.
    identity: String,
    query: String,
    terminator: String,
    /// Headers and the values that they need. Each is read first, and put back at the end.
    settings: &'static [(&'static str, &'static str)],
    setup: Vec<String>,
    teardown: Vec<String>,
    /// How many values a reply must have.
    fields: Option<usize>,
    /// Which of them is the power, from 0.
    power_at: usize,
    watts_per_unit: f64,
    /// What the meter says when it has no value.
    invalid: Vec<String>,
    /// The reply starts with volts and amps, which vouch for the power.
    has_volts_and_amps: bool,
}

impl Dialect {
    /// A meter that `settings` make answer with volts, amps and watts.
    fn named(identity: &str, query: &str, settings: &'static [(&str, &str)]) -> Self {
        Self {
            identity: identity.into(),
            query: query.into(),
            terminator: USUAL_TERMINATOR.into(),
            settings,
            setup: Vec::new(),
            teardown: Vec::new(),
            fields: Some(3),
            power_at: 2,
            watts_per_unit: 1.0,
            invalid: Vec::new(),
            has_volts_and_amps: true,
        }
    }

    fn wt210() -> Self {
        let settings = &[
            (":COMM:HEAD", "OFF"),
            (":MEAS:ITEM:V", "ON"),
            (":MEAS:ITEM:A", "ON"),
            (":MEAS:ITEM:W", "ON"),
            (":SAMP:RATE", "0.1"),
            (":CONF:AVER:STAT", "OFF"),
        ];
        // It gives only its model code. After the watts, it sends whatever else its owner enabled.
        Self { fields: None, ..Self::named("760401", ":MEAS:VAL?", settings) }
    }

    fn wt310() -> Self {
        let settings = &[
            (":COMM:HEAD", "OFF"),
            (":NUM:FORM", "ASCII"),
            (":NUMERIC:NORMAL:NUMBER", "3"),
            (":NUM:NORM:ITEM1", "U"),
            (":NUM:NORM:ITEM2", "I"),
            (":NUM:NORM:ITEM3", "P"),
            (":SAMP:RATE", "0.1"),
            (":MEAS:AVER:STATE", "OFF"),
        ];
        Self::named("WT310", ":NUM:NORM:VAL?", settings)
    }

    fn gpm_8213() -> Self {
        let settings = &[
            (":NUMERIC:NORMAL:NUMBER", "3"),
            (":NUMERIC:NORMAL:ITEM1", "U"),
            (":NUMERIC:NORMAL:ITEM2", "I"),
            (":NUMERIC:NORMAL:ITEM3", "P"),
        ];
        Self { terminator: "\r\n".into(), ..Self::named("GPM-8213", ":NUMERIC:NORMAL:VALUE?", settings) }
    }

    fn hmc8015() -> Self {
        let settings = &[("CHAN1:MEAS:FUNC", "URMS,IRMS,P"), ("CHAN1:MEAS:FORM", "ASC")];
        // The teardown frees the front panel.
        Self { teardown: vec!["SYST:LOC".into()], ..Self::named("HMC8015", "CHAN1:MEAS:DATA?", settings) }
    }

    fn from_rig_file(config: &MeterConfig) -> Result<Self, ConfigError> {
        let table = config.scpi.clone().ok_or(ConfigError::MissingScpiTable)?;
        Ok(Self {
            identity: table.identity,
            query: table.query,
            terminator: table.terminator.unwrap_or(USUAL_TERMINATOR.into()),
            settings: &[],
            setup: table.setup,
            teardown: table.teardown,
            fields: table.fields,
            power_at: table.power_field.unwrap_or(1) - 1,
            watts_per_unit: table.watts_per_unit.unwrap_or(1.0),
            invalid: table.invalid,
            has_volts_and_amps: false,
        })
    }

    fn command(&self, text: &str) -> Vec<u8> {
        format!("{text}{}", self.terminator).into_bytes()
    }

    /// The value of one field of a reply, unless it stands for "no data".
    fn number(&self, fields: &[&str], at: usize, scale: f64) -> Option<f64> {
        let field = fields.get(at)?;
        if self.invalid.iter().any(|token| token.eq_ignore_ascii_case(field)) {
            return None;
        }
        let value = field.parse::<f64>().ok()? * scale;
        // `NAN` and `INF` parse as numbers, and fail the comparison.
        if value.abs() < LARGEST_VALUE { Some(value) } else { None }
    }
}

fn check(table: &ScpiConfig) -> Result<(), ConfigError> {
    let terminator = table.terminator.as_deref().unwrap_or(USUAL_TERMINATOR);
    let broken_rule = if table.identity.is_empty() || table.query.is_empty() {
        "`identity` and `query` must not be empty"
    } else if !(10..=5000).contains(&table.interval_ms) {
        "`interval_ms` must be 10 to 5000"
    } else if !(1..=table.fields.unwrap_or(100)).contains(&table.power_field.unwrap_or(1)) {
        "`power_field` counts from 1, up to `fields`"
    } else if !["\n", "\r", "\r\n"].contains(&terminator) {
        r#"`terminator` must be "\n", "\r" or "\r\n""#
    } else if table.watts_per_unit.is_some_and(|scale| !scale.is_normal()) {
        "`watts_per_unit` must be a number other than 0"
    } else {
        return Ok(());
    };
    Err(ConfigError::BadScpiTable(broken_rule))
}

fn recognise(link: &mut dyn Link) -> Recognised {
    for baud in [USUAL_BAUD, FIRST_BAUD, 57_600, 38_400, 19_200] {
        link.set_baud(baud)?;
        // Ends the line that the earlier questions have spoilt.
        link.write(b"\r\n")?;
        drain(link)?;
        let Some(identity) = query(link, b"*IDN?\r\n")? else { continue };
        if !(4..=6).contains(&identity.split(',').count()) {
            continue;
        }
        let named = [("wt210", "760401"), ("wt310", "WT310"), ("gpm-8213", "GPM-8213"), ("hmc8015", "HMC8015")];
        let kind = named.iter().find(|(_, model)| identity.contains(model)).map_or("scpi", |(kind, _)| kind);
        return Ok(Some(Identified { kind: kind.into(), baud: Some(baud), identity }));
    }
    Ok(None)
}

fn connect(link: &mut dyn Link, config: &MeterConfig, dialect: Dialect) -> Connected {
    rule_out_binary_meters(link)?;
    link.set_baud(config.baud.unwrap_or(USUAL_BAUD))?;
    let identity = identify(link, &dialect)?;
    let undo = apply_settings(link, &dialect)?;
    for line in &dialect.setup {
        link.write(&dialect.command(line))?;
    }
    drain(link)?;
    Ok(Box::new(Poller::new(Scpi::new(dialect, undo), identity, interval_s(config))))
}

fn identify(link: &mut dyn Link, dialect: &Dialect) -> Result<String, MeterError> {
    let mut failure = MeterError::Silent;
    for _ in 0..IDENTITY_ATTEMPTS {
        // The first may be spoilt by half a line or an unread reply that the meter still holds.
        link.write(&dialect.command("*CLS").repeat(2))?;
        drain(link)?;
        let Some(answer) = query(link, &dialect.command("*IDN?"))? else { continue };
        if answer.to_lowercase().contains(&dialect.identity.to_lowercase()) {
            return Ok(answer);
        }
        failure = wrong_device(answer.as_bytes());
    }
    Err(failure)
}

/// Returns the commands that put the settings back, the last one changed first.
fn apply_settings(link: &mut dyn Link, dialect: &Dialect) -> io::Result<Vec<String>> {
    let mut undo = Vec::new();
    let mut unanswered = 0;
    for (header, value) in dialect.settings {
        if unanswered < MOST_UNANSWERED_SETTINGS {
            match query(link, &dialect.command(&format!("{header}?")))? {
                // The answer may echo the header before the value.
                Some(answer) => undo.push(format!("{header} {}", answer.rsplit(' ').next().unwrap_or_default())),
                None => unanswered += 1,
            }
        }
        link.write(&dialect.command(&format!("{header} {value}")))?;
    }
    undo.reverse();
    Ok(undo)
}

fn query(link: &mut dyn Link, question: &[u8]) -> io::Result<Option<String>> {
    link.write(question)?;
    let mut answer = Vec::new();
    let mut bytes = [0; 256];
    while last_line(&answer).is_none() && answer.len() < LONGEST_ANSWER_BYTES {
        let count = link.read(&mut bytes, ANSWER_WAIT_S)?;
        if count == 0 {
            break;
        }
        answer.extend_from_slice(&bytes[..count]);
    }
    Ok(last_line(&answer).map(|line| line.trim_ascii().escape_ascii().to_string()))
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// The last whole line. An earlier one is a late answer to something else.
fn last_line(bytes: &[u8]) -> Option<&[u8]> {
    if !is_line_end(bytes.last()?) {
        return None;
    }
    bytes.rsplit(is_line_end).find(|line| !line.is_empty())
}

/// What shows that a reply's power has lost a character: it is shorter than before, and no longer the same share
/// of volts times amps. A meter that writes small values shorter keeps its power factor.
#[derive(Clone, Copy)]
struct Shape {
    power_characters: usize,
    power_factor: Option<f64>,
}

impl Shape {
    fn is_cut_from(self, last: Self) -> bool {
        let keeps_factor = match (self.power_factor, last.power_factor) {
            (Some(now), Some(before)) => (now / before - 1.0).abs() < SAME_POWER_FACTOR,
            _ => false,
        };
        self.power_characters < last.power_characters && !keeps_factor
    }
}

struct Scpi {
    dialect: Dialect,
    request: Vec<u8>,
    /// The commands that put the owner's settings back.
    undo: Vec<String>,
    last_shape: Option<Shape>,
}

impl Scpi {
    fn new(dialect: Dialect, undo: Vec<String>) -> Self {
        Self { request: dialect.command(&dialect.query), dialect, undo, last_shape: None }
    }

    fn watts(&mut self, line: &[u8]) -> Option<f64> {
        let text = str::from_utf8(line).ok()?;
        let fields: Vec<&str> = text.split([',', ';']).map(str::trim).collect();
        if self.dialect.fields.is_some_and(|count| count != fields.len()) {
            return None;
        }
        let watts = self.dialect.number(&fields, self.dialect.power_at, self.dialect.watts_per_unit)?;
        if self.dialect.has_volts_and_amps && !self.is_vouched_for(watts, &fields) {
            return None;
        }
        Some(watts)
    }

    /// Holds `watts` against the reply's own volts and amps, and against the reply before.
    fn is_vouched_for(&mut self, watts: f64, fields: &[&str]) -> bool {
        let volts = self.dialect.number(fields, 0, 1.0);
        let amps = self.dialect.number(fields, 1, 1.0);
        let volts_and_amps = volts.zip(amps);
        let shape = Shape {
            power_characters: fields[self.dialect.power_at].len(),
            power_factor: volts_and_amps.map(|(volts, amps)| watts / (volts * amps)),
        };
        // The first reply has only its own volts to be held against.
        let own_volts = Shape { power_characters: fields[0].len(), power_factor: None };
        let last_shape = self.last_shape.replace(shape).unwrap_or(own_volts);
        if shape.is_cut_from(last_shape) {
            return false;
        }
        volts_and_amps.is_none_or(|(volts, amps)| is_plausible(watts, volts, amps))
    }
}

impl Codec for Scpi {
    fn request(&self) -> &[u8] {
        &self.request
    }

    fn decode(&mut self, reply: &[u8]) -> Reply {
        let Some(line) = last_line(reply) else { return Reply::Incomplete };
        self.watts(line).map_or(Reply::Unusable, Reply::Watts)
    }

    fn closing_commands(&self) -> Vec<Vec<u8>> {
        let lines = self.undo.iter().chain(&self.dialect.teardown);
        lines.map(|line| self.dialect.command(line)).collect()
    }
}

/// Each meter powers up with its owner's settings, which are not those that a logger needs.
mod emulator {
    use crate::emulation::{Display, Emulator, MAINS_VOLTS, POWER_FACTOR, Wiring, mains_amps};
    use picojoule_types::{MeterConfig, ScpiConfig};
    use std::collections::BTreeMap;

    /// The share of readings that are the meter's "no data" token, as while it changes range.
    const BLANK_READINGS: f64 = 0.002;
    const LONG_FORMS: [(&str, &str); 5] =
        [("NUMERIC", "NUM"), ("NORMAL", "NORM"), ("NUMBER", "NUMB"), ("VALUE", "VAL"), ("STATE", "STAT")];

    /// Values by header, in short form.
    type Settings = BTreeMap<String, String>;

    pub struct Firmware {
        identity: &'static str,
        read_command: &'static str,
        /// What it says when it has no value.
        blank: &'static str,
        refresh_s: f64,
        owners_settings: &'static [(&'static str, &'static str)],
        /// The quantities that a reading holds under some settings.
        items: fn(&Settings) -> Vec<&str>,
    }

    pub const WT210: Firmware = Firmware {
        identity: "YOKOGAWA,760401,0,F1.06",
        read_command: "MEAS:VAL?",
        blank: "9.91E+37",
        refresh_s: 0.1,
        owners_settings: &[
            ("COMM:HEAD", "ON"),
            ("MEAS:ITEM:V", "OFF"),
            ("MEAS:ITEM:A", "ON"),
            ("MEAS:ITEM:W", "OFF"),
            ("MEAS:ITEM:VA", "ON"),
            ("SAMP:RATE", "0.25"),
            ("CONF:AVER:STAT", "ON"),
        ],
        items: switched_items,
    };

    pub const WT310: Firmware = Firmware {
        identity: "YOKOGAWA,WT310E,0,F1.01",
        read_command: "NUM:NORM:VAL?",
        blank: "NAN",
        refresh_s: 0.1,
        owners_settings: &[
            ("COMM:HEAD", "ON"),
            ("NUM:FORM", "ASCII"),
            ("NUM:NORM:NUMB", "2"),
            ("NUM:NORM:ITEM1", "S"),
            ("NUM:NORM:ITEM2", "U"),
            ("NUM:NORM:ITEM3", "I"),
            ("SAMP:RATE", "0.25"),
            ("MEAS:AVER:STAT", "ON"),
        ],
        items: numbered_items,
    };

    pub const GPM_8213: Firmware = Firmware { identity: "GWInstek,GPM-8213,0,V1.05", refresh_s: 0.25, ..WT310 };

    pub const HMC8015: Firmware = Firmware {
        identity: "Rohde&Schwarz,HMC8015,0,01.400",
        read_command: "CHAN1:MEAS:DATA?",
        blank: "NAN",
        refresh_s: 0.1,
        owners_settings: &[("CHAN1:MEAS:FUNC", "S,P"), ("CHAN1:MEAS:FORM", "BIN")],
        items: |settings| setting(settings, "CHAN1:MEAS:FUNC").split(',').collect(),
    };

    /// An invented meter, which only a rig file can describe.
    pub const UNNAMED: Firmware = Firmware {
        identity: "Simulated,Bench meter,0,1.0",
        read_command: "MEAS:ALL?",
        blank: "-1",
        refresh_s: 1.0,
        owners_settings: &[("SYST:REM", "OFF")],
        items: |_| vec!["U", "MILLIWATTS"],
    };

    /// What a rig file would say of [`UNNAMED`].
    pub fn unnamed_dialogue() -> ScpiConfig {
        ScpiConfig {
            identity: "Bench meter".into(),
            query: "MEAS:ALL?".into(),
            interval_ms: 100,
            terminator: None,
            setup: vec!["SYST:REM ON".into()],
            teardown: vec!["SYST:REM OFF".into()],
            fields: Some(2),
            power_field: Some(2),
            watts_per_unit: Some(0.001),
            invalid: vec!["-1".into()],
        }
    }

    fn setting<'a>(settings: &'a Settings, header: &str) -> &'a str {
        settings.get(header).map_or("", String::as_str)
    }

    fn switched_items(settings: &Settings) -> Vec<&str> {
        let mut items = Vec::new();
        for (switch, item) in [("V", "U"), ("A", "I"), ("W", "P"), ("VA", "S")] {
            if setting(settings, &format!("MEAS:ITEM:{switch}")) == "ON" {
                items.push(item);
            }
        }
        items
    }

    fn numbered_items(settings: &Settings) -> Vec<&str> {
        let count = setting(settings, "NUM:NORM:NUMB").parse().unwrap_or(0);
        (1..=count).map(|item| setting(settings, &format!("NUM:NORM:ITEM{item}"))).collect()
    }

    fn quantity(item: &str, watts: f64) -> f64 {
        match item {
            "U" | "URMS" => MAINS_VOLTS,
            "I" | "IRMS" => mains_amps(watts),
            "P" => watts,
            "MILLIWATTS" => watts * 1000.0,
            _ => watts / POWER_FACTOR,
        }
    }

    fn short_form(header: &str) -> String {
        let mut header = header.trim_start_matches(':').to_uppercase();
        for (long, short) in LONG_FORMS {
            header = header.replace(long, short);
        }
        header
    }

    fn owners_settings(firmware: &Firmware) -> Settings {
        firmware.owners_settings.iter().map(|&(header, value)| (header.into(), value.into())).collect()
    }

    struct BenchMeter {
        firmware: &'static Firmware,
        display: Display,
        baud: u32,
        line: Vec<u8>,
        replies: Vec<u8>,
        settings: Settings,
    }

    pub fn power_up(firmware: &'static Firmware, wiring: Wiring, config: &MeterConfig) -> Box<dyn Emulator> {
        // Whoever describes a meter asks as often as it refreshes.
        let refresh_s = match &config.scpi {
            Some(table) => f64::from(table.interval_ms) / 1000.0,
            None => firmware.refresh_s,
        };
        Box::new(BenchMeter {
            firmware,
            display: Display::new(wiring, refresh_s),
            baud: config.baud.unwrap_or(9600),
            line: Vec::new(),
            replies: Vec::new(),
            settings: owners_settings(firmware),
        })
    }

    impl BenchMeter {
        fn reading(&mut self) -> String {
            let mut shown_w = self.display.shown_w;
            if shown_w.is_some() && self.display.wiring.happens(BLANK_READINGS) {
                shown_w = None;
            }
            let mut cells = Vec::new();
            for item in (self.firmware.items)(&self.settings) {
                cells.push(match shown_w {
                    Some(watts) => format!("{:.4E}", quantity(item, watts)),
                    None => self.firmware.blank.to_owned(),
                });
            }
            cells.join(",")
        }

        fn report_setting(&self, header: &str) -> Option<String> {
            let value = self.settings.get(header)?;
            let echoes_header = setting(&self.settings, "COMM:HEAD") == "ON";
            Some(if echoes_header { format!(":{header} {value}") } else { value.clone() })
        }

        fn answer(&mut self, line: &str) -> Option<String> {
            let (header, value) = line.split_once(' ').unwrap_or((line, ""));
            let header = short_form(header);
            if header == "*IDN?" {
                return Some(self.firmware.identity.into());
            }
            if header == self.firmware.read_command {
                return Some(self.reading());
            }
            if let Some(asked) = header.strip_suffix('?') {
                return self.report_setting(asked);
            }
            if let Some(stored) = self.settings.get_mut(&header) {
                *stored = value.to_uppercase();
            }
            None
        }

        fn end_line(&mut self) {
            let line = std::mem::take(&mut self.line);
            if let Some(answer) = self.answer(String::from_utf8_lossy(&line).trim_end()) {
                self.replies.extend(answer.bytes());
                self.replies.extend(b"\r\n");
            }
        }
    }

    impl Emulator for BenchMeter {
        fn receive(&mut self, bytes: &[u8], host_baud: u32) {
            for &byte in bytes {
                if host_baud != self.baud {
                    // At another rate, a byte arrives as noise that spoils the line.
                    self.line.push(0xFF);
                } else if byte == b'\n' {
                    self.end_line();
                } else {
                    self.line.push(byte);
                }
            }
        }

        fn transmit(&mut self, now_s: f64, power_w: f64, _host_baud: u32, out: &mut Vec<u8>) {
            self.display.advance(now_s, power_w);
            // About a byte a millisecond, as at 9600 baud.
            let count = self.replies.len().min(1 + self.baud as usize / 10_000);
            out.extend(self.replies.drain(..count));
        }

        fn is_at_rest(&self) -> bool {
            self.settings == owners_settings(self.firmware)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wt310() -> Scpi {
        Scpi::new(Dialect::wt310(), Vec::new())
    }

    #[test]
    fn a_reply_that_lost_a_character_is_dropped_or_as_good_as_right() {
        for good in ["230.12E+00,1.8450E+00,412.30E+00\n", "2.3012E+02,1.8450E+00,4.1230E+02\n"] {
            for (at, is_first) in (0..good.len()).flat_map(|at| [(at, true), (at, false)]) {
                let mut codec = wt310();
                if !is_first {
                    assert_eq!(codec.decode(good.as_bytes()), Reply::Watts(412.3));
                }
                let cut = [&good[..at], &good[at + 1..]].concat();
                if let Reply::Watts(watts) = codec.decode(cut.as_bytes()) {
                    assert!((watts - 412.3).abs() <= 4.2, "{cut}");
                }
                assert_eq!(codec.decode(good.as_bytes()), Reply::Watts(412.3), "after {cut}");
            }
        }
        let mut codec = wt310();
        codec.decode(b"230.1,0.4500,100.4\n");
        assert_eq!(codec.decode(b"230.1,0.4400,98.2\n"), Reply::Watts(98.2));
    }

    #[test]
    fn active_power_is_read_and_never_a_token_or_a_stray_line() {
        let good = "230.12E+00,1.8450E+00,412.30E+00";
        for reply in
            [format!("{good}\r\n"), format!("\n{good}\r"), format!("1,2,3\r\n{good}\n"), "NAN,NAN,412.3\n".into()]
        {
            assert_eq!(wt310().decode(reply.as_bytes()), Reply::Watts(412.3), "{reply}");
        }
        assert_eq!(wt310().decode(good.as_bytes()), Reply::Incomplete);
        let mut wt210 = Scpi::new(Dialect::wt210(), Vec::new());
        assert_eq!(wt210.decode(format!("{good},424.6E+00\n").as_bytes()), Reply::Watts(412.3));
        for bad in ["9.91E+37", "9.9E+37", "NAN", "INF", "-INF", "41230E+00", "412.3,1", ""] {
            assert_eq!(wt310().decode(format!("230.12,1.845,{bad}\n").as_bytes()), Reply::Unusable, "{bad}");
        }
    }
}
