//! Averages a meter's readings, so that its log takes bounded memory whatever its rate and length.

use super::LogNote;

const FINEST_BIN_S: f64 = 0.001;
/// About as many as a trace has cells. At this many, the bins become twice as long.
const MOST_BINS: usize = 4_000_000;
/// A meter that repeats its value on this share of its rows is slower than its log.
const HELD_SHARE: f64 = 0.95;

#[derive(Clone, Copy)]
struct Bin {
    /// The time of its latest reading.
    end_s: f64,
    watts: f64,
    count: f64,
}

pub struct Bins {
    bins: Vec<Bin>,
    most_bins: usize,
    bin_s: f64,
    /// The time of the last bin's first reading.
    opened_s: f64,
    readings: u64,
    repeats: u64,
    last_w: f64,
    /// A mean across a slow meter's change would pass for a reading of its own, and the meter for a fast one.
    keeps_last: bool,
}

impl Bins {
    pub fn new() -> Self {
        Self {
            bins: Vec::new(),
            most_bins: MOST_BINS,
            bin_s: FINEST_BIN_S,
            opened_s: 0.0,
            readings: 0,
            repeats: 0,
            last_w: 0.0,
            keeps_last: false,
        }
    }

    /// Times may run forward or back.
    pub fn add(&mut self, time_s: f64, watts: f64) {
        self.readings += 1;
        self.repeats += u64::from(watts == self.last_w);
        self.last_w = watts;
        let reading = Bin { end_s: time_s, watts, count: 1.0 };
        let bin_s = self.bin_s;
        // The finest bins follow the readings, so that a log of one a millisecond stays as it is.
        let joins = if bin_s == FINEST_BIN_S {
            (time_s - self.opened_s).abs() < bin_s
        } else {
            self.bins.last().is_some_and(|last| share_a_bin(last, &reading, bin_s))
        };
        match self.bins.last_mut() {
            Some(last) if joins => last.take_in(reading, self.keeps_last),
            _ => {
                self.opened_s = time_s;
                self.bins.push(reading);
            }
        }
        while self.bins.len() > self.most_bins {
            self.widen();
        }
    }

    fn widen(&mut self) {
        self.bin_s *= 2.0;
        self.keeps_last = self.repeats as f64 > HELD_SHARE * self.readings as f64;
        self.bins.dedup_by(|next, kept| {
            let joins = share_a_bin(kept, next, self.bin_s);
            if joins {
                kept.take_in(*next, self.keeps_last);
            }
            joins
        });
    }

    /// Seconds and watts. Each stands for the time since the one before.
    pub fn finish(self, notes: &mut Vec<LogNote>) -> Vec<(f64, f64)> {
        if self.bin_s > FINEST_BIN_S {
            notes.push(LogNote::Averaged { bin_s: self.bin_s });
        }
        self.bins.iter().map(|bin| (bin.end_s, bin.watts)).collect()
    }
}

fn share_a_bin(one: &Bin, other: &Bin, bin_s: f64) -> bool {
    (one.end_s / bin_s) as i64 == (other.end_s / bin_s) as i64
}

impl Bin {
    fn take_in(&mut self, other: Self, keeps_last: bool) {
        self.count += other.count;
        self.end_s = self.end_s.max(other.end_s);
        self.watts =
            if keeps_last { other.watts } else { self.watts + (other.watts - self.watts) * (other.count / self.count) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binned(watts: impl Fn(u32) -> f64) -> (Vec<(f64, f64)>, Vec<LogNote>) {
        let mut bins = Bins { most_bins: 1000, ..Bins::new() };
        for row in 0..200_000 {
            bins.add(f64::from(row) / 20_000.0, watts(row));
        }
        let mut notes = Vec::new();
        (bins.finish(&mut notes), notes)
    }

    #[test]
    fn a_long_log_keeps_its_shape_and_its_times_in_few_bins() {
        let (samples, notes) = binned(|row| f64::from(row) / 20_000.0);
        assert_eq!(notes, [LogNote::Averaged { bin_s: 0.016 }]);
        assert!((620..=630).contains(&samples.len()));
        for pair in samples.windows(2) {
            // The mean of a ramp is its value in the middle of the span.
            assert!((pair[1].1 - (pair[0].0 + pair[1].0) / 2.0).abs() < 1e-4, "{pair:?}");
        }
    }

    #[test]
    fn a_slow_meter_that_is_logged_quickly_gets_no_values_of_its_own() {
        let (mut samples, _) = binned(|row| f64::from(row / 19_999) * 10.1);
        samples.dedup_by_key(|sample| sample.1);
        assert!(samples.len() <= 11, "{samples:?}");
    }
}
