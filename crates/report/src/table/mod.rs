//! The page of a table: a sweep's, a merged or an imported one.

mod cards;
mod costs;
mod course;
mod detail;
mod provenance;
mod residuals;
mod rows;
mod summary;

pub use cards::{CARD_HEADINGS, card_cells};
pub use summary::describe_fit;

use crate::chart::Picture;
use crate::grid::Grid;
use crate::page::{Cautions, Facts};
use askama::Template;
use costs::{Hierarchy, Mixes};
use course::Course;
use picojoule_types::import::{HoldResidual, Import};
use picojoule_types::{Advice, Row, Run, Table, TableVerdict, VisitResidual};
use provenance::Provenance;
use residuals::Residuals;
use rows::Rows;

#[derive(Template)]
#[template(path = "table.html")]
struct TablePage<'a> {
    title: String,
    verdict: Option<&'a TableVerdict>,
    cautions: Cautions,
    is_imported: bool,
    is_heat_removed: bool,
    summary: Facts,
    cards: Option<Grid>,
    costs: Picture,
    hierarchy: Option<Hierarchy>,
    events: Option<Grid>,
    additivity: Option<Mixes>,
    course: Option<Course>,
    residuals: Option<Residuals>,
    provenance: Provenance<'a>,
    rows: Rows<'a>,
}

impl<'a> TablePage<'a> {
    fn new(table: &'a Table, run: Option<&'a Run>, provenance: Provenance<'a>) -> Self {
        let is_imported = table.imported.is_some();
        Self {
            title: format!("Energy per instruction: {}", table.gpu),
            cautions: Cautions::new(Some(table.origin), &table.warnings),
            verdict: table.verdict.as_ref(),
            is_imported,
            is_heat_removed: !is_imported || table.board.fast_leakage_w_per_c.is_some(),
            summary: summary::facts(table),
            cards: cards::grid(table),
            costs: costs::picture(table),
            hierarchy: Hierarchy::new(table),
            additivity: table.additivity.as_ref().map(Mixes::new),
            events: costs::events(table),
            course: None,
            residuals: None,
            provenance,
            rows: Rows::new(table, run),
        }
    }
}

fn is_doubtful(row: &Row) -> bool {
    row.flags.iter().any(|flag| flag.casts_doubt())
}

/// The `report.html` of a table whose raw data are not at hand.
pub fn table_page(table: &Table) -> String {
    let provenance =
        if table.imported.is_some() { Provenance::of_import(table, None) } else { Provenance::of_merge(table) };
    TablePage::new(table, None, provenance).to_string()
}

/// A run's `report.html`. It shows the run from start to end, and each row opens to its power traces, PTX and SASS.
pub fn run_page(table: &Table, run: &Run, residuals: &[VisitResidual]) -> String {
    let mut page = TablePage::new(table, Some(run), Provenance::of_run(&run.info));
    page.course = Some(Course::new(run, residuals));
    page.to_string()
}

/// The `report.html` of a table that was fitted to others' measurements, with the residuals of that fit.
pub fn import_page(table: &Table, import: &Import, residuals: &[HoldResidual]) -> String {
    let mut page = TablePage::new(table, None, Provenance::of_import(table, Some(&import.info)));
    page.residuals = Some(Residuals::new(residuals));
    page.to_string()
}
