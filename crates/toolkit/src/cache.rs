//! Assemblies by content: `KEY.ptx`, `KEY.cubin` and `KEY.sass`, with `KEY.sum` over the last two.
//! `KEY.log` holds a refusal, `KEY.usage` the registers that ptxas reported, and `KEY.note` what a caller concluded.
//! An empty `KEY.wrote` vouches for an output with that kind, place and content.

use crate::Assembly;
use sha2::{Digest, Sha256};
use std::{env, fs, io, path::PathBuf};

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

impl Cache {
    pub fn from_environment() -> Option<Self> {
        let under =
            |variable, rest| env::var_os(variable).filter(|v| !v.is_empty()).map(|v| PathBuf::from(v).join(rest));
        let folder = under("PICOJOULE_CACHE", "")
            .or_else(|| under("XDG_CACHE_HOME", "picojoule"))
            .or_else(|| under("HOME", ".cache/picojoule"))?;
        Some(Self { folder })
    }

    pub fn key(parts: &[&str]) -> String {
        digest(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>())
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.folder.join(key).with_extension(extension)
    }

    /// A damaged entry is a miss: the listing must describe the very cubin that is launched.
    pub fn get(&self, key: &str) -> Option<Assembly> {
        let assembly = Assembly {
            cubin: fs::read(self.path(key, "cubin")).ok()?,
            listing: fs::read_to_string(self.path(key, "sass")).ok()?,
        };
        (fs::read_to_string(self.path(key, "sum")).ok()? == checksum(&assembly)).then_some(assembly)
    }

    pub fn refusal(&self, key: &str) -> Option<String> {
        fs::read_to_string(self.path(key, "log")).ok().filter(|log| log.contains(", line "))
    }

    pub fn read(&self, key: &str, extension: &str) -> Option<Vec<u8>> {
        fs::read(self.path(key, extension)).ok()
    }

    pub fn write(&self, key: &str, extension: &str, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        fs::write(&file, bytes)?;
        file.persist(self.path(key, extension))?;
        Ok(())
    }

    pub fn put(&self, key: &str, ptx: &str, assembly: &Assembly) -> io::Result<()> {
        for (extension, bytes) in [
            ("ptx", ptx.as_bytes()),
            ("cubin", &assembly.cubin),
            ("sass", assembly.listing.as_bytes()),
            ("sum", checksum(assembly).as_bytes()),
        ] {
            self.write(key, extension, bytes)?;
        }
        Ok(())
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
