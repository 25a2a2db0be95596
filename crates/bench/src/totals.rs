//! What each source measured over a whole run.

use crate::{Tally, quickest_reading};
use picojoule_types::{Run, SourceTotal, Window};

/// From its first plateau to its last. `None` if it has none.
pub fn run_totals(run: &Run) -> Option<Vec<SourceTotal>> {
    // A slow meter's first and last readings fall short of the ends.
    let margin_s = 2.0 * picojoule_meter::slowest_meter_s(&run.info.rig) + 0.3;
    let window =
        Window { start_s: run.plateaus.first()?.start_s + margin_s, end_s: run.plateaus.last()?.end_s - margin_s };
    let has_counter = run.readings.nvml.iter().any(|sample| sample.energy_j.is_some());
    let mut tally =
        Tally::new(window, quickest_reading(&run.readings.nvml), has_counter, run.readings.meters.keys().cloned());
    tally.add(&run.readings);
    Some(tally.totals())
}
