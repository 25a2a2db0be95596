//! Polls a GPU's own sensors.

use crate::{Extras, Telemetry};
use picojoule_types::{Clock, NvmlSample, details::Details};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The processes are listed on one poll in this many.
const POLLS_PER_LISTING: u32 = 5;

/// When the energy counter is to be read. On some cards it counts less the more often it is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CounterReading {
    /// With the next poll, because a window begins or ends.
    Once,
    /// From now on with every fifth poll, to examine the counter itself.
    Often,
}

/// Asks a channel, from any thread, to read the energy counter.
#[derive(Clone, Default)]
pub struct CounterRequests {
    once: Arc<AtomicBool>,
    often: Arc<AtomicBool>,
}

impl CounterRequests {
    /// Takes effect with the next poll.
    pub fn ask(&self, when: CounterReading) {
        let flag = if when == CounterReading::Once { &self.once } else { &self.often };
        flag.store(true, Ordering::Relaxed);
    }
}

/// Reads [`Telemetry`] on a clock.
pub struct NvmlChannel<T> {
    telemetry: T,
    polls: u32,
    /// Clone it to ask from elsewhere.
    pub counter: CounterRequests,
}

impl<T: Telemetry> NvmlChannel<T> {
    /// One whose first poll reads everything.
    pub fn new(telemetry: T) -> Self {
        let counter = CounterRequests::default();
        counter.ask(CounterReading::Once);
        Self { telemetry, polls: 0, counter }
    }

    /// Takes one sample, stamped with the time at which the reading began.
    pub fn poll(&mut self, clock: &dyn Clock) -> NvmlSample {
        let processes = self.polls == 0;
        self.polls = (self.polls + 1) % POLLS_PER_LISTING;
        let is_asked = self.counter.once.swap(false, Ordering::Relaxed);
        let counter = is_asked || processes && self.counter.often.load(Ordering::Relaxed);
        self.telemetry.read(clock.now_s(), Extras { counter, processes })
    }

    /// See [`Telemetry::take_details`].
    pub fn take_details(&mut self) -> Details {
        self.telemetry.take_details()
    }
}
