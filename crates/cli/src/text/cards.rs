//! The results of one job on several cards.

use crate::output::{Output, banner, columns};
use crate::remedy::{Diagnosis, Exit};
use crate::text::power::tenths;
use picojoule_lab::cards::{OfCard, card_name};
use picojoule_lab::sweep::{BoxSweep, CardSweep};
use picojoule_lab::tables::Outcome;
use picojoule_types::{Table, figure};
use serde_json::{Value, json};

/// The failures of the cards that have no result.
#[derive(Default)]
struct Failures(Vec<(u32, Diagnosis)>);

impl Failures {
    /// Returns the card's entry in the document.
    fn note(&mut self, index: u32, diagnosis: Diagnosis) -> Value {
        let error = json!({ "cause": diagnosis.cause, "remedy": diagnosis.remedy, "code": diagnosis.code });
        self.0.push((index, diagnosis));
        json!({ "index": index, "error": error })
    }

    /// The worst decides the status, and names the other cards that share its code.
    fn worst(self) -> Option<Diagnosis> {
        let (_, worst) = self.0.iter().rev().max_by_key(|(_, diagnosis)| diagnosis.exit)?;
        let alike = self.0.iter().filter(|(_, diagnosis)| diagnosis.code == worst.code);
        let names: Vec<String> = alike.map(|(index, _)| card_name(*index)).collect();
        let cause = format!("{}: {}", names.join(", "), worst.cause);
        Some(Diagnosis { exit: worst.exit, cause, remedy: worst.remedy.clone(), code: worst.code.clone() })
    }
}

/// Each card's own output under its name.
pub fn each_in_full<T>(cards: &[OfCard<T>], render: impl Fn(&T) -> Output) -> Output {
    let mut lines = Vec::new();
    let mut documents = Vec::new();
    let mut failures = Failures::default();
    let mut exit = Exit::Done;
    for OfCard { index, result } in cards {
        lines.push(format!("== {} ==", card_name(*index)));
        match result.as_ref().map(&render) {
            Ok(mut output) => {
                exit = exit.max(output.exit);
                failures.0.extend(output.fault.take().map(|fault| (*index, fault)));
                let (own, document) = output.with_field("index", *index).into_parts();
                lines.extend(own);
                documents.push(document);
            }
            Err(error) => {
                lines.push(format!("Failed: {error}"));
                documents.push(failures.note(*index, Diagnosis::of(error)));
            }
        }
        lines.push(String::new());
    }
    let mut output = Output::new(lines, json!({ "cards": documents }));
    output.exit = exit;
    output.fault = failures.worst();
    output
}

/// What a degree adds to the floor, in watts, and to the rows, in percent.
fn per_degree(table: &Table) -> [Option<f64>; 2] {
    let floor_w = table.board.fast_leakage_w_per_c.map(|leakage| leakage.value);
    [floor_w, table.board.load_leakage_per_c.map(|share| 100.0 * share.value)]
}

fn per_degree_cell(table: &Table) -> String {
    let [floor_w, rows_percent] = per_degree(table);
    let floor = floor_w.map(|watts| format!("floor {watts:+.2} W"));
    let rows = rows_percent.map(|percent| format!("rows {percent:+.2} %"));
    Vec::from_iter(floor.into_iter().chain(rows)).join(", ")
}

fn has_cost(run: &Outcome) -> bool {
    run.table.rows.iter().any(|row| row.energy().is_some())
}

fn sweep_cells(index: u32, Outcome { table, .. }: &Outcome) -> [String; 7] {
    [
        card_name(index),
        figure(table.clock_mhz),
        table.temperature_c.map_or("-".into(), |degrees| format!("{degrees:.0}")),
        tenths(table.board.floor_w.map(|floor| floor.value)),
        table.median_half_width().map_or("-".into(), |share| format!("±{:.1} %", 100.0 * share)),
        per_degree_cell(table),
        table.verdict.as_ref().map(|verdict| verdict.text.clone()).unwrap_or_default(),
    ]
}

fn sweep_document(index: u32, sweep: &CardSweep, Outcome { folder, table, .. }: &Outcome) -> Value {
    let [floor_w_per_c, rows_percent_per_c] = per_degree(table);
    let mut document = json!({
        "index": index,
        "uuid": table.sources.first().map(|source| &source.gpu_uuid),
        "run": folder,
        "origin": table.origin,
        "verdict": table.verdict,
        "clock_mhz": table.clock_mhz,
        "temperature_c": table.temperature_c,
        "floor_w": table.board.floor_w.map(|floor| floor.value),
        "cards_beside": sweep.cards_beside,
        "floor_w_per_c": floor_w_per_c,
        "rows_percent_per_c": rows_percent_per_c,
    });
    if let (Value::Object(fields), Value::Object(warnings)) = (&mut document, json!(table.warnings)) {
        fields.extend(warnings);
    }
    document
}

/// A line for each card. Their tables are in their folders.
pub fn sweeps(swept: &BoxSweep) -> Output {
    let mut rows = Vec::new();
    let mut notes = Vec::new();
    let mut documents = Vec::new();
    let mut failures = Failures::default();
    let mut runs = Vec::new();
    for OfCard { index, result } in &swept.cards {
        let name = card_name(*index);
        match result {
            Ok(sweep) => {
                for run in &sweep.runs {
                    rows.push(sweep_cells(*index, run));
                    documents.push(sweep_document(*index, sweep, run));
                    notes.extend(run.table.warnings.iter().map(|warning| format!("Warning: {name}: {warning}")));
                    runs.push(run);
                }
            }
            Err(error) => {
                let mut cells: [String; 7] = std::array::from_fn(|_| "-".into());
                cells[0] = name;
                cells[6] = format!("FAILED: {error}");
                rows.push(cells);
                documents.push(failures.note(*index, Diagnosis::of(error)));
            }
        }
    }
    let mut lines = Vec::from_iter(runs.first().map(|run| format!("{}: {}", banner(run.table.origin), run.table.gpu)));
    let headings = ["card", ">MHz", ">°C", ">floor W", ">interval", "each degree adds", "verdict"];
    lines.extend(columns(headings, rows.into_iter()));
    lines.extend(notes);
    if runs.iter().flat_map(|run| &run.table.sources).any(|source| source.cards_beside > 0) {
        lines.push("\nCards that work side by side warm each other, and each table holds at its own temperature. --one-at-a-time avoids that.".into());
    }
    let folder = swept.folder.display();
    lines.push(format!(
        "Each card's run is in {folder}. `picojoule merge` of that folder holds them against each other."
    ));
    let remedy = "Its table.csv says why each row has none. A sweep goes on with --resume, and with a larger --budget.";
    let mut output = Output::new(lines, json!({ "folder": swept.folder, "cards": documents }));
    output.fault = failures.worst();
    output
        .require(runs.iter().all(|run| has_cost(run)), Exit::System, "a card has no row with a cost", remedy)
        .answer_is_no(runs.iter().any(|run| run.table.why_spoiled().is_some()))
}
