//! The costs of instructions and of bytes, and how well they add up.

use super::is_doubtful;
use crate::chart::palette::{BLUE, ORANGE};
use crate::chart::{Picture, Whisker, WhiskerChart};
use crate::grid::{Grid, columns};
use crate::page::or_dash;
use picojoule_types::{Additivity, Estimate, LevelCost, Table, figure};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The rows that were measured themselves, by family.
pub fn picture(table: &Table) -> Picture {
    let mut whiskers = Vec::new();
    for row in table.rows.iter().filter(|row| row.alias_of.is_none()) {
        let Some(estimate) = row.energy() else { continue };
        let colour = if is_doubtful(row) { ORANGE } else { BLUE };
        whiskers.push(Whisker { name: row.id.clone(), group: row.family.clone(), estimate, colour });
    }
    whiskers.sort_by(|a, b| a.group.cmp(&b.group).then(a.estimate.value.total_cmp(&b.estimate.value)));
    WhiskerChart { title: "pJ per thread and instruction", whiskers, band: None }.picture()
}

/// What a byte costs at each level of memory.
pub struct Hierarchy {
    pub picture: Picture,
    pub levels: Grid,
}

impl Hierarchy {
    pub fn new(table: &Table) -> Option<Self> {
        if table.levels.is_empty() {
            return None;
        }
        let headings = ["Load, pJ/byte", "Store, pJ/byte", "Best GB/s", "Window", "Confirmed"];
        let mut levels = Grid::new(columns("Level", &headings));
        for cost in &table.levels {
            levels.add(level_cells(cost));
        }
        let whiskers = table.levels.iter().flat_map(level_whiskers).collect();
        let picture = WhiskerChart { title: "pJ per byte", whiskers, band: None }.picture();
        Some(Self { picture, levels })
    }
}

fn level_whiskers(cost: &LevelCost) -> Vec<Whisker> {
    let level = cost.level;
    let colour = if cost.confirmed == Some(false) { ORANGE } else { BLUE };
    let mut whiskers = Vec::new();
    for (access, estimate) in [("load", cost.load_pj_per_byte), ("store", cost.store_pj_per_byte)] {
        let Some(estimate) = estimate else { continue };
        whiskers.push(Whisker { name: format!("{level} {access}"), group: level.to_string(), estimate, colour });
    }
    whiskers
}

fn describe_window(bytes: u64) -> String {
    if bytes.is_multiple_of(MIB) { format!("{} MiB", bytes / MIB) } else { format!("{} KiB", bytes / KIB) }
}

fn level_cells(cost: &LevelCost) -> [String; 6] {
    let confirmed = match cost.confirmed {
        Some(true) => "yes",
        Some(false) => "no",
        None => "-",
    };
    [
        cost.level.to_string(),
        figure(cost.load_pj_per_byte.map(|estimate| estimate.value)),
        figure(cost.store_pj_per_byte.map(|estimate| estimate.value)),
        figure(Some(cost.bytes_per_s / 1e9).filter(|rate| *rate > 0.0)),
        or_dash(cost.window_bytes.map(describe_window)),
        confirmed.into(),
    ]
}

/// The mixed kernels that test whether rows add up.
pub struct Mixes {
    pub error_percent: f64,
    pub context_percent: f64,
    pub mixes: Grid,
}

impl Mixes {
    pub fn new(test: &Additivity) -> Self {
        let mut mixes = Grid::new(columns("Kernel", &["Measured, W", "Predicted, W", "Error"]));
        for mix in &test.mixes {
            mixes.add([
                mix.id.clone(),
                format!("{:.1}", mix.measured_w),
                format!("{:.1}", mix.predicted_w),
                format!("{:+.1} %", mix.error_percent),
            ]);
        }
        Self { error_percent: test.error_percent, context_percent: test.context_percent, mixes }
    }
}

/// What requests, sectors and replays cost. `None` if the table has none.
pub fn events(table: &Table) -> Option<Grid> {
    if table.events.is_empty() {
        return None;
    }
    let mut grid = Grid::new(columns("Event", &["pJ for a warp", "95 % interval", "Rows behind it"]));
    for event in &table.events {
        let Estimate { value, low, high } = event.energy_pj;
        let interval = format!("{} to {}", figure(Some(low)), figure(Some(high)));
        grid.add([event.name.clone(), figure(Some(value)), interval, event.rows.len().to_string()]);
    }
    Some(grid)
}
