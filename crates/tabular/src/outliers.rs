//! Leaves out the few values that a glitch put far from anything that the rest of the log holds.

/// No single card or machine draws more.
const IMPOSSIBLE_W: f64 = 1e5;
/// A level is sustained when this many different values in a row reach it.
const SUSTAINED_VALUES: usize = 3;
const FAR_ABOVE: f64 = 1.5;
/// Where the load never falls to this, noise cannot bring a value to zero.
const CLEAR_OF_ZERO_W: f64 = 10.0;
/// More than this share, and more than two, are the load's own pulses.
const LARGEST_SHARE: f64 = 0.05;

/// The lowest and the highest sustained level. NVML repeats a value until its next update, which counts once.
fn sustained_w(samples: &[(f64, f64)]) -> Option<(f64, f64)> {
    let (mut last_w, mut low_w, mut high_w) = ([0.0; SUSTAINED_VALUES], f64::MAX, f64::MIN);
    for (at, run) in samples.chunk_by(|a, b| a.1 == b.1).enumerate() {
        last_w[at % SUSTAINED_VALUES] = run[0].1;
        if at + 1 >= SUSTAINED_VALUES {
            low_w = low_w.min(last_w.into_iter().fold(f64::MIN, f64::max));
            high_w = high_w.max(last_w.into_iter().fold(f64::MAX, f64::min));
        }
    }
    (low_w < f64::MAX).then_some((low_w, high_w))
}

/// Removes the outliers from seconds and watts, and returns them.
pub fn take_outliers(samples: &mut Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    let Some((low_w, high_w)) = sustained_w(samples) else { return Vec::new() };
    // Where the rest of the log is level, brief pulses may be all the load that there is.
    let ceiling_w = if high_w - low_w > CLEAR_OF_ZERO_W { FAR_ABOVE * high_w.abs() } else { IMPOSSIBLE_W };
    let is_outlier = |watts: f64| watts > ceiling_w || (watts <= 0.0 && low_w > CLEAR_OF_ZERO_W);
    let count = samples.iter().filter(|(_, watts)| is_outlier(*watts)).count();
    if count == 0 || count > ((LARGEST_SHARE * samples.len() as f64) as usize).max(2) {
        return Vec::new();
    }
    samples.extract_if(.., |(_, watts)| is_outlier(*watts)).collect()
}

pub fn note(column: &str, outliers: &[(f64, f64)]) -> Option<String> {
    let (time_s, watts) = outliers.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    Some(format!(
        "In `{column}`, {} of the values lie far from all the others and were left out, such as {watts:.0} W after {time_s:.1} s.",
        outliers.len()
    ))
}
