//! `merge`.

use super::{Command, Context};
use crate::output::Output;
use crate::remedy::Exit;
use crate::text::table::table;
use clap::Args;
use picojoule_lab::{Error, tables::merge};
use std::path::PathBuf;

/// Make one table from the runs of several cards of one model, and name the odd ones
#[derive(Args)]
pub struct Flags {
    /// Run folders, their table.json, or the folder of a box
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The folder to write to, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let merged = merge(&self.runs, &self.out)?;
        Ok(table(&merged, Exit::Input).answer_is_no(merged.table.cards.iter().any(|card| card.odd)))
    }
}
