//! Ways through a loop that turns on its own arithmetic, where induction fails. Neither is exact.

use super::recurrence::{Course, Recurrence, Slot};
use super::{LoopRun, State, Trial, slots};
use crate::machine::Machine;
use crate::machine::value::{Value, mask_of};
use crate::machine::warp::Warp;

/// Threads that leave a loop by their own arithmetic mostly do so within this many trips.
const TRIPS_BEFORE_A_LEAP: u64 = 128;
/// After this many trips, only a scrambled register still changes by an eighth of its size in each.
const TRIPS_BEFORE_JUMPS_COUNT: u64 = 16;

/// Whether most lanes changed by an eighth of their size, as the state of a random generator does in each trip.
fn has_jumped(before: &Value, after: &Value, active: u32) -> bool {
    let jumps = |lane: usize| before.lanes[lane].abs_diff(after.lanes[lane]) > before.lanes[lane] / 8;
    2 * mask_of(active, jumps).count_ones() > active.count_ones()
}

impl Machine<'_> {
    /// A sample would lose the state of a random generator, and the branches that it decides would then be guessed.
    /// One value of it is as good as another, so it goes on from where it is.
    pub(super) fn keep_scrambled(
        &mut self,
        warp: &mut Warp,
        run: &mut LoopRun,
        trial: &Trial,
        start: &State,
        end: &State,
    ) {
        if run.trips <= TRIPS_BEFORE_JUMPS_COUNT || start.cells != end.cells {
            return;
        }
        let is_sample = self.axes.0[trial.axis].has_sampled_branch;
        run.jumps.resize(end.values.len(), 0);
        for (at, (slot, _)) in slots(warp, run.id).enumerate().filter(|(at, _)| trial.strides[*at].is_none()) {
            run.jumps[at] += if has_jumped(&start.values[at].0, &end.values[at].0, end.active) { 1 } else { -1 };
            if is_sample && run.jumps[at] >= 0 {
                slot.hold_still(trial.axis);
                self.has_costly_loop = true;
            }
        }
    }

    /// Begins a trial that may stand for all the trips that the counters leave, once the threads have come round.
    pub(super) fn leap(&mut self, warp: &mut Warp, run: &mut LoopRun) -> bool {
        let active = warp.frame.active;
        let all: Vec<Slot> = slots(warp, run.id).map(|(slot, bits)| (&slot.lanes, bits)).collect();
        run.recurrence.observe(&all, active, run.trips);
        if run.trial.is_some() || run.trips < TRIPS_BEFORE_A_LEAP {
            return false;
        }
        self.has_costly_loop = true;
        let Some(courses) = run.recurrence.courses(&all, active) else { return false };
        let stride = |course: &Course| if let Course::Counts(stride) = course { *stride } else { None };
        let repeating = (0..courses.len()).filter(|&at| courses[at] == Course::Repeats).collect();
        run.recurrence = Recurrence::default();
        run.history = None;
        run.period = 1;
        run.trips_to_go = 1;
        let state = self.state(warp, run.id);
        self.begin_trial(warp, run, state, courses.iter().map(stride).collect(), repeating);
        true
    }
}
