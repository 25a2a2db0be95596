//! Who checked which card with what, and when: the head of a record that a lab can file.

use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;

/// What is not known is `None`, and gets a blank on the page to be filled in by hand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// When the card was measured, or the logs were compared. RFC 3339, UTC.
    pub date: String,
    /// Who did it.
    pub operator: Option<String>,
    /// The machine that the card is in.
    pub host: Option<String>,
    /// The card's model.
    pub card: Option<String>,
    /// The number that is printed on it.
    pub card_serial: Option<String>,
    /// The NVIDIA driver's version.
    pub driver: Option<String>,
    /// What NVML was held against.
    pub meters: Vec<MeterRecord>,
    /// The release that judged it.
    pub picojoule_version: String,
}

/// One meter in a record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MeterRecord {
    /// Its kind and port with what it says of itself, or its log.
    pub name: String,
    /// As its owner states it.
    pub serial: Option<String>,
    /// The day until which its own calibration holds, as `2027-06-30`.
    pub calibration_due: Option<String>,
}

impl Record {
    /// The meters whose own calibration had run out on the day.
    pub fn overdue(&self) -> impl Iterator<Item = (&str, &str)> {
        let day = self.date.get(..10).unwrap_or_default();
        let dues =
            self.meters.iter().filter_map(|meter| Some((meter.name.as_str(), meter.calibration_due.as_deref()?)));
        dues.filter(move |(_, due)| *due < day)
    }
}

/// Accepts a day only as `2027-06-30`, which reads the same in every country and sorts as text.
pub fn parse_day(text: &str) -> Result<String, String> {
    match humantime::parse_rfc3339(&format!("{text}T00:00:00Z")) {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err(format!("`{text}` is not a day; write the year, the month and the day, as in 2027-06-30")),
    }
}

/// A day in a rig file, in quotes or as TOML's own date, which comes as a table of one text.
pub(crate) fn deserialize_day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write the day as 2027-06-30")]
    enum Written {
        Text(String),
        Date(BTreeMap<String, String>),
    }
    let text = match Written::deserialize(deserializer)? {
        Written::Text(text) => text,
        Written::Date(date) => date.into_values().collect(),
    };
    parse_day(&text).map(Some).map_err(serde::de::Error::custom)
}
