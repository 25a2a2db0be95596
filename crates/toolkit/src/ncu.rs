//! Nsight Compute's raw pages.

use crate::{Tool, ToolError};
use std::ffi::{OsStr, OsString};
use std::path::{self, Path};
use std::process::Command;

const RAW_PAGE_AS_CSV: [&str; 5] = ["--csv", "--page", "raw", "--print-units", "base"];

impl Tool {
    /// With ncu: a report's raw page as CSV.
    pub fn export(&self, report: &Path) -> Result<String, ToolError> {
        let report = path::absolute(report)?;
        let mut arguments = RAW_PAGE_AS_CSV.map(OsStr::new).to_vec();
        arguments.extend(["--import".as_ref(), report.as_os_str()]);
        self.run(&arguments)
    }

    /// With ncu: all that it and `command` print, with a raw page of these metrics for every launch.
    pub fn profile(&self, metrics: &[&str], command: &[OsString]) -> Result<String, ToolError> {
        let mut ncu = Command::new(&self.path);
        // Left to itself, ncu would lock the card's clocks and empty its caches.
        ncu.args(["--clock-control", "none", "--cache-control", "none"]);
        ncu.args(["--target-processes", "all"]);
        ncu.args(RAW_PAGE_AS_CSV);
        ncu.args(["--metrics", &metrics.join(",")]);
        ncu.args(command);
        ncu.env("LC_ALL", "C");
        let output = ncu.output().map_err(|source| self.start_error(source))?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }
}
