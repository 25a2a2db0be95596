//! Finds a meter again after it was unplugged, when the kernel may have given it another number.

use crate::ports::port_at;
use crate::{Link, MeterError, open_link};
use picojoule_types::MeterConfig;
use std::path::{Path, PathBuf};
use std::{collections::BTreeSet, fs};

/// What is known of a port while its meter is still there.
#[derive(Clone, Debug)]
pub struct Socket {
    port: String,
    adapter: Option<String>,
    /// These belong to other devices, and are never written to.
    neighbours: BTreeSet<PathBuf>,
}

/// A port's name without its number, unless that leaves nothing.
fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    if stem.is_empty() { None } else { Some(stem) }
}

/// The other ports whose names differ only in their number.
fn namesakes(port: &Path) -> BTreeSet<PathBuf> {
    let Some(own_stem) = stem(port) else { return BTreeSet::new() };
    let Some(Ok(entries)) = port.parent().map(fs::read_dir) else { return BTreeSet::new() };
    let paths = entries.flatten().map(|entry| entry.path());
    paths.filter(|path| path != port && stem(path) == Some(own_stem)).collect()
}

/// Its USB vendor, product and serial number.
fn adapter(port: &Path) -> Option<String> {
    let port = port_at(port)?;
    Some(format!("{:04x}:{:04x} {}", port.vendor_id?, port.product_id?, port.serial_number.unwrap_or_default()))
}

impl Socket {
    /// Remembers the adapter at `port`, and which other ports there are.
    pub fn note(port: &str) -> Self {
        Self { port: port.into(), adapter: adapter(Path::new(port)), neighbours: namesakes(Path::new(port)) }
    }

    /// Opens the port under its own name, or else the one port that has appeared since with the same adapter.
    pub fn reopen(&self, config: &MeterConfig) -> Result<Box<dyn Link + Send>, MeterError> {
        let port = Path::new(&self.port);
        let has_kept_its_name = port.exists() && self.has_same_adapter(port);
        if has_kept_its_name || !crate::model(config.kind.as_str())?.transport.is_device_path(&self.port) {
            return open_link(config);
        }
        let present = namesakes(port);
        let newcomers = present.difference(&self.neighbours);
        let candidates: Vec<&PathBuf> = newcomers.filter(|path| self.has_same_adapter(path)).collect();
        match candidates[..] {
            [only] => open_link(&MeterConfig { port: only.display().to_string(), ..config.clone() }),
            _ => Err(MeterError::MissingPort),
        }
    }

    fn has_same_adapter(&self, port: &Path) -> bool {
        adapter(port) == self.adapter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_new_namesake_is_tried() {
        let folder = tempfile::tempdir().unwrap();
        let plug = |name: &str| fs::write(folder.path().join(name), "").unwrap();
        plug("ttyUSB1");
        let config = crate::model("pmd2").unwrap().usual_config(folder.path().join("ttyUSB0").to_str().unwrap());
        let socket = Socket::note(&config.port);
        // A plain file that is tried fails as no serial port.
        let is_tried = || matches!(socket.reopen(&config), Err(MeterError::NotSerial(_)));
        plug("ttyACM0");
        assert!(!is_tried());
        plug("ttyUSB2");
        assert!(is_tried());
        plug("ttyUSB3");
        assert!(!is_tried());
        assert_eq!(stem(Path::new("/dev/pts/4")), None);
    }
}
