//! The tables that the binary carries.

use include_dir::{Dir, include_dir};
use std::path::Path;

static SHIPPED: Dir = include_dir!("$CARGO_MANIFEST_DIR/tables");

/// The names that [`crate::read_table`] takes in place of a path, such as `rtx-3090`.
pub fn shipped_tables() -> Vec<&'static str> {
    SHIPPED.dirs().filter_map(|folder| folder.path().to_str()).collect()
}

/// The `table.json` that a name stands for. A user's own file or folder of that name comes first.
pub fn shipped_json(name: &Path) -> Option<&'static [u8]> {
    let file = SHIPPED.get_file(Path::new(&name.to_str()?.to_lowercase()).join(crate::files::TABLE))?;
    if name.exists() {
        return None;
    }
    Some(file.contents())
}
