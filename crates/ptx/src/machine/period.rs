//! Finds the period of a loop whose registers come round, as a ring's index or two swapped pointers do.

use super::axes::LONGEST_PERIOD;

/// A period is believed once it has been seen this many times.
const REPEATS: usize = 3;
const MOST_STEPS: u64 = 200_000;

/// One lane of each register, trip by trip.
#[derive(Default)]
pub struct History {
    trips: Vec<Vec<u64>>,
    began_at_step: u64,
}

impl History {
    /// Returns the period once enough trips are known: 1 if nothing comes round.
    pub fn record(&mut self, registers: Vec<u64>, step: u64) -> Option<u64> {
        if self.trips.last().is_none_or(|last| last.len() != registers.len()) {
            *self = Self { trips: Vec::new(), began_at_step: step };
        }
        self.trips.push(registers);
        let is_enough = self.trips.len() > REPEATS * LONGEST_PERIOD as usize || step - self.began_at_step > MOST_STEPS;
        if !is_enough {
            return None;
        }
        let periods = (0..self.trips[0].len()).filter_map(|register| self.period_of(register));
        Some(periods.fold(1, common_period))
    }

    fn period_of(&self, register: usize) -> Option<u64> {
        let period = (1..=self.trips.len() / REPEATS).find(|&period| self.gains_evenly(register, period))?;
        Some(period as u64)
    }

    fn gains_evenly(&self, register: usize, period: usize) -> bool {
        let pairs = self.trips.iter().zip(&self.trips[period..]);
        let mut gains = pairs.map(|(before, after)| after[register].wrapping_sub(before[register]));
        gains.next().is_some_and(|first| gains.all(|gain| gain == first))
    }
}

/// The least common multiple, or `all` if that is too long.
pub fn common_period(all: u64, period: u64) -> u64 {
    let common = (1..=period).map(|times| all * times).find(|both| both % period == 0);
    common.filter(|&both| both <= LONGEST_PERIOD).unwrap_or(all)
}
