//! `list`.

use super::{Command, Context};
use crate::output::{Output, columns};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::catalogue::Entry;
use serde_json::json;

/// List the rows that a sweep can measure
#[derive(Args)]
pub struct Flags {
    /// Only ids or opcodes that match, such as '*.f32'
    glob: Vec<String>,
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        Ok(list(&context.catalogue()?.matching(&self.glob)?))
    }
}

fn list(entries: &[&Entry]) -> Output {
    let rows = entries.iter().map(|entry| {
        [
            entry.id.clone(),
            entry.family.clone(),
            if entry.is_core { "yes" } else { "" }.into(),
            entry.recipe().summary.clone(),
        ]
    });
    let benchmarks = entries.iter().map(|entry| {
        let recipe = entry.recipe();
        json!({
            "id": entry.id, "opcode": recipe.opcode, "family": entry.family, "summary": recipe.summary,
            "core": entry.is_core, "min_arch": recipe.min_arch, "companions": entry.companions,
        })
    });
    Output::new(
        columns(["id", "family", "quick", "summary"], rows),
        json!({ "benchmarks": benchmarks.collect::<Vec<_>>() }),
    )
}
