//! Trains, calibrates, applies and scores a model of power for GPUs that it never saw.

mod examples;

pub use crate::transfer::{Evaluation, Method, Power};
pub(crate) use examples::is_simulated;
pub use examples::{Columns, Data};

use crate::LearnError;
use crate::transfer::{self, Protocol, Scale, Transfer};
use picojoule_tabular::{SheetError, UserSheet};
use picojoule_types::{Warning, Warnings};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Over twice what is usual on a new GPU.
const POOR_MAPE_PERCENT: f64 = 60.0;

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

#[derive(Debug, Serialize)]
pub struct Summary {
    pub model: PathBuf,
    pub rows: usize,
    pub features: Vec<String>,
    pub gpus: Vec<String>,
    /// After a calibration: the new GPU's typical power, and how well the calibration's own rows are met.
    pub typical_w: Option<f64>,
    pub calibration_mape_percent: Option<f64>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

#[derive(Debug, Serialize)]
pub struct Predictions {
    pub predictions: Vec<Power>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

#[derive(Debug, Serialize)]
pub struct Proposal {
    pub line: u64,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct Scores {
    #[serde(flatten)]
    pub evaluation: Evaluation,
    pub features: Vec<String>,
    #[serde(flatten)]
    pub warnings: Warnings,
}

fn simulated(is_simulated: bool) -> Option<String> {
    is_simulated.then(|| "It rests on SIMULATED rows, and says nothing about any real GPU.".into())
}

fn gaps<'a>(rows: impl Iterator<Item = &'a Vec<f64>>) -> Option<String> {
    let count = rows.filter(|row| row.iter().any(|it| it.is_nan())).count();
    (count > 0).then(|| format!("{count} rows lack a feature."))
}

impl Model {
    fn summary(&self, out: &Path, rows: usize, mut warnings: Vec<String>) -> Summary {
        warnings.extend(simulated(self.is_simulated));
        Summary {
            model: out.to_owned(),
            rows,
            features: self.columns.features.clone(),
            gpus: self.transfer.known.keys().cloned().collect(),
            typical_w: self.calibration.map(|scale| scale.level.exp()),
            calibration_mape_percent: None,
            warnings: warnings.into_iter().map(Warning::uncoded).collect(),
        }
    }

    fn gpus<'a>(&self, sheet: &'a UserSheet) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        Some(sheet.texts(sheet.sheet.column(self.columns.gpu.as_ref()?)?))
    }
}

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
    let summary = model.summary(out, examples.all.len(), examples.notes);
    Ok((model, summary))
}

pub fn calibrate(model: &mut Model, data: &Path, out: &Path) -> Result<Summary, LearnError> {
    let sheet = UserSheet::read(data)?;
    let gpus: Vec<&str> = model.gpus(&sheet).into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    if gpus.len() > 1 {
        return Err(sheet.fault(format!("it has rows of {}, and a calibration is of one GPU", gpus.join(", "))).into());
    }
    let rows =
        examples::features(&sheet, &model.columns)?.into_iter().zip(examples::watts(&sheet, &model.columns.target)?);
    let rows: Vec<_> = rows.filter(|(row, watts)| !watts.is_nan() && row.iter().any(|it| !it.is_nan())).collect();
    let (left_out, gaps) = (sheet.sheet.rows.len() - rows.len(), gaps(rows.iter().map(|(row, _)| row)));
    model.calibrated_on = gpus.first().map(|&name| name.into());
    let measured: Vec<_> = rows.into_iter().map(|(row, watts)| (model.transfer.standing(&row), watts)).collect();
    let scale = model
        .transfer
        .calibrate(&measured.iter().map(|(standing, watts)| (standing.value, *watts)).collect::<Vec<_>>());
    let scale = scale.map_err(|error| LearnError::in_files(&[data.to_owned()], error))?;
    let errors = measured.iter().map(|&(standing, watts)| 100.0 * (scale.power(standing).power_w / watts - 1.0).abs());
    let mape_percent = Some(errors.sum::<f64>() / measured.len() as f64)
        .filter(|it| it.is_finite())
        .ok_or(LearnError::DamagedModel)?;
    (model.calibration, model.is_simulated) = (Some(scale), model.is_simulated || examples::is_simulated(&sheet));
    let warnings = [
        (left_out > 0).then(|| format!("{left_out} rows have no power or no feature, and are left out.")),
        gaps,
        (mape_percent > POOR_MAPE_PERCENT).then(|| {
            "The model misses these very rows by far, so do not trust it on this GPU. Check their columns.".into()
        }),
        (measured.len() < 8).then(|| "So few kernels leave the level uncertain. About ten are enough.".into()),
        measured
            .iter()
            .all(|(_, watts)| *watts == measured[0].1)
            .then(|| "Every row has the same power. Is the sensor stuck?".into()),
    ];
    Ok(Summary {
        calibration_mape_percent: Some(mape_percent),
        ..model.summary(out, measured.len(), warnings.into_iter().flatten().collect())
    })
}

/// For the GPU that it was calibrated on; or else for each row's own, which it must know.
pub fn predict(model: &Model, data: &Path) -> Result<Predictions, LearnError> {
    let sheet = UserSheet::read(data)?;
    let (rows, mut gpus) = (examples::features(&sheet, &model.columns)?, model.gpus(&sheet));
    let file = examples::gpu_names(data).into_iter().rfind(|name| model.transfer.known.contains_key(name));
    let power = |row: &Vec<f64>| {
        let gpu = gpus.as_mut().and_then(Iterator::next).or(file.as_deref().filter(|_| model.columns.gpu.is_none()));
        let scale = model.calibration.or_else(|| model.transfer.known.get(gpu?).copied());
        let power = scale
            .ok_or_else(|| LearnError::NotCalibrated(gpu.unwrap_or("the rows' GPU").into()))?
            .power(model.transfer.standing(row));
        Some(power).filter(|it| it.high_w.is_finite() && it.power_w.is_finite()).ok_or(LearnError::DamagedModel)
    };
    let predictions = rows.iter().map(power).collect::<Result<_, _>>()?;
    let is_beyond =
        |row: &&Vec<f64>| row.iter().zip(&model.ranges).any(|(value, [low, high])| value < low || value > high);
    let beyond = rows.iter().filter(is_beyond).count();
    let is_other = |gpu: &&str| model.calibration.is_some() && model.calibrated_on.as_deref() != Some(gpu);
    let other =
        model.gpus(&sheet).into_iter().flatten().filter(is_other).find(|gpu| model.transfer.known.contains_key(*gpu));
    let warnings = [
        simulated(model.is_simulated),
        (beyond > 0).then(|| {
            format!(
                "{beyond} rows have a feature beyond all that was trained on, where trees only repeat their last value."
            )
        }),
        gaps(rows.iter()),
        other.map(|gpu| format!("Rows name {gpu}, but all watts are for the GPU that the model was calibrated on.")),
    ];
    Ok(Predictions { predictions, warnings: warnings.into_iter().flatten().map(Warning::uncoded).collect() })
}

/// Which of the table's rows to measure on a new GPU.
pub fn propose(model: &Model, data: &Path, count: usize) -> Result<Vec<Proposal>, LearnError> {
    let sheet = UserSheet::read(data)?;
    let rows = examples::features(&sheet, &model.columns)?;
    let names: Vec<&str> = sheet.texts(sheet.column(&model.columns.group)?).collect();
    let candidates: Vec<(&[f64], &str)> =
        rows.iter().zip(&names).map(|(row, name)| (&row[..], examples::program_of(name))).collect();
    let proposal = |at: usize| Proposal { line: sheet.sheet.rows[at].0, name: names[at].into() };
    Ok(model.transfer.propose(&candidates, count).into_iter().map(proposal).collect())
}

fn read_folds(path: &Path, programs: &BTreeSet<&String>) -> Result<BTreeMap<String, usize>, SheetError> {
    let sheet = UserSheet::read(path)?;
    let fold = sheet.column("fold")?;
    let program = sheet
        .column("program")
        .or_else(|error| if sheet.sheet.names.len() == 2 { Ok(1 - fold) } else { Err(error) })?;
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

#[derive(Clone, Debug)]
pub struct Trial {
    pub folds: Option<PathBuf>,
    pub calibration_programs: usize,
    pub repeats: usize,
    pub seed: u64,
}

pub fn evaluate(data: &Data, trial: &Trial) -> Result<Scores, LearnError> {
    let (examples, Trial { calibration_programs, repeats, seed, .. }) = (data.read()?, trial.clone());
    let programs = examples.all.iter().map(|it| &it.program).collect();
    let folds = trial.folds.as_deref().map(|path| read_folds(path, &programs)).transpose()?.unwrap_or_default();
    let evaluation = transfer::evaluate(
        &examples.all.iter().collect::<Vec<_>>(),
        &Protocol { folds, calibration_programs, repeats, seed },
    );
    let evaluation = evaluation.map_err(|error| LearnError::in_files(&data.files, error))?;
    let is_alone = evaluation.scores.iter().all(|score| score.method != Method::Calibrated);
    let alone = is_alone.then(|| "With one GPU, nothing can be said of a new one.".into());
    let warnings =
        examples.notes.into_iter().chain(simulated(examples.is_simulated)).chain(alone).map(Warning::uncoded).collect();
    Ok(Scores { evaluation, features: examples.columns.features, warnings })
}
