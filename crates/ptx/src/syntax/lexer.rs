//! Text to tokens, without blanks and comments.

use super::Position;

/// What sort of token it is. `Text` is a string in quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An identifier or opcode, with any `.modifiers`.
    Word,
    /// One `.name`.
    Directive,
    Number,
    Text,
    Symbol,
    End,
}

/// A slice of the source.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub position: Position,
}

/// Cheap to clone, which is how the parser looks ahead.
#[derive(Clone)]
pub struct Lexer<'a> {
    source: &'a str,
    at: usize,
    line: u32,
    line_start: usize,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

fn is_operator_pair(first: u8, second: u8) -> bool {
    matches!(&[first, second], b"<=" | b">=" | b"==" | b"!=" | b"<<" | b">>" | b"&&" | b"||")
}

impl<'a> Lexer<'a> {
    /// Ignores a byte-order mark, and the padding that an embedded module ends with.
    pub fn new(source: &'a str) -> Self {
        Self {
            source: source.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\n', '\r', '\x1A']),
            at: 0,
            line: 1,
            line_start: 0,
        }
    }

    fn byte(&self, ahead: usize) -> Option<u8> {
        self.source.as_bytes().get(self.at + ahead).copied()
    }

    fn step(&mut self) {
        if self.byte(0) == Some(b'\n') || (self.byte(0) == Some(b'\r') && self.byte(1) != Some(b'\n')) {
            self.line = self.line.saturating_add(1);
            self.line_start = self.at + 1;
        }
        self.at = (self.at + 1).min(self.source.len());
    }

    /// `wanted` must refuse line ends.
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.source.as_bytes()[self.at..].iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.take_while(|byte| matches!(byte, b' ' | b'\t' | 0x0B | 0x0C));
            match (self.byte(0), self.byte(1)) {
                (Some(b'\n' | b'\r'), _) => self.step(),
                (Some(b'/'), Some(b'/')) => self.take_while(|byte| !matches!(byte, b'\n' | b'\r')),
                (Some(b'/'), Some(b'*')) => {
                    let rest = &self.source[self.at + 2..];
                    let length = rest.find("*/").map_or(rest.len(), |end| end + 2) + 2;
                    for _ in 0..length {
                        self.step();
                    }
                }
                _ => return,
            }
        }
    }

    fn word(&mut self) {
        loop {
            self.take_while(|byte| is_name_byte(byte) || byte == b'.');
            // `::` joins modifiers such as `shared::cta`; a lone colon ends a label.
            if (self.byte(0), self.byte(1)) != (Some(b':'), Some(b':')) {
                return;
            }
            self.at += 2;
        }
    }

    fn number(&mut self, start: usize) {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let so_far = &self.source[start..self.at];
        let is_mantissa = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if so_far.strip_suffix(['e', 'E']).is_some_and(is_mantissa) && matches!(self.byte(0), Some(b'+' | b'-')) {
            self.step();
            self.take_while(|byte| byte.is_ascii_digit());
        }
    }

    /// Takes a decimal and the comma after it, if they are next on this line. Tables of them fill most of some modules.
    #[inline]
    pub fn listed_integer(&mut self) -> Option<u64> {
        let rest = &self.source.as_bytes()[self.at..];
        let start = usize::from(rest.first() == Some(&b' '));
        let mut end = start;
        let mut value = 0_u64;
        while let Some(digit @ b'0'..=b'9') = rest.get(end) {
            value = value.checked_mul(10)?.checked_add((digit - b'0').into())?;
            end += 1;
        }
        let is_octal = end > start + 1 && rest[start] == b'0';
        if end == start || is_octal || rest.get(end) != Some(&b',') {
            return None;
        }
        self.at += end + 1;
        Some(value)
    }

    /// Gives [`Kind::End`] for ever once the text is used up.
    pub fn next_token(&mut self) -> Token<'a> {
        self.skip_blanks_and_comments();
        let start = self.at;
        let position = Position { line: self.line, column: u32::try_from(start - self.line_start + 1).unwrap_or(0) };
        let Some(first) = self.byte(0) else { return Token { kind: Kind::End, text: "", position } };
        self.step();
        let kind = match first {
            b'0'..=b'9' => {
                self.number(start);
                Kind::Number
            }
            b'.' if self.byte(0).is_some_and(|byte| byte.is_ascii_digit()) => {
                self.number(start);
                Kind::Number
            }
            b'.' if self.byte(0).is_some_and(is_name_byte) => {
                self.take_while(|byte| is_name_byte(byte) || byte == b':');
                Kind::Directive
            }
            b'"' => {
                while let Some(byte) = self.byte(0).filter(|byte| !matches!(byte, b'"' | b'\n')) {
                    self.at += 1 + usize::from(byte == b'\\' && matches!(self.byte(1), Some(b'"' | b'\\')));
                }
                self.at += usize::from(self.byte(0) == Some(b'"'));
                Kind::Text
            }
            _ if first == b'%' || is_name_byte(first) => {
                self.word();
                Kind::Word
            }
            _ if self.byte(0).is_some_and(|second| is_operator_pair(first, second)) => {
                self.step();
                Kind::Symbol
            }
            _ => {
                // Keeps a stray character whole, so that slices stay on UTF-8 boundaries.
                self.take_while(|byte| byte & 0xC0 == 0x80);
                Kind::Symbol
            }
        };
        Token { kind, text: &self.source[start..self.at], position }
    }
}
