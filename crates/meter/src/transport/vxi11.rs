//! VXI-11, the remote procedure calls over TCP that a WT300 speaks on its LAN port.
//!
//! Every argument and result is a big-endian word, or a count of bytes and those bytes, padded to whole words.

use super::Opened;
use super::messages::{Device, link_to};
use super::tcp::{self, NETWORK_WAIT};
use crate::{ConfigError, MeterError};
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

/// A program's number and version.
type Program = [u32; 2];

const PORT_MAPPER: Program = [100_000, 2];
const PORT_MAPPER_PORT: u16 = 111;
const GET_PORT: u32 = 3;
const OVER_TCP: u32 = 6;

const CORE: Program = [0x0006_07AF, 1];
const CREATE_LINK: u32 = 10;
const DEVICE_WRITE: u32 = 11;
const DEVICE_READ: u32 = 12;
const DEVICE_LOCAL: u32 = 17;
const DESTROY_LINK: u32 = 23;
const INSTRUMENT_NAME: &[u8] = b"inst0";
const WRITE_ENDS_MESSAGE: u32 = 8;
const READ_ENDED_MESSAGE: u32 = 4;
const OUT_OF_LINKS: u32 = 9;
const LOCKED_BY_ANOTHER: u32 = 11;
const TIMED_OUT: u32 = 15;
/// A little less than a question is waited for, so that an unanswered one is over before the next is put.
const READ_WAIT_MS: u32 = 650;
const WRITE_WAIT_MS: u32 = 2000;

const RPC_VERSION: u32 = 2;
const CALL: u32 = 0;
const REPLY: u32 = 1;
const LAST_FRAGMENT: u32 = 1 << 31;
const LONGEST_ANSWER_BYTES: usize = 4096;
const LONGEST_RECORD_BYTES: usize = 2 * LONGEST_ANSWER_BYTES;

/// The host, and the port of its port mapper.
pub fn address(text: &str) -> Result<(&str, u16), ConfigError> {
    tcp::address(text, Some(PORT_MAPPER_PORT))
}

pub fn open(text: &str) -> Opened {
    let mut mapper = Client::new(tcp::connect(address(text)?)?, PORT_MAPPER)?;
    let mut core_address = mapper.stream.peer_addr()?;
    match u16::try_from(mapper.call(GET_PORT, &[CORE[0], CORE[1], OVER_TCP, 0], None)?.word()?) {
        Ok(port @ 1..) => core_address.set_port(port),
        _ => return Err(MeterError::Unreachable("the host offers no VXI-11 instrument".into())),
    }
    drop(mapper);
    let mut core = Client::new(tcp::connect(core_address)?, CORE)?;
    // The client's number, no lock, and no wait for one.
    let mut results = core.call(CREATE_LINK, &[0, 0, 0], Some(INSTRUMENT_NAME))?;
    check(results.word()?)?;
    let link = results.word()?;
    link_to(Instrument { core, link })
}

fn check(error_code: u32) -> io::Result<()> {
    match error_code {
        0 => Ok(()),
        OUT_OF_LINKS | LOCKED_BY_ANOTHER => Err(unreachable("another program is using the meter")),
        code => Err(unreachable(&format!("the meter gives VXI-11 error {code}"))),
    }
}

fn unreachable(cause: &str) -> io::Error {
    io::Error::other(MeterError::Unreachable(cause.into()))
}

fn not_vxi11() -> io::Error {
    unreachable("its reply is not VXI-11")
}

struct Instrument {
    core: Client,
    link: u32,
}

impl Device for Instrument {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let arguments = [self.link, WRITE_WAIT_MS, 0, WRITE_ENDS_MESSAGE];
        let mut results = self.core.call(DEVICE_WRITE, &arguments, Some(message))?;
        check(results.word()?)?;
        if (results.word()? as usize) < message.len() {
            return Err(unreachable("the meter took only part of a command"));
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut answer = Vec::new();
        while answer.len() < LONGEST_ANSWER_BYTES {
            // No wait for a lock, no flags, and no character that ends the answer.
            let arguments = [self.link, LONGEST_ANSWER_BYTES as u32, READ_WAIT_MS, 0, 0, 0];
            let mut results = self.core.call(DEVICE_READ, &arguments, None)?;
            match results.word()? {
                TIMED_OUT => return Ok(None),
                code => check(code)?,
            }
            let has_ended = results.word()? & READ_ENDED_MESSAGE != 0;
            let part = results.bytes()?;
            answer.extend(&part);
            if has_ended || part.is_empty() {
                break;
            }
        }
        Ok(Some(answer))
    }
}

impl Drop for Instrument {
    /// Frees the front panel, and the link, of which a meter may have only one.
    fn drop(&mut self) {
        let freed = self.core.call(DEVICE_LOCAL, &[self.link, 0, 0, WRITE_WAIT_MS], None);
        if let Err(error) = freed.and_then(|_| self.core.call(DESTROY_LINK, &[self.link], None)) {
            tracing::debug!(%error, "cannot close a VXI-11 link");
        }
    }
}

/// A connection to one program on the instrument.
struct Client {
    stream: TcpStream,
    program: Program,
    calls: u32,
}

impl Client {
    fn new(stream: TcpStream, program: Program) -> io::Result<Self> {
        stream.set_read_timeout(Some(NETWORK_WAIT))?;
        Ok(Self { stream, program, calls: 0 })
    }

    /// In every call that is used here, bytes are the last argument.
    fn call(&mut self, procedure: u32, words: &[u32], bytes: Option<&[u8]>) -> io::Result<Results> {
        self.calls = self.calls.wrapping_add(1);
        let [program, version] = self.program;
        // The last four words are empty credentials.
        let header = [self.calls, CALL, RPC_VERSION, program, version, procedure, 0, 0, 0, 0];
        let mut record: Vec<u8> = header.iter().chain(words).flat_map(|word| word.to_be_bytes()).collect();
        if let Some(bytes) = bytes {
            record.extend((bytes.len() as u32).to_be_bytes());
            record.extend(bytes);
            record.resize(record.len().next_multiple_of(4), 0);
        }
        let mark = (LAST_FRAGMENT | record.len() as u32).to_be_bytes();
        self.stream.write_all(&[&mark[..], &record].concat())?;

        let mut results = Results(self.read_record()?);
        let is_accepted = [results.word()?, results.word()?, results.word()?] == [self.calls, REPLY, 0];
        // The server's own credentials: their kind, and their bytes.
        results.word()?;
        results.bytes()?;
        if is_accepted && results.word()? == 0 { Ok(results) } else { Err(not_vxi11()) }
    }

    fn read_record(&mut self) -> io::Result<Vec<u8>> {
        let mut record = Vec::new();
        loop {
            let mut mark = [0; 4];
            self.fill(&mut mark)?;
            let mark = u32::from_be_bytes(mark);
            let start = record.len();
            let end = start + (mark & !LAST_FRAGMENT) as usize;
            if end > LONGEST_RECORD_BYTES || mark == 0 {
                return Err(not_vxi11());
            }
            record.resize(end, 0);
            self.fill(&mut record[start..])?;
            if mark & LAST_FRAGMENT != 0 {
                return Ok(record);
            }
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.stream.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => unreachable("it does not answer as VXI-11"),
            ErrorKind::UnexpectedEof => unreachable("the meter closed the connection"),
            _ => error,
        })
    }
}

/// What is still unread of a reply.
struct Results(Vec<u8>);

impl Results {
    fn word(&mut self) -> io::Result<u32> {
        let word = *self.0.first_chunk().ok_or_else(not_vxi11)?;
        self.0.drain(..4);
        Ok(u32::from_be_bytes(word))
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let count = self.word()? as usize;
        let bytes = self.0.get(..count).ok_or_else(not_vxi11)?.to_vec();
        self.0.drain(..count.next_multiple_of(4).min(self.0.len()));
        Ok(bytes)
    }
}
