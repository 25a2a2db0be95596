//! `completions`.

use super::{Command, Context, definition};
use crate::output::Output;
use clap::Args;
use picojoule_lab::Error;

/// Print a shell's completions
#[derive(Args)]
pub struct Flags {
    shell: clap_complete::Shell,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition(), "picojoule", &mut script);
        Ok(Output::text(String::from_utf8_lossy(&script).into_owned()))
    }
}
