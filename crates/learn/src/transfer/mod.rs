//! Power on a GPU that the model never saw. Trees learn a kernel's standing among others, which GPUs share, and a
//! few measurements give the new GPU's level and spread.

mod evaluate;
mod scale;

pub use evaluate::{Evaluation, Method, MethodScore, Protocol, evaluate};
pub use scale::Scale;

use crate::trees::{Loss, Settings, Trees};
use crate::{LearnError, require, seeded};
use picojoule_stats::{deviation, mean};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Each member is blind to its share of the programs, whose errors then give the interval.
const MEMBERS: usize = 4;
const LEAST_ROWS: usize = 20;
const LEAST_ROWS_PER_GPU: usize = 5;
/// Trees can neither divide nor multiply, so they are given the ratios and products among this many features.
const MOST_DIVIDED: usize = 10;
/// A small share of a few features would leave most trees without the one that matters.
const LEAST_FEATURES_A_TREE: f64 = 8.0;
const INTERVAL: [f64; 2] = [0.1, 0.9];

/// One kernel's power on one GPU.
#[derive(Clone, Debug)]
pub struct Example {
    /// NaN where one is missing.
    pub features: Vec<f64>,
    /// As measured. It must be above zero.
    pub power_w: f64,
    /// The name of the GPU that it ran on.
    pub gpu: String,
    /// Rows of one program are alike, so they are left out of training together.
    pub program: String,
}

/// A model of a kernel's standing, which a [`Scale`] turns into watts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// The features that are divided and multiplied by each other.
    divided: Vec<usize>,
    members: Vec<Trees>,
    /// The quantiles of the error in standing, on programs that were not seen.
    margins: [Trees; 2],
    /// Of those errors.
    error_deviation: f64,
    /// The scale of each GPU that it was trained on, by name.
    pub known: BTreeMap<String, Scale>,
}

/// A predicted power, with the interval that should hold 80 % of measurements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Power {
    /// The likeliest.
    pub power_w: f64,
    /// The interval's lower end.
    pub low_w: f64,
    /// The interval's upper end.
    pub high_w: f64,
}

/// Where a kernel's power lies among those of others.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// In standard deviations of the logarithm of power, from a GPU's mean.
    pub value: f64,
    /// From there to each end of its interval. The first is never above zero, and the second never below.
    pub margins: [f64; 2],
}

/// The features, and then the ratio and the product of each two that are `divided`.
fn expanded(features: &[f64], divided: &[usize]) -> Vec<f64> {
    let value = |at: usize| features.get(at).copied().unwrap_or(f64::NAN);
    let mut row = features.to_vec();
    for (place, &a) in divided.iter().enumerate() {
        for &b in &divided[..place] {
            row.extend([value(a) / value(b), value(a) * value(b)]);
        }
    }
    row
}

/// The features with most values, which are amounts and not switches.
fn worth_dividing(examples: &[&Example]) -> Vec<usize> {
    let values = |at: usize| examples.iter().map(|each| each.features[at].to_bits()).collect::<BTreeSet<_>>().len();
    let mut features: Vec<(usize, usize)> = (0..examples[0].features.len()).map(|at| (values(at), at)).collect();
    features.sort_unstable_by_key(|&(values, at)| (std::cmp::Reverse(values), at));
    features.into_iter().filter(|(values, _)| *values > 2).take(MOST_DIVIDED).map(|(_, at)| at).collect()
}

/// Deals the programs into so many folds at random, and gives each one's fold.
pub fn folds_of<'a>(examples: &[&'a Example], folds: usize, seed: u64) -> BTreeMap<&'a str, usize> {
    let programs: BTreeSet<&str> = examples.iter().map(|example| example.program.as_str()).collect();
    let mut programs = Vec::from_iter(programs);
    programs.shuffle(&mut seeded(seed));
    programs.into_iter().zip((0..folds).cycle()).collect()
}

/// By GPU.
fn powers_w<'a>(examples: &[&'a Example]) -> BTreeMap<&'a String, Vec<f64>> {
    let mut powers_w: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
    for example in examples {
        powers_w.entry(&example.gpu).or_default().push(example.power_w);
    }
    powers_w
}

/// By GPU.
fn scales(examples: &[&Example]) -> Result<BTreeMap<String, Scale>, LearnError> {
    let mut scales = BTreeMap::new();
    for (gpu, powers_w) in powers_w(examples) {
        require("rows of one of its GPUs", powers_w.len(), LEAST_ROWS_PER_GPU)?;
        let logs = powers_w.iter().map(|power_w| power_w.ln());
        let spread = deviation(logs.clone()).unwrap_or(0.0);
        if spread < 1e-9 {
            return Err(LearnError::Constant(format!("the power of {gpu}")));
        }
        scales.insert(gpu.clone(), Scale { level: mean(logs).unwrap_or(0.0), spread, widening: 1.0 });
    }
    Ok(scales)
}

fn has_same_features(a: &Example, b: &Example) -> bool {
    a.features.iter().zip(&b.features).all(|(a, b)| a.to_bits() == b.to_bits())
}

/// Trees for the standings, which see no row of this `fold`.
fn member(rows: &[Vec<f64>], standings: &[f64], fold_of: &[usize], fold: usize, seed: u64) -> Trees {
    let settings = Settings {
        most_leaves: 24,
        learning_rate: 0.08,
        least_leaf_rows: (rows.len() / 150).clamp(2, 20),
        feature_share: (LEAST_FEATURES_A_TREE / rows[0].len() as f64).clamp(0.15, 1.0),
        seed: seed.wrapping_add(fold as u64),
        ..Settings::default()
    };
    let seen = (0..rows.len()).filter(|&at| fold_of[at] != fold);
    let (rows, standings): (Vec<_>, Vec<_>) = seen.map(|at| (&rows[at], standings[at])).unzip();
    Trees::fit(&rows, &standings, settings)
}

/// Small trees for one quantile of the `errors`, by the standing that was `predicted`.
fn margin(predicted: &[[f64; 1]], errors: &[f64], share: f64) -> Trees {
    let settings = Settings {
        loss: Loss::Quantile(share),
        trees: 20,
        most_leaves: 3,
        least_leaf_rows: (errors.len() / 10).max(50),
        ..Settings::default()
    };
    Trees::fit(predicted, errors, settings)
}

impl Transfer {
    /// Fails on too few rows or programs, and if the features or a GPU's power never vary.
    pub fn train(examples: &[&Example], seed: u64) -> Result<Self, LearnError> {
        require("rows", examples.len(), LEAST_ROWS)?;
        let known = scales(examples)?;
        let folds = folds_of(examples, MEMBERS, seed);
        require("programs", folds.len(), MEMBERS)?;
        if examples.iter().all(|example| has_same_features(example, examples[0])) {
            return Err(LearnError::Constant("each feature".into()));
        }
        let divided = worth_dividing(examples);
        let rows: Vec<Vec<f64>> = examples.iter().map(|each| expanded(&each.features, &divided)).collect();
        let standings: Vec<f64> = examples.iter().map(|each| known[&each.gpu].standing_of(each.power_w)).collect();
        let fold_of: Vec<usize> = examples.iter().map(|each| folds[each.program.as_str()]).collect();
        let members: Vec<Trees> =
            (0..MEMBERS).into_par_iter().map(|fold| member(&rows, &standings, &fold_of, fold, seed)).collect();
        let blind: Vec<[f64; 1]> =
            rows.par_iter().zip(&fold_of).map(|(row, &fold)| [members[fold].predict(row)]).collect();
        let errors: Vec<f64> =
            standings.iter().zip(&blind).map(|(standing, [predicted])| standing - predicted).collect();
        let margins = INTERVAL.map(|share| margin(&blind, &errors, share));
        Ok(Self { divided, members, margins, error_deviation: deviation(errors).unwrap_or(0.0), known })
    }

    /// Each member's standing for a kernel.
    fn votes(&self, features: &[f64]) -> Vec<f64> {
        let row = expanded(features, &self.divided);
        self.members.iter().map(|member| member.predict(&row)).collect()
    }

    /// Where a kernel with these features stands among others, on any GPU. NaN if the model is damaged.
    pub fn standing(&self, features: &[f64]) -> Standing {
        let value = mean(self.votes(features)).unwrap_or(f64::NAN);
        let [low, high] = self.margins.each_ref().map(|margin| margin.predict(&[value]));
        Standing { value, margins: [low.min(0.0), high.max(0.0)] }
    }

    /// A new GPU's scale. `measured` are the standings and the watts of at least three kernels on it.
    pub fn calibrate(&self, measured: &[(f64, f64)]) -> Result<Scale, LearnError> {
        let spreads: Vec<f64> = self.known.values().map(|scale| scale.spread).collect();
        Scale::fit(measured, &spreads, self.error_deviation)
    }

    /// The places of up to `count` kernels of different programs: from each band of standing, the surest.
    ///
    /// A candidate is its features and its program.
    pub fn propose(&self, candidates: &[(&[f64], &str)], count: usize) -> Vec<usize> {
        let standings: Vec<f64> = candidates.iter().map(|(features, _)| self.standing(features).value).collect();
        let mut ranked: Vec<usize> = (0..candidates.len()).collect();
        ranked.sort_by(|&a, &b| standings[a].total_cmp(&standings[b]));
        let disagreement = |at: usize| deviation(self.votes(candidates[at].0)).unwrap_or(0.0);
        let bands = count.min(ranked.len());
        let mut chosen: Vec<usize> = Vec::new();
        for band in 0..bands {
            let own = &ranked[band * ranked.len() / bands..(band + 1) * ranked.len() / bands];
            let is_repeat = |at: usize| chosen.iter().any(|&other| candidates[other].1 == candidates[at].1);
            let scored = own.iter().map(|&at| (is_repeat(at), disagreement(at), at));
            let surest = scored.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            chosen.extend(surest.map(|(.., at)| at));
        }
        chosen
    }
}
