//! Finds a good limit in few runs, by how other workloads answered to theirs.
//!
//! Each earlier sweep is a hypothesis: that this workload's curves lie near its own. A probe weighs the hypotheses and
//! bends each towards what it found. The next probe is the one after which the final choice is expected to be best.

use super::{Effect, Point, Record, Sweep, best};
use picojoule_stats::mean;
use rayon::prelude::*;
use serde::Serialize;

/// A choice that is sure to be too slow counts as losing this much of the energy.
const PENALTY: f64 = 0.15;
/// Two workloads are alike if their powers at the default limit are within about this share.
const ALIKE_POWER: f64 = 0.15;
/// Curves stray from a hypothesis by this share of its effect, alike at limits within `REACH` of the default.
const STRAY: f64 = 0.3;
const LEAST_STRAY: f64 = 0.008;
const REACH: f64 = 0.5;
const LEAST_NOISE: f64 = 0.004;
/// With fewer earlier sweeps, a family of plain curves joins them.
const ENOUGH_SWEEPS: usize = 12;
/// Outcomes of a probe that are looked ahead to, in deviations.
const OUTCOMES: [f64; 3] = [-1.0, 0.0, 1.0];
const MOST_HYPOTHESES_AHEAD: usize = 24;

/// The logarithm of time or power against the default's, at each limit, as a Gaussian.
#[derive(Clone)]
struct Curve {
    means: Vec<f64>,
    covariance: Vec<Vec<f64>>,
}

impl Curve {
    fn new(means: Vec<f64>, shares: &[f64]) -> Self {
        // Only the upper half is flat enough for its roughness to be noise.
        let upper_half = &means[means.len().saturating_sub(1) / 2..];
        let bends = upper_half.windows(3).map(|near| (near[0] - 2.0 * near[1] + near[2]).powi(2) / 6.0);
        let noise = mean(bends).unwrap_or(0.0).max(LEAST_NOISE.powi(2));
        let stray: Vec<f64> = means.iter().map(|mean| LEAST_STRAY + noise.sqrt() + STRAY * mean.abs()).collect();
        let mut covariance = vec![vec![0.0; means.len()]; means.len()];
        for (a, row) in covariance.iter_mut().enumerate() {
            for (b, entry) in row.iter_mut().enumerate() {
                *entry = stray[a] * stray[b] * (-(shares[a] - shares[b]).abs() / REACH).exp();
            }
            row[a] += noise;
        }
        Self { means, covariance }
    }

    /// With heavy tails, so that no one surprise rules a hypothesis out.
    fn log_likelihood(&self, at: usize, value: f64) -> f64 {
        let variance = self.covariance[at][at].max(1e-12);
        -0.5 * variance.ln() - 2.5 * ((value - self.means[at]).powi(2) / variance / 4.0).ln_1p()
    }

    /// The mean and the variance at `other`, once `at` is known to be `value`.
    fn given(&self, at: usize, value: f64, other: usize) -> (f64, f64) {
        let gain = self.covariance[other][at] / self.covariance[at][at].max(1e-12);
        let mean = self.means[other] + gain * (value - self.means[at]);
        let variance = self.covariance[other][other] - gain * self.covariance[other][at];
        (mean, variance)
    }

    fn observe(&mut self, at: usize, value: f64) {
        self.means = (0..self.means.len()).map(|other| self.given(at, value, other).0).collect();
        let column = self.covariance[at].clone();
        for (row, own) in self.covariance.iter_mut().zip(&column) {
            for (entry, other) in row.iter_mut().zip(&column) {
                *entry -= own * other / column[at].max(1e-12);
            }
        }
    }
}

#[derive(Clone)]
struct Hypothesis {
    log_weight: f64,
    time: Curve,
    power: Curve,
}

impl Hypothesis {
    /// That a workload which runs at `default` answers to these `shares` of that limit as `sweep` did.
    fn new(sweep: &Sweep, log_weight: f64, default: Point, shares: &[f64]) -> Option<Self> {
        let theirs = sweep.points.last()?;
        let mut times = Vec::new();
        let mut powers = Vec::new();
        for &share in shares {
            let [time, power] = logs_at(&sweep.points, share)?;
            times.push(time);
            powers.push(power);
        }
        let apart = (theirs.power_w / theirs.cap_w * default.cap_w / default.power_w).ln() / ALIKE_POWER;
        Some(Self {
            log_weight: log_weight - 2.5 * (apart * apart / 4.0).ln_1p(),
            time: Curve::new(times, shares),
            power: Curve::new(powers, shares),
        })
    }

    /// Once a probe at `at` has found these logarithms.
    fn log_weight_after(&self, at: usize, time: f64, power: f64) -> f64 {
        self.log_weight + self.time.log_likelihood(at, time) + self.power.log_likelihood(at, power)
    }
}

/// Chooses which power limits to try on a workload, and then the one to keep.
pub struct Prober {
    caps_w: Vec<f64>,
    default: Point,
    most_slowdown: f64,
    hypotheses: Vec<Hypothesis>,
    /// By limit.
    measured: Vec<Option<Effect>>,
}

/// They add up to 1.
fn weights(log_weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let log_weights: Vec<f64> = log_weights.collect();
    let most = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let relative = log_weights.iter().map(|log_weight| (log_weight - most).exp());
    let sum: f64 = relative.clone().sum();
    relative.map(|weight| weight / sum).collect()
}

/// A sweep's time and power at a share of its default limit, in a line between its points.
fn logs_at(points: &[Point], share: f64) -> Option<[f64; 2]> {
    let [_, .., default] = points else { return None };
    let cap_w = share * default.cap_w;
    let upper = points.partition_point(|point| point.cap_w < cap_w).clamp(1, points.len() - 1);
    let a = points[upper - 1];
    let b = points[upper];
    let between = |from: f64, to: f64| from.ln() + (to / from).ln() * (cap_w - a.cap_w) / (b.cap_w - a.cap_w);
    Some([between(a.time, b.time) - default.time.ln(), between(a.power_w, b.power_w) - default.power_w.ln()])
}

/// A limit bites from some height above the mean power, and time then grows as a power of the shortfall.
fn plain_sweeps(default: Point, caps_w: &[f64]) -> Vec<Sweep> {
    let mut sweeps = Vec::new();
    for peak in [1.0, 1.15, 1.35] {
        let bites_from_w = (peak * default.power_w).min(default.cap_w);
        for steepness in [0.05, 0.15, 0.3, 0.6] {
            let mut points = Vec::new();
            for &cap_w in caps_w {
                let left = (cap_w / bites_from_w).min(1.0);
                let time = left.powf(-steepness * (2.0 - left).powi(2));
                points.push(Point { cap_w, time, power_w: default.power_w * left, temperature_c: None });
            }
            sweeps.push(Sweep { points });
        }
    }
    sweeps
}

impl Prober {
    /// Starts from a run at the `default` limit, to which `caps_w` rise. `most_slowdown` is a share of its time.
    pub fn new(history: &[&Sweep], caps_w: &[f64], default: Point, most_slowdown: f64) -> Self {
        let shares: Vec<f64> = caps_w.iter().map(|cap_w| cap_w / default.cap_w).collect();
        let mut hypotheses = Vec::new();
        for sweep in history {
            hypotheses.extend(Hypothesis::new(sweep, 0.0, default, &shares));
        }
        let plain_weight = if history.len() < ENOUGH_SWEEPS { 0.0 } else { -4.0 };
        for sweep in plain_sweeps(default, caps_w) {
            hypotheses.extend(Hypothesis::new(&sweep, plain_weight, default, &shares));
        }
        let known = |&cap_w: &f64| if cap_w >= default.cap_w { Some(default.beside(default)) } else { None };
        let measured = caps_w.iter().map(known).collect();
        Self { caps_w: caps_w.to_vec(), default, most_slowdown, hypotheses, measured }
    }

    /// The saving, less the penalty for the chance of being too slow.
    fn worth(&self, log_time: f64, time_variance: f64, log_power: f64) -> f64 {
        let excess = (log_time - self.most_slowdown.ln_1p()) / time_variance.max(1e-12).sqrt();
        let risk = crate::trees::probability(1.7 * excess);
        -(log_time + log_power).exp_m1() * (1.0 - risk) - PENALTY * risk
    }

    fn sure_saving(&self) -> f64 {
        let measured: Vec<Effect> = self.measured.iter().flatten().copied().collect();
        best(&measured, self.most_slowdown).map_or(0.0, |effect| effect.saving)
    }

    fn untried(&self) -> impl Iterator<Item = usize> {
        (0..self.caps_w.len()).filter(|&at| self.measured[at].is_none())
    }

    fn weighted_hypotheses(&self) -> Vec<(&Hypothesis, f64)> {
        let weights = weights(self.hypotheses.iter().map(|hypothesis| hypothesis.log_weight));
        self.hypotheses.iter().zip(weights).collect()
    }

    /// Of the best choice, once a probe at `at` has found these logarithms.
    fn worth_after(&self, at: usize, time: f64, power: f64) -> f64 {
        let weights = weights(self.hypotheses.iter().map(|hypothesis| hypothesis.log_weight_after(at, time, power)));
        let mut most = self.sure_saving();
        for other in self.untried() {
            let mut worth = 0.0;
            for (hypothesis, weight) in self.hypotheses.iter().zip(&weights).filter(|(_, weight)| **weight > 1e-3) {
                let (log_time, time_variance) = hypothesis.time.given(at, time, other);
                let (log_power, _) = hypothesis.power.given(at, power, other);
                worth += weight * self.worth(log_time, time_variance, log_power);
            }
            most = most.max(worth);
        }
        most
    }

    /// Of probing at `at`, over what the `likely` hypotheses expect it to find.
    fn worth_of_probe(&self, at: usize, likely: &[(&Hypothesis, f64)]) -> f64 {
        let mut worth = 0.0;
        for (Hypothesis { time, power, .. }, weight) in likely {
            let deviation = time.covariance[at][at].max(0.0).sqrt();
            for deviations in OUTCOMES {
                worth += weight * self.worth_after(at, time.means[at] + deviations * deviation, power.means[at]);
            }
        }
        worth
    }

    /// The limit to try next. `None` when every limit has been tried.
    pub fn next_cap_w(&self) -> Option<f64> {
        let mut likely = self.weighted_hypotheses();
        likely.sort_by(|a, b| b.1.total_cmp(&a.1));
        likely.truncate(MOST_HYPOTHESES_AHEAD);
        let probes = self.untried().map(|at| (self.worth_of_probe(at, &likely), at));
        let (_, at) = probes.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(self.caps_w[at])
    }

    /// Takes in what a run found. One at none of this prober's limits is ignored.
    pub fn observe(&mut self, point: Point) {
        let Some(at) = self.caps_w.iter().position(|&cap_w| cap_w == point.cap_w) else { return };
        let time = (point.time / self.default.time).ln();
        let power = (point.power_w / self.default.power_w).ln();
        for hypothesis in &mut self.hypotheses {
            hypothesis.log_weight +=
                hypothesis.time.log_likelihood(at, time) + hypothesis.power.log_likelihood(at, power);
            hypothesis.time.observe(at, time);
            hypothesis.power.observe(at, power);
        }
        self.measured[at] = Some(point.beside(self.default));
    }

    /// One limit's effect, measured or expected, and what choosing it is worth.
    fn judge(&self, at: usize, hypotheses: &[(&Hypothesis, f64)]) -> (Effect, f64) {
        if let Some(effect) = self.measured[at] {
            return (effect, effect.saving);
        }
        let mut log_time = 0.0;
        let mut log_power = 0.0;
        let mut worth = 0.0;
        for (Hypothesis { time, power, .. }, weight) in hypotheses {
            log_time += weight * time.means[at];
            log_power += weight * power.means[at];
            worth += weight * self.worth(time.means[at], time.covariance[at][at], power.means[at]);
        }
        (Effect::foreseen(self.caps_w[at], log_time, log_power), worth)
    }

    /// Each limit's effect, measured or expected, and the one to choose.
    pub fn conclude(&self) -> (Vec<Effect>, Effect) {
        let hypotheses = self.weighted_hypotheses();
        let judged: Vec<(Effect, f64)> = (0..self.caps_w.len()).map(|at| self.judge(at, &hypotheses)).collect();
        let allowed = judged.iter().filter(|(effect, _)| effect.slowdown <= self.most_slowdown);
        let chosen = match allowed.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some(&(effect, _)) => effect,
            None => self.default.beside(self.default),
        };
        (judged.into_iter().map(|(effect, _)| effect).collect(), chosen)
    }

    /// Probes a measured sweep, of which it sees only the default and the limits that it asks for.
    pub fn replay(history: &[&Sweep], sweep: &Sweep, probes: usize, most_slowdown: f64) -> Option<Self> {
        let caps_w: Vec<f64> = sweep.points.iter().map(|point| point.cap_w).collect();
        let mut prober = Self::new(history, &caps_w, *sweep.points.last()?, most_slowdown);
        for _ in 0..probes {
            let Some(cap_w) = prober.next_cap_w() else { break };
            prober.observe(*sweep.points.iter().find(|point| point.cap_w == cap_w)?);
        }
        Some(prober)
    }
}

/// How well a few probes choose, on workloads whose whole sweeps were measured.
#[derive(Clone, Debug, Serialize)]
pub struct ProbingScore {
    /// How many were replayed.
    pub workloads: usize,
    /// What the chosen limits did.
    pub probing: Record,
    /// What the best limits would have done.
    pub hindsight: Record,
    /// The first's saving over the second's. A choice that was too slow counts as saving nothing.
    pub share_of_hindsight: Option<f64>,
}

/// The measured effects of the limit that probing chooses, and of the best one.
fn outcome(history: &[&Sweep], sweep: &Sweep, probes: usize, most_slowdown: f64) -> Option<(Effect, Effect)> {
    let (_, expected) = Prober::replay(history, sweep, probes, most_slowdown)?.conclude();
    let effects = sweep.effects();
    let chosen = *effects.iter().find(|effect| effect.cap_w == expected.cap_w)?;
    Some((chosen, best(&effects, most_slowdown)?))
}

/// The sum of the savings, of which one that came too slowly counts only if it is a loss.
fn earned(effects: &[Effect], most_slowdown: f64) -> f64 {
    let is_allowed = |effect: &Effect| effect.slowdown <= most_slowdown + 1e-12;
    effects.iter().map(|effect| if is_allowed(effect) { effect.saving } else { effect.saving.min(0.0) }).sum()
}

fn other_tasks<'s>(workloads: &[(usize, &str, &'s Sweep)], gpu: usize, task: &str) -> Vec<&'s Sweep> {
    let others = workloads.iter().filter(|&&(other_gpu, other_task, _)| other_gpu == gpu && other_task != task);
    others.map(|&(.., sweep)| sweep).collect()
}

/// Each workload is a GPU, a task and a sweep. It is probed knowing only the same GPU's other tasks.
pub fn score_probing(workloads: &[(usize, &str, &Sweep)], probes: usize, most_slowdown: f64) -> ProbingScore {
    let (chosen, ideal): (Vec<Effect>, Vec<Effect>) = workloads
        .par_iter()
        .filter_map(|&(gpu, task, sweep)| outcome(&other_tasks(workloads, gpu, task), sweep, probes, most_slowdown))
        .unzip();
    let share = earned(&chosen, most_slowdown) / earned(&ideal, most_slowdown);
    ProbingScore {
        workloads: chosen.len(),
        probing: Record::of(&chosen, most_slowdown),
        hindsight: Record::of(&ideal, most_slowdown),
        share_of_hindsight: if share.is_finite() { Some(share) } else { None },
    }
}
