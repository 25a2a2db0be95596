//! The page of a sweep over clocks.

use crate::chart::{LineChart, Picture, Spacing};
use crate::grid::{Cell, Column, Grid, Sortable, SortableRow, columns};
use crate::page::Cautions;
use askama::Template;
use picojoule_types::{Row, Series, Table, figure};

/// The chart draws rows that are evenly spread through the table, this many at most.
const MOST_LINES: usize = 5;
/// As many as fit on A4 beside the ids.
const MOST_SORTABLE_CLOCKS: usize = 10;

#[derive(Template)]
#[template(path = "clocks.html")]
struct ClocksPage<'a> {
    title: String,
    cautions: Cautions,
    boards: Grid,
    picture: Option<Picture>,
    costs: Costs<'a>,
}

/// Each row's cost at each clock.
enum Costs<'a> {
    Whole(Sortable<'a>),
    /// There are too many clocks for one table.
    Split(Vec<Grid>),
}

fn clock_name(table: &Table) -> String {
    format!("{} MHz", table.locked_clock_mhz.unwrap_or(0))
}

fn boards(tables: &[&Table]) -> Grid {
    let mut grid = Grid::new(columns("Locked to", &["Ran at, MHz", "°C", "Floor, W", "Median interval, ± %"]));
    for table in tables {
        grid.add([
            clock_name(table),
            figure(table.clock_mhz),
            figure(table.temperature_c),
            figure(table.board.floor_w.map(|floor| floor.value)),
            figure(table.median_half_width().map(|share| 100.0 * share)),
        ]);
    }
    grid
}

/// The table's clock, and the row's energy in it over that in the first table.
fn relative_energy(table: &Table, first: &Row) -> Option<(f64, f64)> {
    let energy_pj = table.row(&first.id)?.energy_pj?;
    Some((table.clock_mhz?, energy_pj / first.energy_pj?))
}

fn picture(tables: &[&Table], rows: &[&Row], first_clock: &str) -> Option<Picture> {
    let stride = rows.len().div_ceil(MOST_LINES).max(1);
    let mut lines = Vec::new();
    for row in rows.iter().step_by(stride) {
        let mut points: Vec<_> = tables.iter().filter_map(|table| relative_energy(table, row)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        lines.push(Series { name: row.id.clone(), points });
    }
    let names: Vec<&str> = lines.iter().map(|line| line.name.as_str()).collect();
    let chart = LineChart {
        x_title: "Clock, MHz",
        y_title: &format!("Energy over that at {first_clock}"),
        spacing: Spacing::Linear,
        lines: &lines,
        dots: &lines,
        coloured: &names,
    };
    chart.picture()
}

fn cost_cells(tables: &[&Table], id: &str) -> Vec<Cell> {
    tables.iter().map(|table| Cell::number(table.row(id).and_then(|row| row.energy_pj))).collect()
}

fn costs<'a>(tables: &[&Table], rows: &[&'a Row]) -> Costs<'a> {
    let clocks: Vec<String> = tables.iter().map(|table| clock_name(table)).collect();
    if clocks.len() > MOST_SORTABLE_CLOCKS {
        let mut grid = Grid::new(columns("id", &clocks));
        for row in rows {
            grid.add([vec![row.id.clone().into()], cost_cells(tables, &row.id)].concat());
        }
        return Costs::Split(grid.split_to_fit());
    }
    let mut table = Sortable { columns: clocks.iter().map(|clock| Column::number(clock)).collect(), rows: Vec::new() };
    for row in rows {
        let cells = cost_cells(tables, &row.id);
        table.rows.push(SortableRow { id: &row.id, cells, keywords: row.family.clone(), detail: None });
    }
    Costs::Whole(table)
}

/// An HTML page of cost against clock, for the rows that the first table measured. Empty if there is no table.
pub fn clocks_page(tables: &[&Table]) -> String {
    let Some(first) = tables.first() else {
        return String::new();
    };
    let mut warnings = Vec::new();
    for table in tables {
        warnings.extend(table.warnings.iter().map(|warning| format!("{}: {warning}", clock_name(table))));
    }
    let measured: Vec<&Row> = first.rows.iter().filter(|row| row.energy_pj.is_some()).collect();
    let page = ClocksPage {
        title: format!("Energy against clock: {}", first.gpu),
        cautions: Cautions::new(Some(first.origin), &warnings),
        boards: boards(tables),
        picture: picture(tables, &measured, &clock_name(first)),
        costs: costs(tables, &measured),
    };
    page.to_string()
}
