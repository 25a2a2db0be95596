//! Finds, runs and caches NVIDIA's tools. Never interprets what they print.

mod cache;
mod find;
mod nvcc;
mod sources;

pub use cache::Cache;
use picojoule_types::Arch;
use std::os::unix::process::ExitStatusExt;
use std::{collections::BTreeMap, ffi::OsStr, fs, io, path::PathBuf, process::Command};

/// SIGHUP, SIGINT, SIGKILL and SIGTERM.
const STOP_SIGNALS: [i32; 4] = [1, 2, 9, 15];

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "tool-")]
pub enum ToolError {
    #[error("{0} was not found")]
    NotFound(&'static str),
    #[error("cannot run {}: {source}", path.display())]
    Start { path: PathBuf, source: io::Error },
    #[error("{tool} failed: {}", log.trim())]
    Failed { tool: &'static str, log: String },
    #[error("{tool} did not finish within {seconds} s")]
    TimedOut { tool: &'static str, seconds: u64 },
    #[error("nvcc would hand the flag `{0}` to a shell")]
    ShellText(String),
    #[error("cannot use a temporary folder: {0}")]
    Scratch(#[from] io::Error),
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: &'static str,
    pub path: PathBuf,
    pub version: String,
}

impl Tool {
    pub fn find(name: &'static str) -> Result<Self, ToolError> {
        let path = find::locate(name).ok_or(ToolError::NotFound(name))?;
        let mut tool = Self { name, path, version: String::new() };
        let banner = tool.run(&["--version".as_ref()])?;
        let release = banner.lines().find_map(|line| line.rsplit_once(", V"));
        tool.version = release.map_or(banner.trim(), |(_, version)| version.trim()).to_owned();
        Ok(tool)
    }

    fn run(&self, arguments: &[&OsStr]) -> Result<String, ToolError> {
        self.run_in(&std::env::temp_dir(), arguments)
    }

    fn run_in(&self, folder: &std::path::Path, arguments: &[&OsStr]) -> Result<String, ToolError> {
        tracing::debug!(tool = self.name, ?arguments, "running");
        let output = Command::new(&self.path).args(arguments).current_dir(folder).output();
        let output = output.map_err(|source| ToolError::Start { path: self.path.clone(), source })?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        // A tool that was told to stop has said nothing about its input.
        if output.status.signal().is_some_and(|signal| STOP_SIGNALS.contains(&signal)) {
            return Err(ToolError::Start {
                path: self.path.clone(),
                source: io::Error::other(output.status.to_string()),
            });
        }
        // ncu complains on stdout.
        let log = String::from_utf8_lossy(if self.name == "ncu" { &output.stdout } else { &output.stderr });
        let log = if log.trim().is_empty() { output.status.to_string() } else { log.into_owned() };
        Err(ToolError::Failed { tool: self.name, log })
    }

    /// Assembles with this tool, which must be ptxas, at its default and highest optimisation.
    pub fn assemble(&self, ptx: &str, arch: Arch) -> Result<Vec<u8>, ToolError> {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("module.ptx"), ptx)?;
        let arch = arch.to_string();
        self.run_in(scratch.path(), &["-O3", "-arch", &arch, "-o", "module.cubin", "module.ptx"].map(OsStr::new))?;
        Ok(fs::read(scratch.path().join("module.cubin"))?)
    }
}

/// A cubin and its disassembly.
#[derive(Clone, Debug, PartialEq)]
pub struct Assembly {
    pub cubin: Vec<u8>,
    pub listing: String,
}

/// ptxas and nvdisasm: what an audit needs.
#[derive(Clone, Debug)]
pub struct Toolkit {
    pub ptxas: Tool,
    pub nvdisasm: Tool,
    cache: Option<Cache>,
}

impl Toolkit {
    pub fn find() -> Result<Self, ToolError> {
        Ok(Self { ptxas: Tool::find("ptxas")?, nvdisasm: Tool::find("nvdisasm")?, cache: Cache::from_environment() })
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        [&self.ptxas, &self.nvdisasm].map(|tool| (tool.name.to_owned(), tool.version.clone())).into()
    }

    /// What this very program noted on `subject` with the same tools. Another build of it may conclude otherwise.
    pub fn recall(&self, subject: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.read(&self.note_key(subject)?, "note")
    }

    pub fn note(&self, subject: &str, note: &[u8]) {
        if let Some((cache, key)) = self.cache.as_ref().zip(self.note_key(subject)) {
            drop(cache.write(&key, "note", note));
        }
    }

    fn note_key(&self, subject: &str) -> Option<String> {
        let program = fs::metadata("/proc/self/exe").ok()?;
        let build = format!("{} {:?}", program.len(), program.modified().ok()?);
        Some(Cache::key(&[subject, &build, &self.ptxas.version, &self.nvdisasm.version]))
    }

    /// Assembles and disassembles, or recalls having done so with the same text and tools.
    pub fn build(&self, ptx: &str, arch: Arch) -> Result<Assembly, ToolError> {
        let key = Cache::key(&[ptx, &arch.to_string(), &self.ptxas.version, &self.nvdisasm.version]);
        if let Some(assembly) = self.cache.as_ref().and_then(|cache| cache.get(&key)) {
            return Ok(assembly);
        }
        if let Some(log) = self.cache.as_ref().and_then(|cache| cache.refusal(&key)) {
            return Err(ToolError::Failed { tool: self.ptxas.name, log });
        }
        let cubin = self.ptxas.assemble(ptx, arch).inspect_err(|error| match (error, &self.cache) {
            // Only a complaint about a line is sure to come again; a full disk or a kill is not.
            (ToolError::Failed { log, .. }, Some(cache)) if log.contains(", line ") => {
                drop(cache.write(&key, "log", log.as_bytes()))
            }
            _ => {}
        })?;
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, &cubin)?;
        let listing = self.nvdisasm.run(&["-c".as_ref(), std::path::absolute(file.path())?.as_os_str()])?;
        let assembly = Assembly { cubin, listing };
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(&key, ptx, &assembly)) {
            tracing::debug!(%error, "the assembly cache is not writable");
        }
        Ok(assembly)
    }
}
