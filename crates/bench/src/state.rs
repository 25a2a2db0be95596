//! What the picojoules on one machine know of each other: who has a GPU, and what was left set on it.

use crate::BenchError;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Not `TMPDIR`, which differs between users.
const USUAL_FOLDER: &str = "/tmp";

fn path(uuid: &str, kind: &str) -> PathBuf {
    let folder = std::env::var_os("PICOJOULE_STATE").filter(|name| !name.is_empty()).unwrap_or(USUAL_FOLDER.into());
    PathBuf::from(folder).join(format!("picojoule-{uuid}.{kind}"))
}

/// Creates a file that all users can read, and never follows a link that one of them has put in its place.
fn create(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    file.set_permissions(fs::Permissions::from_mode(0o644))?;
    Ok(file)
}

/// A reboot undoes a setting, so a note counts only within the boot that it names.
fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The figure that a run has noted of a setting which it changed.
pub fn read_note(uuid: &str, kind: &str) -> Option<u32> {
    let path = path(uuid, kind);
    let about = fs::symlink_metadata(&path).ok()?;
    if !about.is_file() || about.len() >= 100 {
        return None;
    }
    // Anybody can write to that folder, and must not be able to make root undo an administrator's setting.
    let is_root = fs::metadata("/proc/self").ok()?.uid() == 0;
    if is_root && about.uid() != 0 {
        return None;
    }
    let text = fs::read_to_string(&path).ok()?;
    let (figure, noted_boot) = text.split_once(' ')?;
    if noted_boot.trim() != boot() {
        return None;
    }
    figure.parse().ok()
}

pub fn write_note(uuid: &str, kind: &str, figure: u32) -> Result<(), BenchError> {
    // Usually there is none to remove.
    let _ = remove_note(uuid, kind);
    let path = path(uuid, kind);
    let written = create(&path).and_then(|mut file| writeln!(file, "{figure} {}", boot()));
    written.map_err(|source| BenchError::StateFile { path, source })
}

pub fn remove_note(uuid: &str, kind: &str) -> Result<(), BenchError> {
    let path = path(uuid, kind);
    fs::remove_file(&path).map_err(|source| BenchError::StateFile { path, source })
}

/// Keeps a GPU to one process, until that ends in whatever way.
pub struct RigLock {
    _file: File,
}

/// The id of the process that has `file` locked.
fn holder(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    for line in fs::read_to_string("/proc/locks").ok()?.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        if let [_, _, _, _, pid, locked, ..] = words[..]
            && locked.ends_with(&inode)
            && let Ok(pid) = pid.parse()
        {
            return Some(pid);
        }
    }
    None
}

/// Reading is enough for a lock, so the file may be another user's.
fn create_or_open(path: &Path) -> io::Result<File> {
    match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && fs::symlink_metadata(path)?.is_file() => {
            File::open(path)
        }
        outcome => outcome,
    }
}

impl RigLock {
    /// Fails at once if another process has the GPU.
    pub fn take(uuid: &str) -> Result<Self, BenchError> {
        let path = path(uuid, "lock");
        let failed = |source| BenchError::StateFile { path: path.clone(), source };
        let file = create_or_open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { _file: file }),
            Err(TryLockError::WouldBlock) => Err(BenchError::RigBusy { uuid: uuid.into(), pid: holder(&file) }),
            Err(TryLockError::Error(source)) => Err(failed(source)),
        }
    }
}
