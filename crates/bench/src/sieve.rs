//! Takes the power readings that no card can give out of NVML's polls, before any job sees them.

use crate::{SensorError, Sensors};
use picojoule_gpu::CounterReading;
use picojoule_types::{NvmlPower, NvmlSample, Readings, details::Details};

/// A card overshoots its highest limit for moments, but not by this factor.
const MOST_OVER_LIMIT: f64 = 1.4;
/// For a card that names no limit: more than any board has had.
const HIGHEST_LIMIT_W: f64 = 2000.0;
/// What NVML's average is the mean over.
const AVERAGE_S: f64 = 1.0;
/// No card renews its readings much sooner, so a change may hold this much time however soon it is seen.
const UPDATE_S: f64 = 0.1;

/// The polls that were emptied so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Discarded {
    /// How many.
    pub polls: u64,
    /// The highest reading of the last of them.
    pub watts: f64,
}

/// The most that a card with this highest limit can draw.
pub fn most_watts(highest_limit_w: Option<f64>) -> f64 {
    MOST_OVER_LIMIT * highest_limit_w.unwrap_or(HIGHEST_LIMIT_W)
}

/// Judges each poll as it comes.
#[derive(Clone)]
pub struct Sieve {
    most_w: f64,
    /// The last average that was believed, and the time of the poll before the first that had it.
    average: Option<(f64, f64)>,
    last_poll_s: f64,
    pub discarded: Discarded,
}

impl Sieve {
    pub fn new(most_w: f64) -> Self {
        Self { most_w, average: None, last_poll_s: f64::MIN, discarded: Discarded::default() }
    }

    /// A mean over a second can rise only as fast as the highest power fills that second.
    fn is_spike(&self, sample: &NvmlSample) -> bool {
        let Some(((before_w, since_s), now_w)) = self.average.zip(sample.average_w) else { return false };
        now_w - before_w > self.most_w * (sample.time_s - since_s).max(UPDATE_S) / AVERAGE_S
    }

    pub fn sift(&mut self, sample: &mut NvmlSample) {
        let highest_w = NvmlPower::ALL.into_iter().filter_map(|reading| reading.of(sample)).fold(0.0, f64::max);
        if highest_w > self.most_w || self.is_spike(sample) {
            *sample = NvmlSample { instant_w: None, average_w: None, usage_w: None, ..*sample };
            self.discarded = Discarded { polls: self.discarded.polls + 1, watts: highest_w };
        }
        let Some(now_w) = sample.average_w else { return };
        if self.average.is_none_or(|(before_w, _)| before_w != now_w) {
            self.average = Some((now_w, self.last_poll_s));
        }
        self.last_poll_s = sample.time_s;
    }
}

/// Any sensors, with their NVML polls sifted.
pub struct Sifted<S> {
    pub sensors: S,
    pub sieve: Sieve,
}

impl<S: Sensors> Sensors for Sifted<S> {
    fn drain(&mut self) -> Readings {
        let mut readings = self.sensors.drain();
        for sample in &mut readings.nvml {
            self.sieve.sift(sample);
        }
        readings
    }

    fn discarded(&self) -> Discarded {
        self.sieve.discarded
    }

    fn read_counter(&mut self, when: CounterReading) {
        self.sensors.read_counter(when);
    }

    fn take_details(&mut self) -> Details {
        self.sensors.take_details()
    }

    fn check(&mut self) -> Result<(), SensorError> {
        self.sensors.check()
    }

    fn revive(&mut self) -> Result<(), SensorError> {
        self.sensors.revive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The averages that are left, of polls a twentieth of a second apart on a card that can draw 500 W.
    fn sifted(averages_w: impl IntoIterator<Item = f64>) -> Vec<Option<f64>> {
        let mut sieve = Sieve::new(500.0);
        let mut left = Vec::new();
        for (watts, poll) in averages_w.into_iter().zip(0..) {
            let mut sample =
                NvmlSample { time_s: f64::from(poll) / 20.0, average_w: Some(watts), ..Default::default() };
            sieve.sift(&mut sample);
            left.push(sample.average_w);
        }
        left
    }

    #[test]
    fn a_spike_is_dropped_even_under_the_limit() {
        let left = sifted([35.0, 35.1, 35.1, 35.2, 300.0, 300.0, 35.3]);
        assert_eq!(left[3..], [Some(35.2), None, None, Some(35.3)]);
    }

    #[test]
    fn the_steepest_true_rise_is_kept_however_seldom_it_is_renewed() {
        for polls_per_update in [2, 10] {
            let step_w = 500.0 * f64::from(polls_per_update) / 20.0;
            let rise = (0..40).map(|poll| (1.0 + f64::from(poll / polls_per_update) * step_w).min(500.0));
            assert!(sifted(rise).iter().all(Option::is_some), "{polls_per_update}");
        }
    }
}
