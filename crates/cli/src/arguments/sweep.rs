use super::{CalibrationArgument, Only, RecordingArguments, agree::parse_percent, axes::Axes, parse_time};
use clap::{Args, ValueEnum, value_parser};
use picojoule_lab::{ClockChoice, sweep::Request, tables::CompareRequest};
use picojoule_types::Profile;
use std::{path::PathBuf, time::Duration};

/// A week of a meter's samples takes some gigabytes to fit.
const LONGEST_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_PLATEAU: Duration = Duration::from_secs(60);

fn parse_time_within(text: &str, most: Duration) -> Result<Duration, String> {
    let too_long = || format!("it may be {} at most", humantime::format_duration(most));
    Some(parse_time(text)?).filter(|time| *time <= most).ok_or_else(too_long)
}

#[derive(Clone, Copy, ValueEnum)]
enum ProfileName {
    /// The core rows, in 3 minutes
    Quick,
    /// All rows, in 20 minutes
    Standard,
    /// All rows, in 80 minutes
    Thorough,
}

#[derive(Args)]
pub struct SweepArguments {
    #[command(flatten)]
    pub recording: RecordingArguments,
    #[command(flatten)]
    only: Only,
    /// How much to measure [default: standard]
    #[arg(long, value_enum)]
    profile: Option<ProfileName>,
    /// Measure for this long in place of the profile's time, such as 90s or 8m
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time_within(text, LONGEST_BUDGET))]
    budget: Option<Duration>,
    /// End within this time of starting, with assembling and fitting included
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time_within(text, LONGEST_BUDGET), conflicts_with_all = ["budget", "resume", "dry_run", "lock_clocks"])]
    within: Option<Duration>,
    /// Do not adapt: read every plateau for this long, up to a minute, and repeat all rows alike
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time_within(text, LONGEST_PLATEAU))]
    fixed: Option<Duration>,
    /// Also measure what `validate` needs for baseline subtraction and differential repeat
    #[arg(long)]
    baselines: bool,
    /// Print the plan and its duration, and measure nothing
    #[arg(long, conflicts_with = "resume")]
    pub dry_run: bool,
    /// Take up the run in --out, or start it if there is none; without --out, the latest in runs/
    #[arg(long)]
    resume: bool,
    /// How long to wait for a lost meter or NVML, or for another process to leave the GPU
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    patience: Duration,
    /// Lock the clock while measuring, which needs root: to the card's default, or to each of these in turn
    #[arg(long, value_name = "MHZ", num_args = 0.., value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    lock_clocks: Option<Vec<u32>>,
    #[command(flatten)]
    axes: Axes,
    #[command(flatten)]
    pub calibration: CalibrationArgument,
}

impl SweepArguments {
    /// Each once, in the order given.
    pub fn clocks_mhz(&self) -> Vec<u32> {
        let mut seen = std::collections::HashSet::new();
        self.lock_clocks.iter().flatten().copied().filter(|mhz| seen.insert(*mhz)).collect()
    }

    pub fn request(&self) -> Request {
        Request {
            only: self.only.only.clone(),
            profile: self.profile.map(|name| match name {
                ProfileName::Quick => Profile::Quick,
                ProfileName::Standard => Profile::Standard,
                ProfileName::Thorough => Profile::Thorough,
            }),
            budget_s: self.budget.map(|budget| budget.as_secs_f64()),
            within_s: self.within.map(|within| within.as_secs_f64()),
            fixed_s: self.fixed.map(|fixed| fixed.as_secs_f64()),
            axes: self.axes.all(),
            clock: self
                .lock_clocks
                .as_ref()
                .map(|all| all.first().map_or(ClockChoice::Usual, |&mhz| ClockChoice::Mhz(mhz))),
            baselines: self.baselines,
            resume: self.resume,
            patience_s: self.patience.as_secs_f64(),
        }
    }
}

#[derive(Args)]
pub struct CompareArguments {
    /// A run folder or a table file
    pub a: PathBuf,
    /// Another
    pub b: PathBuf,
    /// How far two costs may differ and still count as the same
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = |text: &str| parse_percent(text, 0.0..=100.0))]
    tolerance: f64,
    /// Divide each ratio by the median, which takes out the sensors' gains
    #[arg(long)]
    relative: bool,
    /// Draw it: an .html page, an .svg picture, or a folder for report.html
    #[arg(long, value_name = "PATH")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    force: super::Force,
}

impl CompareArguments {
    pub fn request(&self) -> CompareRequest {
        let out = self.out.as_ref().map(|path| self.force.at(path));
        CompareRequest { tolerance_percent: self.tolerance, relative: self.relative, out }
    }
}
