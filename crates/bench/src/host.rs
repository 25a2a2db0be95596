//! What a job needs from the program that runs it.

use picojoule_gpu::{GpuError, Worker};
use picojoule_types::{Origin, SourceTotal, Warning};
use std::{io, process::Command};

/// How far a job has come.
#[derive(Clone, Debug)]
pub struct Progress<'a> {
    /// Seconds of the plan that are behind us.
    pub done_s: f64,
    /// Zero while there is no plan yet.
    pub planned_s: f64,
    /// The present step, in words.
    pub doing: &'a str,
}

/// The program that runs a job. Every method has a default, which shows nothing and never interrupts.
pub trait Host {
    /// A command whose process serves CUDA. By default, the `picojoule` on the `PATH`.
    fn worker_command(&self) -> io::Result<Command> {
        let mut command = Command::new("picojoule");
        command.arg("cuda-worker");
        Ok(command)
    }

    /// What a run records of how it was started.
    fn command_line(&self) -> Vec<String> {
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect()
    }

    /// The job stops at its next safe point once this is true.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Called before each step.
    fn show(&mut self, _progress: Progress) {}

    /// The same for one of several cards, by its index.
    fn show_card(&mut self, _index: u32, _progress: Progress) {}

    /// What each source has measured so far, while it is being watched.
    fn show_totals(&mut self, _origin: Origin, _elapsed_s: f64, _totals: &[SourceTotal]) {}

    /// Something that the user should know now, and that does not stop the job.
    fn warn(&mut self, _warning: &Warning) {}
}

/// A [`Host`] that nobody watches. Warnings that last are still in each result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unattended;

impl Host for Unattended {}

pub(crate) fn start_worker(host: &dyn Host) -> Result<Worker, GpuError> {
    match host.worker_command() {
        Ok(command) => Worker::start(command),
        Err(error) => Err(GpuError::Worker(format!("cannot find this program: {error}"))),
    }
}
