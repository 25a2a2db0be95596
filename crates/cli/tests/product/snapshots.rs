//! What every command prints and writes, on small fixed inputs. `INSTA_UPDATE=always` renews the snapshots.

use crate::support::*;
use crate::{agree_logs, cap, import, model, roofline, tune, validate};
use serde_json::Value;

const LAUNCH: &str = "saxpy.ptx --kernel saxpy --grid 2 --block 32 --arg f32:2 --arg buf:f32:64=1 --arg buf:f32:64=3";
/// A longer list is shown by its start and its length.
const LONGEST_LIST: usize = 3;
const LONGEST_TABLE: usize = 6;
/// JSON fields that differ from run to run, or only repeat an input.
const UNSTEADY: [&str; 8] =
    ["started", "started_unix_s", "finished", "date", "host", "operator", "command_line", "rig_file"];

/// Commands and their results, one after another.
struct Transcript {
    folder: Workdir,
    text: String,
}

impl Transcript {
    fn new() -> Self {
        let folder = Workdir::new();
        folder.write("saxpy.ptx", std::fs::read(repository().join("examples/saxpy.ptx")).unwrap());
        Self { folder, text: String::new() }
    }

    /// Runs the command for its text, and then for its JSON. `OUT` stands for `text` and then for `json`.
    fn run(&mut self, arguments: &str) {
        let output = self.folder.command(&arguments.replace("OUT", "text")).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        self.text += &format!("$ picojoule {arguments}\n{stdout}{}\n\n", output.status);
        let output = self.folder.command(&format!("--json {}", arguments.replace("OUT", "json"))).output().unwrap();
        self.add_json(&output.stdout);
    }

    fn add_json(&mut self, bytes: &[u8]) {
        let Value::Object(fields) = shortened(serde_json::from_slice(bytes).unwrap()) else { panic!("no object") };
        for (name, value) in fields {
            self.text += &format!("{name}: {value}\n");
        }
        self.text += "\n";
    }

    fn show(&mut self, name: &str) {
        let contents = self.folder.read(name);
        self.text += &format!("$ cat {name}\n");
        if name.ends_with(".json") {
            self.add_json(contents.as_bytes());
        } else if name.ends_with(".csv") {
            for line in contents.lines().take(LONGEST_TABLE) {
                // A table's `details` repeat its JSON, with all of the digits.
                let line = line.split_once("\"{").map_or(line, |(cells, _)| cells);
                self.text +=
                    &(line.split(',').map(without_time_or_place).map(rounded).collect::<Vec<_>>().join(",") + "\n");
            }
        } else {
            self.text += &visible_text(&contents);
        }
    }

    fn check(self, name: &str) {
        let words: Vec<&str> = self.text.split(' ').map(without_time_or_place).collect();
        insta::assert_snapshot!(name, words.join(" ").replace(BINARY, "picojoule"));
    }
}

fn without_watts(text: &str) -> String {
    let pieces = text.split(" W").map(|piece| piece.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    pieces.collect::<Vec<_>>().join("X W")
}

fn without_time_or_place(word: &str) -> &str {
    let is_time = word.starts_with("20") && word.contains('T') && word.contains(':') && word.contains('Z');
    if is_time {
        return "TIME";
    }
    if word.contains("/bin/") { "PATH" } else { word }
}

/// The last digits depend on the processor's matrix kernels.
fn rounded(cell: &str) -> String {
    match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') => format!("{number:.3e}").parse::<f64>().unwrap().to_string(),
        _ => cell.to_owned(),
    }
}

fn shortened(value: Value) -> Value {
    match value {
        Value::Number(number) => serde_json::from_str(&rounded(&number.to_string())).unwrap(),
        Value::String(text) if without_time_or_place(&text) == "TIME" => "TIME".into(),
        Value::Array(items) => {
            let count = items.len();
            let mut kept: Vec<Value> = items.into_iter().take(LONGEST_LIST).map(shortened).collect();
            if count > LONGEST_LIST {
                kept.push(format!("{count} in all").into());
            }
            kept.into()
        }
        Value::Object(fields) => {
            let steady = fields.into_iter().filter(|(name, _)| !UNSTEADY.contains(&name.as_str()));
            steady.map(|(name, value)| (name, shortened(value))).collect()
        }
        other => other,
    }
}

/// The words of a page or picture, with a line for each paragraph, row and chart.
fn visible_text(markup: &str) -> String {
    let mut text = String::new();
    let before_script = markup.split("<script").next().unwrap();
    for piece in before_script.split('<') {
        let Some((tag, words)) = piece.split_once('>') else { continue };
        let name = tag.split_whitespace().next().unwrap_or_default();
        if ["p", "tr", "li", "h1", "h2", "h3", "svg", "dt"].contains(&name) {
            text += "\n";
        }
        if !["style", "title", "pre"].contains(&name) {
            text.extend(words.split_whitespace().flat_map(|word| [word, " "]));
        }
    }
    let is_steady = |line: &&str| !["Date ", "Operator ", "Host "].iter().any(|label| line.starts_with(label));
    text.lines().filter(is_steady).map(|line| line.trim_end().to_owned() + "\n").collect()
}

#[test]
fn the_catalogue() {
    let mut transcript = Transcript::new();
    transcript.run("list add.f32 popc.*");
    transcript.run("audit --arch sm_90 --only popc.b32");
    transcript.run("generate --arch sm_90 --only popc.b32 --out OUT");
    transcript.run("coverage saxpy.ptx --table rtx-3090");
    transcript.check("catalogue");
}

#[test]
fn sweeps_and_their_tables() {
    let mut transcript = Transcript::new();
    transcript.run("doctor --rig sim");
    // It watches the sensors in real time, so its watts differ a little from run to run.
    transcript.text = without_watts(&transcript.text);
    transcript.run("sweep --rig sim --only popc.b32 --dry-run");
    transcript.run("sweep --rig sim --only popc.b32 --out OUT");
    for file in ["run.json", "table.csv", "plateaus.csv", "nvml.csv", "meter.csv", "report.html"] {
        transcript.show(&format!("text/{file}"));
    }
    transcript.run("report text");
    // `compare` lists the dates only if they differ.
    std::thread::sleep(std::time::Duration::from_secs(1));
    exits(0, &mut transcript.folder.command("sweep --rig sim --only popc.b32 --seed 2 --out other"));
    transcript.run("compare text other --out OUT.html");
    transcript.show("text.html");
    transcript.run("merge text other --out merged-OUT");
    transcript.run("experiment floors --rig sim --short --out floors-OUT");
    transcript.check("sweeps");
}

#[test]
fn imported_measurements() {
    let mut transcript = Transcript::new();
    transcript.folder.write("m.csv", import::probes());
    transcript.run("fit --measured m.csv --device rtx-3090 --out OUT");
    transcript.show("text/residuals.csv");
    transcript.show("text/report.html");
    transcript.check("import");
}

#[test]
fn agreement() {
    let mut transcript = Transcript::new();
    transcript.folder.write("smi.csv", agree_logs::smi());
    transcript.folder.write("meter.csv", agree_logs::dated_meter());
    transcript.run("agree --nvml-log smi.csv --meter-log meter.csv --out OUT");
    transcript.show("text/report.html");
    transcript.run("agree --rig sim --short --out live-OUT");
    transcript.show("live-text/calibration.json");
    transcript.check("agree");
}

#[test]
fn kernels() {
    let mut transcript = Transcript::new();
    transcript.run(&format!("analyze {LAUNCH} --features OUT.csv"));
    transcript.show("text.csv");
    transcript.run(&format!("run {LAUNCH} --emulate"));
    transcript.run("instrument saxpy.ptx --out OUT.ptx");
    transcript.run(&format!("predict {LAUNCH} --table rtx-3090 --html OUT.html"));
    transcript.show("text.html");
    let list = validate::list(&transcript.folder);
    transcript.folder.write("lists/l.csv", list);
    transcript.run("validate --measured lists/l.csv --device rtx-3090 --out OUT");
    transcript.show("text/report.html");
    transcript.check("kernels");
}

#[test]
fn models_limits_and_tuning() {
    let mut transcript = Transcript::new();
    transcript.folder.write("known.csv", model::table(&[("a", 100.0, 0.2), ("bb", 250.0, 0.24)], 0..40));
    transcript.folder.write("new.csv", model::table(&[("new", 60.0, 0.26)], 0..4));
    transcript.run(&format!("model train --data known.csv {} --out m.json", model::COLUMNS));
    transcript.run("model propose m.json --data new.csv --count 3");
    transcript.run("model calibrate m.json --data new.csv --out n.json");
    transcript.run("model predict n.json --data new.csv");
    transcript.folder.write("sweep.csv", cap::SWEEP);
    transcript.run("cap --data sweep.csv --out OUT");
    transcript.show("text/report.html");
    transcript.folder.write("all.csv", tune::record());
    transcript.run("tune --replay all.csv --trials 12 --seed 1");
    transcript.check("learning");
}

#[test]
fn a_roofline() {
    let mut transcript = Transcript::new();
    transcript.folder.write("export.csv", roofline::raw(&[roofline::same]));
    transcript.run("roofline export.csv --table rtx-3090 --out OUT.svg");
    transcript.show("text.svg");
    transcript.check("roofline");
}

#[test]
fn the_list_of_commands() {
    insta::assert_snapshot!("help", exits(0, &mut Workdir::new().command("--help")));
}
