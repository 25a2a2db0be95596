//! What the shared pieces in `templates/pieces.html` show, apart from tables and charts.

use picojoule_types::{Origin, with_prefix};
use std::fmt::Display;

/// What must be read first: that a result is simulated, and then every warning.
pub struct Cautions {
    pub is_simulated: bool,
    pub warnings: Vec<String>,
}

impl Cautions {
    pub fn new(origin: Option<Origin>, warnings: &[impl Display]) -> Self {
        let warnings = warnings.iter().map(ToString::to_string).collect();
        Self { is_simulated: origin == Some(Origin::Simulated), warnings }
    }
}

/// Names and their values, in order.
#[derive(Default)]
pub struct Facts(pub Vec<(&'static str, String)>);

impl Facts {
    /// An empty value is left out.
    pub fn add(&mut self, name: &'static str, value: impl Display) {
        let value = value.to_string();
        if !value.is_empty() {
            self.0.push((name, value));
        }
    }
}

/// Code or a file, shown as it was written.
pub struct Listing<'a> {
    pub name: &'static str,
    pub text: &'a str,
}

/// The cell of a value that may be missing.
pub fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".into())
}

/// Such as `1.25 ms`, or a dash.
pub fn amount(value: Option<f64>, unit: &str) -> String {
    or_dash(value.map(|value| with_prefix(value, unit)))
}

/// The parts of a message, each with whether it stood in backticks. One that has no partner is kept.
pub fn code_spans(message: impl Display) -> Vec<(bool, String)> {
    let message = message.to_string();
    if message.matches('`').count() % 2 == 1 {
        return vec![(false, message)];
    }
    message.split('`').enumerate().map(|(at, part)| (at % 2 == 1, part.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_mark_code_only_in_pairs() {
        assert_eq!(
            code_spans("run `fit` again"),
            [(false, "run ".into()), (true, "fit".into()), (false, " again".into())]
        );
        assert_eq!(code_spans("`a`b` is odd"), [(false, "`a`b` is odd".into())]);
    }
}
