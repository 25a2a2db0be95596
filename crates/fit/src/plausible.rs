//! Flags rows that are far from published costs, or out of order with the next level of memory.

use picojoule_types::{Flag, LevelCost, MemoryLevel, Row, published};

/// Cards differ by process and voltage, and consumer cards' FP64 by more, but not by this factor.
pub const FACTOR: f64 = 8.0;
const HIERARCHY: [MemoryLevel; 3] = [MemoryLevel::L1, MemoryLevel::L2, MemoryLevel::Dram];

/// Only for loads of a word or more, and for multiply-adds of FP32 and FP64.
fn published_pj(row: &Row) -> Option<f64> {
    if row.opcode.starts_with("fma.") && row.opcode.ends_with(".f64") {
        return Some(published::FP64_FMA_PJ);
    }
    if row.opcode.starts_with("fma.") && row.opcode.ends_with(".f32") {
        return Some(published::INSTRUCTION_PJ);
    }
    let level = row.level.filter(|level| HIERARCHY.contains(level) && row.opcode.starts_with("ld."))?;
    let bytes = Some((row.energy_pj? / row.energy_pj_per_byte?).round()).filter(|bytes| *bytes >= 4.0)?;
    Some(published::pj_per_byte(level) * bytes)
}

/// `is_plain` says by id whether a row is coalesced, in full warps. Returns why each was flagged.
pub fn flag_implausible(
    rows: &mut [Row],
    is_plain: impl Fn(&str) -> bool,
    levels: &[LevelCost],
    limit_w: Option<f64>,
) -> Vec<String> {
    let mut found: Vec<(String, String)> = Vec::new();
    for row in rows.iter() {
        let Some(energy) = row.energy() else { continue };
        let published = published_pj(row).filter(|_| is_plain(&row.id));
        if let Some(pj) = published.filter(|pj| energy.low > FACTOR * pj || FACTOR * energy.high < *pj) {
            found.push((row.id.clone(), format!("published cards take about {pj:.0} pJ")));
        }
        let watts = energy.low * row.rate_per_s.unwrap_or(0.0) * 1e-12;
        if let Some(limit_w) = limit_w.filter(|limit_w| watts > *limit_w) {
            found.push((row.id.clone(), format!("it alone would draw {watts:.0} W of a {limit_w:.0} W limit")));
        }
    }
    let load = |wanted| levels.iter().find(|cost| cost.level == wanted).and_then(|it| Some((it.load_pj_per_byte?, it)));
    for pair in HIERARCHY.windows(2) {
        let Some(((near_pj, near), (far_pj, far))) = load(pair[0]).zip(load(pair[1])) else { continue };
        if far_pj.high < near_pj.low {
            let why = format!("a byte from {} costs less than one from {}", far.level, near.level);
            found.extend([near, far].iter().filter_map(|cost| Some((cost.rows.first()?.clone(), why.clone()))));
        }
    }
    for row in rows.iter_mut().filter(|row| found.iter().any(|(id, _)| *id == row.id)) {
        row.flags.retain(|flag| *flag != Flag::Implausible);
        row.flags.push(Flag::Implausible);
    }
    found.into_iter().map(|(id, why)| format!("`{id}` is implausible: {why}.")).collect()
}
