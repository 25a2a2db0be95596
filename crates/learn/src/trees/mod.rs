//! Gradient-boosted trees on histograms. The same data and seed give the same trees.

mod bins;
mod grow;

use crate::seeded;
use bins::Binned;
use grow::Leaf;
use picojoule_stats::{mean, quantile};
use rand::{RngExt, seq::SliceRandom};
use serde::{Deserialize, Serialize};

/// What the trees are to predict of their targets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The mean.
    Squared,
    /// The value that this share of them lies below.
    Quantile(f64),
    /// For targets of 0 and 1. The trees give the logarithm of the odds.
    Logistic,
}

/// How trees are grown.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// What they are to predict.
    pub loss: Loss,
    /// How many are added up.
    pub trees: usize,
    /// The share of its best step that each tree takes.
    pub learning_rate: f64,
    /// In one tree.
    pub most_leaves: usize,
    /// No split leaves fewer on either side.
    pub least_leaf_rows: usize,
    /// Every tree sees the first so many features.
    pub fixed_features: usize,
    /// Of the other features, each tree sees this share.
    pub feature_share: f64,
    /// Each tree sees about this share of the rows.
    pub row_share: f64,
    /// What the features and the rows are drawn from.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            loss: Loss::Squared,
            trees: 100,
            learning_rate: 0.1,
            most_leaves: 31,
            least_leaf_rows: 20,
            fixed_features: 0,
            feature_share: 1.0,
            row_share: 1.0,
            seed: 1,
        }
    }
}

/// A split is its feature, its threshold, and the place of the lower of its two children, which lie together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Node {
    Leaf(f64),
    Split(u32, f64, u32),
}

/// A fitted model: a constant, and trees whose leaves add to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trees {
    start: f64,
    trees: Vec<Vec<Node>>,
}

/// What the prediction of trees with [`Loss::Logistic`] means, from 0 to 1.
pub fn probability(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

impl Loss {
    fn start(self, targets: &[f64]) -> f64 {
        let odds = |share: f64| (share / (1.0 - share)).ln();
        match self {
            Self::Squared => mean(targets.iter().copied()).unwrap_or(0.0),
            Self::Quantile(share) => quantile(targets.iter().copied(), share).unwrap_or(0.0),
            Self::Logistic => odds((targets.iter().sum::<f64>() + 0.5) / (targets.len() + 1) as f64),
        }
    }

    /// Which way the loss falls, and how sharply that bends.
    fn slope(self, target: f64, so_far: f64) -> [f32; 2] {
        let slope = match self {
            Self::Squared => [target - so_far, 1.0],
            Self::Quantile(share) => [share - f64::from(target < so_far), 1.0],
            Self::Logistic => [target - probability(so_far), (probability(so_far) * probability(-so_far)).max(1e-6)],
        };
        slope.map(|value| value as f32)
    }

    /// What a leaf would best add to the predictions of its rows.
    fn step(self, leaf: &Leaf, targets: &[f64], so_far: &[f64]) -> f64 {
        let Self::Quantile(share) = self else { return leaf.newton_step };
        let residuals = leaf.rows.iter().map(|&row| targets[row as usize] - so_far[row as usize]);
        quantile(residuals, share).unwrap_or(0.0)
    }
}

/// A missing value goes with the lowest. A tree that a file has damaged gives NaN.
fn walk(nodes: &[Node], row: &[f64]) -> f64 {
    let mut at = 0;
    loop {
        match nodes.get(at) {
            Some(&Node::Leaf(value)) => return value,
            Some(&Node::Split(feature, threshold, lower)) if lower as usize > at => {
                at = lower as usize + usize::from(row.get(feature as usize).is_some_and(|value| *value > threshold));
            }
            _ => return f64::NAN,
        }
    }
}

impl Trees {
    /// Learns one target for each row. All rows have one length, and NaN where a value is missing.
    ///
    /// ```
    /// use picojoule_learn::trees::{Settings, Trees};
    ///
    /// let rows: Vec<[f64; 1]> = (0..100).map(|x| [f64::from(x)]).collect();
    /// let targets: Vec<f64> = rows.iter().map(|[x]| if *x < 50.0 { 1.0 } else { 3.0 }).collect();
    /// let trees = Trees::fit(&rows, &targets, Settings::default());
    /// assert!((trees.predict(&[70.0]) - 3.0).abs() < 0.01);
    /// ```
    pub fn fit<R: AsRef<[f64]>>(rows: &[R], targets: &[f64], settings: Settings) -> Self {
        let binned = Binned::new(rows);
        let mut random = seeded(settings.seed);
        let (fixed, mut optional): (Vec<usize>, Vec<usize>) =
            binned.varying().into_iter().partition(|&at| at < settings.fixed_features);
        let wanted = (optional.len() as f64 * settings.feature_share).ceil() as usize;
        let start = settings.loss.start(targets);
        let mut so_far = vec![start; rows.len()];
        let mut trees = Vec::new();
        for _ in 0..settings.trees {
            let slopes: Vec<_> =
                targets.iter().zip(&so_far).map(|(&target, &so_far)| settings.loss.slope(target, so_far)).collect();
            let is_drawn = |_: &u32| settings.row_share >= 1.0 || random.random_bool(settings.row_share);
            let (chosen, left_out): (Vec<u32>, Vec<u32>) = (0..rows.len() as u32).partition(is_drawn);
            let (drawn, _) = optional.partial_shuffle(&mut random, wanted);
            let features = [&fixed, &*drawn].concat();
            let (mut nodes, leaves) = grow::grow(&binned, &features, chosen, &slopes, settings);
            for leaf in leaves {
                let step = settings.learning_rate * settings.loss.step(&leaf, targets, &so_far);
                nodes[leaf.node] = Node::Leaf(step);
                for row in leaf.rows {
                    so_far[row as usize] += step;
                }
            }
            for row in left_out {
                so_far[row as usize] += walk(&nodes, rows[row as usize].as_ref());
            }
            trees.push(nodes);
        }
        Self { start, trees }
    }

    /// For one row of features. NaN if the model comes from a damaged file.
    pub fn predict(&self, row: &[f64]) -> f64 {
        self.trees.iter().fold(self.start, |sum, nodes| sum + walk(nodes, row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step in the first feature, noise that grows with the second, and a third that is missing in half the rows.
    fn data(seed: u64) -> (Vec<[f64; 3]>, Vec<f64>) {
        let mut random = seeded(seed);
        let example = |at: usize| {
            let row: [f64; 3] = [random.random(), random.random(), if at.is_multiple_of(2) { f64::NAN } else { 1.0 }];
            (row, f64::from(row[0] > 0.3) * 4.0 + f64::from(row[2].is_nan()) + row[1] * random.random_range(-1.0..1.0))
        };
        (0..3000).map(example).unzip()
    }

    #[test]
    fn each_loss_finds_its_own_summary_on_new_rows() {
        let (rows, targets) = data(1);
        let (new_rows, actual) = data(2);
        let settings = Settings { most_leaves: 6, row_share: 0.8, ..Settings::default() };
        let predict = |loss, targets: &[f64]| {
            let trees = Trees::fit(&rows, targets, Settings { loss, ..settings });
            new_rows.iter().map(|row| trees.predict(row)).collect::<Vec<_>>()
        };
        let pairs = actual.iter().copied().zip(predict(Loss::Squared, &targets));
        assert!(picojoule_stats::r_squared(pairs).unwrap() > 0.95);
        let below =
            predict(Loss::Quantile(0.8), &targets).iter().zip(&actual).filter(|(bound, value)| value < bound).count();
        assert!((2300..2500).contains(&below), "{below}");
        let classes: Vec<f64> = targets.iter().map(|&target| f64::from(target > 2.5)).collect();
        let right = predict(Loss::Logistic, &classes)
            .iter()
            .zip(&actual)
            .filter(|(odds, value)| (**odds > 0.0) == (**value > 2.5))
            .count();
        assert!(right > 2970, "{right}");
        assert_eq!(Trees::fit(&rows, &targets, settings), Trees::fit(&rows, &targets, settings));
    }

    #[test]
    fn a_tree_that_leads_back_or_nowhere_ends() {
        assert!(walk(&[Node::Split(0, 0.0, 0)], &[-1.0]).is_nan());
        assert!(walk(&[Node::Split(9, 0.0, 7)], &[1.0]).is_nan());
    }
}
