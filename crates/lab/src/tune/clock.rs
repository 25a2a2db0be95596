//! Holds the card at each configuration's clock, and puts back what it was found with.

use crate::{Error, Host, RigSpec};
use picojoule_bench::{Bench, ClockChoice, ClockHabits, Setting, resting_clock_mhz};
use picojoule_types::Launch;

/// The lock is undone when this is dropped.
pub struct ClockKeeper {
    resting_mhz: Option<u32>,
    /// Known once the default has run.
    habits: Option<ClockHabits>,
    held: Option<(u32, Setting)>,
}

impl ClockKeeper {
    /// Before the rig is opened, which wakes the card.
    pub fn new(rig: &RigSpec, host: &mut dyn Host) -> Result<Self, Error> {
        Ok(Self { resting_mhz: resting_clock_mhz(rig, host)?, habits: None, held: None })
    }

    /// `launch` takes `once_s`, and shows what the card does by itself before the first lock.
    pub fn hold(
        &mut self,
        bench: &mut Bench,
        mhz: u32,
        launch: &Launch,
        once_s: f64,
        deadline_s: f64,
    ) -> Result<(), Error> {
        if self.held.as_ref().is_some_and(|(held_mhz, _)| *held_mhz == mhz) {
            return Ok(());
        }
        let habits = match self.habits {
            Some(habits) => habits,
            None => bench.clock_habits(self.resting_mhz, launch, once_s, deadline_s)?,
        };
        self.habits = Some(habits);
        self.release()?;
        self.held = Some(bench.lock_clock(ClockChoice::Mhz(mhz), habits)?);
        Ok(())
    }

    pub fn release(&mut self) -> Result<(), Error> {
        if let Some((_, mut setting)) = self.held.take() {
            setting.undo()?;
        }
        Ok(())
    }
}
