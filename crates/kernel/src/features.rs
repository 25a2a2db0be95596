//! What a launch executes, as a row of features for `model`.

use picojoule_ptx::{Counts, KernelLaunch, Traffic, class_of};
use picojoule_tabular::Cell;
use std::collections::BTreeMap;

/// Each has a column, whatever the kernel holds.
const CLASSES: [&str; 18] = [
    "fp32",
    "fp64",
    "fp16",
    "integer",
    "tensor",
    "special function",
    "conversion",
    "logic and bits",
    "compare and select",
    "move",
    "control",
    "synchronisation",
    "warp",
    "atomic",
    "global memory",
    "shared memory",
    "local memory",
    "generic memory",
];

/// Figures of a launch by their columns' names.
pub type Features = BTreeMap<String, f64>;

/// Each class's share of the warp instructions, and the launch's sizes and traffic. Every launch gets the same names.
pub fn features(counts: &Counts, launch: &KernelLaunch) -> Features {
    let all: f64 = counts.executions.iter().map(|each| each.warps as f64).sum();
    let mut features = Features::new();
    for class in CLASSES {
        let own = counts.executions.iter().filter(|each| class_of(&each.instruction.opcode) == class);
        let warps = own.fold(0.0, |sum, each| sum + each.warps as f64);
        features.insert(format!("{}_share", class.replace(' ', "_")), warps / all.max(1.0));
    }
    let amounts = [
        ("blocks", launch.grid.map(f64::from).iter().product()),
        ("threads_per_block", launch.threads_per_block() as f64),
        ("shared_bytes", counts.static_shared_bytes as f64 + f64::from(launch.shared_bytes)),
        ("warp_instructions", all),
        ("thread_instructions", counts.executions.iter().map(|each| each.threads as f64).sum()),
        ("load_sectors", counts.cost(Traffic::GlobalLoad) as f64),
        ("store_sectors", counts.cost(Traffic::GlobalStore) as f64),
        ("shared_wavefronts", counts.cost(Traffic::Shared) as f64),
        ("buffer_bytes", counts.footprints.iter().fold(0.0, |sum, each| sum + each.size_bytes as f64)),
    ];
    features.extend(amounts.map(|(name, value)| (name.into(), value)));
    features
}

/// A table with the columns `names` and then the features. Each row is its cells for those, and its features.
pub fn to_csv(names: &[&str], rows: Vec<(Vec<Cell>, &Features)>) -> String {
    let mut header = names.to_vec();
    if let Some((_, first)) = rows.first() {
        header.extend(first.keys().map(String::as_str));
    }
    let mut lines = Vec::new();
    for (mut cells, features) in rows {
        cells.extend(features.values().map(Cell::number));
        lines.push(cells);
    }
    picojoule_tabular::to_csv(&header, lines)
}

/// A table of one row: a kernel's name, and its launch's features.
pub fn kernel_csv(kernel: &str, features: &Features) -> String {
    to_csv(&["kernel"], vec![(vec![Cell::text(kernel)], features)])
}
