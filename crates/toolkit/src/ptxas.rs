//! Cubins from PTX, and what ptxas says that a kernel uses.

use crate::{Cache, Tool, ToolError};
use picojoule_types::Arch;
use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Registers are a nicety, and not worth a long wait.
const REPORT_DEADLINE_S: u64 = 20;

impl Tool {
    /// With ptxas: the cubin, at its default and highest optimisation.
    pub fn assemble(&self, ptx: &str, arch: Arch) -> Result<Vec<u8>, ToolError> {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("module.ptx"), ptx)?;
        let arch = arch.to_string();
        let arguments = ["-O3", "-arch", &arch, "-o", "module.cubin", "module.ptx"];
        self.run_in(scratch.path(), &arguments.map(OsStr::new))?;
        Ok(fs::read(scratch.path().join("module.cubin"))?)
    }

    /// With ptxas: what it reports of assembling `kernel`, or all kernels. With an `nvdisasm`, the machine code
    /// follows, each instruction under its line of the PTX.
    pub fn resource_report(
        &self,
        ptx: &str,
        arch: Arch,
        kernel: Option<&str>,
        nvdisasm: Option<&Tool>,
    ) -> Result<String, ToolError> {
        let cache = Cache::from_environment();
        let lister = nvdisasm.map_or("", |tool| &tool.version);
        let key = Cache::key(&[ptx, &arch.to_string(), kernel.unwrap_or(""), &self.version, lister]);
        if let Some(bytes) = cache.as_ref().and_then(|cache| cache.read(&key, "usage"))
            && let Ok(report) = String::from_utf8(bytes)
        {
            return Ok(report);
        }
        let scratch = tempfile::tempdir()?;
        let mut report = self.assemble_verbosely(ptx, arch, kernel, &scratch)?;
        let arguments = ["-c", "-gp", "module.cubin"].map(OsStr::new);
        match nvdisasm.map(|tool| tool.run_in(scratch.path(), &arguments)) {
            Some(Ok(listing)) => report += &listing,
            // One that is older than ptxas cannot read the cubin, and the registers still hold.
            Some(Err(ToolError::Failed { .. })) | None => {}
            Some(Err(error)) => return Err(error),
        }
        drop(cache.map(|cache| cache.write(&key, "usage", report.as_bytes())));
        Ok(report)
    }

    fn assemble_verbosely(
        &self,
        ptx: &str,
        arch: Arch,
        kernel: Option<&str>,
        scratch: &tempfile::TempDir,
    ) -> Result<String, ToolError> {
        fs::write(scratch.path().join("module.ptx"), ptx)?;
        let log_path = scratch.path().join("log");
        let mut command = Command::new(&self.path);
        command.args(["-v", "-lineinfo", "-arch", &arch.to_string(), "-o", "module.cubin", "module.ptx"]);
        if let Some(kernel) = kernel {
            command.args(["-e", kernel]);
        }
        command.current_dir(scratch);
        command.stdout(Stdio::null());
        command.stderr(fs::File::create(&log_path)?);

        let mut child = command.spawn().map_err(|source| self.start_error(source))?;
        let start = Instant::now();
        while start.elapsed().as_secs() < REPORT_DEADLINE_S {
            if let Some(status) = child.try_wait()? {
                let log = String::from_utf8_lossy(&fs::read(log_path)?).into_owned();
                if !status.success() {
                    return Err(ToolError::Failed { tool: self.name, log });
                }
                return Ok(log);
            }
            thread::sleep(Duration::from_millis(1));
        }
        child.kill()?;
        child.wait()?;
        Err(ToolError::TimedOut { tool: self.name, seconds: REPORT_DEADLINE_S })
    }
}
