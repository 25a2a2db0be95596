//! The built-in recipes and a user's, checked.

use crate::generate::{Kernel, Rows, companions};
use crate::source::{self, Source};
use crate::{Recipe, aliases::claimed};
use globset::Glob;
use include_dir::{Dir, include_dir};
use picojoule_types::{DEEPEST_COMPANION, Role};
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/microbench-ptx/recipes");

const LONGEST_ID: usize = 100;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "recipe-")]
pub enum CatalogueError {
    #[error("{file}: {}", source.to_string().trim_end())]
    Syntax { file: String, source: Box<toml::de::Error> },
    #[error("{file}: recipe `{id}`: {problem}")]
    #[strum(serialize = "invalid")]
    Recipe { file: String, id: String, problem: String },
    #[error("`{pattern}` is not a valid pattern: {}", source.kind())]
    Pattern { pattern: String, source: globset::Error },
    #[error("no benchmark matches `{pattern}`")]
    NoMatch { pattern: String, nearest: Option<String> },
}

/// One row, or one of the method's own kernels.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: String,
    pub family: String,
    pub is_core: bool,
    /// The ways to write its loop. The first that passes the audit is used.
    pub(crate) recipes: Vec<Recipe>,
    /// The rows that any of them borrows costs from.
    pub companions: BTreeSet<String>,
    /// 0 without companions, else one more than its deepest companion.
    pub(crate) companion_depth: u32,
}

impl Entry {
    pub fn recipe(&self) -> &Recipe {
        &self.recipes[0]
    }

    /// The other spellings that its recipe claims to have its machine code.
    pub fn claimed_aliases(&self) -> Vec<String> {
        claimed(self.recipe())
    }

    /// If its recipe expects no machine code, the other spellings that it claims.
    pub fn free_aliases(&self) -> Option<Vec<String>> {
        self.recipe().free.then(|| claimed(self.recipe()))
    }
}

#[derive(Clone, Debug)]
pub struct Catalogue {
    entries: Vec<Entry>,
}

impl Catalogue {
    /// The built-in recipes, and those in `user_files`: pairs of a path and its text.
    pub fn new(user_files: &[(String, String)]) -> Result<Self, CatalogueError> {
        let built_in = BUILT_IN.files().filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)));
        let mut built_in: Vec<(&str, &str)> = built_in.collect();
        built_in.sort_unstable();
        let sources = source::read(
            built_in.iter().copied().chain(user_files.iter().map(|(file, text)| (file.as_str(), text.as_str()))),
        )?;
        let recipes = || sources.iter().map(|source| &source.recipes[0]);
        let rows: Rows = recipes()
            .rev()
            .filter(|each| each.role.has_row())
            .map(|each| (each.id.as_str(), each.opcode.as_str()))
            .collect();
        let fault = |source: &Source, problem| CatalogueError::Recipe {
            file: source.file.into(),
            id: source.recipes[0].id.clone(),
            problem,
        };

        // The tests write out every built-in loop, so only a user's are tried here.
        let is_users = |source: &Source| built_in.iter().all(|(file, _)| !std::ptr::eq(*file, source.file));
        let entries: Vec<_> = sources
            .par_iter()
            .map(|source| new_entry(source, &rows, is_users(source)).map_err(|problem| fault(source, problem)))
            .collect();
        let mut entries: Vec<Entry> = entries.into_iter().collect::<Result<_, _>>()?;
        let (mut kernels, mut roles) = (HashMap::new(), Vec::new());
        let by_id: HashMap<&str, &Entry> = entries.iter().rev().map(|entry| (entry.id.as_str(), entry)).collect();
        let mut depths = Vec::new();
        for (entry, source) in entries.iter().zip(&sources) {
            let role = entry.recipe().role;
            if let Some(twin) = kernels.insert(entry.id.replace(['.', ':', '-'], "_"), entry) {
                return Err(fault(
                    source,
                    format!("its id clashes with `{}` in `{}`; give it another `id`", twin.id, twin.family),
                ));
            }
            if let Some((_, holder)) = roles.iter().find(|(held, _)| *held == role) {
                return Err(fault(source, format!("`{holder}` already has that role")));
            }
            roles.extend((!matches!(role, Role::Row | Role::Check | Role::Mix)).then_some((role, &entry.id)));
            depths.push(companion_depth(entry, &by_id, 0).map_err(|problem| fault(source, problem))?);
        }
        entries.iter_mut().zip(depths).for_each(|(entry, depth)| entry.companion_depth = depth);
        Ok(Self { entries })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn rows(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.recipe().role.has_row())
    }

    /// The rows whose id or opcode matches any pattern, or else one of whose aliases does; all rows when there is none. Every pattern must match.
    pub fn matching(&self, patterns: &[String]) -> Result<Vec<&Entry>, CatalogueError> {
        let mut chosen = BTreeSet::new();
        for pattern in patterns {
            let glob =
                Glob::new(pattern).map_err(|source| CatalogueError::Pattern { pattern: pattern.clone(), source })?;
            let glob = glob.compile_matcher();
            // `add.f32` means that row alone, and not also `add.f32-immediate`.
            let is_taken = |opcode: &str| !pattern.contains(['*', '?']) && self.rows().any(|entry| entry.id == opcode);
            let matches = |entry: &&Entry| {
                glob.is_match(&entry.id) || glob.is_match(&entry.recipe().opcode) && !is_taken(&entry.recipe().opcode)
            };
            let is_known = self.rows().any(|entry| matches(&entry));
            let matches = |entry: &&Entry| {
                if is_known { matches(entry) } else { claimed(entry.recipe()).iter().any(|other| glob.is_match(other)) }
            };
            let ids: Vec<&str> = self.rows().filter(matches).map(|entry| entry.id.as_str()).collect();
            if ids.is_empty() {
                let likeness =
                    |entry: &Entry| strsim::jaro_winkler(pattern, &entry.id) + if entry.is_core { 0.01 } else { 0.0 };
                let likeness = self.rows().map(|entry| (likeness(entry), &entry.id));
                let nearest = likeness.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
                return Err(CatalogueError::NoMatch {
                    pattern: pattern.clone(),
                    nearest: nearest.map(|(_, id)| id.into()),
                });
            }
            chosen.extend(ids);
        }
        Ok(self.rows().filter(|entry| patterns.is_empty() || chosen.contains(entry.id.as_str())).collect())
    }

    /// The mixed kernels whose every opcode has its row among `entries`.
    pub fn mixes_of(&self, entries: &[&Entry]) -> Vec<&Entry> {
        let has = |id: &String| entries.iter().any(|entry| entry.id == *id);
        let mixes = self.entries.iter().filter(|entry| entry.recipe().role == Role::Mix);
        mixes.filter(|mix| has(&mix.recipe().opcode) && mix.companions.iter().all(has)).collect()
    }

    /// `chosen`, every entry with one of `roles`, and the rows whose costs any of them may borrow.
    pub fn completed(&self, chosen: &[&Entry], roles: &[Role]) -> Vec<&Entry> {
        let with_role = self.entries.iter().filter(|entry| roles.contains(&entry.recipe().role));
        let mut ids: BTreeSet<&String> = chosen.iter().copied().chain(with_role).map(|entry| &entry.id).collect();
        for _ in 0..DEEPEST_COMPANION {
            let included = self.entries.iter().filter(|entry| ids.contains(&entry.id));
            ids.extend(included.flat_map(|entry| &entry.companions).collect::<Vec<_>>());
        }
        self.entries.iter().filter(|entry| ids.contains(&entry.id)).collect()
    }
}

fn new_entry(source: &Source, rows: &Rows, must_be_tried: bool) -> Result<Entry, String> {
    let family = std::path::Path::new(source.file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (id, mut borrowed) = (source.recipes[0].id.clone(), BTreeSet::new());
    for recipe in &source.recipes {
        // Ids become file names, kernel names and CSV cells, so they are kept plain.
        for name in [&recipe.id, &recipe.opcode] {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".:_-".contains(c));
            if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !is_plain || name.len() > LONGEST_ID {
                return Err(format!(
                    "`{name}` must be a letter, then letters, digits or . : _ - up to {LONGEST_ID} in all"
                ));
            }
        }
        if recipe.id != id || recipe.role == Role::Latency {
            return Err("its forms must share one id, and `latency` is no role for a recipe".into());
        }
        if must_be_tried {
            Kernel::new(recipe, &family, rows)?;
        }
        borrowed.extend(companions(recipe, rows)?.into_iter().map(|(id, _)| id));
    }
    Ok(Entry {
        id,
        family,
        is_core: source.is_core,
        recipes: source.recipes.clone(),
        companions: borrowed,
        companion_depth: 0,
    })
}

fn companion_depth(entry: &Entry, by_id: &HashMap<&str, &Entry>, level: u32) -> Result<u32, String> {
    if level > DEEPEST_COMPANION {
        return Err(format!("its companions lead back to it, or more than {DEEPEST_COMPANION} levels down"));
    }
    let mut companions = entry.companions.iter().filter_map(|id| by_id.get(id.as_str()));
    companions.try_fold(0, |deepest, companion| Ok(deepest.max(1 + companion_depth(companion, by_id, level + 1)?)))
}
