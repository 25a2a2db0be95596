//! Which row stands for a spelling.

use picojoule_ptx::spelling::{canonical, nearest};
use picojoule_types::{Row, Status};
use serde::Serialize;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Match {
    Row,
    /// It has the machine code of a row that is spelled otherwise.
    Alias,
    Free,
    /// The most similar row is only a guess at its cost.
    Nearest,
    None,
}

/// A row, or an opcode that costs nothing.
pub struct Listing<'a> {
    pub id: &'a str,
    pub opcode: &'a str,
    pub aliases: &'a [String],
    pub alias_of: Option<&'a str>,
    pub is_free: bool,
    /// It has no figure, and was taken to cost what `alias_of` does, or what is published.
    pub is_pooled: bool,
}

impl<'a> Listing<'a> {
    /// `None` for a variant, and for a row without a figure.
    pub fn of(row: &'a Row) -> Option<Self> {
        let Row { id, opcode, aliases, alias_of, status, .. } = row;
        // An access without a figure is priced by the byte.
        let is_pooled = row.level.is_none() && (row.pooled_with.is_some() || row.stand_in_pj.is_some());
        let alias_of = alias_of.as_deref().or(row.pooled_with.as_deref());
        let listing = Self { id, opcode, aliases, alias_of, is_free: *status == Status::Free, is_pooled };
        Some(listing).filter(|_| (is_pooled || matches!(status, Status::Ok | Status::Free)) && row.variant_of.is_none())
    }
}

pub struct Index {
    /// A spelling, how it matches, and the row's id. The best come first.
    spellings: Vec<(String, Match, String)>,
    exact: HashMap<String, usize>,
}

impl Index {
    pub fn new<'a>(listings: impl IntoIterator<Item = Listing<'a>>) -> Self {
        let mut spellings = Vec::new();
        for Listing { id, opcode, aliases, alias_of, is_free, is_pooled } in listings {
            let kind = |is_alias: bool| match (is_free, is_alias) {
                _ if is_pooled => Match::Nearest,
                (true, _) => Match::Free,
                (_, true) => Match::Alias,
                _ => Match::Row,
            };
            let others = aliases.iter().map(|alias| (alias.as_str(), kind(true)));
            let all = [(opcode, kind(alias_of.is_some()))].into_iter().chain(others);
            spellings.extend(all.map(|(spelling, kind)| (spelling.into(), kind, alias_of.unwrap_or(id).into())));
        }
        // A suffix marks a special case, such as a conflict, and a longer one a more special case.
        spellings.sort_by_key(|(_, kind, row): &(String, _, String)| (row.matches('-').count(), *kind));
        let exact = spellings.iter().enumerate().rev().map(|(at, (spelling, ..))| (canonical(spelling), at)).collect();
        Self { spellings, exact }
    }

    pub fn find(&self, opcode: &str) -> (Match, Option<&str>) {
        let exact = self.exact.get(&canonical(opcode)).map(|&at| (self.spellings[at].1, at));
        let similar = || Some((Match::Nearest, nearest(opcode, self.spellings.iter().map(|it| it.0.as_str()))?));
        exact.or_else(similar).map_or((Match::None, None), |(kind, at)| (kind, Some(&self.spellings[at].2)))
    }
}
