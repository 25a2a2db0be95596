//! A command's result, as text and as JSON.

use crate::remedy::{Diagnosis, Exit};
use picojoule_types::{GpuLabel, Origin, Warnings};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};

pub struct Output {
    lines: Vec<String>,
    json: serde_json::Result<Value>,
    pub exit: Exit,
    /// What went wrong after there was already a result to give. It decides the exit status.
    pub fault: Option<Diagnosis>,
}

impl Output {
    pub fn new(lines: Vec<String>, json: impl Serialize) -> Self {
        Self { lines, json: serde_json::to_value(json), exit: Exit::Done, fault: None }
    }

    pub fn text(text: String) -> Self {
        Self::new(vec![text.clone()], json!({ "text": text }))
    }

    /// For a result that has no warnings of its own.
    pub fn with_warnings(mut self, warnings: &Warnings) -> Self {
        self.lines.extend(warning_lines(warnings));
        if let (Ok(Value::Object(fields)), Ok(Value::Object(more))) = (&mut self.json, serde_json::to_value(warnings)) {
            fields.extend(more);
        }
        self
    }

    pub fn with_line(mut self, line: impl Into<String>) -> Self {
        self.lines.push(line.into());
        self
    }

    pub fn with_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        if let Ok(Value::Object(fields)) = &mut self.json {
            fields.insert(name.into(), value.into());
        }
        self
    }

    /// What the program ends with.
    pub fn status(&self) -> Exit {
        self.fault.as_ref().map_or(self.exit, |fault| fault.exit)
    }

    /// Its text and its document.
    pub fn into_parts(self) -> (Vec<String>, Value) {
        (self.lines, self.json.unwrap_or_default())
    }

    pub fn answer_is_no(self, is_no: bool) -> Self {
        if is_no { Self { exit: Exit::AnswerIsNo, ..self } } else { self }
    }

    pub fn stopped_by(self, error: Option<&picojoule_lab::Error>) -> Self {
        Self { fault: error.map(Diagnosis::of).or(self.fault), ..self }
    }

    /// Makes it a failure unless `is_usable`, so that no script takes an empty result for a good one.
    pub fn require(self, is_usable: bool, exit: Exit, cause: &str, remedy: &str) -> Self {
        if is_usable || self.fault.is_some() || self.exit != Exit::Done {
            return self;
        }
        let fault = Diagnosis { exit, cause: cause.into(), remedy: remedy.into(), code: "no-result".into() };
        Self { fault: Some(fault), ..self }
    }

    pub fn write(&self, out: &mut impl Write, as_json: bool) -> io::Result<()> {
        match &self.json {
            _ if !as_json => writeln!(out, "{}", self.lines.join("\n")),
            Ok(value) => writeln!(out, "{value:#}"),
            Err(error) => Err(io::Error::other(error.to_string())),
        }?;
        out.flush()
    }
}

/// Pads cells into columns. A heading that starts with `>` aligns its column to the right.
pub fn columns<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<[String; N]> =
        std::iter::once(headings.map(|text| text.trim_start_matches('>').into())).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let pad = |at: usize, cell: &String| {
        let width = widths[at];
        if headings[at].starts_with('>') { format!("{cell:>width$}") } else { format!("{cell:width$}") }
    };
    let line =
        |row: &[String; N]| row.iter().enumerate().map(|(at, cell)| pad(at, cell)).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

pub fn banner(origin: Origin) -> &'static str {
    match origin {
        Origin::Hardware => "Measured on hardware",
        Origin::Imported => "Imported, not measured here",
        Origin::Simulated => "SIMULATED, not measured",
    }
}

/// The same, with the card if one was read.
pub fn banner_on(origin: Origin, gpu: Option<&GpuLabel>) -> String {
    gpu.map_or(banner(origin).to_owned(), |gpu| format!("{}: {gpu}", banner(origin)))
}

pub fn warning_lines(warnings: &Warnings) -> impl Iterator<Item = String> {
    warnings.iter().map(|warning| format!("warning: {warning}"))
}
