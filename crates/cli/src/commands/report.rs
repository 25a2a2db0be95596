//! `report`.

use super::{Command, Context};
use crate::flags::CalibrationFlag;
use crate::output::Output;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::tables::{Refit, report};
use std::path::PathBuf;

/// Rewrite a run's tables and report, or write out a shipped table
#[derive(Args)]
pub struct Flags {
    /// The run folder, or a shipped table's name
    run: PathBuf,
    #[command(flatten)]
    calibration: CalibrationFlag,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let outcome =
            report(&self.run, &Refit { calibration: self.calibration.calibration.clone(), ..Refit::default() })?;
        Ok(Output::new(vec![format!("The {} report is {}", outcome.table.origin, outcome.report.display())], outcome))
    }
}
