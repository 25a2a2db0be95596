//! The power limit that saves most energy within a slowdown: from a sweep, from telemetry, or around a command.

mod columns;
mod live;
mod sweeps;
mod telemetry;

pub use live::Live;
pub use picojoule_learn::cap::{Effect, ProbingScore, Record, TelemetryScore};

use crate::{Error, Host, model_file};
use picojoule_learn::cap::{self, Point, Prober, Sweep, Telemetry, TelemetryModel};
use picojoule_store::replace;
use picojoule_types::{Origin, Series};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use sweeps::{Workload, read_sweeps};
use telemetry::read_telemetry;

const KIND: &str = "cap";
const USUAL_PROBES: usize = 2;
/// Of the default limit, where nothing says how low a card goes.
const LOWEST_SHARE: f64 = 0.5;
const STEP_W: f64 = 5.0;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// As a fraction.
    pub most_slowdown: f64,
    pub data: Vec<PathBuf>,
    /// For sweeps that have no header.
    pub columns: Vec<String>,
    pub telemetry: Vec<PathBuf>,
    pub limit_w: Option<f64>,
    pub model: Option<PathBuf>,
    /// Sweeps of other workloads on this model of GPU.
    pub history: Vec<PathBuf>,
    pub probes: Option<usize>,
    /// The limit may be changed, for as long as the command runs.
    pub applies: bool,
    pub out: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Advice {
    /// These three are `None` for a table of several workloads, each of which has its own.
    pub cap_w: Option<f64>,
    pub saving: Option<f64>,
    pub slowdown: Option<f64>,
    pub leave_alone: bool,
    pub is_measured: bool,
    pub basis: String,
    pub origin: Option<Origin>,
    pub labels: BTreeMap<String, String>,
    pub effects: Vec<Effect>,
    pub workloads: Vec<Advice>,
    /// The command's run under the advised limit: its seconds and watts.
    pub applied: Option<Point>,
    pub warnings: Vec<String>,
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

    fn of_probes(prober: &Prober, probes: usize, history: usize) -> Self {
        let (effects, chosen) = prober.conclude();
        Self::new(effects, Some(chosen), format!("the default and {probes} probe(s), with {history} earlier sweep(s)"))
    }
}

fn read_all(paths: &[PathBuf], request: &Request, notes: &mut Vec<String>) -> Result<Vec<Vec<Workload>>, Error> {
    paths.iter().map(|path| read_sweeps(path, &request.columns, notes)).collect()
}

fn from_sweeps(request: &Request, history: &[&Sweep], notes: &mut Vec<String>) -> Result<Advice, Error> {
    let advise = |Workload { labels, sweep }: Workload| {
        let probed = request
            .probes
            .and_then(|probes| Some((Prober::replay(history, &sweep, probes, request.most_slowdown)?, probes)));
        let advice = match probed {
            Some((prober, probes)) => Advice::of_probes(&prober, probes.min(sweep.points.len() - 1), history.len()),
            None => Advice::new(
                sweep.effects(),
                cap::best(&sweep.effects(), request.most_slowdown),
                "the measured sweep".into(),
            ),
        };
        Advice { labels, ..advice }
    };
    let mut workloads: Vec<Advice> =
        read_all(&request.data, request, notes)?.into_iter().flatten().map(advise).collect();
    let only = if workloads.len() == 1 { workloads.pop() } else { None };
    Ok(only.unwrap_or(Advice { basis: "each workload's own sweep".into(), workloads, ..Advice::default() }))
}

fn from_telemetry(path: &Path, request: &Request, notes: &mut Vec<String>) -> Result<Advice, Error> {
    let telemetry = read_telemetry(path, request.limit_w, notes)?;
    let model: Option<TelemetryModel> =
        request.model.as_deref().map(|path| model_file::read(path, KIND)).transpose()?;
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
    let damaged = request.model.as_deref().filter(|_| effects.iter().any(|it| !it.saving.is_finite()));
    damaged.map_or(Ok(()), |path| Err(model_file::damaged(path)))?;
    notes.extend(
        model.is_none().then(|| {
            "Without --model, the saving and the slowdown are guesses. Measure before you rely on them.".into()
        }),
    );
    notes.extend(model.filter(|model| !model.has_seen(&telemetry)).map(|_| {
        format!(
            "The model was trained on nothing like {:.0} W under a limit of {:.0} W, so its figures are guesses.",
            telemetry.power_w, telemetry.limit_w
        )
    }));
    let chosen = cap::best(&effects, request.most_slowdown);
    Ok(Advice::new(effects, chosen, basis.into()))
}

fn page(advice: &Advice, most_slowdown: f64) -> String {
    let section = |advice: &Advice| {
        let series = |name: &str, pick: fn(&Effect) -> Option<f64>, measured_only: bool| {
            let own = advice.effects.iter().filter(|it| it.is_measured || !measured_only);
            Series { name: name.into(), points: own.filter_map(|it| Some((it.cap_w, pick(it)?))).collect() }
        };
        let both = |measured_only| {
            vec![
                series("energy saved", |it| Some(100.0 * it.saving), measured_only),
                series("slowdown", |it| Some(100.0 * it.slowdown), measured_only),
            ]
        };
        let (verdict, temperature) = (describe(advice), series("temperature", |it| it.temperature_c, true));
        picojoule_report::TradeOff { verdict, lines: both(false), dots: both(true), temperature }
    };
    let sections: Vec<_> = if advice.workloads.is_empty() {
        vec![section(advice)]
    } else {
        advice.workloads.iter().map(section).collect()
    };
    picojoule_report::cap_page(
        &sections,
        100.0 * most_slowdown,
        advice.origin,
        &advice.warnings.iter().map(picojoule_types::Warning::uncoded).collect(),
    )
}

/// One workload's advice, in a sentence.
pub fn describe(advice: &Advice) -> String {
    let labels: String = advice.labels.iter().map(|(name, value)| format!("{name} {value}, ")).collect();
    let [cap_w, saving, slowdown] = [advice.cap_w, advice.saving, advice.slowdown].map(Option::unwrap_or_default);
    let verdict = match advice.leave_alone {
        true => format!("leave the limit at {cap_w:.0} W"),
        false => format!(
            "a limit of {cap_w:.0} W {} {:.1} % of the energy, with {:+.1} % time",
            if advice.is_measured { "saves" } else { "should save" },
            100.0 * saving,
            100.0 * slowdown
        ),
    };
    format!("{labels}by {}: {verdict}.", advice.basis)
}

fn save(advice: &Advice, probed: &[Point], request: &Request) -> Result<(), Error> {
    let Some(out) = &request.out else { return Ok(()) };
    std::fs::create_dir_all(out).map_err(|source| Error::Unwritable { path: out.clone(), source })?;
    if let Some(origin) = advice.origin.filter(|_| !probed.is_empty()) {
        let line = |it: &Point| {
            format!(
                "{},{},{},{},{origin}\n",
                it.cap_w,
                it.time,
                it.power_w,
                it.temperature_c.map(|c| c.to_string()).unwrap_or_default()
            )
        };
        let lines: String = probed.iter().map(line).collect();
        replace(&out.join("sweep.csv"), format!("power_limit,time,power,temperature,origin\n{lines}").as_bytes())?;
    }
    Ok(replace(&out.join("report.html"), page(advice, request.most_slowdown).as_bytes())?)
}

pub fn advise(request: &Request, mut live: Option<Live>, host: &mut dyn Host) -> Result<Advice, Error> {
    request.out.as_deref().map(picojoule_store::check_vacant).transpose()?;
    let (mut notes, mut probed) = (Vec::new(), Vec::new());
    let history = read_all(&request.history, request, &mut notes)?;
    let history: Vec<&Sweep> = history.iter().flatten().map(|it| &it.sweep).collect();
    let mut advice = match (&request.telemetry[..], &mut live) {
        ([path], _) if request.data.is_empty() => from_telemetry(path, request, &mut notes)?,
        ([], _) if !request.data.is_empty() => from_sweeps(request, &history, &mut notes)?,
        ([], Some(live)) => {
            let advice;
            (advice, probed) = live.advise(request, &history, host)?;
            advice
        }
        _ => return Err(Error::CapSources("advice comes from sweeps, from one log of telemetry, or from a command")),
    };
    advice.warnings.append(&mut notes);
    if let Some(live) = live.as_mut().filter(|_| probed.is_empty()) {
        let cap_w = advice
            .cap_w
            .filter(|_| request.applies)
            .ok_or(Error::CapSources("a command is run under one workload's advice, and only with --apply"))?;
        let card = live.open(host)?;
        advice.applied =
            Some(live.run(&card, Some(cap_w).filter(|_| !advice.leave_alone), &mut advice.warnings, host)?);
    }
    save(&advice, &probed, request)?;
    Ok(advice)
}

/// The nth log goes with the nth sweep.
fn pairs(request: &Request) -> Result<Vec<(Telemetry, Sweep)>, Error> {
    let (sweeps, notes) = (read_all(&request.data, request, &mut Vec::new())?, &mut Vec::new());
    if sweeps.len() != request.telemetry.len() || sweeps.iter().any(|all| all.len() != 1) {
        return Err(Error::CapSources(
            "a model needs one log of telemetry for each sweep, in the same order, and one workload in each",
        ));
    }
    let pair = |(path, Workload { sweep, .. }): (&PathBuf, Workload)| {
        Ok((read_telemetry(path, sweep.points.last().map(|it| it.cap_w), notes)?, sweep))
    };
    request.telemetry.iter().zip(sweeps.into_iter().flatten()).map(pair).collect()
}

/// Returns the number of sweeps.
pub fn train(request: &Request, out: &picojoule_store::Destination) -> Result<usize, Error> {
    let pairs = pairs(request)?;
    let model = TelemetryModel::train(&pairs.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>());
    model_file::write(out, KIND, &model.map_err(|error| Error::learning(&request.data, error))?)?;
    Ok(pairs.len())
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Scores {
    Probing(ProbingScore),
    Telemetry(TelemetryScore),
}

/// With telemetry, scores the model. Without, scores probing: each file is a GPU, and no workload learns from its own task.
pub fn evaluate(request: &Request, task_column: Option<&str>) -> Result<Scores, Error> {
    if !request.telemetry.is_empty() {
        let score = cap::score_telemetry(
            &pairs(request)?.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>(),
            request.most_slowdown,
        );
        return Ok(Scores::Telemetry(score.map_err(|error| Error::learning(&request.data, error))?));
    }
    let (gpus, mut workloads) = (read_all(&request.data, request, &mut Vec::new())?, Vec::new());
    for (gpu, workload) in gpus.iter().enumerate().flat_map(|(gpu, own)| own.iter().map(move |it| (gpu, it))) {
        let task = task_column.and_then(|name| workload.labels.get(name));
        let task = task.ok_or(Error::CapSources(
            "scoring probes needs --task-column, naming a column that tells workloads apart",
        ))?;
        workloads.push((gpu, task.as_str(), &workload.sweep));
    }
    Ok(Scores::Probing(cap::score_probing(&workloads, request.probes.unwrap_or(USUAL_PROBES), request.most_slowdown)))
}
