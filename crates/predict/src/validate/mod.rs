//! Scores predictions, ours and others', against measured launches.

mod judge;
pub mod list;
pub mod modeller;

use crate::other_models::OtherModels;
use crate::{Basis, DeviceProfile, Model, PredictError, PredictWarning, counted_in_launches, score};
use list::Entry;
use picojoule_kernel::features;
use picojoule_tabular::Cell;
use picojoule_types::validation::{Predictor, Validation};
use picojoule_types::{Device, Origin, Sensor, Table, Warnings};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// By the device that an entry names.
type Models<'t> = BTreeMap<Option<String>, Model<'t>>;

/// Why the table and measurements on `device` may differ without any model being at fault.
pub fn mismatches(table: &Table, device: &Device, is_on_meters_scale: bool) -> Warnings {
    let mut found = Warnings::default();
    if table.gpu != device.name {
        found.add(PredictWarning::MeasuredOnAnotherGpu { table_gpu: table.gpu.clone(), gpu: device.name.clone() });
    } else if table.sources.iter().all(|source| source.gpu_uuid != device.uuid) {
        found.add(PredictWarning::MeasuredOnAnotherCard);
    }
    if (table.sensor == Sensor::Meter || table.calibration_gain.is_some()) != is_on_meters_scale {
        found.add(PredictWarning::ScalesDiffer);
    }
    found
}

fn models<'t>(entries: &[Entry], basis: &Basis, tables: &'t [Table]) -> Result<Models<'t>, PredictError> {
    let entries_choose = basis.device.is_none() && entries.iter().any(|entry| entry.device.is_some());
    let mut models = Models::new();
    for entry in entries {
        if models.contains_key(&entry.device) {
            continue;
        }
        let own = Basis { device: basis.device.clone().or(entry.device.clone()), ..basis.clone() };
        match own.model(tables) {
            Ok(model) => models.insert(entry.device.clone(), model),
            Err(error) if entries_choose => {
                return Err(PredictError::InLaunch { name: entry.name.clone(), cause: Box::new(error) });
            }
            Err(error) => return Err(error),
        };
    }
    Ok(models)
}

fn add_launches(
    validation: &mut Validation,
    entries: &[Entry],
    modeller: &modeller::ListModeller,
    others: Option<&OtherModels>,
) -> Result<(), PredictError> {
    let mut first_error = None;
    let mut doubts = Vec::new();
    for (entry, verdict) in entries.iter().zip(modeller.model_each(entries, |listed| judge::judge(listed, others))) {
        match verdict {
            Ok(_) if entry.time_s.or(entry.energy_j).is_none() => {
                validation.failures.push(format!("{}: it has no measurement", entry.name));
            }
            Ok((launch, own)) => {
                doubts.extend(own);
                validation.launches.push(launch);
            }
            Err(error) => {
                validation.failures.push(format!("{}: {error}", entry.name));
                first_error.get_or_insert(error);
            }
        }
    }
    validation.warnings.add_all(counted_in_launches(&doubts));
    match first_error {
        Some(error) if validation.launches.is_empty() => Err(error),
        _ => Ok(()),
    }
}

fn distinct(models: &Models, describe: fn(&DeviceProfile) -> &str) -> String {
    let texts: BTreeSet<&str> = models.values().map(|model| describe(model.profile())).collect();
    Vec::from_iter(texts).join(", ")
}

/// Anything simulated makes the scores so. Otherwise the origin is known only if every entry states one.
fn origin(entries: &[Entry], table: Option<&Table>) -> Option<Origin> {
    let is_simulated = |origin| origin == Some(Origin::Simulated);
    if is_simulated(table.map(|table| table.origin)) || entries.iter().any(|entry| is_simulated(entry.origin)) {
        return Some(Origin::Simulated);
    }
    if entries.iter().any(|entry| entry.origin.is_none()) {
        return None;
    }
    entries.last()?.origin
}

/// Predicts and scores each entry, whose files are found from `folder`. Fails only if none can be predicted.
pub fn add_scores(
    validation: &mut Validation,
    entries: &[Entry],
    basis: &Basis,
    tables: &[Table],
    folder: &Path,
) -> Result<(), PredictError> {
    let models = models(entries, basis, tables)?;
    let table = basis.nearest(tables);
    let others = table.map(OtherModels::new);
    validation.gpu = distinct(&models, |profile| &profile.name);
    validation.constants = distinct(&models, |profile| &profile.source);
    validation.origin = origin(entries, table);
    validation.warnings.add_all(models.values().flat_map(Model::warnings));
    add_launches(validation, entries, &modeller::ListModeller { models: &models, basis, folder }, others.as_ref())?;
    score::add_constants(&mut validation.launches);
    validation.scores = score::scores(&validation.launches);
    validation.worst =
        [Predictor::Time, Predictor::Energy].map(|model| score::worst(&validation.launches, model)).concat();
    if entries.iter().any(|entry| entry.energy_j.is_some()) {
        match others {
            None => validation.warnings.add(PredictWarning::NoTable),
            Some(others) if !others.has_baselines() => validation.warnings.add(PredictWarning::NoBaselines),
            Some(_) => {}
        }
    }
    Ok(())
}

/// Each scored launch's features and power, for a model of power to learn from.
pub fn feature_table(validation: &Validation) -> String {
    let mut rows = Vec::new();
    for launch in &validation.launches {
        let power_w = launch.energy_j.zip(launch.time_s).map(|(energy_j, time_s)| energy_j / time_s);
        let cells = vec![
            Cell::text(&launch.name),
            Cell::text(&launch.kernel),
            Cell::text(&validation.gpu),
            Cell::optional(validation.origin),
            Cell::optional(power_w),
        ];
        rows.push((cells, &launch.features));
    }
    features::to_csv(&["name", "kernel", "gpu", "origin", "power_w"], rows)
}
