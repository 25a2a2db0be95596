//! Accesses that the sample lacks: those of other blocks, and those whose addresses the interpreter does not follow.

use crate::code::{Code, Op};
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

fn is_tensor_copy(op: &Op) -> bool {
    op.instruction.stem() == "cp" && op.has("tensor") && !op.has("prefetch")
}

/// What one copy by a tensor map moves. The map is not in the PTX, but a barrier is told how many bytes to expect.
pub fn tile_bytes(code: &Code) -> Option<f64> {
    let expected = code.ops.iter().filter(|op| op.instruction.stem() == "mbarrier");
    let bytes: f64 = expected.filter_map(|op| Some(op.constant? as f64 * op.threads)).sum();
    let awaited = code.ops.iter().filter(|op| is_tensor_copy(op) && op.instruction.opcode.contains("mbarrier"));
    Some(bytes / awaited.map(|op| op.threads).sum::<f64>()).filter(|each| each.is_finite() && *each > 0.0)
}

/// In the whole launch.
fn moved_bytes(op: &Op, code: &Code) -> f64 {
    if is_tensor_copy(op) {
        return op.threads * tile_bytes(code).unwrap_or(0.0);
    }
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
pub fn totals(op: &Op, code: &Code, counts: &Counts, profile: &DeviceProfile) -> Totals {
    let mut counted_wavefronts = None;
    let mut counted_sectors = None;
    for access in counts.accesses.iter().filter(|access| std::ptr::eq(access.instruction, op.instruction)) {
        let counted = if access.traffic == Traffic::Shared { &mut counted_wavefronts } else { &mut counted_sectors };
        *counted.get_or_insert(0.0) += access.cost as f64;
    }
    let bytes = moved_bytes(op, code);
    let level = first_level(op);
    // A long copy counts as so many requests of the widest kind.
    let requests = op.warps.max(bytes / 512.0);
    let needed_wavefronts = op.warps.max(bytes / 128.0);
    let wavefronts = counted_wavefronts.unwrap_or(needed_wavefronts);
    let sectors = if level == MemoryLevel::L1 { counted_sectors.unwrap_or(bytes / SECTOR_BYTES) } else { 0.0 };
    Totals {
        level: Some(level),
        pipe_cycles: wavefronts.max(op.warps * 32.0 / profile.lanes.load_store),
        requests,
        lane_words: (needed_wavefronts / requests).round(),
        wavefronts,
        needed_wavefronts: needed_wavefronts.min(wavefronts),
        sectors,
        l2_bytes: sectors * SECTOR_BYTES,
        l2_lines: sectors / 4.0,
        ..Totals::default()
    }
}
