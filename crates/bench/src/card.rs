//! A card that other programs run on, under a power limit or a clock of our choice.

use crate::host::start_worker;
use crate::lock::{POLL_S, is_idle, lowest_clock_mhz};
use crate::settings::{self, Kind};
use crate::state::RigLock;
use crate::{BenchError, ClockHabits, Host, RigSpec, Setting};
use picojoule_gpu::{Control, Extras, NvmlTelemetry, Telemetry};
use picojoule_types::{Device, NvmlSample, spoiling_reasons};
use std::{sync::mpsc, thread, time::Duration};

/// No other picojoule gets the card until this is dropped.
pub struct Card {
    /// What CUDA says of it.
    pub device: Device,
    /// The lowest power limit that it takes.
    pub lowest_limit_w: f64,
    /// The limit that it was found with.
    pub own_limit_w: f64,
    _lock: RigLock,
}

/// What a card's clock did by itself under a program.
pub struct OwnClock {
    /// The median while it was awake, by the power that it drew above its least. `None` if it never was.
    pub usual_mhz: Option<u32>,
    /// For [`Card::lock_clock`].
    pub habits: ClockHabits,
}

fn poll_until(uuid: &str, ended: &mpsc::Receiver<()>) -> Result<Vec<NvmlSample>, BenchError> {
    let mut nvml = NvmlTelemetry::open(uuid)?;
    let mut polls = Vec::new();
    while ended.recv_timeout(Duration::from_secs_f64(POLL_S)) == Err(mpsc::RecvTimeoutError::Timeout) {
        polls.push(nvml.read(0.0, Extras::default()));
    }
    Ok(polls)
}

/// Of `polls` that are sorted by clock. Between kernels a card can sit at a higher one, so each counts by its work.
fn median_mhz(polls: &[NvmlSample]) -> Option<u32> {
    /// Where the power is unknown or never moves, all count alike.
    const LEAST_WEIGHT_W: f64 = 1.0;
    let power_w = |poll: &NvmlSample| poll.instant_w.or(poll.usage_w);
    let least_w = polls.iter().filter_map(power_w).fold(f64::INFINITY, f64::min);
    let weight_w = |poll: &NvmlSample| power_w(poll).map_or(0.0, |watts| watts - least_w) + LEAST_WEIGHT_W;
    let mut left_w = polls.iter().map(weight_w).sum::<f64>() / 2.0;
    for poll in polls {
        left_w -= weight_w(poll);
        if left_w < 0.0 {
            return poll.sm_clock_mhz;
        }
    }
    None
}

impl Card {
    /// Fails if a killed run left its limit lowered, as that would pass for its own.
    pub fn open(spec: &RigSpec, host: &dyn Host) -> Result<Self, BenchError> {
        if spec.simulation.is_some() {
            return Err(BenchError::RunsNoPrograms);
        }
        let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
        let lock = RigLock::take(&device.uuid)?;
        let limits_mw = NvmlTelemetry::open(&device.uuid)?.power_limits_mw()?;
        if let Some(owed_mw) = settings::left_behind(&device.uuid, Kind::Limit) {
            return Err(BenchError::LeftCapped { owed_mw });
        }
        Ok(Self {
            device,
            lowest_limit_w: f64::from(limits_mw.lowest) / 1000.0,
            own_limit_w: f64::from(limits_mw.set) / 1000.0,
            _lock: lock,
        })
    }

    /// Lowers the limit until the setting is undone or dropped. Never raises it.
    pub fn lower_limit(&self, cap_w: f64) -> Result<Setting, BenchError> {
        if cap_w >= self.own_limit_w {
            return Ok(Setting::none());
        }
        settings::lower_limit(Box::new(NvmlTelemetry::open(&self.device.uuid)?), &self.device.uuid, cap_w)
    }

    /// Reads the clock at rest, and then while `work` runs. Fails if a killed run left it locked.
    pub fn watch_clock<T>(&self, work: impl FnOnce() -> T) -> Result<(T, OwnClock), BenchError> {
        let uuid = &self.device.uuid;
        if let Some(mhz) = settings::left_behind(uuid, Kind::Clock) {
            return Err(BenchError::LeftLocked { mhz });
        }
        let resting_mhz = Some(lowest_clock_mhz(uuid)?);
        let (_, highest_mhz) = NvmlTelemetry::open(uuid)?.usual_and_highest_mhz()?;
        let (running, ended) = mpsc::channel();
        let (outcome, polls) = thread::scope(|scope| {
            let poller = scope.spawn(move || poll_until(uuid, &ended));
            let outcome = work();
            drop(running);
            (outcome, poller.join())
        });
        let mut awake = polls.map_err(|_| BenchError::Gaps)??;
        awake.retain(|poll| poll.sm_clock_mhz.is_some_and(|mhz| !is_idle(mhz, highest_mhz)));
        awake.sort_by_key(|poll| poll.sm_clock_mhz);
        let usual_mhz = median_mhz(&awake);
        awake.retain(|poll| spoiling_reasons(poll.throttle_reasons.unwrap_or(0)).is_empty());
        Ok((outcome, OwnClock { usual_mhz, habits: ClockHabits { resting_mhz, loaded_mhz: median_mhz(&awake) } }))
    }

    /// Locks the clock until the setting is undone or dropped.
    pub fn lock_clock(&self, mhz: u32, habits: ClockHabits) -> Result<Setting, BenchError> {
        habits.lock(Box::new(NvmlTelemetry::open(&self.device.uuid)?), &self.device.uuid, mhz)
    }

    /// The chip's, now.
    pub fn temperature_c(&self) -> Option<f64> {
        let mut nvml = NvmlTelemetry::open(&self.device.uuid).ok()?;
        nvml.read(0.0, Extras::default()).temperature_c.map(f64::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_clock_is_that_of_its_work_and_not_of_its_pauses() {
        let poll = |mhz, watts| NvmlSample { sm_clock_mhz: Some(mhz), instant_w: watts, ..NvmlSample::default() };
        let polls = [vec![poll(1980, Some(300.0)); 3], vec![poll(2055, Some(90.0)); 12]].concat();
        assert_eq!(median_mhz(&polls), Some(1980));
        assert_eq!(median_mhz(&[poll(1500, None), poll(1980, None), poll(2055, None)]), Some(1980));
        assert_eq!(median_mhz(&[]), None);
    }
}
