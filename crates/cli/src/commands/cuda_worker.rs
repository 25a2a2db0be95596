//! The hidden command that CUDA runs in, so that a faulty kernel ruins no more than this process.

use super::{Command, Context};
use crate::output::Output;
use clap::Args;
use picojoule_lab::{Error, errors::GpuError};

/// Serve CUDA to the picojoule that started this one
#[derive(Args)]
pub struct Flags {}

impl Command for Flags {
    fn run(&self, _: &Context) -> Result<Output, Error> {
        picojoule_lab::serve_cuda().map_err(|error| GpuError::Worker(format!("it has no parent to serve: {error}")))?;
        std::process::exit(0)
    }
}
