//! What `validate` finds: each model's predictions beside measurements, and its errors.

use crate::{Origin, Warnings};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The [`Score::family`] of a score over every launch.
pub const ALL_FAMILIES: &str = "all";

/// One of picojoule's models, or a baseline that it is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Predictor {
    /// picojoule's model of time.
    Time,
    /// One time for every launch.
    ConstantTime,
    /// picojoule's energy, with its own time.
    Energy,
    /// picojoule's energy, with the measured time.
    EnergyGivenTime,
    /// Counts times costs that are a loop's energy less an empty loop's.
    Subtraction,
    /// Counts times costs that are a doubled loop's energy less the loop's own.
    Differential,
    /// A network that was trained on a sweep's loops.
    NeuralNetwork,
    /// One energy for every launch.
    ConstantEnergy,
    /// One power for every launch, times its measured time.
    MeanPower,
}

impl Predictor {
    /// Whether it predicts seconds, and not joules.
    pub fn is_of_time(self) -> bool {
        matches!(self, Self::Time | Self::ConstantTime)
    }

    /// As a table of scores calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Time | Self::Energy => "picojoule",
            Self::EnergyGivenTime => "picojoule, given the time",
            Self::Subtraction => "baseline subtraction",
            Self::Differential => "differential repeat",
            Self::NeuralNetwork => "neural network",
            Self::ConstantTime | Self::ConstantEnergy => "a constant",
            Self::MeanPower => "mean power x measured time",
        }
    }
}

/// One launch's measurements beside every prediction of them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ScoredLaunch {
    /// As its list gives it.
    pub name: String,
    /// The group that it is scored in.
    pub family: String,
    /// The name of its `.entry`.
    pub kernel: String,
    /// As measured.
    pub time_s: Option<f64>,
    /// As measured, for the whole board.
    pub energy_j: Option<f64>,
    /// Seconds or joules.
    pub predicted: BTreeMap<Predictor, f64>,
    /// The lower and the upper end, for the models that give them.
    #[serde(skip)]
    pub intervals: BTreeMap<Predictor, [f64; 2]>,
    /// See [`crate::prediction::Prediction::bottleneck`].
    pub bottleneck: String,
    /// See [`crate::prediction::Prediction::coverage`].
    pub coverage: Option<f64>,
    /// What was guessed about the launch, in words.
    pub assumptions: Vec<String>,
    /// What it executes, for a model of power.
    #[serde(skip)]
    pub features: BTreeMap<String, f64>,
}

impl ScoredLaunch {
    /// The measured and the predicted figure.
    pub fn pair(&self, predictor: Predictor) -> Option<(f64, f64)> {
        let measured = if predictor.is_of_time() { self.time_s? } else { self.energy_j? };
        let predicted = *self.predicted.get(&predictor)?;
        Some((measured, predicted))
    }
}

/// One model's errors over one family of launches.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// Whose errors these are.
    pub model: Predictor,
    /// Or [`ALL_FAMILIES`].
    pub family: String,
    /// Those that have both a measurement and this model's prediction.
    pub launches: usize,
    /// The mean of the absolute errors.
    pub mape_percent: f64,
    /// The median of the absolute errors.
    pub median_error_percent: f64,
    /// The median of the signed errors. It is positive where the model predicts too much.
    pub bias_percent: f64,
    /// How well it ranks the launches, from -1 to 1. `None` if they are too few, or one side never varies.
    pub spearman: Option<f64>,
    /// Of the measurements, those that lie in their prediction's interval.
    pub within_interval: Option<f64>,
}

/// One of a model's worst predictions.
#[derive(Clone, Debug, Serialize)]
pub struct Miss {
    /// Whose it is.
    pub model: Predictor,
    /// The launch's.
    pub name: String,
    /// Seconds or joules.
    pub measured: f64,
    /// In the same unit.
    pub predicted: f64,
    /// Positive where the model predicts too much.
    pub error_percent: f64,
    /// What the model took the launch's time to depend on most.
    pub bottleneck: String,
}

/// How well the models predict a list of launches: `validation.json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Validation {
    /// See [`crate::Format::Validation`].
    pub format_version: u32,
    /// Of the measurements, where that is known; simulated also if the table is.
    pub origin: Option<Origin>,
    /// The cards that the launches were predicted for.
    pub gpu: String,
    /// Where the measurements come from, in words.
    pub measured_by: String,
    /// Where the time model's constants come from.
    pub constants: String,
    /// For each model, over all launches and over each family.
    pub scores: Vec<Score>,
    /// The predictions that are furthest off.
    pub worst: Vec<Miss>,
    /// All that were scored.
    pub launches: Vec<ScoredLaunch>,
    /// The launches that could not be measured or predicted, and why. They are in no score.
    pub failures: Vec<String>,
    /// Doubts about the measurements or the table.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// The folder that it was saved in, if any.
    pub out: Option<PathBuf>,
}

impl Validation {
    /// `None` if the model predicted no launch of that family.
    pub fn score(&self, model: Predictor, family: &str) -> Option<&Score> {
        self.scores.iter().find(|score| score.model == model && score.family == family)
    }

    /// In the order of the scores, each once.
    pub fn families(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.scores.iter().map(|score| score.family.as_str()).filter(|family| seen.insert(*family)).collect()
    }
}
