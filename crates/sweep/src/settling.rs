//! Checks the usual plateaus against a few long ones, and lengthens them if they end before the power has settled.

use crate::ladder::ALL_SMS;
use crate::session::Target;
use crate::{SweepError, SweepWarning, sweep::Sweep};
use picojoule_types::{Benchmark, IssueRate, Plateau, Purpose, Window};

/// Each must show the shortfall, since one alone may have met a hidden load.
pub const LONG_HOLDS: usize = 2;
/// Longer plateaus get longer checks, so many times at most.
const MOST_ROUNDS: usize = 3;
/// A difference within so many times the sensor's noise shows nothing.
const NOISE_DEVIATIONS: f64 = 1.5;
const STEPS_TRIED: u32 = 20;

/// What a long plateau shows of the usual one.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shortfall {
    /// Of the step, which the usual one misses.
    share: f64,
    /// After this much, it misses half of what is allowed.
    needed_settle_s: f64,
}

/// One step from a light load to a long plateau.
struct Step<F> {
    /// Over a window, in time from the step.
    power_w: F,
    before_w: f64,
    length_s: f64,
}

impl<F: Fn(Window) -> Option<f64>> Step<F> {
    /// `None` if the `usual` window misses no more than the `allowed` share and `noise_w`.
    fn shortfall(&self, usual: Window, allowed: f64, noise_w: f64) -> Option<Shortfall> {
        let late = Window { start_s: self.length_s * 2.0 / 3.0, end_s: self.length_s };
        let late_w = (self.power_w)(late)?;
        let step_w = late_w - self.before_w;
        let missed_w =
            |start_s| Some(late_w - (self.power_w)(Window { start_s, end_s: start_s + usual.duration_s() })?);
        let usual_missed_w = missed_w(usual.start_s)?;
        if step_w <= 0.0 || usual_missed_w <= allowed * step_w + noise_w {
            return None;
        }
        let stride_s = (late.start_s - usual.start_s) / f64::from(STEPS_TRIED);
        let mut starts_s = (1..STEPS_TRIED).map(|step| usual.start_s + stride_s * f64::from(step));
        let enough_s = starts_s.find(|&start_s| missed_w(start_s).is_some_and(|watts| watts <= allowed * step_w / 2.0));
        Some(Shortfall { share: usual_missed_w / step_w, needed_settle_s: enough_s.unwrap_or(late.start_s) })
    }
}

impl<'k> Sweep<'_, 'k> {
    pub fn check_plateau_length(&mut self) -> Result<(), SweepError> {
        let mut first_share = None;
        for _ in 0..MOST_ROUNDS {
            let Some(shortfall) = self.least_shortfall()? else { break };
            first_share.get_or_insert(shortfall.share);
            self.holder.response.least_settle_s = shortfall.needed_settle_s;
        }
        if let Some(share) = first_share {
            let settle_s = self.holder.response.settle_s();
            self.session.journal.warn(SweepWarning::PlateausLengthened { percent: 100.0 * share, settle_s });
        }
        Ok(())
    }

    /// `None` unless every long plateau shows one.
    fn least_shortfall(&mut self) -> Result<Option<Shortfall>, SweepError> {
        let Some(length_s) = self.timing().long_hold_s() else { return Ok(None) };
        let reference = self.session.kernels.reference()?;
        let mut found = Vec::new();
        for _ in 0..LONG_HOLDS {
            self.announce("a long plateau", self.timing().plateau_s + length_s)?;
            found.push(self.retry_when_clear(|sweep| sweep.step_up(reference, length_s))?);
        }
        let all: Option<Vec<Shortfall>> = found.into_iter().collect();
        Ok(all.into_iter().flatten().min_by(|a, b| a.needed_settle_s.total_cmp(&b.needed_settle_s)))
    }

    fn step_up(&mut self, reference: &'k Benchmark, length_s: f64) -> Result<Option<Shortfall>, SweepError> {
        self.visit(self.target(Purpose::LoadStep, reference, IssueRate::High), 1)?;
        self.hold_long(reference, length_s)?;
        let [.., light, long] = &self.session.history[..] else { return Ok(None) };
        if light.disturbance.or(long.disturbance).is_some() || self.plan.order.fixed_s.is_some() {
            return Ok(None);
        }
        Ok(self.shortfall_of(light, long))
    }

    fn shortfall_of(&self, light: &Plateau, long: &Plateau) -> Option<Shortfall> {
        let power_w = |window| self.session.recent.power_w(self.session.bench.sensor, window);
        let step = Step {
            power_w: |own: Window| {
                power_w(Window { start_s: long.start_s + own.start_s, end_s: long.start_s + own.end_s })
            },
            before_w: power_w(light.steady_window())?,
            length_s: long.end_s - long.start_s,
        };
        let response = &self.holder.response;
        let usual = Window { start_s: response.settle_s(), end_s: response.plateau_s() };
        step.shortfall(usual, self.plan.method.sweep.shortfall_percent / 100.0, NOISE_DEVIATIONS * response.noise_w())
    }

    /// At the high rate that its visits have settled on. Returns whether it ran to its end.
    pub fn hold_long(&mut self, benchmark: &'k Benchmark, length_s: f64) -> Result<bool, SweepError> {
        if !self.rates.contains_key(benchmark.id.as_str()) {
            self.visit(self.target(Purpose::Row, benchmark, IssueRate::High), ALL_SMS)?;
        }
        let Some(rates) = self.rates.get(benchmark.id.as_str()) else { return Ok(false) };
        let target = Target {
            shape: rates.shape(IssueRate::High),
            ..self.target(Purpose::LongHold, benchmark, IssueRate::High)
        };
        let settle_s = self.holder.response.settle_s();
        self.survive_fault(target, |sweep| {
            let plateau = sweep.session.visit(target, settle_s, length_s - settle_s)?;
            sweep.note_if_stream(benchmark, &plateau);
            crate::visits::blocked_by(&plateau)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step of 100 W, of which `late_share` comes with a time constant of 1 s.
    fn shortfall(late_share: f64) -> Option<Shortfall> {
        let power_w = |window: Window| {
            let left = ((-window.start_s).exp() - (-window.end_s).exp()) / window.duration_s();
            Some(200.0 - 100.0 * late_share * left)
        };
        Step { power_w, before_w: 100.0, length_s: 9.0 }.shortfall(Window { start_s: 0.5, end_s: 0.75 }, 0.03, 1.0)
    }

    #[test]
    fn only_a_step_that_is_far_from_over_lengthens_the_plateaus() {
        assert_eq!(shortfall(0.06), None);
        let found = shortfall(0.2).unwrap();
        assert!((found.share - 0.107).abs() < 0.002, "{found:?}");
        // 20 W x 0.885 x exp(-t) falls to 1.5 W at 2.47 s.
        assert!((2.45..2.75).contains(&found.needed_settle_s), "{found:?}");
    }
}
