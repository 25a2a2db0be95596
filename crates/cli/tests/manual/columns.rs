//! The lists of a table's columns, statuses and flags are made from the comments in the code.

use crate::page::{BINARY, Page, repository};
use std::fs;
use std::process::Command;

const ROW: &str = "types/src/row.rs";

/// A field, variant or column, and the comment above it.
struct Item {
    name: String,
    comment: String,
}

/// `OneRate` becomes `one-rate`, as serde writes it. A field's name stays as it is.
fn spelled(name: &str) -> String {
    let mut text = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !text.is_empty() {
            text.push('-');
        }
        text.extend(letter.to_lowercase());
    }
    text
}

/// Those with a comment, in the declaration of a `file` in `crates/` that begins with `start`.
fn items(file: &str, start: &str) -> Vec<Item> {
    let source = fs::read_to_string(repository().join("crates").join(file)).unwrap();
    let body = source.split_once(start).unwrap().1.lines().skip(1).take_while(|line| line.starts_with(' '));
    let mut items = Vec::new();
    let mut comment = Vec::new();
    for line in body.map(str::trim).filter(|line| !line.starts_with("#[")) {
        if line.starts_with("//") {
            comment.push(line.trim_start_matches('/').trim());
        } else if !comment.is_empty() {
            let name = line.trim_start_matches("pub ").split([':', ',']).next().unwrap().trim_matches(['(', '"']);
            let name = if name == name.to_uppercase() { name.to_lowercase() } else { spelled(name) };
            items.push(Item { name, comment: comment.join(" ").replace("`None`", "Empty") });
            comment.clear();
        }
    }
    items
}

fn table<'i>(heading: &str, items: impl IntoIterator<Item = &'i Item>) -> String {
    let mut text = format!("| {heading} | Meaning |\n|---|---|\n");
    for Item { name, comment } in items {
        text += &format!("| `{name}` | {} |\n", comment.trim_end_matches('.'));
    }
    text
}

/// The header of a `table.csv` that the product writes.
fn written_columns() -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(BINARY).args(["report", "a100"]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let csv = fs::read_to_string(folder.path().join("runs/a100/table.csv")).unwrap();
    csv.lines().next().unwrap().split(',').map(String::from).collect()
}

#[test]
fn the_reference_describes_each_column_as_the_code_does() {
    let mut known = items(ROW, "pub struct Row");
    known.extend(items("store/src/columns.rs", "pub const COLUMNS"));
    known.extend(items("store/src/table_columns.rs", "pub const TABLE_COLUMNS"));
    let mut columns = Vec::new();
    for name in written_columns() {
        columns.push(known.iter().find(|item| item.name == name).unwrap_or_else(|| panic!("{name} has no comment")));
    }
    let lists = [
        ("columns", table("Column", columns)),
        ("statuses", table("Status", &items(ROW, "pub enum Status"))),
        ("flags", table("Flag", &items(ROW, "pub enum Flag"))),
        ("board", table("Field of `board`", &items("types/src/table.rs", "pub struct BoardModel"))),
    ];
    for (name, list) in lists {
        Page::read("docs/reference/files.md").expect_generated(name, &list);
    }
}

#[test]
fn the_guide_says_what_to_do_about_each_flag() {
    let guide = Page::read("docs/guide/read-a-table.md");
    for flag in items(ROW, "pub enum Flag") {
        assert!(guide.text.contains(&format!("\n| `{}` |", flag.name)), "it has no line for {}", flag.name);
    }
}
