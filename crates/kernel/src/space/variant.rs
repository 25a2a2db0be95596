//! One configuration's code, and whether it computes what another does.

use super::expression::words;
use super::{CLOCK, Configuration, Template};
use crate::{ArgumentSpec, Element, KernelError, KernelFile, Results, Unit};
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::Arch;

/// Each whole word that is a parameter's name becomes its value, as a preprocessor would have it.
fn defined(ptx: &str, configuration: &Configuration) -> String {
    let is_outside = |letter: char| !letter.is_ascii_alphanumeric() && !"_%$.".contains(letter);
    let mut defined = String::with_capacity(ptx.len());
    for piece in ptx.split_inclusive(is_outside) {
        let (word, rest) = piece.split_at(piece.trim_end_matches(is_outside).len());
        match configuration.values.get(word) {
            Some(value) => defined += &format!("{value}{rest}"),
            None => defined += piece,
        }
    }
    defined
}

impl Configuration {
    /// The clock that it is to run at, if that is a parameter.
    pub fn clock_mhz(&self) -> Option<u32> {
        Some(u32::try_from(self.values.get(CLOCK)?.as_i64()?).unwrap_or(0))
    }

    /// Compiles or edits the file with these values. `arch` is for a file that names none.
    pub fn build(&self, file: &KernelFile, arch: Arch) -> Result<Vec<Unit>, KernelError> {
        let mut file = KernelFile { arch: file.arch.or(Some(arch)), ..file.clone() };
        if file.is_source() {
            file.macros.extend(self.values.iter().map(|(name, value)| format!("{name}={value}")));
            return file.load();
        }
        file.load_edited(|ptx| defined(ptx, self))
    }
}

impl Template {
    /// Where a configuration's results are not the default's. `tolerance` is a share of a buffer's largest real number.
    pub fn difference(&self, expected: &Results, found: &Results, tolerance: f64) -> Option<String> {
        for ((at, expected), (_, found)) in expected.iter().zip(found) {
            if let ArgumentSpec::Buffer { element, .. } = self.arguments[*at]
                && let Some(what) = difference(element, expected, found, tolerance)
            {
                return Some(format!("in argument {at}, {what}"));
            }
        }
        None
    }

    /// The parameters that neither the file nor the launch names.
    pub fn unused(&self, file: &KernelFile) -> Vec<&str> {
        let Ok(source) = read_text(&file.path, TYPED_FILE_BYTES) else { return Vec::new() };
        let texts = [&source, &self.grid, &self.block, &self.shared_bytes];
        let is_used = |name: &str| name == CLOCK || texts.iter().any(|text| words(text).any(|(word, _)| word == name));
        self.parameters.iter().map(|parameter| parameter.name.as_str()).filter(|name| !is_used(name)).collect()
    }
}

/// Where `found` is not `expected`.
fn difference(element: Element, expected: &[u8], found: &[u8], tolerance: f64) -> Option<String> {
    let expected = expected.chunks_exact(element.bytes());
    let found = found.chunks_exact(element.bytes());
    let reals = expected.clone().filter_map(|bytes| element.decode(bytes).real());
    let largest = reals.filter(|value| value.is_finite()).map(f64::abs).fold(0.0, f64::max);
    let at = expected.zip(found).position(|(a, b)| a != b && !is_close(element, a, b, tolerance * largest))?;
    Some(format!("element {at} differs from the default's"))
}

/// Integers are never only close.
fn is_close(element: Element, a: &[u8], b: &[u8], most_apart: f64) -> bool {
    match (element.decode(a).real(), element.decode(b).real()) {
        (Some(a), Some(b)) => (a - b).abs() <= most_apart || (a.is_nan() && b.is_nan()),
        _ => false,
    }
}
