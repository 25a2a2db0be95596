//! The power limit that saves most energy within a slowdown: from a sweep, from telemetry, or around a command.

pub use picojoule_learn::cap::Record;
pub use picojoule_learn::cap::advice::{Advice, Request, Scores, describe};

use crate::recording::check_out;
use crate::{Destination, Error, Host, RigSpec, Watches};
use picojoule_bench::measure::{Repeats, measure};
use picojoule_bench::{BenchError, Card};
use picojoule_learn::LearnError;
use picojoule_learn::cap::{Point, Prober, Sweep, advice};
use picojoule_report::TradeOff;
use picojoule_store::{create_folder, files, read_model, replace, write_model};
use picojoule_types::{Format, MeasuringPoint, Warnings};
use std::{path::Path, process::Command};

/// A program to run on a card.
pub struct Live<'a> {
    /// The card and its sensors.
    pub rig: &'a RigSpec,
    /// It does the same work each time.
    pub command: &'a mut Command,
    /// The limit may be lowered, for as long as the command runs.
    pub applies: bool,
}

impl Live<'_> {
    /// Runs it under the nearest limit to `cap_w` that the card takes and that is no higher than its own.
    fn run(&mut self, card: &Card, cap_w: f64, warnings: &mut Warnings, host: &mut dyn Host) -> Result<Point, Error> {
        let cap_w = cap_w.max(card.lowest_limit_w).min(card.own_limit_w);
        let mut limit = card.lower_limit(cap_w)?;
        let once = Repeats { count: 1, pause_s: 0.0 };
        let report = Watches::of_rig(self.rig, true, host)
            .and_then(|watches| measure(watches, self.command, once, &[None], host));
        let temperature_c = card.temperature_c();
        limit.undo()?;
        let report = report?;
        if host.is_interrupted() {
            return Err(BenchError::Interrupted.into());
        }
        if report.runs.iter().any(|run| run.exit_status != Some(0)) {
            return Err(Error::CommandFailed(cap_w));
        }
        for warning in report.warnings {
            if !warnings.has(&warning.code) {
                warnings.add(warning);
            }
        }
        let best = report.sources.iter().find(|source| Some(&source.name) == report.best.as_ref());
        let power_w = best.filter(|source| source.point == MeasuringPoint::Board).and_then(|source| source.mean_w);
        let reason = report.sources.iter().find_map(|source| source.reason.clone());
        let power_w = power_w.ok_or(reason.map_or(BenchError::Gaps, BenchError::NoFigure))?;
        Ok(Point { cap_w, time: report.time_s, power_w, temperature_c })
    }

    fn probe(
        &mut self,
        request: &Request,
        history: &[&Sweep],
        host: &mut dyn Host,
    ) -> Result<(Advice, Vec<Point>), Error> {
        let card = Card::open(self.rig, host)?;
        let mut warnings = Warnings::default();
        let mut points = vec![self.run(&card, card.own_limit_w, &mut warnings, host)?];
        let caps_w = advice::limits_to_try_w(card.lowest_limit_w, card.own_limit_w);
        let mut prober = Prober::new(history, &caps_w, points[0], request.most_slowdown);
        while self.applies && points.len() <= request.probe_count() {
            let Some(cap_w) = prober.next_cap_w() else { break };
            let point = self.run(&card, cap_w, &mut warnings, host)?;
            prober.observe(point);
            points.push(point);
        }
        if !self.applies {
            warnings.add(picojoule_bench::BenchWarning::NoLimitTried);
        }
        let found = Advice::of_probes(&prober, points.len() - 1, history.len());
        Ok((Advice { origin: Some(card.device.origin()), gpu: Some(card.device.label()), warnings, ..found }, points))
    }

    fn apply(&mut self, advice: &mut Advice, host: &mut dyn Host) -> Result<(), Error> {
        let Some(cap_w) = advice.cap_w.filter(|_| self.applies) else { return Err(LearnError::NothingToApply.into()) };
        let card = Card::open(self.rig, host)?;
        let cap_w = if advice.leave_alone { card.own_limit_w } else { cap_w };
        advice.gpu = Some(card.device.label());
        advice.applied = Some(self.run(&card, cap_w, &mut advice.warnings, host)?);
        Ok(())
    }
}

fn trade_off(advice: &Advice) -> TradeOff {
    let temperature = advice.temperatures();
    let setting = if advice.clock_mhz.is_some() { "Clock, MHz" } else { "Power limit, W" };
    TradeOff {
        setting,
        verdict: format!("Advice, {}", describe(advice)),
        lines: advice.curves(false),
        dots: advice.curves(true),
        temperature,
    }
}

fn save(advice: &Advice, probed: &[Point], most_slowdown: f64, out: &Path) -> Result<(), Error> {
    create_folder(out)?;
    if let Some(origin) = advice.origin.filter(|_| !probed.is_empty()) {
        replace(&out.join("sweep.csv"), advice::probes_csv(probed, origin).as_bytes())?;
    }
    let workloads = if advice.workloads.is_empty() { std::slice::from_ref(advice) } else { &advice.workloads };
    let sections: Vec<TradeOff> = workloads.iter().map(trade_off).collect();
    let page = picojoule_report::cap_page(&sections, 100.0 * most_slowdown, advice.origin, &advice.warnings);
    Ok(replace(&out.join(files::REPORT), page.as_bytes())?)
}

/// Advises a limit from the request's files, or else by probing `live`. With both, `live` is run under the advice.
///
/// `model` is a file from [`train`], for telemetry. The new or empty folder `out` gets a plot and the probes.
///
/// ```
/// use picojoule_lab::cap::{Request, advise};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let sweep = folder.join("sweep.csv");
/// std::fs::write(&sweep, "power_limit,time,power\n150,14,150\n200,10.2,200\n250,10,250\n")?;
/// let request = Request { most_slowdown: 0.05, data: vec![sweep], ..Request::default() };
/// assert_eq!(advise(&request, None, None, None, &mut picojoule_lab::Unattended)?.cap_w, Some(200.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn advise(
    request: &Request,
    model: Option<&Path>,
    live: Option<Live>,
    out: Option<&Path>,
    host: &mut dyn Host,
) -> Result<Advice, Error> {
    check_out(out)?;
    let (history, of_history) = request.read_history()?;
    let history: Vec<&Sweep> = history.iter().collect();
    let (mut advice, probed) = match live {
        Some(mut live) if request.needs_probes() => live.probe(request, &history, host)?,
        live => {
            let model = model.map(|path| read_model(path, Format::CapModel)).transpose()?;
            let mut advice = advice::advise(request, &history, model.as_ref())?;
            if let Some(mut live) = live {
                live.apply(&mut advice, host)?;
            }
            (advice, Vec::new())
        }
    };
    advice.warnings.add_all(of_history);
    if let Some(out) = out {
        save(&advice, &probed, request.most_slowdown, out)?;
    }
    Ok(advice)
}

/// Learns from sweeps and the nth log of telemetry for the nth of them. Returns the number of sweeps, and what was
/// noticed in reading them.
pub fn train(request: &Request, out: &Destination) -> Result<(usize, Warnings), Error> {
    let mut warnings = Warnings::default();
    let (model, sweeps) = advice::train(request, &mut warnings)?;
    write_model(out, Format::CapModel, &model)?;
    Ok((sweeps, warnings))
}

/// With telemetry, scores the model. Without, scores probing, and no workload learns from one of its own task.
pub fn evaluate(request: &Request, task_column: Option<&str>) -> Result<(Scores, Warnings), Error> {
    let mut warnings = Warnings::default();
    Ok((advice::evaluate(request, task_column, &mut warnings)?, warnings))
}
