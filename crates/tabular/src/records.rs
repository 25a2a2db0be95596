//! A stream of text as records of cells, with any line ending.

use crate::{Delimiter, Source, TableError};
use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

/// The widest real rows, of some 200 columns, take 6 KiB.
const LONGEST_RECORD_BYTES: usize = 1 << 20;
const CHUNK_BYTES: u64 = 1 << 21;

/// A line, or several where a quoted cell holds a line break.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// Where it begins, from 1.
    pub line: u64,
    /// As it is written, without its ending.
    pub text: &'a str,
    /// Only a file's last record can lack its ending.
    pub is_ended: bool,
    cells: &'a [Range<usize>],
}

impl<'a> Record<'a> {
    /// The number of its cells.
    #[inline]
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// A cell without padding and outer quotes, or nothing beyond the last. Quotes within it are still doubled.
    #[inline]
    pub fn cell(&self, column: usize) -> &'a str {
        self.cells.get(column).map_or("", |cell| &self.text[cell.clone()])
    }

    /// Each [`Self::cell`], from the left.
    pub fn cells(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.width()).map(move |column| self.cell(column))
    }

    /// A cell as the text that it stands for.
    pub fn unescaped(&self, column: usize) -> Cow<'a, str> {
        let cell = self.cell(column);
        if cell.contains(['"', '\r']) {
            return cell.replace("\"\"", "\"").replace("\r\n", "\n").into();
        }
        cell.into()
    }

    /// Each cell, [`Self::unescaped`].
    pub fn to_strings(&self) -> Vec<String> {
        (0..self.width()).map(|column| self.unescaped(column).into_owned()).collect()
    }

    /// Its cells, were they parted by another delimiter.
    pub fn split_again(&self, delimiter: Delimiter) -> Vec<String> {
        let mut cursor = Cursor::default();
        cursor.advance(self.text, delimiter);
        cursor.record(self.text).to_strings()
    }
}

/// A place in a text, and the record that ends there.
#[derive(Clone, Default)]
pub struct Cursor {
    record: Range<usize>,
    cells: Vec<Range<usize>>,
    line: u64,
    next: usize,
    lines_passed: u64,
}

impl Cursor {
    /// Moves to the next record. `false` at the end of `text`.
    #[inline]
    pub fn advance(&mut self, text: &str, delimiter: Delimiter) -> bool {
        let rest = &text[self.next..];
        if rest.is_empty() {
            return false;
        }
        let length = delimiter.split(rest, &mut self.cells);
        let (record, after) = rest.as_bytes().split_at(length);
        let ending = if after.starts_with(b"\r\n") { 2 } else { after.len().min(1) };
        self.record = self.next..self.next + length;
        self.next += length + ending;
        self.line = self.lines_passed + 1;
        self.lines_passed += 1 + record.iter().map(|&byte| u32::from(byte == b'\n')).sum::<u32>() as u64;
        true
    }

    #[inline]
    pub fn record<'a>(&'a self, text: &'a str) -> Record<'a> {
        let is_ended = self.next > self.record.end;
        Record { line: self.line, text: &text[self.record.clone()], is_ended, cells: &self.cells }
    }
}

/// Reads a stream record by record, in constant memory. For tables with a layout of their own; [`crate::Reader`] finds
/// that of any other.
pub struct Records<'a> {
    /// It may be changed between records.
    pub delimiter: Delimiter,
    source: Source<'a>,
    decoder: encoding_rs::Decoder,
    bytes: Vec<u8>,
    text: String,
    is_exhausted: bool,
    cursor: Cursor,
}

impl<'a> Records<'a> {
    /// Refuses what is no text. It is decoded as by [`crate::decode`].
    pub fn new(source: Source<'a>, delimiter: Delimiter) -> Result<Self, TableError> {
        if source.is_workbook() {
            return Err(TableError::Workbook);
        }
        if !crate::is_text(source.start()) {
            return Err(TableError::NotText);
        }
        let mut records = Self {
            delimiter,
            source,
            decoder: encoding_rs::UTF_8.new_decoder(),
            bytes: Vec::new(),
            text: String::new(),
            is_exhausted: false,
            cursor: Cursor::default(),
        };
        records.fill()?;
        if records.text.trim().is_empty() {
            return Err(TableError::Empty);
        }
        Ok(records)
    }

    /// Keeps the longest record that is allowed in view.
    fn fill(&mut self) -> Result<(), TableError> {
        while !self.is_exhausted && self.text.len() - self.cursor.next <= 2 * LONGEST_RECORD_BYTES {
            self.text.drain(..self.cursor.next);
            self.cursor = Cursor { lines_passed: self.cursor.lines_passed, ..Cursor::default() };
            self.bytes.clear();
            let count = self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.bytes)?;
            self.is_exhausted = (count as u64) < CHUNK_BYTES;
            self.text.reserve(self.decoder.max_utf8_buffer_length(count).unwrap_or_default());
            let _ = self.decoder.decode_to_string(&self.bytes, &mut self.text, self.is_exhausted);
            // Fixed-width exports pad with NULs, and so does a file system after a crash.
            if self.bytes.contains(&0) {
                self.text.retain(|letter| letter != '\0');
            }
        }
        Ok(())
    }

    /// Moves to the next record, which may be empty. `false` after the last.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, TableError> {
        self.fill()?;
        let has_record = self.cursor.advance(&self.text, self.delimiter);
        if self.cursor.record.len() > LONGEST_RECORD_BYTES {
            return Err(TableError::LongLine { line: self.cursor.line });
        }
        Ok(has_record)
    }

    /// The record that [`Self::advance`] last moved to.
    #[inline]
    pub fn record(&self) -> Record<'_> {
        self.cursor.record(&self.text)
    }

    /// Shows up to `most` of the coming records to `look`, and stays in place.
    pub(crate) fn preview(&self, delimiter: Delimiter, most: usize, mut look: impl FnMut(Record)) {
        let mut cursor = self.cursor.clone();
        for _ in 0..most {
            if !cursor.advance(&self.text, delimiter) {
                return;
            }
            let record = cursor.record(&self.text);
            if record.is_ended || self.is_exhausted {
                look(record);
            }
        }
    }
}
