//! Commands and questions, one at a time, before the readings start.

use crate::Link;
use crate::link::drain;
use std::io;

const ANSWER_WAIT_S: f64 = 0.7;
const LONGEST_ANSWER_BYTES: usize = 512;

pub struct Session<'a> {
    link: &'a mut dyn Link,
    terminator: String,
    /// What came after the last question.
    heard: Vec<u8>,
}

impl<'a> Session<'a> {
    pub fn new(link: &'a mut dyn Link, terminator: &str) -> Self {
        Self { link, terminator: terminator.into(), heard: Vec::new() }
    }

    pub fn send(&mut self, command: &str) -> io::Result<()> {
        self.link.write(format!("{command}{}", self.terminator).as_bytes())
    }

    /// Empties the meter's error queue, and discards any answer that is still due.
    pub fn clear(&mut self) -> io::Result<()> {
        self.send("*CLS")?;
        drain(self.link)
    }

    /// `None` if no whole line comes back.
    pub fn ask(&mut self, question: &str) -> io::Result<Option<String>> {
        self.send(question)?;
        self.heard.clear();
        let mut bytes = [0; 256];
        while last_line(&self.heard).is_none() && self.heard.len() < LONGEST_ANSWER_BYTES {
            let count = self.link.read(&mut bytes, ANSWER_WAIT_S)?;
            if count == 0 {
                break;
            }
            self.heard.extend_from_slice(&bytes[..count]);
        }
        Ok(last_line(&self.heard).map(printable))
    }

    /// What came in place of an answer to the last question.
    pub fn unfinished(&self) -> &[u8] {
        self.heard.trim_ascii()
    }
}

fn printable(line: &[u8]) -> String {
    String::from_utf8_lossy(line.trim_ascii()).replace(char::is_control, "\u{FFFD}")
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// The last whole line. An earlier one is a late answer to something else.
pub fn last_line(bytes: &[u8]) -> Option<&[u8]> {
    if !is_line_end(bytes.last()?) {
        return None;
    }
    bytes.rsplit(is_line_end).find(|line| !line.is_empty())
}
