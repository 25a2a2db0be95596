//! Scores the model beside plain methods. No test program, and for a new GPU none of its rows, is ever trained on.

use super::{Example, Power, Transfer, folds_of};
use crate::trees::{Settings, Trees};
use crate::{LearnError, require, seeded, stats};
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const FOLDS: usize = 5;

#[derive(Clone, Debug)]
pub struct Protocol {
    /// Each program's fold. Without any, they are drawn.
    pub folds: BTreeMap<String, usize>,
    /// One random row from each of so many programs.
    pub calibration_programs: usize,
    pub repeats: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Calibrated,
    OneFactor,
    QuantileTransfer,
    CalibrationMedian,
    Uncalibrated,
    SameGpuTrees,
    SameGpuMedian,
}

#[derive(Clone, Debug, Serialize)]
pub struct MethodScore {
    pub method: Method,
    /// These three are means over the GPUs.
    pub mape_percent: f64,
    pub median_error_percent: f64,
    pub interval_coverage: Option<f64>,
    pub mape_percent_by_gpu: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    pub rows: usize,
    pub programs: usize,
    pub folds: usize,
    pub scores: Vec<MethodScore>,
}

/// Relative errors, and for each interval whether it held.
#[derive(Default)]
struct Outcomes(BTreeMap<Method, Vec<f64>>, Vec<f64>);

impl Outcomes {
    fn add(&mut self, method: Method, test: &[&Example], predicted_w: impl Iterator<Item = f64>) {
        self.0
            .entry(method)
            .or_default()
            .extend(test.iter().zip(predicted_w).map(|(it, watts)| watts / it.power_w - 1.0));
    }
}

fn plain_trees(examples: &[&Example], target: impl Fn(&Example) -> f64) -> Trees {
    let (rows, targets): (Vec<_>, Vec<_>) = examples.iter().map(|it| (&it.features, target(it))).unzip();
    Trees::fit(&rows, &targets, Settings::default())
}

/// Trees for the share of its GPU's rows that draw less.
fn rank_trees(examples: &[&Example]) -> Trees {
    let mut watts: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
    examples.iter().for_each(|it| watts.entry(&it.gpu).or_default().push(it.power_w));
    watts.values_mut().for_each(|own| own.sort_by(f64::total_cmp));
    plain_trees(examples, |it| {
        watts[&it.gpu].partition_point(|&other| other < it.power_w) as f64 / watts[&it.gpu].len() as f64
    })
}

/// `spare` are the new GPU's rows of programs that are not tested.
fn on_a_new_gpu(
    [train, spare, test]: [&[&Example]; 3],
    protocol: &Protocol,
    found: &mut Outcomes,
) -> Result<(), LearnError> {
    require("rows to train on once a GPU and a fold are left out", train.len(), super::LEAST_ROWS)?;
    let (model, logs, ranks) =
        (Transfer::train(train, protocol.seed)?, plain_trees(train, |it| it.power_w.ln()), rank_trees(train));
    let foresee =
        |it: &&Example| (model.standing(&it.features), logs.predict(&it.features).exp(), ranks.predict(&it.features));
    let (tested, mut programs) = (test.iter().map(foresee).collect::<Vec<_>>(), BTreeMap::<_, Vec<_>>::new());
    spare.iter().for_each(|it| programs.entry(&it.program).or_default().push(it));
    let (programs, mut random) =
        (programs.into_values().collect::<Vec<_>>(), seeded(protocol.seed ^ test.len() as u64));
    found.add(Method::Uncalibrated, test, tested.iter().map(|it| it.1));
    for _ in 0..protocol.repeats {
        let chosen: Vec<_> = programs.sample(&mut random, protocol.calibration_programs).collect();
        let drawn: Vec<_> =
            chosen.into_iter().filter_map(|own| own.choose(&mut random)).map(|it| (foresee(it), it.power_w)).collect();
        let watts: Vec<f64> = drawn.iter().map(|(_, watts)| *watts).collect();
        let factor = stats::median(&drawn.iter().map(|(foreseen, watts)| watts / foreseen.1).collect::<Vec<_>>());
        let scale =
            model.calibrate(&drawn.iter().map(|(foreseen, watts)| (foreseen.0.value, *watts)).collect::<Vec<_>>())?;
        let powers: Vec<Power> = tested.iter().map(|it| scale.power(it.0)).collect();
        found.add(Method::Calibrated, test, powers.iter().map(|it| it.power_w));
        found.1.extend(
            powers.iter().zip(test).map(|(power, it)| f64::from((power.low_w..=power.high_w).contains(&it.power_w))),
        );
        found.add(Method::OneFactor, test, tested.iter().map(|it| it.1 * factor));
        found.add(
            Method::QuantileTransfer,
            test,
            tested.iter().map(|it| stats::quantile(&watts, it.2.clamp(0.0, 1.0))),
        );
        found.add(Method::CalibrationMedian, test, std::iter::repeat(stats::median(&watts)));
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
        let part = |is_own: bool, is_tested: bool| {
            let fits =
                |it: &&Example| (it.gpu == gpu, folds.get(it.program.as_str()) == Some(fold)) == (is_own, is_tested);
            examples.iter().copied().filter(fits).collect::<Vec<_>>()
        };
        let [train, spare, test] = [part(false, false), part(true, false), part(true, true)];
        if test.is_empty() || spare.is_empty() {
            continue;
        }
        let (own, watts) =
            (plain_trees(&spare, |it| it.power_w.ln()), spare.iter().map(|it| it.power_w).collect::<Vec<_>>());
        found.add(Method::SameGpuTrees, &test, test.iter().map(|it| own.predict(&it.features).exp()));
        found.add(Method::SameGpuMedian, &test, std::iter::repeat(stats::median(&watts)));
        if !train.is_empty() {
            on_a_new_gpu([&train, &spare, &test], protocol, &mut found)?;
        }
    }
    Ok(found)
}

pub fn evaluate(examples: &[&Example], protocol: &Protocol) -> Result<Evaluation, LearnError> {
    let mut folds = folds_of(examples, FOLDS, protocol.seed);
    require("programs", folds.len(), FOLDS)?;
    super::scales(examples)?;
    folds.iter_mut().for_each(|(program, fold)| *fold = protocol.folds.get(*program).copied().unwrap_or(*fold));
    let gpus: BTreeSet<&String> = examples.iter().map(|it| &it.gpu).collect();
    let outcomes = gpus.into_par_iter().map(|gpu| Ok((gpu, one_gpu(examples, gpu, &folds, protocol)?)));
    let outcomes: Vec<(&String, Outcomes)> = outcomes.collect::<Result<_, LearnError>>()?;
    let score = |method: Method| {
        let errors = || outcomes.iter().filter_map(|(gpu, found)| Some((*gpu, found.0.get(&method)?)));
        let mape =
            |errors: &Vec<f64>| 100.0 * errors.iter().map(|error| error.abs()).sum::<f64>() / errors.len() as f64;
        let held: Vec<f64> =
            outcomes.iter().filter(|(_, found)| !found.1.is_empty()).map(|(_, found)| stats::mean(&found.1)).collect();
        MethodScore {
            method,
            mape_percent: stats::mean(&errors().map(|(_, errors)| mape(errors)).collect::<Vec<_>>()),
            median_error_percent: 100.0
                * stats::mean(&errors().map(|(_, errors)| stats::median(errors)).collect::<Vec<_>>()),
            interval_coverage: (method == Method::Calibrated).then(|| stats::mean(&held)),
            mape_percent_by_gpu: errors().map(|(gpu, errors)| (gpu.clone(), mape(errors))).collect(),
        }
    };
    let methods: BTreeSet<Method> = outcomes.iter().flat_map(|(_, found)| found.0.keys().copied()).collect();
    Ok(Evaluation {
        rows: examples.len(),
        programs: folds.len(),
        folds: folds.values().collect::<BTreeSet<_>>().len(),
        scores: methods.into_iter().map(score).collect(),
    })
}
