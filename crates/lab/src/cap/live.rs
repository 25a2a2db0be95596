//! Runs a program under several power limits or clocks, and puts the card back after each run.

use super::{Advice, Request};
use crate::{Error, Host, RigSpec, Watches};
use picojoule_bench::measure::{Repeats, measure};
use picojoule_bench::{BenchError, Card, Setting};
use picojoule_learn::LearnError;
use picojoule_learn::cap::{Point, Prober, Sweep, advice, clock_probes};
use picojoule_types::{MeasuringPoint, Warnings};
use std::process::Command;

/// Stands for the card's own clock until the first run has shown it.
const OWN_CLOCK: f64 = 0.0;

/// A program to run on a card.
pub struct Live<'a> {
    /// The card and its sensors.
    pub rig: &'a RigSpec,
    /// It does the same work each time.
    pub command: &'a mut Command,
    /// The limit may be lowered, for as long as the command runs.
    pub applies: bool,
    /// The clock is lowered instead.
    pub varies_clock: bool,
}

impl Live<'_> {
    /// Runs it once, and then undoes the `setting`, whose watts or MHz are `value`.
    fn run(
        &mut self,
        card: &Card,
        value: f64,
        mut setting: Setting,
        warnings: &mut Warnings,
        host: &mut dyn Host,
    ) -> Result<Point, Error> {
        let once = Repeats { count: 1, pause_s: 0.0 };
        let report = Watches::of_rig(self.rig, true, host)
            .and_then(|watches| measure(watches, self.command, once, &[None], host));
        let temperature_c = card.temperature_c();
        setting.undo()?;
        let report = report?;
        if host.is_interrupted() {
            return Err(BenchError::Interrupted.into());
        }
        if report.runs.iter().any(|run| run.exit_status != Some(0)) {
            return Err(Error::CommandFailed(match self.varies_clock {
                true if value == OWN_CLOCK => "at the card's own clock".into(),
                true => format!("at a clock of {value:.0} MHz"),
                false => format!("under a limit of {value:.0} W"),
            }));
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
        Ok(Point { cap_w: value, time: report.time_s, power_w, temperature_c })
    }

    /// The run that the others are compared with, on the card as it was found.
    fn run_unchanged(
        &mut self,
        card: &Card,
        value: f64,
        warnings: &mut Warnings,
        host: &mut dyn Host,
    ) -> Result<Point, Error> {
        // A first run compiles kernels and fills caches. Beside it, any lower setting would seem to cost no time.
        if self.applies {
            self.run(card, value, Setting::none(), &mut Warnings::default(), host)?;
        }
        self.run(card, value, Setting::none(), warnings, host)
    }

    /// Runs it under the nearest limit to `cap_w` that the card takes and that is no higher than its own.
    fn run_under(
        &mut self,
        card: &Card,
        cap_w: f64,
        warnings: &mut Warnings,
        host: &mut dyn Host,
    ) -> Result<Point, Error> {
        let cap_w = cap_w.max(card.lowest_limit_w).min(card.own_limit_w);
        self.run(card, cap_w, card.lower_limit(cap_w)?, warnings, host)
    }

    /// The first runs show the clock that the card gives this work, and whether something already holds it.
    pub(super) fn probe_clocks(
        &mut self,
        request: &Request,
        host: &mut dyn Host,
    ) -> Result<(Advice, Vec<Point>), Error> {
        let card = Card::open(self.rig, host)?;
        let mut warnings = Warnings::default();
        let (first, own) = card.watch_clock(|| self.run_unchanged(&card, OWN_CLOCK, &mut warnings, host))?;
        let first = first?;
        let own_mhz = own.usual_mhz.ok_or(BenchError::NeverWoke)?;
        let mut points = vec![Point { cap_w: own_mhz.into(), ..first }];
        while let Some(mhz) = clock_probes::next_mhz(&points, request) {
            let setting = card.lock_clock(mhz, own.habits)?;
            points.push(self.run(&card, mhz.into(), setting, &mut warnings, host)?);
        }
        let found = clock_probes::conclude(&points, request, &mut warnings);
        Ok((Advice { origin: Some(card.device.origin()), gpu: Some(card.device.label()), warnings, ..found }, points))
    }

    pub(super) fn probe_limits(
        &mut self,
        request: &Request,
        history: &[&Sweep],
        host: &mut dyn Host,
    ) -> Result<(Advice, Vec<Point>), Error> {
        let card = Card::open(self.rig, host)?;
        let mut warnings = Warnings::default();
        let mut points = vec![self.run_unchanged(&card, card.own_limit_w, &mut warnings, host)?];
        let caps_w = advice::limits_to_try_w(card.lowest_limit_w, card.own_limit_w);
        let mut prober = Prober::new(history, &caps_w, points[0], request.most_slowdown);
        while self.applies && points.len() <= request.probe_count() {
            let Some(cap_w) = prober.next_cap_w() else { break };
            let point = self.run_under(&card, cap_w, &mut warnings, host)?;
            prober.observe(point);
            points.push(point);
        }
        let mut found = Advice::of_probes(&prober, points.len() - 1, history.len());
        if !self.applies {
            warnings.add(picojoule_bench::BenchWarning::NoLimitTried);
        } else if let Some(cap_w) = found.cap_w {
            let last = self.run_under(&card, cap_w, &mut warnings, host)?;
            // A limit that proves too slow is no longer advised.
            if !found.is_measured && last.beside(points[0]).slowdown > request.most_slowdown {
                prober.observe(last);
                points.push(last);
                found = Advice::of_probes(&prober, points.len() - 1, history.len());
            }
            found.applied = Some(last);
        }
        Ok((Advice { origin: Some(card.device.origin()), gpu: Some(card.device.label()), warnings, ..found }, points))
    }

    pub(super) fn apply(&mut self, advice: &mut Advice, host: &mut dyn Host) -> Result<(), Error> {
        let Some(cap_w) = advice.cap_w.filter(|_| self.applies) else { return Err(LearnError::NothingToApply.into()) };
        let card = Card::open(self.rig, host)?;
        let cap_w = if advice.leave_alone { card.own_limit_w } else { cap_w };
        advice.gpu = Some(card.device.label());
        advice.applied = Some(self.run_under(&card, cap_w, &mut advice.warnings, host)?);
        Ok(())
    }
}
