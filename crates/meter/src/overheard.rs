//! Tells a meter that talks nonsense from one that is silent.

use crate::Link;
use std::io;

const KEPT_BYTES: usize = 256;
const QUOTED_BINARY_BYTES: usize = 24;

/// A link that remembers the last bytes that were read, so that an error can quote them.
pub struct Overheard {
    link: Box<dyn Link + Send>,
    last_bytes: Vec<u8>,
}

impl Overheard {
    pub fn new(link: Box<dyn Link + Send>) -> Self {
        Self { link, last_bytes: Vec::new() }
    }

    pub fn forget(&mut self) {
        self.last_bytes.clear();
    }

    /// The end of what has come since [`Self::forget`], in quotes. Of text, that is the last line.
    pub fn last_words(&self) -> Option<String> {
        if self.last_bytes.is_empty() {
            return None;
        }
        let mut words = self.last_bytes.as_slice();
        if words.is_ascii()
            && let Some(end) = words.iter().rposition(|&byte| byte == b'\n')
        {
            words = words[..end].rsplit(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        } else {
            words = &words[words.len().saturating_sub(QUOTED_BINARY_BYTES)..];
        }
        Some(format!("\"{}\"", words.escape_ascii()))
    }
}

impl Link for Overheard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.link.write(bytes)
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        let count = self.link.read(buffer, wait_s)?;
        self.last_bytes.extend(&buffer[count.saturating_sub(KEPT_BYTES)..count]);
        self.last_bytes.drain(..self.last_bytes.len().saturating_sub(KEPT_BYTES));
        Ok(count)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.link.set_baud(baud)
    }

    fn carries_messages(&self) -> bool {
        self.link.carries_messages()
    }
}
