//! A meter as a rig file describes it. Which kinds exist, and what each can do, is up to `picojoule-meter`.

use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// One `[[meter]]` table of a rig file.
///
/// A reader that knows the meters gives its own `Kind`, so that a misspelt name is refused at its place in the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeterConfig<Kind = MeterKind> {
    /// Which model of meter it is.
    pub kind: Kind,
    /// A path, `usb:` and a serial number, a network address, or a program: whichever the kind takes.
    pub port: String,
    /// Where in the machine it is wired.
    pub point: MeasuringPoint,
    /// The inputs to add up, on a meter that has several.
    #[serde(default)]
    pub rails: Vec<String>,
    /// The inputs that are wired to something other than this card, each with the owner's words for what that is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_rails: BTreeMap<String, String>,
    /// The line's rate, if it is not the meter's usual one.
    pub baud: Option<u32>,
    /// The time between readings, for a source that does not fix it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_ms: Option<u32>,
    /// The meter's gain uncertainty, as its owner states it.
    pub uncertainty_percent: Option<f64>,
    /// The number on the meter, for the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// The day until which its own calibration holds, for the record.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::record::deserialize_day")]
    pub calibration_due: Option<String>,
    /// For the cables alone: the share of a change in board power that the slot is assumed to carry.
    pub slot_share: Option<f64>,
    /// For the wall: the board watts that are assumed to come of each further watt at the wall.
    pub supply_efficiency: Option<f64>,
    /// What to say to a meter that has no driver of its own.
    pub scpi: Option<ScpiConfig>,
}

impl MeterConfig {
    /// As the only rail, stands for every one.
    pub const ALL_RAILS: &str = "all";

    /// Whether the rail is among those that are added up.
    pub fn counts_rail(&self, name: &str) -> bool {
        self.rails.iter().any(|rail| rail == Self::ALL_RAILS || rail.eq_ignore_ascii_case(name))
    }

    /// What the rail feeds, if that is said to be something other than this card.
    pub fn other_rail(&self, name: &str) -> Option<&str> {
        self.other_rails.iter().find(|(rail, _)| rail.eq_ignore_ascii_case(name)).map(|(_, what)| what.as_str())
    }

    /// What this meter's samples are filed under.
    pub fn source(&self) -> Source {
        Source { name: format!("{}:{}", self.kind, self.port), point: self.point }
    }
}

impl<Kind: Into<MeterKind>> MeterConfig<Kind> {
    /// Turns a reader's own `Kind` into the name that it stands for.
    pub fn with_plain_kind(self) -> MeterConfig {
        MeterConfig {
            kind: self.kind.into(),
            port: self.port,
            point: self.point,
            rails: self.rails,
            other_rails: self.other_rails,
            baud: self.baud,
            interval_ms: self.interval_ms,
            uncertainty_percent: self.uncertainty_percent,
            serial: self.serial,
            calibration_due: self.calibration_due,
            slot_share: self.slot_share,
            supply_efficiency: self.supply_efficiency,
            scpi: self.scpi,
        }
    }
}

/// The name of a model of meter, such as `pmd-usb`. It is read in any case, and kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct MeterKind(String);

impl MeterKind {
    /// The name, in lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for MeterKind {
    fn from(name: &str) -> Self {
        Self(name.to_ascii_lowercase())
    }
}

impl From<String> for MeterKind {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for MeterKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Names a meter's samples. Unique within a rig, because ports are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// `KIND:PORT`.
    pub name: String,
    /// What the samples are the power of.
    pub point: MeasuringPoint,
}

/// The whole dialogue with a meter of kind `scpi`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScpiConfig {
    /// Text that the answer to `*IDN?` must hold.
    pub identity: String,
    /// The command that asks for a reading.
    pub query: String,
    /// How often it is sent.
    pub interval_ms: u32,
    /// What ends a command, if not a line feed.
    pub terminator: Option<String>,
    /// Commands that are sent before the first reading.
    #[serde(default)]
    pub setup: Vec<String>,
    /// Commands that are sent after the last.
    #[serde(default)]
    pub teardown: Vec<String>,
    /// How many values a reply has.
    pub fields: Option<usize>,
    /// Which of them is the power, from 1.
    pub power_field: Option<usize>,
    /// 0.001 for a meter that answers in milliwatts.
    pub watts_per_unit: Option<f64>,
    /// What the meter says when it has no value.
    #[serde(default)]
    pub invalid: Vec<String>,
    /// The command that reads its error queue, if not `:SYST:ERR?`. Empty for a meter that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_query: Option<String>,
}

/// What a meter's chosen rails feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MeasuringPoint {
    /// The power cables and the slot.
    Board,
    /// The power cables, without the slot.
    Cables,
    /// The PCIe slot, through a riser.
    Slot,
    /// The whole machine, through its power supply. Never added to the others.
    Wall,
}
