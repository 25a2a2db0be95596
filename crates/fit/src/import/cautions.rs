//! Finds what a reader must know about imported measurements before trusting their table.

use super::choose::BASELINE_SERVES;
use super::model::{ASSUMED_ACTIVITY_W, Model};
use crate::solve::LEAST_DEGREES_OF_FREEDOM;
use crate::warning::FitWarning;
use picojoule_stats::Z95;
use picojoule_types::import::{HoldResidual, LeftOut};
use picojoule_types::{Flag, Status, Table};
use std::collections::BTreeMap;

/// A table that errs by more than this on loads that it has not seen gets a warning.
const POOR_PERCENT: f64 = 10.0;

pub fn cautions(table: &Table, model: &Model, residuals: &[HoldResidual]) -> Vec<FitWarning> {
    let chosen = model.chosen;
    let mut found = lines_left_out(residuals);
    let off_clock = model.used.iter().filter(|used| used.is_off_clock).count();
    if off_clock > 0 {
        found.push(FitWarning::LinesOffClock { count: off_clock });
    }
    if model.used.iter().any(|used| used.hold.spills) {
        found.push(FitWarning::MostKernelsSpill);
    }
    if !chosen.floor.is_measured() {
        found.push(FitWarning::FloorExtrapolated);
    }
    if model.is_activity_assumed {
        found.push(FitWarning::ActivityAssumed { half_width_w: Z95 * ASSUMED_ACTIVITY_W });
    }
    match table.board.floor_w {
        None => found.push(FitWarning::FloorInseparable),
        Some(floor) if floor.low <= 0.0 => found.push(FitWarning::FloorReachesZero),
        Some(_) => {}
    }
    let inseparable = table.rows.iter().filter(|row| row.status == Status::Rejected).count();
    if inseparable > 0 {
        found.push(FitWarning::CostsInseparable { count: inseparable });
    }
    let bent = table.rows.iter().filter(|row| row.flags.contains(&Flag::Inconsistent));
    let bent_ids: Vec<String> = bent.map(|row| row.id.clone()).collect();
    if !bent_ids.is_empty() {
        found.push(FitWarning::PowerNotLinear { ids: bent_ids });
    }
    if chosen.clock_mhz.is_none() {
        found.push(FitWarning::ClockAssumed);
    }
    if !chosen.floor.allows_for_heat() {
        found.push(FitWarning::LeakageUnknown);
    }
    if model.solution.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM {
        found.push(FitWarning::TooFewLines);
    }
    found.extend(poor_fit(table));
    found
}

/// One warning for each reason.
fn lines_left_out(residuals: &[HoldResidual]) -> Vec<FitWarning> {
    let mut counts: BTreeMap<&'static str, usize> = BTreeMap::new();
    for reason in residuals.iter().filter_map(|each| each.set_aside) {
        *counts.entry(reason).or_default() += 1;
    }
    counts.remove(BASELINE_SERVES);
    counts.into_iter().map(|(reason, count)| FitWarning::LinesLeftOut { count, reason }).collect()
}

fn poor_fit(table: &Table) -> Option<FitWarning> {
    let LeftOut { error_percent, constant_error_percent, .. } = table.imported.as_ref()?.left_out?;
    if error_percent <= POOR_PERCENT.min(constant_error_percent) {
        return None;
    }
    Some(FitWarning::PoorFit { error_percent, constant_error_percent })
}
