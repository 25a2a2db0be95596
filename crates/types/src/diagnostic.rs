//! Errors and warnings, each with a code that scripts can match on while its wording changes.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// The code of a warning that was stored before warnings had codes.
const UNCODED: &str = "uncoded";

/// An error or a warning with a code, such as `rig-busy`.
///
/// An enum gets this by deriving `thiserror::Error` and `strum::AsRefStr`, in kebab case.
pub trait Diagnostic: std::error::Error {
    /// What kind of trouble this is. It stays the same from release to release.
    fn code(&self) -> &str;
}

impl<T: std::error::Error + AsRef<str>> Diagnostic for T {
    fn code(&self) -> &str {
        self.as_ref()
    }
}

/// A warning as a result holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// See [`Diagnostic::code`].
    pub code: String,
    /// What the user reads.
    pub text: String,
}

impl<T: Diagnostic> From<T> for Warning {
    fn from(diagnostic: T) -> Self {
        Self { code: diagnostic.code().to_owned(), text: diagnostic.to_string() }
    }
}

impl Warning {
    /// The same warning, said of `subject`.
    pub fn about(&self, subject: impl fmt::Display) -> Self {
        Self { code: self.code.clone(), text: format!("{subject}: {}", self.text) }
    }
}

/// Stores an optional warning as its text alone.
pub fn serialize_text<S: serde::Serializer>(warning: &Option<Warning>, serializer: S) -> Result<S::Ok, S::Error> {
    warning.as_deref().serialize(serializer)
}

impl Deref for Warning {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// A result's warnings. Under `#[serde(flatten)]` they are two lists of one length, `warnings` and `warning_codes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredWarnings", into = "StoredWarnings")]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    /// Adds a warning, unless the very same one is there.
    pub fn add(&mut self, warning: impl Into<Warning>) {
        let warning = warning.into();
        if self.0.iter().all(|known| known.text != warning.text) {
            self.0.push(warning);
        }
    }

    /// Adds each of a list, or an optional one.
    pub fn add_all(&mut self, warnings: impl IntoIterator<Item = impl Into<Warning>>) {
        for warning in warnings {
            self.add(warning);
        }
    }

    /// Whether any has this code.
    pub fn has(&self, code: &str) -> bool {
        self.0.iter().any(|warning| warning.code == code)
    }
}

impl Deref for Warnings {
    type Target = Vec<Warning>;

    fn deref(&self) -> &Vec<Warning> {
        &self.0
    }
}

impl DerefMut for Warnings {
    fn deref_mut(&mut self) -> &mut Vec<Warning> {
        &mut self.0
    }
}

impl<W: Into<Warning>> FromIterator<W> for Warnings {
    fn from_iter<I: IntoIterator<Item = W>>(warnings: I) -> Self {
        let mut all = Self::default();
        all.add_all(warnings);
        all
    }
}

impl IntoIterator for Warnings {
    type Item = Warning;
    type IntoIter = std::vec::IntoIter<Warning>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredWarnings {
    warnings: Vec<String>,
    #[serde(default)]
    warning_codes: Vec<String>,
}

impl From<StoredWarnings> for Warnings {
    fn from(stored: StoredWarnings) -> Self {
        let codes = stored.warning_codes.into_iter().chain(std::iter::repeat(UNCODED.to_owned()));
        Self(stored.warnings.into_iter().zip(codes).map(|(text, code)| Warning { code, text }).collect())
    }
}

impl From<Warnings> for StoredWarnings {
    fn from(all: Warnings) -> Self {
        let (warnings, warning_codes) = all.0.into_iter().map(|warning| (warning.text, warning.code)).unzip();
        Self { warnings, warning_codes }
    }
}
