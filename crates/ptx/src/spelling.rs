//! When two spellings are one opcode, and which opcode is nearest to another.

use crate::semantics::{Type, matrix::element_type};
use crate::{UNKNOWN_CLASS, class_of};

const SPACES: [&str; 5] = ["global", "shared", "local", "const", "param"];

fn type_of(word: &str) -> Option<Type> {
    Type::named(word).or_else(|| element_type(word))
}

fn is_space(word: &str) -> bool {
    SPACES.iter().any(|space| word.starts_with(space))
}

/// One spelling for all orders of the modifiers. Types, spaces and layouts keep their order, which has a meaning.
pub fn canonical(opcode: &str) -> String {
    let (stem, rest) = opcode.split_once('.').unwrap_or((opcode, ""));
    let mut words: Vec<&str> = rest.split('.').map(|word| word.trim_end_matches("::cta")).collect();
    words.sort_by_key(|&word| match word {
        _ if type_of(word).is_some() => (3, ""),
        _ if is_space(word) => (2, ""),
        "row" | "col" => (1, ""),
        _ => (0, word),
    });
    format!("{stem}.{}", words.join("."))
}

fn type_distance(a: Type, b: Type) -> u32 {
    20 * u32::from(a.format != b.format) + 10 * a.bits.ilog2().abs_diff(b.bits.ilog2()) + u32::from(a != b)
}

/// How much it matters that only one of two opcodes has this modifier.
fn weight(modifier: &str) -> u32 {
    match modifier {
        _ if type_of(modifier).is_some() => 1,
        "v2" | "v4" | "v8" | "hi" | "wide" => 12,
        _ if is_space(modifier) => 30,
        _ => 3,
    }
}

/// The weight of the modifiers among `words` that `others` lacks.
fn missing_weight(words: &[&str], others: &[&str]) -> u32 {
    words[1..].iter().filter(|word| !others.contains(word)).map(|word| weight(word)).sum()
}

/// Lower is nearer. What sets an instruction's cost most counts most: its class, stem, types, then the rest.
fn distance(opcode: &str, other: &str) -> Option<u32> {
    let [own, others] = [opcode, other].map(|text| text.split('.').collect::<Vec<_>>());
    let is_quotient_or_root = |words: &[&str]| ["div", "rcp", "sqrt", "rsqrt"].contains(&words[0]);
    let is_same_class =
        class_of(opcode) == class_of(other) || is_quotient_or_root(&own) && is_quotient_or_root(&others);
    if own[0] != others[0] && (!is_same_class || class_of(opcode) == UNKNOWN_CLASS) {
        return None;
    }
    // A fence of the tensor cores costs nothing like their product.
    let is_product = |words: &[&str]| words.iter().any(|word| ["mma", "mma_async"].contains(word));
    if is_product(&own) != is_product(&others) {
        return None;
    }
    let [own_types, other_types] = [&own, &others].map(|words| words.iter().filter_map(|word| type_of(word)));
    let types: u32 = own_types.zip(other_types).map(|(a, b)| type_distance(a, b)).sum();
    let stems = 100 * u32::from(own[0] != others[0]) + 200 * u32::from(!is_same_class);
    // One that rounds correctly is a routine of ten times the cost, so another stem of its own kind is nearer.
    let is_approximate = |words: &[&str]| words.iter().any(|word| ["approx", "full"].contains(word));
    let accuracy = 150 * u32::from(is_approximate(&own) != is_approximate(&others));
    Some(stems + accuracy + types + missing_weight(&own, &others) + missing_weight(&others, &own))
}

/// The place of the first candidate that is nearest to `opcode`. `None` if none is even of its class.
pub fn nearest<'a>(opcode: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<usize> {
    let distances = candidates.into_iter().enumerate().filter_map(|(at, other)| Some((distance(opcode, other)?, at)));
    distances.min().map(|(_, at)| at)
}
