//! A record of every configuration's result: a Kernel Tuner cache file, or a table.

use super::{ModelScores, Objective, Order, Search, Trial, Tuning, as_numbers, run_search, score_models};
use crate::LearnError;
use picojoule_tabular::{SheetError, UserSheet, decode, read_bytes, units};
use picojoule_types::{Warning, Warnings};
use serde::Serialize;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};
use std::{collections::BTreeSet, io::Read};

const LARGEST_BYTES: u64 = 1 << 30;
const TIME_COLUMNS: [&str; 6] = ["time_ms", "time_s", "time_us", "time_ns", "time", "duration"];
const ENERGY_KEYS: [&str; 5] = ["energy_j", "energy_mj", "energy", "nvml_energy", "ps_energy"];
/// In fewer rows, a parameter may well differ in most.
const LEAST_ROWS_TO_JUDGE: usize = 20;

#[derive(Debug, Serialize)]
pub struct Scores {
    #[serde(flatten)]
    pub models: ModelScores,
    pub parameters: Vec<String>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

#[derive(Clone, Debug)]
pub struct Replay {
    pub path: PathBuf,
    /// A table's columns that are neither parameters nor the results.
    pub ignored: Vec<String>,
}

/// Python writes numbers that JSON lacks.
fn without_infinities(text: &str) -> String {
    let mend = |(at, part): (usize, &str)| match at % 2 {
        0 => ["-Infinity", "Infinity", "NaN"].iter().fold(part.to_owned(), |part, word| part.replace(word, "null")),
        _ => part.to_owned(),
    };
    text.replace("\\\\", "\\u005C").replace("\\\"", "\\u0022").split_inclusive('"').enumerate().map(mend).collect()
}

fn from_cache(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Trial>, String> {
    let text = without_infinities(text);
    // A tuner that was stopped leaves its file open, perhaps within the line of its last entry.
    let closed = |text: &str| serde_json::from_str(&format!("{}}}}}", text.trim_end().trim_end_matches(','))).ok();
    let mut shortened = || {
        let found = closed(text.trim_end().rsplit_once('\n')?.0)?;
        warnings.push("The last entry is cut short, and left out.".into());
        Some(found)
    };
    let all: Value = serde_json::from_str(&text)
        .or_else(|error| closed(&text).or_else(&mut shortened).ok_or(format!("it is damaged: {error}")))?;
    let no_cache = "it is JSON, but has no `cache` and `tune_params_keys` as Kernel Tuner writes them";
    let (names, cache) = all["tune_params_keys"].as_array().zip(all["cache"].as_object()).ok_or(no_cache)?;
    let trial = |(key, entry): (&String, &Value)| {
        let parameter = |name: &Value| Some((name.as_str()?.to_owned(), entry.get(name.as_str()?)?.clone()));
        // Old versions mark a failure with a huge time.
        let time_ms = entry["time"].as_f64().filter(|time_ms| *time_ms < 1e19);
        Ok(Trial {
            parameters: names
                .iter()
                .map(parameter)
                .collect::<Option<_>>()
                .ok_or(format!("its entry `{key}` lacks a parameter"))?,
            time_ms,
            energy_j: ENERGY_KEYS.iter().find_map(|name| entry[name].as_f64()),
            failure: time_ms.is_none().then(|| entry["time"].as_str().unwrap_or("it failed").into()),
        })
    };
    cache.iter().map(trial).collect()
}

/// Fractions that seldom repeat were measured, and would give away the results of untried rows.
fn is_measured(table: &UserSheet, column: usize) -> bool {
    let is_fraction = |cell: &&str| table.sheet.quantity(cell).is_some_and(|(value, _)| value.fract() != 0.0);
    let (fractions, rows) = (table.texts(column).filter(is_fraction).collect::<BTreeSet<_>>(), table.sheet.rows.len());
    rows >= LEAST_ROWS_TO_JUDGE && 3 * fractions.len() > rows
}

fn from_table(path: &Path, ignored: &[String], warnings: &mut Vec<String>) -> Result<Vec<Trial>, SheetError> {
    let table = UserSheet::read(path)?;
    let (sheet, ignored) =
        (&table.sheet, ignored.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()?);
    let [time, energy] =
        [&TIME_COLUMNS[..], &ENERGY_KEYS].map(|names| names.iter().find_map(|name| sheet.column(name)));
    let time = time.ok_or_else(|| table.lacks("`time_ms`"))?;
    let (name, is_bare) = (&sheet.names[time], table.texts(time).any(|it| matches!(sheet.quantity(it), Some((_, "")))));
    warnings.extend(
        (is_bare && units::TIME.in_name(name).is_none())
            .then(|| format!("`{name}` has no unit, and is taken to be in milliseconds.")),
    );
    let is_other =
        |at: &usize| *at != time && Some(*at) != energy && !ignored.contains(at) && !sheet.names[*at].is_empty();
    let (measured, columns): (Vec<usize>, Vec<usize>) =
        (0..sheet.names.len()).filter(is_other).partition(|&at| is_measured(&table, at));
    warnings
        .extend(measured.iter().map(|&at| format!("`{}` looks like a result, and is no parameter.", sheet.names[at])));
    let trial = |(row, (_, cells)): (usize, &(u64, Vec<String>))| {
        let value = |at: usize| match sheet.quantity(&cells[at]) {
            Some((value, "")) if value.fract() == 0.0 && value.abs() < 1e15 => Value::from(value as i64),
            Some((value, "")) => value.into(),
            _ => cells[at].as_str().into(),
        };
        let time_ms = table.amount(time, row, &units::TIME, 1e-3)?.filter(|time_ms| *time_ms > 0.0);
        Ok(Trial {
            parameters: columns.iter().map(|&at| (sheet.names[at].clone(), value(at))).collect::<Map<_, _>>(),
            time_ms,
            energy_j: energy.map(|at| table.amount(at, row, &units::ENERGY, 1.0)).transpose()?.flatten(),
            failure: time_ms.is_none().then(|| format!("its time is `{}`", cells[time])),
        })
    };
    if columns.is_empty() {
        Err(table.lacks("of parameters"))
    } else {
        sheet.rows.iter().enumerate().map(trial).collect()
    }
}

impl Replay {
    fn read(&self, objective: Objective, warnings: &mut Vec<String>) -> Result<Vec<Trial>, SheetError> {
        let fault = |problem: String| SheetError { path: self.path.clone(), problem };
        let mut bytes = read_bytes(&self.path, LARGEST_BYTES).map_err(|error| fault(error.to_string()))?;
        if bytes.starts_with(&[0x1F, 0x8B]) {
            let packed = std::mem::take(&mut bytes);
            let unpacked =
                flate2::read::MultiGzDecoder::new(&packed[..]).take(LARGEST_BYTES + 1).read_to_end(&mut bytes);
            if unpacked.map_err(|error| fault(format!("it is damaged: {error}")))? as u64 > LARGEST_BYTES {
                return Err(fault("unpacked, it is larger than the limit of 1 GiB".into()));
            }
        }
        let trials = match decode(&bytes) {
            text if text.trim_start().starts_with('{') => from_cache(&text, warnings).map_err(fault)?,
            _ => from_table(&self.path, &self.ignored, warnings)?,
        };
        let lacks = if objective == Objective::Time { "a time" } else { "a time and an energy" };
        let has_costs = trials.iter().any(|trial| objective.cost(trial).is_some());
        if has_costs { Ok(trials) } else { Err(fault(format!("none of its configurations has {lacks}"))) }
    }
}

fn numbers(trials: &[Trial]) -> Vec<Vec<f64>> {
    as_numbers(&trials.iter().map(|trial| trial.parameters.clone()).collect::<Vec<_>>())
}

/// The search is given every configuration's parameters, and only the results that it asks for.
pub fn replay(record: &Replay, order: Order) -> Result<Tuning, LearnError> {
    let mut warnings = Vec::new();
    let trials = record.read(order.objective, &mut warnings)?;
    let search = Search::new(numbers(&trials), order.seed);
    let (tuning, _) = run_search::<std::convert::Infallible>(search, None, order, |at, _| Ok(trials[at].clone()));
    Ok(Tuning { warnings: warnings.into_iter().map(Warning::uncoded).collect(), ..tuning })
}

pub fn evaluate(record: &Replay, order: Order) -> Result<Scores, LearnError> {
    let mut warnings = Vec::new();
    let trials = record.read(order.objective, &mut warnings)?;
    let costs: Vec<Option<f64>> = trials.iter().map(|trial| order.objective.cost(trial)).collect();
    let models = score_models(&numbers(&trials), &costs, order.seed)
        .map_err(|error| LearnError::in_files(std::slice::from_ref(&record.path), error))?;
    Ok(Scores {
        models,
        parameters: trials.iter().take(1).flat_map(|it| it.parameters.keys().cloned()).collect(),
        warnings: warnings.into_iter().map(Warning::uncoded).collect(),
    })
}
