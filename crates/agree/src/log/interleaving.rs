//! Notices the rows of several devices in a log that has no column to tell them apart.

const MOST_GPUS: usize = 16;
/// Enough to judge by, from the start of the log.
const JUDGED_ROWS: usize = 20_000;
const LEAST_ROUNDS: usize = 8;
/// No sensor has a new value on most rows that follow each other this closely.
const QUICKEST_UPDATE_S: f64 = 0.015;
/// One round of nvidia-smi's rows takes less than this per GPU, and less than this share of the mean step.
const LONGEST_STEP_IN_ROUND_S: f64 = 0.05;
const SHORT_SHARE_OF_STEP: f64 = 0.3;
/// Of the rows. Two GPUs bring each sign to half or more, and one GPU to almost none.
const TELLING_SHARE: f64 = 0.35;
/// Of the rows. Noise alone brings it to about 0.3.
const ALTERNATING_SHARE: f64 = 0.6;

fn share(rows: &[(f64, f64)], length: usize, test: impl Fn(&[(f64, f64)]) -> bool) -> f64 {
    rows.windows(length).filter(|run| test(run)).count() as f64 / rows.len() as f64
}

fn step_s(pair: &[(f64, f64)]) -> f64 {
    (pair[1].0 - pair[0].0).abs()
}

/// Whether each value is nearer to that of one round before than to its neighbour's.
fn alternates(rows: &[(f64, f64)], devices: usize) -> bool {
    let is_nearer_to_last_round =
        |run: &[(f64, f64)]| 2.0 * (run[devices].1 - run[0].1).abs() < (run[devices].1 - run[devices - 1].1).abs();
    share(rows, devices + 1, is_nearer_to_last_round) > ALTERNATING_SHARE
}

/// `rows` are NVML's seconds and watts, in the order written.
pub fn has_several_gpus(rows: &[(f64, f64)]) -> bool {
    let rows = &rows[..rows.len().min(JUDGED_ROWS)];
    // Over a few rounds at a time, so that a pause in the log does not count.
    let means_s = rows.windows(MOST_GPUS + 1).map(|run| (run[MOST_GPUS].0 - run[0].0).abs() / MOST_GPUS as f64);
    let Some(mean_step_s) = picojoule_stats::median(means_s) else { return false };
    let short_s = (SHORT_SHARE_OF_STEP * mean_step_s).min(LONGEST_STEP_IN_ROUND_S);
    // Stamps in whole seconds or tenths put one GPU's rows together too.
    let has_fine_stamps = rows.iter().any(|(time_s, _)| (time_s * 10.0 - (time_s * 10.0).round()).abs() > 0.005);
    let are_stamps_telling = has_fine_stamps || share(rows, 2, |pair| step_s(pair) == 0.0) == 0.0;
    if are_stamps_telling && share(rows, 2, |pair| step_s(pair) < short_s && pair[0].1 != pair[1].1) > TELLING_SHARE {
        return true;
    }
    // A load that keeps step with slow polls alternates as well, so this sign counts only where rows are close.
    let are_close = share(rows, 2, |pair| step_s(pair) < QUICKEST_UPDATE_S.max(short_s)) > TELLING_SHARE;
    are_close && (2..=MOST_GPUS.min(rows.len() / LEAST_ROUNDS)).any(|gpus| alternates(rows, gpus))
}

/// `rows` are a meter's. Its rows may be close and may ripple, so only rounds that share a stamp count.
pub fn has_several_sensors(rows: &[(f64, f64)]) -> bool {
    let rows = &rows[..rows.len().min(JUDGED_ROWS)];
    let sizes = rows.chunk_by(|a, b| a.0 == b.0).map(|round| round.len() as f64);
    let sensors = picojoule_stats::median(sizes).unwrap_or(1.0) as usize;
    (2..=MOST_GPUS.min(rows.len() / LEAST_ROUNDS)).contains(&sensors) && alternates(rows, sensors)
}
