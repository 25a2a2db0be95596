//! What a limit would do, from how the workload looks without one.

use super::{Effect, Record, Sweep, best};
use crate::trees::{Loss, Settings, Trees};
use crate::{LearnError, require};
use serde::{Deserialize, Serialize};

const LEAST_SWEEPS: usize = 3;
/// The slowdown is foreseen on the safe side.
const CAUTION: f64 = 0.7;
/// A limit cuts all of the power by no more than it cuts the heavy phases, times this.
const LEAST_POWER: f64 = 0.9;
/// A limit or a power within this factor of those that were trained on counts as seen.
const NEAR: f64 = 1.15;
/// The rule of thumb: the share of the power that no clock changes, and how the rest goes with the clock.
const FIXED_POWER: f64 = 0.3;
const CLOCK_EXPONENT: f64 = 3.0;
/// A slowdown that is only a guess is doubled.
const GUESS_CAUTION: f64 = 2.0;

/// Means while the GPU was busy, at its default limit. NaN for what was not logged.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Telemetry {
    /// The power limit that it ran under.
    pub limit_w: f64,
    /// The whole board's.
    pub power_w: f64,
    /// In the work's heavy phases. A limit above this changes nothing.
    pub high_w: f64,
    /// The share of the time in which a kernel ran.
    pub utilisation_percent: f64,
    /// The share of the time in which memory was read or written.
    pub memory_utilisation_percent: f64,
    /// The die's.
    pub temperature_c: f64,
    /// The SMs'.
    pub clock_mhz: f64,
}

impl Telemetry {
    fn features(&self, cap_w: f64) -> [f64; 7] {
        let Self { limit_w, power_w, .. } = *self;
        [
            cap_w / power_w,
            cap_w / limit_w,
            power_w / limit_w,
            self.utilisation_percent,
            self.memory_utilisation_percent,
            self.temperature_c,
            self.clock_mhz,
        ]
    }
}

/// The clock falls until the power fits, and slows the share of the time in which the SMs, and not memory, are busy.
pub fn rule_of_thumb(telemetry: &Telemetry, cap_w: f64) -> Effect {
    let left = if cap_w < telemetry.limit_w { (cap_w / telemetry.power_w).min(1.0) } else { 1.0 };
    let clock = ((left - FIXED_POWER).max(0.01) / (1.0 - FIXED_POWER)).powf(1.0 / CLOCK_EXPONENT);
    let share = |percent: f64, unknown: f64| if percent.is_nan() { unknown } else { (percent / 100.0).clamp(0.0, 1.0) };
    let bound =
        share(telemetry.utilisation_percent, 1.0) * (1.0 - share(telemetry.memory_utilisation_percent, 0.0) / 2.0);
    Effect::foreseen(cap_w, (GUESS_CAUTION * bound * (1.0 / clock - 1.0)).ln_1p(), left.ln())
}

/// Trees that foresee a limit's time and power from one run without it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TelemetryModel {
    time: Trees,
    power: Trees,
    /// The lowest limit that it has seen, as a share of the default.
    pub least_share: f64,
    /// The least and the most of the default limits, and of the power, that it has seen.
    seen_w: [[f64; 2]; 2],
}

/// The least and the most of the workloads' watts.
fn range_w(workloads: &[(&Telemetry, &Sweep)], pick: fn(&Telemetry) -> f64) -> [f64; 2] {
    let watts = workloads.iter().map(|(telemetry, _)| pick(telemetry));
    [watts.clone().fold(f64::MAX, f64::min), watts.fold(0.0, f64::max)]
}

impl TelemetryModel {
    /// Learns from workloads whose sweeps were measured. Fails on fewer than three, and if no limit slowed any.
    pub fn train(workloads: &[(&Telemetry, &Sweep)]) -> Result<Self, LearnError> {
        require("sweeps", workloads.len(), LEAST_SWEEPS)?;
        let mut rows = Vec::new();
        let mut log_times = Vec::new();
        let mut log_powers = Vec::new();
        let mut least_share = 1.0_f64;
        for (telemetry, sweep) in workloads {
            for effect in sweep.effects() {
                let log_time = effect.slowdown.ln_1p();
                rows.push(telemetry.features(effect.cap_w));
                log_times.push(log_time);
                log_powers.push((-effect.saving).ln_1p() - log_time);
                least_share = least_share.min(effect.cap_w / telemetry.limit_w);
            }
        }
        if log_times.iter().all(|time| *time == 0.0) {
            return Err(LearnError::Constant("the time".into()));
        }
        let settings = Settings { trees: 200, most_leaves: 8, least_leaf_rows: 4, ..Settings::default() };
        Ok(Self {
            time: Trees::fit(&rows, &log_times, Settings { loss: Loss::Quantile(CAUTION), ..settings }),
            power: Trees::fit(&rows, &log_powers, settings),
            least_share,
            seen_w: [range_w(workloads, |each| each.limit_w), range_w(workloads, |each| each.power_w)],
        })
    }

    /// Whether the workload's limit and power are near those that it was trained on.
    pub fn has_seen(&self, telemetry: &Telemetry) -> bool {
        let mut pairs = self.seen_w.iter().zip([telemetry.limit_w, telemetry.power_w]);
        pairs.all(|([low, high], watts)| (low / NEAR..=high * NEAR).contains(&watts))
    }

    /// For limits that rise to the default. A lower limit is never taken to be faster than a higher one.
    pub fn effects(&self, telemetry: &Telemetry, caps_w: &[f64]) -> Vec<Effect> {
        let mut effects = Vec::new();
        let mut log_time = 0.0_f64;
        for &cap_w in caps_w.iter().rev() {
            if cap_w >= telemetry.limit_w.min(telemetry.high_w) {
                effects.push(Effect::foreseen(cap_w, 0.0, 0.0));
                continue;
            }
            let row = telemetry.features(cap_w);
            log_time = log_time.max(self.time.predict(&row));
            let least_log_power = (LEAST_POWER * cap_w / telemetry.high_w).ln();
            effects.push(Effect::foreseen(cap_w, log_time, self.power.predict(&row).max(least_log_power)));
        }
        effects.reverse();
        effects
    }
}

/// What the limits that each method chose really did, on workloads that it had not seen.
#[derive(Clone, Debug, Serialize)]
pub struct TelemetryScore {
    /// How many were left out in turn.
    pub workloads: usize,
    /// Those of a [`TelemetryModel`].
    pub model: Record,
    /// Those of [`rule_of_thumb`].
    pub rule_of_thumb: Record,
    /// The one limit that saved most on the other workloads and slowed none of them too much.
    pub fixed_cap: Record,
    /// That limit, for each workload.
    pub fixed_caps_w: Vec<f64>,
    /// The best that there were.
    pub hindsight: Record,
}

/// One limit on all these workloads: the sum of their savings, and their worst slowdown. `None` if one lacks it.
fn joint_effect(workloads: &[(&Telemetry, &Sweep)], cap_w: f64) -> Option<Effect> {
    let mut joint: Option<Effect> = None;
    for (_, sweep) in workloads {
        let own = sweep.effects().into_iter().find(|effect| effect.cap_w == cap_w)?;
        match &mut joint {
            Some(joint) => {
                joint.saving += own.saving;
                joint.slowdown = joint.slowdown.max(own.slowdown);
            }
            None => joint = Some(own),
        }
    }
    joint
}

/// What really comes of the limit that is best by the `foreseen` effects, or else of the default.
fn outcome(foreseen: &[Effect], real: &[Effect], most_slowdown: f64) -> Option<Effect> {
    let chosen_w = best(foreseen, most_slowdown).map(|effect| effect.cap_w);
    real.iter().find(|effect| Some(effect.cap_w) == chosen_w).or(real.last()).copied()
}

/// Scores the model beside plain rules, leaving each workload out in turn.
pub fn score_telemetry(workloads: &[(&Telemetry, &Sweep)], most_slowdown: f64) -> Result<TelemetryScore, LearnError> {
    require("sweeps", workloads.len(), LEAST_SWEEPS + 1)?;
    let mut by_model = Vec::new();
    let mut by_rule = Vec::new();
    let mut by_fixed_cap = Vec::new();
    let mut by_hindsight = Vec::new();
    for (at, (telemetry, sweep)) in workloads.iter().enumerate() {
        let others = [&workloads[..at], &workloads[at + 1..]].concat();
        let real = sweep.effects();
        let caps_w: Vec<f64> = real.iter().map(|effect| effect.cap_w).collect();
        let modelled = TelemetryModel::train(&others)?.effects(telemetry, &caps_w);
        let guessed: Vec<Effect> = caps_w.iter().map(|&cap_w| rule_of_thumb(telemetry, cap_w)).collect();
        let on_others: Vec<Effect> = caps_w.iter().filter_map(|&cap_w| joint_effect(&others, cap_w)).collect();
        by_model.extend(outcome(&modelled, &real, most_slowdown));
        by_rule.extend(outcome(&guessed, &real, most_slowdown));
        by_fixed_cap.extend(outcome(&on_others, &real, most_slowdown));
        by_hindsight.extend(outcome(&real, &real, most_slowdown));
    }
    Ok(TelemetryScore {
        workloads: workloads.len(),
        model: Record::of(&by_model, most_slowdown),
        rule_of_thumb: Record::of(&by_rule, most_slowdown),
        fixed_cap: Record::of(&by_fixed_cap, most_slowdown),
        fixed_caps_w: by_fixed_cap.iter().map(|effect| effect.cap_w).collect(),
        hindsight: Record::of(&by_hindsight, most_slowdown),
    })
}
