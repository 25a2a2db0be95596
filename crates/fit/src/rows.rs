//! States each row of a sweep: its energy, its interval, and all that should make a reader doubt it.

use crate::clocks::Clock;
use crate::design::PER_TERA;
use crate::drift::Drift;
use crate::effects::LOAD_LEAKAGE_SPREAD;
use crate::estimate::{around, is_one_rate, raised};
use crate::model::{Model, objection};
use picojoule_stats::mean;
use picojoule_types::details::TrialOutcome;
use picojoule_types::{Additivity, Benchmark, Disturbance, Estimate, Flag, Row, Status, Table, Verdict, WARP_SIZE};
use std::collections::{HashMap, HashSet};

/// What the model is known to miss of any load's watts, as a standard deviation.
const MODEL_W: f64 = 0.08;
/// A sensor that misreads light loads is taken to be no straight line elsewhere either: by this share for each watt.
const BEND_PER_MISREAD_W: f64 = 0.002;
/// From the first of these half-widths to the second, an interval gains up to so much, which takes it to 99.7 %.
const WIDENED_SHARES: [f64; 2] = [0.11, 0.2];
const MOST_WIDENING: f64 = 0.5;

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

/// A wide interval rests on what is least well known: a companion's variation, or the sensor's error at a few watts.
/// A miss there is also a gross one, so it is widened further.
fn with_room_for_its_width(energy: Estimate) -> Estimate {
    let [narrow, wide] = WIDENED_SHARES;
    let wideness = ((energy.half_width() / energy.value - narrow) / (wide - narrow)).clamp(0.0, 1.0);
    around(energy.value, energy.half_width() * (1.0 + MOST_WIDENING * wideness))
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
            clock_mhz: self.clock_mhz(id),
            temperature_c: self.model.observations.temperature_c,
            rate_per_s: Some(rate_per_s),
            energy_pj_per_byte: benchmark.bytes_per_op.map(|bytes| whole.value / f64::from(bytes)),
            throughput_cycles: self.model.paces.throughput(id),
            throughput_low_cycles: self.model.paces.throughput_low(id),
            latency_cycles: self.model.paces.latency(id),
            ..described
        }
    }

    /// The clock that its figure holds at: the table's, less what NVML does not show, unless it ran too far from that.
    fn clock_mhz(&self, id: &str) -> Option<f64> {
        let stated_mhz = |clock: Clock| Some(clock.mhz? / if clock.is_off { 1.0 } else { 1.0 + clock.voltage_offset });
        mean(self.model.visits(id).filter_map(|each| stated_mhz(each.clock))).map(f64::round)
    }

    /// What is known of a row whether or not it has an energy.
    fn describe(&self, benchmark: &Benchmark, table: &Table) -> Row {
        Row {
            family: benchmark.family.clone(),
            visits: self.model.places_of(&benchmark.id).len() as u32,
            sass: benchmark.verdict.sass_summary(),
            reuse_share: if let Verdict::Passed { reuse_share, .. } = benchmark.verdict { reuse_share } else { None },
            toggled_share: benchmark.toggled_share,
            level: self.model.levels.serving(benchmark),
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
        let missed = self.missed_variance(id, solution.values[column], rate_per_s);
        let inseparable = || rejected(solution.why_inseparable(design, column));
        let whole = solution.estimate(column, unsteady + context + missed).ok_or_else(inseparable)?;
        let whole = with_room_for_its_width(whole);
        let noise = solution.estimate(column, unsteady).ok_or_else(inseparable)?;
        Ok(Energy { whole: Estimate { low: whole.low.max(0.0), ..whole }, noise_pj: noise.half_width() })
    }

    fn not_measured(&self, id: &str) -> NoEnergy {
        let was_burdened = self.model.observations.burdened.iter().any(|visit| visit.benchmark.id == id);
        match if was_burdened { Some(&Disturbance::HiddenLoad) } else { self.last_disturbances.get(id) } {
            Some(cause) => rejected(format!("not measured: its plateaus were lost to {cause}")),
            None => rejected("not measured: the run has no usable plateau of it"),
        }
    }

    /// What no number of visits would take away.
    fn missed_variance(&self, id: &str, energy_pj: f64, rate_per_s: f64) -> f64 {
        let model = self.model;
        let fastest = model.visits(id).map(|each| each.trips_per_s).fold(0.0, f64::max);
        let fast = model.visits(id).filter(|each| each.trips_per_s > 0.9 * fastest);
        let stated_c = model.observations.temperature_c;
        let warm_w_c = mean(fast.filter_map(|each| Some(each.work_w * (each.temperature_c? - stated_c?))));
        let seen = &model.observations;
        let spread = if seen.much_visited.contains_key(id) { 0.0 } else { LOAD_LEAKAGE_SPREAD };
        let leakage_w = spread * seen.load_leakage_per_c * warm_w_c.unwrap_or(0.0);
        let absolute_pj = MODEL_W.hypot(leakage_w) / (rate_per_s * PER_TERA);
        let share = f64::hypot(model.settings().model_percent / 100.0, BEND_PER_MISREAD_W * model.light_load_error_w);
        absolute_pj.powi(2) + (share * energy_pj).powi(2)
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
        let may_be_merged = benchmark.most_unmerged_warps(&model.run.info.gpu).is_some_and(|most_warps| {
            let mut warps = model.visits(id).map(|each| each.plateau.blocks * each.plateau.warps_per_block);
            !benchmark.needs.keeps_own_tiles || warps.any(|warps| warps > most_warps)
        });
        let is_faint = model.solution.is_below_resolution(energy, rate_per_s, model.settings());
        raised([
            (Flag::Unaudited, benchmark.verdict.is_unaudited()),
            (Flag::ValuesUnchecked, benchmark.is_unemulated),
            (Flag::ResultsDiffer, benchmark.trouble == Some(TrialOutcome::Differs)),
            (Flag::OffClock, model.visits(id).any(|each| each.clock.is_off)),
            (Flag::BelowResolution, is_faint),
            (
                Flag::Imprecise,
                !is_faint && energy.half_width() > model.settings().imprecise_percent / 100.0 * energy.value,
            ),
            (Flag::PowerCapped, self.throttled.contains(id)),
            (Flag::Inconsistent, model.contradiction_w(id).is_some()),
            (Flag::OneRate, is_one_rate(self.rates_per_s(benchmark))),
            (
                Flag::LevelUnconfirmed,
                is_level_confirmed == Some(false) || may_be_merged || benchmark.repeats_a_bulk_load(),
            ),
        ])
    }
}
