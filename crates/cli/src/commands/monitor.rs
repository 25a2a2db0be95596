//! `monitor`.

use super::{Command, Context};
use crate::flags::{Sources, parse_time};
use crate::output::{Output, banner_on, warning_lines};
use crate::remedy::Exit;
use crate::terminal::Terminal;
use crate::text::power::totals;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::cards::card_name;
use picojoule_lab::monitor::{Report, Request, monitor};
use std::{path::PathBuf, time::Duration};

/// Watch and record power
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    sources: Sources,
    /// Stop after this long, such as 3s or 10m [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// The folder to record to, which must be new or empty [default: a new folder in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let duration_s = self.duration.map(|duration| duration.as_secs_f64());
        let host = &mut Terminal::new();
        let watched =
            monitor(self.sources.watches(false, host)?, &Request { duration_s, out: self.out.clone() }, host)?;
        let has_power = watched.result.sources.iter().any(|source| source.mean_w.is_some());
        let remedy = "Watch for longer. `picojoule doctor` checks the sensors.";
        Ok(render(&watched.result).stopped_by(watched.stopped.as_ref()).require(
            has_power,
            Exit::System,
            "no source gave a power",
            remedy,
        ))
    }
}

fn render(report: &Report) -> Output {
    let mut lines = vec![format!("{}, for {:.1} s", banner_on(report.origin, report.gpu.as_ref()), report.duration_s)];
    lines.extend(totals(&report.sources, report.best.as_deref()));
    for card in &report.cards {
        let name = card.index.map(card_name).unwrap_or_default();
        lines.push(format!("\n{name}: {}", card.gpu.as_ref().map(ToString::to_string).unwrap_or_default()));
        lines.extend(totals(&card.sources, card.best.as_deref()));
    }
    lines.extend(warning_lines(&report.warnings));
    lines.extend(report.notes.iter().cloned());
    lines.extend(report.folder.iter().map(|folder| format!("The recording is in {}", folder.display())));
    let mut output = Output::new(lines, report);
    if report.was_cut_short {
        output.exit = Exit::Interrupted;
    }
    output
}
