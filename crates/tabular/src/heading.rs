//! A column's name, and the unit in it.

use crate::{Quantity, Unit};
use unicode_normalization::UnicodeNormalization;

/// What decoding leaves of a byte that is no UTF-8.
pub const LOST: char = '\u{fffd}';
/// A program that cannot write a character puts a question mark.
pub const LOST_MARKS: [char; 2] = [LOST, '?'];
const MICRO_UNITS: [&str; 8] = ["s", "sec", "second", "w", "watt", "j", "v", "a"];

/// What stands above a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Heading {
    /// As it is written.
    pub name: String,
    /// The name in lower case, without its unit.
    pub stem: String,
    /// From a row of units, or else from the end of the name.
    pub unit: Option<Unit>,
    /// What a row of units has under the name, as it is written.
    pub(crate) below: String,
}

impl Heading {
    /// Finds a unit as in `power [W]`, `Time (min)`, `energy_j`, `timeMs`, `t/ms` and `Power in watts`.
    pub fn new(name: &str) -> Self {
        let text = folded(name).split_whitespace().collect::<Vec<_>>().join(" ");
        match split_unit(&text).or_else(|| split_camel_case(name, &text)) {
            Some((stem, unit)) => {
                let stem = stem.trim_end_matches([' ', ',', '/', '_']);
                Self {
                    name: name.into(),
                    stem: stem.strip_suffix(" in").unwrap_or(stem).into(),
                    unit: Some(unit),
                    below: String::new(),
                }
            }
            None => Self { name: name.into(), stem: text, unit: None, below: String::new() },
        }
    }

    /// A reading that is known by `name`, all of which is its stem.
    pub fn with_unit(name: &str, unit: Option<Unit>) -> Self {
        Self { name: name.into(), stem: name.to_lowercase(), unit, below: String::new() }
    }

    /// What its unit measures, if it has one.
    pub fn quantity(&self) -> Option<Quantity> {
        self.unit.map(|unit| unit.quantity)
    }

    /// Whether it is `name`, whatever the case, the punctuation and the spelling of the unit.
    pub fn is_called(&self, name: &str) -> bool {
        let wanted = plain_name(name);
        let own = plain_name(&self.name);
        let spellings = [own.replace("_in_", "_"), own, plain_name(&format!("{} {}", self.name, self.below))];
        if spellings.contains(&wanted) || is_same_but_for_lost_letters(&self.name, name) {
            return true;
        }
        let other = Self::new(name);
        self.unit == other.unit && self.quantity() != Some(Quantity::Other) && self.has_stem(&other.stem)
    }

    /// Whether it is `stem` with any unit or none.
    pub fn has_stem(&self, stem: &str) -> bool {
        plain_name(&self.stem) == plain_name(stem)
    }
}

fn split_unit(text: &str) -> Option<(&str, Unit)> {
    // `Watts` and `Watt-Hour` are a name and a unit at once.
    if let Some(unit) = Unit::named(text) {
        return Some((text, unit)).filter(|_| unit.quantity != Quantity::Other);
    }
    if let Some(open) = text.rfind(['[', '(']) {
        let inner = text[open + 1..].split([']', ')']).next()?;
        let unreadable = Some(Unit::UNCLEAR).filter(|_| inner.chars().count() <= 3 && inner.contains(LOST));
        if let Some(unit) = Unit::named(inner).or(unreadable) {
            return Some((&text[..open], unit));
        }
    }
    if let Some((stem, ending)) = text.rsplit_once(LOST)
        && matches!(ending, "s" | "w" | "j")
    {
        return Some((stem, Unit::UNCLEAR));
    }
    // The longer ending first, for `energy watt hours`.
    let mut breaks: Vec<usize> = text.rmatch_indices(['_', ' ', '/', '-', '.']).map(|(at, _)| at).take(2).collect();
    breaks.reverse();
    let (at, unit) = breaks.into_iter().find_map(|at| Some((at, Unit::named(&text[at + 1..])?)))?;
    let is_rate = text[..at].ends_with("_per") || text[..at].ends_with(" per");
    if is_rate { None } else { Some((&text[..at], unit)) }
}

/// `text` is `name` folded.
fn split_camel_case<'a>(name: &str, text: &'a str) -> Option<(&'a str, Unit)> {
    let is_break = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    let (stem, ending) = text.split_at_checked(name.as_bytes().windows(2).rposition(is_break)? + 1)?;
    let unit = Unit::named(ending).filter(|unit| matches!(unit.quantity, Quantity::Power | Quantity::Time))?;
    // `powermW` has its break within the unit, and `timeMin` may be a minimum.
    let is_clear =
        name.len() == text.len() && ending != "min" && (ending.len() > 1 || !stem.ends_with(['m', 'k', 'u', 'n']));
    if is_clear { Some((stem, unit)) } else { None }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || LOST_MARKS.contains(&letter)
}

/// `piece` is a word and the mark after it.
fn with_micro_restored(piece: &str) -> String {
    let word = piece.trim_end_matches(|letter| !is_in_word(letter));
    let rest = word.trim_start_matches(LOST_MARKS);
    if rest.len() < word.len() && MICRO_UNITS.contains(&rest) {
        return format!("u{}", piece.trim_start_matches(LOST_MARKS));
    }
    if word.ends_with('?') { piece.into() } else { piece.replace('?', "\u{fffd}") }
}

/// As `Temp (°C)` is, once its file has been saved as Windows-1252.
fn is_same_but_for_lost_letters(damaged: &str, whole: &str) -> bool {
    let mut pairs = damaged.chars().zip(whole.chars());
    damaged.chars().count() == whole.chars().count()
        && pairs.all(|(own, other)| own == other || (own == LOST && !other.is_ascii()))
}

/// In lower case and in Unicode's plainest form, with u for µ.
pub fn folded(text: &str) -> String {
    // UTF-8 that was once opened as Windows-1252 has an Â before its µ.
    let lower = text.nfkc().collect::<String>().to_lowercase().replace("âμ", "u").replace('μ', "u");
    lower.split_inclusive(|letter| !is_in_word(letter)).map(with_micro_restored).collect()
}

/// In lower case, with `_` between its words.
///
/// ```
/// assert_eq!(picojoule_tabular::plain_name("Time (µs)"), "time_us");
/// ```
pub fn plain_name(name: &str) -> String {
    let text = folded(name);
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != LOST);
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
