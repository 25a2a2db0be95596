//! `run`.

use super::{Command, Context};
use crate::flags::{Force, Kernel, RigFlags, Tracing, parse_time};
use crate::output::{Output, banner};
use crate::terminal::Terminal;
use crate::text::counts::profile_lines;
use clap::Args;
use picojoule_lab::run::{self, Counting, Number, SavedCounts};
use picojoule_lab::{Destination, Error, Host};
use picojoule_types::figure;
use std::{path::PathBuf, time::Duration};

/// A longer buffer shows this many values from each end.
const VALUES_AT_EACH_END: usize = 16;

/// Check a launch, run it on a GPU or the interpreter, and print its buffers
#[derive(Args)]
#[command(mut_arg("grid", |grid| grid.required(true)))]
pub struct Flags {
    #[command(flatten)]
    kernel: Kernel,
    /// Run on the interpreter, with every access checked. Needs no GPU
    #[arg(long, conflicts_with_all = ["rig", "gpu", "energy", "timeout"])]
    emulate: bool,
    /// Give up emulating after this many warp instructions
    #[arg(long, value_name = "N", default_value_t = 20_000_000, requires = "emulate")]
    max_steps: u64,
    #[command(flatten)]
    rig: RigFlags,
    /// Then repeat the launch for some seconds, and measure its energy
    #[arg(long)]
    energy: bool,
    /// Give up on a launch that takes longer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_time)]
    timeout: Duration,
    /// Seeds the buffers that are random
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Save each buffer's raw bytes in this folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    counting: CountFlags,
}

impl Flags {
    fn request(&self) -> Result<run::Request, Error> {
        let place = if self.emulate {
            run::Where::Emulator { most_steps: self.max_steps }
        } else {
            let rig = Box::new(self.rig.spec()?);
            run::Where::Gpu { rig, deadline_s: self.timeout.as_secs_f64().max(0.001), with_energy: self.energy }
        };
        let Self { kernel, seed, out, .. } = self;
        Ok(run::Request {
            file: kernel.file(),
            kernel: kernel.flags.kernel.clone(),
            launch: kernel.flags.launch(),
            seed: *seed,
            place,
            out: out.clone(),
            counting: self.counting.counting(),
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Counting", mut_arg("trace", |trace| trace.requires("count")))]
struct CountFlags {
    /// Then run it with counters, and write a profile for `analyze` and `predict`
    #[arg(long)]
    count: bool,
    /// Where the profile goes
    #[arg(long, value_name = "FILE", default_value = "counts.json", requires = "count")]
    profile: PathBuf,
    #[command(flatten)]
    force: Force,
    /// Count only threads, and neither warps nor guards. This slows the kernel least
    #[arg(long, requires = "count")]
    threads_only: bool,
    /// Also emulate the launch, and say in how many blocks the counts differ
    #[arg(long, requires = "count")]
    compare: bool,
    #[command(flatten)]
    tracing: Tracing,
}

impl CountFlags {
    fn counting(&self) -> Option<(Counting, Destination)> {
        let options = self.tracing.options(!self.threads_only, !self.threads_only);
        self.count.then(|| (Counting { options, compares: self.compare }, self.force.at(&self.profile)))
    }
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        // Only the energy's repeats look for Ctrl-C. Otherwise it ends the program at once, and the worker with it.
        let mut terminal = if self.energy { Terminal::new() } else { Terminal::impatient() };
        let report = run::run(&self.request()?, &mut terminal)?;
        for warning in report.warnings.iter() {
            terminal.warn(warning);
        }
        Ok(launch(&report))
    }
}

fn launch(report: &run::Report) -> Output {
    let mut lines = vec![match (report.origin, &report.gpu, report.time_s) {
        (Some(origin), Some(gpu), Some(time_s)) => {
            format!("{}: {} ran on {gpu} in {} ms", banner(origin), report.kernel, figure(Some(time_s * 1e3)))
        }
        _ => format!("Emulated {}", report.kernel),
    }];
    lines.extend(report.energy.iter().map(|each| {
        format!(
            "Each of {} more launches took {:.3e} J at {:.1} W, by {}, the board's floor included",
            each.launches, each.energy_j, each.power_w, each.sensor
        )
    }));
    for buffer in &report.buffers {
        let spelled = |values: &[Number]| values.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let (values, is_whole) = (&buffer.values, buffer.values.len() as u64 == buffer.count);
        let shown = match values.len().checked_sub(VALUES_AT_EACH_END).filter(|&tail| tail > VALUES_AT_EACH_END) {
            Some(tail) => format!(
                "{} ... {}",
                spelled(&values[..VALUES_AT_EACH_END]),
                if is_whole { spelled(&values[tail..]) } else { String::new() }
            ),
            None => spelled(values),
        };
        lines.push(format!("argument {}, {} x {}: {shown}", buffer.arg, buffer.count, buffer.element));
    }
    lines.extend(report.counts.iter().flat_map(|it| counted_lines(it, report.gpu.is_none())));
    let differs = report.counts.iter().flat_map(|it| &it.counted.differences).any(|it| it.in_threads > 0);
    Output::new(lines, report).answer_is_no(differs)
}

fn counted_lines(SavedCounts { file, counted }: &SavedCounts, is_emulated: bool) -> Vec<String> {
    let what = if is_emulated { "warp instructions" } else { "time of one launch" };
    let overhead = counted
        .overhead
        .map(|share| format!("{} counters added {:.1} % to the {what}.", counted.counters, 100.0 * share));
    let differences = counted.differences.as_ref().map(|it| {
        format!(
            "Of {} blocks, {} differ from the interpreter's in threads, and {} in warps.",
            it.blocks, it.in_threads, it.in_warps
        )
    });
    std::iter::once(String::new())
        .chain(profile_lines(&counted.profile, file))
        .chain(overhead)
        .chain(differences)
        .chain(counted.differences.iter().filter(|it| it.in_threads > 0).map(|_| {
            "Threads that race or wait for each other, as on a lock, go other ways in each run. Nothing else explains that.".into()
        }))
        .collect()
}
