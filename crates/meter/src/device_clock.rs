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
/// A reading after a gap that is this close to the line shows that the device's clock ran on. A new line would start
/// from one late arrival, and lose more time than the gap did.
const SLIP_S: f64 = 0.005;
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

#[derive(Clone, Copy, Debug)]
struct Line {
    through: Point,
    /// Host seconds per device second.
    slope: f64,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    /// By the device's clock.
    began_s: f64,
    least_delayed: Point,
}

/// A running fit of one meter's clock to the host's.
#[derive(Debug, Default)]
pub struct DeviceClock {
    closed_slots: VecDeque<Point>,
    open_slot: Option<Slot>,
    line: Option<Line>,
    late_since_s: Option<f64>,
    is_rate_known: bool,
}

impl DeviceClock {
    /// The host's time when the device's clock showed `device_s`.
    pub fn host_s(&self, device_s: f64) -> f64 {
        match self.line {
            Some(Line { through, slope }) => through.host_s + slope * (device_s - through.device_s),
            None => device_s,
        }
    }

    /// Whether any reading has carried a time.
    pub fn is_running(&self) -> bool {
        self.line.is_some()
    }

    /// Notes that the reading taken at `device_s` had arrived by `host_s`. Returns whether the device's time has
    /// slipped, which is likeliest `after_gap`; the line then starts anew at the same rate.
    pub fn observe(&mut self, device_s: f64, host_s: f64, after_gap: bool) -> bool {
        let point = Point { device_s, host_s };
        let delay_s = if self.is_running() { self.delay_s(point) } else { 0.0 };
        let stays_late = self.late_for_s(delay_s, host_s) > LATE_FOR_S;
        let has_slipped = (after_gap && delay_s.abs() > SLIP_S) || stays_late || delay_s < -RESTART_S;
        if has_slipped {
            self.restart_at(point);
        }
        self.add_to_slot(point);
        if self.line.is_none() || self.delay_s(point) < 0.0 {
            let slope = self.line.map_or(1.0, |line| line.slope);
            self.line = Some(Line { through: point, slope });
        }
        has_slipped
    }

    fn delay_s(&self, point: Point) -> f64 {
        point.host_s - self.host_s(point.device_s)
    }

    /// For how long every reading has been late, with this one.
    fn late_for_s(&mut self, delay_s: f64, host_s: f64) -> f64 {
        if delay_s > LATE_S {
            return host_s - *self.late_since_s.get_or_insert(host_s);
        }
        self.late_since_s = None;
        0.0
    }

    fn restart_at(&mut self, point: Point) {
        let is_rate_known = self.is_rate_known || self.closed_slots.len() >= SLOTS_TO_REFIT;
        let line = self.line.map(|line| Line { through: point, ..line });
        *self = Self { line, is_rate_known, ..Self::default() };
    }

    fn add_to_slot(&mut self, point: Point) {
        if let Some(slot) = self.open_slot {
            if point.device_s - slot.began_s < SLOT_S {
                if self.delay_s(point) < self.delay_s(slot.least_delayed) {
                    self.open_slot = Some(Slot { least_delayed: point, ..slot });
                }
                return;
            }
            self.close_slot(slot);
        }
        self.open_slot = Some(Slot { began_s: point.device_s, least_delayed: point });
    }

    fn close_slot(&mut self, slot: Slot) {
        self.closed_slots.push_back(slot.least_delayed);
        if self.closed_slots.len() > SLOTS {
            self.closed_slots.pop_front();
        }
        if self.is_rate_known && self.closed_slots.len() < SLOTS_TO_REFIT {
            return;
        }
        if let Some(line) = line_under(&self.closed_slots)
            && (line.slope - 1.0).abs() <= LARGEST_RATE_ERROR
        {
            self.line = Some(line);
        }
    }
}

/// Of the lines under all points, the hull's edge that spans the middle is the closest to them on average.
fn line_under(points: &VecDeque<Point>) -> Option<Line> {
    let hull = lower_hull(points);
    let [first, .., last] = hull[..] else { return None };
    let middle_s = (first.device_s + last.device_s) / 2.0;
    let edge = hull.windows(2).find(|edge| edge[1].device_s >= middle_s)?;
    Some(Line { through: edge[0], slope: edge[0].slope_to(edge[1]) })
}

fn lower_hull(points: &VecDeque<Point>) -> Vec<Point> {
    let mut hull: Vec<Point> = Vec::new();
    for &point in points {
        while let [.., before, last] = hull[..]
            && before.slope_to(last) >= before.slope_to(point)
        {
            hull.pop();
        }
        hull.push(point);
    }
    hull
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
            let mut clock = DeviceClock::default();
            let mut slips = 0;
            for step in (0..1000).chain(1040..1200) {
                let taken_s = f64::from(step) * 0.01;
                let device_s = (taken_s - if step < 1000 { 0.0 } else { 0.4 }) * 0.978;
                slips += u32::from(clock.observe(device_s, taken_s, is_announced && step == 1040));
                if step >= 1150 {
                    assert!((clock.host_s(device_s) - taken_s).abs() < 0.001, "at {taken_s}");
                }
            }
            assert_eq!(slips, 1);
        }
    }
}
