//! Finds the line of a recipe file that a complaint is about.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use toml::{Spanned, Table, Value};

/// A `[[recipe]]` or a shape, with the places of its keys.
pub type Written = Spanned<BTreeMap<Spanned<String>, Value>>;

pub fn table_of(written: &Written) -> Table {
    written.get_ref().iter().map(|(key, value)| (key.get_ref().clone(), value.clone())).collect()
}

/// Where a recipe stands in its file.
#[derive(Clone)]
pub struct Place {
    pub file: String,
    text: Arc<str>,
    /// From its heading to the next.
    bytes: Range<usize>,
    /// Where each key starts, in the file's order.
    keys: Vec<(usize, String)>,
}

/// A build is remembered by this, so it names all that a reason may quote.
impl fmt::Debug for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, line {}: {:?}", self.file, self.line_at(self.bytes.start), &self.text[self.bytes.clone()])
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// What a complaint quotes, and the registers that it names, in its own order.
fn named_words(complaint: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = complaint;
    while let Some(at) = rest.find(['`', '\'', '%']) {
        let (sign, after) = rest[at..].split_at(1);
        let length =
            if sign == "%" { after.find(|it| !is_in_word(it)).or(Some(after.len())) } else { after.find(sign) };
        let Some(length) = length else { break };
        words.push(if sign == "%" { &rest[at..=at + length] } else { &after[..length] });
        rest = after.get(length + usize::from(sign != "%")..).unwrap_or_default();
    }
    words.retain(|word| !word.is_empty());
    words
}

impl Place {
    pub fn new(file: &str, text: &Arc<str>, written: &Written) -> Self {
        let mut keys: Vec<_> = written.get_ref().keys().map(|key| (key.span().start, key.get_ref().clone())).collect();
        keys.sort();
        let start = written.span().start;
        let last_key = keys.last().map_or(start, |(at, _)| *at);
        let headings = ["\n[[recipe]]", "\n[shape."].into_iter().filter_map(|heading| text[last_key..].find(heading));
        let end = headings.min().map_or(text.len(), |length| last_key + length);
        Self { file: file.to_owned(), text: text.clone(), bytes: start..end, keys }
    }

    /// The whole of a file, for what belongs to no recipe.
    pub fn of_file(file: &str, text: &Arc<str>) -> Self {
        Self { file: file.to_owned(), text: text.clone(), bytes: 0..text.len(), keys: Vec::new() }
    }

    fn line_at(&self, byte: usize) -> usize {
        self.text[..byte].matches('\n').count() + 1
    }

    /// The key that a complaint speaks of as "its step" or in quotes, with its value.
    fn named_key(&self, complaint: &str) -> Option<Range<usize>> {
        let mention = |key: &str| {
            let spellings = [format!("its {key} "), format!("its {key},"), format!("`{key}`"), format!("`{key}.")];
            spellings.iter().filter_map(|spelling| complaint.find(spelling)).min()
        };
        let mentioned = self.keys.iter().enumerate().filter_map(|(at, (_, key))| Some((mention(key)?, at)));
        let (_, at) = mentioned.min()?;
        Some(self.keys[at].0..self.keys.get(at + 1).map_or(self.bytes.end, |(next, _)| *next))
    }

    fn find(&self, word: &str, bytes: &Range<usize>) -> Option<usize> {
        let mut starts = self.text[bytes.clone()].match_indices(word).map(|(at, _)| bytes.start + at);
        starts.find(|&at| self.is_whole_word(at..at + word.len()))
    }

    fn is_whole_word(&self, bytes: Range<usize>) -> bool {
        let before = self.text[..bytes.start].rsplit('\n').next().unwrap_or_default();
        let is_remark = before.trim_start().starts_with('#') || before.starts_with("summary");
        let continues_one = before.ends_with(is_in_word) && self.text[bytes.start..].starts_with(is_in_word);
        !is_remark && !continues_one && !self.text[bytes.end..].starts_with(is_in_word)
    }

    /// The PTX parser counts the lines of one value, and not its blank ones.
    fn line_of_value(&self, value: &Range<usize>, complaint: &str) -> Option<usize> {
        let (_, rest) = complaint.split_once(", line ")?;
        let number: usize = rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()?;
        let lines = self.text[value.clone()].lines().zip(self.line_at(value.start)..);
        let mut code = lines.filter(|(line, _)| !line.trim().is_empty() && !line.trim_end().ends_with("= \"\"\""));
        Some(code.nth(number.checked_sub(1)?)?.1)
    }

    /// The line of the word or the key that `complaint` names, or else that of the recipe's heading.
    pub fn line_of(&self, complaint: &str) -> usize {
        let key = self.named_key(complaint);
        if let Some(line) = key.as_ref().and_then(|value| self.line_of_value(value, complaint)) {
            return line;
        }
        let words = named_words(complaint);
        let within = |bytes: &Range<usize>| words.iter().find_map(|word| self.find(word, bytes));
        let byte = match &key {
            Some(value) => within(value).unwrap_or(value.start),
            // It may lie in a shape of the same file.
            None => within(&self.bytes).or_else(|| self.in_a_shape(words.first()?)).unwrap_or(self.bytes.start),
        };
        self.line_at(byte)
    }

    fn in_a_shape(&self, word: &str) -> Option<usize> {
        let starts = self.text.match_indices("[shape.").map(|(start, _)| start);
        let mut shapes =
            starts.map(|start| start..self.text[start..].find("\n[").map_or(self.text.len(), |it| start + it));
        shapes.find_map(|bytes| self.find(word, &bytes))
    }
}
