//! The flags that several commands share, and the ways that users write times and percentages.

mod kernel;

pub use kernel::{Basis, Kernel, KernelFlags, Tracing};

use clap::{Args, ValueEnum};
use picojoule_lab::{
    BoxRig, Destination, Error, Host, RigSpec, Setup, USUAL_SEED, Watches, parse_gpu_choice, parse_gpu_list,
};
use picojoule_lab::{cards::BoxSetup, errors::BenchError};
use picojoule_types::{GpuChoice, GpuList, MeasuringPoint, MeterConfig};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// `90s`, `8m`, `1.5h`, or a bare number of seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    bare.or(humantime::parse_duration(text).ok()).ok_or_else(|| "write a time as 500ms, 90s, 8m or 2h".into())
}

#[derive(Args, Clone, Copy)]
pub struct Force {
    /// Replace a file that picojoule did not write, or that was edited since
    #[arg(long)]
    pub force: bool,
}

impl Force {
    pub fn at(self, path: &Path) -> Destination {
        Destination { path: path.to_owned(), force: self.force }
    }
}

/// A bare number below 1 could be a fraction or a percentage, so it needs its sign.
pub fn parse_percent(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let value = text.trim_end_matches(['%', ' ']).replace(',', ".").parse::<f64>().ok();
    let value = value.filter(|value| range.contains(value) && (text.ends_with('%') || *value >= 1.0 || *value == 0.0));
    value.ok_or_else(|| {
        format!(
            "write a percentage of {} to {} with its sign, such as {}%",
            range.start(),
            range.end(),
            range.start() + 5.0
        )
    })
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PointName {
    Board,
    Cables,
    Slot,
    Wall,
}

impl From<PointName> for MeasuringPoint {
    fn from(name: PointName) -> Self {
        match name {
            PointName::Board => Self::Board,
            PointName::Cables => Self::Cables,
            PointName::Slot => Self::Slot,
            PointName::Wall => Self::Wall,
        }
    }
}

#[derive(Args)]
pub struct Only {
    /// Only ids or opcodes that match, such as '*.f32' or '{add,mul}.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
}

#[derive(Args)]
pub struct CalibrationFlag {
    /// Correct NVML with this card's calibration.json, from `agree`. For several cards, {gpu} in its name stands for the index
    #[arg(long, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
}

#[derive(Args)]
pub struct RigFlags {
    /// A rig file, or a simulated rig: sim, sim:box, sim:h100, sim:h200 or sim:rtx-3090 [default: the first GPU, NVML alone]
    #[arg(long)]
    pub rig: Option<PathBuf>,
    /// The GPU, by CUDA's index or by UUID. doctor, sweep, agree, measure and monitor also take `all`, or a list as in 0,2
    #[arg(long, value_parser = parse_gpus)]
    gpu: Option<Gpus>,
}

#[derive(Clone)]
enum Gpus {
    One(GpuChoice),
    Several(GpuList),
}

fn parse_gpus(text: &str) -> Result<Gpus, String> {
    match parse_gpu_list(text)? {
        Some(list) => Ok(Gpus::Several(list)),
        None => parse_gpu_choice(text).map(Gpus::One),
    }
}

#[derive(Args)]
pub struct RecordingFlags {
    #[command(flatten)]
    pub rig: RigFlags,
    /// Seeds the operands, the order of the measurements, and the simulator's hidden costs [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The folder to write to, which must be new or empty [default: a new folder in runs/]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Let the driver compile the loops in place of ptxas; without nvdisasm, rows are flagged unaudited
    #[arg(long)]
    pub jit: bool,
}

impl RigFlags {
    /// `None` also if several are named.
    pub fn one_gpu(&self) -> Option<&GpuChoice> {
        if let Some(Gpus::One(choice)) = &self.gpu { Some(choice) } else { None }
    }

    pub fn gpu_list(&self) -> Option<&GpuList> {
        if let Some(Gpus::Several(list)) = &self.gpu { Some(list) } else { None }
    }

    /// Fails if several cards are named.
    pub fn spec(&self) -> Result<RigSpec, Error> {
        if self.gpu_list().is_some() {
            return Err(BenchError::OneGpuOnly.into());
        }
        Ok(RigSpec::load(self.rig.as_deref(), self.one_gpu().cloned())?)
    }

    /// `None` unless several cards are named.
    pub fn cards(&self, seed: Option<u64>, host: &dyn Host) -> Result<Option<BoxRig>, Error> {
        let find = |list| BoxRig::find(self.rig.as_deref(), list, seed.unwrap_or(USUAL_SEED), host);
        Ok(self.gpu_list().map(find).transpose()?)
    }
}

impl RecordingFlags {
    pub fn setup(&self) -> Result<Setup, Error> {
        Ok(Setup { seed: self.seed, out: self.out.clone(), jit: self.jit, ..Setup::new(self.rig.spec()?) })
    }

    /// `None` unless several cards are named.
    pub fn box_setup(&self, at_once: AtOnce, host: &dyn Host) -> Result<Option<BoxSetup>, Error> {
        let Some(rig) = self.rig.cards(self.seed, host)? else { return Ok(None) };
        let at_once = if at_once.one_at_a_time { Some(1) } else { at_once.at_once.map(usize::from) };
        Ok(Some(BoxSetup { rig, seed: self.seed, out: self.out.clone(), jit: self.jit, calibration: None, at_once }))
    }
}

#[derive(Args, Clone, Copy)]
pub struct AtOnce {
    /// With several cards, work on only this many at a time [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    at_once: Option<u16>,
    /// The same as --at-once 1, so that no card warms another
    #[arg(long, conflicts_with = "at_once")]
    one_at_a_time: bool,
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a setting as NAME=VALUE, such as fit.context_percent=10")?;
    Ok((name.trim().into(), value.trim().into()))
}

const SETTINGS_HELP: &str = "Change one of the method's settings; may be repeated";

fn settings_help() -> String {
    let mut help = format!("{SETTINGS_HELP}. `fit` takes those that start with fit. The defaults:\n");
    for setting in picojoule_types::Method::default().settings() {
        help += &format!("\n{}={}", setting.name, setting.value);
    }
    help
}

#[derive(Args)]
pub struct Settings {
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, help = SETTINGS_HELP, long_help = settings_help())]
    pub set: Vec<(String, String)>,
}

fn meter_help() -> String {
    let kinds = picojoule_lab::meter_kinds();
    format!(
        "A meter, with all its rails; may be repeated. Without --rig or --gpu, no GPU is needed\n\n\
         Kinds: {}. The port is a path or usb:SERIAL-NUMBER; for an SCPI meter also tcp:HOST:PORT or vxi11:HOST; \
         for `hwmon` CHIP/FILE; for `command` a program that prints watts",
        kinds.join(", ")
    )
}

#[derive(Args)]
pub struct Sources {
    #[command(flatten)]
    pub rig: RigFlags,
    /// A meter, with all its rails; may be repeated. Without --rig or --gpu, no GPU is needed
    #[arg(long, value_name = "KIND:PORT", value_parser = picojoule_lab::parse_meter, long_help = meter_help())]
    meter: Vec<MeterConfig>,
}

impl Sources {
    pub fn spec(&self) -> Result<RigSpec, Error> {
        Ok(self.rig.spec()?.with_meters(&self.meter)?)
    }

    /// `needs_gpu` has NVML read even where only meters are named.
    pub fn watches(&self, needs_gpu: bool, host: &mut dyn Host) -> Result<Watches, Error> {
        if let Some(cards) = self.rig.cards(None, host)? {
            return Ok(Watches::of_box(cards.with_meters(&self.meter)?, host)?);
        }
        let with_gpu = needs_gpu || self.meter.is_empty() || self.rig.rig.is_some() || self.rig.gpu.is_some();
        Ok(Watches::of_rig(&self.spec()?, with_gpu, host)?)
    }
}

/// A program and its arguments. With `as_json`, nothing but our document may reach stdout.
pub fn program(words: &[OsString], as_json: bool) -> std::process::Command {
    let mut program = std::process::Command::new(words.first().cloned().unwrap_or_default());
    program.args(words.iter().skip(1));
    if as_json {
        program.stdout(std::io::stderr());
    }
    program
}
