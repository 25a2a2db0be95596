//! The manual's pages, and as much of Markdown as the tests need.

use std::fs;
use std::path::{Path, PathBuf};

pub const BINARY: &str = env!("CARGO_BIN_EXE_picojoule");
const REWRITE: &str = "PICOJOULE_REWRITE_MANUAL";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub fn is_rewriting() -> bool {
    std::env::var_os(REWRITE).is_some()
}

pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    pub text: String,
}

/// A block of code between fences.
pub struct Block<'p> {
    pub language: &'p str,
    /// The last line of prose before it.
    pub caption: &'p str,
    pub lines: Vec<&'p str>,
    /// The index of its first line in the page.
    pub start: usize,
}

impl Page {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let text = fs::read_to_string(repository().join(&path)).unwrap();
        Self { path, text }
    }

    pub fn all() -> Vec<Self> {
        let mut pages: Vec<Self> = ["README.md", "CHANGELOG.md", "data/README.md"].map(Self::read).into();
        for path in files_in(Path::new("docs")) {
            if path.extension().is_some_and(|end| end == "md") {
                pages.push(Self::read(path));
            }
        }
        pages
    }

    pub fn write(&self, text: &str) {
        fs::write(repository().join(&self.path), text).unwrap();
    }

    /// The lines outside blocks of code.
    pub fn prose(&self) -> Vec<&str> {
        let lines: Vec<&str> = self.text.lines().collect();
        lines.split(|line| is_fence(line)).step_by(2).flatten().copied().collect()
    }

    pub fn blocks(&self) -> Vec<Block<'_>> {
        let mut blocks = Vec::new();
        let mut caption = "";
        let mut lines = self.text.lines().enumerate();
        while let Some((at, line)) = lines.next() {
            if is_fence(line) {
                let own = lines.by_ref().map(|(_, line)| line).take_while(|line| !is_fence(line)).collect();
                blocks.push(Block { language: line.trim_matches([' ', '`']), caption, lines: own, start: at + 1 });
                caption = "";
            } else if !line.is_empty() {
                caption = line;
            }
        }
        blocks
    }

    /// Fails unless `due` stands between `<!-- generated: NAME -->` and the `<!-- end -->` after it.
    pub fn expect_generated(&self, name: &str, due: &str) {
        let mark = format!("<!-- generated: {name} -->\n");
        let (before, rest) = self.text.split_once(&mark).unwrap();
        let (found, after) = rest.split_once("<!-- end -->").unwrap();
        let due = format!("\n{}\n\n", due.trim());
        if is_rewriting() {
            self.write(&format!("{before}{mark}{due}<!-- end -->{after}"));
            return;
        }
        let differing = due.lines().zip(found.lines()).find(|(due, found)| due != found);
        assert!(found == due, "`{name}` in {} is out of date; set {REWRITE}=1.\n{differing:#?}", self.path.display());
    }
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```")
}

/// All beneath a `folder` of the repository, in order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_in(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}
