//! Reads recipe files: merges each recipe with its shapes, and spells out its opcodes.

use crate::place::{Place, Written, table_of};
use crate::{CatalogueError, Recipe};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use toml::{Table, Value};

const DEEPEST_SHAPE: u32 = 8;
const MOST_OPCODES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// The ids in the `quick` profile.
    #[serde(default)]
    core: Vec<String>,
    #[serde(default)]
    shape: BTreeMap<String, Written>,
    #[serde(default)]
    recipe: Vec<Written>,
}

/// The ways to write one row's loop, the best first.
pub struct Source {
    pub place: Place,
    pub is_core: bool,
    pub recipes: Vec<Recipe>,
    /// The keys of each of those, with its shapes merged in.
    pub tables: Arc<[Table]>,
}

/// The shapes of all files, by name.
type Shapes<'a> = BTreeMap<&'a str, Table>;

/// What lies before, within and after the first pair of braces to close.
fn first_braces(word: &str) -> Option<(&str, &str, &str)> {
    let (rest, tail) = word.split_once('}')?;
    let (head, choices) = rest.rsplit_once('{')?;
    Some((head, choices, tail))
}

/// `{add,mul}{,.ftz}.f32` as its four words. Blanks separate patterns.
pub fn spelled_out(patterns: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut pending: Vec<String> = patterns.split_whitespace().rev().map(str::to_owned).collect();
    while let Some(word) = pending.pop() {
        match first_braces(&word) {
            Some((head, choices, tail)) => {
                pending.extend(choices.rsplit(',').map(|each| format!("{head}{each}{tail}")))
            }
            None => words.push(word),
        }
        if words.len() + pending.len() > MOST_OPCODES {
            return Err(format!("it spells more than {MOST_OPCODES} opcodes"));
        }
    }
    Ok(words)
}

/// `over`'s keys win. Its banks and definitions join those of `base`.
fn merge(base: &mut Table, over: &Table) {
    for (key, value) in over.iter().filter(|(key, _)| *key != "like") {
        match (base.get_mut(key), value) {
            (Some(Value::Table(known)), Value::Table(more)) if key != "tile" => known.extend(more.clone()),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn with_shapes(own: &Table, like: &str, shapes: &Shapes, depth: u32) -> Result<Table, String> {
    if depth > DEEPEST_SHAPE {
        return Err(format!("its shapes lead back to each other, or more than {DEEPEST_SHAPE} levels down"));
    }
    let mut merged = Table::new();
    for name in like.split_whitespace() {
        let shape = shapes.get(name).ok_or_else(|| format!("there is no shape `{name}`"))?;
        let like = shape.get("like").and_then(Value::as_str).unwrap_or_default();
        merge(&mut merged, &with_shapes(shape, like, shapes, depth + 1)?);
    }
    merge(&mut merged, own);
    Ok(merged)
}

/// A recipe's `like` and its `forms`, or `None` if either is of the wrong type.
fn like_and_forms(table: &Table) -> Option<(&str, Vec<&str>)> {
    let like = match table.get("like") {
        Some(like) => like.as_str()?,
        None => "",
    };
    let forms: Vec<&str> = match table.get("forms") {
        Some(forms) => forms.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?,
        None => vec![""],
    };
    if forms.is_empty() { None } else { Some((like, forms)) }
}

fn for_opcode(recipe: &Recipe, opcode: &str) -> Recipe {
    let id = match (recipe.id.as_str(), recipe.suffix.as_str()) {
        ("", "") => opcode.to_owned(),
        ("", suffix) => format!("{opcode}-{suffix}"),
        (id, _) => id.to_owned(),
    };
    Recipe { id, opcode: opcode.to_owned(), ..recipe.clone() }
}

fn on_one_line(error: toml::de::Error) -> String {
    error.to_string().trim_end().replace('\n', " ")
}

/// Each form, with its shapes merged in.
fn forms_of(mut own: Table, shapes: &Shapes) -> Result<Arc<[Table]>, String> {
    let (like, forms) = like_and_forms(&own).ok_or("`like` must be a text, and `forms` a list of texts")?;
    let likes: Vec<String> = forms.iter().map(|form| format!("{like} {form}")).collect();
    own.remove("forms");
    likes.iter().map(|like| with_shapes(&own, like, shapes, 0)).collect()
}

/// For each opcode, its alternatives.
fn expanded(forms: &[Table]) -> Result<Vec<Vec<Recipe>>, String> {
    let mut alternatives: Vec<Recipe> = Vec::new();
    for form in forms {
        alternatives.push(form.clone().try_into().map_err(on_one_line)?);
    }
    let opcodes = spelled_out(&alternatives[0].opcode)?;
    if opcodes.is_empty() {
        return Err("its opcode is empty".into());
    }
    let mut rows = Vec::new();
    for opcode in &opcodes {
        rows.push(alternatives.iter().map(|recipe| for_opcode(recipe, opcode)).collect());
    }
    Ok(rows)
}

fn parse(file: &str, text: &str) -> Result<File, CatalogueError> {
    toml::from_str(text).map_err(|source| CatalogueError::Syntax { file: file.into(), source: Box::new(source) })
}

pub fn fault(place: &Place, id: &str, problem: String) -> CatalogueError {
    CatalogueError::Recipe { file: place.file.clone(), line: place.line_of(&problem), id: id.into(), problem }
}

/// `files` are pairs of a path and its text. Every file may use the shapes of all.
pub fn read<'a>(files: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Vec<Source>, CatalogueError> {
    let mut parsed_files = Vec::new();
    for (file, text) in files {
        parsed_files.push((file, Arc::from(text), parse(file, text)?));
    }
    let mut shapes = Shapes::new();
    for (file, text, parsed) in &parsed_files {
        for (name, shape) in &parsed.shape {
            if shapes.insert(name.as_str(), table_of(shape)).is_some() {
                let problem = "a shape of that name exists; give yours another".into();
                return Err(fault(&Place::new(file, text, shape), name, problem));
            }
        }
    }
    let mut sources = Vec::new();
    for (file, text, parsed) in &parsed_files {
        let first = sources.len();
        for written in &parsed.recipe {
            sources.extend(rows_of(written, &Place::new(file, text, written), &shapes, &parsed.core)?);
        }
        if let Some(id) = parsed.core.iter().find(|id| sources[first..].iter().all(|each| each.recipes[0].id != **id)) {
            let problem = "it is listed in `core`, but this file has no such recipe".into();
            return Err(fault(&Place::of_file(file, text), id, problem));
        }
    }
    Ok(sources)
}

fn rows_of(written: &Written, place: &Place, shapes: &Shapes, core: &[String]) -> Result<Vec<Source>, CatalogueError> {
    let table = table_of(written);
    let name = table.get("id").or(table.get("opcode")).and_then(Value::as_str).unwrap_or_default().to_owned();
    let tables = forms_of(table, shapes).map_err(|problem| fault(place, &name, problem))?;
    let mut sources = Vec::new();
    for recipes in expanded(&tables).map_err(|problem| fault(place, &name, problem))? {
        let is_core = core.contains(&recipes[0].id);
        sources.push(Source { place: place.clone(), is_core, recipes, tables: tables.clone() });
    }
    Ok(sources)
}
