//! States each row: its energy, its interval, and all that should make a reader doubt it.

use crate::design::{ACTIVITY, FAST_LEAKAGE, FLOOR, LOOP_CONTROL, SLOW_LEAKAGE};
use crate::drift::{Drift, drift};
use crate::model::{ASSUMED_CONTEXT, Model, objection};
use crate::observe::{Observation, mean};
use crate::warnings::{disturbances, warnings};
use crate::{FitError, additivity::additivity, plausible::flag_implausible, relatives::relate, sensor::scale};
use picojoule_types::details::TrialOutcome;
use picojoule_types::{
    Benchmark, BoardModel, Disturbance, Estimate, Flag, Format, Plateau, Purpose, Row, Run, Status, Table, TableSource,
    TimeSpent, Verdict, WARP_SIZE,
};
use std::collections::{HashMap, HashSet};

/// Two rates count as different when the lower is at most this share of the higher.
pub const DISTINCT_RATE: f64 = 0.8;

pub fn fit(run: &Run) -> Result<Table, FitError> {
    let model = Model::fit(run)?;
    let (additivity, scale, disturbances) = (additivity(&model), scale(run), disturbances(run));
    let causes = run.plateaus.iter().zip(Disturbance::of_each(&run.plateaus));
    let fitted = Fitted {
        context: additivity.as_ref().map_or(ASSUMED_CONTEXT, |test| test.context_percent / 100.0),
        drift: drift(&model),
        last_disturbances: causes.filter_map(|(plateau, cause)| Some((plateau.benchmark.as_str(), cause?))).collect(),
        throttled: model.observations.all().filter(|each| each.throttled).map(|each| &each.benchmark.id).collect(),
        model: &model,
    };
    let benchmarks: Vec<&Benchmark> = run.benchmarks.iter().filter(|each| each.role.has_row()).collect();
    let mut rows: Vec<Row> = benchmarks.iter().map(|each| fitted.row(each, scale.uncertainty_percent)).collect();
    let levels = model.levels.costs(&rows);
    let mut warnings = warnings(&model, &disturbances, additivity.as_ref(), fitted.drift);
    warnings.extend(scale.warning);
    let is_plain = |id: &str| model.benchmark(id).is_some_and(|each| each.axis.is_none() && !each.is_scattered);
    warnings.extend(flag_implausible(&mut rows, is_plain, &levels, run.info.power_limit_w));
    let missed = benchmarks.iter().filter(|each| each.is_measured() && !fitted.was_reached(each)).count();
    warnings.extend((missed > 0).then(|| format!("{missed} rows were not reached in the time that the sweep had.")));
    relate(&mut rows, &benchmarks);
    let info = &run.info;
    Ok(Table {
        format_version: Format::Table.version(),
        origin: info.origin,
        gpu: info.gpu.name.clone(),
        sensor: info.sensor,
        sensor_uncertainty_percent: scale.uncertainty_percent,
        sensor_note: scale.note,
        calibration_gain: scale.calibration_gain,
        clock_mhz: model.observations.working_clock_mhz,
        temperature_c: model.observations.temperature_c,
        board: fitted.board(),
        levels,
        arch: Some(info.gpu.arch),
        device: Some(info.gpu.clone()),
        power_limit_w: info.power_limit_w,
        loops: crate::loops::loops(run, &model.observations),
        sources: vec![TableSource {
            gpu_uuid: info.gpu.uuid.clone(),
            started: info.started.clone(),
            driver: info.driver.clone(),
            rig: info.rig.name.clone(),
            seed: info.seed,
        }],
        locked_clock_mhz: info.locked_clock_mhz,
        time: Some(time_spent(&run.plateaus)),
        additivity,
        disturbances,
        imported: None,
        warnings: run
            .info
            .warnings
            .iter()
            .cloned()
            .chain(warnings.into_iter().map(picojoule_types::Warning::uncoded))
            .collect(),
        rows,
    })
}

fn time_spent(plateaus: &[Plateau]) -> TimeSpent {
    let busy = || plateaus.iter().filter(|plateau| plateau.launches > 0);
    let steady = busy().filter(|plateau| !plateau.disturbance.is_some_and(Disturbance::voids));
    TimeSpent {
        device_s: Plateau::device_time_s(plateaus),
        measuring_s: busy().map(|plateau| plateau.end_s - plateau.start_s).sum(),
        steady_s: steady.map(|plateau| plateau.steady_window().duration_s()).sum(),
    }
}

struct Fitted<'a> {
    model: &'a Model<'a>,
    /// How much a companion's cost varies from one loop to another, as a standard deviation.
    context: f64,
    drift: Option<Drift>,
    last_disturbances: HashMap<&'a str, Disturbance>,
    throttled: HashSet<&'a String>,
}

impl Fitted<'_> {
    fn was_reached(&self, benchmark: &Benchmark) -> bool {
        self.model.run.plateaus.iter().any(|plateau| plateau.benchmark == benchmark.id)
    }

    /// What drift, and visits that contradict each other, add to the fit's own variance.
    fn unsteadiness(&self, id: &str, energy_pj: f64, rate_per_s: f64) -> f64 {
        let as_pj = |watts: f64| watts / (rate_per_s * 1e-12);
        // A drift may be one of gain or one of offset.
        let drift_pj = self.drift.map_or(0.0, |drift| (drift.share * energy_pj).max(as_pj(drift.watts)));
        drift_pj.powi(2) + self.model.contradiction_w(id).map_or(0.0, |watts| as_pj(2.0 * watts).powi(2))
    }

    /// The row's energy and the half-width that noise alone gives it, or why it has none.
    fn energy(&self, benchmark: &Benchmark, rate_per_s: f64) -> Result<(Estimate, f64), (Status, String)> {
        let rejected = |reason: &str| Err((Status::Rejected, reason.to_owned()));
        if let Some(reason) = benchmark.verdict.reason() {
            return match benchmark.verdict {
                Verdict::Free => Err((Status::Free, reason.into())),
                Verdict::Unsupported { .. } => Err((Status::Unsupported, reason.into())),
                _ => rejected(reason),
            };
        }
        if let Some(reason) = objection(&benchmark.id, &self.model.paces, &self.model.levels) {
            return rejected(reason);
        }
        let Some(&column) = self.model.design.columns.get(benchmark.id.as_str()).filter(|_| rate_per_s > 0.0) else {
            return match self.last_disturbances.get(benchmark.id.as_str()) {
                Some(cause) => rejected(&format!("not measured: its plateaus were lost to {cause}")),
                None => rejected("not measured: the run has no usable plateau of it"),
            };
        };
        let solution = &self.model.solution;
        let unsteady = self.unsteadiness(&benchmark.id, solution.values[column], rate_per_s);
        let context = self.model.context_variance(benchmark, self.context);
        match solution.estimate(column, unsteady + context).zip(solution.estimate(column, unsteady)) {
            Some((whole, noise)) => Ok((Estimate { low: whole.low.max(0.0), ..whole }, noise.half_width())),
            None => rejected(&solution.why_inseparable(&self.model.design, column)),
        }
    }

    fn row(&self, benchmark: &Benchmark, sensor_uncertainty_percent: Option<f64>) -> Row {
        let visits: Vec<&Observation> =
            self.model.visits_of(&benchmark.id).iter().map(|&at| &self.model.observations.used[at]).collect();
        let per_trip = f64::from(benchmark.ops_per_iteration * benchmark.lanes()) / f64::from(WARP_SIZE);
        let rates = || visits.iter().map(|each| each.trips_per_s * per_trip);
        let (lowest, highest) = (rates().fold(f64::INFINITY, f64::min), rates().fold(0.0, f64::max));
        let (energy, noise_pj, status, reason) = match self.energy(benchmark, highest) {
            Ok((estimate, noise_pj)) => (Some(estimate), Some(noise_pj), Status::Ok, None),
            Err((status, reason)) => (None, None, status, Some(reason)),
        };
        let flags = energy.into_iter().flat_map(|energy| {
            let is_faint = energy.value * highest * 1e-12 < 3.0 * self.model.solution.visit_scatter_w;
            [
                (Flag::Unaudited, benchmark.verdict.is_unaudited()),
                (Flag::ValuesUnchecked, benchmark.is_unemulated),
                (Flag::ResultsDiffer, benchmark.trouble == Some(TrialOutcome::Differs)),
                (Flag::OffClock, visits.iter().any(|each| each.is_off_clock())),
                (Flag::BelowResolution, energy.low <= 0.0 || is_faint),
                (Flag::PowerCapped, self.throttled.contains(&benchmark.id)),
                (Flag::Inconsistent, self.model.contradiction_w(&benchmark.id).is_some()),
                (Flag::OneRate, lowest > DISTINCT_RATE * highest),
                (
                    Flag::LevelUnconfirmed,
                    benchmark.level.and_then(|level| self.model.levels.is_confirmed(level)) == Some(false),
                ),
            ]
        });
        Row {
            id: benchmark.id.clone(),
            opcode: benchmark.opcode.clone(),
            family: benchmark.family.clone(),
            status,
            reason,
            flags: flags.filter(|(_, applies)| *applies).map(|(flag, _)| flag).collect(),
            energy_pj: energy.map(|energy| energy.value),
            ci_low_pj: energy.map(|energy| energy.low),
            ci_high_pj: energy.map(|energy| energy.high),
            clock_mhz: energy.and(mean(visits.iter().filter_map(|each| each.clock_mhz))).map(f64::round),
            temperature_c: energy.and(self.model.observations.temperature_c),
            sensor: self.model.run.info.sensor,
            origin: self.model.run.info.origin,
            sensor_uncertainty_percent,
            rate_per_s: energy.map(|_| highest),
            energy_pj_per_byte: energy
                .zip(benchmark.bytes_per_op)
                .map(|(energy, bytes)| energy.value / f64::from(bytes)),
            visits: visits.len() as u32,
            sass: benchmark.verdict.sass_summary(),
            reuse_share: if let Verdict::Passed { reuse_share, .. } = benchmark.verdict { reuse_share } else { None },
            toggled_share: benchmark.toggled_share,
            throughput_cycles: energy.and(self.model.paces.throughput(&benchmark.id)),
            throughput_low_cycles: energy.and(self.model.paces.throughput_low(&benchmark.id)),
            latency_cycles: energy.and(self.model.paces.latency(&benchmark.id)),
            level: benchmark.level,
            noise_pj,
            cards: None,
            spread_pj: None,
            pooled_with: None,
            stand_in_pj: None,
            data_share: None,
            lane_share: None,
            variant_of: benchmark.derived_from.clone(),
            axis: benchmark.axis.map(|axis| axis.to_string()),
            alias_of: benchmark.alias_of.clone(),
            aliases: benchmark.aliases.clone(),
        }
    }

    fn board(&self) -> BoardModel {
        let estimate = |unknown| self.model.solution.estimate(unknown, 0.0);
        let leakage = |unknown| self.model.observations.temperature_c.and(estimate(unknown));
        BoardModel {
            floor_w: estimate(FLOOR),
            activity_w_per_sm: estimate(ACTIVITY),
            intercept_spread_w: Some(self.model.solution.intercept_spread_w()),
            loop_control_pj: estimate(LOOP_CONTROL),
            fast_leakage_w_per_c: leakage(FAST_LEAKAGE),
            slow_leakage_w_per_c: leakage(SLOW_LEAKAGE),
            visit_scatter_w: self.model.solution.visit_scatter_w,
            plateaus_used: self.model.observations.used.len(),
            plateaus_recorded: self.model.run.plateaus.iter().filter(|each| each.purpose != Purpose::Latency).count(),
        }
    }
}
