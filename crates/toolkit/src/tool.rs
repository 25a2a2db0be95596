//! One of NVIDIA's programs, and how running it can go wrong.

use crate::find;
use picojoule_types::Arch;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

/// SIGHUP, SIGINT, SIGKILL and SIGTERM.
const STOP_SIGNALS: [i32; 4] = [1, 2, 9, 15];

/// Why a tool gave no result. Every code starts with `tool-`.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "tool-")]
pub enum ToolError {
    /// The named program is neither on `PATH` nor in a CUDA installation.
    #[error("{0} was not found")]
    NotFound(&'static str),
    /// It could not be started, or a signal stopped it. This says nothing about its input.
    #[error("cannot run {}: {source}", path.display())]
    Start {
        /// The program's file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// It ran, and exited with an error.
    #[error("{tool} failed: {}", log.trim())]
    Failed {
        /// The program's name.
        tool: &'static str,
        /// Its complaints, or its exit status if it printed none.
        log: String,
    },
    /// No assembler that was found takes even an empty kernel for the architecture.
    #[error("{assemblers} cannot assemble for {arch}: {log}")]
    UnknownArch {
        /// The one that was asked for.
        arch: Arch,
        /// Those that were tried, with their versions.
        assemblers: String,
        /// The first one's complaint.
        log: String,
    },
    /// It took too long, and was killed.
    #[error("{tool} did not finish within {seconds} s")]
    TimedOut {
        /// The program's name.
        tool: &'static str,
        /// How long it was given.
        seconds: u64,
    },
    /// A flag for nvcc holds a sign that a shell acts on, and cannot be passed in a file instead.
    #[error("nvcc would hand the flag `{0}` to a shell")]
    ShellText(String),
    /// The files that go to or come from a tool could not be written or read.
    #[error("cannot use a temporary folder: {0}")]
    Scratch(#[from] io::Error),
}

/// An installed program. Each method says which program it is for.
#[derive(Clone, Debug)]
pub struct Tool {
    /// Such as `ptxas`.
    pub name: &'static str,
    /// Always absolute, since tools run in other folders.
    pub path: PathBuf,
    /// Such as `13.0.88`, or all that `--version` prints if it names no release.
    pub version: String,
}

impl Tool {
    /// Looks on `PATH`, then in the usual CUDA installations, and asks the program for its version.
    pub fn find(name: &'static str) -> Result<Self, ToolError> {
        let path = find::locate(name).into_iter().next().ok_or(ToolError::NotFound(name))?;
        Self::at(name, path)
    }

    /// Every one that runs, in the order in which [`Self::find`] looks. Fails if there is none.
    pub fn find_all(name: &'static str) -> Result<Vec<Self>, ToolError> {
        let tools: Vec<Self> = find::locate(name).into_iter().flat_map(|path| Self::at(name, path)).collect();
        if tools.is_empty() { Ok(vec![Self::find(name)?]) } else { Ok(tools) }
    }

    /// The program at an absolute `path`.
    pub fn at(name: &'static str, path: PathBuf) -> Result<Self, ToolError> {
        let mut tool = Self { name, path, version: String::new() };
        let banner = tool.run(&["--version".as_ref()])?;
        tool.version = match banner.lines().find_map(|line| line.rsplit_once(", V")) {
            Some((_, version)) => version.trim().to_owned(),
            None => banner.trim().to_owned(),
        };
        Ok(tool)
    }

    pub(crate) fn run(&self, arguments: &[&OsStr]) -> Result<String, ToolError> {
        self.run_in(&env::temp_dir(), arguments)
    }

    /// Returns the standard output.
    pub(crate) fn run_in(&self, folder: &Path, arguments: &[&OsStr]) -> Result<String, ToolError> {
        tracing::debug!(tool = self.name, ?arguments, "running");
        let output = Command::new(&self.path).args(arguments).current_dir(folder).output();
        let output = output.map_err(|source| self.start_error(source))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        // A tool that was told to stop has said nothing about its input.
        if output.status.signal().is_some_and(|signal| STOP_SIGNALS.contains(&signal)) {
            return Err(self.start_error(io::Error::other(output.status.to_string())));
        }
        // ncu complains on stdout.
        let log = if self.name == "ncu" { &output.stdout } else { &output.stderr };
        let mut log = String::from_utf8_lossy(log).into_owned();
        if log.trim().is_empty() {
            log = output.status.to_string();
        }
        Err(ToolError::Failed { tool: self.name, log })
    }

    pub(crate) fn start_error(&self, source: io::Error) -> ToolError {
        ToolError::Start { path: self.path.clone(), source }
    }
}
