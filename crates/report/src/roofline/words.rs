//! A roofline's points and roofs in words.

use crate::page::{amount, or_dash};
use picojoule_types::roofline::{Group, Roof, RoofSource, Roofline, level_name, precision_name};
use picojoule_types::{figure, with_prefix};
use std::collections::BTreeMap;

const MOST_LAUNCHES_LISTED: usize = 6;

/// The headings over the cells of [`group_cells`].
pub const GROUP_HEADINGS: [&str; 11] =
    ["kernel", "grid", "launches", "precision", "level", "FLOP/s", "FLOP/byte", "ridge", "of roof", "limit", "FLOP/J"];

/// `(64, 32, 1)` is `64×32`.
fn describe_grid(grid: &str) -> String {
    let sizes = grid.trim_matches(['(', ')']).trim_end_matches(", 1");
    sizes.replace(", ", "×").replace(char::is_control, " ")
}

/// A group's median launch, as a row of a table.
pub fn group_cells(group: &Group) -> [String; 11] {
    let point = &group.typical;
    [
        format!("{} {}", group.number, group.label),
        describe_grid(&point.grid),
        if point.predicted { "predicted".into() } else { group.launches.to_string() },
        precision_name(&point.precision),
        level_name(point.level),
        with_prefix(point.flop_per_s, ""),
        figure(Some(point.flop_per_byte)),
        figure(point.ridge_flop_per_byte),
        or_dash(point.share_of_roof.map(|share| format!("{} %", figure(Some(100.0 * share))))),
        or_dash(point.limited_by.as_deref().map(precision_name)),
        amount(point.estimated_flop_per_joule, ""),
    ]
}

fn list_launches(launches: &[u64]) -> String {
    let listed: Vec<String> = launches.iter().take(MOST_LAUNCHES_LISTED).map(u64::to_string).collect();
    match launches.len() - listed.len() {
        0 => listed.join(", "),
        rest => format!("{} and {rest} more", listed.join(", ")),
    }
}

/// What could not be drawn: one line for each file, reason and precision or level.
pub fn not_drawn_lines(roofline: &Roofline) -> Vec<String> {
    let mut launches_by_cause: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    for missing in &roofline.not_drawn {
        let part = missing.precision.as_deref().map(precision_name).or(missing.level.map(level_name));
        // What follows a semicolon differs from launch to launch.
        let reason = missing.reason.split(';').next().unwrap_or_default();
        launches_by_cause.entry((&missing.file, reason, part)).or_default().push(missing.launch);
    }
    let mut lines = Vec::new();
    for ((file, reason, part), launches) in launches_by_cause {
        let part = part.map(|name| format!(", {name}")).unwrap_or_default();
        lines.push(format!("{file}, launch {}{part}: {reason}", list_launches(&launches)));
    }
    lines
}

pub fn describe_peak(roof: &Roof) -> String {
    with_prefix(roof.per_s, if roof.level.is_some() { "B/s" } else { "FLOP/s" })
}

pub fn describe_source(roof: &Roof) -> String {
    let source = match roof.source {
        RoofSource::Export => "the profiler's peaks at the measured clock",
        RoofSource::Profile => "a device profile",
        RoofSource::Sweep => "the best that the sweep reached",
    };
    format!("{}, {source}", roof.gpu)
}
