//! PTX from compiled programs.

use crate::{Tool, ToolError};
use std::fs;
use std::path::{self, Path};

impl Tool {
    /// With cuobjdump: each PTX module in an executable, a library or a fatbin, with its name.
    pub fn extract(&self, binary: &Path) -> Result<Vec<(String, Vec<u8>)>, ToolError> {
        match self.extract_all(binary) {
            Err(ToolError::Failed { log, .. }) if log.contains("has been removed") => {
                let scratch = tempfile::tempdir()?;
                let fatbin = scratch.path().join(binary.file_name().unwrap_or_default());
                fs::write(&fatbin, crate::fatbin::only_ptx(&fs::read(binary)?))?;
                self.extract_all(&fatbin)
            }
            found => found,
        }
    }

    fn extract_all(&self, binary: &Path) -> Result<Vec<(String, Vec<u8>)>, ToolError> {
        let scratch = tempfile::tempdir()?;
        let binary = path::absolute(binary)?;
        self.run_in(scratch.path(), &["-xptx".as_ref(), "all".as_ref(), binary.as_os_str()])?;
        let mut modules = Vec::new();
        for entry in fs::read_dir(&scratch)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            modules.push((name, fs::read(entry.path())?));
        }
        // The names are numbered, and 9 comes before 10.
        modules.sort_by_cached_key(|(name, _)| (name.len(), name.clone()));
        Ok(modules)
    }
}
