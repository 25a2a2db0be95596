//! The page of a table: a sweep's, a merged or an imported one.

mod costs;
mod detail;
mod provenance;
mod residuals;
mod rows;
mod summary;

pub use summary::describe_fit;

use crate::chart::Picture;
use crate::page::{Cautions, Facts};
use askama::Template;
use costs::{Hierarchy, Mixes};
use picojoule_types::import::{HoldResidual, Import};
use picojoule_types::{Flag, Row, Run, Table};
use provenance::Provenance;
use residuals::Residuals;
use rows::Rows;

#[derive(Template)]
#[template(path = "table.html")]
struct TablePage<'a> {
    title: String,
    cautions: Cautions,
    is_imported: bool,
    is_heat_removed: bool,
    summary: Facts,
    costs: Picture,
    hierarchy: Option<Hierarchy>,
    additivity: Option<Mixes>,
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
            is_imported,
            is_heat_removed: !is_imported || table.board.fast_leakage_w_per_c.is_some(),
            summary: summary::facts(table),
            costs: costs::picture(table),
            hierarchy: Hierarchy::new(table),
            additivity: table.additivity.as_ref().map(Mixes::new),
            residuals: None,
            provenance,
            rows: Rows::new(table, run),
        }
    }
}

/// Meeting the power limit only lowers the rates that a row is measured at. Every other flag casts doubt on it.
fn is_doubtful(row: &Row) -> bool {
    row.flags.iter().any(|flag| *flag != Flag::PowerCapped)
}

/// A table's `report.html`. With its `run`, each row opens to its power traces, PTX and SASS.
pub fn table_page(table: &Table, run: Option<&Run>) -> String {
    let provenance = match (run, &table.imported) {
        (Some(run), _) => Provenance::of_run(&run.info),
        (None, Some(_)) => Provenance::of_import(table, None),
        (None, None) => Provenance::of_merge(table),
    };
    TablePage::new(table, run, provenance).to_string()
}

/// The `report.html` of a table that was fitted to others' measurements, with the residuals of that fit.
pub fn import_page(table: &Table, import: &Import, residuals: &[HoldResidual]) -> String {
    let mut page = TablePage::new(table, None, Provenance::of_import(table, Some(&import.info)));
    page.residuals = Some(Residuals::new(residuals));
    page.to_string()
}
