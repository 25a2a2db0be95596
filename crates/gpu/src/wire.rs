//! Messages between processes: a length, then postcard.

use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};

const LARGEST_MESSAGE_BYTES: u64 = 1 << 31;

/// Writes one message, in one piece.
pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u64).to_le_bytes()[..], &body].concat())
}

/// Waits for one whole message. Fails on one of over 2 GiB.
pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > LARGEST_MESSAGE_BYTES {
        return Err(io::Error::other("a message is too large"));
    }
    let mut body = vec![0; length as usize];
    stream.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
