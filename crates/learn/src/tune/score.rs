//! How well the two models do when they have most of a space to learn from.

use super::features::expand;
use crate::trees::{Loss, Settings, Trees};
use crate::{LearnError, require, seeded};
use picojoule_stats::{mean, r_squared};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;

const SPLITS: u64 = 10;
const LEAST_ROWS: usize = 25;

/// Means over ten random splits into four fifths and one.
#[derive(Clone, Debug, Serialize)]
pub struct ModelScores {
    /// In the whole space.
    pub configurations: usize,
    /// Those of them that did not run.
    pub failures: usize,
    /// The share of configurations that are rightly said to run or to fail. `None` if none fails.
    pub accuracy: Option<f64>,
    /// The same for saying that all run.
    pub accuracy_of_always_runs: f64,
    /// Of the logarithm of the cost.
    pub r_squared: f64,
    /// The mean of the absolute errors in the cost.
    pub mape_percent: f64,
}

struct SplitScore {
    accuracy: f64,
    r_squared: f64,
    mape_percent: f64,
}

/// The rows at `places` that ran, and the logarithms of their costs.
fn log_costs<'r>(rows: &'r [Vec<f64>], costs: &[Option<f64>], places: &[usize]) -> (Vec<&'r Vec<f64>>, Vec<f64>) {
    places.iter().filter_map(|&at| Some((&rows[at], costs[at]?.ln()))).unzip()
}

fn one_split(rows: &[Vec<f64>], fixed_features: usize, costs: &[Option<f64>], seed: u64) -> SplitScore {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.shuffle(&mut seeded(seed));
    let (test, train) = order.split_at(rows.len() / 5);

    let (train_rows, train_logs) = log_costs(rows, costs, train);
    let (test_rows, test_logs) = log_costs(rows, costs, test);
    let settings = Settings {
        trees: 800,
        learning_rate: 0.05,
        least_leaf_rows: 1,
        fixed_features,
        feature_share: 0.1,
        seed,
        ..Settings::default()
    };
    let trees = Trees::fit(&train_rows, &train_logs, settings);
    let pairs: Vec<(f64, f64)> = test_logs.into_iter().zip(test_rows.iter().map(|row| trees.predict(row))).collect();
    let errors = pairs.iter().map(|(actual, predicted)| 100.0 * (predicted - actual).exp_m1().abs());

    let (all_rows, ran): (Vec<_>, Vec<_>) = train.iter().map(|&at| (&rows[at], f64::from(costs[at].is_some()))).unzip();
    let settings =
        Settings { loss: Loss::Logistic, trees: 200, most_leaves: 12, feature_share: 0.3, row_share: 0.8, ..settings };
    let runs = Trees::fit(&all_rows, &ran, settings);
    let right = test.iter().filter(|&&at| (runs.predict(&rows[at]) > 0.0) == costs[at].is_some()).count();
    SplitScore {
        accuracy: right as f64 / test.len() as f64,
        r_squared: r_squared(pairs.iter().copied()).unwrap_or(f64::NAN),
        mape_percent: mean(errors).unwrap_or(0.0),
    }
}

/// Scores the models of cost and of failure on a measured space. `costs` are `None` for configurations that fail.
pub fn score_models(configurations: &[Vec<f64>], costs: &[Option<f64>], seed: u64) -> Result<ModelScores, LearnError> {
    let ran: Vec<f64> = costs.iter().flatten().copied().collect();
    require("configurations that ran", ran.len(), LEAST_ROWS)?;
    if ran.iter().all(|cost| *cost == ran[0]) {
        return Err(LearnError::Constant("the cost".into()));
    }
    let (rows, parameters) = expand(configurations);
    let seeds = (0..SPLITS).into_par_iter().map(|split| seed.wrapping_mul(SPLITS).wrapping_add(split));
    let splits: Vec<SplitScore> = seeds.map(|seed| one_split(&rows, parameters, costs, seed)).collect();
    let failures = costs.len() - ran.len();
    Ok(ModelScores {
        configurations: costs.len(),
        failures,
        accuracy: if failures > 0 { mean(splits.iter().map(|split| split.accuracy)) } else { None },
        accuracy_of_always_runs: ran.len() as f64 / costs.len() as f64,
        r_squared: mean(splits.iter().map(|split| split.r_squared)).unwrap_or(f64::NAN),
        mape_percent: mean(splits.iter().map(|split| split.mape_percent)).unwrap_or(f64::NAN),
    })
}
