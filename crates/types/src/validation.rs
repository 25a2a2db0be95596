//! What `validate` finds: each model's predictions beside measurements, and its errors.

use crate::Origin;
use crate::Warnings;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const ALL_FAMILIES: &str = "all";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Predictor {
    Time,
    ConstantTime,
    Energy,
    EnergyGivenTime,
    Subtraction,
    Differential,
    NeuralNetwork,
    ConstantEnergy,
    MeanPower,
}

impl Predictor {
    pub fn is_of_time(self) -> bool {
        matches!(self, Self::Time | Self::ConstantTime)
    }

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

#[derive(Clone, Debug, Default, Serialize)]
pub struct ScoredLaunch {
    pub name: String,
    pub family: String,
    pub kernel: String,
    /// As measured.
    pub time_s: Option<f64>,
    pub energy_j: Option<f64>,
    /// Seconds or joules.
    pub predicted: BTreeMap<Predictor, f64>,
    #[serde(skip)]
    pub intervals: BTreeMap<Predictor, [f64; 2]>,
    pub bottleneck: String,
    pub coverage: Option<f64>,
    pub assumptions: Vec<String>,
    #[serde(skip)]
    pub features: BTreeMap<String, f64>,
}

impl ScoredLaunch {
    /// The measured and the predicted figure.
    pub fn pair(&self, predictor: Predictor) -> Option<(f64, f64)> {
        Some((if predictor.is_of_time() { self.time_s? } else { self.energy_j? }, *self.predicted.get(&predictor)?))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Score {
    pub model: Predictor,
    pub family: String,
    pub launches: usize,
    /// The mean and the median of the absolute errors, and the median of the signed ones.
    pub mape_percent: f64,
    pub median_error_percent: f64,
    pub bias_percent: f64,
    pub spearman: Option<f64>,
    /// Of the measurements, those that lie in their prediction's interval.
    pub within_interval: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Miss {
    pub model: Predictor,
    pub name: String,
    pub measured: f64,
    pub predicted: f64,
    pub error_percent: f64,
    pub bottleneck: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Validation {
    pub format_version: u32,
    /// Of the measurements, where that is known; simulated also if the table is.
    pub origin: Option<Origin>,
    pub gpu: String,
    pub measured_by: String,
    pub constants: String,
    pub scores: Vec<Score>,
    pub worst: Vec<Miss>,
    pub launches: Vec<ScoredLaunch>,
    /// The launches that could not be measured or predicted, and why. They are in no score.
    pub failures: Vec<String>,
    #[serde(flatten)]
    pub warnings: Warnings,
    pub out: Option<PathBuf>,
}

impl Validation {
    pub fn score(&self, model: Predictor, family: &str) -> Option<&Score> {
        self.scores.iter().find(|score| score.model == model && score.family == family)
    }

    /// In the order of the scores, each once.
    pub fn families(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.scores.iter().map(|score| score.family.as_str()).filter(|family| seen.insert(*family)).collect()
    }
}
