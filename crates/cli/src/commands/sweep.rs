//! `sweep`.

use super::{Command, Context};
use crate::flags::{AtOnce, CalibrationFlag, Only, RecordingFlags, Settings, parse_time};
use crate::output::{Output, banner, columns};
use crate::remedy::Exit;
use crate::terminal::Terminal;
use crate::text::cards;
use crate::text::table::{table, value};
use clap::{Args, ValueEnum, value_parser};
use picojoule_lab::sweep::{self, BoxRequest, ClockChoice, ClockSweep, DryRun, Request};
use picojoule_lab::tables::Outcome;
use picojoule_lab::{Error, Setup, cards::BoxSetup, catalogue::Catalogue};
use picojoule_stats::median;
use picojoule_types::{Axis, Data, SweepProfile, figure};
use serde_json::json;
use std::time::Duration;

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

#[derive(Clone, Copy, ValueEnum)]
enum DataName {
    /// What every row is measured on
    Random,
    Zeros,
    /// Four random bits in each word
    FewBits,
}

#[derive(Args)]
pub struct Axes {
    /// Also measure each row on these operands, such as zeros,few-bits
    #[arg(long, value_enum, value_delimiter = ',', value_name = "KIND")]
    data: Vec<DataName>,
    /// Also measure each row with this many lanes of a warp active, such as 1,16
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=32))]
    lanes: Vec<u32>,
    /// Also measure each row with this many warps on each SM, such as 4,32
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=32))]
    warps: Vec<u32>,
}

impl Axes {
    fn all(&self) -> Vec<Axis> {
        let data = self.data.iter().map(|name| match name {
            DataName::Random => Data::Random,
            DataName::Zeros => Data::Zeros,
            DataName::FewBits => Data::FewBits,
        });
        let (lanes, warps) = (self.lanes.iter().copied().map(Axis::Lanes), self.warps.iter().copied().map(Axis::Warps));
        data.map(Axis::Data).chain(lanes).chain(warps).collect()
    }
}

/// Measure the energy of each instruction
#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    recording: RecordingFlags,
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
    /// To compare methods: read every loop's power for this long, up to a minute, and repeat all rows alike
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time_within(text, LONGEST_PLATEAU))]
    fixed: Option<Duration>,
    /// Also measure what `validate` needs for baseline subtraction and differential repeat
    #[arg(long)]
    baselines: bool,
    /// Print the plan and its duration, and measure nothing
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// Continue the run in --out, or start it if there is none. Without --out, continue the latest in runs/
    #[arg(long)]
    resume: bool,
    /// How long to wait for a lost meter or NVML, or for another process to leave the GPU
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    patience: Duration,
    /// Lock the clock while measuring, at the card's usual clock or at each of these in turn. Needs root
    #[arg(long, value_name = "MHZ", num_args = 0.., value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    lock_clocks: Option<Vec<u32>>,
    #[command(flatten)]
    at_once: AtOnce,
    /// With several cards, start each one's folder name with this, such as node1-
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    axes: Axes,
    #[command(flatten)]
    calibration: CalibrationFlag,
    #[command(flatten)]
    settings: Settings,
}

impl Flags {
    /// Each once, in the order given.
    fn clocks_mhz(&self) -> Vec<u32> {
        let mut seen = std::collections::HashSet::new();
        self.lock_clocks.iter().flatten().copied().filter(|mhz| seen.insert(*mhz)).collect()
    }

    /// `turns` is how many groups of cards follow each other.
    fn plan(&self, setup: &Setup, catalogue: &Catalogue, turns: usize, host: &mut Terminal) -> Result<Output, Error> {
        let sweeps = self.clocks_mhz().len().max(1);
        let mut request = self.request();
        request.budget_s = request.budget_s.map(|all_s| all_s / sweeps as f64);
        Ok(dry_run(&sweep::dry_run(setup, catalogue, &request, host)?, sweeps, turns))
    }

    fn request(&self) -> Request {
        Request {
            only: self.only.only.clone(),
            profile: self.profile.map(|name| match name {
                ProfileName::Quick => SweepProfile::Quick,
                ProfileName::Standard => SweepProfile::Standard,
                ProfileName::Thorough => SweepProfile::Thorough,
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
            settings: self.settings.set.clone(),
            patience_s: self.patience.as_secs_f64(),
        }
    }
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let catalogue = context.catalogue()?;
        let calibration = self.calibration.calibration.clone();
        let request = self.request();
        let clocks_mhz = self.clocks_mhz();
        let host = &mut Terminal::new();
        if let Some(setup) = self.recording.box_setup(self.at_once, host)? {
            if self.dry_run {
                let turns = setup.turns();
                return self.plan(&setup.into_first()?, &catalogue, turns, host);
            }
            let request = BoxRequest { each: request, clocks_mhz, prefix: self.prefix.clone() };
            return Ok(cards::sweeps(&sweep::over_cards(
                BoxSetup { calibration, ..setup },
                &catalogue,
                &request,
                host,
            )?));
        }
        let setup = Setup { calibration, ..self.recording.setup()? };
        if self.dry_run {
            return self.plan(&setup, &catalogue, 1, host);
        }
        if clocks_mhz.len() > 1 {
            return Ok(clocks(&sweep::over_clocks(&setup, &catalogue, &request, &clocks_mhz, host)?));
        }
        Ok(table(&sweep::sweep(&setup, &catalogue, &request, host)?, Exit::System))
    }
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ 0..60 => format!("{whole} s"),
        whole => format!("{} min {:02} s", whole / 60, whole % 60),
    }
}

/// `sweeps` is how many clocks the plan is run at.
fn dry_run(plan: &DryRun, sweeps: usize, turns: usize) -> Output {
    let outline = &plan.outline;
    let mut lines = vec![format!(
        "The plan for {} loops on {}, by {}. Nothing was measured.\n",
        outline.rows, plan.gpu, outline.sensor
    )];
    let parts =
        outline.parts.iter().map(|part| [part.name.to_owned(), part.plateaus.to_string(), duration(part.duration_s)]);
    lines.extend(columns(["part", ">plateaus", ">time"], parts));
    let mut each = if sweeps > 1 { format!(", at {sweeps} clocks") } else { String::new() };
    if turns > 1 {
        each += &format!(", with the cards in {turns} turns");
    }
    let total_s = outline.duration_s * (sweeps * turns) as f64;
    lines.push(format!(
        "\nAbout {} of device time{each}, if a plateau takes {:.2} s.",
        duration(total_s),
        outline.plateau_s
    ));
    let notes = [
        (
            outline.slowness > 1.0,
            format!("This sensor is slow, so a profile takes {:.1} times the usual.", outline.slowness),
        ),
        (outline.rows_left_out > 0, format!("The budget has no room for {} rows.", outline.rows_left_out)),
        (outline.rows_at_one_rate > 0, format!("The budget leaves {} rows with one rate.", outline.rows_at_one_rate)),
    ];
    lines.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note));
    let mut document = json!(plan);
    (document["sweeps"], document["duration_s"]) = (sweeps.into(), total_s.into());
    Output::new(lines, document)
}

fn clocks(sweep: &ClockSweep) -> Output {
    let tables = || sweep.runs.iter().map(|run| &run.table);
    let mut lines: Vec<String> =
        tables().take(1).map(|table| format!("{}: {}", banner(table.origin), table.gpu)).collect();
    for table in tables() {
        lines.extend(
            table.verdict.iter().map(|verdict| format!("At {} MHz: {}", figure(table.clock_mhz), verdict.text)),
        );
    }
    lines.push(String::new());
    let rows = sweep.runs.iter().map(|Outcome { folder, table, .. }| {
        let ratios = tables()
            .take(1)
            .flat_map(|first| &first.rows)
            .filter_map(|row| Some(table.row(&row.id)?.energy_pj? / row.energy_pj?));
        [figure(table.clock_mhz), value(table.board.floor_w), figure(median(ratios)), folder.display().to_string()]
    });
    lines.extend(columns([">MHz", ">floor W", ">median cost over the first's", "run"], rows));
    lines.extend(
        tables()
            .flat_map(|it| it.warnings.iter().map(|text| format!("Warning at {} MHz: {text}", figure(it.clock_mhz)))),
    );
    lines.push(format!("\nEvery row at every clock is in clocks.csv and report.html, in {}", sweep.folder.display()));
    Output::new(lines, sweep).answer_is_no(tables().any(|table| table.why_spoiled().is_some()))
}
