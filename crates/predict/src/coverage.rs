//! Which row stands for each instruction of a user's kernels.

use crate::{Index, Match};
use picojoule_kernel::{KernelError, KernelFile};
use serde::Serialize;
use std::collections::BTreeMap;

/// One opcode of a user's kernels, and the row that would price it.
#[derive(Debug, Serialize)]
pub struct Spelling {
    /// With all its modifiers, as it is written.
    pub opcode: String,
    /// How often it is written.
    pub count: u64,
    /// How well the row fits.
    #[serde(rename = "match")]
    pub kind: Match,
    /// Its id. `None` if no row is even similar.
    pub row: Option<String>,
}

/// How much of some kernels' text the rows account for.
#[derive(Debug, Serialize)]
pub struct Coverage {
    /// As they are written, each once.
    pub instructions: u64,
    /// The share of them that have a row or an alias, or are free. `None` if there are none.
    pub instruction_share: Option<f64>,
    /// The same share of the distinct opcodes.
    pub spelling_share: Option<f64>,
    /// The most frequent first.
    pub spellings: Vec<Spelling>,
}

/// How often each opcode is written in these files.
pub fn written_opcodes(files: &[KernelFile]) -> Result<BTreeMap<String, u64>, KernelError> {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for file in files {
        for function in file.load()?.into_iter().flat_map(|unit| unit.module.functions) {
            for instruction in function.instructions {
                *counts.entry(instruction.opcode).or_default() += 1;
            }
        }
    }
    Ok(counts)
}

fn covered_share(spellings: &[Spelling], weight: fn(&Spelling) -> u64) -> Option<f64> {
    if spellings.is_empty() {
        return None;
    }
    let covered: u64 = spellings.iter().filter(|each| each.kind.is_covered()).map(weight).sum();
    let all: u64 = spellings.iter().map(weight).sum();
    Some(covered as f64 / all as f64)
}

/// Finds the row of each opcode in `counts`.
pub fn coverage(counts: BTreeMap<String, u64>, index: &Index) -> Coverage {
    let mut spellings = Vec::new();
    for (opcode, count) in counts {
        let (kind, row) = index.find(&opcode);
        spellings.push(Spelling { count, kind, row: row.map(String::from), opcode });
    }
    spellings.sort_by_key(|each| std::cmp::Reverse(each.count));
    Coverage {
        instructions: spellings.iter().map(|each| each.count).sum(),
        instruction_share: covered_share(&spellings, |each| each.count),
        spelling_share: covered_share(&spellings, |_| 1),
        spellings,
    }
}
