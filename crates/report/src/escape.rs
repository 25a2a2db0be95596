//! Keeps users' text as text. `askama.toml` applies it to every value in every template.

use std::fmt::{self, Write};

/// Escapes for HTML and SVG alike, in elements and in quoted attributes.
#[derive(Clone, Copy)]
pub struct Markup;

impl askama::filters::Escaper for Markup {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        for character in text.chars() {
            match character {
                '&' => out.write_str("&amp;")?,
                '<' => out.write_str("&lt;")?,
                '>' => out.write_str("&gt;")?,
                '"' => out.write_str("&quot;")?,
                '\'' => out.write_str("&#39;")?,
                // Listings keep their layout.
                '\n' | '\t' => out.write_char(character)?,
                // XML has no spelling for these.
                '\u{fffe}' | '\u{ffff}' => out.write_char(' ')?,
                _ if character.is_control() => out.write_char(' ')?,
                _ => out.write_char(character)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use askama::filters::Escaper;

    fn escaped(text: &str) -> String {
        let mut out = String::new();
        Markup.write_escaped_str(&mut out, text).unwrap();
        out
    }

    #[test]
    fn markup_becomes_entities() {
        assert_eq!(escaped("<a b='c' d=\"&amp;\">µ"), "&lt;a b=&#39;c&#39; d=&quot;&amp;amp;&quot;&gt;µ");
    }

    #[test]
    fn control_characters_become_spaces_but_lines_and_tabs_stay() {
        assert_eq!(escaped("a\0b\u{1b}c\u{7f}d\u{85}e\u{ffff}f\n\tg"), "a b c d e f\n\tg");
    }
}
