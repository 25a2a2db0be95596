//! Follows each page as its reader would, in an empty folder: saves its files, and runs its `console` blocks.

use crate::page::{BINARY, Block, Page, is_rewriting, repository};
use crate::shown::{excerpt, has_same_shape, is_same};
use picojoule_testbed::program::{Pattern, Program};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const PROMPT: &str = "$ ";
/// A command may end with a status other than 0 only if this follows it.
const SHOW_STATUS: &str = "echo $?";

/// A command in a page, and the output that is shown under it.
struct Step<'p> {
    command: String,
    shown: &'p [&'p str],
    /// The index of that output's first line in the page.
    shown_at: usize,
}

fn steps<'p>(block: &'p Block) -> Vec<Step<'p>> {
    let mut steps = Vec::new();
    let mut start = block.start;
    for lines in block.lines.chunk_by(|_, next| !next.starts_with(PROMPT)) {
        let length = 1 + lines.iter().take_while(|line| line.ends_with('\\')).count();
        let command = lines[..length].join("\n").strip_prefix(PROMPT).unwrap().into();
        steps.push(Step { command, shown: &lines[length..], shown_at: start + length });
        start += lines.len();
    }
    steps
}

impl Step<'_> {
    fn shows(&self, lines: &[&str]) -> bool {
        // It runs by the wall clock, so its figures depend on how busy the machine is.
        if self.command.starts_with("picojoule measure") {
            return has_same_shape(&self.shown.join("\n"), &lines.join("\n"));
        }
        is_same(self.shown, lines)
    }
}

/// The file that a block is to be saved as, if its caption ends with "as `NAME`:".
fn file_name<'p>(block: &Block<'p>) -> Option<&'p str> {
    Some(block.caption.strip_suffix("`:")?.rsplit_once(" as `")?.1)
}

struct Reader {
    folder: tempfile::TempDir,
    last_status: i32,
}

impl Reader {
    fn new(page: &Page) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Only the README is read in a checkout.
        if page.path == Path::new("README.md") {
            std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
        }
        // These stand for what PyTorch and nvidia-smi leave.
        if page.path.ends_with("guide/pytorch.md") {
            let card = picojoule_testbed::parameters(include_str!("../../../../rigs/sim-h100.toml")).unwrap();
            let program = Program::run(&card, Pattern::Mixed, 15.0, 20, 1);
            let mut trace = Vec::new();
            program.write_trace(&mut trace).unwrap();
            fs::write(folder.path().join("trace.json"), trace).unwrap();
            fs::write(folder.path().join("power.csv"), program.log(0.0)).unwrap();
        }
        Self { folder, last_status: 0 }
    }

    /// What it prints on stdout and stderr together.
    fn run(&mut self, command: &str) -> String {
        let mut paths = vec![Path::new(BINARY).parent().unwrap().to_owned()];
        paths.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        let script = format!("exec 2>&1; (exit {}); {command}", self.last_status);
        // It must give way to the tests that run in real time.
        let mut shell = Command::new("nice");
        shell.args(["bash", "-c", &script]).current_dir(&self.folder).env("PATH", env::join_paths(paths).unwrap());
        let output = shell.output().unwrap();
        self.last_status = output.status.code().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Returns what went otherwise than the page says.
fn follow(page: &Page) -> Vec<String> {
    let mut reader = Reader::new(page);
    let mut faults = Vec::new();
    let mut renewals = Vec::new();
    for block in page.blocks() {
        if let Some(name) = file_name(&block) {
            let file = reader.folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, block.lines.join("\n") + "\n").unwrap();
        }
        if block.language != "console" {
            continue;
        }
        let steps = steps(&block);
        for (at, step) in steps.iter().enumerate() {
            let real = reader.run(&step.command);
            let place = format!("{}:{}: {}", page.path.display(), step.shown_at, step.command);
            let shows_status = steps.get(at + 1).is_some_and(|next| next.command == SHOW_STATUS);
            if reader.last_status != 0 && !shows_status {
                faults.push(format!("{place}\nends with status {}:\n{real}", reader.last_status));
            }
            match excerpt(step.shown, &real) {
                Some(lines) if is_rewriting() => {
                    let lines: Vec<String> = lines.into_iter().map(String::from).collect();
                    renewals.push((step.shown_at..step.shown_at + step.shown.len(), lines));
                }
                Some(lines) if step.shows(&lines) => {}
                _ => faults.push(format!("{place}\nprints:\n{real}")),
            }
        }
    }
    if !renewals.is_empty() {
        let mut lines: Vec<String> = page.text.lines().map(String::from).collect();
        for (range, fresh) in renewals.into_iter().rev() {
            lines.splice(range, fresh);
        }
        page.write(&(lines.join("\n") + "\n"));
    }
    faults
}

#[test]
fn every_command_prints_what_its_page_shows() {
    let faults: Vec<String> = Page::all().iter().flat_map(follow).collect();
    assert!(faults.is_empty(), "{}\nIf that is meant, set PICOJOULE_REWRITE_MANUAL=1.", faults.join("\n"));
}
