//! Each job's result as text and as JSON.

mod cap;
mod catalogue;
mod comparison;
mod experiment;
mod instrument;
mod kernel;
mod model;
mod plan;
mod power;
mod prediction;
mod roofline;
mod table;
mod tune;
mod validation;

pub use cap::{advice, cap_scores};
pub use catalogue::{audit, coverage, list, manifest};
pub use comparison::comparison;
pub use experiment::experiment;
pub use instrument::{instrumented, profile};
pub use kernel::{analysis, complaints, launch};
pub use model::{evaluation, model, powers, proposals};
pub use plan::dry_run;
pub use power::{agreement, measurement, monitor, totals};
pub use prediction::prediction;
pub use roofline::roofline;
pub use table::{clocks, report, table};
pub use tune::{tuning, tuning_scores};
pub use validation::validation;

use crate::remedy::{Exit, diagnose};
use picojoule_lab::{Error, doctor};
use picojoule_types::{Origin, figure};
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};

pub struct Output {
    lines: Vec<String>,
    json: serde_json::Result<serde_json::Value>,
    pub exit: Exit,
    /// What went wrong after there was already a result to give.
    pub fault: Option<Error>,
}

impl Output {
    fn new(lines: Vec<String>, json: impl Serialize) -> Self {
        Self { lines, json: serde_json::to_value(json), exit: Exit::Done, fault: None }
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
fn columns<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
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

pub fn text(text: String) -> Output {
    Output::new(vec![text.clone()], json!({ "text": text }))
}

pub fn banner(origin: Origin) -> &'static str {
    match origin {
        Origin::Hardware => "Measured on hardware",
        Origin::Imported => "Imported, not measured here",
        Origin::Simulated => "SIMULATED, not measured",
    }
}

pub fn doctor(checks: &[doctor::Check]) -> Output {
    let (mut lines, mut documents, mut exit) = (Vec::new(), Vec::new(), Exit::Done);
    for check in checks {
        let (status, detail, remedy) = match &check.outcome {
            doctor::Outcome::Good(detail) => ("ok", detail.clone(), None),
            doctor::Outcome::Doubtful(error) => ("warning", error.to_string(), Some(diagnose(error).1)),
            doctor::Outcome::Faulty(error) => {
                let (earned, remedy) = diagnose(error);
                exit = if exit == Exit::System { exit } else { earned };
                ("fault", error.to_string(), Some(remedy))
            }
        };
        lines.push(format!("{status:8} {:16} {detail}", check.name));
        lines.extend(remedy.iter().map(|remedy| format!("{:25} remedy: {remedy}", "")));
        documents.push(json!({ "name": check.name, "status": status, "detail": detail, "remedy": remedy }));
    }
    lines.push(if exit == Exit::Done { "\nReady to sweep." } else { "\nNot ready to sweep." }.into());
    Output { exit, ..Output::new(lines, json!({ "ready": exit == Exit::Done, "checks": documents })) }
}
