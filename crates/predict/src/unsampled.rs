//! Accesses that the sample lacks: those of other blocks, and those whose addresses the interpreter does not follow.

use crate::code::Op;
use crate::{DeviceProfile, l1::SECTOR_BYTES, traffic::Totals};
use picojoule_ptx::{Counts, Traffic, element_type, matrix_shape};
use picojoule_types::MemoryLevel;

/// What a warp moves in a `wmma` load or store.
fn fragment_bytes(op: &Op) -> Option<f64> {
    if op.instruction.stem() != "wmma" {
        return None;
    }
    let [m, n, k] = op.instruction.modifiers().find_map(matrix_shape)?;
    let elements = if op.has("a") {
        m * k
    } else if op.has("b") {
        k * n
    } else {
        m * n
    };
    Some(elements as f64 * f64::from(op.instruction.modifiers().find_map(element_type)?.bits) / 8.0)
}

/// In the whole launch.
fn moved_bytes(op: &Op) -> f64 {
    if let Some(bytes) = fragment_bytes(op) {
        return op.warps * bytes;
    }
    let copied_bytes = if op.instruction.stem() == "cp" { op.constant } else { None };
    op.threads * copied_bytes.or(op.instruction.access_bytes()).unwrap_or(4) as f64
}

fn first_level(op: &Op) -> MemoryLevel {
    if op.has("global") {
        MemoryLevel::L1
    } else if op.has("shared") {
        MemoryLevel::Shared
    } else if op.has("local") {
        MemoryLevel::Local
    } else if op.has("const") {
        MemoryLevel::Constant
    } else {
        MemoryLevel::L1
    }
}

/// From the count where that has it, and otherwise coalesced. Nothing goes to DRAM yet.
pub fn totals(op: &Op, counts: &Counts, profile: &DeviceProfile) -> Totals {
    let mut counted_wavefronts = None;
    let mut counted_sectors = None;
    for access in counts.accesses.iter().filter(|access| std::ptr::eq(access.instruction, op.instruction)) {
        let counted = if access.traffic == Traffic::Shared { &mut counted_wavefronts } else { &mut counted_sectors };
        *counted.get_or_insert(0.0) += access.cost as f64;
    }
    let bytes = moved_bytes(op);
    let level = first_level(op);
    let plain_wavefronts = op.warps.max(bytes / 128.0);
    let wavefronts = counted_wavefronts.unwrap_or(plain_wavefronts);
    let global_bytes = counted_sectors.map_or(bytes, |sectors| sectors * SECTOR_BYTES);
    Totals {
        level: Some(level),
        pipe_cycles: wavefronts.max(op.warps * 32.0 / profile.lanes.load_store),
        wavefronts,
        plain_wavefronts,
        l2_bytes: if level == MemoryLevel::L1 { global_bytes } else { 0.0 },
        ..Totals::default()
    }
}
