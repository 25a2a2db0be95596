//! The built-in recipes and a user's, checked.

use crate::generate::{Kernel, Rows, companions};
use crate::place::Place;
use crate::source::{self, Source};
use crate::{Recipe, aliases::claimed};
use globset::{Glob, GlobMatcher};
use include_dir::{Dir, include_dir};
use picojoule_types::{DEEPEST_COMPANION, Role};
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use toml::Table;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/microbench-ptx/recipes");

const LONGEST_ID: usize = 120;
/// How like a pattern an id must be, from 0 to 1, to be suggested in its place.
const LEAST_LIKENESS: f64 = 0.8;

/// What is wrong with a recipe file, or with a choice of rows. Every code starts with `recipe-`.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "recipe-")]
pub enum CatalogueError {
    /// The file is not TOML, or has a key that no recipe file has.
    #[error("{file}: {}", source.to_string().trim_end())]
    Syntax {
        /// Its path.
        file: String,
        /// Where and how it is wrong.
        source: Box<toml::de::Error>,
    },
    /// One recipe or shape in the file is faulty.
    #[error("{file}, line {line}: recipe `{id}`: {problem}")]
    #[strum(serialize = "invalid")]
    Recipe {
        /// The file's path.
        file: String,
        /// That of the word or the key at fault, or else of the recipe's heading. From 1.
        line: usize,
        /// The recipe's id or opcode, or the shape's name.
        id: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A pattern for ids is not a glob.
    #[error("`{pattern}` is not a valid pattern: {}", source.kind())]
    Pattern {
        /// As it was given.
        pattern: String,
        /// What is wrong with it.
        source: globset::Error,
    },
    /// A pattern selects no row.
    #[error("no benchmark matches `{pattern}`")]
    NoMatch {
        /// As it was given.
        pattern: String,
        /// An id that may have been meant.
        nearest: Option<String>,
    },
}

/// One row, or one of the method's own kernels.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Unique in the catalogue, and most often the opcode.
    pub id: String,
    /// The name of its recipe file, without the extension.
    pub family: String,
    /// Whether the `quick` profile measures it.
    pub is_core: bool,
    /// Where it stands, if it is from a user's file.
    pub(crate) place: Option<Place>,
    /// The ways to write its loop. The first that passes the audit is used.
    pub(crate) recipes: Vec<Recipe>,
    /// The keys of each of those.
    pub(crate) tables: Arc<[Table]>,
    /// The rows that any of them borrows costs from.
    pub companions: BTreeSet<String>,
    /// 0 without companions, else one more than its deepest companion.
    pub(crate) companion_depth: u32,
}

impl Entry {
    /// The first and best of the ways to write its loop.
    pub fn recipe(&self) -> &Recipe {
        &self.recipes[0]
    }

    /// The other spellings that its recipe claims to have its machine code.
    pub fn claimed_aliases(&self) -> Vec<String> {
        claimed(self.recipe())
    }

    /// If its recipe expects no machine code, the other spellings that it claims.
    pub fn free_aliases(&self) -> Option<Vec<String>> {
        if self.recipe().free { Some(self.claimed_aliases()) } else { None }
    }
}

/// Every kernel that can be built, and the ways to choose among them.
///
/// ```
/// use picojoule_microbench::{Catalogue, Extras, Tools, build};
/// use picojoule_types::Arch;
///
/// let catalogue = Catalogue::new(&[])?;
/// let chosen = catalogue.matching(&["fma.rn.f32".into()])?;
/// let built = build(&catalogue.completed(&chosen, &[]), Tools::Absent(Arch::new(90)), Extras::default())?;
/// assert!(built.modules.iter().any(|each| each.module.ptx.contains("fma.rn.f32")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalogue {
    entries: Vec<Entry>,
}

impl Catalogue {
    /// The built-in recipes, and those in `user_files`: pairs of a path and its text.
    pub fn new(user_files: &[(String, String)]) -> Result<Self, CatalogueError> {
        let built_in = built_in_files();
        let users = user_files.iter().map(|(file, text)| (file.as_str(), text.as_str()));
        let sources = source::read(built_in.iter().copied().chain(users))?;
        // Backwards, so that of two with one id the first stands until the clash is reported.
        let mut rows = Rows::new();
        for recipe in sources.iter().rev().map(|source| &source.recipes[0]) {
            if recipe.role.has_row() {
                rows.insert(&recipe.id, &recipe.opcode);
            }
        }

        // The tests write out every built-in loop, so only a user's are tried here.
        let is_users = |source: &Source| user_files.iter().any(|(file, _)| *file == source.place.file);
        let outcomes: Vec<_> = sources.par_iter().map(|source| new_entry(source, &rows, is_users(source))).collect();
        let mut entries = Vec::new();
        for (outcome, source) in outcomes.into_iter().zip(&sources) {
            entries.push(outcome.map_err(|problem| fault(source, problem))?);
        }
        let depths = check_together(&entries, &sources)?;
        for (entry, depth) in entries.iter_mut().zip(depths) {
            entry.companion_depth = depth;
        }
        Ok(Self { entries })
    }

    /// The rows and the method's own kernels, in the order of their files.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries that get a row in the table.
    pub fn rows(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.recipe().role.has_row())
    }

    /// The rows that match any pattern, or all rows when there is none. Every pattern must match.
    /// A pattern is held against ids and opcodes, and only if none matches against the aliases.
    pub fn matching(&self, patterns: &[String]) -> Result<Vec<&Entry>, CatalogueError> {
        let mut chosen = BTreeSet::new();
        for pattern in patterns {
            chosen.extend(self.ids_matching(pattern)?);
        }
        Ok(self.rows().filter(|entry| patterns.is_empty() || chosen.contains(entry.id.as_str())).collect())
    }

    fn ids_matching(&self, pattern: &str) -> Result<Vec<&str>, CatalogueError> {
        let glob = Glob::new(pattern).map_err(|source| CatalogueError::Pattern { pattern: pattern.into(), source })?;
        let glob = glob.compile_matcher();
        let mut found: Vec<&Entry> = self.rows().filter(|entry| self.is_named_by(entry, pattern, &glob)).collect();
        if found.is_empty() {
            found.extend(self.rows().filter(|entry| entry.claimed_aliases().iter().any(|alias| glob.is_match(alias))));
        }
        if found.is_empty() {
            return Err(CatalogueError::NoMatch { pattern: pattern.into(), nearest: self.nearest_id(pattern) });
        }
        Ok(found.into_iter().map(|entry| entry.id.as_str()).collect())
    }

    fn is_named_by(&self, entry: &Entry, pattern: &str, glob: &GlobMatcher) -> bool {
        if glob.is_match(&entry.id) {
            return true;
        }
        let opcode = &entry.recipe().opcode;
        // `add.f32` means that row alone, and not also `add.f32-immediate`.
        glob.is_match(opcode) && (pattern.contains(['*', '?']) || self.rows().all(|row| row.id != *opcode))
    }

    fn nearest_id(&self, pattern: &str) -> Option<String> {
        let scored = self.rows().map(|entry| (likeness(pattern, entry), &entry.id));
        let close = scored.filter(|(score, _)| *score > LEAST_LIKENESS);
        let (_, id) = close.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(id.clone())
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

/// A core row wins a near tie.
fn likeness(pattern: &str, entry: &Entry) -> f64 {
    let bonus = if entry.is_core { 0.01 } else { 0.0 };
    strsim::jaro_winkler(pattern, &entry.id) + bonus
}

/// Pairs of a path and its text, by path.
fn built_in_files() -> Vec<(&'static str, &'static str)> {
    let mut files = Vec::new();
    for file in BUILT_IN.files() {
        files.extend(file.path().to_str().zip(file.contents_utf8()));
    }
    files.sort_unstable();
    files
}

fn fault(source: &Source, problem: String) -> CatalogueError {
    source::fault(&source.place, &source.recipes[0].id, problem)
}

/// Checks that no two entries share a kernel's name or a role of the method's. Returns each one's companion depth.
fn check_together(entries: &[Entry], sources: &[Source]) -> Result<Vec<u32>, CatalogueError> {
    let by_id: HashMap<&str, &Entry> = entries.iter().rev().map(|entry| (entry.id.as_str(), entry)).collect();
    let mut kernels = HashMap::new();
    let mut roles = Vec::new();
    let mut depths = Vec::new();
    for (entry, source) in entries.iter().zip(sources) {
        if let Some(twin) = kernels.insert(entry.id.replace(['.', ':', '-'], "_"), entry) {
            let problem = format!("its id clashes with `{}` in `{}`; give it another `id`", twin.id, twin.family);
            return Err(fault(source, problem));
        }
        let role = entry.recipe().role;
        if let Some((_, holder)) = roles.iter().find(|(held, _)| *held == role) {
            return Err(fault(source, format!("`{holder}` already has that `role`")));
        }
        if !matches!(role, Role::Row | Role::Check | Role::Mix) {
            roles.push((role, &entry.id));
        }
        depths.push(companion_depth(entry, &by_id, 0).map_err(|problem| fault(source, problem))?);
    }
    Ok(depths)
}

/// Ids become file names, kernel names and CSV cells, so they are kept plain.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".:_-".contains(c));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !is_plain || name.len() > LONGEST_ID {
        return Err(format!("`{name}` must be a letter, then letters, digits or . : _ - up to {LONGEST_ID} in all"));
    }
    Ok(())
}

fn new_entry(source: &Source, rows: &Rows, is_users: bool) -> Result<Entry, String> {
    let family =
        std::path::Path::new(&source.place.file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let id = source.recipes[0].id.clone();
    let mut borrowed = BTreeSet::new();
    for recipe in &source.recipes {
        check_name(&recipe.id)?;
        check_name(&recipe.opcode)?;
        if recipe.id != id || recipe.role == Role::Latency {
            return Err("its forms must share one id, and `latency` is no role for a recipe".into());
        }
        if is_users {
            Kernel::new(recipe, &family, rows)?;
        }
        borrowed.extend(companions(recipe, rows)?.into_iter().map(|(id, _)| id));
    }
    Ok(Entry {
        id,
        family,
        is_core: source.is_core,
        place: if is_users { Some(source.place.clone()) } else { None },
        tables: source.tables.clone(),
        recipes: source.recipes.clone(),
        companions: borrowed,
        companion_depth: 0,
    })
}

fn companion_depth(entry: &Entry, by_id: &HashMap<&str, &Entry>, level: u32) -> Result<u32, String> {
    if level > DEEPEST_COMPANION {
        return Err(format!("its companions lead back to it, or more than {DEEPEST_COMPANION} levels down"));
    }
    let mut deepest = 0;
    for companion in entry.companions.iter().filter_map(|id| by_id.get(id.as_str())) {
        deepest = deepest.max(1 + companion_depth(companion, by_id, level + 1)?);
    }
    Ok(deepest)
}
