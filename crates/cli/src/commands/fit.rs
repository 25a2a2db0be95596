//! `fit`.

use super::{Command, Context};
use crate::flags::{CalibrationFlag, Settings};
use crate::output::Output;
use crate::remedy::Exit;
use crate::terminal::Terminal;
use crate::text::table::table;
use clap::{Args, ValueEnum};
use picojoule_lab::tables::{self, ImportRequest, Refit};
use picojoule_lab::{Error, predict::DeviceProfile};
use picojoule_types::Sensor;
use std::path::PathBuf;

#[derive(Clone, Copy, ValueEnum)]
enum SensorName {
    Meter,
    Nvml,
}

/// Make a table from a run's raw data or from anyone's measurements, and print it
#[derive(Args)]
pub struct Flags {
    /// The run folder
    #[arg(required_unless_present = "measured", conflicts_with_all = ["measured", "device", "quoted", "source", "operands", "sensor", "clock", "out"])]
    run: Option<PathBuf>,
    #[command(flatten)]
    calibration: CalibrationFlag,
    /// Add up these rails in place of those that the rig file listed, such as pcie1,pcie2,eps1; 2=pcie1 is for the second meter
    #[arg(long, value_name = "RAILS", conflicts_with = "measured")]
    rails: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// Fit anyone's measurements: a line for each load, with name, power_w, and columns rate:ID or a launch
    #[arg(long, value_name = "CSV", requires = "device", conflicts_with = "calibration")]
    measured: Option<PathBuf>,
    #[arg(long, value_name = "NAME|FILE", help = format!("The card's profile: a file, or {}", DeviceProfile::names().join(", ")))]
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

impl Flags {
    fn import(&self) -> Option<ImportRequest> {
        Some(ImportRequest {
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
        })
    }
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        if let Some(request) = self.import() {
            return Ok(table(
                &tables::import(
                    &request,
                    &self.settings.set,
                    &context.catalogue()?,
                    self.out.as_deref(),
                    &Terminal::impatient(),
                )?,
                Exit::Input,
            ));
        }
        let refit = Refit {
            calibration: self.calibration.calibration.clone(),
            rails: self.rails.clone(),
            settings: self.settings.set.clone(),
        };
        Ok(table(&tables::fit(&self.run.clone().unwrap_or_default(), &refit)?, Exit::Input))
    }
}
