//! A raw TCP socket, which carries the same bytes as a serial line.

use super::{Opened, duration};
use crate::{ConfigError, Link, MeterError};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

/// For a connection, and for bytes to leave.
pub const NETWORK_WAIT: Duration = Duration::from_secs(3);
/// A socket cannot be told not to wait at all.
const SHORTEST_WAIT: Duration = Duration::from_micros(1);

/// The host and the port in `HOST:PORT`. An IPv6 address stands in brackets.
pub fn address(text: &str, usual_port: Option<u16>) -> Result<(&str, u16), ConfigError> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()),
        None => (text, usual_port),
    };
    let host = host.trim_matches(['[', ']']);
    match port {
        Some(port @ 1..) if !host.is_empty() && !host.contains(['/', ' ']) => Ok((host, port)),
        _ => Err(ConfigError::BadPort("write a network port as tcp:HOST:PORT or vxi11:HOST")),
    }
}

pub fn connect(address: impl ToSocketAddrs) -> Result<TcpStream, MeterError> {
    let unreachable = |error: io::Error| MeterError::Unreachable(error.to_string());
    let mut failure = ErrorKind::HostUnreachable.into();
    for candidate in address.to_socket_addrs().map_err(unreachable)? {
        match TcpStream::connect_timeout(&candidate, NETWORK_WAIT) {
            Ok(stream) => {
                // Otherwise a short command waits for the last one to be acknowledged.
                stream.set_nodelay(true)?;
                stream.set_write_timeout(Some(NETWORK_WAIT))?;
                return Ok(stream);
            }
            Err(error) => failure = error,
        }
    }
    Err(unreachable(failure))
}

pub fn open(text: &str) -> Opened {
    Ok(Box::new(TcpLink(connect(address(text, None)?)?)))
}

struct TcpLink(TcpStream);

impl Link for TcpLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        self.0.set_read_timeout(Some(duration(wait_s).max(SHORTEST_WAIT)))?;
        match self.0.read(buffer) {
            Ok(0) => Err(io::Error::other(MeterError::Unreachable("the meter closed the connection".into()))),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
            outcome => outcome,
        }
    }

    fn set_baud(&mut self, _baud: u32) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_a_port_unless_one_is_usual() {
        assert_eq!(address("meter.lab:5025", None), Ok(("meter.lab", 5025)));
        assert_eq!(address("[::1]:5025", None), Ok(("::1", 5025)));
        assert_eq!(address("[::1]", Some(111)), Ok(("::1", 111)));
        for bad in ["meter.lab", ":5025", "meter.lab:0", "meter.lab:70000", "//meter.lab:5025", ""] {
            assert!(address(bad, None).is_err(), "{bad}");
        }
    }
}
