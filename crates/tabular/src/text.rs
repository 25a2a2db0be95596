//! Turns a user's file into text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The limit for files that people type: rigs, recipes and device profiles.
pub const TYPED_FILE_BYTES: u64 = 4 << 20;

/// Why a file cannot be had. The caller names it.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It is missing, or the system refuses it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It passes the caller's limit.
    #[error("it is larger than the limit of {} MiB", max_bytes >> 20)]
    TooLarge {
        /// That limit.
        max_bytes: u64,
    },
}

/// Reads a file or a pipe of at most `max_bytes`.
pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, ReadError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > max_bytes {
        return Err(ReadError::TooLarge { max_bytes });
    }
    let mut bytes = Vec::new();
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(ReadError::TooLarge { max_bytes });
    }
    Ok(bytes)
}

/// A byte-order mark selects UTF-16; otherwise it is UTF-8, with U+FFFD for any other byte. Lines end in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// [`read_bytes`], then [`decode`].
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, ReadError> {
    Ok(decode(&read_bytes(path, max_bytes)?))
}
