//! JSON files that users hand from one command to another: calibrations, profiles of counts and learned models.

use crate::{Destination, StoreError};
use picojoule_types::Format;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fmt::Display;
use std::path::Path;

const LARGEST_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Heading {
    format_version: u64,
    kind: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ModelFile<M> {
    format_version: u32,
    kind: String,
    model: M,
}

/// The file's `kind` field, for the formats that have one.
fn kind_of(format: Format) -> Option<&'static str> {
    match format {
        Format::PowerModel => Some("power"),
        Format::CapModel => Some("cap"),
        Format::Counts => Some("counts"),
        _ => None,
    }
}

pub(crate) fn not_a(format: Format, path: &Path, problem: impl Display) -> StoreError {
    StoreError::WrongFile { format, path: path.to_owned(), problem: problem.to_string() }
}

/// Reads a file of this format, unless a later picojoule wrote it.
pub fn read_stored<T: DeserializeOwned>(path: &Path, format: Format) -> Result<T, StoreError> {
    let text = picojoule_tabular::read_text(path, LARGEST_BYTES).map_err(|error| not_a(format, path, error))?;
    let malformed = |error| not_a(format, path, format!("it is no {}, or a damaged one: {error}", format.name()));
    let heading: Heading = serde_json::from_str(&text).map_err(malformed)?;
    if heading.kind.as_deref() != kind_of(format) {
        return Err(not_a(format, path, format!("it is no {}", format.name())));
    }
    format.check(heading.format_version).map_err(|newer| StoreError::Newer { path: path.to_owned(), newer })?;
    serde_json::from_str(&text).map_err(malformed)
}

/// Reads what [`write_model`] wrote.
pub fn read_model<M: DeserializeOwned>(path: &Path, format: Format) -> Result<M, StoreError> {
    let file: ModelFile<M> = read_stored(path, format)?;
    Ok(file.model)
}

/// Writes a learned model with its kind and version.
pub fn write_model(out: &Destination, format: Format, model: &impl Serialize) -> Result<(), StoreError> {
    let file = ModelFile { format_version: format.version(), kind: kind_of(format).unwrap_or_default().into(), model };
    let text = serde_json::to_string(&file).map_err(|error| not_a(format, &out.path, error))?;
    out.write("a model", &text)
}
