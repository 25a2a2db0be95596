//! One emulated meter at a constant load, on a virtual line that can be damaged. For tests and fuzzing.

use crate::parameters::Meter;
use crate::{TICK_S, emulator};
use picojoule_meter::{Driver, Emulator, FIRST_BAUD, Link, MeterError, Reading, connect, interval_s};
use picojoule_types::{Clock, MeterConfig};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{collections::VecDeque, io};

const TRUE_METER: Meter = Meter { gain: 1.0, noise_w: 1.0, clock_error: 0.0, slot_share: 0.12 };
/// A reading that is further than this from the usual one is wrong.
const TOLERANCE_W: f64 = 15.0;
/// A driver has this long to recover.
const WATCHED_FRAMES: f64 = 40.0;

/// What befalls the next bytes that the meter sends.
#[derive(Clone, Debug)]
pub enum Damage {
    /// So many never arrive.
    Lose(usize),
    /// These arrive before them.
    Insert(Vec<u8>),
    /// These arrive in their place, the last one first.
    Overwrite(Vec<u8>),
    /// They arrive this many milliseconds late.
    Delay(u16),
}

/// The line, with the meter at its far end. Its time passes only while it is read.
pub struct Wire {
    /// The far end, to inspect or to send to behind the driver's back.
    pub meter: Box<dyn Emulator>,
    /// Since the meter was powered up.
    pub now_s: f64,
    /// How many bytes pass unharmed, and the damage after them.
    pub damage: Option<(usize, Damage)>,
    host_baud: u32,
    held_until_s: f64,
    held: Vec<u8>,
    unread: VecDeque<u8>,
}

impl Wire {
    /// What the card draws throughout.
    pub const BOARD_W: f64 = 250.0;

    /// An undamaged line to a meter that has just been powered up.
    pub fn new(config: &MeterConfig) -> Result<Self, MeterError> {
        Ok(Self {
            meter: emulator(config, &TRUE_METER, 1)?,
            now_s: 0.0,
            damage: None,
            host_baud: FIRST_BAUD,
            held_until_s: 0.0,
            held: Vec::new(),
            unread: VecDeque::new(),
        })
    }

    /// Leaves the port as a new program finds it.
    pub fn reopen(&mut self) {
        self.host_baud = FIRST_BAUD;
    }

    /// Polls `driver` for `seconds`.
    pub fn listen(&mut self, driver: &mut dyn Driver, seconds: f64) -> io::Result<Vec<Reading>> {
        let until_s = self.now_s + seconds;
        let mut readings = Vec::new();
        while self.now_s < until_s {
            self.tick();
            let now_s = self.now_s;
            driver.poll(self, now_s, 0.0, &mut readings)?;
        }
        Ok(readings)
    }

    fn is_undisturbed(&self) -> bool {
        self.damage.is_none() && self.now_s >= self.held_until_s
    }

    fn pass(&mut self, byte: u8) {
        match self.damage.take() {
            None => self.held.push(byte),
            Some((0, damage)) => self.damage = self.apply(damage, byte).map(|rest| (0, rest)),
            Some((unharmed, damage)) => {
                self.held.push(byte);
                self.damage = Some((unharmed - 1, damage));
            }
        }
    }

    /// Returns what is left of the damage for later bytes.
    fn apply(&mut self, damage: Damage, byte: u8) -> Option<Damage> {
        match damage {
            Damage::Lose(0 | 1) => None,
            Damage::Lose(count) => Some(Damage::Lose(count - 1)),
            Damage::Insert(bytes) => {
                self.held.extend(bytes);
                self.held.push(byte);
                None
            }
            Damage::Overwrite(mut bytes) => {
                self.held.push(bytes.pop().unwrap_or(byte));
                if bytes.is_empty() { None } else { Some(Damage::Overwrite(bytes)) }
            }
            Damage::Delay(milliseconds) => {
                self.held_until_s = self.now_s + f64::from(milliseconds) / 1000.0;
                self.held.push(byte);
                None
            }
        }
    }

    fn tick(&mut self) {
        self.now_s += TICK_S;
        let mut sent = Vec::new();
        self.meter.transmit(self.now_s, Self::BOARD_W, self.host_baud, &mut sent);
        for byte in sent {
            self.pass(byte);
        }
        if self.now_s >= self.held_until_s {
            self.unread.extend(self.held.drain(..));
        }
    }
}

impl Link for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.meter.receive(bytes, self.host_baud);
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        let until_s = self.now_s + wait_s;
        while self.unread.is_empty() && self.now_s < until_s {
            self.tick();
        }
        self.unread.make_contiguous();
        io::Read::read(&mut self.unread, buffer)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.host_baud = baud;
        self.unread.clear();
        Ok(())
    }
}

/// A wire that a channel can own as its link, while a test holds it as the clock.
#[derive(Clone)]
pub struct SharedWire(Arc<Mutex<Wire>>);

impl SharedWire {
    /// Clones share the wire.
    pub fn new(wire: Wire) -> Self {
        Self(Arc::new(Mutex::new(wire)))
    }

    /// The wire itself.
    pub fn lock(&self) -> MutexGuard<'_, Wire> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for SharedWire {
    fn now_s(&self) -> f64 {
        self.lock().now_s
    }

    fn sleep_s(&self, seconds: f64) {
        let mut wire = self.lock();
        let until_s = wire.now_s + seconds;
        while wire.now_s < until_s {
            wire.tick();
        }
    }
}

impl Link for SharedWire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.lock().write(bytes)
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        self.lock().read(buffer, wait_s)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.lock().set_baud(baud)
    }
}

/// Damages a running meter's line. Returns how many frames' time passes, once the damage is over, before every
/// reading is right again; `None` if that takes more than forty.
pub fn frames_to_recover(config: &MeterConfig, after_bytes: usize, damage: Damage) -> Option<f64> {
    let mut wire = Wire::new(config).ok()?;
    let mut driver = connect(config, &mut wire).ok()?;
    let frame_s = interval_s(config);
    let before = wire.listen(driver.as_mut(), (20.0 * frame_s).min(2.5)).ok()?;
    let usual_w = before.last()?.power_w;

    wire.damage = Some((after_bytes, damage));
    while !wire.is_undisturbed() {
        wire.listen(driver.as_mut(), TICK_S / 2.0).ok()?;
    }
    let after = wire.listen(driver.as_mut(), WATCHED_FRAMES * frame_s).ok()?;
    let good = after.iter().rev().take_while(|reading| (reading.power_w - usual_w).abs() < TOLERANCE_W).count();
    if good == 0 {
        return None;
    }
    // A meter's pace is only roughly its interval, so an undamaged stretch is the yardstick.
    let undamaged = wire.listen(driver.as_mut(), WATCHED_FRAMES * frame_s).ok()?;
    Some(undamaged.len().saturating_sub(good) as f64)
}
