//! Each feature's values as a few ranks, which is all that a split needs.

pub const MOST_BINS: usize = 128;

pub struct Binned {
    /// By feature: a value above the nth lies in a bin above the nth.
    pub thresholds: Vec<Vec<f64>>,
    /// By feature and row.
    pub bins: Vec<Vec<u8>>,
}

fn thresholds(mut values: Vec<f64>) -> Vec<f64> {
    // Missing values get the lowest bin to themselves.
    for value in &mut values {
        *value = if value.is_nan() { f64::MIN } else { value.clamp(f64::MIN, f64::MAX) };
    }
    values.sort_unstable_by(f64::total_cmp);
    let steps: Vec<usize> = (1..values.len()).filter(|&at| values[at] > values[at - 1]).collect();
    let mut chosen = steps.clone();
    if steps.len() >= MOST_BINS {
        let nearest = |bin: usize| steps.get(steps.partition_point(|&at| at < bin * values.len() / MOST_BINS)).copied();
        chosen = (1..MOST_BINS).filter_map(nearest).collect();
        chosen.dedup();
    }
    chosen.into_iter().map(|at| values[at - 1].midpoint(values[at]).min(values[at].next_down())).collect()
}

impl Binned {
    pub fn new<R: AsRef<[f64]>>(rows: &[R]) -> Self {
        let mut binned = Self { thresholds: Vec::new(), bins: Vec::new() };
        for at in 0..rows.first().map_or(0, |row| row.as_ref().len()) {
            let values = rows.iter().map(|row| row.as_ref()[at]);
            let thresholds = thresholds(values.clone().collect());
            binned.bins.push(values.map(|value| thresholds.partition_point(|&limit| value > limit) as u8).collect());
            binned.thresholds.push(thresholds);
        }
        binned
    }

    /// The features that can be split on.
    pub fn varying(&self) -> Vec<usize> {
        (0..self.bins.len()).filter(|&at| !self.thresholds[at].is_empty()).collect()
    }
}
