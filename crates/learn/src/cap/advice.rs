//! Advice on a power limit, from sweeps, from telemetry or from probes; and the scores of that advice.

use super::read_sweeps::{Workload, read_sweeps};
use super::read_telemetry::read_telemetry;
use super::support::Noise;
use super::{AtClock, Effect, Point, Prober, ProbingScore, Sweep, Telemetry, TelemetryModel, TelemetryScore};
use crate::warning::CapWarning;
use crate::{LearnError, cap};
use picojoule_tabular::Cell;
use picojoule_types::{Origin, Series, Warnings};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const USUAL_PROBES: usize = 2;
/// Of the default limit, where nothing says how low a card goes.
const LOWEST_SHARE: f64 = 0.5;
const STEP_W: f64 = 5.0;
/// A setting that is too slow is mentioned if it saves this much more than the advised one.
const NOTABLE_SAVING: f64 = 0.02;
/// From the lowest limit that a card takes to the one that it has.
const PROBING_STEPS: u32 = 12;

/// What advice is to rest on.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// As a fraction.
    pub most_slowdown: f64,
    /// Measured sweeps.
    pub data: Vec<PathBuf>,
    /// For sweeps that have no header.
    pub columns: Vec<String>,
    /// Logs of one GPU at work under its default limit.
    pub telemetry: Vec<PathBuf>,
    /// The default limit, for a log that lacks it.
    pub limit_w: Option<f64>,
    /// Sweeps of other workloads on this model of GPU.
    pub history: Vec<PathBuf>,
    /// How many limits or clocks may be tried beyond the default.
    pub probes: Option<usize>,
    /// For a sweep over clocks: those that its curve is to have too.
    pub at_mhz: Vec<f64>,
}

/// A limit, and what it should save and cost.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Advice {
    /// These three are `None` for a table of several workloads, each of which has its own.
    pub cap_w: Option<f64>,
    /// In its place, for a sweep over clocks.
    pub clock_mhz: Option<f64>,
    /// Of the energy, as a fraction.
    pub saving: Option<f64>,
    /// The added time, as a fraction.
    pub slowdown: Option<f64>,
    /// No lower limit saves anything within the slowdown.
    pub leave_alone: bool,
    /// The advised limit was itself measured.
    pub is_measured: bool,
    /// What it rests on, in words.
    pub basis: String,
    /// Of the probes, if any were run.
    pub origin: Option<Origin>,
    /// The card that the command ran on, if it did.
    pub gpu: Option<picojoule_types::GpuLabel>,
    /// The cells that name its workload, by column.
    pub labels: BTreeMap<String, String>,
    /// Every limit that was weighed, from the lowest.
    pub effects: Vec<Effect>,
    /// Likewise every clock.
    pub curve: Vec<AtClock>,
    /// Each workload's own, where a table has several.
    pub workloads: Vec<Advice>,
    /// The command's run under the advised limit: its seconds and watts.
    pub applied: Option<Point>,
    /// What was assumed or left out.
    #[serde(flatten)]
    pub warnings: Warnings,
}

impl Advice {
    fn new(effects: Vec<Effect>, chosen: Option<Effect>, basis: String) -> Self {
        let chosen = chosen.filter(|it| it.saving > 0.0).or(effects.last().copied());
        Self {
            cap_w: chosen.map(|it| it.cap_w),
            saving: chosen.map(|it| it.saving),
            slowdown: chosen.map(|it| it.slowdown),
            leave_alone: chosen.as_ref() == effects.last(),
            is_measured: chosen.is_some_and(|it| it.is_measured),
            basis,
            effects,
            ..Self::default()
        }
    }

    /// What so many probes found, guided by so many earlier sweeps.
    pub fn of_probes(prober: &Prober, probes: usize, history: usize) -> Self {
        let (effects, chosen) = prober.conclude();
        Self::new(effects, Some(chosen), format!("the default and {probes} probe(s), with {history} earlier sweep(s)"))
    }

    fn series(&self, name: &str, pick: fn(&Effect) -> Option<f64>, measured_only: bool) -> Series {
        let all = self.effects.iter().copied().chain(self.curve.iter().map(AtClock::effect));
        let effects = all.filter(|effect| effect.is_measured || !measured_only);
        Series {
            name: name.into(),
            points: effects.filter_map(|effect| Some((effect.cap_w, pick(&effect)?))).collect(),
        }
    }

    /// The saving and the slowdown against the limit, in percent.
    pub fn curves(&self, measured_only: bool) -> Vec<Series> {
        vec![
            self.series("energy saved", |effect| Some(100.0 * effect.saving), measured_only),
            self.series("slowdown", |effect| Some(100.0 * effect.slowdown), measured_only),
        ]
    }

    /// The chip's temperature against the limit, where it was measured.
    pub fn temperatures(&self) -> Series {
        self.series("temperature", |effect| effect.temperature_c, true)
    }
}

/// By file.
fn read_any(paths: &[PathBuf], request: &Request, warnings: &mut Warnings) -> Result<Vec<Vec<Workload>>, LearnError> {
    paths.iter().map(|path| Ok(read_sweeps(path, &request.columns, warnings)?)).collect()
}

/// As [`read_any`], for what knows only limits.
fn read_all(paths: &[PathBuf], request: &Request, warnings: &mut Warnings) -> Result<Vec<Vec<Workload>>, LearnError> {
    let all = read_any(paths, request, warnings)?;
    if all.iter().flatten().any(|workload| workload.is_of_clocks) { Err(LearnError::ClocksForLimits) } else { Ok(all) }
}

/// The best of the `effects` whose saving lies beyond the noise.
fn best_supported(effects: &[Effect], sweep: &Sweep, noise: &Noise, request: &Request) -> Option<Effect> {
    let nearest = |effect: &Effect| sweep.points.partition_point(|point| point.cap_w < effect.cap_w);
    let supported: Vec<Effect> =
        effects.iter().filter(|effect| noise.supports(effect, nearest(effect))).copied().collect();
    cap::best(&supported, request.most_slowdown)
}

fn from_effects(effects: Vec<Effect>, workload: &Workload, request: &Request, warnings: &mut Warnings) -> Advice {
    let chosen = best_supported(&effects, &workload.sweep, &workload.noise, request);
    if let Some(seeming) = cap::best(&effects, request.most_slowdown).filter(|it| chosen.is_none() && it.saving > 0.0) {
        let unit = if workload.is_of_clocks { "MHz" } else { "W" };
        warnings.add(CapWarning::WithinNoise { setting: seeming.cap_w, unit, saving: seeming.saving });
    }
    Advice { labels: workload.labels.clone(), ..Advice::new(effects, chosen, "the measured sweep".into()) }
}

pub(super) fn from_clocks(workload: &Workload, request: &Request, warnings: &mut Warnings) -> Advice {
    let points = &workload.sweep.points;
    let curve = cap::clocks::curve(&workload.sweep, &request.at_mhz).unwrap_or_default();
    let is_within = |it: &&AtClock| {
        points.iter().any(|at| at.cap_w <= it.clock_mhz) && points.iter().any(|at| at.cap_w >= it.clock_mhz)
    };
    let effects: Vec<Effect> = curve.iter().filter(is_within).map(AtClock::effect).collect();
    if effects.len() < curve.len() && !warnings.has(CapWarning::ClocksOutside.as_ref()) {
        warnings.add(CapWarning::ClocksOutside);
    }
    if points.len() == 2 && !warnings.has(CapWarning::TwoClocks.as_ref()) {
        warnings.add(CapWarning::TwoClocks);
    }
    let advice = from_effects(effects, workload, request, warnings);
    Advice { cap_w: None, clock_mhz: advice.cap_w, effects: Vec::new(), curve, ..advice }
}

fn from_sweep(
    workload: Workload,
    request: &Request,
    history: &[&Sweep],
    warnings: &mut Warnings,
) -> Result<Advice, LearnError> {
    let sweep = &workload.sweep;
    match (workload.is_of_clocks, request.probes) {
        (true, None) => return Ok(from_clocks(&workload, request, warnings)),
        (true, Some(_)) => return Err(LearnError::ClocksForLimits),
        (false, _) if !request.at_mhz.is_empty() => return Err(LearnError::LimitsForClocks),
        (false, _) => {}
    }
    if let Some(probes) = request.probes
        && let Some(prober) = Prober::replay(history, sweep, probes, request.most_slowdown)
    {
        let advice = Advice::of_probes(&prober, probes.min(sweep.points.len() - 1), history.len());
        return Ok(Advice { labels: workload.labels, ..advice });
    }
    Ok(from_effects(sweep.effects(), &workload, request, warnings))
}

fn from_sweeps(request: &Request, history: &[&Sweep], warnings: &mut Warnings) -> Result<Advice, LearnError> {
    let mut workloads = Vec::new();
    for workload in read_any(&request.data, request, warnings)?.into_iter().flatten() {
        workloads.push(from_sweep(workload, request, history, warnings)?);
    }
    let only = if workloads.len() == 1 { workloads.pop() } else { None };
    Ok(only.unwrap_or(Advice { basis: "each workload's own sweep".into(), workloads, ..Advice::default() }))
}

fn from_telemetry(
    path: &Path,
    request: &Request,
    model: Option<&TelemetryModel>,
    warnings: &mut Warnings,
) -> Result<Advice, LearnError> {
    let telemetry = read_telemetry(path, request.limit_w, warnings)?;
    let lowest_w = telemetry.limit_w * model.as_ref().map_or(LOWEST_SHARE, |model| model.least_share.max(0.05));
    let lower = ((lowest_w / STEP_W).ceil() as u32..).map(|step| f64::from(step) * STEP_W);
    let caps_w: Vec<f64> =
        lower.take_while(|cap_w| *cap_w < telemetry.limit_w).take(1000).chain([telemetry.limit_w]).collect();
    let (effects, basis) = match &model {
        Some(model) => (model.effects(&telemetry, &caps_w), "telemetry and a trained model"),
        None => (
            caps_w.iter().map(|&cap_w| cap::rule_of_thumb(&telemetry, cap_w)).collect(),
            "telemetry and a rule of thumb",
        ),
    };
    if model.is_some() && effects.iter().any(|effect| !effect.saving.is_finite()) {
        return Err(LearnError::DamagedModel);
    }
    match model {
        None => warnings.add(CapWarning::RuleOfThumb),
        Some(model) if model.has_seen(&telemetry) => {}
        Some(_) => warnings.add(CapWarning::UnlikeTraining { power_w: telemetry.power_w, limit_w: telemetry.limit_w }),
    }
    let chosen = cap::best(&effects, request.most_slowdown);
    Ok(Advice::new(effects, chosen, basis.into()))
}

/// One workload's advice, in words. `most_slowdown` is the fraction that it was held to.
pub fn describe(advice: &Advice, most_slowdown: f64) -> String {
    let labels: String = advice.labels.iter().map(|(name, value)| format!("{name} {value}, ")).collect();
    let [cap_w, saving, slowdown] = [advice.cap_w, advice.saving, advice.slowdown].map(Option::unwrap_or_default);
    let (what, setting) = match advice.clock_mhz {
        Some(mhz) => ("clock", format!("{mhz:.0} MHz")),
        None => ("limit", format!("{cap_w:.0} W")),
    };
    let all = advice.effects.iter().copied().chain(advice.curve.iter().map(AtClock::effect));
    let verdict = if advice.leave_alone {
        format!("leave the {what} at {setting}")
    } else {
        let saves = if advice.is_measured { "saves" } else { "should save" };
        let unit = if advice.clock_mhz.is_some() { "MHz" } else { "W" };
        let usual =
            all.clone().filter(|it| it.saving == 0.0 && it.slowdown == 0.0).max_by(|a, b| a.cap_w.total_cmp(&b.cap_w));
        let against = usual.map(|it| format!(", against {:.0} {unit}", it.cap_w)).unwrap_or_default();
        format!(
            "a {what} of {setting} {saves} {:.1} % of the energy, with {:+.1} % time{against}",
            100.0 * saving,
            100.0 * slowdown
        )
    };
    let more = all.filter(|it| it.slowdown > most_slowdown && it.saving > saving + NOTABLE_SAVING);
    let hint = more.max_by(|a, b| a.saving.total_cmp(&b.saving)).map(|it| {
        let [saved, slower, allowed] = [it.saving, it.slowdown, most_slowdown].map(|share| 100.0 * share);
        format!(" Saving {saved:.1} % would take {slower:+.1} % time, where --max-slowdown allows {allowed:.1} %.")
    });
    format!("{labels}by {}: {verdict}.{}", advice.basis, hint.unwrap_or_default())
}

/// Whole watts from a card's lowest limit up, and then its own.
pub fn limits_to_try_w(lowest_w: f64, own_w: f64) -> Vec<f64> {
    let step_w = (own_w - lowest_w) / f64::from(PROBING_STEPS);
    let lower = (0..PROBING_STEPS).map(|step| (lowest_w + step_w * f64::from(step)).ceil());
    let mut caps_w: Vec<f64> = lower.filter(|cap_w| *cap_w < own_w).chain([own_w]).collect();
    caps_w.dedup();
    caps_w
}

/// Probes as a table of a sweep, which can serve as history. `setting` heads the column of what was varied.
pub fn probes_csv(setting: &str, probed: &[Point], origin: Origin) -> String {
    let mut rows = Vec::new();
    for point in probed {
        let [cap_w, time, power_w] = [point.cap_w, point.time, point.power_w].map(Cell::number);
        rows.push([cap_w, time, power_w, Cell::optional(point.temperature_c), Cell::text(origin)]);
    }
    picojoule_tabular::to_csv(&[setting, "time", "power", "temperature", "origin"], rows)
}

impl Request {
    /// It has neither sweeps nor telemetry, so only probes can give advice.
    pub fn needs_probes(&self) -> bool {
        self.data.is_empty() && self.telemetry.is_empty()
    }

    /// How many limits to try beyond the default.
    pub fn probe_count(&self) -> usize {
        self.probes.unwrap_or(USUAL_PROBES)
    }

    /// The earlier sweeps, and what was noticed in reading them.
    pub fn read_history(&self) -> Result<(Vec<Sweep>, Warnings), LearnError> {
        let mut warnings = Warnings::default();
        let files = read_all(&self.history, self, &mut warnings)?;
        let sweeps = files.into_iter().flatten().map(|workload| workload.sweep).collect();
        Ok((sweeps, warnings))
    }
}

/// Advice from the request's sweeps, or from its one log of telemetry.
pub fn advise(request: &Request, history: &[&Sweep], model: Option<&TelemetryModel>) -> Result<Advice, LearnError> {
    let mut warnings = Warnings::default();
    let mut advice = match (&request.telemetry[..], request.data.is_empty()) {
        ([path], true) => from_telemetry(path, request, model, &mut warnings)?,
        ([], false) => from_sweeps(request, history, &mut warnings)?,
        _ => return Err(LearnError::MixedSources),
    };
    advice.warnings.add_all(warnings);
    Ok(advice)
}

/// The nth log goes with the nth sweep.
fn pairs(request: &Request, warnings: &mut Warnings) -> Result<Vec<(Telemetry, Sweep)>, LearnError> {
    let sweeps = read_all(&request.data, request, warnings)?;
    if sweeps.len() != request.telemetry.len() || sweeps.iter().any(|all| all.len() != 1) {
        return Err(LearnError::UnpairedLogs);
    }
    let pair = |(path, Workload { sweep, .. }): (&PathBuf, Workload)| {
        Ok((read_telemetry(path, sweep.points.last().map(|it| it.cap_w), warnings)?, sweep))
    };
    request.telemetry.iter().zip(sweeps.into_iter().flatten()).map(pair).collect()
}

/// Returns the model, and the number of sweeps that it learned from.
pub fn train(request: &Request, warnings: &mut Warnings) -> Result<(TelemetryModel, usize), LearnError> {
    let pairs = pairs(request, warnings)?;
    let model = TelemetryModel::train(&pairs.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>());
    Ok((model.map_err(|error| LearnError::in_files(&request.data, error))?, pairs.len()))
}

/// How well advice did on sweeps whose best limit is known.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Scores {
    /// Of advice from a few probes.
    Probing(ProbingScore),
    /// Of advice from a model of telemetry.
    Telemetry(TelemetryScore),
}

/// With telemetry, scores the model. Without, scores probing: each file is a GPU, and no workload learns from its own task.
pub fn evaluate(request: &Request, task_column: Option<&str>, warnings: &mut Warnings) -> Result<Scores, LearnError> {
    if !request.telemetry.is_empty() {
        let score = cap::score_telemetry(
            &pairs(request, warnings)?.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>(),
            request.most_slowdown,
        );
        return Ok(Scores::Telemetry(score.map_err(|error| LearnError::in_files(&request.data, error))?));
    }
    let gpus = read_all(&request.data, request, warnings)?;
    let mut workloads = Vec::new();
    for (gpu, workload) in gpus.iter().enumerate().flat_map(|(gpu, own)| own.iter().map(move |it| (gpu, it))) {
        let task = task_column.and_then(|name| workload.labels.get(name));
        let task = task.ok_or(LearnError::NoTaskColumn)?;
        workloads.push((gpu, task.as_str(), &workload.sweep));
    }
    Ok(Scores::Probing(cap::score_probing(&workloads, request.probes.unwrap_or(USUAL_PROBES), request.most_slowdown)))
}
