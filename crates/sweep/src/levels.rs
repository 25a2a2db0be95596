//! Asks Nsight Compute's counters whether each level of memory serves the row that is meant for it.

use crate::{Kernels, Shape, SweepError, rates::room};
use picojoule_gpu::Launcher;
use picojoule_tabular::{Heading, Sheet};
use picojoule_types::{MemoryLevel, WARP_SIZE};
use std::collections::HashMap;

/// A row for each level.
pub const ROWS: [(&str, MemoryLevel); 4] = [
    ("ld.shared.v4.b32", MemoryLevel::Shared),
    ("ld.global.v4.b32-l1", MemoryLevel::L1),
    ("ld.global.cg.v4.b32-l2", MemoryLevel::L2),
    ("ld.global.v4.b32-dram", MemoryLevel::Dram),
];
/// Shared wavefronts, and the sectors that are asked of L1, of L2 and of DRAM.
pub const METRICS: [&str; 4] = [
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "dram__sectors_read.sum",
];
const SECTORS_PER_WAVEFRONT: f64 = 4.0;
/// A launch reads this much, which is twice round the largest window.
const LAUNCH_BYTES: f64 = 4.0 * (1 << 30) as f64;
/// The profiler saves the card's memory and replays the launch.
const DEADLINE_S: f64 = 60.0;

/// Launches each of the rows twice, for the profiler that this runs under. The first launch warms the caches.
pub fn launch(kernels: &Kernels, launcher: &mut dyn Launcher) -> Result<(), SweepError> {
    for (id, _) in ROWS {
        let row = kernels.require(id, |each| each.id == id)?;
        // The most that a sweep would give it. With more, Hopper merges requests before they reach L2.
        let (blocks, warp_counts) = room(row, launcher.device());
        let shape = Shape { blocks, warps: warp_counts.last().copied().unwrap_or(1) };
        let trip_bytes = f64::from(shape.blocks * shape.warps * WARP_SIZE)
            * f64::from(row.ops_per_iteration * row.bytes_per_op.unwrap_or(4));
        launcher.run(&kernels.launch(row, shape, (LAUNCH_BYTES / trip_bytes).ceil() as u32)?, 2, DEADLINE_S)?;
    }
    Ok(())
}

/// By kernel, the metrics of its last launch on a raw page.
fn counts(page: &str) -> HashMap<String, [f64; 4]> {
    let table: String = page.split_inclusive('\n').filter(|line| line.starts_with('"')).collect();
    let is_known = |heading: &Heading| heading.name == "Kernel Name" || METRICS.contains(&heading.name.as_str());
    let Ok(sheet) = Sheet::parse(table.as_bytes(), "ncu".as_ref(), &is_known) else { return HashMap::new() };
    (0..sheet.rows.len()).filter_map(|row| launch_counts(&sheet, row)).collect()
}

fn launch_counts(sheet: &Sheet, row: usize) -> Option<(String, [f64; 4])> {
    let mut counts = [0.0; 4];
    for (count, name) in counts.iter_mut().zip(METRICS) {
        (*count, _) = sheet.number(row, sheet.column(name)?).ok()??;
    }
    Some((sheet.cell(row, sheet.column("Kernel Name")?).into(), counts))
}

fn served_percent([wavefronts, l1, l2, dram]: [f64; 4], level: MemoryLevel) -> Option<f64> {
    let share = match level {
        MemoryLevel::Shared => SECTORS_PER_WAVEFRONT * wavefronts / (SECTORS_PER_WAVEFRONT * wavefronts + l1),
        MemoryLevel::L1 => 1.0 - l2 / l1,
        MemoryLevel::L2 => (l2 - dram) / l1,
        _ => dram / l1,
    };
    if share.is_finite() { Some((100.0 * share).clamp(0.0, 100.0)) } else { None }
}

/// For each of [`ROWS`], the percentage of its bytes that its own level served, by the profiler's raw `page`.
pub fn served_percents(page: &str) -> [Option<f64>; 4] {
    let counts = counts(page);
    ROWS.map(|(id, level)| served_percent(*counts.get(&id.replace(['.', '-'], "_"))?, level))
}

/// Why the profiler gave up, if its `page` says.
pub fn complaint(page: &str) -> Option<&str> {
    page.lines().find_map(|line| line.strip_prefix("==ERROR== "))
}
