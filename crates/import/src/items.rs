//! What a row's id says: its opcode, its level of memory and its bytes.

use crate::warning::ImportWarning;
use picojoule_microbench::Catalogue;
use picojoule_ptx::{UNKNOWN_CLASS, class_of, parse_instructions};
use picojoule_types::MemoryLevel;
use picojoule_types::import::Item;

const LONGEST_ID: usize = 200;

fn level(id: &str, opcode: &str) -> Option<MemoryLevel> {
    let named = [MemoryLevel::L1, MemoryLevel::L2, MemoryLevel::Dram];
    let by_suffix = named.into_iter().find(|level| id.split('-').any(|suffix| suffix == level.to_string()));
    let has = |space: &str| opcode.split(['.', ':']).any(|word| word == space);
    by_suffix.or(match class_of(opcode) {
        "atomic" | "asynchronous copy" if has("global") => Some(MemoryLevel::L2),
        "global memory" if opcode.starts_with("st") => Some(MemoryLevel::L2),
        _ if has("shared") => Some(MemoryLevel::Shared),
        _ if has("local") => Some(MemoryLevel::Local),
        _ if has("const") => Some(MemoryLevel::Constant),
        _ => None,
    })
}

fn access_bytes(opcode: &str) -> Option<u32> {
    let instruction = parse_instructions(&format!("{opcode} %r, [%p];")).ok()?.pop()?;
    let is_plain = ["ld", "st", "atom", "red"].contains(&instruction.stem());
    instruction.access_bytes().filter(|_| is_plain)?.try_into().ok()
}

/// An id is the catalogue's, or else an opcode and any suffixes, each after a dash.
pub fn item(id: &str, catalogue: &Catalogue) -> Result<Item, String> {
    if id.is_empty() || id.len() > LONGEST_ID {
        return Err(format!("an id must have 1 to {LONGEST_ID} characters"));
    }
    // People capitalise headers, and write spaces for dashes.
    let plain = id.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
    let entry = catalogue.rows().find(|entry| entry.id.eq_ignore_ascii_case(&plain));
    let id = entry.map_or(id, |entry| &entry.id);
    let opcode = match entry {
        Some(entry) => entry.recipe().opcode.clone(),
        None => plain.split('-').next().unwrap_or(id).to_owned(),
    };
    let like = entry.or(catalogue.rows().find(|entry| entry.recipe().opcode == opcode));
    let level = entry.and_then(|entry| entry.recipe().level).or(level(&plain, &opcode));
    Ok(Item {
        id: id.into(),
        family: like.map_or(class_of(&opcode), |like| &like.family).into(),
        level,
        bytes_per_op: level.and(like.and_then(|like| like.recipe().bytes?.try_into().ok()).or(access_bytes(&opcode))),
        aliases: like.map(|like| like.claimed_aliases()).unwrap_or_default(),
        opcode,
        ..Item::default()
    })
}

/// Warnings about rows that no prediction will find.
pub fn unknown_opcodes(items: &[Item]) -> Vec<ImportWarning> {
    let unknown = listed(items, |item| class_of(&item.opcode) == UNKNOWN_CLASS);
    let unplaced = listed(items, |item| item.level.is_none() && class_of(&item.opcode).ends_with("memory"));
    let mut warnings = Vec::new();
    if !unknown.is_empty() {
        warnings.push(ImportWarning::UnknownOpcodes(unknown));
    }
    if !unplaced.is_empty() {
        warnings.push(ImportWarning::AccessesWithoutLevel(unplaced));
    }
    warnings
}

fn listed(items: &[Item], is_meant: fn(&Item) -> bool) -> String {
    let rows = items.iter().filter(|item| !item.is_overhead && item.pooling.is_none());
    rows.filter(|item| is_meant(item)).map(|item| format!("`{}`", item.id)).collect::<Vec<_>>().join(", ")
}
