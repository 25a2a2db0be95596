//! `experiment`, and the hidden command that it runs under the profiler.

use super::{Command, Context};
use crate::flags::RecordingFlags;
use crate::output::{Output, banner, columns};
use crate::remedy::Exit;
use crate::terminal::Terminal;
use clap::{Args, ValueEnum};
use picojoule_lab::experiment::{self, Answer, Experiment, Finding, Report};
use picojoule_lab::{Error, errors::GpuError};
use picojoule_types::figure;
use std::ffi::OsString;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Does NVML answer, and how quickly?
    Nvml,
    /// Does each loop run, and compute on the GPU what it does on the interpreter?
    Loops,
    /// Does a brief measurement read the same as one of 10 s?
    Holds,
    /// Does each level of memory serve its row? Needs Nsight Compute
    Levels,
    /// Idle, full load, idle, with NVML polled every 10 ms
    Steps,
    /// Loads that switch about as fast as NVML updates
    SquareWaves,
    /// Is power a straight line in the issue rate?
    RateLadder,
    /// Is power a straight line in the number of busy SMs?
    SmLadder,
    /// Does the floor depend on the kernel that holds it?
    Floors,
    /// Does an opcode cost the same beside two different helper instructions?
    Companions,
    /// Does power follow temperature alike under load and at rest?
    HeatStep,
}

/// Test the sensor, or an assumption of the method, on this card
#[derive(Args)]
pub struct Flags {
    name: Name,
    #[command(flatten)]
    recording: RecordingFlags,
    /// Only show that it runs; the findings mean little
    #[arg(long)]
    short: bool,
}

impl Flags {
    fn record(&self) -> Result<Report, Error> {
        let setup = self.recording.setup()?;
        let host = &mut Terminal::new();
        let experiment = match self.name {
            Name::Nvml => Experiment::Nvml,
            Name::Loops => Experiment::Loops,
            Name::Holds => Experiment::Holds,
            Name::Steps => Experiment::Steps,
            Name::SquareWaves => Experiment::SquareWaves,
            Name::RateLadder => Experiment::RateLadder,
            Name::SmLadder => Experiment::SmLadder,
            Name::Floors => Experiment::Floors,
            Name::HeatStep => Experiment::HeatStep,
            Name::Companions => return experiment::two_companions(&setup, self.short, host),
            Name::Levels => return experiment::levels(&setup, |uuid| self.profiled_command(uuid), host),
        };
        experiment::record(&setup, experiment, self.short, host)
    }

    fn profiled_command(&self, uuid: &str) -> Result<Vec<OsString>, GpuError> {
        let mut words = crate::embedded::program()
            .map_err(|error| GpuError::Worker(format!("cannot find this program: {error}")))?;
        words.extend(["launch-levels", "--gpu", uuid].map(OsString::from));
        if self.recording.jit {
            words.push("--jit".into());
        }
        Ok(words)
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let report = self.record()?;
        let has_figure = report.findings.iter().any(|finding| finding.value.is_some()) || !report.plateaus.is_empty();
        Ok(render(&report).require(
            has_figure,
            Exit::System,
            "nothing was measured",
            "The findings say what is missing.",
        ))
    }
}

/// What `experiment levels` runs under the profiler
#[derive(Args)]
pub struct LaunchLevels {
    #[command(flatten)]
    recording: RecordingFlags,
}

impl Command for LaunchLevels {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        experiment::launch_levels(&self.recording.setup()?, &mut Terminal::impatient())?;
        Ok(Output::text("Each level's row was launched.".into()))
    }
}

fn word(answer: Answer) -> &'static str {
    match answer {
        Answer::Yes => "yes",
        Answer::CannotTell => "cannot tell",
        Answer::No => "NO",
    }
}

/// A count has no decimals, and nor has what is zero but for rounding.
fn number(value: f64) -> String {
    if (value - value.round()).abs() < 1e-5 { format!("{}", value.round() as i64) } else { figure(Some(value)) }
}

fn line(finding: &Finding) -> String {
    let mut text = format!("{:12} {}", finding.verdict.map_or("-", word), finding.name);
    if let Some(value) = finding.value {
        text += &format!(": {}", number(value));
        text.extend(finding.half_width.map(|half_width| format!(" ± {}", number(half_width))));
        text += format!(" {}", finding.unit).trim_end();
    } else if !finding.unit.is_empty() || finding.allowed.is_some() {
        text += ": not known";
    }
    let allowed = finding.allowed.filter(|[low, high]| low < high);
    text.extend(allowed.map(|[low, high]| format!(" (allowed: {} to {})", number(low), number(high))));
    text
}

fn render(report: &Report) -> Output {
    let rows = report.plateaus.iter().map(|each| {
        let [clock, temperature] = [each.clock_mhz, each.temperature_c].map(figure);
        let power = each.power_w.map_or("-".into(), |power_w| format!("{power_w:.1}"));
        let (blocks, warps) = (each.blocks.to_string(), each.warps_per_block.to_string());
        [each.benchmark.clone(), blocks, warps, power, clock, temperature, each.throttled_by.join(", ")]
    });
    let mut lines = vec![banner(report.origin).to_owned()];
    if !report.plateaus.is_empty() {
        lines.extend(columns(["kernel", ">SMs", ">warps", ">W", ">MHz", ">°C", "throttled by"], rows));
    }
    lines.push("\nFindings:".into());
    lines.extend(report.findings.iter().map(line));
    lines.push(format!("{}\nVerdict: {}.", report.question, word(report.verdict)));
    lines.push(format!("The recording is in {}", report.run.display()));
    Output::new(lines, report).answer_is_no(report.verdict == Answer::No)
}
