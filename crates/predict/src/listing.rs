//! A kernel's text, with each line's time and energy.

use picojoule_kernel::{KernelFile, Unit};
use picojoule_ptx::Function;
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::prediction::{ListedLine, Part, Prediction};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// So many lines are shown before and after those of the source that have any work.
const MARGIN_LINES: u32 = 2;

/// The parts whose names are `prefix` and a line's number.
fn by_number<'p>(parts: &'p [Part], prefix: &str) -> BTreeMap<u32, &'p Part> {
    parts.iter().filter_map(|part| Some((part.name.strip_prefix(prefix)?.parse().ok()?, part))).collect()
}

fn lines(text: &str, shown: RangeInclusive<u32>, parts: &BTreeMap<u32, &Part>) -> Vec<ListedLine> {
    let numbered = text.lines().zip(1..).filter(|(_, number)| shown.contains(number));
    numbered
        .map(|(text, number)| ListedLine { number, text: text.into(), part: parts.get(&number).copied().cloned() })
        .collect()
}

fn of_source(prediction: &Prediction, file: &KernelFile) -> Option<Vec<ListedLine>> {
    let name = file.path.file_name().filter(|_| file.is_source())?.to_string_lossy();
    let parts = by_number(&prediction.by_line, &format!("{name}:"));
    let shown = parts.keys().next()?.saturating_sub(MARGIN_LINES)..=parts.keys().next_back()? + MARGIN_LINES;
    Some(lines(&read_text(&file.path, TYPED_FILE_BYTES).ok()?, shown, &parts))
}

/// The CUDA C++ if that was given, and otherwise the PTX.
pub fn of(prediction: &Prediction, file: &KernelFile, unit: &Unit, kernel: &Function) -> Vec<ListedLine> {
    let shown = kernel.position.line..=kernel.braces[1].line;
    of_source(prediction, file).unwrap_or_else(|| lines(&unit.ptx, shown, &by_number(&prediction.by_ptx_line, "")))
}
