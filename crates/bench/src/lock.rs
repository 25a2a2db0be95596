//! Tells from a card's behaviour whether its clock is already locked, which NVML cannot say.

use crate::host::start_worker;
use crate::settings::{self, Kind};
use crate::{Bench, BenchError, Host, RigSpec, Setting};
use picojoule_gpu::{Control, Extras, NvmlTelemetry, Telemetry};
use picojoule_types::{Clock, Launch, SystemClock, Window, spoiling_reasons};
use std::fmt;

/// A card that is left alone falls below this share of its highest clock...
const IDLE_SHARE: f64 = 0.35;
/// ...within this time of its last process.
const FALLING_S: f64 = 6.0;
pub(crate) const POLL_S: f64 = 0.1;
/// The clock under load is read in the second half of so long, and the load is repeated for up to so long.
const LOAD_S: f64 = 1.2;
const PATIENCE_S: f64 = 20.0;
/// Two readings of one locked clock differ by no more than this share.
const SAME_CLOCK: f64 = 0.02;

/// The lowest clock of a card on which nothing of ours has run yet. `None` for a simulated one, which starts afresh.
///
/// A CUDA context keeps any card's clock up, so this must be asked before its bench is opened.
pub fn resting_clock_mhz(spec: &RigSpec, host: &dyn Host) -> Result<Option<u32>, BenchError> {
    if spec.simulation.is_some() {
        return Ok(None);
    }
    let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
    lowest_clock_mhz(&device.uuid).map(Some)
}

/// Waits for an idle card's clock to fall.
pub(crate) fn lowest_clock_mhz(uuid: &str) -> Result<u32, BenchError> {
    let mut nvml = NvmlTelemetry::open(uuid)?;
    let (_, highest_mhz) = nvml.usual_and_highest_mhz()?;
    let clock = SystemClock::start();
    let mut lowest_mhz = highest_mhz;
    while !is_idle(lowest_mhz, highest_mhz) && clock.now_s() < FALLING_S {
        clock.sleep_s(POLL_S);
        lowest_mhz = lowest_mhz.min(nvml.read(0.0, Extras::default()).sm_clock_mhz.unwrap_or(u32::MAX));
    }
    Ok(lowest_mhz)
}

pub(crate) fn is_idle(mhz: u32, highest_mhz: u32) -> bool {
    f64::from(mhz) < IDLE_SHARE * f64::from(highest_mhz)
}

fn is_same(a_mhz: u32, b_mhz: u32) -> bool {
    f64::from(a_mhz.abs_diff(b_mhz)) <= SAME_CLOCK * f64::from(a_mhz.max(b_mhz))
}

/// What a card did before any lock of ours.
#[derive(Clone, Copy, Debug)]
pub struct ClockHabits {
    /// See [`resting_clock_mhz`].
    pub resting_mhz: Option<u32>,
    /// Under a load that nothing throttled. `None` if something did.
    pub loaded_mhz: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum EarlierLock {
    None,
    At(u32),
    /// Something holds the clock, and locking it again afterwards might not restore that.
    Unclear,
}

impl fmt::Display for ClockHabits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = |mhz: Option<u32>| mhz.map_or("unknown".into(), |mhz| format!("{mhz} MHz"));
        write!(out, "{} at rest, {} under load", clock(self.resting_mhz), clock(self.loaded_mhz))
    }
}

impl Bench {
    /// Reads the clock under `launch`, which takes `once_s`. `resting_mhz` is from [`resting_clock_mhz`].
    ///
    /// Fails if NVML gives no reading, since a low lock would then pass for an idle clock and be lost.
    pub fn clock_habits(
        &mut self,
        resting_mhz: Option<u32>,
        launch: &Launch,
        once_s: f64,
        deadline_s: f64,
    ) -> Result<ClockHabits, BenchError> {
        let unknown = ClockHabits { resting_mhz, loaded_mhz: None };
        let began_s = self.clock.now_s();
        // On a busy host, the launches can come out too brief for any poll.
        while self.clock.now_s() < began_s + PATIENCE_S {
            self.run_batch(launch, (LOAD_S / once_s).round(), deadline_s)?;
            let end_s = self.clock.now_s();
            let late = Window { start_s: f64::midpoint(began_s, end_s), end_s };
            let readings = self.sensors.drain();
            if !spoiling_reasons(readings.conditions(late).throttle_reasons).is_empty() {
                return Ok(unknown);
            }
            let loaded_mhz = readings.nvml_within(late).iter().filter_map(|poll| poll.sm_clock_mhz).min();
            if loaded_mhz.is_some() {
                return Ok(ClockHabits { resting_mhz, loaded_mhz });
            }
        }
        Err(BenchError::ClockAlreadyHeld { habits: unknown.to_string() })
    }
}

impl ClockHabits {
    /// Locks the card's clock. A lock that these habits show is put back afterwards; one that could not be is an error.
    pub(crate) fn lock(self, control: Box<dyn Control>, uuid: &str, mhz: u32) -> Result<Setting, BenchError> {
        let (usual_mhz, highest_mhz) = control.usual_and_highest_mhz()?;
        let earlier_mhz = match self.earlier_lock(usual_mhz, highest_mhz) {
            _ if settings::left_behind(uuid, Kind::Clock).is_some() => None,
            EarlierLock::None => None,
            EarlierLock::At(earlier_mhz) => Some(earlier_mhz),
            // Whatever holds it, it is where it is wanted.
            EarlierLock::Unclear if [self.resting_mhz, self.loaded_mhz] == [Some(mhz); 2] => return Ok(Setting::none()),
            EarlierLock::Unclear => return Err(BenchError::ClockAlreadyHeld { habits: self.to_string() }),
        };
        settings::lock_clock(control, uuid, mhz, earlier_mhz)
    }

    fn earlier_lock(self, usual_mhz: Option<u32>, highest_mhz: u32) -> EarlierLock {
        let Some(resting_mhz) = self.resting_mhz else { return EarlierLock::None };
        if self.loaded_mhz.is_some_and(|loaded_mhz| is_same(resting_mhz, loaded_mhz)) {
            // Some cards rest at one of these of their own accord.
            let may_be_its_own =
                usual_mhz.into_iter().chain([highest_mhz]).any(|own_mhz| is_same(own_mhz, resting_mhz));
            return if may_be_its_own { EarlierLock::Unclear } else { EarlierLock::At(resting_mhz) };
        }
        // A lock can also be a range, of which only the ends show.
        let is_held_up = !is_idle(resting_mhz, highest_mhz);
        let is_held_down =
            self.loaded_mhz.zip(usual_mhz).is_some_and(|(own, usual)| own < usual && !is_same(own, usual));
        if is_held_up || is_held_down { EarlierLock::Unclear } else { EarlierLock::None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_told_from_a_free_clock_or_left_open() {
        let lock = |resting_mhz, loaded_mhz, usual_mhz| {
            ClockHabits { resting_mhz: Some(resting_mhz), loaded_mhz }.earlier_lock(usual_mhz, 3165)
        };
        assert_eq!(lock(210, Some(2805), None), EarlierLock::None);
        assert_eq!(lock(210, Some(2805), Some(2550)), EarlierLock::None);
        assert_eq!(lock(210, None, Some(2550)), EarlierLock::None);
        assert_eq!(lock(1500, Some(1500), None), EarlierLock::At(1500));
        assert_eq!(lock(600, Some(600), Some(2550)), EarlierLock::At(600));
        assert_eq!(lock(2550, Some(2550), Some(2550)), EarlierLock::Unclear);
        assert_eq!(lock(1500, Some(2805), None), EarlierLock::Unclear);
        assert_eq!(lock(210, Some(1500), Some(2550)), EarlierLock::Unclear);
    }
}
