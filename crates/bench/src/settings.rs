//! Changes a GPU's clock or power limit for a while.
//!
//! Each change is undone on every way out but `kill -9`, after which a note remains. The note is written first, so
//! that no moment has a change without one.

use crate::{BenchError, state};
use picojoule_gpu::Control;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The clock to lock a card to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockChoice {
    /// The card's default application clock, or without one the clock that it holds under load.
    Usual,
    /// This one.
    Mhz(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Its note holds the limit to go back to, in milliwatts.
    Limit,
    /// Its note holds the clock that was locked to.
    Clock,
}

impl Kind {
    fn note(self) -> &'static str {
        match self {
            Self::Limit => "limit",
            Self::Clock => "clocks",
        }
    }
}

/// The note of the clock that somebody else had locked a card to, before we did.
const EARLIER_LOCK: &str = "earlier-clocks";

/// A card's UUID, and what was changed on it.
type Key = (String, Kind);

/// All that this process has changed, where the thread that waits for signals can reach it.
static CHANGED: Mutex<BTreeMap<Key, Box<dyn Control>>> = Mutex::new(BTreeMap::new());

fn changed() -> MutexGuard<'static, BTreeMap<Key, Box<dyn Control>>> {
    CHANGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One change to one card, which is undone when this is dropped.
#[must_use]
pub struct Setting(Option<Key>);

impl Setting {
    /// Stands for a card that was left as it is.
    pub fn none() -> Self {
        Self(None)
    }

    /// Undoes it now, so that a failure can be reported.
    pub fn undo(&mut self) -> Result<(), BenchError> {
        let Some(key) = self.0.take() else { return Ok(()) };
        // Held to the end, so that a signal cannot end the program halfway.
        let mut changed = changed();
        match changed.remove(&key) {
            Some(mut control) => undo(control.as_mut(), &key.0, key.1),
            None => Ok(()),
        }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if let Err(error) = self.undo() {
            tracing::error!("{error}; `picojoule doctor --fix` tries again");
        }
    }
}

/// Undoes what this process has set on any GPU. For a program that is about to end without unwinding.
///
/// One card's failure does not keep the others from being restored.
pub fn undo_settings() -> Result<(), BenchError> {
    let mut changed = changed();
    let mut outcome = Ok(());
    while let Some(((uuid, kind), mut control)) = changed.pop_first() {
        outcome = outcome.and(undo(control.as_mut(), &uuid, kind));
    }
    outcome
}

/// The figure in the note of a change that has not been undone.
pub(crate) fn left_behind(uuid: &str, kind: Kind) -> Option<u32> {
    state::read_note(uuid, kind.note())
}

pub(crate) fn undo(control: &mut dyn Control, uuid: &str, kind: Kind) -> Result<(), BenchError> {
    match kind {
        Kind::Clock => match state::read_note(uuid, EARLIER_LOCK) {
            Some(earlier_mhz) => control.lock_clock(earlier_mhz).map_err(BenchError::StillLocked)?,
            None => control.unlock_clock().map_err(BenchError::StillLocked)?,
        },
        Kind::Limit => {
            let Some(owed_mw) = left_behind(uuid, kind) else { return Ok(()) };
            control.set_power_limit_mw(owed_mw).map_err(BenchError::StillCapped)?;
        }
    }
    state::remove_note(uuid, kind.note())?;
    if kind == Kind::Clock {
        // Usually there is none.
        let _ = state::remove_note(uuid, EARLIER_LOCK);
    }
    Ok(())
}

/// Undoing it locks the clock to `earlier_mhz`, if that is given. What a killed run noted stands in for it.
pub(crate) fn lock_clock(
    mut control: Box<dyn Control>,
    uuid: &str,
    mhz: u32,
    earlier_mhz: Option<u32>,
) -> Result<Setting, BenchError> {
    let mut changed = changed();
    let note = Kind::Clock.note();
    let was_noted = left_behind(uuid, Kind::Clock).is_some();
    if !was_noted {
        let _ = state::remove_note(uuid, EARLIER_LOCK);
        if let Some(earlier_mhz) = earlier_mhz {
            state::write_note(uuid, EARLIER_LOCK, earlier_mhz)?;
        }
        state::write_note(uuid, note, mhz)?;
    }
    if let Err(error) = control.lock_clock(mhz) {
        if !was_noted {
            // The card's refusal is what the user needs to hear of.
            let _ = state::remove_note(uuid, note);
        }
        return Err(error.into());
    }
    if was_noted {
        // The older note serves as well, should this one fail.
        let _ = state::write_note(uuid, note, mhz);
    }
    let key = (uuid.to_owned(), Kind::Clock);
    changed.insert(key.clone(), control);
    Ok(Setting(Some(key)))
}

pub(crate) fn lower_limit(mut control: Box<dyn Control>, uuid: &str, cap_w: f64) -> Result<Setting, BenchError> {
    let mut changed = changed();
    let note = Kind::Limit.note();
    state::write_note(uuid, note, control.power_limits_mw()?.set)?;
    if let Err(error) = control.set_power_limit_mw((cap_w * 1000.0).round() as u32) {
        let _ = state::remove_note(uuid, note);
        return Err(error.into());
    }
    let key = (uuid.to_owned(), Kind::Limit);
    changed.insert(key.clone(), control);
    Ok(Setting(Some(key)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use picojoule_gpu::{GpuError, PowerLimits};
    use std::sync::Arc;

    #[derive(Clone, Copy, Debug, PartialEq)]
    struct State {
        locked_mhz: Option<u32>,
        limit_mw: u32,
        is_lost: bool,
    }

    const AS_FOUND: State = State { locked_mhz: None, limit_mw: 300_000, is_lost: false };

    #[derive(Clone)]
    struct FakeCard(Arc<Mutex<State>>);

    impl FakeCard {
        fn new() -> Self {
            Self(Arc::new(Mutex::new(AS_FOUND)))
        }

        fn state(&self) -> State {
            *self.0.lock().unwrap()
        }

        fn change(&self, change: impl FnOnce(&mut State)) -> Result<(), GpuError> {
            if self.state().is_lost {
                return Err(GpuError::NoGpu);
            }
            change(&mut self.0.lock().unwrap());
            Ok(())
        }
    }

    impl Control for FakeCard {
        fn usual_and_highest_mhz(&self) -> Result<(Option<u32>, u32), GpuError> {
            Ok((Some(1400), 2000))
        }

        fn lock_clock(&mut self, mhz: u32) -> Result<(), GpuError> {
            self.change(|state| state.locked_mhz = Some(mhz))
        }

        fn unlock_clock(&mut self) -> Result<(), GpuError> {
            self.change(|state| state.locked_mhz = None)
        }

        fn power_limits_mw(&self) -> Result<PowerLimits, GpuError> {
            Ok(PowerLimits { lowest: 100_000, set: self.state().limit_mw })
        }

        fn set_power_limit_mw(&mut self, milliwatts: u32) -> Result<(), GpuError> {
            self.change(|state| state.limit_mw = milliwatts)
        }
    }

    #[test]
    fn several_cards_are_set_and_restored_each_on_its_own() {
        let cards = [FakeCard::new(), FakeCard::new(), FakeCard::new()];
        let uuids = [0, 1, 2].map(|index| format!("GPU-test-{}-{index}", std::process::id()));
        let first = lock_clock(Box::new(cards[0].clone()), &uuids[0], 900, None).unwrap();
        let _second = lock_clock(Box::new(cards[1].clone()), &uuids[1], 1200, None).unwrap();
        let _third = lock_clock(Box::new(cards[2].clone()), &uuids[2], 1500, None).unwrap();
        let _limit = lower_limit(Box::new(cards[2].clone()), &uuids[2], 150.0).unwrap();

        drop(first);
        assert_eq!(cards[0].state(), AS_FOUND);
        assert_eq!(left_behind(&uuids[0], Kind::Clock), None);
        assert_eq!(cards[1].state().locked_mhz, Some(1200));
        assert_eq!(cards[2].state().limit_mw, 150_000);

        cards[1].change(|state| state.is_lost = true).unwrap();
        assert!(matches!(undo_settings(), Err(BenchError::StillLocked(_))));
        assert_eq!(cards[2].state(), AS_FOUND);
        assert_eq!(left_behind(&uuids[1], Kind::Clock), Some(1200));
        state::remove_note(&uuids[1], Kind::Clock.note()).unwrap();
    }
}
