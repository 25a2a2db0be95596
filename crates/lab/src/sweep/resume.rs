//! Goes on with a sweep where it stopped.

use super::{ClockChoice, Request, conclude, lock};
use crate::catalogue::Catalogue;
use crate::recording::Recording;
use crate::tables::{self, Outcome, Refit};
use crate::{Error, Host, RigSpec, Setup};
use picojoule_bench::{Bench, resting_clock_mhz};
use picojoule_store::{
    RunWriter, StoreError, claim, clear_false_start, is_run, latest_sweep, now, read_calibration, read_run, runs_within,
};
use picojoule_sweep::resume::{self, ResumeError};
use picojoule_sweep::{Loading, Selection};
use picojoule_types::{GpuChoice, Method, Resumption, Run, RunInfo};
use std::path::Path;

/// `None` if the folder holds no run, so that one is to be started there.
pub fn resume(
    given: &Setup,
    catalogue: &Catalogue,
    request: &Request,
    host: &mut dyn Host,
) -> Result<Option<Outcome>, Error> {
    let folder = given.out.clone().or_else(latest_sweep).ok_or(Error::NothingToResume)?;
    if !is_run(&folder) {
        if !runs_within(&folder).is_empty() {
            return Err(StoreError::HoldsRuns(folder).into());
        }
        if folder.is_dir() {
            clear_false_start(&folder, &claim(&folder)?)?;
        }
        return Ok(None);
    }
    let _claim = claim(&folder)?;
    let run = read_run(&folder)?;
    let method = request.method(run.info.method)?;
    let is_over = resume::is_over(&run, request);
    match (Sitting { folder: &folder, given, catalogue, request, method, is_over }).measure(run, host) {
        Ok(Some(outcome)) => Ok(Some(outcome)),
        // A finished run needs no rig, but says so if it is offered the wrong one.
        Err(error) if !is_over || matches!(error, Error::CannotResume { .. }) => Err(error),
        _ => Ok(Some(tables::fit(&folder, &Refit::default())?)),
    }
}

struct Sitting<'a> {
    folder: &'a Path,
    given: &'a Setup,
    catalogue: &'a Catalogue,
    request: &'a Request,
    method: Method,
    is_over: bool,
}

impl Sitting<'_> {
    fn require<T>(&self, checked: Result<T, ResumeError>) -> Result<T, Error> {
        checked.map_err(|cause| Error::CannotResume { folder: self.folder.to_owned(), cause })
    }

    /// The rig that is given, or else the run's own.
    fn rig(&self, info: &RunInfo) -> Result<RigSpec, Error> {
        let mut first = match &info.rig_file {
            Some(text) => RigSpec::parse(text, &info.rig.name)?,
            None => RigSpec::load(None, None)?,
        };
        // In a box, a card has only some of its file's meters.
        first.rig.meters.retain(|meter| info.rig.meters.iter().any(|own| own.port == meter.port));
        let given = &self.given.rig;
        // The folder may have come from anywhere, so it does not get to choose a program to run.
        let program = first.rig.meters.iter().find(|meter| meter.kind.as_str() == "command");
        if let Some(meter) = program.filter(|_| given.text.is_none()) {
            return self.require(Err(ResumeError::RunsAProgram(meter.port.clone())));
        }
        let mut spec = if given.text.is_some() { given.clone() } else { first.clone() };
        spec.rig.gpu = if given.rig.gpu == GpuChoice::default() { info.rig.gpu.clone() } else { given.rig.gpu.clone() };
        self.require(resume::check_rig(&first, &spec))?;
        Ok(spec)
    }

    /// `None` for a run that is over, once it has passed every check.
    fn measure(&self, mut run: Run, host: &mut dyn Host) -> Result<Option<Outcome>, Error> {
        let info = &run.info;
        let order = self.require(resume::continued_order(info, self.request, self.given.seed, self.given.jit))?;
        self.require(resume::check_method(&info.method, &self.method))?;
        let out = Some(self.folder.to_owned());
        let setup = Setup {
            rig: self.rig(info)?,
            seed: Some(info.seed),
            out,
            jit: order.jit,
            calibration: None,
            ..*self.given
        };
        let clock = info.locked_clock_mhz.filter(|_| !self.is_over).map(ClockChoice::Mhz);
        let resting_mhz = if clock.is_some() { resting_clock_mhz(&setup.rig, host)? } else { None };
        let mut bench = Bench::open(&setup.rig, info.seed, info.resumed.len() as u32 + 1, host)?;
        self.require(resume::check_bench(info, &bench))?;
        if let Some(path) = &self.given.calibration
            && info.calibration != Some(read_calibration(path, &info.gpu)?)
        {
            return self.require(Err(ResumeError::OtherCalibration));
        }
        let selection = Selection::of_order(self.catalogue, &order);
        let selection = self.require(selection.map_err(|error| ResumeError::OtherCatalogue(error.to_string())))?;
        let sensing = bench.sensing();
        if let Some(choice) = clock {
            bench.expect_lock(choice)?;
        }
        let mut recording =
            Recording::prepare_after(Some(&run), &setup, bench, &selection, Loading::Tried(&order.axes), host)?;
        self.require(resume::check_same("the tools", &info.tools, &recording.info.tools))?;
        self.require(resume::check_catalogue(&run.benchmarks, &mut recording.kernels.benchmarks))?;
        if self.is_over {
            return Ok(None);
        }

        let (_, lock) = lock(&mut recording, clock, resting_mhz)?;
        let plan = self.request.plan(&order, info.method, setup.order_seed(), &selection, sensing);
        let info = &mut run.info;
        let picojoule_version = recording.info.picojoule_version.clone();
        info.resumed.push(Resumption { started: now(), command_line: host.command_line(), picojoule_version });
        info.warnings.add_all(recording.info.warnings.clone());
        info.cards_beside = info.cards_beside.max(setup.cards_beside);
        info.order = Some(order);
        info.finished = None;
        let writer = RunWriter::reopen(self.folder, info, &run.plateaus)?;
        let run = recording.record_after(run, writer, host, |session| picojoule_sweep::sweep(session, &plan))?;
        conclude(&recording, run, lock).map(Some)
    }
}
