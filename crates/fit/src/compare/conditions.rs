//! What sets two sweeps apart, before any figure is judged.

use picojoule_types::{Difference, Table, TableSource};
use std::collections::BTreeSet;

/// Smaller differences are the weather.
const NOTABLE_C: f64 = 3.0;
const UNKNOWN: &str = "unknown";

/// The differences so far.
#[derive(Default)]
pub struct Differences(pub Vec<Difference>);

impl Differences {
    /// Adds it unless both are the same.
    pub fn note(&mut self, what: &'static str, [a, b]: [Option<String>; 2]) {
        if a != b {
            self.0.push(Difference { what, a: a.unwrap_or(UNKNOWN.into()), b: b.unwrap_or(UNKNOWN.into()) });
        }
    }
}

/// What its runs say, each answer once.
fn of_runs(table: &Table, pick: impl Fn(&TableSource) -> Option<String>) -> Option<String> {
    let answers: BTreeSet<String> = table.sources.iter().filter_map(pick).collect();
    if answers.is_empty() { None } else { Some(Vec::from_iter(answers).join(", ")) }
}

fn clock(table: &Table) -> Option<String> {
    let locked = if table.locked_clock_mhz.is_some() { ", locked" } else { "" };
    Some(format!("{} MHz{locked}", table.clock_mhz?))
}

fn sensor(table: &Table) -> Option<String> {
    let calibrated = table.calibration_gain.map(|gain| format!(", calibrated by {gain:.3}"));
    Some(format!("{}{}", table.sensor, calibrated.unwrap_or_default()))
}

/// The first row whose loop became other machine code, and how many more did.
fn machine_code(a: &Table, b: &Table) -> [Option<String>; 2] {
    let pairs = a.rows.iter().filter_map(|row| Some((&row.id, row.sass.as_ref()?, b.row(&row.id)?.sass.as_ref()?)));
    let changed: Vec<_> = pairs.filter(|(_, a_sass, b_sass)| a_sass != b_sass).collect();
    let Some((id, a_sass, b_sass)) = changed.first() else { return [None, None] };
    let more = if changed.len() > 1 { format!(", and {} more rows differ", changed.len() - 1) } else { String::new() };
    [Some(format!("{id} is {a_sass}")), Some(format!("{b_sass}{more}"))]
}

pub fn differences(a: &Table, b: &Table) -> Vec<Difference> {
    let both = [a, b];
    let runs = |pick: fn(&TableSource) -> Option<String>| both.map(|table| of_runs(table, pick));
    let mut found = Differences::default();
    found.note("date", runs(|run| Some(run.started.clone())));
    found.note("model", both.map(|table| Some(table.gpu.clone())));
    found.note("card", runs(|run| Some(run.gpu_uuid.clone())));
    found.note("driver", runs(|run| run.driver.clone()));
    found.note("ptxas", runs(|run| run.tools.get("ptxas").cloned()));
    found.note("machine code", machine_code(a, b));
    found.note("power limit", both.map(|table| Some(format!("{:.0} W", table.power_limit_w?))));
    found.note("clock", both.map(clock));
    found.note("sensor", both.map(sensor));
    found.note("rig", runs(|run| Some(run.rig.clone())));
    found.note(
        "cards swept beside it",
        both.map(|it| Some(it.sources.iter().map(|run| run.cards_beside).max().unwrap_or(0).to_string())),
    );
    if a.temperature_c.zip(b.temperature_c).is_some_and(|(a_c, b_c)| (a_c - b_c).abs() >= NOTABLE_C) {
        found.note("temperature", both.map(|table| Some(format!("{} °C", table.temperature_c?))));
    }
    found.0
}
