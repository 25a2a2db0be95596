//! `man`.

use super::{Command, Context, definition};
use crate::output::Output;
use clap::Args;
use picojoule_lab::{Error, errors::StoreError};
use std::path::PathBuf;

/// Write the man pages
#[derive(Args)]
pub struct Flags {
    /// The folder, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        let written =
            std::fs::create_dir_all(&self.out).and_then(|()| clap_mangen::generate_to(definition(), &self.out));
        written.map_err(|source| StoreError::Write { path: self.out.clone(), source })?;
        Ok(Output::text(format!("The man pages are in {}", self.out.display())))
    }
}
