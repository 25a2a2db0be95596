//! The table of all rows, and what their flags mean.

use super::detail::Details;
use super::is_doubtful;
use crate::grid::{Cell, Column, Sortable, SortableRow};
use picojoule_types::{Estimate, Flag, Row, Run, Status, Table, figure};
use std::collections::BTreeMap;

pub struct Rows<'a> {
    pub is_merged: bool,
    pub flags: Vec<FlagInUse>,
    pub table: Sortable<'a>,
}

pub struct FlagInUse {
    pub name: Flag,
    pub count: usize,
    pub meaning: &'static str,
}

impl<'a> Rows<'a> {
    pub fn new(table: &'a Table, run: Option<&'a Run>) -> Self {
        let is_merged = table.rows.iter().any(|row| row.cards.is_some());
        let mut headings = vec!["pJ", "95 % interval", "± %", "pJ/byte"];
        headings.extend(if is_merged { ["Spread, %", "Cards"] } else { ["Pace", "Latency"] });
        let mut columns: Vec<Column> = headings.into_iter().map(Column::number).collect();
        columns.push(Column::text("Notes"));

        let details = run.map(Details::new);
        let mut rows = Vec::new();
        for row in &table.rows {
            let sass = row.sass.as_deref().unwrap_or_default();
            rows.push(SortableRow {
                id: &row.id,
                cells: cells(row, is_merged),
                keywords: format!("{} {sass} {}", row.family, row.aliases.join(" ")),
                detail: details.as_ref().and_then(|details| details.of(row)),
            });
        }
        Self { is_merged, flags: flags_in_use(table), table: Sortable { columns, rows } }
    }
}

fn percent_of_energy(row: &Row, part_pj: Option<f64>) -> Option<f64> {
    Some(100.0 * part_pj? / row.energy_pj?).filter(|percent| percent.is_finite())
}

fn interval_cell(energy: Estimate) -> Cell {
    Cell::sorted_by(energy.low, format!("{} to {}", figure(Some(energy.low)), figure(Some(energy.high))))
}

fn notes_cell(row: &Row) -> Cell {
    let mut notes = Vec::new();
    if let Some(measured) = &row.alias_of {
        notes.push(format!("alias of {measured}"));
    }
    notes.extend(row.flags.iter().map(Flag::to_string));
    if let Some(reason) = &row.reason {
        notes.push(format!("{}: {reason}", row.status));
    }
    Cell { is_flagged: is_doubtful(row) || row.status == Status::Rejected, ..notes.join(", ").into() }
}

fn cells(row: &Row, is_merged: bool) -> Vec<Cell> {
    let mut cells = vec![
        Cell::number(row.energy_pj),
        row.energy().map(interval_cell).unwrap_or_default(),
        Cell::number(percent_of_energy(row, row.energy().map(Estimate::half_width))),
        Cell::number(row.energy_pj_per_byte),
    ];
    if is_merged {
        cells.push(Cell::number(percent_of_energy(row, row.spread_pj)));
        cells.push(row.cards.map(|cards| Cell::sorted_by(cards.into(), cards.to_string())).unwrap_or_default());
    } else {
        cells.push(Cell::number(row.throughput_cycles));
        cells.push(Cell::number(row.latency_cycles));
    }
    cells.push(notes_cell(row));
    cells
}

fn flags_in_use(table: &Table) -> Vec<FlagInUse> {
    let mut counts: BTreeMap<Flag, usize> = BTreeMap::new();
    for &flag in table.rows.iter().flat_map(|row| &row.flags) {
        *counts.entry(flag).or_default() += 1;
    }
    counts.into_iter().map(|(flag, count)| FlagInUse { name: flag, count, meaning: meaning(flag) }).collect()
}

fn meaning(flag: Flag) -> &'static str {
    match flag {
        Flag::Unaudited => "The machine code was not read, so the loop may be partly folded.",
        Flag::ValuesUnchecked => "Nothing shows that the loop's operands keep changing.",
        Flag::OffClock => "Measured throttled, or away from the working clock.",
        Flag::BelowResolution => "Too small for this sensor to measure well.",
        Flag::Imprecise => "Its interval is so wide that the figure is only a rough guide.",
        Flag::PowerCapped => "Its full rate met the power limit, so it was measured at lower rates.",
        Flag::OneRate => "Measured at one rate, so it leans on the activity cost that other rows give.",
        Flag::LevelUnconfirmed => "Nothing shows that the intended level of memory served all its requests.",
        Flag::Inconsistent => "Its visits disagree by more than noise, and its interval is wider for that.",
        Flag::Implausible => "Far from published costs, or out of order with the next level of memory.",
        Flag::ResultsDiffer => {
            "The card's results differ from the interpreter's, so its operands may not be those that were checked."
        }
        Flag::Quoted => "The source's own figure, which was not fitted here. Its interval is assumed.",
        Flag::Pooled => "The mean cost of this opcode and of others that the data cannot tell from it.",
    }
}
