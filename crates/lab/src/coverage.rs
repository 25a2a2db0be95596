//! Which row stands for each instruction of a user's kernels.

pub use picojoule_predict::{Index, Match};

use crate::catalogue::{Catalogue, verdicts};
use crate::{Error, KernelFile};
use picojoule_microbench::Extras;
use picojoule_predict::Listing;
use picojoule_toolkit::Toolkit;
use picojoule_types::{Arch, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// What the audit finds for `arch`.
pub fn index_of_catalogue(catalogue: &Catalogue, arch: Arch) -> Result<Index, Error> {
    let extras = Extras { aliases: true, ..Extras::default() };
    let all = verdicts(catalogue, &catalogue.matching(&[])?, arch, Some(&Toolkit::find()?), extras)?;
    let usable = all.iter().filter(|each| matches!(each.verdict, Verdict::Passed { .. } | Verdict::Free));
    Ok(Index::new(usable.map(|each| Listing {
        id: &each.id,
        opcode: &each.opcode,
        aliases: &each.aliases,
        alias_of: each.alias_of.as_deref(),
        is_free: each.verdict == Verdict::Free,
        is_pooled: false,
    })))
}

/// What a sweep has measured, and what the catalogue expects to be free where the sweep did not look.
pub fn index_of_table(catalogue: &Catalogue, path: &Path) -> Result<Index, Error> {
    let rows = picojoule_store::read_table(path)?.rows;
    let unmeasured = catalogue.rows().filter(|entry| rows.iter().all(|row| row.id != entry.id));
    let free: Vec<_> = unmeasured.filter_map(|entry| Some((entry, entry.free_aliases()?))).collect();
    let free = free.iter().map(|(entry, aliases)| Listing {
        id: &entry.id,
        opcode: &entry.recipe().opcode,
        aliases,
        alias_of: None,
        is_free: true,
        is_pooled: false,
    });
    Ok(Index::new(free.chain(rows.iter().filter_map(Listing::of))))
}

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

pub fn coverage(files: &[KernelFile], index: impl FnOnce() -> Result<Index, Error>) -> Result<Coverage, Error> {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for file in files {
        for function in file.load()?.into_iter().flat_map(|unit| unit.module.functions) {
            function.instructions.into_iter().for_each(|each| *counts.entry(each.opcode).or_default() += 1);
        }
    }
    let index = index()?;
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
    Ok(Coverage {
        instructions: spellings.iter().map(|each| each.count).sum(),
        instruction_share,
        spelling_share,
        spellings,
    })
}
