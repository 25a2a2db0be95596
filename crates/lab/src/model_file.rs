//! A learned model as a JSON file, with its kind and format version.

use crate::Error;
use crate::text_file::{decode, read_at_most};
use picojoule_store::Destination;
use picojoule_types::FORMAT_VERSION;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::path::Path;

const LARGEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct File<M> {
    format_version: u64,
    kind: String,
    model: M,
}

#[derive(Deserialize)]
struct Version {
    format_version: u64,
    kind: Option<String>,
}

fn fault(path: &Path, problem: String) -> Error {
    Error::ModelFile { path: path.to_owned(), problem }
}

pub fn damaged(path: &Path) -> Error {
    fault(path, "it is damaged, and gives no number".into())
}

pub fn write(out: &Destination, kind: &str, model: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string(&File { format_version: FORMAT_VERSION.into(), kind: kind.into(), model });
    Ok(out.write("a model", &text.map_err(|error| fault(&out.path, error.to_string()))?)?)
}

pub fn read<M: DeserializeOwned>(path: &Path, kind: &str) -> Result<M, Error> {
    let text = decode(read_at_most(path, LARGEST_BYTES).map_err(|problem| fault(path, problem))?).unwrap_or_default();
    let unreadable = |error: serde_json::Error| fault(path, format!("it is no model, or a damaged one: {error}"));
    match serde_json::from_str(&text).map_err(unreadable)? {
        Version { format_version: found, .. } if found > FORMAT_VERSION.into() => {
            Err(picojoule_store::StoreError::Newer { path: path.to_owned(), found }.into())
        }
        Version { kind: own, .. } if own.as_deref() != Some(kind) => Err(fault(path, format!("it is no {kind} model"))),
        _ => Ok(serde_json::from_str::<File<M>>(&text).map_err(unreadable)?.model),
    }
}
