//! Maps a meter's clock onto the host's.
//!
//! A reading always arrives after it was taken, by a delay that is small at best and long at worst. So the
//! true mapping is the line that runs along the underside of the (device time, arrival) points.

use std::collections::VecDeque;

/// One point, the least delayed, is kept per slot.
const SLOT_S: f64 = 0.1;
/// The line is fitted to this many slots, which lets it follow a drifting crystal.
const SLOTS: usize = 200;
/// A slope further from 1 than this is a stalled host, not a clock error.
const LARGEST_RATE_ERROR: f64 = 0.1;
/// A device time that jumps this far ahead of the host's means that the meter restarted.
const RESTART_S: f64 = 1.0;
/// Readings that stay this late, for this long, are no backlog: the device's counter has wrapped unseen.
const LATE_S: f64 = 0.05;
const LATE_FOR_S: f64 = 1.0;
/// After a slip, the known rate is better than one fitted to fewer slots than this.
const SLOTS_TO_REFIT: usize = 20;

#[derive(Clone, Copy, Debug)]
struct Point {
    device_s: f64,
    host_s: f64,
}

impl Point {
    fn slope_to(self, other: Self) -> f64 {
        (other.host_s - self.host_s) / (other.device_s - self.device_s)
    }
}

#[derive(Debug, Default)]
pub struct DeviceClock {
    closed_slots: VecDeque<Point>,
    /// When the open slot began, and its best point.
    open_slot: Option<(f64, Point)>,
    /// A point on the line, and host seconds per device second.
    line: Option<(Point, f64)>,
    late_since_s: Option<f64>,
    is_rate_known: bool,
}

impl DeviceClock {
    pub fn host_s(&self, device_s: f64) -> f64 {
        self.line.map_or(device_s, |(anchor, slope)| anchor.host_s + slope * (device_s - anchor.device_s))
    }

    pub fn is_running(&self) -> bool {
        self.line.is_some()
    }

    fn delay_s(&self, point: Point) -> f64 {
        point.host_s - self.host_s(point.device_s)
    }

    /// Notes that the reading taken at `device_s` had arrived by `host_s`. Returns whether the device's time has
    /// slipped, as it is taken to `after_gap`; the line then starts anew at the same rate.
    pub fn observe(&mut self, device_s: f64, host_s: f64, after_gap: bool) -> bool {
        let point = Point { device_s, host_s };
        let delay_s = if self.is_running() { self.delay_s(point) } else { 0.0 };
        self.late_since_s = (delay_s > LATE_S).then(|| self.late_since_s.unwrap_or(host_s));
        let stays_late = self.late_since_s.is_some_and(|since_s| host_s - since_s > LATE_FOR_S);
        let has_slipped = after_gap || stays_late || delay_s < -RESTART_S;
        if has_slipped {
            let is_rate_known = self.is_rate_known || self.closed_slots.len() >= SLOTS_TO_REFIT;
            *self = Self { line: self.line.map(|(_, slope)| (point, slope)), is_rate_known, ..Self::default() };
        }
        self.open_slot = Some(match self.open_slot {
            Some((began_s, best)) if device_s - began_s < SLOT_S => {
                (began_s, if self.delay_s(point) < self.delay_s(best) { point } else { best })
            }
            finished => {
                self.close_slot(finished.map(|(_, best)| best));
                (device_s, point)
            }
        });
        if self.line.is_none() || self.delay_s(point) < 0.0 {
            self.line = Some((point, self.line.map_or(1.0, |(_, slope)| slope)));
        }
        has_slipped
    }

    fn close_slot(&mut self, best: Option<Point>) {
        self.closed_slots.extend(best);
        if self.closed_slots.len() > SLOTS {
            self.closed_slots.pop_front();
        }
        if self.is_rate_known && self.closed_slots.len() < SLOTS_TO_REFIT {
            return;
        }
        let mut hull: Vec<Point> = Vec::new();
        for &point in &self.closed_slots {
            while matches!(hull[..], [.., before, last] if before.slope_to(last) >= before.slope_to(point)) {
                hull.pop();
            }
            hull.push(point);
        }
        // Of the lines under all points, the edge that spans the middle is the closest to them on average.
        let [first, .., last] = hull[..] else { return };
        let middle_s = (first.device_s + last.device_s) / 2.0;
        if let Some(edge) = hull.windows(2).find(|edge| edge[1].device_s >= middle_s) {
            let slope = edge[0].slope_to(edge[1]);
            if (slope - 1.0).abs() <= LARGEST_RATE_ERROR {
                self.line = Some((edge[0], slope));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_clock_is_followed_through_jitter_and_a_stalled_host() {
        let mut clock = DeviceClock::default();
        for step in 0..20_000_u32 {
            let taken_s = 7.0 + f64::from(step) * 0.003;
            let jitter_s = f64::from(step.wrapping_mul(2_654_435_761) >> 24) / 256.0 * 0.016;
            let arrived_s = if (30.0..31.5).contains(&taken_s) { 31.5 } else { taken_s + jitter_s };
            let device_s = (taken_s - 7.0) * 0.978;
            assert!(!clock.observe(device_s, arrived_s, false));
            let allowed_s = if taken_s < 9.0 { 0.02 } else { 0.002 };
            assert!((clock.host_s(device_s) - taken_s).abs() < allowed_s, "at {taken_s}: {}", clock.host_s(device_s));
        }
    }

    #[test]
    fn a_restarted_meter_starts_a_new_fit() {
        let mut clock = DeviceClock::default();
        assert!(!(0..100).any(|step| clock.observe(f64::from(step) * 0.01, 5.0 + f64::from(step) * 0.01, false)));
        assert!(clock.observe(900.0, 6.5, false));
        assert!((clock.host_s(900.25) - 6.75).abs() < 1e-9);
    }

    #[test]
    fn time_that_a_short_counter_lost_is_found_and_the_rate_kept() {
        for is_announced in [true, false] {
            let (mut clock, mut slips) = (DeviceClock::default(), 0);
            for step in (0..1000).chain(1040..1200) {
                let taken_s = f64::from(step) * 0.01;
                let device_s = (taken_s - if step < 1000 { 0.0 } else { 0.4 }) * 0.978;
                slips += u32::from(clock.observe(device_s, taken_s, is_announced && step == 1040));
                assert!(step < 1150 || (clock.host_s(device_s) - taken_s).abs() < 0.001, "at {taken_s}");
            }
            assert_eq!(slips, 1);
        }
    }
}
