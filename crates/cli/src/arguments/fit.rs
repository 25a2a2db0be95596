//! The flags of `fit`.

use super::CalibrationArgument;
use clap::{Args, ValueEnum};
use picojoule_lab::{import::Request, predict::Profile};
use picojoule_types::Sensor;
use std::path::PathBuf;

#[derive(Clone, Copy, ValueEnum)]
enum SensorName {
    Meter,
    Nvml,
}

#[derive(Args)]
pub struct FitArguments {
    /// The run folder
    #[arg(required_unless_present = "measured", conflicts_with_all = ["measured", "device", "quoted", "source", "operands", "sensor", "clock", "out"])]
    pub run: Option<PathBuf>,
    #[command(flatten)]
    pub calibration: CalibrationArgument,
    /// Fit anyone's measurements: a line for each load, with name, power_w, and columns rate:ID or a launch
    #[arg(long, value_name = "CSV", requires = "device", conflicts_with = "calibration")]
    measured: Option<PathBuf>,
    #[arg(long, value_name = "NAME|FILE", help = format!("The card's profile: a file, or {}", Profile::names().join(", ")))]
    device: Option<String>,
    /// Costs that the source gives without measurements: id, energy_pj and perhaps uncertainty_percent
    #[arg(long, value_name = "CSV")]
    quoted: Option<PathBuf>,
    /// Who measured, and where it is published [default: the file's name]
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// What the operands held, such as random or zeros
    #[arg(long, value_name = "TEXT")]
    operands: Option<String>,
    /// What read the power
    #[arg(long, value_enum)]
    sensor: Option<SensorName>,
    /// The clock to state the table at [default: the one that most lines have]
    #[arg(long, value_name = "MHZ", value_parser = clap::value_parser!(u32).range(50..=10_000))]
    clock: Option<u32>,
    /// The folder to write to, which must be new or empty [default: a new folder in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl FitArguments {
    pub fn import(&self) -> Option<Request> {
        Some(Request {
            measured: self.measured.clone()?,
            device: self.device.clone()?,
            quoted: self.quoted.clone(),
            source: self.source.clone(),
            operands: self.operands.clone(),
            sensor: match self.sensor {
                Some(SensorName::Meter) => Sensor::Meter,
                Some(SensorName::Nvml) => Sensor::NvmlUsage,
                None => Sensor::Unstated,
            },
            clock_mhz: self.clock,
            out: self.out.clone(),
        })
    }
}
