//! Notices the rows of several GPUs in a log that has no column to tell them apart.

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

/// `rows` are seconds and watts, in the order written.
pub fn has_several_gpus(rows: &[(f64, f64)]) -> bool {
    let rows = &rows[..rows.len().min(JUDGED_ROWS)];
    if rows.len() <= MOST_GPUS {
        return false;
    }
    let step_s = |pair: &[(f64, f64)]| (pair[1].0 - pair[0].0).abs();
    // Over a few rounds at a time, so that a pause in the log does not count.
    let runs = rows.windows(MOST_GPUS + 1);
    let mut means_s: Vec<f64> = runs.map(|run| (run[MOST_GPUS].0 - run[0].0).abs() / MOST_GPUS as f64).collect();
    let middle = means_s.len() / 2;
    let mean_step_s = *means_s.select_nth_unstable_by(middle, f64::total_cmp).1;
    let short_s = (SHORT_SHARE_OF_STEP * mean_step_s).min(LONGEST_STEP_IN_ROUND_S);
    // Stamps in whole seconds or tenths put one GPU's rows together too.
    let has_fine_stamps = rows.iter().any(|(time_s, _)| (time_s * 10.0 - (time_s * 10.0).round()).abs() > 0.005);
    let comes_in_rounds = (has_fine_stamps || share(rows, 2, |pair| step_s(pair) == 0.0) == 0.0)
        && share(rows, 2, |pair| step_s(pair) < short_s && pair[0].1 != pair[1].1) > TELLING_SHARE;

    // A load that keeps step with slow polls alternates as well, so this sign counts only where rows are close.
    let are_close = share(rows, 2, |pair| step_s(pair) < QUICKEST_UPDATE_S.max(short_s)) > TELLING_SHARE;
    let alternates = |gpus: usize| {
        let is_nearer_to_last_round =
            |run: &[(f64, f64)]| 2.0 * (run[gpus].1 - run[0].1).abs() < (run[gpus].1 - run[gpus - 1].1).abs();
        share(rows, gpus + 1, is_nearer_to_last_round) > ALTERNATING_SHARE
    };
    comes_in_rounds || (are_close && (2..=MOST_GPUS.min(rows.len() / LEAST_ROUNDS)).any(alternates))
}
