//! A USB test and measurement instrument, through Linux's `usbtmc` driver. Each write and read is one message.

use super::Opened;
use super::messages::{Device, link_to};
use crate::MeterError;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

const LONGEST_ANSWER_BYTES: usize = 4096;

pub fn open(path: &Path) -> Opened {
    let file = File::options().read(true).write(true).open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => MeterError::MissingPort,
        ErrorKind::PermissionDenied => MeterError::NoPermission,
        _ => error.into(),
    })?;
    // A shell's `>` leaves a plain file at this name when the meter is not plugged in.
    if !file.metadata()?.file_type().is_char_device() {
        return Err(MeterError::NotSerial("it is a plain file, not a USBTMC device".into()));
    }
    // The driver lets several programs in at once, and they would get each other's answers.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(MeterError::Busy);
    }
    link_to(Usbtmc(file))
}

struct Usbtmc(File);

impl Device for Usbtmc {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.0.write_all(message)
    }

    /// The driver gives up after 5 s.
    fn receive(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut answer = [0; LONGEST_ANSWER_BYTES];
        match self.0.read(&mut answer) {
            Ok(count) => Ok(Some(answer[..count].to_vec())),
            Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Interrupted) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
