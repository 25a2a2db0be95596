//! The package as pip would install it, without a second build.

use std::path::{Path, PathBuf};
use std::{env, fs, io, process::Command};
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// A folder that holds the Python sources, and the extension that Cargo left beside this program.
pub fn stage() -> io::Result<TempDir> {
    let site = tempfile::tempdir()?;
    let package = site.path().join("picojoule");
    fs::create_dir(&package)?;
    for entry in fs::read_dir(Path::new(CRATE).join("python/picojoule"))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), package.join(entry.file_name()))?;
        }
    }
    fs::copy(env::current_exe()?.with_file_name("libpicojoule_python.so"), package.join("_native.abi3.so"))?;
    Ok(site)
}

/// `python3` with the staged package and what scripts/test installs, or the `PYTHON` that has its own tools.
pub fn python(site: &Path) -> Command {
    let mut path: Vec<PathBuf> = vec![site.into()];
    let program = env::var_os("PYTHON").unwrap_or_else(|| {
        path.push(Path::new(CRATE).join("../../.tools/python-tests"));
        "python3".into()
    });
    let mut python = Command::new(program);
    python.env("PYTHONPATH", env::join_paths(path).unwrap_or_default());
    python.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(CRATE);
    python
}
