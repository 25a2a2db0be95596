//! `recipe`.

use super::{Command, Context};
use crate::output::Output;
use clap::Args;
use picojoule_lab::Error;
use serde_json::json;

/// Print a row's recipe, as a file to start your own from
#[derive(Args)]
pub struct Flags {
    /// The row's id, such as fma.rn.f32; a pattern prints every recipe that it matches
    id: String,
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let catalogue = context.catalogue()?;
        let entries = catalogue.matching(std::slice::from_ref(&self.id))?;
        let text = entries.iter().map(|entry| entry.starter()).collect::<Vec<_>>().join("\n");
        let ids: Vec<&str> = entries.iter().map(|entry| entry.id.as_str()).collect();
        Ok(Output::new(text.lines().map(str::to_owned).collect(), json!({ "ids": ids, "toml": text })))
    }
}
