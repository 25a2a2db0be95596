//! Trains, calibrates, applies and scores a model of power for GPUs that it never saw.

pub use picojoule_learn::model::{Columns, Data, Method, Predictions, Proposal, Scores, Summary, Trial};

use crate::{Destination, Error};
use picojoule_learn::model::{self, Model};
use picojoule_store::{read_model, write_model};
use picojoule_types::{Format, Warnings};
use std::path::Path;

fn read(path: &Path) -> Result<Model, Error> {
    Ok(read_model(path, Format::PowerModel)?)
}

/// Learns from kernels that were measured on some GPUs.
pub fn train(data: &Data, seed: u64, out: &Destination) -> Result<Summary, Error> {
    let (trained, summary) = model::train(data, seed, &out.path)?;
    write_model(out, Format::PowerModel, &trained)?;
    Ok(summary)
}

/// Says which `count` rows of the table `data` to measure on a new GPU, and what was noticed in reading it.
pub fn propose(model: &Path, data: &Path, count: usize) -> Result<(Vec<Proposal>, Warnings), Error> {
    let mut warnings = Warnings::default();
    Ok((model::propose(&read(model)?, data, count, &mut warnings)?, warnings))
}

/// Carries a model to a new GPU, by the rows of `data`, which were measured on it.
pub fn calibrate(model: &Path, data: &Path, out: &Destination) -> Result<Summary, Error> {
    let mut calibrated = read(model)?;
    let summary = model::calibrate(&mut calibrated, data, &out.path)?;
    write_model(out, Format::PowerModel, &calibrated)?;
    Ok(summary)
}

/// Each row's power: on the GPU that the model was calibrated on, or else on the row's own, which it must know.
pub fn predict(model: &Path, data: &Path) -> Result<Predictions, Error> {
    Ok(model::predict(&read(model)?, data)?)
}

/// Scores the method on GPUs and programs that it has not seen, beside plain ones.
pub fn evaluate(data: &Data, trial: &Trial) -> Result<Scores, Error> {
    Ok(model::evaluate(data, trial)?)
}
