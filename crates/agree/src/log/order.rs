//! Puts a table's rows in the order of time.

use super::{LogError, LogSetting, ambiguous};

/// Rows may be out of order by this much, as when a clock is adjusted.
const LARGEST_STEP_BACK_S: f64 = 1.0;
const LONGEST_LOG_S: f64 = 14.0 * 86_400.0;

fn steps_s(samples: &[(f64, f64)]) -> impl Iterator<Item = f64> {
    samples.windows(2).map(|pair| pair[1].0 - pair[0].0)
}

pub fn is_newest_first(samples: &[(f64, f64)]) -> bool {
    steps_s(samples).filter(|step_s| *step_s < 0.0).count() > steps_s(samples).filter(|step_s| *step_s > 0.0).count()
}

fn check_jumps(samples: &[(f64, f64)], date_order_assumed: bool) -> Result<(), LogError> {
    let is_jump =
        |pair: &&[(f64, f64)]| pair[1].0 < pair[0].0 - LARGEST_STEP_BACK_S || pair[1].0 - samples[0].0 > LONGEST_LOG_S;
    let Some(pair) = samples.windows(2).find(is_jump) else { return Ok(()) };
    let jump_s = pair[1].0 - pair[0].0;
    let after_s = pair[0].0 - samples[0].0;
    let guess = if (jump_s + 3600.0).abs() < 60.0 { ", as when summer time ends" } else { "" };
    let cause = format!(
        "its time jumps by {jump_s:+.0} s, {after_s:.0} s after its start{guess}; a log must run forward, for at most 14 days"
    );
    Err(if date_order_assumed { ambiguous(LogSetting::DateOrder, cause) } else { LogError::Unreadable(cause) })
}

/// Sorts a log that is newest first or slightly out of order, and spreads out rows that share a coarse stamp.
pub fn put_in_order(samples: &mut [(f64, f64)], date_order_assumed: bool) -> Result<(), LogError> {
    if is_newest_first(samples) {
        samples.reverse();
    }
    check_jumps(samples, date_order_assumed)?;
    if !samples.is_sorted_by(|a, b| a.0 <= b.0) {
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    let resolution_s = steps_s(samples).filter(|step_s| *step_s > 0.0).reduce(f64::min).unwrap_or(0.0);
    for group in samples.chunk_by_mut(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
        let share_s = resolution_s / group.len() as f64;
        for (at, (time_s, _)) in group.iter_mut().enumerate() {
            *time_s += at as f64 * share_s;
        }
    }
    Ok(())
}
