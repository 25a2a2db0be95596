//! Writes a row's recipe as a file of its own, for a user to start from.

use crate::Entry;
use toml::{Table, Value};

/// They come first, so that the file says what it is before how it works.
const LEADING_KEYS: [&str; 3] = ["id", "opcode", "summary"];
/// Tables whose entries are each given a line.
const DOTTED_KEYS: [&str; 3] = ["registers", "define", "aliases"];

fn key_text(key: &str) -> String {
    let is_bare = key.chars().all(|it| it.is_ascii_alphanumeric() || it == '-' || it == '_');
    if is_bare { key.to_owned() } else { Value::from(key).to_string() }
}

/// Masks and patterns of bits are read in hexadecimal.
fn value_text(key: &str, value: &Value) -> String {
    match value {
        Value::Integer(bits) if ["mask", "varying", "fixed"].contains(&key) => format!("{bits:#010X}"),
        Value::Table(table) => {
            let pairs: Vec<String> = table.iter().map(|(key, value)| line(key, value)).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        _ => value.to_string(),
    }
}

fn line(key: &str, value: &Value) -> String {
    format!("{} = {}", key_text(key), value_text(key, value))
}

fn lines(table: &Table) -> String {
    let mut keys: Vec<&String> = table.keys().collect();
    keys.sort_by_key(|key| LEADING_KEYS.iter().position(|leading| leading == key).unwrap_or(LEADING_KEYS.len()));
    let mut text = String::new();
    for key in keys {
        match &table[key] {
            Value::Table(entries) if DOTTED_KEYS.contains(&key.as_str()) => {
                text.extend(entries.iter().map(|(name, value)| format!("{key}.{}\n", line(name, value))));
            }
            value => text += &format!("{}\n", line(key, value)),
        }
    }
    text
}

impl Entry {
    /// Its recipe with every shape merged in, under a new id, so that it can be saved and used as it is.
    pub fn starter(&self) -> String {
        let id = format!("my-{}", self.id);
        let mut common = self.tables[0].clone();
        common.retain(|key, value| self.tables.iter().all(|form| form.get(key) == Some(value)));
        let mut text = format!(
            "# A copy of `{}`. Save it as mine/NAME.toml, edit it, and try it with\n\
             #   picojoule --recipes mine audit --arch ARCH --only '{id}'\n",
            self.id
        );
        if self.tables.len() > 1 {
            let mut names = Vec::new();
            for (form, number) in self.tables.iter().zip(1..) {
                let name = format!("{id}-form-{number}");
                let mut own = form.clone();
                own.retain(|key, _| !common.contains_key(key));
                text += &format!("\n[shape.{}]\n{}", key_text(&name), lines(&own));
                names.push(name);
            }
            common.insert("forms".into(), names.into());
        }
        common.remove("suffix");
        common.remove("role");
        common.insert("id".into(), id.into());
        common.insert("opcode".into(), self.recipe().opcode.as_str().into());
        text + "\n[[recipe]]\n" + &lines(&common)
    }
}
