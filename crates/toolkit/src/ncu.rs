//! Nsight Compute's raw pages.

use crate::{Tool, ToolError};
use std::ffi::{OsStr, OsString};
use std::path::{self, Path};
use std::process::Command;

/// Left to itself, ncu would lock the card's clocks and empty its caches. The rest asks for a raw page with its opcodes.
pub const PROFILING_FLAGS: [&str; 13] = [
    "--clock-control",
    "none",
    "--cache-control",
    "none",
    "--target-processes",
    "all",
    "--csv",
    "--page",
    "raw",
    "--print-units",
    "base",
    "--print-metric-instances",
    "details",
];
const RAW_PAGE_AS_CSV: &[&str] = PROFILING_FLAGS.split_at(6).1;

impl Tool {
    /// With ncu: a report's raw page as CSV.
    pub fn export(&self, report: &Path) -> Result<String, ToolError> {
        let report = path::absolute(report)?;
        let mut arguments: Vec<&OsStr> = RAW_PAGE_AS_CSV.iter().map(OsStr::new).collect();
        arguments.extend(["--import".as_ref(), report.as_os_str()]);
        self.run(&arguments)
    }

    /// With ncu: all that it and `command` print, with a raw page of these metrics for every launch.
    pub fn profile(&self, metrics: &[&str], command: &[OsString]) -> Result<String, ToolError> {
        let mut ncu = Command::new(&self.path);
        ncu.args(PROFILING_FLAGS);
        ncu.args(["--metrics", &metrics.join(",")]);
        ncu.args(command);
        ncu.env("LC_ALL", "C");
        let output = ncu.output().map_err(|source| self.start_error(source))?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }
}
