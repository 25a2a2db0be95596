//! Gives a meter the settings that its readings depend on, checks that it took them, and notes how to undo them.

use super::dialect::{Dialect, Setting};
use super::session::Session;
use crate::MeterError;
use std::io;

/// A read-back may be garbled on the line.
const ATTEMPTS: usize = 2;
/// SCPI's short forms have at least this many letters. A shorter word, such as `P`, is a name of its own.
const SHORTEST_ABBREVIATION: usize = 3;

#[derive(Default)]
pub struct Applied {
    /// The commands that put the meter back as it was, in the order in which to send them.
    pub undo: Vec<String>,
    /// Settings that were sent, and that the meter neither refused nor reads back.
    pub unconfirmed: Vec<String>,
}

/// If the meter refuses anything, what it has taken so far is undone.
pub fn apply(session: &mut Session, dialect: &Dialect) -> Result<Applied, MeterError> {
    let applied = Applied { undo: dialect.teardown.clone(), unconfirmed: Vec::new() };
    let error_query = answered_error_query(session, dialect)?;
    let mut setup = Setup { session, error_query, applied };
    if let Err(error) = setup.run(dialect) {
        for command in &setup.applied.undo {
            setup.session.send(command)?;
        }
        return Err(error);
    }
    Ok(setup.applied)
}

fn answered_error_query<'a>(session: &mut Session, dialect: &'a Dialect) -> io::Result<Option<&'a str>> {
    if dialect.error_query.is_empty() {
        return Ok(None);
    }
    let is_answered = session.ask(&dialect.error_query)?.is_some();
    session.clear()?;
    Ok(is_answered.then_some(&dialect.error_query))
}

struct Setup<'a, 'link> {
    session: &'a mut Session<'link>,
    error_query: Option<&'a str>,
    applied: Applied,
}

impl Setup<'_, '_> {
    fn run(&mut self, dialect: &Dialect) -> Result<(), MeterError> {
        for setting in &dialect.settings {
            self.set(setting)?;
        }
        for command in &dialect.setup {
            self.send_checked(command)?;
        }
        Ok(())
    }

    fn set(&mut self, setting: &Setting) -> Result<(), MeterError> {
        for header in &setting.headers {
            if let Some(before) = self.read(header)? {
                return self.change(header, &before, &setting.value);
            }
            // The question itself has left an error.
            self.session.clear()?;
        }
        if let Some(header) = setting.headers.first().filter(|_| setting.is_required) {
            let command = format!("{header} {}", setting.value);
            self.send_checked(&command)?;
            self.applied.unconfirmed.push(command);
        }
        Ok(())
    }

    fn change(&mut self, header: &str, before: &str, wanted: &str) -> Result<(), MeterError> {
        if means_the_same(before, wanted) {
            return Ok(());
        }
        self.applied.undo.insert(0, format!("{header} {before}"));
        let command = format!("{header} {wanted}");
        let mut answer = "it no longer answers".to_owned();
        for _ in 0..ATTEMPTS {
            self.session.send(&command)?;
            match self.read(header)? {
                Some(now) if means_the_same(&now, wanted) => return Ok(()),
                Some(now) => answer = format!("the setting still reads {now}"),
                None => {}
            }
        }
        if let Some(error) = self.oldest_error()? {
            answer = format!("{answer}, and it reports {error}");
        }
        Err(MeterError::Refused { command, answer })
    }

    /// For a command that cannot be read back, so that only the error queue tells.
    fn send_checked(&mut self, command: &str) -> Result<(), MeterError> {
        if command.contains('?') {
            // Its answer must not be taken for the error queue's.
            self.session.ask(command)?;
        } else {
            self.session.send(command)?;
        }
        match self.oldest_error()? {
            Some(error) => Err(MeterError::Refused { command: command.into(), answer: format!("it reports {error}") }),
            None => Ok(()),
        }
    }

    fn read(&mut self, header: &str) -> io::Result<Option<String>> {
        let answer = self.session.ask(&format!("{header}?"))?;
        Ok(answer.map(|answer| without_header(&answer).to_owned()))
    }

    fn oldest_error(&mut self) -> io::Result<Option<String>> {
        let Some(query) = self.error_query else { return Ok(None) };
        Ok(self.session.ask(query)?.filter(|answer| is_error(answer)))
    }
}

/// An answer may echo its header before the value.
pub fn without_header(answer: &str) -> &str {
    match answer.split_once(' ') {
        Some((header, value)) if header.starts_with(':') => value.trim(),
        _ => answer,
    }
}

/// Makers word the queue's entries differently, but the first number is 0 or missing when it is empty.
fn is_error(answer: &str) -> bool {
    let code = without_header(answer).split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty());
    code.is_some_and(|digits| digits.bytes().any(|digit| digit != b'0'))
}

/// Whether a meter's `answer` is its own way to write `wanted`.
pub fn means_the_same(answer: &str, wanted: &str) -> bool {
    let mut answer = words(answer);
    let wanted = words(wanted);
    // A meter with one element names it unasked.
    if answer.len() == wanted.len() + 1 && answer.last().is_some_and(|element| element == "1") {
        answer.pop();
    }
    answer.len() == wanted.len() && answer.iter().zip(&wanted).all(|(one, other)| is_same_word(one, other))
}

fn words(value: &str) -> Vec<String> {
    let plain = |word: &str| match word.trim_matches([' ', '"']).to_uppercase().as_str() {
        "ON" => "1".to_owned(),
        "OFF" => "0".to_owned(),
        other => other.to_owned(),
    };
    value.split(',').map(plain).collect()
}

fn is_same_word(one: &str, other: &str) -> bool {
    if let (Ok(one), Ok(other)) = (one.parse::<f64>(), other.parse::<f64>()) {
        return (one - other).abs() <= 1e-6 * other.abs();
    }
    let is_abbreviation = one.starts_with(other) || other.starts_with(one);
    one == other || (is_abbreviation && one.len().min(other.len()) >= SHORTEST_ABBREVIATION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_in_the_meters_own_spelling_and_no_other_passes() {
        for (answer, wanted) in [("0", "OFF"), ("100.0E-03", "0.1"), ("ASC", "ASCII"), ("U,1", "U"), ("S, P", "s,p")] {
            assert!(means_the_same(answer, wanted), "{answer}");
        }
        for (answer, wanted) in
            [("1", "OFF"), ("1.0", "0.1"), ("PHI,1", "P"), ("P,2", "P"), ("S,P,Q", "S,P"), ("", "P")]
        {
            assert!(!means_the_same(answer, wanted), "{answer}");
        }
    }

    #[test]
    fn an_empty_error_queue_is_known_in_any_wording() {
        for answer in ["0,\"No error\"", "+0,\"No error\"", "No error", ":STATUS:ERROR 0,\"NO ERROR\""] {
            assert!(!is_error(answer), "{answer}");
        }
        for answer in ["-113,\"Undefined header\"", "813,\"Invalid operation\"", "Error_113:Undefined header"] {
            assert!(is_error(answer), "{answer}");
        }
    }
}
