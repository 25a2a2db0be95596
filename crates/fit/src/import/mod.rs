//! Fits other people's measurements with the sweep's own model.

mod bends;
mod choose;
mod floor;
mod left_out;
mod model;
mod pools;
mod rows;

use crate::design::{ACTIVITY, FLOOR};
use crate::solve::{LEAST_DEGREES_OF_FREEDOM, Z95};
use crate::{FitError, observe::mean, plausible::flag_implausible, sensor::NVML_GAIN_PERCENT};
use choose::Chosen;
use model::Model;
use picojoule_types::import::{HoldResidual, Import, Imported};
use picojoule_types::{BoardModel, Flag, Sensor, Status, Table};
use std::collections::BTreeMap;

/// A table that errs by more than this on loads that it has not seen gets a warning.
const POOR_PERCENT: f64 = 10.0;

/// The table, and how it fits each hold.
pub fn fit_import(import: &Import) -> Result<(Table, Vec<HoldResidual>), FitError> {
    let chosen = Chosen::new(import)?;
    let model = Model::fit(&import.data.items, &chosen, chosen.used.iter().collect())?;
    let (left_out_w, left_out) = left_out::test(&import.data.items, &chosen, &model);
    let residuals = residuals(import, &chosen, &model, &left_out_w);
    let loaded = residuals.iter().zip(&import.data.holds).filter(|(_, hold)| !hold.rates.is_empty());
    let errors = loaded.filter(|(each, _)| each.set_aside.is_none());
    let residual_percent = mean(errors.filter_map(|(each, _)| Some(100.0 * each.residual_w?.abs() / each.power_w)));

    let info = &import.info;
    let (sensor_uncertainty_percent, sensor_note) = scale(info.sensor);
    let mut table = Table {
        sensor_uncertainty_percent,
        sensor_note,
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
            residual_percent: residual_percent.unwrap_or(0.0),
            left_out,
        }),
        ..Table::new(info.origin, info.gpu.name.clone(), info.sensor)
    };
    table.rows = rows::rows(&import.data.items, &model, &table);
    if !table.rows.iter().any(|row| row.status == Status::Ok) {
        let first = table.rows.first().ok_or(FitError::NothingMeasured)?;
        return Err(FitError::Inseparable { id: first.id.clone(), reason: first.reason.clone().unwrap_or_default() });
    }
    table.levels = rows::levels(&import.data.items, &table.rows);
    table.warnings = info.warnings.clone();
    table
        .warnings
        .add_all(warnings(&table, &chosen, &model, &residuals).into_iter().map(picojoule_types::Warning::uncoded));
    table.warnings.extend(
        flag_implausible(&mut table.rows, rows::is_plain, &table.levels, info.power_limit_w)
            .into_iter()
            .map(picojoule_types::Warning::uncoded),
    );
    Ok((table, residuals))
}

fn scale(sensor: Sensor) -> (Option<f64>, String) {
    if sensor.nvml_reading().is_none() {
        return (None, "The sensor's gain error is not stated, and the intervals do not include it.".into());
    }
    let note = format!(
        "NVML's gain was not checked against a meter. All rows may be off together by up to {NVML_GAIN_PERCENT} %, \
         which the intervals do not include."
    );
    (Some(NVML_GAIN_PERCENT), note)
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
    model.used.iter().for_each(|used| all[used.at].set_aside = None);
    all
}

fn board(import: &Import, chosen: &Chosen, model: &Model) -> BoardModel {
    let estimate = |unknown| model.solution.estimate(unknown, 0.0);
    BoardModel {
        floor_w: chosen.floor.baseline_w.or(estimate(FLOOR)),
        activity_w_per_sm: estimate(ACTIVITY).filter(|_| chosen.floor.is_measured()),
        fast_leakage_w_per_c: chosen.floor.leakage_w_per_c,
        visit_scatter_w: model.solution.visit_scatter_w,
        plateaus_used: model.used.len(),
        plateaus_recorded: import.data.holds.len(),
        ..BoardModel::default()
    }
}

fn warnings(table: &Table, chosen: &Chosen, model: &Model, residuals: &[HoldResidual]) -> Vec<String> {
    let mut found = Vec::new();
    let mut reasons: BTreeMap<&str, usize> = BTreeMap::new();
    for reason in residuals.iter().filter_map(|each| each.set_aside).filter(|why| *why != choose::BASELINE_SERVES) {
        *reasons.entry(reason).or_default() += 1;
    }
    for (reason, count) in reasons {
        found.push(format!("{count} line(s) were left out, each because {reason}."));
    }
    let off_clock = model.used.iter().filter(|used| used.is_off_clock()).count();
    if off_clock > 0 {
        found.push(format!("{off_clock} line(s) ran at another clock or at the power limit, and count for less."));
    }
    if model.used.iter().any(|used| used.hold.spills) {
        found.push("Most kernels spill. That traffic is a guess, and so are the costs of memory.".into());
    }
    if !chosen.floor.is_measured() {
        found.push(
            "No line gives the floor, so it is extrapolated from the loads, and includes the SMs' activity.".into(),
        );
    }
    if model.is_activity_assumed {
        found.push(format!(
            "Nothing was measured at two rates, so merely being active is assumed to cost 0 ± {:.0} W.",
            Z95 * model::ASSUMED_ACTIVITY_W
        ));
    }
    match table.board.floor_w {
        None => found.push("The data cannot separate the floor from the rows, so the table cannot predict.".into()),
        Some(floor) if floor.low <= 0.0 => found.push("The floor's interval reaches zero. Add a line at rest.".into()),
        Some(_) => {}
    }
    let inseparable = table.rows.iter().filter(|row| row.status == Status::Rejected).count();
    if inseparable > 0 {
        found
            .push(format!("The data cannot separate {inseparable} cost(s) from others. Each row's reason says which."));
    }
    let bent = table.rows.iter().filter(|row| row.flags.contains(&Flag::Inconsistent));
    let bent: Vec<&str> = bent.map(|row| row.id.as_str()).collect();
    if !bent.is_empty() {
        found.push(format!(
            "Power is no straight line in the rate of {}, so those intervals are widened. Look for a wrong line in \
             residuals.csv. If a lowered limit held the card back, give `power_limit_w`.",
            crate::warnings::listed(&bent)
        ));
    }
    if chosen.clock_mhz.is_none() {
        found.push("No clock is given, so the profile's is assumed.".into());
    }
    if !chosen.floor.allows_for_heat() {
        found.push(
            "No baseline, nor rests at several temperatures, show leakage, so the rows include their own heating."
                .into(),
        );
    }
    if model.solution.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM {
        found.push("There are too few lines to measure their scatter, so the intervals assume 2 W and 2 %.".into());
    }
    let left_out = table.imported.as_ref().and_then(|imported| imported.left_out);
    if let Some(poor) = left_out.filter(|test| test.error_percent > POOR_PERCENT.min(test.constant_error_percent)) {
        found.push(format!(
            "The rows explain these measurements poorly: lines left out err by {:.1} %, and by {:.1} % with a constant.",
            poor.error_percent, poor.constant_error_percent
        ));
    }
    found
}
