//! Which row stands for each instruction of a user's kernels.

use crate::{Index, Match};
use picojoule_kernel::{KernelError, KernelFile};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Serialize)]
pub struct Spelling {
    pub opcode: String,
    /// How often it is written.
    pub count: u64,
    #[serde(rename = "match")]
    pub kind: Match,
    pub row: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub instructions: u64,
    /// The share of them that have a row or an alias, or are free.
    pub instruction_share: Option<f64>,
    pub spelling_share: Option<f64>,
    /// The most frequent first.
    pub spellings: Vec<Spelling>,
}

/// How often each opcode is written in these files.
pub fn written_opcodes(files: &[KernelFile]) -> Result<BTreeMap<String, u64>, KernelError> {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for file in files {
        for function in file.load()?.into_iter().flat_map(|unit| unit.module.functions) {
            function.instructions.into_iter().for_each(|each| *counts.entry(each.opcode).or_default() += 1);
        }
    }
    Ok(counts)
}

/// Finds the row of each opcode in `counts`.
pub fn coverage(counts: BTreeMap<String, u64>, index: &Index) -> Coverage {
    let spelling = |(opcode, count): (String, u64)| {
        let (kind, row) = index.find(&opcode);
        Spelling { count, kind, row: row.map(String::from), opcode }
    };
    let mut spellings: Vec<Spelling> = counts.into_iter().map(spelling).collect();
    spellings.sort_by_key(|each| std::cmp::Reverse(each.count));
    let share = |weight: fn(&Spelling) -> u64| {
        let covered: u64 = spellings.iter().filter(|each| each.kind <= Match::Free).map(weight).sum();
        (!spellings.is_empty()).then(|| covered as f64 / spellings.iter().map(weight).sum::<u64>() as f64)
    };
    let (instruction_share, spelling_share) = (share(|each| each.count), share(|_| 1));
    Coverage {
        instructions: spellings.iter().map(|each| each.count).sum(),
        instruction_share,
        spelling_share,
        spellings,
    }
}
