//! Fits other people's measurements with the sweep's own model.

mod bends;
mod cautions;
mod choose;
mod floor;
mod left_out;
mod model;
mod pools;
mod rows;

use crate::FitError;
use crate::design::{ACTIVITY, FLOOR};
use crate::plausible::flag_implausible;
use crate::sensor::{Scale, unchecked_nvml_scale};
use crate::warning::FitWarning;
use choose::Chosen;
use model::Model;
use picojoule_stats::mean;
use picojoule_types::import::{HoldResidual, Import, Imported};
use picojoule_types::{BoardModel, FitSettings, Sensor, Status, Table};
use std::collections::BTreeMap;

/// Fits steady loads that somebody else measured. Returns the table, and how it fits each hold, in their order.
pub fn fit_import(import: &Import) -> Result<(Table, Vec<HoldResidual>), FitError> {
    let info = &import.info;
    let items = &import.data.items;
    let settings = &info.method.fit;
    let chosen = Chosen::new(import)?;
    let model = Model::fit(items, &chosen, chosen.used.iter().collect())?;
    let (left_out_w, left_out) = left_out::test(items, &chosen, &model);
    let residuals = residuals(import, &chosen, &model, &left_out_w);
    let scale = scale(info.sensor);
    let mut table = Table {
        sensor_uncertainty_percent: scale.uncertainty_percent,
        sensor_note: scale.note,
        clock_mhz: chosen.clock_mhz,
        temperature_c: chosen.floor.temperature_c,
        board: board(import, &chosen, &model),
        arch: Some(info.gpu.arch),
        device: Some(info.gpu.clone()),
        power_limit_w: info.power_limit_w,
        imported: Some(Imported {
            source: info.source.clone(),
            operands: info.operands.clone(),
            profile: info.profile.clone(),
            residual_percent: residual_percent(import, &residuals).unwrap_or(0.0),
            left_out,
        }),
        fit_settings: Some(*settings),
        warnings: info.warnings.clone(),
        ..Table::new(info.origin, info.gpu.name.clone(), info.sensor)
    };
    table.rows = rows::rows(items, &model, &table);
    if table.rows.iter().all(|row| row.status != Status::Ok) {
        let first = table.rows.first().ok_or(FitError::NothingMeasured)?;
        return Err(FitError::Inseparable { id: first.id.clone(), reason: first.reason.clone().unwrap_or_default() });
    }
    table.levels = rows::levels(items, &table.rows);

    let cautions = cautions::cautions(&table, &model, &residuals);
    let implausible = flag_implausible(&mut table, rows::is_plain, settings);
    table.warnings.add_all(FitWarning::of_settings(settings.differences(&FitSettings::default())));
    table.warnings.add_all(cautions);
    table.warnings.add_all(implausible);
    Ok((table, residuals))
}

fn scale(sensor: Sensor) -> Scale {
    if sensor.nvml_reading().is_some() {
        return unchecked_nvml_scale();
    }
    let note = "The sensor's gain error is not stated, and the intervals do not include it.";
    Scale { note: note.into(), ..Scale::default() }
}

/// The mean error in power of the loads that were fitted.
fn residual_percent(import: &Import, residuals: &[HoldResidual]) -> Option<f64> {
    let all = residuals.iter().zip(&import.data.holds);
    let fitted = all.filter(|(each, hold)| each.set_aside.is_none() && !hold.rates.is_empty());
    mean(fitted.filter_map(|(each, _)| Some(100.0 * each.residual_w?.abs() / each.power_w)))
}

fn residuals(import: &Import, chosen: &Chosen, model: &Model, left_out_w: &BTreeMap<usize, f64>) -> Vec<HoldResidual> {
    let mut all = Vec::new();
    for (at, hold) in import.data.holds.iter().enumerate() {
        let set_aside = chosen.set_aside.get(&at).copied();
        all.push(HoldResidual {
            name: hold.name.clone(),
            power_w: hold.power_w,
            fitted_w: None,
            residual_w: None,
            left_out_w: left_out_w.get(&at).copied(),
            set_aside: set_aside.or(Some(choose::CONTRADICTED)),
        });
    }
    for used in &chosen.used {
        all[used.at].fitted_w = model.power_w(used);
        all[used.at].residual_w = all[used.at].fitted_w.map(|fitted_w| used.hold.power_w - fitted_w);
    }
    for used in &model.used {
        all[used.at].set_aside = None;
    }
    all
}

fn board(import: &Import, chosen: &Chosen, model: &Model) -> BoardModel {
    let variances = model.stand_in_variances();
    let estimate = |unknown| model.solution.estimate(unknown, variances[unknown]);
    BoardModel {
        floor_w: chosen.floor.baseline_w.or(estimate(FLOOR)),
        activity_w_per_sm: if chosen.floor.is_measured() { estimate(ACTIVITY) } else { None },
        fast_leakage_w_per_c: chosen.floor.leakage_w_per_c,
        visit_scatter_w: model.solution.visit_scatter_w(),
        plateaus_used: model.used.len(),
        plateaus_recorded: import.data.holds.len(),
        ..BoardModel::default()
    }
}
