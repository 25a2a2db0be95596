//! `setup`.

use super::{Command, Context};
use crate::flags::{Force, PointName, Sources};
use crate::output::{Output, banner_on, columns};
use crate::terminal::Terminal;
use crate::text::power::{point, tenths};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::setup::{Meter, Report, Request, setup};
use std::path::PathBuf;

/// Find the meters and the rails that feed the card, and write a rig file
#[derive(Args)]
#[command(mut_arg("meter", |meter| meter.help("A meter whose kind you know; may be repeated [default: try every USB port]").long_help(None)))]
pub struct Flags {
    #[command(flatten)]
    sources: Sources,
    /// Find out which meter is on this port; may be repeated
    #[arg(long, value_name = "PORT")]
    port: Vec<String>,
    /// What the one meter is wired to [default: judged by its rails]
    #[arg(long, value_name = "POINT")]
    point: Option<PointName>,
    /// The rig file to write
    #[arg(long, value_name = "RIG")]
    out: PathBuf,
    #[command(flatten)]
    force: Force,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let request = Request {
            rig: self.sources.spec()?,
            ports: self.port.clone(),
            point: self.point.map(Into::into),
            out: self.force.at(&self.out),
        };
        Ok(render(&setup(&request, &mut Terminal::new())?))
    }
}

fn meter_lines(meter: &Meter) -> Vec<String> {
    let config = &meter.config;
    let mut lines = vec![format!("\n{}: {}", config.source().name, meter.identity)];
    let rows = meter.rises.iter().map(|rail| {
        let other = config.other_rail(&rail.name).unwrap_or_default();
        let verdict = if rail.follows_load { "feeds the card" } else { other };
        [rail.name.clone(), tenths(Some(rail.low_w)), format!("{:+.1}", rail.rise_w), verdict.to_owned()]
    });
    lines.extend(columns(["rail", ">at rest W", ">rise W", ""], rows));
    lines.push(format!("Its point is `{}`.", point(config.point)));
    lines
}

fn render(report: &Report) -> Output {
    let mut lines = vec![banner_on(report.origin, Some(&report.gpu))];
    lines.extend(report.ports.iter().map(|port| format!("{}: {}", port.path, port.found)));
    lines.extend(report.meters.iter().flat_map(meter_lines));
    lines.push(String::new());
    lines.extend(report.nvml_rise_w.map(|rise_w| format!("NVML rose by {rise_w:.1} W.")));
    lines.extend(report.notes.iter().cloned());
    let rig = report.rig.display();
    lines.push(format!("The rig file is {rig}. Next, check NVML against the meter: picojoule agree --rig {rig}"));
    Output::new(lines, report)
}
