//! The time that a run goes by.

use std::time::{Duration, Instant};

/// The monotonic clock that stamps every source. The simulator supplies a virtual one.
pub trait Clock {
    /// Seconds since the clock's own zero.
    fn now_s(&self) -> f64;
    /// Returns once that time has passed, or at once if it is negative.
    fn sleep_s(&self, seconds: f64);
}

/// Real time since the clock was made. Copies share that zero.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    zero: Instant,
}

impl SystemClock {
    /// A clock whose zero is now.
    pub fn start() -> Self {
        Self { zero: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn now_s(&self) -> f64 {
        self.zero.elapsed().as_secs_f64()
    }

    fn sleep_s(&self, seconds: f64) {
        std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    }
}
