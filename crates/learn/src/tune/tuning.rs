//! A search from its first trial to its last, and what it found.

use super::Search;
use picojoule_types::{Origin, Warnings};
use serde::Serialize;
use serde_json::{Map, Value};

/// What a search makes least.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Of one launch.
    Time,
    /// Of one launch.
    Energy,
    /// Energy times time.
    Product,
}

/// What to search for, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// What counts as best.
    pub objective: Objective,
    /// The most that may be run.
    pub trials: usize,
    /// The same seed and results give the same search.
    pub seed: u64,
}

/// One configuration, and how it did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trial {
    /// Their values, by name.
    pub parameters: Map<String, Value>,
    /// Of one launch, if it ran.
    pub time_ms: Option<f64>,
    /// Of one launch, if that was measured.
    pub energy_j: Option<f64>,
    /// Why it did not run, or gave wrong results.
    pub failure: Option<String>,
}

/// What a search found.
#[derive(Debug, Serialize)]
pub struct Tuning {
    /// What `best` is best at.
    pub objective: Objective,
    /// Of the measurements. A record's is not known.
    pub origin: Option<Origin>,
    /// The card that they were made on.
    pub gpu: Option<picojoule_types::GpuLabel>,
    /// `None` if every trial failed.
    pub best: Option<Trial>,
    /// The configuration that the search was told to start with.
    pub default: Option<Trial>,
    /// How many were run.
    pub trials: usize,
    /// How many there were to choose from.
    pub configurations: usize,
    /// Every trial, in order.
    pub history: Vec<Trial>,
    /// What was assumed or left out.
    #[serde(flatten)]
    pub warnings: Warnings,
}

impl Objective {
    /// `None` for a trial that failed, or lacks the figure.
    pub fn cost(self, trial: &Trial) -> Option<f64> {
        let cost = match self {
            Self::Time => trial.time_ms?,
            Self::Energy => trial.energy_j?,
            Self::Product => trial.time_ms? * trial.energy_j?,
        };
        Some(cost).filter(|cost| trial.failure.is_none() && cost.is_normal() && *cost > 0.0)
    }
}

/// Each parameter as a number: its own, or its place among the texts of its column.
pub fn as_numbers(configurations: &[Map<String, Value>]) -> Vec<Vec<f64>> {
    let mut texts: Vec<&Value> = Vec::new();
    let mut number = |value| match Value::as_f64(value).or(Value::as_bool(value).map(f64::from)) {
        Some(number) => number,
        None => {
            let place = texts.iter().position(|text| *text == value).unwrap_or(texts.len());
            if place == texts.len() {
                texts.push(value);
            }
            // Not above zero, so that it is not taken for a size.
            -(place as f64)
        }
    };
    configurations.iter().map(|all| all.values().map(&mut number).collect()).collect()
}

/// Starts with `first`, if that is given. `run` gets a configuration and the number of trials before it.
/// An error from it ends the search, which keeps what it has.
pub fn run_search<E>(
    mut search: Search,
    first: Option<usize>,
    order: Order,
    mut run: impl FnMut(usize, usize) -> Result<Trial, E>,
) -> (Tuning, Option<E>) {
    let configurations = search.untried();
    let mut history = Vec::new();
    let mut stopped = None;
    while history.len() < order.trials && stopped.is_none() {
        let Some(at) = first.filter(|_| history.is_empty()).or_else(|| search.propose()) else { break };
        match run(at, history.len()) {
            Ok(trial) => {
                search.observe(at, order.objective.cost(&trial));
                history.push(trial);
            }
            Err(error) => stopped = Some(error),
        }
    }
    let costs = history.iter().filter_map(|trial| Some((order.objective.cost(trial)?, trial)));
    let tuning = Tuning {
        objective: order.objective,
        origin: None,
        gpu: None,
        best: costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| trial.clone()),
        default: first.and(history.first().cloned()),
        trials: history.len(),
        configurations,
        history,
        warnings: Warnings::default(),
    };
    (tuning, stopped)
}
