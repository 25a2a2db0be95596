//! The lines of a text file in UTF-8, UTF-16 or a single-byte encoding, with any line ending.

use crate::LogError;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::Read;

/// The widest real rows, of some 200 columns, take 6 KiB.
const LONGEST_LINE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: u64 = 1 << 18;

pub struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    at: usize,
    after_return: bool,
    /// Of the line last returned, from 1.
    pub number: u64,
}

/// Without a byte-order mark, NULs give UTF-16 away.
fn wide_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let is_mostly_nul =
        |first: usize| start.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count() > start.len() / 3;
    match (is_mostly_nul(0), is_mostly_nul(1)) {
        (false, true) => Some(encoding_rs::UTF_16LE),
        (true, false) => Some(encoding_rs::UTF_16BE),
        _ => None,
    }
}

/// Whether a file that begins with `start` is text: mostly ASCII, with no control characters.
pub fn is_text(start: &[u8]) -> bool {
    let (text, ..) = wide_encoding(start).unwrap_or(encoding_rs::UTF_8).decode(start);
    let has_controls = text.chars().any(|each| each.is_ascii_control() && !each.is_ascii_whitespace());
    !has_controls && 2 * text.chars().filter(char::is_ascii).count() > text.chars().count()
}

impl<'a> Lines<'a> {
    /// `start` is the first bytes of `source`.
    pub fn new(source: impl Read + 'a, start: &[u8]) -> Self {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(wide_encoding(start))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        Self { source: Box::new(decoded), buffer: Vec::new(), at: 0, after_return: false, number: 0 }
    }

    /// After the last line: what followed it without an ending.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// The next line that is not blank. A last line with no ending may be cut off mid-number, and is left out.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>, LogError> {
        loop {
            if let Some(length) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.at..]) {
                let (line, ending) = (self.at..self.at + length, self.buffer[self.at + length]);
                self.number += u64::from(!(self.after_return && length == 0 && ending == b'\n'));
                (self.at, self.after_return) = (line.end + 1, ending == b'\r');
                if !self.buffer[line.clone()].trim_ascii().is_empty() {
                    return Ok(Some(&self.buffer[line]));
                }
                continue;
            }
            self.buffer.drain(..std::mem::take(&mut self.at));
            if self.buffer.len() > LONGEST_LINE_BYTES {
                return Err(LogError::Unreadable(format!(
                    "line {} is longer than 1 MiB, so it is no table",
                    self.number + 1
                )));
            }
            if self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.buffer)? == 0 {
                return Ok(None);
            }
        }
    }
}
