//! `runs`.

use super::{Command, Context};
use crate::flags::Force;
use crate::output::{Output, columns, warning_lines};
use clap::Args;
use picojoule_lab::runs::{RUNS, Report, Request, list};
use picojoule_lab::{Error, parse_gpu_choice};
use picojoule_report::{HISTORY_HEADINGS, history_cells};
use picojoule_types::GpuChoice;
use picojoule_types::history::ListedRun;
use std::path::PathBuf;

/// List the results on disk, and draw one card's history
#[derive(Args)]
pub struct Flags {
    /// The folder to search, with all that lies beneath it
    #[arg(default_value = RUNS, value_name = "DIR")]
    folder: PathBuf,
    /// Only this card, by its UUID or the start of one; adds its floor, gain and rows over time
    #[arg(long, value_name = "UUID", value_parser = parse_uuid)]
    gpu: Option<String>,
    /// Only from this day on, such as 2027-06-30
    #[arg(long, value_name = "DATE", value_parser = picojoule_types::parse_day)]
    since: Option<String>,
    /// Draw that card's history as an HTML page
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

fn parse_uuid(text: &str) -> Result<String, String> {
    match parse_gpu_choice(text)? {
        GpuChoice::Uuid(uuid) => Ok(uuid),
        GpuChoice::Index(_) => {
            Err("an index differs from machine to machine; give the UUID that `picojoule runs` lists".into())
        }
    }
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let out = self.out.as_ref().map(|path| self.force.at(path));
        let request = Request { folder: self.folder.clone(), uuid: self.gpu.clone(), since: self.since.clone(), out };
        Ok(self.render(&list(&request, || context.catalogue())?))
    }
}

fn cells(run: &ListedRun) -> [String; 6] {
    let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
    let origin = run.origin.map(|origin| origin.to_string());
    [
        or_dash(&run.started),
        run.kind.to_string(),
        or_dash(&run.driver),
        or_dash(&run.verdict),
        or_dash(&origin),
        run.path.display().to_string(),
    ]
}

impl Flags {
    fn render(&self, report: &Report) -> Output {
        let mut lines = Vec::new();
        for own in report.runs.chunk_by(|a, b| a.uuid == b.uuid) {
            let model = own.iter().find_map(|run| run.gpu.as_deref()).unwrap_or("an unnamed GPU");
            lines.push(own[0].uuid.as_ref().map_or(
                "Merged, imported and copied tables, and other results that name no one card".into(),
                |uuid| format!("{uuid}, {model}"),
            ));
            let table = columns(["started", "kind", "driver", "verdict", "origin", "folder"], own.iter().map(cells));
            lines.extend(table.into_iter().map(|line| format!("  {line}")));
            lines.push(String::new());
        }
        if let Some(history) = report.history.as_ref().filter(|history| !history.is_empty()) {
            lines.extend(columns(HISTORY_HEADINGS, history.iter().map(history_cells)));
            lines.push(String::new());
        }
        lines.extend(warning_lines(&report.warnings));
        lines.push(format!("{} run(s) in {}", report.runs.len(), self.folder.display()));
        lines.extend(self.out.iter().map(|path| format!("The history is drawn in {}", path.display())));
        Output::new(lines, report)
    }
}
