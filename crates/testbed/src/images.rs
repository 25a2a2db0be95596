//! Decides whether the driver would load a module, and finds the PTX that the simulator needs for it.

use picojoule_standin::protocol::Refusal;
use picojoule_standin::protocol::code::{INVALID_IMAGE, INVALID_PTX, NO_BINARY_FOR_GPU, UNKNOWN};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::Arch;
use std::fs;
use std::path::{Path, PathBuf};

fn targets(ptx: &str, arch: Arch) -> bool {
    ptx.contains(&format!(".target {arch}"))
}

/// The real ptxas plays the driver's JIT.
pub fn compile(ptx: &str, arch: Arch) -> Result<Vec<u8>, Refusal> {
    let own_features = Arch { suffix: Some('a'), ..arch };
    let arch = if targets(ptx, own_features) { own_features } else { arch };
    match Tool::find("ptxas").and_then(|ptxas| ptxas.assemble(ptx, arch)) {
        Ok(cubin) => Ok(cubin),
        Err(ToolError::Failed { log, .. }) => Err(Refusal { code: INVALID_PTX, log }),
        Err(error) => Err(Refusal { code: UNKNOWN, log: format!("the stand-in needs ptxas: {error}") }),
    }
}

fn find_in_cache(cubin: &[u8], cache: &Path) -> Option<PathBuf> {
    let mut paths = fs::read_dir(cache).ok()?.flatten().map(|entry| entry.path());
    paths.find(|path| fs::read(path).is_ok_and(|bytes| bytes == cubin))
}

/// A cubin holds no PTX, but the assembly cache keeps the two side by side. So only the very bytes that were
/// assembled and disassembled will load.
pub fn source_of(cubin: &[u8], cache: &Path, arch: Arch) -> Result<String, Refusal> {
    let cached = find_in_cache(cubin, cache).ok_or(INVALID_IMAGE)?;
    let ptx = fs::read_to_string(cached.with_extension("ptx")).map_err(|_| INVALID_IMAGE)?;
    if targets(&ptx, arch) { Ok(ptx) } else { Err(NO_BINARY_FOR_GPU.into()) }
}
