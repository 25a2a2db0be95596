//! What a set of simulated sweeps comes to.

use crate::sweeps::{Scored, Swept};
use picojoule_stats::{mean, median};
use std::collections::BTreeMap;

/// A miss by more than this share is a gross one.
const GROSS: f64 = 0.2;
/// A table whose median row is off by this share is wrong as a whole.
const WRONG_AS_A_WHOLE: f64 = 0.03;
const LEAST_ROW_COVERAGE: f64 = 0.8;

fn percent(flags: impl Iterator<Item = bool>) -> f64 {
    100.0 * mean(flags.map(f64::from)).unwrap_or(f64::NAN)
}

fn sound(swept: &Swept) -> impl Iterator<Item = &Scored> {
    swept.rows.iter().filter(|row| row.is_sound)
}

fn mean_of(all: &[Swept], figure: impl Fn(&Swept) -> Option<f64>) -> f64 {
    mean(all.iter().filter_map(figure)).unwrap_or(f64::NAN)
}

/// The mean of the tables' medians.
pub fn half_width(all: &[Swept]) -> f64 {
    mean_of(all, |swept| swept.table.median_half_width())
}

/// Over all seeds, flagged or not.
fn print_worst_rows(all: &[Swept]) {
    let mut by_id: BTreeMap<&str, Vec<bool>> = BTreeMap::new();
    for row in all.iter().flat_map(|swept| &swept.rows) {
        by_id.entry(&row.id).or_default().push(row.is_covered());
    }
    let mut rows: Vec<(f64, &str)> = by_id.into_iter().map(|(id, own)| (percent(own.into_iter()), id)).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let below = rows.iter().filter(|(covered, _)| *covered < 100.0 * LEAST_ROW_COVERAGE).count();
    let worst: Vec<String> = rows.iter().take(3).map(|(covered, id)| format!("{id} {covered:.0} %")).collect();
    println!("  {below} rows are covered on under 80 % of the seeds; least: {}", worst.join(", "));
}

pub fn print(name: &str, all: &[Swept], tried: u32) {
    println!("{name}, simulated: {} of {tried} sweeps ended with status 0", all.len());
    let minutes = mean_of(all, |swept| Some(swept.table.time?.device_s / 60.0));
    let rows = mean_of(all, |swept| Some(swept.rows.iter().filter(|row| !row.is_alias).count() as f64));
    println!(
        "  {rows:.0} rows in {minutes:.1} min, {:.0} an hour; {:.0} % of the time steady; median half-width {:.1} %",
        60.0 * rows / minutes,
        100.0 * mean_of(all, |swept| swept.table.time.map(|time| time.steady_s / time.device_s)),
        100.0 * half_width(all),
    );
    let is_gross = |row: &&Scored| !row.is_covered() && row.error().abs() > GROSS;
    println!(
        "  {:.1} % unflagged; of those {:.1} % covered, median error {:.2} %, and {:.2} a table outside and 20 % off",
        percent(all.iter().flat_map(|swept| &swept.rows).map(|row| row.is_sound)),
        percent(all.iter().flat_map(sound).map(Scored::is_covered)),
        100.0 * median(all.iter().flat_map(sound).map(|row| row.error().abs())).unwrap_or(f64::NAN),
        mean_of(all, |swept| Some(sound(swept).filter(is_gross).count() as f64)),
    );
    let shared: Vec<f64> = all.iter().filter_map(|swept| median(sound(swept).map(Scored::error))).collect();
    println!(
        "  the median unflagged row is {:+.2} % off on average, {:.1} % at most, and 3 % or more in {} tables",
        100.0 * mean(shared.iter().copied()).unwrap_or(f64::NAN),
        100.0 * shared.iter().fold(0.0, |most: f64, error| most.max(error.abs())),
        shared.iter().filter(|error| error.abs() >= WRONG_AS_A_WHOLE).count(),
    );
    for swept in all {
        let error = median(sound(swept).map(Scored::error)).unwrap_or(0.0);
        if error.abs() >= WRONG_AS_A_WHOLE {
            println!("    seed {}: {:+.1} %", swept.seed, 100.0 * error);
        }
    }
    let accused = all.iter().filter(|swept| swept.table.warnings.has("hidden-load")).count();
    println!("  {accused} tables name a hidden load");
    print_worst_rows(all);
}
