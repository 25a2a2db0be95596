//! Scores the model beside plain methods. No test program, and for a new GPU none of its rows, is ever trained on.

use super::{Example, Standing, Transfer, folds_of, powers_w};
use crate::trees::{Settings, Trees};
use crate::{LearnError, require, seeded};
use picojoule_stats::{interpolated_median, mean, quantile};
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;

const FOLDS: usize = 5;

/// How an evaluation splits the rows and calibrates.
#[derive(Clone, Debug)]
pub struct Protocol {
    /// Each program's fold. Without any, they are drawn.
    pub folds: BTreeMap<String, usize>,
    /// One random row from each of so many programs.
    pub calibration_programs: usize,
    /// How often those rows are drawn anew.
    pub repeats: usize,
    /// What the folds, those rows and the trees are drawn from.
    pub seed: u64,
}

/// A way to predict a kernel's power on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The model, with its scale fitted to the calibration rows.
    Calibrated,
    /// Plain trees from the other GPUs, times the median of what the calibration rows are off by.
    OneFactor,
    /// A kernel's rank on the other GPUs, looked up among the calibration rows.
    QuantileTransfer,
    /// The median of the calibration rows.
    CalibrationMedian,
    /// Plain trees from the other GPUs, as they are.
    Uncalibrated,
    /// Plain trees from all of this GPU's other programs.
    SameGpuTrees,
    /// The median of this GPU's other programs.
    SameGpuMedian,
}

/// One method's errors. Each GPU counts alike in them, however many rows it has.
#[derive(Clone, Debug, Serialize)]
pub struct MethodScore {
    /// Whose errors these are.
    pub method: Method,
    /// The mean of the absolute errors.
    pub mape_percent: f64,
    /// The median of the signed errors. It is positive where the method predicts too much.
    pub median_error_percent: f64,
    /// The share of measurements that lay in their interval. Only [`Method::Calibrated`] has one.
    pub interval_coverage: Option<f64>,
    /// What `mape_percent` is the mean of.
    pub mape_percent_by_gpu: BTreeMap<String, f64>,
}

/// How the model and the plain methods did on rows that they had not seen.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// All that were given.
    pub rows: usize,
    /// The distinct ones among those.
    pub programs: usize,
    /// How many groups the programs were tested in.
    pub folds: usize,
    /// One for each method that could be tried. Those for a new GPU need two GPUs or more.
    pub scores: Vec<MethodScore>,
}

/// How the methods did on one GPU.
#[derive(Default)]
struct Outcomes {
    /// Each prediction over its measurement, less 1.
    errors: BTreeMap<Method, Vec<f64>>,
    /// 1 for each of the model's intervals that held, and 0 for each other.
    held: Vec<f64>,
}

impl Outcomes {
    fn add(&mut self, method: Method, test: &[&Example], predicted_w: impl Iterator<Item = f64>) {
        let errors = test.iter().zip(predicted_w).map(|(example, watts)| watts / example.power_w - 1.0);
        self.errors.entry(method).or_default().extend(errors);
    }
}

/// The rows for testing one fold of programs on one GPU.
#[derive(Default)]
struct Split<'a> {
    /// Other GPUs' rows of other programs.
    train: Vec<&'a Example>,
    /// This GPU's rows of other programs.
    spare: Vec<&'a Example>,
    /// This GPU's rows of the fold's programs.
    test: Vec<&'a Example>,
}

impl<'a> Split<'a> {
    fn new(examples: &[&'a Example], gpu: &str, is_tested: impl Fn(&Example) -> bool) -> Self {
        let mut split = Self::default();
        for &example in examples {
            match (example.gpu == gpu, is_tested(example)) {
                (false, false) => split.train.push(example),
                (true, false) => split.spare.push(example),
                (true, true) => split.test.push(example),
                (false, true) => {}
            }
        }
        split
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    interpolated_median(values).unwrap_or(0.0)
}

fn plain_trees(examples: &[&Example], target: impl Fn(&Example) -> f64) -> Trees {
    let (rows, targets): (Vec<_>, Vec<_>) = examples.iter().map(|each| (&each.features, target(each))).unzip();
    Trees::fit(&rows, &targets, Settings::default())
}

/// Trees for the share of its GPU's rows that draw less.
fn rank_trees(examples: &[&Example]) -> Trees {
    let mut powers_w = powers_w(examples);
    for own in powers_w.values_mut() {
        own.sort_by(f64::total_cmp);
    }
    let share_below =
        |sorted: &[f64], own: f64| sorted.partition_point(|&other| other < own) as f64 / sorted.len() as f64;
    plain_trees(examples, |example| share_below(&powers_w[&example.gpu], example.power_w))
}

/// All that is trained on the other GPUs.
struct Models {
    transfer: Transfer,
    logs: Trees,
    ranks: Trees,
}

/// What those say of one row, before any calibration.
struct Forecast {
    standing: Standing,
    uncalibrated_w: f64,
    rank: f64,
}

impl Models {
    fn train(examples: &[&Example], seed: u64) -> Result<Self, LearnError> {
        require("rows to train on once a GPU and a fold are left out", examples.len(), super::LEAST_ROWS)?;
        Ok(Self {
            transfer: Transfer::train(examples, seed)?,
            logs: plain_trees(examples, |example| example.power_w.ln()),
            ranks: rank_trees(examples),
        })
    }

    fn forecast(&self, Example { features, .. }: &Example) -> Forecast {
        Forecast {
            standing: self.transfer.standing(features),
            uncalibrated_w: self.logs.predict(features).exp(),
            rank: self.ranks.predict(features).clamp(0.0, 1.0),
        }
    }

    /// Scores each method that calibrates on the `drawn` rows. `forecasts` are those of the `test` rows.
    fn add_calibrated(
        &self,
        drawn: &[&Example],
        test: &[&Example],
        forecasts: &[Forecast],
        found: &mut Outcomes,
    ) -> Result<(), LearnError> {
        let mut measured = Vec::new();
        let mut factors = Vec::new();
        for example in drawn {
            let forecast = self.forecast(example);
            measured.push((forecast.standing.value, example.power_w));
            factors.push(example.power_w / forecast.uncalibrated_w);
        }
        let scale = self.transfer.calibrate(&measured)?;
        let powers: Vec<_> = forecasts.iter().map(|forecast| scale.power(forecast.standing)).collect();
        found.add(Method::Calibrated, test, powers.iter().map(|power| power.power_w));
        for (power, example) in powers.iter().zip(test) {
            found.held.push(f64::from((power.low_w..=power.high_w).contains(&example.power_w)));
        }

        let factor = median(factors);
        let drawn_w = drawn.iter().map(|example| example.power_w);
        let at_rank = |forecast: &Forecast| quantile(drawn_w.clone(), forecast.rank).unwrap_or(f64::NAN);
        found.add(Method::OneFactor, test, forecasts.iter().map(|forecast| forecast.uncalibrated_w * factor));
        found.add(Method::QuantileTransfer, test, forecasts.iter().map(at_rank));
        found.add(Method::CalibrationMedian, test, repeat(median(drawn_w)));
        Ok(())
    }
}

fn on_a_new_gpu(split: &Split, protocol: &Protocol, found: &mut Outcomes) -> Result<(), LearnError> {
    let Split { train, spare, test } = split;
    let models = Models::train(train, protocol.seed)?;
    let forecasts: Vec<Forecast> = test.iter().map(|example| models.forecast(example)).collect();
    found.add(Method::Uncalibrated, test, forecasts.iter().map(|forecast| forecast.uncalibrated_w));

    let mut by_program: BTreeMap<&String, Vec<&Example>> = BTreeMap::new();
    for example in spare {
        by_program.entry(&example.program).or_default().push(example);
    }
    let programs: Vec<Vec<&Example>> = by_program.into_values().collect();
    let mut random = seeded(protocol.seed ^ test.len() as u64);
    for _ in 0..protocol.repeats {
        let chosen: Vec<_> = programs.sample(&mut random, protocol.calibration_programs).collect();
        let drawn: Vec<&Example> = chosen.into_iter().filter_map(|rows| rows.choose(&mut random).copied()).collect();
        models.add_calibrated(&drawn, test, &forecasts, found)?;
    }
    Ok(())
}

fn one_gpu(
    examples: &[&Example],
    gpu: &str,
    folds: &BTreeMap<&str, usize>,
    protocol: &Protocol,
) -> Result<Outcomes, LearnError> {
    let mut found = Outcomes::default();
    for fold in folds.values().collect::<BTreeSet<_>>() {
        let split = Split::new(examples, gpu, |example| folds.get(example.program.as_str()) == Some(fold));
        let Split { train, spare, test } = &split;
        if test.is_empty() || spare.is_empty() {
            continue;
        }
        let own = plain_trees(spare, |example| example.power_w.ln());
        found.add(Method::SameGpuTrees, test, test.iter().map(|example| own.predict(&example.features).exp()));
        found.add(Method::SameGpuMedian, test, repeat(median(spare.iter().map(|example| example.power_w))));
        if !train.is_empty() {
            on_a_new_gpu(&split, protocol, &mut found)?;
        }
    }
    Ok(found)
}

fn score(method: Method, outcomes: &[(&String, Outcomes)]) -> MethodScore {
    let mut mape_percent_by_gpu = BTreeMap::new();
    let mut medians = Vec::new();
    for (gpu, found) in outcomes {
        let Some(errors) = found.errors.get(&method) else { continue };
        let total: f64 = errors.iter().map(|error| error.abs()).sum();
        mape_percent_by_gpu.insert((*gpu).clone(), 100.0 * total / errors.len() as f64);
        medians.push(median(errors.iter().copied()));
    }
    let coverages = outcomes.iter().filter_map(|(_, found)| mean(found.held.iter().copied()));
    MethodScore {
        method,
        mape_percent: mean(mape_percent_by_gpu.values().copied()).unwrap_or(0.0),
        median_error_percent: 100.0 * mean(medians).unwrap_or(0.0),
        interval_coverage: if method == Method::Calibrated { mean(coverages) } else { None },
        mape_percent_by_gpu,
    }
}

/// Leaves out each GPU in turn, with each fold of the programs, and scores every method on what was left out.
pub fn evaluate(examples: &[&Example], protocol: &Protocol) -> Result<Evaluation, LearnError> {
    let mut folds = folds_of(examples, FOLDS, protocol.seed);
    require("programs", folds.len(), FOLDS)?;
    super::scales(examples)?;
    for (program, fold) in &mut folds {
        if let Some(given) = protocol.folds.get(*program) {
            *fold = *given;
        }
    }
    let gpus: BTreeSet<&String> = examples.iter().map(|example| &example.gpu).collect();
    let outcomes = gpus.into_par_iter().map(|gpu| Ok((gpu, one_gpu(examples, gpu, &folds, protocol)?)));
    let outcomes: Vec<(&String, Outcomes)> = outcomes.collect::<Result<_, LearnError>>()?;
    let methods: BTreeSet<Method> = outcomes.iter().flat_map(|(_, found)| found.errors.keys().copied()).collect();
    Ok(Evaluation {
        rows: examples.len(),
        programs: folds.len(),
        folds: folds.values().collect::<BTreeSet<_>>().len(),
        scores: methods.into_iter().map(|method| score(method, &outcomes)).collect(),
    })
}
