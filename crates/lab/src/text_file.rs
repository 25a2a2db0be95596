//! Reads a file that a user wrote, however their editor saved it.

use crate::Error;
use std::{fs::File, io::Read, path::Path};

const LARGEST_TEXT_BYTES: u64 = 4 << 20;

/// The error says what is wrong with the file.
pub fn read_at_most(path: &Path, largest_bytes: u64) -> Result<Vec<u8>, String> {
    let (file, mut bytes) = (File::open(path).map_err(|error| error.to_string())?, Vec::new());
    let stated_bytes = file.metadata().map_or(0, |metadata| metadata.len());
    if stated_bytes > largest_bytes
        || file.take(largest_bytes + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64
            > largest_bytes
    {
        return Err(format!("it is larger than the limit of {} MiB", largest_bytes >> 20));
    }
    Ok(bytes)
}

/// Gives the bytes back if they are neither UTF-8 nor UTF-16.
pub fn decode(bytes: Vec<u8>) -> Result<String, Vec<u8>> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let mut text = match bytes[..] {
        [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes).map_err(|_| bytes)?,
        [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes).map_err(|_| bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| error.into_bytes())?,
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

pub fn read_text(path: &Path) -> Result<String, Error> {
    let text = read_at_most(path, LARGEST_TEXT_BYTES)
        .and_then(|bytes| decode(bytes).map_err(|_| "it is not text in UTF-8 or UTF-16".into()));
    text.map_err(|problem| Error::Unreadable { path: path.to_owned(), problem })
}
