//! Polls a GPU's own sensors.

use crate::Telemetry;
use picojoule_types::{Clock, NvmlSample, details::Details};

/// The energy counter and the processes are read on one poll in this many.
const POLLS_PER_FULL_READ: u32 = 5;

/// Reads [`Telemetry`] on a clock.
pub struct NvmlChannel<T> {
    telemetry: T,
    polls: u32,
}

impl<T: Telemetry> NvmlChannel<T> {
    /// One whose first poll reads everything.
    pub fn new(telemetry: T) -> Self {
        Self { telemetry, polls: 0 }
    }

    /// Takes one sample, stamped with the time at which the reading began.
    pub fn poll(&mut self, clock: &dyn Clock) -> NvmlSample {
        let in_full = self.polls == 0;
        self.polls = (self.polls + 1) % POLLS_PER_FULL_READ;
        self.telemetry.read(clock.now_s(), in_full)
    }

    /// See [`Telemetry::take_details`].
    pub fn take_details(&mut self) -> Details {
        self.telemetry.take_details()
    }
}
