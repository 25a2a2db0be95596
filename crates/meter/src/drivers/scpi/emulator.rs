//! The meters' side. Each powers up with its owner's settings, which are not those that a logger needs.

use crate::emulation::{Display, Emulator, MAINS_VOLTS, POWER_FACTOR, Wiring, mains_amps};
use picojoule_types::{MeterConfig, ScpiConfig};
use std::collections::{BTreeMap, VecDeque};

/// The share of readings that are the meter's "no data" token, as while it changes range.
const BLANK_READINGS: f64 = 0.002;
const LONG_FORMS: [(&str, &str); 5] =
    [("NUMERIC", "NUM"), ("NORMAL", "NORM"), ("NUMBER", "NUMB"), ("VALUE", "VAL"), ("STATE", "STAT")];

/// How the load is shared among a meter's three elements, as by a server's three supplies.
const ELEMENT_SHARES: [f64; 3] = [0.5, 0.3, 0.2];
const UNDEFINED_HEADER: &str = "113,\"Undefined header\"";
const WHILE_INTEGRATING: &str = "813,\"Invalid operation\"";

/// Values by header, in short form.
type Settings = BTreeMap<String, String>;

pub struct Firmware {
    identity: &'static str,
    read_command: &'static str,
    error_query: &'static str,
    /// The share of the load on each element.
    elements: &'static [f64],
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
    error_query: "STAT:ERR?",
    elements: &[1.0],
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
        ("SAMP:HOLD", "OFF"),
        ("CONF:MHOL", "OFF"),
    ],
    items: switched_items,
};

pub const WT310: Firmware = Firmware {
    identity: "YOKOGAWA,WT310E,C2WL21011V,F1.01",
    read_command: "NUM:NORM:VAL?",
    error_query: "STAT:ERR?",
    elements: &[1.0],
    blank: "NAN",
    refresh_s: 0.1,
    owners_settings: &[
        ("COMM:HEAD", "ON"),
        ("NUM:FORM", "ASCII"),
        ("NUM:NORM:NUMB", "2"),
        ("NUM:NORM:ITEM1", "S,1"),
        ("NUM:NORM:ITEM2", "U,1"),
        ("NUM:NORM:ITEM3", "I,1"),
        ("NUM:NORM:ITEM4", "NONE"),
        ("NUM:NORM:ITEM5", "NONE"),
        ("NUM:NORM:ITEM6", "NONE"),
        ("NUM:NORM:ITEM7", "NONE"),
        ("NUM:NORM:ITEM8", "NONE"),
        ("NUM:NORM:ITEM9", "NONE"),
        ("RATE", "0.25"),
        ("MEAS:AVER:STAT", "ON"),
        ("HOLD", "OFF"),
        ("NUM:HOLD", "OFF"),
        ("MEAS:MHOL", "OFF"),
    ],
    items: numbered_items,
};

pub const WT333: Firmware =
    Firmware { identity: "YOKOGAWA,WT333E,C2WL21012V,F1.04", elements: &ELEMENT_SHARES, ..WT310 };

pub const GPM_8213: Firmware = Firmware { identity: "GWInstek,GPM-8213,0,V1.05", refresh_s: 0.25, ..WT310 };

pub const HMC8015: Firmware = Firmware {
    identity: "Rohde&Schwarz,HMC8015,0,01.400",
    read_command: "CHAN1:MEAS:DATA?",
    error_query: "SYST:ERR?",
    elements: &[1.0],
    blank: "NAN",
    refresh_s: 0.1,
    owners_settings: &[("CHAN1:MEAS:FUNC", "S,P"), ("CHAN1:MEAS:FORM", "BIN")],
    items: |settings| setting(settings, "CHAN1:MEAS:FUNC").split(',').collect(),
};

/// An invented meter, which only a rig file can describe.
pub const UNNAMED: Firmware = Firmware {
    identity: "Simulated,Bench meter,0,1.0",
    read_command: "MEAS:ALL?",
    error_query: "SYST:ERR?",
    elements: &[1.0],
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
        error_query: None,
    }
}

fn setting<'a>(settings: &'a Settings, header: &str) -> &'a str {
    settings.get(header).map_or("", String::as_str)
}

fn switched_items(settings: &Settings) -> Vec<&str> {
    let mut items = Vec::new();
    for (switch, item) in [("V", "U"), ("A", "I"), ("W", "P"), ("VA", "S")] {
        if setting(settings, &format!("MEAS:ITEM:{switch}")) == "1" {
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

/// A meter reports a value in its own spelling, however it was given.
fn stored_form(header: &str, value: &str) -> String {
    let value = value.to_uppercase();
    match value.parse::<f64>() {
        Ok(seconds) if header.ends_with("RATE") => format!("{:.1}E-03", seconds * 1000.0),
        _ if value == "ON" => "1".into(),
        _ if value == "OFF" => "0".into(),
        _ if header.starts_with("NUM:NORM:ITEM") && value != "NONE" && !value.contains(',') => value + ",1",
        _ => value,
    }
}

fn owners_settings(firmware: &Firmware) -> Settings {
    firmware.owners_settings.iter().map(|&(header, value)| (header.into(), stored_form(header, value))).collect()
}

struct BenchMeter {
    firmware: &'static Firmware,
    display: Display,
    baud: u32,
    line: Vec<u8>,
    replies: Vec<u8>,
    settings: Settings,
    errors: VecDeque<&'static str>,
    is_integrating: bool,
    /// What the display shows, which a hold freezes.
    shown_w: Option<f64>,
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
        errors: VecDeque::new(),
        is_integrating: false,
        shown_w: None,
    })
}

impl BenchMeter {
    fn reading(&mut self) -> String {
        let mut shown_w = self.shown_w;
        if shown_w.is_some() && self.display.wiring.happens(BLANK_READINGS) {
            shown_w = None;
        }
        let mut cells = Vec::new();
        for item in (self.firmware.items)(&self.settings) {
            let (name, element) = item.split_once(',').unwrap_or((item, "1"));
            let share =
                element.parse::<usize>().ok().and_then(|number| self.firmware.elements.get(number.checked_sub(1)?));
            cells.push(match shown_w.zip(share) {
                Some((watts, share)) => format!("{:.4E}", quantity(name, watts * share)),
                None => self.firmware.blank.to_owned(),
            });
        }
        cells.join(",")
    }

    fn report_setting(&self, header: &str) -> Option<String> {
        let value = self.settings.get(header)?;
        let echoes_header = setting(&self.settings, "COMM:HEAD") == "1";
        Some(if echoes_header { format!(":{header} {value}") } else { value.clone() })
    }

    fn answer(&mut self, header: &str) -> Option<String> {
        if header == "*IDN?" {
            return Some(self.firmware.identity.into());
        }
        if header == self.firmware.read_command {
            return Some(self.reading());
        }
        if header == self.firmware.error_query {
            return Some(self.errors.pop_front().unwrap_or("0,\"No error\"").into());
        }
        self.report_setting(header.strip_suffix('?')?)
    }

    fn obey(&mut self, header: &str, value: &str) -> Result<(), &'static str> {
        match header {
            "" | "SYST:LOC" => {}
            "*CLS" => self.errors.clear(),
            "INTEG:STAR" => self.is_integrating = true,
            "RATE" | "SAMP:RATE" if self.is_integrating => return Err(WHILE_INTEGRATING),
            _ => *self.settings.get_mut(header).ok_or(UNDEFINED_HEADER)? = stored_form(header, value),
        }
        Ok(())
    }

    /// A line may hold several commands, and their answers go back as one line.
    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let mut answers = Vec::new();
        for command in String::from_utf8_lossy(&line).trim_end().split(';') {
            let (header, value) = command.split_once(' ').unwrap_or((command, ""));
            let header = short_form(header);
            if let Some(answer) = self.answer(&header) {
                answers.push(answer);
            } else if let Err(error) = self.obey(&header, value) {
                self.errors.push_back(error);
            }
        }
        if !answers.is_empty() {
            self.replies.extend(answers.join(";").bytes());
            self.replies.extend(b"\r\n");
        }
    }

    fn is_on(&self, headers: &[&str]) -> bool {
        headers.iter().any(|header| setting(&self.settings, header) == "1")
    }

    fn refresh(&mut self) {
        let is_held = self.is_on(&["HOLD", "SAMP:HOLD", "NUM:HOLD"]);
        let keeps_highest = self.is_on(&["MEAS:MHOL", "CONF:MHOL"]) && self.shown_w > self.display.shown_w;
        if self.shown_w.is_none() || !(is_held || keeps_highest) {
            self.shown_w = self.display.shown_w;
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
        if self.display.advance(now_s, power_w) {
            self.refresh();
        }
        // About a byte a millisecond, as at 9600 baud.
        let count = self.replies.len().min(1 + self.baud as usize / 10_000);
        out.extend(self.replies.drain(..count));
    }

    fn is_at_rest(&self) -> bool {
        self.settings == owners_settings(self.firmware)
    }
}
