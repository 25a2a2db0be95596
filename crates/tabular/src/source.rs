//! A file's bytes as a stream, unpacked if it is gzipped.

use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

const START_BYTES: u64 = 4096;
const GZIP: &[u8] = &[0x1F, 0x8B];
/// xlsx and ods are zip archives, and xls is a compound file.
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", &[0xD0, 0xCF, 0x11, 0xE0]];
/// Of the characters. Random bytes have ten times as many.
const MOST_CONTROLS: f64 = 0.01;

/// A stream whose first bytes can be looked at, so that a pipe is read only once.
pub struct Source<'a> {
    start: Vec<u8>,
    whole: Box<dyn Read + 'a>,
}

impl<'a> Source<'a> {
    /// Opens a file or a pipe.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(File::open(path)?)
    }

    /// Unpacks `bytes` if they are gzipped.
    pub fn new(bytes: impl Read + 'a) -> io::Result<Self> {
        let source = Self::peeked(bytes)?;
        if source.start.starts_with(GZIP) {
            return Self::peeked(Unpacked(MultiGzDecoder::new(source)));
        }
        Ok(source)
    }

    fn peeked(mut bytes: impl Read + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let whole = Box::new(Cursor::new(start.clone()).chain(bytes));
        Ok(Self { start, whole })
    }

    /// Its first 4 KiB, which reading gives again.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    pub(crate) fn is_workbook(&self) -> bool {
        WORKBOOKS.iter().any(|magic| self.start.starts_with(magic))
    }
}

/// Says in plain words what is wrong with a gzipped file that ends too soon.
struct Unpacked<'a>(MultiGzDecoder<Source<'a>>);

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(io::Error::new(error.kind(), "it is gzipped and cut short; `zcat` unpacks what is left of it"))
            }
            other => other,
        }
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.whole.read(buffer)
    }
}

/// Whether a file that begins with `start` has hardly any control characters, but for those that loggers leave.
pub fn is_text(start: &[u8]) -> bool {
    let text = crate::decode(start);
    let is_usual = |letter: &char| letter.is_ascii_whitespace() || matches!(letter, '\0' | '\x1A' | '\x1B');
    let controls = text.chars().filter(char::is_ascii_control).filter(|letter| !is_usual(letter));
    controls.count() as f64 <= MOST_CONTROLS * text.chars().count() as f64
}
