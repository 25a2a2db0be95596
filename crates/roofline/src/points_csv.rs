//! A roofline's points as a table.

use picojoule_tabular::{Cell, to_csv};
use picojoule_types::roofline::{Point, Roofline};

type Column = (&'static str, fn(&Point, &Roofline) -> Cell);

const COLUMNS: &[Column] = &[
    ("file", |point, _| Cell::text(&point.file)),
    ("launch", |point, _| Cell::number(point.launch)),
    ("kernel", |point, _| Cell::text(&point.kernel)),
    ("grid", |point, _| Cell::text(&point.grid)),
    ("block", |point, _| Cell::text(&point.block)),
    ("precision", |point, _| Cell::text(&point.precision)),
    ("level", |point, _| Cell::number(point.level)),
    ("flop_per_s", |point, _| Cell::number(point.flop_per_s)),
    ("flop_per_byte", |point, _| Cell::number(point.flop_per_byte)),
    ("byte_per_s", |point, _| Cell::number(point.byte_per_s)),
    ("peak_flop_per_s", |point, _| Cell::optional(point.peak_flop_per_s)),
    ("peak_byte_per_s", |point, _| Cell::optional(point.peak_byte_per_s)),
    ("ridge_flop_per_byte", |point, _| Cell::optional(point.ridge_flop_per_byte)),
    ("share_of_roof", |point, _| Cell::optional(point.share_of_roof)),
    ("time_s", |point, _| Cell::optional(point.time_s)),
    ("estimated_flop_per_joule", |point, _| Cell::optional(point.estimated_flop_per_joule)),
    ("limited_by", |point, _| Cell::text(point.limited_by.as_deref().unwrap_or_default())),
    ("predicted", |point, _| Cell::text(point.predicted)),
    ("table_origin", |_, roofline| Cell::optional(roofline.table_origin)),
];

/// A row for each point.
pub fn points_csv(roofline: &Roofline) -> String {
    let header: Vec<&str> = COLUMNS.iter().map(|(name, _)| *name).collect();
    let row = |point| COLUMNS.iter().map(|(_, cell)| cell(point, roofline)).collect::<Vec<_>>();
    to_csv(&header, roofline.points.iter().map(row))
}
