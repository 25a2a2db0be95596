//! One configuration's code, and whether it computes what another does.

use super::expression::words;
use super::{Configuration, Template};
use crate::{ArgumentSpec, Element, KernelError, KernelFile, Results, Unit};
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::Arch;

/// Each whole word that is a parameter's name becomes its value, as a preprocessor would have it.
fn defined(ptx: &str, configuration: &Configuration) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_%$.".contains(letter);
    let piece = |piece: &str| {
        let (word, rest) = piece.split_at(piece.trim_end_matches(|letter| !is_in_word(letter)).len());
        configuration.values.get(word).map_or_else(|| piece.to_owned(), |value| format!("{value}{rest}"))
    };
    ptx.split_inclusive(|letter| !is_in_word(letter)).map(piece).collect()
}

impl Configuration {
    /// Compiles or edits the file with these values. `arch` is for a file that names none.
    pub fn build(&self, file: &KernelFile, arch: Arch) -> Result<Vec<Unit>, KernelError> {
        let mut file = KernelFile { arch: file.arch.or(Some(arch)), ..file.clone() };
        if file.is_source() {
            file.nvcc_flags.extend(self.values.iter().map(|(name, value)| format!("-D{name}={value}").into()));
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
        let is_used = |name: &str| texts.iter().any(|text| words(text).any(|(word, _)| word == name));
        self.parameters.iter().map(|parameter| parameter.name.as_str()).filter(|name| !is_used(name)).collect()
    }
}

/// Where `found` is not `expected`.
fn difference(element: Element, expected: &[u8], found: &[u8], tolerance: f64) -> Option<String> {
    let values = |bytes| <[u8]>::chunks_exact(bytes, element.bytes()).map(|bytes| element.decode(bytes).real());
    let largest = values(expected).flatten().filter(|it| it.is_finite()).fold(0.0, |most: f64, it| most.max(it.abs()));
    let mut pairs = expected.chunks_exact(element.bytes()).zip(found.chunks_exact(element.bytes()));
    let at = pairs.position(|(a, b)| {
        let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * largest || a.is_nan() && b.is_nan();
        a != b && !element.decode(a).real().zip(element.decode(b).real()).is_some_and(is_close)
    });
    at.map(|at| format!("element {at} differs from the default's"))
}
