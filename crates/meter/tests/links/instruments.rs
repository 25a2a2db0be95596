//! An emulated SCPI meter behind a raw socket, a VXI-11 server, and a stand-in for a USBTMC device.

use crate::{connect, refusal, watts};
use picojoule_meter::{Emulator, MeterError, Wiring, identify, model};
use picojoule_types::MeasuringPoint;
use rand::SeedableRng;
use serialport::{SerialPort, TTYPort};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const WALL_W: f64 = 400.0;

struct Instrument {
    emulator: Box<dyn Emulator>,
    now_s: f64,
    /// The VXI-11 procedures that were called, and were not reads or writes.
    calls: Vec<u32>,
}

type Shared = Arc<Mutex<Instrument>>;

impl Instrument {
    fn power_up(kind: &str) -> Shared {
        let random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let wiring =
            Wiring { point: MeasuringPoint::Wall, slot_share: 0.1, gain: 1.0, noise_w: 1.0, clock_error: 0.0, random };
        let model = model(kind).unwrap();
        let emulator = model.emulator(wiring, &model.wired_to_the_card(""));
        Arc::new(Mutex::new(Self { emulator, now_s: 0.0, calls: Vec::new() }))
    }

    fn answer(&mut self, message: &[u8]) -> Vec<u8> {
        self.emulator.receive(message, 9600);
        let mut answer = Vec::new();
        for _ in 0..200 {
            self.now_s += 0.001;
            self.emulator.transmit(self.now_s, 250.0, 9600, &mut answer);
        }
        answer
    }
}

/// Reads the meter, and checks that it is put back as it was.
fn assert_works(kind: &str, port: &str, instrument: &Shared) {
    let found = identify(port).unwrap();
    assert_eq!((found[0].kind.as_str(), found[0].baud), (kind, None));
    assert!(instrument.lock().unwrap().emulator.is_at_rest());
    let mut meter = connect(&format!("{kind}:{port}")).unwrap();
    assert_eq!(meter.identity(), found[0].identity);
    assert!(watts(&mut meter, 3).iter().all(|watts| (watts - WALL_W).abs() < 1.0));
    assert!(!instrument.lock().unwrap().emulator.is_at_rest());
    drop(meter);
    let is_at_rest = || {
        thread::sleep(Duration::from_millis(10));
        instrument.lock().unwrap().emulator.is_at_rest()
    };
    assert!((0..500).any(|_| is_at_rest()));
}

/// Returns the port on which `serve` takes each connection in turn.
fn listen(serve: impl Fn(TcpStream) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(serve));
    port
}

fn serve_lines(instrument: &Shared, input: impl Read, mut output: impl Write) {
    for line in BufReader::new(input).split(b'\n').map_while(Result::ok) {
        let answer = instrument.lock().unwrap().answer(&[&line[..], b"\n"].concat());
        let _may_have_gone = output.write_all(&answer);
    }
}

#[test]
fn a_meter_is_read_over_a_raw_socket() {
    let instrument = Instrument::power_up("hmc8015");
    let served = instrument.clone();
    let port = listen(move |stream| serve_lines(&served, &stream, &stream));
    assert_works("hmc8015", &format!("tcp:127.0.0.1:{port}"), &instrument);
}

#[test]
fn a_meter_is_read_over_usbtmc_by_one_program_at_a_time() {
    let instrument = Instrument::power_up("wt310");
    let served = instrument.clone();
    let (mut device, host) = TTYPort::pair().unwrap();
    device.set_timeout(Duration::from_secs(60)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("usbtmc0");
    std::os::unix::fs::symlink(host.name().unwrap(), &path).unwrap();
    // The port that `pair` opened holds a lock of its own.
    let _held_open = std::fs::File::open(&path).unwrap();
    drop(host);
    thread::spawn(move || serve_lines(&served, device.try_clone_native().unwrap(), device));
    let port = path.display().to_string();
    assert_works("wt310", &port, &instrument);

    let _first = connect(&format!("wt310:{port}")).unwrap();
    assert!(matches!(connect(&format!("wt310:{port}")), Err(MeterError::Busy)));
}

#[test]
fn a_plain_file_with_a_usbtmc_name_is_not_written_to() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("usbtmc0");
    std::fs::write(&path, "notes").unwrap();
    assert!(refusal(&format!("wt310:{}", path.display())).ends_with("not a USBTMC device"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "notes");
}

fn encode(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

/// Answers each call to `program` with `results`, which gets the procedure, its arguments as words, and as bytes.
fn serve_calls(mut stream: TcpStream, program: [u32; 2], mut results: impl FnMut(u32, &[u32], &[u8]) -> Vec<u8>) {
    stream.set_nodelay(true).unwrap();
    let mut mark = [0; 4];
    while stream.read_exact(&mut mark).is_ok() {
        let mut record = vec![0; (u32::from_be_bytes(mark) - 0x8000_0000) as usize];
        stream.read_exact(&mut record).unwrap();
        let words: Vec<u32> = record.chunks(4).map(|word| u32::from_be_bytes(word.try_into().unwrap())).collect();
        assert_eq!(words[1..5], [0, 2, program[0], program[1]]);
        let results = results(words[5], &words[10..], &record[40..]);
        // In two fragments: the header, and the results.
        let header = encode(&[24, words[0], 1, 0, 0, 0, 0, 0x8000_0000 | results.len() as u32]);
        stream.write_all(&[header, results].concat()).unwrap();
    }
}

fn serve_core(stream: TcpStream, instrument: &Shared) {
    let mut unread = Vec::new();
    serve_calls(stream, [395_183, 1], |procedure, words, bytes| {
        let mut instrument = instrument.lock().unwrap();
        match (procedure, words) {
            (11, &[7, _, _, 8, length, ..]) => {
                unread = instrument.answer(&bytes[20..][..length as usize]);
                encode(&[0, length])
            }
            (12, [7, _, _, _, _, _]) if unread.is_empty() => encode(&[15, 0, 0]),
            (12, [7, _, _, _, _, _]) => {
                let part: Vec<u8> = unread.drain(..unread.len().min(30)).collect();
                let reason = if unread.is_empty() { 4 } else { 0 };
                let padding = vec![0; part.len().next_multiple_of(4) - part.len()];
                [encode(&[0, reason, part.len() as u32]), part, padding].concat()
            }
            (10, [_, 0, _, 5, _, _]) if bytes[16..].starts_with(b"inst0") => {
                instrument.calls.push(procedure);
                encode(&[0, 7, 0, 1024])
            }
            (17, [7, _, _, _]) | (23, [7]) => {
                instrument.calls.push(procedure);
                encode(&[0])
            }
            _ => panic!("procedure {procedure} with {words:?}"),
        }
    });
}

/// Returns the address of a port mapper that sends callers to `core_port`.
fn port_mapper(core_port: u16) -> String {
    let port = listen(move |stream| {
        serve_calls(stream, [100_000, 2], |procedure, words, _| {
            assert_eq!((procedure, words), (3, &[395_183, 1, 6, 0][..]));
            encode(&[core_port.into()])
        });
    });
    format!("vxi11:127.0.0.1:{port}")
}

#[test]
fn a_wt333e_is_read_over_vxi11_and_its_panel_and_link_are_freed() {
    let instrument = Instrument::power_up("wt330");
    let served = instrument.clone();
    let port = port_mapper(listen(move |stream| serve_core(stream, &served)));
    assert_works("wt330", &port, &instrument);
    assert_eq!(instrument.lock().unwrap().calls, [10, 17, 23, 10, 17, 23]);
}

#[test]
fn a_host_that_is_no_instrument_is_explained() {
    let web_server = listen(|mut stream| {
        let _request = stream.read(&mut [0; 256]);
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    });
    let busy = listen(|stream| serve_calls(stream, [395_183, 1], |_, _, _| encode(&[9, 0, 0, 0])));
    for (port, end) in [
        (
            format!("tcp:127.0.0.1:{}", listen(|mut stream| drop(stream.read(&mut [0])))),
            "the meter closed the connection",
        ),
        (format!("vxi11:127.0.0.1:{web_server}"), "its reply is not VXI-11"),
        (port_mapper(0), "the host offers no VXI-11 instrument"),
        (port_mapper(busy), "another program is using the meter"),
    ] {
        let message = refusal(&format!("wt310:{port}"));
        assert!(message.ends_with(end), "{message}");
    }
}
