//! The cards of a merged table.

use crate::grid::{Cell, Grid};
use crate::page::or_dash;
use picojoule_types::{MergedCard, Table};

/// Those of [`card_cells`]. A column of numbers starts with `>`.
pub const CARD_HEADINGS: [&str; 8] =
    ["card", "run", ">floor W", ">leakage W/°C", ">°C", ">cost / median", "outlying rows", ""];
const MOST_ROWS_NAMED: usize = 2;
/// `GPU-` and the first eight digits.
const SHORT_UUID: usize = 12;

/// One card's line. Its gain is its typical row over the median card's.
pub fn card_cells(card: &MergedCard) -> [String; 8] {
    let rounded = |value: Option<f64>, decimals: usize| or_dash(value.map(|value| format!("{value:.decimals$}")));
    let mut outlying = card.outlying_rows[..card.outlying_rows.len().min(MOST_ROWS_NAMED)].join(", ");
    if card.outlying_rows.len() > MOST_ROWS_NAMED {
        outlying += &format!(" and {} more", card.outlying_rows.len() - MOST_ROWS_NAMED);
    }
    let standing = match (card.odd, card.in_mean) {
        (true, _) => "ODD, left out",
        (false, false) => "left out",
        (false, true) => "",
    };
    [
        card.uuid.chars().take(SHORT_UUID).collect(),
        card.runs.join(", "),
        rounded(card.floor_w, 1),
        rounded(card.leakage_w_per_c, 2),
        rounded(card.temperature_c, 0),
        rounded(card.gain, 3),
        outlying,
        standing.into(),
    ]
}

/// `None` unless the table is merged.
pub fn grid(table: &Table) -> Option<Grid> {
    let mut grid = Grid::with_headings(&CARD_HEADINGS);
    for card in &table.cards {
        grid.add(card_cells(card).map(|text| Cell { is_flagged: card.odd, ..text.into() }));
    }
    if grid.rows.is_empty() { None } else { Some(grid) }
}
