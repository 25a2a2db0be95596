//! Trains, calibrates, applies and scores a model of power for GPUs that it never saw.

mod examples;

pub use crate::transfer::{Evaluation, Method, Power};
pub(crate) use examples::is_simulated;
pub use examples::{Columns, Data};

use crate::LearnError;
use crate::transfer::{self, Protocol, Scale, Transfer};
use crate::warning::{ModelWarning, left_out};
use picojoule_stats::mean;
use picojoule_tabular::{Sheet, SheetError};
use picojoule_types::Warnings;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Over twice what is usual on a new GPU.
const POOR_MAPE_PERCENT: f64 = 60.0;
const FEW_CALIBRATION_ROWS: usize = 8;

/// A trained model with the columns that it reads, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Model {
    columns: Columns,
    /// The least and the most of each feature that it was trained on.
    ranges: Vec<[f64; 2]>,
    is_simulated: bool,
    calibration: Option<Scale>,
    /// The GPU that the calibration's rows named.
    calibrated_on: Option<String>,
    transfer: Transfer,
}

/// What training or calibrating did.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// Where the model is written.
    pub model: PathBuf,
    /// Those that were learned from.
    pub rows: usize,
    /// The columns that it reads.
    pub features: Vec<String>,
    /// Those that it knows without a calibration.
    pub gpus: Vec<String>,
    /// After a calibration: the new GPU's typical power, and how well the calibration's own rows are met.
    pub typical_w: Option<f64>,
    /// See `typical_w`. It flatters, since those rows set the level.
    pub calibration_mape_percent: Option<f64>,
    /// What was left out, and what is doubtful.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// The power of a table's rows.
#[derive(Debug, Serialize)]
pub struct Predictions {
    /// In the order of the rows.
    pub predictions: Vec<Power>,
    /// What was left out, and what is doubtful.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// A row that is worth measuring on a new GPU.
#[derive(Debug, Serialize)]
pub struct Proposal {
    /// In its file, from 1.
    pub line: u64,
    /// Its cell in the model's group column.
    pub name: String,
}

/// How well the model does on what it has not seen.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// Each method's errors.
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// The columns that were learned from.
    pub features: Vec<String>,
    /// What was left out, and what is doubtful.
    #[serde(flatten)]
    pub warnings: Warnings,
}

fn simulated(is_simulated: bool) -> Option<ModelWarning> {
    Some(ModelWarning::SimulatedRows).filter(|_| is_simulated)
}

fn gaps<'a>(rows: impl Iterator<Item = &'a Vec<f64>>) -> Option<ModelWarning> {
    let count = rows.filter(|row| row.iter().any(|value| value.is_nan())).count();
    Some(ModelWarning::RowsLackFeature(count)).filter(|_| count > 0)
}

impl Model {
    fn summary(&self, out: &Path, rows: usize, mut warnings: Warnings) -> Summary {
        warnings.add_all(simulated(self.is_simulated));
        Summary {
            model: out.to_owned(),
            rows,
            features: self.columns.features.clone(),
            gpus: self.transfer.known.keys().cloned().collect(),
            typical_w: self.calibration.map(|scale| scale.level.exp()),
            calibration_mape_percent: None,
            warnings,
        }
    }

    /// Each row's GPU, or none if the table has no column for it.
    fn gpus<'a>(&self, sheet: &'a Sheet) -> Vec<&'a str> {
        let column = self.columns.gpu.as_ref().and_then(|name| sheet.column(name));
        column.map(|column| sheet.labels(column)).unwrap_or_default()
    }

    fn power(&self, features: &[f64], gpu: Option<&str>) -> Result<Power, LearnError> {
        let scale = self.calibration.or_else(|| self.transfer.known.get(gpu?).copied());
        let scale = scale.ok_or_else(|| LearnError::NotCalibrated(gpu.unwrap_or("the rows' GPU").into()))?;
        let power = scale.power(self.transfer.standing(features));
        if power.high_w.is_finite() && power.power_w.is_finite() { Ok(power) } else { Err(LearnError::DamagedModel) }
    }

    fn is_beyond_training(&self, features: &[f64]) -> bool {
        features.iter().zip(&self.ranges).any(|(value, [low, high])| value < low || value > high)
    }
}

/// Learns from the tables. `out` is only named in the summary: the caller writes the model.
pub fn train(data: &Data, seed: u64, out: &Path) -> Result<(Model, Summary), LearnError> {
    let examples = data.read()?;
    let transfer = Transfer::train(&examples.all.iter().collect::<Vec<_>>(), seed)
        .map_err(|error| LearnError::in_files(&data.files, error))?;
    let range = |at: usize| {
        let values = || examples.all.iter().map(|it| it.features[at]).filter(|value| !value.is_nan());
        [values().reduce(f64::min), values().reduce(f64::max)].map(|end| end.unwrap_or(0.0))
    };
    let ranges = (0..examples.columns.features.len()).map(range).collect();
    let model = Model {
        columns: examples.columns,
        ranges,
        is_simulated: examples.is_simulated,
        calibration: None,
        calibrated_on: None,
        transfer,
    };
    let summary = model.summary(out, examples.all.len(), examples.warnings);
    Ok((model, summary))
}

/// Sets the model's level by a few measured rows of a new GPU.
pub fn calibrate(model: &mut Model, data: &Path, out: &Path) -> Result<Summary, LearnError> {
    let sheet = model.columns.read(data)?;
    let gpus = Vec::from_iter(model.gpus(&sheet).into_iter().collect::<BTreeSet<_>>());
    if gpus.len() > 1 {
        return Err(sheet.fault(format!("it has rows of {}, and a calibration is of one GPU", gpus.join(", "))).into());
    }
    let features = examples::features(&sheet, &model.columns)?;
    let mut rows: Vec<_> = features.into_iter().zip(examples::watts(&sheet, &model.columns.target)?).collect();
    rows.retain(|(row, watts)| !watts.is_nan() && row.iter().any(|value| !value.is_nan()));
    let measured: Vec<_> = rows.iter().map(|(row, watts)| (model.transfer.standing(row), *watts)).collect();
    let pairs: Vec<_> = measured.iter().map(|(standing, watts)| (standing.value, *watts)).collect();
    let scale = model.transfer.calibrate(&pairs).map_err(|error| LearnError::in_files(&[data.to_owned()], error))?;
    let errors = measured.iter().map(|&(standing, watts)| 100.0 * (scale.power(standing).power_w / watts - 1.0).abs());
    let mape_percent = mean(errors).filter(|percent| percent.is_finite()).ok_or(LearnError::DamagedModel)?;
    model.calibrated_on = gpus.first().map(|&name| name.into());
    model.calibration = Some(scale);
    model.is_simulated |= examples::is_simulated(&sheet);

    let mut warnings: Warnings = left_out(&sheet).collect();
    if rows.len() < sheet.rows.len() {
        warnings.add(ModelWarning::EmptyRows(sheet.rows.len() - rows.len()));
    }
    warnings.add_all(gaps(rows.iter().map(|(row, _)| row)));
    if mape_percent > POOR_MAPE_PERCENT {
        warnings.add(ModelWarning::PoorCalibration);
    }
    if rows.len() < FEW_CALIBRATION_ROWS {
        warnings.add(ModelWarning::FewCalibrationRows);
    }
    if rows.iter().all(|(_, watts)| *watts == rows[0].1) {
        warnings.add(ModelWarning::SamePower);
    }
    Ok(Summary { calibration_mape_percent: Some(mape_percent), ..model.summary(out, rows.len(), warnings) })
}

/// For the GPU that it was calibrated on; or else for each row's own, which it must know.
pub fn predict(model: &Model, data: &Path) -> Result<Predictions, LearnError> {
    let sheet = model.columns.read(data)?;
    let rows = examples::features(&sheet, &model.columns)?;
    let gpus = model.gpus(&sheet);
    let is_known = |gpu: &str| model.transfer.known.contains_key(gpu);
    let of_file = examples::gpu_names(data).into_iter().rfind(|name| model.columns.gpu.is_none() && is_known(name));
    let mut predictions = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        predictions.push(model.power(row, gpus.get(at).copied().or(of_file.as_deref()))?);
    }

    let mut warnings: Warnings = left_out(&sheet).collect();
    warnings.add_all(simulated(model.is_simulated));
    let beyond = rows.iter().filter(|row| model.is_beyond_training(row)).count();
    if beyond > 0 {
        warnings.add(ModelWarning::BeyondTraining(beyond));
    }
    warnings.add_all(gaps(rows.iter()));
    if model.calibration.is_some()
        && let Some(other) = gpus.into_iter().find(|gpu| model.calibrated_on.as_deref() != Some(gpu) && is_known(gpu))
    {
        warnings.add(ModelWarning::RowsOfAnotherGpu(other.into()));
    }
    Ok(Predictions { predictions, warnings })
}

/// Which of the table's rows to measure on a new GPU.
pub fn propose(model: &Model, data: &Path, count: usize, warnings: &mut Warnings) -> Result<Vec<Proposal>, LearnError> {
    let sheet = model.columns.read(data)?;
    let rows = examples::features(&sheet, &model.columns)?;
    warnings.add_all(sheet.warnings.iter().cloned());
    let names: Vec<&str> = sheet.texts(sheet.require(&model.columns.group)?).collect();
    let candidates: Vec<(&[f64], &str)> =
        rows.iter().zip(&names).map(|(row, name)| (&row[..], examples::program_of(name))).collect();
    let proposal = |at: usize| Proposal { line: sheet.rows[at].line, name: names[at].into() };
    Ok(model.transfer.propose(&candidates, count).into_iter().map(proposal).collect())
}

fn read_folds(
    path: &Path,
    programs: &BTreeSet<&String>,
    warnings: &mut Warnings,
) -> Result<BTreeMap<String, usize>, SheetError> {
    let sheet = Sheet::read(path, &|heading| heading.is_called("fold") || heading.is_called("program"))?;
    warnings.add_all(sheet.warnings.iter().cloned());
    let fold = sheet.require("fold")?;
    let program = if sheet.headings.len() == 2 { 1 - fold } else { sheet.require("program")? };
    let names: Vec<&str> = sheet.texts(fold).collect::<BTreeSet<_>>().into_iter().collect();
    let number =
        |(program, fold)| (examples::program_of(program).to_owned(), names.partition_point(|name| *name < fold));
    let folds: BTreeMap<String, usize> = sheet.texts(program).zip(sheet.texts(fold)).map(number).collect();
    match programs.iter().find(|program| !folds.contains_key(**program)) {
        Some(program) => Err(sheet.fault(format!("it gives `{program}` no fold"))),
        None if names.len() < 2 => Err(sheet.fault("it has only one fold")),
        None => Ok(folds),
    }
}

/// How a model is scored.
#[derive(Clone, Debug)]
pub struct Trial {
    /// A table that gives each program its fold. Without one, they are dealt at random.
    pub folds: Option<PathBuf>,
    /// How many are measured on the new GPU.
    pub calibration_programs: usize,
    /// How often those are drawn anew.
    pub repeats: usize,
    /// Of all that is drawn at random.
    pub seed: u64,
}

/// Scores the model and plainer methods on GPUs and programs that were kept out of training.
pub fn evaluate(data: &Data, trial: &Trial) -> Result<Scores, LearnError> {
    let examples = data.read()?;
    let Trial { calibration_programs, repeats, seed, .. } = *trial;
    let programs = examples.all.iter().map(|it| &it.program).collect();
    let mut warnings = examples.warnings;
    let folds = match &trial.folds {
        Some(path) => read_folds(path, &programs, &mut warnings)?,
        None => BTreeMap::new(),
    };
    let evaluation = transfer::evaluate(
        &examples.all.iter().collect::<Vec<_>>(),
        &Protocol { folds, calibration_programs, repeats, seed },
    );
    let evaluation = evaluation.map_err(|error| LearnError::in_files(&data.files, error))?;
    warnings.add_all(simulated(examples.is_simulated));
    if evaluation.scores.iter().all(|score| score.method != Method::Calibrated) {
        warnings.add(ModelWarning::OneGpu);
    }
    Ok(Scores { evaluation, features: examples.columns.features, warnings })
}
