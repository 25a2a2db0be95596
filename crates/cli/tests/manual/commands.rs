//! The reference of commands is made from `--help`, and the other pages spell their commands as it does.

use crate::page::{BINARY, Page};
use std::process::Command;

/// The heading of the flags that every command has.
const EVERYWHERE: &str = "Everywhere";

/// A heading of `--help`, and under it each flag or command with its meaning.
struct Section {
    heading: String,
    entries: Vec<[String; 2]>,
}

fn help(command: &str) -> String {
    // Wide enough that no line is wrapped.
    let output = Command::new(BINARY).args(command.split_whitespace()).arg("-h").env("COLUMNS", "9999").output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn entry(line: &str) -> [String; 2] {
    let (name, meaning) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
    [name.into(), meaning.trim().into()]
}

fn sections(help: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    for paragraph in help.split("\n\n") {
        let mut lines = paragraph.lines();
        let Some(heading) = lines.next().and_then(|line| line.strip_suffix(':')) else { continue };
        let entries = lines.map(entry).filter(|[name, _]| name != "help" && name != "-h, --help").collect();
        sections.push(Section { heading: heading.into(), entries });
    }
    sections
}

/// So that Markdown shows plain text as it is. What stands in backticks is already safe.
fn escaped(text: &str) -> String {
    let mut pieces: Vec<String> = text.split('`').map(String::from).collect();
    for plain in pieces.iter_mut().step_by(2) {
        *plain = plain.replace('*', "\\*").replace("__", "\\_\\_").replace('<', "\\<");
    }
    pieces.join("`").replace('|', "\\|")
}

fn flags_table<'s>(sections: impl Iterator<Item = &'s Section>) -> String {
    let mut rows = String::new();
    for section in sections {
        if !["Arguments", "Options", EVERYWHERE].contains(&section.heading.as_str()) {
            rows += &format!("| **{}** | |\n", section.heading);
        }
        for [name, meaning] in &section.entries {
            rows += &format!("| {} | {} |\n", escaped(&format!("`{name}`")), escaped(meaning));
        }
    }
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

fn describe(command: &str) -> String {
    let help = help(command);
    let about = escaped(help.lines().next().unwrap());
    let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    let mut text = format!("### {command}\n\n{about}.\n\n`{usage}`\n\n");
    let sections = sections(&help);
    match sections.iter().find(|section| section.heading == "Commands") {
        Some(inner) => text.extend(inner.entries.iter().map(|[name, _]| describe(&format!("{command} {name}")))),
        None => text += &flags_table(sections.iter().filter(|section| section.heading != EVERYWHERE)),
    }
    text
}

#[test]
fn the_reference_says_what_help_says() {
    let mut text = String::from("## Flags of every command\n\n");
    text += &flags_table(sections(&help("list")).iter().filter(|section| section.heading == EVERYWHERE));
    for group in sections(&help("")).iter().filter(|section| section.heading != "Options") {
        text += &format!("## {}\n\n", group.heading);
        text.extend(group.entries.iter().map(|[name, _]| describe(name)));
    }
    Page::read("docs/reference/commands.md").expect_generated("commands", &text);
}

/// What `line` gives to picojoule, if it is a call of it.
fn arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line.trim().trim_start_matches("sudo ").strip_prefix("picojoule ")?).unwrap();
    Some(words.into_iter().take_while(|word| !["--", ">", "|"].contains(&word.as_str())).collect())
}

/// These need a GPU, a meter or the reader's files, so they cannot be run. With `--help` last, they are only parsed.
#[test]
fn commands_that_are_shown_without_output_have_real_flags_and_values() {
    let mut checked = 0;
    for page in Page::all() {
        for block in page.blocks().iter().filter(|block| block.language == "sh") {
            for arguments in block.lines.join("\n").replace("\\\n", " ").lines().filter_map(arguments) {
                let output = Command::new(BINARY).args(&arguments).arg("--help").output().unwrap();
                let complaint = String::from_utf8_lossy(&output.stderr);
                assert!(output.status.success(), "{}: {arguments:?}\n{complaint}", page.path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 0);
}
