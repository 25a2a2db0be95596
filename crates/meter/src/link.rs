//! The byte pipe to a meter, and ways to read from it.

use std::io;

/// The rate that a port is opened at, which the PMD-USB speaks after power-up.
pub const FIRST_BAUD: u32 = 115_200;
/// More than any greeting or leftover reply: only a stream sends this much unasked.
pub const STREAM_BYTES: usize = 1024;
const QUIET_S: f64 = 0.1;
/// More than a port's buffers hold: whatever still sends after this much is not about to stop.
const MOST_STALE_BYTES: usize = 64 * 1024;

/// A byte pipe to a meter: a serial port, or the simulator's.
pub trait Link {
    /// Returns once the bytes have left.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Returns 0 when nothing came within `wait_s`.
    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize>;

    /// Also discards what was received at the old rate.
    fn set_baud(&mut self, baud: u32) -> io::Result<()>;

    /// Whether it takes only whole SCPI messages. No meter with a binary protocol can be on such a link.
    fn carries_messages(&self) -> bool {
        false
    }
}

/// Reads until `length` bytes have come or the line has been quiet for `wait_s`.
pub fn gather(link: &mut dyn Link, length: usize, wait_s: f64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let mut filled = 0;
    while filled < length {
        let count = link.read(&mut bytes[filled..], wait_s)?;
        if count == 0 {
            break;
        }
        filled += count;
    }
    bytes.truncate(filled);
    Ok(bytes)
}

/// What arrives unasked, up to [`STREAM_BYTES`].
pub fn listen(link: &mut dyn Link) -> io::Result<Vec<u8>> {
    gather(link, STREAM_BYTES, QUIET_S)
}

/// Discards input until the line is quiet.
pub fn drain(link: &mut dyn Link) -> io::Result<()> {
    gather(link, MOST_STALE_BYTES, QUIET_S)?;
    Ok(())
}
