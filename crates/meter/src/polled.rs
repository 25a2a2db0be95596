//! The exchange that all polled meters share: ask, await the reply, and stay in step when one goes missing.

use crate::link::drain;
use crate::{Driver, Link, Reading};
use picojoule_types::RailPowers;
use std::io;

/// No reply is this long, so a line that keeps sending cannot fill the memory.
const LONGEST_REPLY_BYTES: usize = 4096;
const LONGEST_WAIT_S: f64 = 1.0;
const NEVER_S: f64 = f64::MIN;
/// Until a reply has shown how quick the meter is, it is given this many intervals.
const FIRST_WAIT_INTERVALS: f64 = 8.0;

/// What the bytes since a request amount to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    /// More bytes may still make it whole.
    Incomplete,
    /// Garbled, or the meter's way of saying that it has no value.
    Unusable,
    /// Well formed, but an old value that the meter holds.
    Held,
    /// From a meter with one input.
    Watts(f64),
    /// The sum of the chosen rails, and every rail.
    Rails(f64, RailPowers),
}

/// All that differs between polled meters.
pub trait Codec: Send {
    /// The bytes that ask for one reading.
    fn request(&self) -> &[u8];

    /// Judges all that has arrived since the request.
    fn decode(&mut self, reply: &[u8]) -> Reply;

    /// The commands that put the meter back as it was found.
    fn closing_commands(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }
}

/// The driver of a meter that answers each request with one reading.
pub struct Poller<C> {
    codec: C,
    identity: String,
    interval_s: f64,
    /// How long the last reply took, at least. A meter that is slow is given longer.
    latency_s: f64,
    /// How long the last few readings took. Their median is the meter's habit, which one late reply does not change.
    reading_latencies_s: Option<[f64; 3]>,
    /// While a reply is awaited, what has come of it.
    reply: Option<Vec<u8>>,
    asked_s: f64,
    heard_s: f64,
    lost_one: bool,
    is_held: bool,
    /// The next reply may be the late answer to the request before, and its age is not known.
    timed_out: bool,
}

impl<C: Codec> Poller<C> {
    pub fn new(codec: C, identity: String, interval_s: f64) -> Self {
        Self {
            codec,
            identity,
            interval_s,
            latency_s: FIRST_WAIT_INTERVALS * interval_s / 2.0,
            reading_latencies_s: None,
            reply: None,
            asked_s: NEVER_S,
            heard_s: NEVER_S,
            lost_one: true,
            is_held: false,
            timed_out: false,
        }
    }

    /// How long a reply is waited for.
    fn timeout_s(&self) -> f64 {
        (2.0 * self.latency_s).min(LONGEST_WAIT_S).max(3.0 * self.interval_s)
    }

    /// Asking only on a quiet line keeps the tail of a bad reply out of the next one.
    fn next_request_s(&self) -> f64 {
        if self.reply.is_some() {
            // On a slow line, a reply may still be arriving at its deadline.
            return (self.asked_s + self.timeout_s()).max(self.heard_s + self.interval_s);
        }
        let quiet_s = if self.lost_one { self.interval_s / 4.0 } else { 0.0 };
        (self.asked_s + self.interval_s).max(self.heard_s + quiet_s)
    }

    fn ask(&mut self, link: &mut dyn Link, now_s: f64) -> io::Result<()> {
        self.timed_out = self.reply.is_some();
        self.lost_one |= self.timed_out;
        self.is_held &= !self.timed_out;
        self.reply = Some(Vec::new());
        self.asked_s = now_s;
        link.write(self.codec.request())
    }

    /// Returns the reading that these bytes complete, if any.
    fn hear(&mut self, bytes: &[u8], now_s: f64) -> Option<Reading> {
        self.heard_s = now_s;
        let reply = self.reply.as_mut()?;
        reply.extend_from_slice(bytes);
        let decoded = self.codec.decode(reply);
        if decoded == Reply::Incomplete && reply.len() < LONGEST_REPLY_BYTES {
            return None;
        }
        self.reply = None;
        self.latency_s = if self.timed_out { self.timeout_s() } else { now_s - self.asked_s };
        self.is_held = decoded == Reply::Held;
        match decoded {
            Reply::Watts(power_w) if !self.timed_out => Some(self.accept(power_w, RailPowers::default())),
            Reply::Rails(power_w, rails_w) if !self.timed_out => Some(self.accept(power_w, rails_w)),
            _ => {
                self.lost_one = true;
                None
            }
        }
    }

    fn accept(&mut self, power_w: f64, rails_w: RailPowers) -> Reading {
        let [_, older_s, last_s] = self.reading_latencies_s.unwrap_or([self.latency_s; 3]);
        self.reading_latencies_s = Some([older_s, last_s, self.latency_s]);
        let follows_gap = std::mem::take(&mut self.lost_one);
        Reading { power_w, rails_w, age_s: 0.0, device_time_s: None, follows_gap }
    }
}

impl<C: Codec> Driver for Poller<C> {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    /// Readings cannot come more often than the meter answers.
    fn pace_s(&self, promised_s: f64) -> f64 {
        let mut latencies_s = self.reading_latencies_s.unwrap_or_default();
        latencies_s.sort_by(f64::total_cmp);
        latencies_s[1].min(LONGEST_WAIT_S).max(promised_s)
    }

    fn is_held(&self) -> bool {
        self.is_held
    }

    fn poll(&mut self, link: &mut dyn Link, now_s: f64, wait_s: f64, out: &mut Vec<Reading>) -> io::Result<()> {
        let due_s = self.next_request_s();
        let mut bytes = [0; 1024];
        let count = link.read(&mut bytes, wait_s.min(due_s - now_s).max(0.0))?;
        if count > 0 {
            out.extend(self.hear(&bytes[..count], now_s));
        } else if now_s >= due_s {
            self.ask(link, now_s)?;
        }
        Ok(())
    }

    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()> {
        drain(link)?;
        for command in self.codec.closing_commands() {
            link.write(&command)?;
        }
        Ok(())
    }
}
