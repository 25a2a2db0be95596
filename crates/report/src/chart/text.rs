//! Text in a picture. SVG neither wraps nor clips it, so it is fitted here by an estimate of its width.

use super::palette::Colour;
use super::picture::Place;

/// The size of a text that sets none, in pixels.
pub const USUAL_SIZE: f64 = 13.0;

/// Which part of a text lies at its place.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Text {
    /// On its baseline.
    pub place: Place,
    pub words: String,
    /// Raised and small, after the words.
    pub exponent: Option<String>,
    pub anchor: Anchor,
    pub size: Option<f64>,
    pub colour: Option<Colour>,
    pub is_bold: bool,
    /// Clockwise about its place.
    pub turn_degrees: Option<f64>,
}

impl Text {
    pub fn new(place: Place, anchor: Anchor, words: &str) -> Self {
        Self {
            place: place.rounded(),
            words: words.into(),
            exponent: None,
            anchor,
            size: None,
            colour: None,
            is_bold: false,
            turn_degrees: None,
        }
    }

    pub fn sized(self, size: f64) -> Self {
        Self { size: Some(size), ..self }
    }

    pub fn coloured(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    pub fn bold(self) -> Self {
        Self { is_bold: true, ..self }
    }

    pub fn turned(self, degrees: f64) -> Self {
        Self { turn_degrees: Some(degrees), ..self }
    }
}

/// As a share of the font's size, and a little more than Helvetica needs.
fn character_width(character: char) -> f64 {
    match character {
        ' ' | '.' | ',' | ':' | ';' | '\'' | '/' | 'i' | 'j' | 'l' | 'f' | 't' | 'I' => 0.3,
        'm' | 'w' | 'M' | 'W' | '%' | '@' => 0.95,
        'A'..='Z' | '&' => 0.73,
        _ if character.is_ascii() => 0.58,
        _ => 1.0,
    }
}

pub fn text_width(words: &str, size: f64) -> f64 {
    size * words.chars().map(character_width).sum::<f64>()
}

/// The longest start of `words` that fits.
fn fitting_start(words: &str, size: f64, most_width: f64) -> &str {
    let mut width = 0.0;
    for (index, character) in words.char_indices() {
        width += size * character_width(character);
        // One character always fits, so that wrapping comes to an end.
        if width > most_width && index > 0 {
            return &words[..index];
        }
    }
    words
}

/// Ends in an ellipsis if it had to be cut.
pub fn shorten(words: &str, size: f64, most_width: f64) -> String {
    if text_width(words, size) <= most_width {
        return words.into();
    }
    format!("{}…", fitting_start(words, size, most_width - size))
}

/// Breaks at spaces, and within a word only if that is longer than a line.
pub fn wrap(words: &str, size: f64, most_width: f64) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = words.trim();
    while !rest.is_empty() {
        let mut line = fitting_start(rest, size, most_width);
        if line.len() < rest.len()
            && let Some((whole_words, _)) = line.rsplit_once(' ')
        {
            line = whole_words;
        }
        lines.push(line);
        rest = rest[line.len()..].trim_start();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_only_if_it_does_not_fit() {
        assert_eq!(shorten("aaaaa", 10.0, 30.0), "aaaaa");
        assert_eq!(shorten("aaaaaa", 10.0, 30.0), "aaa…");
        assert_eq!(shorten("核核核核", 10.0, 30.0), "核核…");
    }

    #[test]
    fn lines_break_at_spaces_where_they_can() {
        assert_eq!(wrap("aa bb cc", 10.0, 32.0), ["aa bb", "cc"]);
        assert_eq!(wrap("aaaaaaa b", 10.0, 30.0), ["aaaaa", "aa b"]);
        assert_eq!(wrap("ab", 10.0, 0.0), ["a", "b"]);
        assert!(wrap("  ", 10.0, 30.0).is_empty());
    }
}
