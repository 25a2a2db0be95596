//! Puts a sweep's table together.

use crate::FitError;
use crate::additivity::additivity;
use crate::cautions::{cautions, disturbances, rows_not_reached};
use crate::design::{ACTIVITY, FAST_LEAKAGE, FLOOR, LOOP_CONTROL, SLOW_LEAKAGE};
use crate::drift::drift;
use crate::loops::loops;
use crate::model::Model;
use crate::plausible::flag_implausible;
use crate::relatives::relate;
use crate::rows::RowMaker;
use crate::sensor::scale;
use crate::warning::FitWarning;
use picojoule_types::{
    Benchmark, BoardModel, Disturbance, Method, Plateau, Purpose, Run, RunInfo, Table, TableSource, TimeSpent,
};

/// Fits all of a run's plateaus together, and states each row with its interval, its flags, or why it has no figure.
///
/// The same run always gives the same table. To try other settings, change `run.info.method.fit` first.
pub fn fit(run: &Run) -> Result<Table, FitError> {
    let info = &run.info;
    let model = Model::fit(run)?;
    let scale = scale(run);
    let drift = drift(&model);
    let mut table = Table {
        sensor_uncertainty_percent: scale.uncertainty_percent,
        sensor_note: scale.note,
        calibration_gain: scale.calibration_gain,
        clock_mhz: model.observations.working_clock_mhz,
        temperature_c: model.observations.temperature_c,
        board: board(&model),
        arch: Some(info.gpu.arch),
        device: Some(info.gpu.clone()),
        power_limit_w: info.power_limit_w,
        loops: loops(run, &model.observations),
        sources: vec![source(info)],
        locked_clock_mhz: info.locked_clock_mhz,
        time: Some(time_spent(&run.plateaus)),
        additivity: additivity(&model),
        disturbances: disturbances(run),
        fit_settings: Some(info.method.fit),
        ..Table::new(info.origin, info.gpu.name.clone(), info.sensor)
    };

    let benchmarks: Vec<&Benchmark> = run.benchmarks.iter().filter(|each| each.role.has_row()).collect();
    let maker = RowMaker::new(&model, table.additivity.as_ref(), drift);
    table.rows = benchmarks.iter().map(|each| maker.row(each, &table)).collect();
    table.levels = model.levels.costs(&table.rows);
    let is_plain = |id: &str| model.benchmark(id).is_some_and(|each| each.axis.is_none() && !each.is_scattered);
    let implausible = flag_implausible(&mut table, is_plain, model.settings());
    // Last, so that an alias takes its row's flags too.
    relate(&mut table.rows, &benchmarks);

    table.warnings.add_all(info.warnings.clone());
    table.warnings.add_all(FitWarning::of_settings(info.method.differences(&Method::default())));
    table.warnings.add_all(cautions(&model, &table.disturbances, table.additivity.as_ref(), drift));
    table.warnings.add_all(scale.warning);
    table.warnings.add_all(implausible);
    table.warnings.add_all(rows_not_reached(run));
    Ok(table)
}

fn source(info: &RunInfo) -> TableSource {
    TableSource {
        gpu_uuid: info.gpu.uuid.clone(),
        started: info.started.clone(),
        driver: info.driver.clone(),
        rig: info.rig.name.clone(),
        seed: info.seed,
    }
}

fn time_spent(plateaus: &[Plateau]) -> TimeSpent {
    let busy = plateaus.iter().filter(|plateau| plateau.launches > 0);
    let steady = busy.clone().filter(|plateau| !plateau.disturbance.is_some_and(Disturbance::voids));
    TimeSpent {
        device_s: Plateau::device_time_s(plateaus),
        measuring_s: busy.map(|plateau| plateau.end_s - plateau.start_s).sum(),
        steady_s: steady.map(|plateau| plateau.steady_window().duration_s()).sum(),
    }
}

fn board(model: &Model) -> BoardModel {
    let estimate = |unknown| model.solution.estimate(unknown, 0.0);
    // Without a temperature, leakage would only be its prior.
    let leakage = |unknown| model.observations.temperature_c.and(estimate(unknown));
    BoardModel {
        floor_w: estimate(FLOOR),
        activity_w_per_sm: estimate(ACTIVITY),
        intercept_spread_w: Some(model.solution.intercept_spread_w()),
        loop_control_pj: estimate(LOOP_CONTROL),
        fast_leakage_w_per_c: leakage(FAST_LEAKAGE),
        slow_leakage_w_per_c: leakage(SLOW_LEAKAGE),
        visit_scatter_w: model.solution.visit_scatter_w(),
        plateaus_used: model.observations.used.len(),
        plateaus_recorded: model.run.plateaus.iter().filter(|each| each.purpose != Purpose::Latency).count(),
    }
}
