//! Where CUDA's programs are installed.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

const HOME_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
const USUAL_HOMES: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"];

/// Every such program: those on `PATH`, then those under `CUDA_HOME` and the usual places.
pub fn locate(name: &str) -> Vec<PathBuf> {
    let mut homes: Vec<PathBuf> = HOME_VARIABLES.into_iter().filter_map(env::var_os).map(PathBuf::from).collect();
    homes.extend(USUAL_HOMES.map(PathBuf::from));
    homes.extend(versioned_homes());

    let mut folders = Vec::new();
    if let Some(path) = env::var_os("PATH") {
        folders.extend(env::split_paths(&path));
    }
    folders.extend(homes.iter().map(|home| home.join("bin")));
    let programs = folders.iter().map(|folder| folder.join(name)).filter(|path| is_program(path));
    let mut seen = HashSet::new();
    let distinct = programs.filter(|path| seen.insert(path.canonicalize().ok()));
    distinct.filter_map(|path| path::absolute(path).ok()).collect()
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// `/usr/local/cuda-X.Y`, newest first.
fn versioned_homes() -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir("/usr/local") else { return Vec::new() };
    let mut homes = Vec::new();
    for entry in entries.flatten() {
        if let Some(version) = entry.file_name().to_str().and_then(version_of_home) {
            homes.push((version, entry.path()));
        }
    }
    homes.sort();
    homes.into_iter().rev().map(|(_, home)| home).collect()
}

fn version_of_home(name: &str) -> Option<Vec<u32>> {
    let version = name.strip_prefix("cuda-")?;
    version.split('.').map(|part| part.parse().ok()).collect()
}
