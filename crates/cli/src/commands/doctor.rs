//! `doctor`.

use super::{Command, Context};
use crate::flags::RigFlags;
use crate::output::Output;
use crate::remedy::{Diagnosis, Exit, METERS_MISS, sharing};
use crate::terminal::Terminal;
use crate::text::cards::each_in_full;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::doctor::{Check, Finding, doctor, over_cards};
use serde::Serialize;
use serde_json::json;

/// Check the driver, GPU, NVML, tools and meters, and say how to mend each fault
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    rig: RigFlags,
    /// Undo a locked clock or a power limit that a killed picojoule left on the GPU
    #[arg(long)]
    fix: bool,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let host = &mut Terminal::new();
        let Some(rig) = self.rig.cards(None, host)? else {
            return Ok(render(&doctor(&self.rig.spec()?, self.fix, host)));
        };
        let output = each_in_full(&over_cards(rig, self.fix, host), |checks| render(checks));
        let is_ready = output.status() == Exit::Done;
        let verdict = if is_ready { "All cards are ready to sweep." } else { "Not all cards are ready to sweep." };
        Ok(output.with_field("ready", is_ready).with_line(verdict))
    }
}

#[derive(Serialize)]
struct Line {
    name: &'static str,
    status: &'static str,
    detail: String,
    remedy: Option<String>,
    code: Option<String>,
}

fn line(check: &Check<Error>) -> Line {
    let name = check.name;
    let (status, diagnosis) = match &check.finding {
        Finding::Good(detail) => return Line { name, status: "ok", detail: detail.clone(), remedy: None, code: None },
        Finding::Shared(why) => ("warning", sharing(why)),
        Finding::PartlyMetered(missed) => {
            let code = Some("partly-metered".into());
            return Line { name, status: "warning", detail: (*missed).into(), remedy: Some(METERS_MISS.into()), code };
        }
        Finding::Doubtful(error) => ("warning", Diagnosis::of(error)),
        Finding::Faulty(error) => ("fault", Diagnosis::of(error)),
    };
    Line { name, status, detail: diagnosis.cause, remedy: Some(diagnosis.remedy), code: Some(diagnosis.code) }
}

fn render(checks: &[Check<Error>]) -> Output {
    let mut exit = Exit::Done;
    for check in checks {
        if let Finding::Faulty(error) = &check.finding
            && exit != Exit::System
        {
            exit = Diagnosis::of(error).exit;
        }
    }
    let found: Vec<Line> = checks.iter().map(line).collect();
    let mut lines = Vec::new();
    for Line { name, status, detail, remedy, .. } in &found {
        lines.push(format!("{status:8} {name:16} {detail}"));
        lines.extend(remedy.iter().map(|remedy| format!("{:25} remedy: {remedy}", "")));
    }
    let is_ready = exit == Exit::Done;
    lines.push(if is_ready { "\nReady to sweep." } else { "\nNot ready to sweep." }.into());
    let mut output = Output::new(lines, json!({ "ready": is_ready, "checks": found }));
    output.exit = exit;
    output
}
