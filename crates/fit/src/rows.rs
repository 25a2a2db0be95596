//! States each row of a sweep: its energy, its interval, and all that should make a reader doubt it.

use crate::design::PER_TERA;
use crate::drift::Drift;
use crate::estimate::{is_one_rate, raised};
use crate::model::{Model, objection};
use picojoule_stats::mean;
use picojoule_types::details::TrialOutcome;
use picojoule_types::{Additivity, Benchmark, Disturbance, Estimate, Flag, Row, Status, Table, Verdict, WARP_SIZE};
use std::collections::{HashMap, HashSet};

pub struct RowMaker<'a> {
    model: &'a Model<'a>,
    /// How much a companion's cost varies from one loop to another, as a standard deviation.
    context: f64,
    drift: Option<Drift>,
    /// By benchmark.
    last_disturbances: HashMap<&'a str, Disturbance>,
    /// The benchmarks that throttled at some visit.
    throttled: HashSet<&'a str>,
}

struct Energy {
    whole: Estimate,
    /// The half-width that noise alone gives it.
    noise_pj: f64,
}

/// Why a row has no energy.
struct NoEnergy {
    status: Status,
    reason: String,
}

fn rejected(reason: impl Into<String>) -> NoEnergy {
    NoEnergy { status: Status::Rejected, reason: reason.into() }
}

fn status_of(verdict: &Verdict) -> Status {
    match verdict {
        Verdict::Free => Status::Free,
        Verdict::Unsupported { .. } => Status::Unsupported,
        _ => Status::Rejected,
    }
}

impl<'a> RowMaker<'a> {
    pub fn new(model: &'a Model<'a>, additivity: Option<&Additivity>, drift: Option<Drift>) -> Self {
        let plateaus = &model.run.plateaus;
        let causes = plateaus.iter().zip(Disturbance::of_each(plateaus));
        let disturbed = causes.filter_map(|(plateau, cause)| Some((plateau.benchmark.as_str(), cause?)));
        let throttled = model.observations.all().filter(|each| each.is_throttled);
        Self {
            model,
            context: additivity.map_or(model.settings().context(), |test| test.context_percent / 100.0),
            drift,
            last_disturbances: disturbed.collect(),
            throttled: throttled.map(|each| each.benchmark.id.as_str()).collect(),
        }
    }

    pub fn row(&self, benchmark: &Benchmark, table: &Table) -> Row {
        let id = benchmark.id.as_str();
        let described = self.describe(benchmark, table);
        let rate_per_s = self.rates_per_s(benchmark).fold(0.0, f64::max);
        let Energy { whole, noise_pj } = match self.energy(benchmark, rate_per_s) {
            Ok(energy) => energy,
            Err(NoEnergy { status, reason }) => return Row { status, reason: Some(reason), ..described },
        };
        Row {
            status: Status::Ok,
            flags: self.flags(benchmark, whole, rate_per_s),
            energy_pj: Some(whole.value),
            ci_low_pj: Some(whole.low),
            ci_high_pj: Some(whole.high),
            noise_pj: Some(noise_pj),
            clock_mhz: mean(self.model.visits(id).filter_map(|each| each.clock_mhz)).map(f64::round),
            temperature_c: self.model.observations.temperature_c,
            rate_per_s: Some(rate_per_s),
            energy_pj_per_byte: benchmark.bytes_per_op.map(|bytes| whole.value / f64::from(bytes)),
            throughput_cycles: self.model.paces.throughput(id),
            throughput_low_cycles: self.model.paces.throughput_low(id),
            latency_cycles: self.model.paces.latency(id),
            ..described
        }
    }

    /// What is known of a row whether or not it has an energy.
    fn describe(&self, benchmark: &Benchmark, table: &Table) -> Row {
        Row {
            family: benchmark.family.clone(),
            visits: self.model.places_of(&benchmark.id).len() as u32,
            sass: benchmark.verdict.sass_summary(),
            reuse_share: if let Verdict::Passed { reuse_share, .. } = benchmark.verdict { reuse_share } else { None },
            toggled_share: benchmark.toggled_share,
            level: benchmark.level,
            variant_of: benchmark.derived_from.clone(),
            axis: benchmark.axis.map(|axis| axis.to_string()),
            alias_of: benchmark.alias_of.clone(),
            aliases: benchmark.aliases.clone(),
            ..Row::new(&benchmark.id, &benchmark.opcode, table)
        }
    }

    /// Threads' instructions a second, at each visit.
    fn rates_per_s(&self, benchmark: &Benchmark) -> impl Iterator<Item = f64> + Clone {
        let per_trip = f64::from(benchmark.ops_per_iteration * benchmark.lanes()) / f64::from(WARP_SIZE);
        self.model.visits(&benchmark.id).map(move |each| each.trips_per_s * per_trip)
    }

    fn energy(&self, benchmark: &Benchmark, rate_per_s: f64) -> Result<Energy, NoEnergy> {
        let Model { design, solution, paces, levels, .. } = self.model;
        let id = benchmark.id.as_str();
        if let Some(reason) = benchmark.verdict.reason() {
            return Err(NoEnergy { status: status_of(&benchmark.verdict), reason: reason.into() });
        }
        if let Some(reason) = objection(id, paces, levels) {
            return Err(rejected(reason));
        }
        let column = match design.columns.get(id) {
            Some(&column) if rate_per_s > 0.0 => column,
            _ => return Err(self.not_measured(id)),
        };
        let unsteady = self.unsteadiness_variance(id, solution.values[column], rate_per_s);
        let context = self.model.context_variance(benchmark, self.context);
        let inseparable = || rejected(solution.why_inseparable(design, column));
        let whole = solution.estimate(column, unsteady + context).ok_or_else(inseparable)?;
        let noise = solution.estimate(column, unsteady).ok_or_else(inseparable)?;
        Ok(Energy { whole: Estimate { low: whole.low.max(0.0), ..whole }, noise_pj: noise.half_width() })
    }

    fn not_measured(&self, id: &str) -> NoEnergy {
        match self.last_disturbances.get(id) {
            Some(cause) => rejected(format!("not measured: its plateaus were lost to {cause}")),
            None => rejected("not measured: the run has no usable plateau of it"),
        }
    }

    /// What drift, and visits that contradict each other, add to the fit's own variance.
    fn unsteadiness_variance(&self, id: &str, energy_pj: f64, rate_per_s: f64) -> f64 {
        let as_pj = |watts: f64| watts / (rate_per_s * PER_TERA);
        // A drift may be one of gain or one of offset.
        let drift_pj = self.drift.map_or(0.0, |drift| (drift.share * energy_pj).max(as_pj(drift.watts)));
        let contradiction_pj = self.model.contradiction_w(id).map_or(0.0, |watts| as_pj(2.0 * watts));
        drift_pj.powi(2) + contradiction_pj.powi(2)
    }

    fn flags(&self, benchmark: &Benchmark, energy: Estimate, rate_per_s: f64) -> Vec<Flag> {
        let model = self.model;
        let id = benchmark.id.as_str();
        let is_level_confirmed = benchmark.level.and_then(|level| model.levels.is_confirmed(level));
        raised([
            (Flag::Unaudited, benchmark.verdict.is_unaudited()),
            (Flag::ValuesUnchecked, benchmark.is_unemulated),
            (Flag::ResultsDiffer, benchmark.trouble == Some(TrialOutcome::Differs)),
            (Flag::OffClock, model.visits(id).any(|each| each.is_off_clock)),
            (Flag::BelowResolution, model.solution.is_below_resolution(energy, rate_per_s, model.settings())),
            (Flag::PowerCapped, self.throttled.contains(id)),
            (Flag::Inconsistent, model.contradiction_w(id).is_some()),
            (Flag::OneRate, is_one_rate(self.rates_per_s(benchmark))),
            (Flag::LevelUnconfirmed, is_level_confirmed == Some(false)),
        ])
    }
}
