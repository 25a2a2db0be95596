//! Puts a table's rows in the order of time.

use crate::{LogError, Setting};

/// Rows may be out of order by this much, as when a clock is adjusted.
const LARGEST_STEP_BACK_S: f64 = 1.0;
const LONGEST_LOG_S: f64 = 14.0 * 86_400.0;

/// Sorts a log that is newest first or slightly out of order, and spreads out rows that share a coarse stamp.
pub fn put_in_order(samples: &mut [(f64, f64)], date_order_assumed: bool) -> Result<(), LogError> {
    if samples.windows(2).filter(|pair| pair[1].0 < pair[0].0).count()
        > samples.windows(2).filter(|pair| pair[1].0 > pair[0].0).count()
    {
        samples.reverse();
    }
    let jump = samples.windows(2).find(|pair| pair[1].0 < pair[0].0 - LARGEST_STEP_BACK_S || pair[1].0 > LONGEST_LOG_S);
    if let Some(pair) = jump {
        let (jump_s, after_s) = (pair[1].0 - pair[0].0, pair[0].0 - samples[0].0);
        let guess = if (jump_s + 3600.0).abs() < 60.0 { ", as when summer time ends" } else { "" };
        let cause = format!(
            "its time jumps by {jump_s:+.0} s, {after_s:.0} s after its start{guess}; a log must run forward, for at most 14 days"
        );
        return Err(if date_order_assumed {
            LogError::Ambiguous { cause, setting: Setting::DateOrder }
        } else {
            LogError::Unreadable(cause)
        });
    }
    if !samples.is_sorted_by(|a, b| a.0 <= b.0) {
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    let steps = samples.windows(2).map(|pair| pair[1].0 - pair[0].0);
    let resolution_s = steps.filter(|step| *step > 0.0).reduce(f64::min).unwrap_or(0.0);
    for group in samples.chunk_by_mut(|a, b| a.0 == b.0) {
        let share_s = resolution_s / group.len() as f64;
        group.iter_mut().enumerate().for_each(|(at, (time_s, _))| *time_s += at as f64 * share_s);
    }
    Ok(())
}
