//! The table of features that grows by a row with each launch that is analysed.

use crate::{StoreError, replace};
use std::path::Path;

const LARGEST_BYTES: u64 = 256 << 20;

/// Adds the rows of `csv` to a new file, or to one that has the same header.
pub fn append_features(path: &Path, csv: &str) -> Result<(), StoreError> {
    let refuse = |problem: String| StoreError::NoFeatureTable { path: path.to_owned(), problem };
    let mut old = String::new();
    if path.exists() {
        old = picojoule_tabular::read_text(path, LARGEST_BYTES).map_err(|error| refuse(error.to_string()))?;
    }
    if old.is_empty() {
        return replace(path, csv.as_bytes());
    }
    let (header, rows) = csv.split_once('\n').unwrap_or_default();
    if old.lines().next() != Some(header) {
        return Err(refuse("it already exists, and has other columns".into()));
    }
    if old.contains(char::REPLACEMENT_CHARACTER) {
        return Err(refuse("it was saved in another encoding than UTF-8, so some of its letters would be lost".into()));
    }
    replace(path, format!("{}\n{rows}", old.trim_end()).as_bytes())
}
