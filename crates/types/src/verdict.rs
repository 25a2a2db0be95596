//! Whether a table is fit for use.

use serde::{Deserialize, Serialize};

/// What a technician is to do with a table, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableVerdict {
    /// What to do.
    pub advice: Advice,
    /// That and its reason, in a sentence or two.
    pub text: String,
    /// The rows that are in doubt or have no cost, by cause.
    pub except: Vec<Exception>,
}

/// What to do with a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Advice {
    /// Every row that the card can run is sound.
    Use,
    /// All are but those that the verdict lists.
    UseExcept,
    /// The sweep was spoiled.
    Repeat,
}

/// Rows that are not to be relied on for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    /// A flag, `not-measured` or `rejected`.
    pub cause: String,
    /// What would mend them, in a sentence.
    pub remedy: String,
    /// Their ids.
    pub rows: Vec<String>,
}
