//! Assembles and disassembles, through the cache.

use crate::cache::blames_a_line;
use crate::{Assembler, Cache, Tool, ToolError};
use picojoule_types::Arch;
use std::collections::BTreeMap;
use std::{fs, path};

/// A cubin and its disassembly.
#[derive(Clone, Debug, PartialEq)]
pub struct Assembly {
    /// The machine code, ready for the driver to load.
    pub cubin: Vec<u8>,
    /// What nvdisasm prints of that very cubin.
    pub listing: String,
}

/// An assembler and nvdisasm that both know one architecture: what an audit needs.
#[derive(Clone)]
pub struct Toolkit {
    /// Makes the machine code.
    pub assembler: Assembler,
    /// Reads it.
    pub nvdisasm: Tool,
    /// What it assembles for.
    pub arch: Arch,
    /// The newest that the assembler reads.
    pub ptx_version: String,
    cache: Option<Cache>,
}

impl Toolkit {
    pub(crate) fn new(assembler: Assembler, nvdisasm: Tool, arch: Arch, ptx_version: String) -> Self {
        Self { assembler, nvdisasm, arch, ptx_version, cache: Cache::from_environment() }
    }

    /// Each tool's version, by its name.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let versions =
            [(self.assembler.name(), self.assembler.version()), (self.nvdisasm.name, &self.nvdisasm.version)];
        versions.map(|(name, version)| (name.to_owned(), version.to_owned())).into()
    }

    /// What this very program noted on `subject` with the same tools. Another build of it may conclude otherwise.
    pub fn recall(&self, subject: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.read(&self.note_key(subject)?, "note")
    }

    /// Keeps `note` for [`Self::recall`], if the cache can be written.
    pub fn note(&self, subject: &str, note: &[u8]) {
        if let Some(cache) = &self.cache
            && let Some(key) = self.note_key(subject)
        {
            drop(cache.write(&key, "note", note));
        }
    }

    fn note_key(&self, subject: &str) -> Option<String> {
        let program = fs::metadata("/proc/self/exe").ok()?;
        let build = format!("{} {:?}", program.len(), program.modified().ok()?);
        Some(Cache::key(&[subject, &build, self.assembler.version(), &self.nvdisasm.version]))
    }

    /// Assembles and disassembles, or recalls having done so with the same text and tools.
    pub fn build(&self, ptx: &str) -> Result<Assembly, ToolError> {
        let Some(cache) = &self.cache else {
            return self.disassemble(self.assembler.assemble(ptx, self.arch)?);
        };
        let key = Cache::key(&[ptx, &self.arch.to_string(), self.assembler.version(), &self.nvdisasm.version]);
        if let Some(assembly) = cache.get(&key) {
            return Ok(assembly);
        }
        if let Some(log) = cache.refusal(&key) {
            return Err(ToolError::Failed { tool: self.assembler.name(), log });
        }
        let cubin = self.assembler.assemble(ptx, self.arch);
        if let Err(ToolError::Failed { log, .. }) = &cubin
            && blames_a_line(log)
        {
            drop(cache.write(&key, "log", log.as_bytes()));
        }
        let assembly = self.disassemble(cubin?)?;
        if let Err(error) = cache.put(&key, ptx, &assembly) {
            tracing::debug!(%error, "the assembly cache is not writable");
        }
        Ok(assembly)
    }

    fn disassemble(&self, cubin: Vec<u8>) -> Result<Assembly, ToolError> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, &cubin)?;
        let path = path::absolute(file.path())?;
        // Its analysis of the flow of data only names the targets of indirect branches, which no audit follows.
        let listing = self.nvdisasm.run(&["-c".as_ref(), "-ndf".as_ref(), path.as_os_str()])?;
        Ok(Assembly { cubin, listing })
    }
}
