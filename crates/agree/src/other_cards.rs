//! Adds up the cards that one meter sees.

use crate::gain::LEAST_RANGE_W;
use crate::{Comparison, NvmlSeries};
use picojoule_stats::quantile;

/// While the others move by less than this share of one card's load, their own gains hardly touch that card's.
const MOST_OTHERS_SHARE: f64 = 0.1;
/// The others are taken afresh whenever the card's own value changes, so that its updates still show; or after this.
const LONGEST_HOLD_S: f64 = 1.0;

/// Seconds and watts, on the clock of the card that is checked.
pub type CardTrace = Vec<(f64, f64)>;

/// What became of the other cards.
pub struct Added {
    /// For the report.
    pub note: String,
    /// The gain is that of the sum, and no one card's.
    pub is_of_all: bool,
}

/// The latest reading by then, or else the first.
fn watts_at(trace: &[(f64, f64)], time_s: f64) -> f64 {
    let after = trace.partition_point(|(own_s, _)| *own_s <= time_s);
    trace.get(after.saturating_sub(1)).map_or(0.0, |(_, watts)| *watts)
}

fn range_w(watts: impl Iterator<Item = f64> + Clone) -> f64 {
    quantile(watts.clone(), 0.98).zip(quantile(watts, 0.02)).map_or(0.0, |(high, low)| high - low)
}

fn others_w(others: &[CardTrace], time_s: f64) -> f64 {
    others.iter().map(|trace| watts_at(trace, time_s)).sum()
}

fn add_to(series: &mut NvmlSeries, others: &[CardTrace]) {
    let mut last: Option<(f64, f64)> = None;
    let mut added = 0.0;
    for (time_s, value) in &mut series.samples {
        if last.is_none_or(|(last_s, own)| own != *value || *time_s - last_s > LONGEST_HOLD_S) {
            let watts = others_w(others, *time_s);
            let since_s = last.map_or(0.0, |(last_s, _)| *time_s - last_s);
            added = if series.is_energy { added + watts * since_s } else { watts };
            last = Some((*time_s, *value));
        }
        *value += added;
    }
}

/// Puts the sum of all cards in place of the one card's readings. `None` if there are no others.
pub fn add_up(comparison: &mut Comparison, others: &[CardTrace]) -> Option<Added> {
    if others.is_empty() {
        return None;
    }
    let own = comparison.nvml.first()?;
    let others_range_w = range_w(own.samples.iter().map(|(time_s, _)| others_w(others, *time_s)));
    let own_range_w = if own.is_energy { 0.0 } else { range_w(own.samples.iter().map(|(_, watts)| *watts)) };
    let is_of_all = others_range_w > (MOST_OTHERS_SHARE * own_range_w).max(LEAST_RANGE_W);
    for series in &mut comparison.nvml {
        add_to(series, others);
    }
    let cards = others.len() + 1;
    let note = if is_of_all {
        format!(
            "The meter sees {cards} cards, and the others moved by {others_range_w:.0} W. So all were added up, and the \
             gain is that of their sum. For one card's gain, load that card alone."
        )
    } else {
        format!(
            "The meter sees {cards} cards, which were added up. The others moved by only {others_range_w:.0} W, so the \
             gain is this card's."
        )
    };
    Some(Added { note, is_of_all })
}
