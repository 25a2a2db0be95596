//! What the picojoules on one machine know of each other: who has a GPU, and what was left set on it.

use crate::BenchError;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

/// Not `TMPDIR`, which differs between users.
const USUAL_FOLDER: &str = "/tmp";

fn path(uuid: &str, kind: &str) -> PathBuf {
    let folder = std::env::var_os("PICOJOULE_STATE").filter(|name| !name.is_empty()).unwrap_or(USUAL_FOLDER.into());
    PathBuf::from(folder).join(format!("picojoule-{uuid}.{kind}"))
}

/// Creates a file that all users can read, and never follows a link that one of them has put in its place.
fn create(path: &PathBuf) -> io::Result<File> {
    let file = File::create_new(path)?;
    file.set_permissions(fs::Permissions::from_mode(0o644)).map(|()| file)
}

/// A reboot undoes a setting, so a note counts only within the boot that it names.
fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The figure that a run has noted of a setting which it changed.
pub fn read_note(uuid: &str, kind: &str) -> Option<u32> {
    let path = path(uuid, kind);
    let about = fs::symlink_metadata(&path).ok().filter(|about| about.is_file() && about.len() < 100)?;
    // Anybody can write to that folder, and must not be able to make root undo an administrator's setting.
    let own = fs::metadata("/proc/self").ok()?.uid();
    let text = fs::read_to_string(&path).ok().filter(|_| own != 0 || about.uid() == 0)?;
    let (figure, noted_boot) = text.split_once(' ')?;
    figure.parse().ok().filter(|_| noted_boot.trim() == boot())
}

pub fn write_note(uuid: &str, kind: &str, figure: u32) -> Result<(), BenchError> {
    // Usually there is none to remove.
    let _ = remove_note(uuid, kind);
    let path = path(uuid, kind);
    create(&path)
        .and_then(|mut file| writeln!(file, "{figure} {}", boot()))
        .map_err(|source| BenchError::StateFile { path, source })
}

pub fn remove_note(uuid: &str, kind: &str) -> Result<(), BenchError> {
    let path = path(uuid, kind);
    fs::remove_file(&path).map_err(|source| BenchError::StateFile { path, source })
}

/// Keeps a GPU to one process, until that ends in whatever way.
pub struct RigLock {
    _file: File,
}

fn holder(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    let locks = fs::read_to_string("/proc/locks").ok()?;
    let own = locks.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    own.filter(|words| words.get(5).is_some_and(|id| id.ends_with(&inode))).find_map(|words| words.get(4)?.parse().ok())
}

impl RigLock {
    pub fn take(uuid: &str) -> Result<Self, BenchError> {
        let path = path(uuid, "lock");
        // Reading is enough for a lock, so the file may be another user's.
        let file = create(&path).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists if fs::symlink_metadata(&path)?.is_file() => File::open(&path),
            _ => Err(error),
        });
        let failed = |source| BenchError::StateFile { path: path.clone(), source };
        let file = file.map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { _file: file }),
            Err(TryLockError::WouldBlock) => Err(BenchError::RigBusy { uuid: uuid.into(), pid: holder(&file) }),
            Err(TryLockError::Error(source)) => Err(failed(source)),
        }
    }
}
