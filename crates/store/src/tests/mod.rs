//! What is written is read back, and what must not be read or replaced is refused.

mod destination;
mod runs;
mod stored;
mod tables;

use crate::StoreError;
use picojoule_types::{Arch, Device, Diagnostic};
use serde_json::Value;
use std::{fs, path::Path};

fn card() -> Device {
    Device {
        name: "NVIDIA H100".into(),
        uuid: "GPU-0123abcd-0000-0000-0000-000000000001".into(),
        arch: Arch::new(90),
        sm_count: 132,
        max_threads_per_block: 1024,
        l2_bytes: 50 << 20,
        memory_bytes: 80 << 30,
        dram_bytes_per_s: None,
        cuda_version: "13.0".into(),
    }
}

/// The code of the error that `outcome` must be.
fn refusal<T>(outcome: Result<T, StoreError>) -> String {
    outcome.err().expect("it was accepted").code().to_owned()
}

fn set_version(path: &Path, version: u32) {
    let mut file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    file["format_version"] = version.into();
    fs::write(path, file.to_string()).unwrap();
}

/// Checks that `read` takes the JSON file at `path` as version 1, and refuses it as one past `newest`.
fn check_versions<T>(path: &Path, newest: u32, read: impl Fn() -> Result<T, StoreError>) {
    set_version(path, 1);
    read().unwrap();
    set_version(path, newest + 1);
    assert_eq!(refusal(read()), "newer-format", "{}", path.display());
}
