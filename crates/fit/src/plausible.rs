//! Flags rows that are far from published costs, or out of order with the next level of memory.

use crate::design::PER_TERA;
use crate::warning::FitWarning;
use picojoule_types::{FitSettings, Flag, LevelCost, MemoryLevel, Row, Table, published};

const HIERARCHY: [MemoryLevel; 3] = [MemoryLevel::L1, MemoryLevel::L2, MemoryLevel::Dram];
const WORD_BYTES: f64 = 4.0;

/// A row's id, and why it is implausible.
type Implausible = (String, FitWarning);

/// `is_plain` says by id whether a row is coalesced, in full warps. Returns why each was flagged.
pub fn flag_implausible(table: &mut Table, is_plain: impl Fn(&str) -> bool, settings: &FitSettings) -> Vec<FitWarning> {
    let mut found: Vec<Implausible> = Vec::new();
    for row in &table.rows {
        if is_plain(&row.id) {
            found.extend(far_from_published(row, settings.implausible_factor));
        }
        if let Some(limit_w) = table.power_limit_w {
            found.extend(above_power_limit(row, limit_w));
        }
    }
    let cost_at = |level| table.levels.iter().find(|cost| cost.level == level);
    for pair in HIERARCHY.windows(2) {
        if let (Some(near), Some(far)) = (cost_at(pair[0]), cost_at(pair[1])) {
            found.extend(out_of_order(near, far));
        }
    }
    for row in &mut table.rows {
        if found.iter().any(|(id, _)| *id == row.id) {
            row.flags.retain(|flag| *flag != Flag::Implausible);
            row.flags.push(Flag::Implausible);
        }
    }
    found.into_iter().map(|(_, warning)| warning).collect()
}

/// Only for loads of a word or more, and for multiply-adds of FP32 and FP64.
fn published_pj(row: &Row) -> Option<f64> {
    if row.opcode.starts_with("fma.") && row.opcode.ends_with(".f64") {
        return Some(published::FP64_FMA_PJ);
    }
    if row.opcode.starts_with("fma.") && row.opcode.ends_with(".f32") {
        return Some(published::INSTRUCTION_PJ);
    }
    let level = row.level?;
    if !row.opcode.starts_with("ld.") || !HIERARCHY.contains(&level) {
        return None;
    }
    let bytes = (row.energy_pj? / row.energy_pj_per_byte?).round();
    if bytes >= WORD_BYTES { Some(published::pj_per_byte(level) * bytes) } else { None }
}

/// Cards differ by process and voltage, and consumer cards' FP64 by more, but not by `factor`.
fn far_from_published(row: &Row, factor: f64) -> Option<Implausible> {
    let energy = row.energy()?;
    let published_pj = published_pj(row)?;
    if energy.low <= factor * published_pj && published_pj <= factor * energy.high {
        return None;
    }
    Some((row.id.clone(), FitWarning::FarFromPublished { id: row.id.clone(), published_pj }))
}

fn above_power_limit(row: &Row, limit_w: f64) -> Option<Implausible> {
    let watts = row.energy()?.low * row.rate_per_s? * PER_TERA;
    if watts <= limit_w {
        return None;
    }
    Some((row.id.clone(), FitWarning::AbovePowerLimit { id: row.id.clone(), watts, limit_w }))
}

/// Both levels' loads, if a byte costs less from the farther one.
fn out_of_order(near: &LevelCost, far: &LevelCost) -> Vec<Implausible> {
    let (Some(near_pj), Some(far_pj)) = (near.load_pj_per_byte, far.load_pj_per_byte) else { return Vec::new() };
    if far_pj.high >= near_pj.low {
        return Vec::new();
    }
    let warning = |id: &String| FitWarning::LevelsOutOfOrder { id: id.clone(), near: near.level, far: far.level };
    let loads = near.rows.first().into_iter().chain(far.rows.first());
    loads.map(|id| (id.clone(), warning(id))).collect()
}
