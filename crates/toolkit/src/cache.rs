//! Assemblies by content: `KEY.ptx`, `KEY.cubin` and `KEY.sass`, with `KEY.sum` over the last two.
//! `KEY.nvcc` holds the PTX of a source file, `KEY.log` a refusal, `KEY.usage` the registers that ptxas reported, and `KEY.note` what a caller concluded.
//! An empty `KEY.wrote` vouches for an output with that kind, place and content.

use crate::Assembly;
use sha2::{Digest, Sha256};
use std::{env, fs, io, path::PathBuf};

/// A folder of files named by a digest of what they were made from. It may be emptied at any time.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

fn digest(parts: &[&[u8]]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn checksum(assembly: &Assembly) -> String {
    digest(&[&assembly.cubin, assembly.listing.as_bytes()])
}

/// Only a complaint about a line is sure to come again; a full disk or a kill is not.
pub(crate) fn blames_a_line(log: &str) -> bool {
    log.contains(", line ")
}

fn folder_under(variable: &str, rest: &str) -> Option<PathBuf> {
    let base = env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(PathBuf::from(base).join(rest))
}

impl Cache {
    /// The one in `PICOJOULE_CACHE`, or else under `XDG_CACHE_HOME` or `HOME`. `None` if none of them is set.
    pub fn from_environment() -> Option<Self> {
        let folder = folder_under("PICOJOULE_CACHE", "")
            .or_else(|| folder_under("XDG_CACHE_HOME", "picojoule"))
            .or_else(|| folder_under("HOME", ".cache/picojoule"))?;
        Some(Self { folder })
    }

    /// A digest of `parts`, in which their order and their boundaries count.
    pub fn key(parts: &[&str]) -> String {
        digest(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>())
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.folder.join(key).with_extension(extension)
    }

    /// What [`Self::put`] stored. A damaged entry is a miss: the listing must describe the very cubin that is launched.
    pub fn get(&self, key: &str) -> Option<Assembly> {
        let cubin = self.read(key, "cubin")?;
        let listing = fs::read_to_string(self.path(key, "sass")).ok()?;
        let assembly = Assembly { cubin, listing };
        if self.read(key, "sum")? != checksum(&assembly).as_bytes() {
            return None;
        }
        Some(assembly)
    }

    /// The log of an earlier refusal by ptxas, if it would refuse again.
    pub fn refusal(&self, key: &str) -> Option<String> {
        fs::read_to_string(self.path(key, "log")).ok().filter(|log| blames_a_line(log))
    }

    /// One file of an entry. A file that cannot be read is a miss.
    pub fn read(&self, key: &str, extension: &str) -> Option<Vec<u8>> {
        fs::read(self.path(key, extension)).ok()
    }

    /// Replaces one file of an entry in one step, so that no reader sees half of it.
    pub fn write(&self, key: &str, extension: &str, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fs::write(&file, bytes)?;
        file.persist(self.path(key, extension))?;
        Ok(())
    }

    /// Stores an assembly, with the PTX that it was made from.
    pub fn put(&self, key: &str, ptx: &str, assembly: &Assembly) -> io::Result<()> {
        self.write(key, "ptx", ptx.as_bytes())?;
        self.write(key, "cubin", &assembly.cubin)?;
        self.write(key, "sass", assembly.listing.as_bytes())?;
        self.write(key, "sum", checksum(assembly).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_comes_back_unless_it_was_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().to_owned() };
        let assembly = Assembly { cubin: vec![1, 2, 3], listing: "FFMA".into() };
        cache.put("k", "ptx", &assembly).unwrap();
        assert_eq!(cache.get("k"), Some(assembly));
        fs::write(cache.path("k", "cubin"), [1, 2]).unwrap();
        assert_eq!(cache.get("k"), None);
    }
}
