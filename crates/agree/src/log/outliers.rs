//! Leaves out the few values that a glitch put far from anything that the rest of the log holds.

use super::LogNote;

/// No single card or machine draws more.
const IMPOSSIBLE_W: f64 = 1e5;
/// No card's burst of work reaches this.
const HIGHEST_PULSE_W: f64 = 1500.0;
/// A level is sustained when this many different values in a row reach it.
const SUSTAINED_VALUES: usize = 3;
const FAR_ABOVE: f64 = 1.5;
/// Where the load never falls to this, noise cannot bring a value to zero.
const CLEAR_OF_ZERO_W: f64 = 10.0;
/// More than this share, and more than two, are the load's own pulses.
const LARGEST_SHARE: f64 = 0.05;

/// Takes a log whole, or a part at a time.
pub struct Outliers {
    /// The lowest and the highest level that was sustained so far.
    low_w: f64,
    high_w: f64,
    /// No value up to this is too high.
    harmless_w: f64,
    count: usize,
    /// Seconds and watts.
    worst: Option<(f64, f64)>,
}

impl Outliers {
    pub fn new(keeps_pulses: bool) -> Self {
        let harmless_w = if keeps_pulses { HIGHEST_PULSE_W } else { 0.0 };
        Self { low_w: f64::MAX, high_w: f64::MIN, harmless_w, count: 0, worst: None }
    }

    /// NVML repeats a value until its next update, which counts once.
    fn note_levels(&mut self, samples: &[(f64, f64)]) {
        let mut last_w = [0.0; SUSTAINED_VALUES];
        for (at, run) in samples.chunk_by(|a, b| a.1 == b.1).enumerate() {
            last_w[at % SUSTAINED_VALUES] = run[0].1;
            if at + 1 >= SUSTAINED_VALUES {
                self.low_w = self.low_w.min(last_w.into_iter().fold(f64::MIN, f64::max));
                self.high_w = self.high_w.max(last_w.into_iter().fold(f64::MAX, f64::min));
            }
        }
    }

    /// Removes them from seconds and watts.
    pub fn take_from(&mut self, samples: &mut Vec<(f64, f64)>) {
        self.note_levels(samples);
        let Self { low_w, high_w, .. } = *self;
        if low_w == f64::MAX {
            return;
        }
        // Where the rest of the log is level, brief pulses may be all the load that there is.
        let ceiling_w = if high_w - low_w > CLEAR_OF_ZERO_W { FAR_ABOVE * high_w.abs() } else { IMPOSSIBLE_W };
        let is_outlier =
            |watts: f64| watts > ceiling_w.max(self.harmless_w) || (watts <= 0.0 && low_w > CLEAR_OF_ZERO_W);
        let count = samples.iter().filter(|(_, watts)| is_outlier(*watts)).count();
        if count == 0 || count > ((LARGEST_SHARE * samples.len() as f64) as usize).max(2) {
            return;
        }
        self.count += count;
        let taken = samples.extract_if(.., |(_, watts)| is_outlier(*watts));
        self.worst = self.worst.into_iter().chain(taken).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    }

    pub fn note(&self, column: &str) -> Option<LogNote> {
        let (time_s, watts) = self.worst?;
        Some(LogNote::Outliers { column: column.into(), count: self.count, watts, time_s })
    }
}
