//! Does this card's sensor agree with the meter, and by how much is it to be corrected?

pub use picojoule_agree::{DateOrder, LogOptions, LogRequest, Report};

use crate::cards::{BoxSetup, OfCard, card_name, on_each};
use crate::experiment::{Recorded, record_run};
use crate::recording::check_out;
use crate::{Error, Host, Setup};
use picojoule_agree::Comparison;
use picojoule_bench::{BenchError, LoadStep};
use picojoule_store::{check_no_agreement, create_folder, files, new_folder, now, replace, write_json};
use picojoule_sweep::{Experiment, SweepError};
use picojoule_types::{MeterRecord, Plateau, Purpose, Record, Run, RunInfo};
use std::path::Path;

/// What only the person at the bench can say. Each replaces what picojoule would find.
#[derive(Clone, Debug, Default)]
pub struct Particulars {
    /// Without one, the user who is logged in.
    pub operator: Option<String>,
    /// NVML gives none for a GeForce card, nor does a log.
    pub card_serial: Option<String>,
    /// Of the first meter.
    pub meter_serial: Option<String>,
    /// The day until which the first meter's own calibration holds.
    pub meter_due: Option<String>,
}

impl Particulars {
    fn complete(&self, report: &mut Report, mut record: Record) {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        record.operator = self.operator.clone().or(user);
        record.card_serial = self.card_serial.clone().or(record.card_serial);
        record.picojoule_version = env!("CARGO_PKG_VERSION").into();
        if let Some(meter) = record.meters.first_mut() {
            meter.serial = self.meter_serial.clone().or(meter.serial.take());
            meter.calibration_due = self.meter_due.clone().or(meter.calibration_due.take());
        }
        for (name, due) in record.overdue() {
            report.agreement.notes.push(format!("The meter's own calibration ran out on {due}: {name}."));
        }
        report.record = record;
    }
}

fn record_of(info: &RunInfo) -> Record {
    let mut meters = Vec::new();
    for (meter, identity) in info.rig.meters.iter().zip(&info.meter_identities) {
        let name = format!("{identity}, as {}", meter.source().name);
        meters.push(MeterRecord { name, serial: meter.serial.clone(), calibration_due: meter.calibration_due.clone() });
    }
    Record {
        date: info.started.clone(),
        host: std::fs::read_to_string("/proc/sys/kernel/hostname").ok().map(|name| name.trim().to_owned()),
        card: Some(info.gpu.name.clone()),
        card_serial: info.gpu_serial.clone(),
        driver: info.driver.clone(),
        meters,
        ..Record::default()
    }
}

/// The staircase's lowest rung against the full loads. A rest would also change what the host draws.
fn lightest_to_heaviest(run: &Run) -> LoadStep {
    let of = |purpose| run.plateaus.iter().filter(move |plateau| plateau.purpose == purpose);
    let lowest = of(Purpose::Ladder).min_by_key(|rung| rung.blocks);
    let full = of(Purpose::Row).filter(|load| Some(&load.benchmark) == lowest.map(|rung| &rung.benchmark));
    LoadStep {
        low: lowest.map(Plateau::steady_window).into_iter().collect(),
        high: full.map(Plateau::steady_window).collect(),
    }
}

fn publish(mut report: Report, comparison: &Comparison, folder: &Path) -> Result<Report, Error> {
    create_folder(folder)?;
    report.folder = Some(folder.to_owned());
    match report.to_calibration(comparison) {
        Ok(calibration) => write_json(report.calibration.insert(folder.join(files::CALIBRATION)), &calibration)?,
        Err(reason) => report.agreement.notes.push(format!("No calibration was written: {reason}.")),
    }
    write_json(&folder.join(files::AGREEMENT), &report)?;
    let page = picojoule_report::agreement_page(
        &report.agreement,
        &report.record,
        report.gpu_uuid.as_deref(),
        report.origin,
        &report.provenance,
    );
    replace(&folder.join(files::REPORT), page.as_bytes())?;
    Ok(report)
}

/// Drives the card through loads, and compares what NVML and the meters made of them. `short` trades the intervals'
/// width for time.
///
/// ```
/// use picojoule_lab::{RigSpec, Setup, Unattended, agree};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let setup = Setup { out: Some(folder.join("run")), ..Setup::new(RigSpec::load(Some("sim".as_ref()), None)?) };
/// let report = agree::on_rig(&setup, 5.0, true, &Default::default(), &mut Unattended)?;
/// // The simulated NVML reads 5 % low.
/// let gain = report.agreement.readings[0].gain.clone()?;
/// assert!((gain.value - 0.95).abs() < 0.02);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn on_rig(
    setup: &Setup,
    tolerance_percent: f64,
    short: bool,
    particulars: &Particulars,
    host: &mut dyn Host,
) -> Result<Report, Error> {
    let experiment = Experiment::Agreement { meter_interval_s: picojoule_meter::slowest_meter_s(&setup.rig.rig) };
    let Recorded { folder, run, other_cards } = record_run(setup, experiment, short, host)?;
    if let Err(rail) = lightest_to_heaviest(&run).check_rails(&run.info.rig, &run.readings) {
        return Err(SweepError::ForgottenRail(rail).into());
    }
    let sources = picojoule_bench::run_totals(&run).unwrap_or_default();
    match picojoule_agree::from_run(&run, &other_cards, sources, tolerance_percent) {
        Ok((mut report, comparison)) => {
            // One listing may be of our own last worker.
            if run.readings.nvml.iter().filter(|poll| poll.processes > Some(1)).count() > 1 {
                report.agreement.notes.push("Another process used the GPU, so the loads include its work.".into());
            }
            particulars.complete(&mut report, record_of(&run.info));
            publish(report, &comparison, &folder)
        }
        Err(cause) => Err(Error::Stopped { folder, can_resume: false, cause: Box::new(cause.into()) }),
    }
}

/// The same for each card of a box, into a folder of its own. Cards behind one wall meter take turns.
pub fn over_cards(
    mut setup: BoxSetup,
    tolerance_percent: f64,
    short: bool,
    particulars: &Particulars,
    host: &mut dyn Host,
) -> Result<Vec<OfCard<Report>>, Error> {
    check_out(setup.out.as_deref())?;
    if particulars.card_serial.is_some() {
        return Err(BenchError::OneGpuOnly.into());
    }
    let folder = setup.out.clone().unwrap_or_else(|| new_folder(&format!("{}-agree", now())));
    let at_once = if setup.rig.wall_meters.is_empty() { setup.at_once.unwrap_or(usize::MAX) } else { 1 };
    Ok(on_each(std::mem::take(&mut setup.rig.cards), at_once, host, |index, spec, host| {
        let own = setup.of_card(index, spec.with_meters(&setup.rig.wall_meters)?, folder.join(card_name(index)));
        on_rig(&own, tolerance_percent, short, particulars, host)
    }))
}

/// Lines up a log of NVML's with a meter's, and compares them. Writes nothing without a folder `out`.
pub fn from_logs(request: &LogRequest, particulars: &Particulars, out: Option<&Path>) -> Result<Report, Error> {
    if let Some(folder) = out {
        check_no_agreement(folder)?;
    }
    let (mut report, comparison) = picojoule_agree::from_logs(request)?;
    let meter =
        comparison.meter.as_ref().map(|meter| MeterRecord { name: meter.name.clone(), ..MeterRecord::default() });
    particulars.complete(&mut report, Record { date: now(), meters: Vec::from_iter(meter), ..Record::default() });
    match out {
        Some(folder) => publish(report, &comparison, folder),
        None => Ok(report),
    }
}
