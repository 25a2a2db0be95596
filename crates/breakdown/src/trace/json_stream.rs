//! JSON a value at a time, so that a trace of gigabytes needs no more memory than its longest event.

use crate::TraceError;
use serde::Deserialize;
use std::io::Read;

const CHUNK_BYTES: u64 = 4 << 20;
const LONGEST_VALUE_BYTES: usize = 256 << 20;

pub struct JsonStream<R> {
    source: R,
    buffer: Vec<u8>,
    at: usize,
    /// The bytes that came before the buffer.
    passed: u64,
}

/// The value at the start of `bytes`, and its length.
pub fn first_value<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
    Ok((value, values.byte_offset()))
}

impl<R: Read> JsonStream<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), at: 0, passed: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.passed + self.at as u64
    }

    /// Returns whether there was more.
    fn refill(&mut self) -> Result<bool, TraceError> {
        self.buffer.drain(..self.at);
        self.passed += std::mem::take(&mut self.at) as u64;
        if self.buffer.len() > LONGEST_VALUE_BYTES {
            return Err(TraceError::Unreadable("one of its values is longer than 256 MiB".into()));
        }
        Ok(self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.buffer)? > 0)
    }

    /// The next byte that is no blank, separator or part of a byte-order mark.
    pub fn peek(&mut self) -> Result<u8, TraceError> {
        loop {
            match self.buffer.get(self.at).copied() {
                Some(b' ' | b'\n' | b'\r' | b'\t' | b',' | b':' | 0x80..) => self.at += 1,
                Some(byte) => return Ok(byte),
                None if self.refill()? => {}
                None => return Err(TraceError::CutShort),
            }
        }
    }

    /// Passes `byte` if it comes next, and says whether it did.
    pub fn passes(&mut self, byte: u8) -> Result<bool, TraceError> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    /// Has `parse` read the next value, as by [`first_value`]. It is asked again if the value was not whole.
    pub fn value<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> serde_json::Result<(T, usize)>,
    ) -> Result<T, TraceError> {
        self.peek()?;
        // A number that the buffer's end cuts in two would pass for a whole one.
        if self.buffer.len() - self.at < 64 {
            self.refill()?;
        }
        loop {
            match parse(&self.buffer[self.at..]) {
                Ok((value, length)) => {
                    self.at += length;
                    return Ok(value);
                }
                // The buffer's end may also have made a number malformed.
                Err(_) if self.buffer.len() - self.at < CHUNK_BYTES as usize && self.refill()? => {}
                Err(error) if !error.is_eof() => {
                    return Err(TraceError::Unreadable(format!("in the value at byte {}, {error}", self.offset())));
                }
                Err(_) if self.refill()? => {}
                Err(_) => return Err(TraceError::CutShort),
            }
        }
    }
}
