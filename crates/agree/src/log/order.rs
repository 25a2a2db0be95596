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
    spread_shared_stamps(samples);
    Ok(())
}

/// A log begins and ends somewhere within a stamp, so its first and last rows keep the pace of the fullest stamp.
fn spread_shared_stamps(samples: &mut [(f64, f64)]) {
    let resolution_s = steps_s(samples).filter(|step_s| *step_s > 0.0).reduce(f64::min).unwrap_or(0.0);
    let is_shared = |a: &(f64, f64), b: &(f64, f64)| a.0 == b.0;
    let (stamps, most_rows) =
        samples.chunk_by(is_shared).fold((0, 1), |(stamps, most), group| (stamps + 1, group.len().max(most)));
    for (number, group) in samples.chunk_by_mut(is_shared).enumerate() {
        let rows = if number == 0 || number + 1 == stamps { most_rows } else { group.len() };
        let missed = if number == 0 { rows - group.len() } else { 0 };
        for (at, (time_s, _)) in group.iter_mut().enumerate() {
            *time_s += (missed + at) as f64 * resolution_s / rows as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_that_were_cut_to_minutes_come_back() {
        let true_s = (45..200).map(f64::from);
        let mut samples: Vec<_> = true_s.clone().map(|time_s| (60.0 * (time_s / 60.0).floor(), 0.0)).collect();
        put_in_order(&mut samples, false).unwrap();
        assert!(samples.iter().map(|sample| sample.0).eq(true_s));
    }
}
