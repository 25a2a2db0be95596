//! What to say to each model, and how to read its replies.

use crate::ConfigError;
use picojoule_types::{MeterConfig, ScpiConfig};

/// The inputs of a Yokogawa that has several.
pub const ELEMENTS: [&str; 3] = ["element1", "element2", "element3"];
const USUAL_TERMINATOR: &str = "\n";
const STANDARD_ERROR_QUERY: &str = ":SYST:ERR?";
const YOKOGAWA_ERROR_QUERY: &str = ":STAT:ERR?";

/// A setting that the readings depend on. It is read first, read back, and put back at the end.
pub struct Setting {
    /// Its names. The first one that the meter answers to is used.
    pub headers: Vec<String>,
    pub value: String,
    /// Otherwise a meter that does not answer to it is taken not to have it.
    pub is_required: bool,
}

fn required(headers: &[&str], value: &str) -> Setting {
    Setting { headers: headers.iter().map(ToString::to_string).collect(), value: value.into(), is_required: true }
}

fn off_if_present(headers: &[&str]) -> Setting {
    Setting { is_required: false, ..required(headers, "OFF") }
}

/// Where the power is in a reply.
pub enum Layout {
    /// Volts, amps and watts for each element. The volts and amps vouch for the watts.
    Triples {
        /// Whatever else its owner enabled follows them.
        may_have_more: bool,
    },
    /// As a rig file says.
    Described {
        fields: Option<usize>,
        /// From 0.
        power_at: usize,
        watts_per_unit: f64,
        /// What the meter says when it has no value.
        invalid: Vec<String>,
    },
}

pub struct Dialect {
    /// The answer to `*IDN?` must hold one of these.
    models: Vec<String>,
    pub query: String,
    pub terminator: String,
    /// Empty if the meter has no error queue.
    pub error_query: String,
    /// The names of the setting that holds the display.
    pub hold_headers: &'static [&'static str],
    pub settings: Vec<Setting>,
    pub setup: Vec<String>,
    pub teardown: Vec<String>,
    pub layout: Layout,
    /// The indices in [`ELEMENTS`] that the meter has.
    pub elements: &'static [usize],
    /// Its reply is made of numbered items, which are set once the model is known.
    has_numbered_items: bool,
}

impl Dialect {
    fn named(models: &[&str], query: &str, settings: Vec<Setting>) -> Self {
        Self {
            models: models.iter().map(ToString::to_string).collect(),
            query: query.into(),
            terminator: USUAL_TERMINATOR.into(),
            error_query: YOKOGAWA_ERROR_QUERY.into(),
            hold_headers: &[],
            settings,
            setup: Vec::new(),
            teardown: Vec::new(),
            layout: Layout::Triples { may_have_more: false },
            elements: &[0],
            has_numbered_items: false,
        }
    }

    pub fn is_spoken_by(&self, identity: &str) -> bool {
        self.models.iter().any(|model| identity.to_lowercase().contains(&model.to_lowercase()))
    }

    /// Asks for the volts, amps and watts of each element that this model has.
    pub fn fit_to_model(&mut self, identity: &str) {
        if !self.has_numbered_items {
            return;
        }
        self.elements = match identity.split(',').nth(1).map(str::trim) {
            // Its two elements are numbered 1 and 3.
            Some(model) if model.starts_with("WT332") => &[0, 2],
            Some(model) if model.starts_with("WT333") => &[0, 1, 2],
            _ => &[0],
        };
        let mut items = Vec::new();
        for element in self.elements {
            let suffix = if self.elements.len() > 1 { format!(",{}", element + 1) } else { String::new() };
            items.extend(["U", "I", "P"].map(|quantity| format!("{quantity}{suffix}")));
        }
        self.settings.push(required(&[":NUMERIC:NORMAL:NUMBER"], &items.len().to_string()));
        for (number, item) in (1..).zip(&items) {
            self.settings.push(required(&[&format!(":NUMERIC:NORMAL:ITEM{number}")], item));
        }
    }

    pub fn command(&self, text: &str) -> Vec<u8> {
        format!("{text}{}", self.terminator).into_bytes()
    }
}

pub fn wt210() -> Dialect {
    let hold_headers = &[":SAMP:HOLD"];
    let settings = vec![
        required(&[":COMM:HEAD"], "OFF"),
        required(&[":MEAS:ITEM:V"], "ON"),
        required(&[":MEAS:ITEM:A"], "ON"),
        required(&[":MEAS:ITEM:W"], "ON"),
        required(&[":SAMP:RATE"], "0.1"),
        required(&[":CONF:AVER:STAT"], "OFF"),
        off_if_present(hold_headers),
        // With this on, it gives the highest power so far.
        off_if_present(&[":CONF:MHOL"]),
    ];
    // It gives only its model code.
    let named = Dialect::named(&["760401"], ":MEAS:VAL?", settings);
    Dialect { hold_headers, layout: Layout::Triples { may_have_more: true }, ..named }
}

/// The WT310, WT310HC, WT332 and WT333, and their successors with an E.
pub fn wt300() -> Dialect {
    // Its own names come first, then the WT210's, which it also takes.
    let hold_headers = &[":HOLD", ":SAMP:HOLD"];
    let settings = vec![
        required(&[":COMM:HEAD"], "OFF"),
        required(&[":NUM:FORM"], "ASCII"),
        required(&[":RATE", ":SAMP:RATE"], "0.1"),
        required(&[":MEAS:AVER:STATE"], "OFF"),
        off_if_present(hold_headers),
        off_if_present(&[":NUM:HOLD"]),
        off_if_present(&[":MEAS:MHOL"]),
    ];
    let named = Dialect::named(&["WT310", "WT332", "WT333"], ":NUM:NORM:VAL?", settings);
    Dialect { hold_headers, has_numbered_items: true, ..named }
}

/// Those of [`wt300`] that have several elements.
pub fn wt330() -> Dialect {
    Dialect { models: vec!["WT332".into(), "WT333".into()], ..wt300() }
}

pub fn gpm_8213() -> Dialect {
    let hold_headers = &[":HOLD"];
    let settings = vec![off_if_present(hold_headers), off_if_present(&[":MEAS:MHOL"])];
    let named = Dialect::named(&["GPM-8213"], ":NUMERIC:NORMAL:VALUE?", settings);
    Dialect { terminator: "\r\n".into(), hold_headers, has_numbered_items: true, ..named }
}

pub fn hmc8015() -> Dialect {
    let settings = vec![required(&["CHAN1:MEAS:FUNC"], "URMS,IRMS,P"), required(&["CHAN1:MEAS:FORM"], "ASC")];
    let named = Dialect::named(&["HMC8015"], "CHAN1:MEAS:DATA?", settings);
    // The teardown frees the front panel.
    Dialect { error_query: STANDARD_ERROR_QUERY.into(), teardown: vec!["SYST:LOC".into()], ..named }
}

pub fn from_rig_file(config: &MeterConfig) -> Result<Dialect, ConfigError> {
    let table = config.scpi.clone().ok_or(ConfigError::MissingScpiTable)?;
    Ok(Dialect {
        terminator: table.terminator.unwrap_or(USUAL_TERMINATOR.into()),
        error_query: table.error_query.unwrap_or(STANDARD_ERROR_QUERY.into()),
        setup: table.setup,
        teardown: table.teardown,
        layout: Layout::Described {
            fields: table.fields,
            power_at: table.power_field.unwrap_or(1) - 1,
            watts_per_unit: table.watts_per_unit.unwrap_or(1.0),
            invalid: table.invalid,
        },
        ..Dialect::named(&[&table.identity], &table.query, Vec::new())
    })
}

/// Refuses a `[meter.scpi]` table that makes no sense.
pub fn check(table: &ScpiConfig) -> Result<(), ConfigError> {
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
