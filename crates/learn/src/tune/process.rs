//! A Gaussian process over configurations. Unlike trees, it knows which corners of the space no trial has been near.

use picojoule_stats::mean;

/// Two values of a parameter are alike by this much at most, or by the second if it has many.
const ALIKE: [f64; 2] = [0.8, 0.92];
const MANY_VALUES: usize = 6;
/// The likeness falls by this exponent from the least value to the greatest.
const FALL: f64 = 0.5;
/// And by this factor between a power of two and another size.
const UNLIKE_POWER: f64 = 0.85;
const NOISE_VARIANCE: f64 = 0.02;
/// A candidate is judged by the loss that lies so many deviations below its expected one.
const OPTIMISM_DEVIATIONS: f64 = 3.0;
/// Memory grows with the product of these, and time with the square of the second.
const MOST_CANDIDATES: usize = 8192;
const MOST_TRIALS: usize = 400;

/// One parameter's value in a configuration.
#[derive(Clone, Copy, PartialEq)]
struct Value {
    /// From 0 to 1 among its parameter's.
    place: f64,
    is_power_of_two: bool,
}

pub struct Process {
    values: Vec<Vec<Value>>,
    /// By parameter.
    has_many: Vec<bool>,
    /// Each with what the trials leave of its variance, which is NaN once it has been tried.
    candidates: Vec<(usize, f64)>,
    trials: Vec<usize>,
    /// By trial: its row of the Cholesky factor, and each candidate's part in what it told that was new.
    lower: Vec<Vec<f64>>,
    parts: Vec<Vec<f64>>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Process {
    /// It proposes only from the first of `order`.
    pub fn new(configurations: &[Vec<f64>], order: &[usize]) -> Self {
        let mut values = vec![Vec::new(); configurations.len()];
        let mut has_many = Vec::new();
        for at in 0..configurations.first().map_or(0, Vec::len) {
            let mut own: Vec<f64> = configurations.iter().map(|row| row[at]).collect();
            own.sort_by(f64::total_cmp);
            own.dedup();
            let [least, .., most] = own[..] else { continue };
            let scale = |value: f64| if least > 0.0 { value.log2() } else { value };
            for (values, row) in values.iter_mut().zip(configurations) {
                let place = (scale(row[at]) - scale(least)) / (scale(most) - scale(least));
                values.push(Value { place, is_power_of_two: row[at].log2().fract() == 0.0 });
            }
            has_many.push(own.len() >= MANY_VALUES);
        }
        let candidates = order.iter().take(MOST_CANDIDATES).map(|&at| (at, 1.0)).collect();
        Self { values, has_many, candidates, trials: Vec::new(), lower: Vec::new(), parts: Vec::new() }
    }

    fn likeness(&self, a: usize, b: usize) -> f64 {
        let mut factor = 1.0;
        let mut distance = 0.0;
        for ((a, b), &has_many) in self.values[a].iter().zip(&self.values[b]).zip(&self.has_many) {
            if a == b {
                continue;
            }
            factor *= ALIKE[usize::from(has_many)];
            if has_many && a.is_power_of_two != b.is_power_of_two {
                factor *= UNLIKE_POWER;
            }
            distance += (a.place - b.place).abs();
        }
        factor * (-FALL * distance).exp()
    }

    /// Of a value for each trial, what the trials before it do not explain.
    fn whiten(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut found = Vec::new();
        for (row, value) in self.lower.iter().zip(values) {
            found.push((value - dot(row, &found)) / row[found.len()]);
        }
        found
    }

    /// Notes that this configuration was tried. Its loss is given later, with all the others.
    pub fn observe(&mut self, configuration: usize) {
        if self.trials.len() == MOST_TRIALS {
            return;
        }
        let mut row = self.whiten(self.trials.iter().map(|&other| self.likeness(configuration, other)));
        let deviation = ((1.0 - dot(&row, &row)).max(0.0) + NOISE_VARIANCE).sqrt();
        let mut parts: Vec<f64> = self.candidates.iter().map(|&(at, _)| self.likeness(configuration, at)).collect();
        for (earlier, weight) in self.parts.iter().zip(&row) {
            for (part, earlier) in parts.iter_mut().zip(earlier) {
                *part -= weight * earlier;
            }
        }
        for (part, (at, variance)) in parts.iter_mut().zip(&mut self.candidates) {
            *part /= deviation;
            *variance = if *at == configuration { f64::NAN } else { *variance - *part * *part };
        }
        row.push(deviation);
        self.trials.push(configuration);
        self.lower.push(row);
        self.parts.push(parts);
    }

    /// Untried configurations, each with its loss on the hopeful side, given a loss for each trial. None once it is full.
    pub fn lower_bounds(&self, losses: &[f64]) -> Vec<(f64, usize)> {
        if self.trials.len() == MOST_TRIALS {
            return Vec::new();
        }
        let mean_loss = mean(losses.iter().copied()).unwrap_or(0.0);
        let news = self.whiten(losses.iter().map(|loss| loss - mean_loss));
        let spread = (dot(&news, &news) / news.len() as f64).sqrt();
        let mut expected = vec![mean_loss; self.candidates.len()];
        for (parts, new) in self.parts.iter().zip(&news) {
            for (expected, part) in expected.iter_mut().zip(parts) {
                *expected += new * part;
            }
        }
        let mut bounds = Vec::with_capacity(expected.len());
        for (&(at, variance), expected) in self.candidates.iter().zip(expected) {
            if !variance.is_nan() {
                bounds.push((expected - OPTIMISM_DEVIATIONS * spread * variance.max(0.0).sqrt(), at));
            }
        }
        bounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hope_is_greatest_beside_a_good_trial_and_never_for_one_that_was_tried() {
        let configurations: Vec<Vec<f64>> = (0..25).map(|at| vec![f64::from(at / 5), f64::from(at % 5), 7.0]).collect();
        let mut process = Process::new(&configurations, &(0..25).collect::<Vec<_>>());
        let hole = [1, 23];
        let tried: Vec<usize> = (0..25).filter(|at| !hole.contains(at)).collect();
        for &at in &tried {
            process.observe(at);
        }
        let bounds = process.lower_bounds(&tried.iter().map(|&at| -configurations[at][0]).collect::<Vec<_>>());
        assert_eq!(bounds.iter().map(|(_, at)| *at).collect::<Vec<_>>(), hole);
        assert!(bounds[1].0 < -4.0, "{bounds:?}");
        assert!(bounds[0].0 > -2.5, "{bounds:?}");
    }
}
