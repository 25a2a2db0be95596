//! Notices threads whose arithmetic has come round, as a point inside the Mandelbrot set does.
//!
//! Such a thread repeats itself from there on, so only a counter can still take it out of its loop.

use crate::machine::value::{Lanes, first_lane, mask_of};
use crate::semantics::sign_extend;

/// Over fewer trips, a float that circles in its last digits can seem to count.
const LEAST_AGE: u64 = 24;

/// A register's lanes and its bits.
pub type Slot<'r> = (&'r Lanes, u32);

/// Compares each trip with one that is marked, and marks anew after twice as many trips each time, by Brent's method.
#[derive(Default)]
pub struct Recurrence {
    marked_trip: u64,
    marked: Vec<Lanes>,
    /// In the trip after the marked one.
    gains: Vec<Lanes>,
    /// The lanes that have come round, and by register, those in which it counted on meanwhile.
    returned: u32,
    counting: Vec<u32>,
}

/// How a register goes on once the threads have come round.
#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    Repeats,
    /// By so much in each trip, if that is the same in all lanes.
    Counts(Option<i64>),
}

impl Recurrence {
    /// Takes in the registers at the end of a trip.
    pub fn observe(&mut self, slots: &[Slot], active: u32, trip: u64) {
        let age = trip - self.marked_trip;
        if slots.len() != self.marked.len() {
            *self = Self { counting: vec![0; slots.len()], ..Self::default() };
        } else if age == 1 {
            let gain = |((now, _), then): (&Slot, &Lanes)| std::array::from_fn(|at| now[at].wrapping_sub(then[at]));
            self.gains = slots.iter().zip(&self.marked).map(gain).collect();
            return;
        } else if !self.gains.is_empty() && age <= self.marked_trip {
            if age >= LEAST_AGE {
                self.compare(slots, active, age);
            }
            return;
        }
        self.marked_trip = trip;
        self.marked = slots.iter().map(|(lanes, _)| **lanes).collect();
        self.gains.clear();
    }

    fn compare(&mut self, slots: &[Slot], active: u32, age: u64) {
        let mut lanes = active & !self.returned;
        for (((now, bits), then), gain) in slots.iter().zip(&self.marked).zip(&self.gains) {
            let counted = |lane: usize| then[lane].wrapping_add(gain[lane].wrapping_mul(age));
            lanes = mask_of(lanes, |lane| now[lane] == then[lane] || (now[lane] ^ counted(lane)) << (64 - bits) == 0);
        }
        self.returned |= lanes;
        for (((now, _), then), counting) in slots.iter().zip(&self.marked).zip(&mut self.counting) {
            *counting |= mask_of(lanes, |lane| now[lane] != then[lane]);
        }
    }

    /// By register, once at least half of the `active` lanes have come round. They then stand for the rest.
    pub fn courses(&self, slots: &[Slot], active: u32) -> Option<Vec<Course>> {
        if 2 * (self.returned & active).count_ones() < active.count_ones() || self.gains.is_empty() {
            return None;
        }
        let mut courses = Vec::new();
        for ((&(_, bits), gain), counting) in slots.iter().zip(&self.gains).zip(&self.counting) {
            let stride = |lane: usize| sign_extend(gain[lane], bits);
            let first = stride(first_lane(active));
            let is_shared = mask_of(active, |lane| stride(lane) == first) == active;
            let shared = if is_shared { Some(first) } else { None };
            courses.push(if counting & active == 0 { Course::Repeats } else { Course::Counts(shared) });
        }
        Some(courses)
    }
}
