//! Holds a load until its power has levelled off and been read for long enough, and says what disturbed it.

use crate::series::Series;
use crate::session::Target;
use crate::{Session, SweepError, response::Response, trace::Trace};
use picojoule_stats::median;
use picojoule_types::{
    Disturbance, NvmlPower, POWER_CAP_REASON, Plateau, Purpose, Role, Sensor, Window, spoiling_reasons,
};
use std::collections::VecDeque;
use std::ops::Range;

/// Throttle reasons this early may still be those of the load before.
const STALE_REASONS_S: f64 = 0.1;
/// A throttled plateau lasts this long, which gives its pace.
const CUT_AT_S: f64 = 0.3;
/// The power that a plateau starts from is read over this long.
const BEFORE_S: f64 = 0.05;
/// A meter's last samples are still on their way.
const DELIVERY_S: f64 = 0.03;
/// Beside a meter, some plateaus are held until NVML too has been read for this long, so that the two can be compared.
const WITH_NVML_S: f64 = 0.25;
/// The working clock is the median of this many loads, so it follows a lasting change and not a passing one.
const CLOCKS_REMEMBERED: usize = 15;
/// The floor waits for a lingering clock this much longer than it is expected to last.
const LINGER_SLACK_S: f64 = 0.5;

pub struct Holder {
    pub response: Response,
    /// No plateau runs past this time on the bench's clock.
    pub deadline_s: f64,
    clocks_mhz: VecDeque<f64>,
    last_load_s: f64,
}

enum State {
    /// From this long after its start.
    Steady(f64),
    Unsettled,
    Spoiled(Disturbance),
}

/// What the fitted sensor read during a plateau.
struct Power {
    trace: Trace,
    /// Its last value.
    level_w: f64,
    /// How far that is from the power before the plateau.
    step_w: f64,
}

impl Power {
    fn during(session: &Session, window: Window) -> Option<Self> {
        let sensor = session.bench.sensor;
        let trace = Trace::of_power(&session.recent, sensor, window);
        let (_, level_w) = trace.last()?;
        let before = Window { start_s: window.start_s - BEFORE_S, end_s: window.start_s };
        let step_w = session.recent.power_w(sensor, before).map_or(0.0, |before_w| level_w - before_w);
        Some(Self { trace, level_w, step_w })
    }
}

fn is_throttled(mask: u64) -> bool {
    !spoiling_reasons(mask).is_empty()
}

/// Whether power and the card's state are both known through most of the window.
fn is_covered(session: &Session, window: Window) -> bool {
    let readings = &session.recent;
    readings.power_w(session.bench.sensor, window).is_some() && readings.has_state(window, session.usual_state)
}

impl Holder {
    pub fn new(response: Response) -> Self {
        Self { response, deadline_s: f64::INFINITY, clocks_mhz: VecDeque::new(), last_load_s: f64::NEG_INFINITY }
    }

    fn is_off_clock(&self, clock_mhz: f64, tolerance: f64) -> bool {
        let working_mhz = median(self.clocks_mhz.iter().copied());
        working_mhz.is_some_and(|working_mhz| (clock_mhz / working_mhz - 1.0).abs() > tolerance)
    }

    /// Saves nothing. With `may_cut`, a plateau that throttles ends at once.
    pub fn hold(&mut self, session: &mut Session, target: Target, may_cut: bool) -> Result<Plateau, SweepError> {
        let is_compared =
            matches!(target.purpose, Purpose::Reference | Purpose::Ladder) && session.bench.sensor == Sensor::Meter;
        let has_quick_reading = session.bench.nvml_power == Some(NvmlPower::Instant);
        let compared_s = if is_compared && has_quick_reading { session.nvml_settle_s() + WITH_NVML_S } else { 0.0 };
        let mut length_s = self.response.plateau_s().max(compared_s);
        let most_s = length_s + session.method.sweep.overtime_s;
        let launch_s = session.method.sweep.launch_s;
        let least_steady_s = session.method.fit.shortest_window_s + launch_s;
        let began_s = session.now_s();
        loop {
            let (mut series, trips) = session.series(target, launch_s)?;
            series.lengthen(session.bench, CUT_AT_S)?;
            while self.must_go_on(session, target, &series, may_cut, length_s..most_s) {
                series.lengthen(session.bench, 0.0)?;
            }
            series.finish(session.bench, 0)?;
            session.gather();
            let window = series.window();
            let (settle_s, disturbance) = match self.state(session, target, window, may_cut) {
                State::Spoiled(cause) => (STALE_REASONS_S, Some(cause)),
                State::Steady(settle_s) if window.duration_s() - settle_s >= least_steady_s => {
                    (settle_s, self.conclude(session, target, &series, settle_s))
                }
                _ if window.duration_s() >= most_s - launch_s || length_s >= most_s => {
                    (window.duration_s() / 2.0, Some(self.diagnose(session, window)))
                }
                _ if self.is_late(session, &series) => return Err(SweepError::OutOfTime),
                // Its last readings, which came after the decision to stop, were not level.
                _ => {
                    // Each try begins anew, so they must not add up.
                    length_s = most_s.min(session.now_s() - began_s + self.response.measure_s()).max(length_s);
                    length_s = length_s.max(self.response.ripple_plateau_s().min(most_s));
                    continue;
                }
            };
            return Ok(Plateau { disturbance, ..session.plateau_of(target, &series, trips, settle_s) });
        }
    }

    fn is_late(&self, session: &Session, series: &Series) -> bool {
        session.now_s() + series.queued_s() + CUT_AT_S > self.deadline_s
    }

    fn must_go_on(
        &self,
        session: &mut Session,
        target: Target,
        series: &Series,
        may_cut: bool,
        lengths_s: Range<f64>,
    ) -> bool {
        session.gather();
        let length_s = series.window().duration_s() + series.queued_s();
        let wanted_s = match self.state(session, target, series.window(), may_cut) {
            State::Spoiled(_) => return false,
            State::Steady(settle_s) => {
                let window = series.window();
                let trace = Trace::of_power(&session.recent, session.bench.sensor, window);
                let ripple_s = self.response.ripple_read_s(&trace, window.start_s + settle_s).unwrap_or(0.0);
                // The last few readings of a strong ripple can be level by chance.
                let is_late = settle_s > self.response.settle_s() + self.response.update_s();
                let least_s = if is_late { self.response.ripple_plateau_s() } else { 0.0 };
                lengths_s.start.max(least_s).max(settle_s + self.response.measure_s().max(ripple_s))
            }
            State::Unsettled => f64::INFINITY,
        };
        length_s < wanted_s.min(lengths_s.end) && !self.is_late(session, series)
    }

    /// What the latest poll says, unless that may still be about the load before.
    fn throttling(&self, session: &Session, window: Window) -> Option<Disturbance> {
        let polls = session.recent.nvml_within(Window { start_s: window.start_s - BEFORE_S, ..window });
        let mut masks = polls.iter().filter_map(|poll| Some((poll.time_s - window.start_s, poll.throttle_reasons?)));
        // Reasons that were there before this load, and never cleared, get the time that power gets to settle.
        let is_inherited = masks.clone().all(|(_, mask)| is_throttled(mask));
        let stale_s = if is_inherited { self.response.settle_s() } else { STALE_REASONS_S };
        let (after_s, mask) = masks.next_back()?;
        if after_s < stale_s || !is_throttled(mask) {
            return None;
        }
        Some(if is_throttled(mask & !POWER_CAP_REASON) { Disturbance::Slowdown } else { Disturbance::PowerCap })
    }

    fn state(&self, session: &mut Session, target: Target, window: Window, may_cut: bool) -> State {
        if session.has_other_process(window) {
            return State::Spoiled(Disturbance::OtherProcess);
        }
        if may_cut && let Some(cause) = self.throttling(session, window) {
            return State::Spoiled(cause);
        }
        match self.steady_from_s(session, target, window, may_cut) {
            Some(from_s) => State::Steady(from_s - window.start_s),
            None => State::Unsettled,
        }
    }

    /// The time from which power and clock have both been level. `None` if they are not yet.
    fn steady_from_s(&self, session: &Session, target: Target, window: Window, may_cut: bool) -> Option<f64> {
        let earliest_s = window.start_s + self.response.settle_s();
        if window.end_s <= earliest_s {
            return None;
        }
        let Power { trace, level_w, step_w } = Power::during(session, window)?;
        let mut from_s = if self.response.ripple_read_s(&trace, earliest_s).is_some() {
            earliest_s
        } else {
            trace.flat_from_s(self.response.band_w(level_w, step_w))?.max(earliest_s)
        };
        let polls = session.recent.nvml_within(window);
        let last_throttled = polls.iter().rfind(|poll| poll.throttle_reasons.is_some_and(is_throttled));
        if may_cut && let Some(poll) = last_throttled {
            from_s = from_s.max(poll.time_s + self.response.update_s());
        }
        // A load that is let throttle has no steady clock to wait for.
        if may_cut || last_throttled.is_none() {
            from_s = from_s.max(self.clock_settled_s(session, target, window)?);
        }
        let (last_change_s, _) = trace.last()?;
        let steady = Window { start_s: from_s, end_s: window.end_s - DELIVERY_S };
        if last_change_s > from_s && is_covered(session, steady) { Some(from_s) } else { None }
    }

    /// When power had caught up with the clock's last change. `None` while a floor's clock lingers.
    fn clock_settled_s(&self, session: &Session, target: Target, window: Window) -> Option<f64> {
        let clocks = Trace::of_clock(&session.recent, window);
        let Some((_, clock_mhz)) = clocks.last() else { return Some(window.start_s) };
        let may_linger = window.end_s < self.last_load_s + session.method.sweep.linger_s + LINGER_SLACK_S;
        let is_floor = target.benchmark.role == Role::Floor;
        // The fit corrects a load for a clock that follows it.
        let tolerance =
            if is_floor { session.method.fit.clock_tolerance() } else { session.method.fit.clock_correction() };
        if is_floor && may_linger && self.is_off_clock(clock_mhz, tolerance) {
            return None;
        }
        let flat_s = clocks.flat_from_s(tolerance * clock_mhz)?;
        if flat_s <= window.start_s + STALE_REASONS_S + self.response.update_s() {
            return Some(window.start_s);
        }
        // Power follows a change of clock as slowly as it follows a change of load.
        Some(flat_s + self.response.settle_s())
    }

    /// Learns from a steady plateau, and says what is still wrong with it.
    fn conclude(&mut self, session: &Session, target: Target, series: &Series, settle_s: f64) -> Option<Disturbance> {
        let window = series.window();
        let is_load = target.benchmark.role != Role::Floor;
        if is_load {
            self.last_load_s = window.end_s;
        }
        if series.has_paused(settle_s) {
            return Some(Disturbance::Stall);
        }
        let steady = Window { start_s: window.start_s + settle_s, ..window };
        let Power { trace, level_w, step_w } = Power::during(session, window)?;
        self.response.learn_noise(&trace, steady.start_s);
        let conditions = session.recent.conditions(steady);
        if !is_load || is_throttled(conditions.throttle_reasons) {
            return None;
        }
        self.response.learn_ramp(&trace, window.start_s, level_w, step_w);
        let clock_mhz = conditions.clock_mhz?;
        let has_drifted = self.is_off_clock(clock_mhz, session.method.fit.clock_correction());
        self.clocks_mhz.push_back(clock_mhz);
        self.clocks_mhz.drain(..self.clocks_mhz.len().saturating_sub(CLOCKS_REMEMBERED));
        if has_drifted { Some(Disturbance::ClockDrift) } else { None }
    }

    /// Why a plateau never became steady.
    fn diagnose(&mut self, session: &Session, window: Window) -> Disturbance {
        let late = Window { start_s: (window.start_s + window.end_s) / 2.0, end_s: window.end_s - DELIVERY_S };
        let last = Window { start_s: late.end_s - self.response.measure_s(), ..late };
        if !is_covered(session, late) || !is_covered(session, last) {
            return Disturbance::SensorGap;
        }
        let trace = Trace::of_power(&session.recent, session.bench.sensor, late);
        let stuck_s = (5.0 * self.response.update_s()).max(late.duration_s() / 4.0);
        if trace.longest_unchanged_s(late) > stuck_s {
            return Disturbance::StuckSensor;
        }
        self.response.learn_noise(&trace, late.start_s);
        Disturbance::Unsteady
    }
}
