//! PTX from programs, Nsight Compute's pages, and what ptxas makes of a kernel.

use crate::{Tool, ToolError, cache::Cache};
use picojoule_types::Arch;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, path::Path, thread};

/// Registers are a nicety, and not worth a long wait.
const REPORT_DEADLINE_S: u64 = 20;

impl Tool {
    /// With cuobjdump: each PTX module in an executable, a library or a fatbin, with its name.
    pub fn extract(&self, binary: &Path) -> Result<Vec<(String, Vec<u8>)>, ToolError> {
        let (scratch, binary) = (tempfile::tempdir()?, std::path::absolute(binary)?);
        self.run_in(scratch.path(), &["-xptx".as_ref(), "all".as_ref(), binary.as_os_str()])?;
        let read =
            |entry: fs::DirEntry| Ok((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?));
        let mut modules: Vec<(String, Vec<u8>)> =
            fs::read_dir(&scratch)?.map(|entry| read(entry?)).collect::<std::io::Result<_>>()?;
        modules.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
        Ok(modules)
    }

    /// With ncu: a report's raw page as CSV.
    pub fn export(&self, report: &Path) -> Result<String, ToolError> {
        let (report, flags) =
            (std::path::absolute(report)?, ["--csv", "--page", "raw", "--print-units", "base", "--import"]);
        self.run(&flags.map(OsStr::new).into_iter().chain([report.as_os_str()]).collect::<Vec<_>>())
    }

    /// With ncu: all that it and `command` print, with a raw page of these metrics for every launch.
    /// Left to itself, ncu would lock the card's clocks and empty its caches.
    pub fn profile(&self, metrics: &[&str], command: &[OsString]) -> Result<String, ToolError> {
        let mut ncu = Command::new(&self.path);
        ncu.args(["--clock-control", "none", "--cache-control", "none", "--target-processes", "all"]);
        ncu.args(["--csv", "--page", "raw", "--print-units", "base", "--metrics", &metrics.join(",")]);
        let output = ncu.args(command).env("LC_ALL", "C").output();
        let output = output.map_err(|source| ToolError::Start { path: self.path.clone(), source })?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// With ptxas: what it reports of assembling `kernel`, or all kernels.
    pub fn resource_report(&self, ptx: &str, arch: Arch, kernel: Option<&str>) -> Result<String, ToolError> {
        let (cache, key) =
            (Cache::from_environment(), Cache::key(&[ptx, &arch.to_string(), kernel.unwrap_or(""), &self.version]));
        if let Some(report) = cache.as_ref().and_then(|cache| String::from_utf8(cache.read(&key, "usage")?).ok()) {
            return Ok(report);
        }
        let report = self.assemble_verbosely(ptx, arch, kernel)?;
        cache.iter().for_each(|cache| drop(cache.write(&key, "usage", report.as_bytes())));
        Ok(report)
    }

    fn assemble_verbosely(&self, ptx: &str, arch: Arch, kernel: Option<&str>) -> Result<String, ToolError> {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("module.ptx"), ptx)?;
        let (log, mut command) = (scratch.path().join("log"), Command::new(&self.path));
        command.args(["-v", "-arch", &arch.to_string(), "-o", "module.cubin", "module.ptx"].map(OsStr::new));
        command
            .args(kernel.iter().flat_map(|name| ["-e", name]))
            .current_dir(&scratch)
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log)?);
        let (mut child, start) =
            (command.spawn().map_err(|source| ToolError::Start { path: self.path.clone(), source })?, Instant::now());
        while start.elapsed().as_secs() < REPORT_DEADLINE_S {
            if let Some(status) = child.try_wait()? {
                let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
                return if status.success() { Ok(log) } else { Err(ToolError::Failed { tool: self.name, log }) };
            }
            thread::sleep(Duration::from_millis(1));
        }
        child.kill().and_then(|()| child.wait())?;
        Err(ToolError::TimedOut { tool: self.name, seconds: REPORT_DEADLINE_S })
    }
}
