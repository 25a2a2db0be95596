//! The air that the cards of a box share, when each runs on a virtual clock in a thread of its own.
//!
//! After each simulated second a card waits for its neighbours to get as far, so that a run repeats exactly.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// The cards that run at one time.
#[derive(Debug, Default)]
pub struct Air {
    cards: Mutex<Vec<Draws>>,
    changed: Condvar,
}

#[derive(Debug)]
struct Draws {
    index: u32,
    /// Above idle, in each second so far.
    watts: Vec<f64>,
    has_left: bool,
}

impl Air {
    /// Each of these cards must [leave](Self::leave) in the end, or its neighbours wait for ever.
    pub fn among(indices: impl IntoIterator<Item = u32>) -> Arc<Self> {
        let cards = indices.into_iter().map(|index| Draws { index, watts: Vec::new(), has_left: false }).collect();
        Arc::new(Self { cards: Mutex::new(cards), changed: Condvar::new() })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Draws>> {
        self.cards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This card draws no more.
    pub fn leave(&self, index: u32) {
        for card in self.lock().iter_mut().filter(|card| card.index == index) {
            card.has_left = true;
        }
        self.changed.notify_all();
    }

    /// Notes what a card drew in its last second, and returns what its neighbours drew in theirs.
    pub(crate) fn exchange(&self, index: u32, watts: f64) -> f64 {
        let mut cards = self.lock();
        let Some(own) = cards.iter_mut().find(|card| card.index == index) else { return 0.0 };
        let second = own.watts.len();
        own.watts.push(watts);
        self.changed.notify_all();
        let is_neighbour = |card: &&Draws| card.index.abs_diff(index) == 1;
        while cards.iter().filter(is_neighbour).any(|card| !card.has_left && card.watts.len() <= second) {
            cards = self.changed.wait(cards).unwrap_or_else(PoisonError::into_inner);
        }
        cards.iter().filter(is_neighbour).filter_map(|card| card.watts.get(second)).sum()
    }
}
