//! `measure`.

use super::{Command, Context};
use crate::flags::{CalibrationFlag, Sources, parse_time, program};
use crate::output::{Output, banner_on, columns};
use crate::remedy::Exit;
use crate::terminal::Terminal;
use crate::text::power::{note, point, tenths};
use clap::Args;
use picojoule_lab::cards::card_name;
use picojoule_lab::measure::{CardEnergy, Energy, Repeats, Report, Request, measure};
use picojoule_lab::{Error, Host};
use picojoule_types::figure;
use std::{ffi::OsString, time::Duration};

/// Measure the energy of any program
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    sources: Sources,
    /// Run the program this many times; two or more give an interval
    #[arg(long, alias = "repeats", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: u32,
    /// Wait this long between runs
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_time)]
    pause: Duration,
    #[command(flatten)]
    calibration: CalibrationFlag,
    /// The program and its arguments. They are run as given, without a shell
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let calibration = self.calibration.calibration.clone();
        let mut terminal = Terminal::new();
        let watches = self.sources.watches(calibration.is_some(), &mut terminal)?;
        let request =
            Request { repeats: Repeats { count: self.repeat, pause_s: self.pause.as_secs_f64() }, calibration };
        let mut report = measure(watches, &mut program(&self.command, context.json), &request, &mut terminal)?;
        for warning in report.warnings.iter() {
            terminal.warn(warning);
        }
        let lost = report.fault.take().map(|fault| Error::Bench(fault.into()));
        let has_energy = report.sources.iter().any(|source| source.energy_j.is_some());
        let remedy = "The warnings say why. `picojoule doctor` checks the sensors.";
        let output = measurement(&report, terminal.is_interrupted()).stopped_by(lost.as_ref());
        Ok(output.require(has_energy, Exit::System, "no source gave an energy", remedy))
    }
}

fn energy_cells(name: String, source: &Energy, best: Option<&str>) -> [String; 6] {
    let interval = source.interval_j.map(|[low, high]| format!("{} to {}", figure(Some(low)), figure(Some(high))));
    let note = note(&source.name, best, source.shared, source.calibrated);
    [name, point(source.point), figure(source.energy_j), interval.unwrap_or("-".into()), tenths(source.mean_w), note]
}

/// The source of a card that is in the sum.
fn card_cells(card: &CardEnergy) -> Option<[String; 6]> {
    let source =
        card.sources.iter().find(|source| Some(&source.name) == card.best.as_ref()).or(card.sources.first())?;
    Some(energy_cells(format!("  {}: {}", card_name(card.index), source.name), source, None))
}

fn measurement(report: &Report, was_interrupted: bool) -> Output {
    let mut rows =
        report.sources.iter().map(|source| energy_cells(source.name.clone(), source, report.best.as_deref()));
    let rows = rows.next().into_iter().chain(report.cards.iter().filter_map(card_cells)).chain(rows);
    let runs = report.counted_runs;
    let mut lines = vec![banner_on(report.origin, report.gpu.as_ref())];
    lines.push(format!("{runs} run(s) of {:.3} s, idle power included", report.time_s));
    lines.extend(columns(["source", "point", ">J", ">95 % interval", ">mean W", ""], rows));
    lines.extend((runs == 1).then(|| "One run has no interval: add --repeat 5.".into()));
    let failure = report.runs.iter().find(|run| run.exit_status != Some(0));
    lines.extend(failure.map(|run| match run.exit_status {
        Some(status) => format!("The program failed with status {status}."),
        None => "A signal ended the program.".into(),
    }));
    let exit = match failure {
        _ if was_interrupted => Exit::Interrupted,
        Some(_) => Exit::AnswerIsNo,
        None => Exit::Done,
    };
    let mut output = Output::new(lines, report);
    output.exit = exit;
    output
}
