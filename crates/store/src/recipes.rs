//! Folders of users' own recipes.

use crate::StoreError;
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use std::path::{Path, PathBuf};
use std::{fmt::Display, fs, io};

fn unreadable(path: &Path, problem: impl Display) -> StoreError {
    StoreError::UnreadableRecipes { path: path.to_owned(), problem: problem.to_string() }
}

fn recipe_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && entry.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// The name and text of every `*.toml` in `folders`.
pub fn read_recipes(folders: &[PathBuf]) -> Result<Vec<(String, String)>, StoreError> {
    let mut files = Vec::new();
    for folder in folders {
        let paths = recipe_files(folder).map_err(|error| unreadable(folder, error))?;
        if paths.is_empty() {
            return Err(unreadable(folder, "it holds no .toml file of recipes"));
        }
        for path in paths {
            let text = read_text(&path, TYPED_FILE_BYTES).map_err(|error| unreadable(&path, error))?;
            files.push((path.display().to_string(), text));
        }
    }
    Ok(files)
}
