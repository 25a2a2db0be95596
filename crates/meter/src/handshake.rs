//! Finds out what is on a port without harming it. One meter's harmless byte rewrites another's calibration.

use crate::link::{STREAM_BYTES, gather};
use crate::{Link, MeterError};
use std::io;

/// The one command that is harmless on every meter that shares these USB ids.
pub const ASK_NAME: u8 = 0x00;
/// Harmless once [`ASK_NAME`] has gone unanswered.
pub const ASK_POWERSENSOR_VERSION: u8 = b'V';
const REPLY_WAIT_S: f64 = 0.3;
/// A PowerSensor3 that was left in the middle of sending its configuration answers this many bytes first.
pub const MOST_STALE_REPLIES: usize = 9;
const QUOTED_BYTES: usize = 24;

/// Sends a request, and returns whatever comes before the line falls quiet.
pub fn exchange(link: &mut dyn Link, request: &[u8]) -> io::Result<Vec<u8>> {
    link.write(request)?;
    gather(link, STREAM_BYTES, REPLY_WAIT_S)
}

/// Sends a one-byte command and returns its reply, which must have `length` bytes.
pub fn ask(link: &mut dyn Link, command: u8, length: usize) -> Result<Vec<u8>, MeterError> {
    link.write(&[command])?;
    let reply = gather(link, length, REPLY_WAIT_S)?;
    if reply.len() != length {
        return Err(unexpected(&reply));
    }
    Ok(reply)
}

/// Sends a one-byte command and returns its reply, which must begin with `start`.
pub fn ask_for(link: &mut dyn Link, command: u8, start: &[u8]) -> Result<Vec<u8>, MeterError> {
    let reply = exchange(link, &[command])?;
    if !reply.starts_with(start) {
        return Err(unexpected(&reply));
    }
    Ok(reply)
}

/// Fails if the port is one of the meters that answer [`ASK_NAME`], and otherwise leaves it quiet.
pub fn rule_out_named_meters(link: &mut dyn Link) -> Result<(), MeterError> {
    for _ in 0..MOST_STALE_REPLIES {
        let reply = exchange(link, &[ASK_NAME])?;
        if reply.is_empty() {
            return Ok(());
        }
        if reply.len() == STREAM_BYTES || holds(&reply, b"ElmorLabs") || holds(&reply, b"BENCHLAB") {
            return Err(wrong_device(&reply));
        }
    }
    Err(MeterError::WrongDevice("it answers every byte".into()))
}

/// Text and Modbus hold bytes that rewrite a BENCHLAB, a PMD or a PowerSensor3: a line feed, `W`, `04`. So before
/// any is sent, those four are asked in their own harmless words, and must all stay silent.
pub fn rule_out_binary_meters(link: &mut dyn Link) -> Result<(), MeterError> {
    if link.carries_messages() {
        return Ok(());
    }
    rule_out_named_meters(link)?;
    let reply = exchange(link, &[ASK_POWERSENSOR_VERSION])?;
    if powersensor_version(&reply).is_some() {
        return Err(wrong_device(&reply));
    }
    Ok(())
}

/// The version in a PowerSensor3's reply, such as `F411-1.6.1`. Firmware up to 1.4.1 puts words before it.
pub fn powersensor_version(reply: &[u8]) -> Option<String> {
    let version = reply.strip_prefix(b"Firmware version: ").unwrap_or(reply).trim_ascii();
    if version.starts_with(b"F4") { Some(version.escape_ascii().to_string()) } else { None }
}

/// The error that quotes the start of a reply.
pub fn wrong_device(reply: &[u8]) -> MeterError {
    MeterError::WrongDevice(quote(reply))
}

/// The start of a reply, fit to print.
pub fn quote(reply: &[u8]) -> String {
    format!("\"{}\"", reply[..reply.len().min(QUOTED_BYTES)].escape_ascii())
}

/// The error for a reply that is missing, or not the one that was due.
pub fn unexpected(reply: &[u8]) -> MeterError {
    if reply.is_empty() { MeterError::Silent } else { wrong_device(reply) }
}

fn holds(reply: &[u8], name: &[u8]) -> bool {
    reply.windows(name.len()).any(|part| part == name)
}
