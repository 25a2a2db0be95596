//! Finds the stretches in which NVML kept giving one value.

use crate::Window;

/// Real readings move in their last digits. The longest that one stood still in the public logs is 1 s.
const FROZEN_S: f64 = 2.0;
const MOST_STRETCHES: usize = 1000;

/// One value, from the first poll that had it to the last.
#[derive(Clone, Copy, Debug)]
pub struct Still {
    /// Those polls' times.
    pub window: Window,
    /// The value.
    pub watts: f64,
}

/// Follows one reading as its polls arrive.
#[derive(Clone, Default)]
pub struct FrozenWatch {
    ended: Vec<Still>,
    current: Option<Still>,
}

impl FrozenWatch {
    /// For times and watts that are all at hand.
    pub fn of(polls: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut watch = Self::default();
        for (time_s, watts) in polls {
            watch.add(time_s, watts);
        }
        watch
    }

    /// Takes the next poll.
    pub fn add(&mut self, time_s: f64, watts: f64) {
        if let Some(current) = self.current.as_mut().filter(|current| current.watts == watts) {
            current.window.end_s = time_s;
            return;
        }
        let ended = self.current.replace(Still { window: Window { start_s: time_s, end_s: time_s }, watts });
        if self.ended.len() < MOST_STRETCHES {
            self.ended.extend(ended.filter(is_frozen));
        }
    }

    /// In order of time.
    pub fn stretches(&self) -> impl Iterator<Item = Still> {
        self.ended.iter().copied().chain(self.current.filter(is_frozen))
    }

    /// The longest that reaches into `window`.
    pub fn within(&self, window: Window) -> Option<Still> {
        let inside = self.stretches().filter(|it| it.window.end_s > window.start_s && it.window.start_s < window.end_s);
        inside.max_by(|a, b| a.window.duration_s().total_cmp(&b.window.duration_s()))
    }
}

fn is_frozen(still: &Still) -> bool {
    still.window.duration_s() >= FROZEN_S
}
