//! How far predictions lie from measurements.

use picojoule_stats::{interpolated_median, mean, spearman};
use picojoule_types::validation::{ALL_FAMILIES, Miss, Predictor, Score, ScoredLaunch};
use std::collections::{BTreeMap, BTreeSet};

const WORST_LISTED: usize = 5;

fn error_percent((measured, predicted): (f64, f64)) -> f64 {
    100.0 * (predicted / measured - 1.0)
}

/// Gives each launch the median of the other kernels' measurements; of the other launches', if there is one kernel.
pub fn add_constants(launches: &mut [ScoredLaunch]) {
    let is_one_kernel = launches.windows(2).all(|pair| pair[0].kernel == pair[1].kernel);
    for at in 0..launches.len() {
        let mut times_s = Vec::new();
        let mut energies_j = Vec::new();
        for (other, launch) in launches.iter().enumerate() {
            let is_other = if is_one_kernel { other != at } else { launch.kernel != launches[at].kernel };
            if is_other {
                times_s.extend(launch.time_s);
                energies_j.extend(launch.energy_j);
            }
        }
        for (predictor, values) in [(Predictor::ConstantTime, times_s), (Predictor::ConstantEnergy, energies_j)] {
            if let Some(constant) = interpolated_median(values) {
                launches[at].predicted.insert(predictor, constant);
            }
        }
    }
}

/// `None` if the model gives no interval, or there is no measurement.
fn is_within_interval(launch: &ScoredLaunch, model: Predictor) -> Option<bool> {
    let [low, high] = *launch.intervals.get(&model)?;
    let (measured, _) = launch.pair(model)?;
    Some((low..=high).contains(&measured))
}

fn score(model: Predictor, family: &str, launches: &[&ScoredLaunch]) -> Option<Score> {
    let pairs: Vec<(f64, f64)> = launches.iter().filter_map(|launch| launch.pair(model)).collect();
    let errors = pairs.iter().copied().map(error_percent);
    let are_within: Vec<bool> = launches.iter().filter_map(|launch| is_within_interval(launch, model)).collect();
    let within = are_within.iter().filter(|&&is_within| is_within).count();
    // A constant that leaves a launch out ranks the launches backwards, which means nothing.
    let is_constant = matches!(model, Predictor::ConstantTime | Predictor::ConstantEnergy);
    Some(Score {
        model,
        family: family.into(),
        launches: pairs.len(),
        mape_percent: mean(errors.clone().map(f64::abs))?,
        median_error_percent: interpolated_median(errors.clone().map(f64::abs))?,
        bias_percent: interpolated_median(errors)?,
        spearman: if is_constant { None } else { spearman(&pairs) },
        within_interval: if are_within.is_empty() { None } else { Some(within as f64 / pairs.len() as f64) },
    })
}

/// For each model: all launches, and then each family if there are several.
pub fn scores(launches: &[ScoredLaunch]) -> Vec<Score> {
    let mut families: BTreeMap<&str, Vec<&ScoredLaunch>> = BTreeMap::new();
    for launch in launches {
        families.entry(&launch.family).or_default().push(launch);
    }
    let mut groups = vec![(ALL_FAMILIES, launches.iter().collect())];
    if families.len() > 1 {
        families.remove(ALL_FAMILIES);
        groups.extend(families);
    }
    let models: BTreeSet<Predictor> = launches.iter().flat_map(|launch| launch.predicted.keys().copied()).collect();
    let mut scores = Vec::new();
    for model in models {
        for (family, own) in &groups {
            scores.extend(score(model, family, own));
        }
    }
    scores
}

/// By ratio, so that half counts as much as double.
pub fn worst(launches: &[ScoredLaunch], model: Predictor) -> Vec<Miss> {
    let mut misses = Vec::new();
    for launch in launches {
        let Some((measured, predicted)) = launch.pair(model) else { continue };
        misses.push(Miss {
            model,
            name: launch.name.clone(),
            measured,
            predicted,
            error_percent: error_percent((measured, predicted)),
            bottleneck: launch.bottleneck.clone(),
        });
    }
    let distance = |miss: &Miss| (miss.predicted / miss.measured).ln().abs();
    misses.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
    misses.truncate(WORST_LISTED);
    misses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_never_sees_the_kernel_that_it_is_scored_on() {
        let launch = |(kernel, time_s): (&str, f64)| ScoredLaunch {
            kernel: kernel.into(),
            time_s: Some(time_s),
            ..Default::default()
        };
        let mut launches = [("a", 1.0), ("a", 1.0), ("a", 1.0), ("b", 4.0)].map(launch);
        add_constants(&mut launches);
        assert_eq!(launches.each_ref().map(|it| it.predicted[&Predictor::ConstantTime]), [4.0, 4.0, 4.0, 1.0]);
        assert_eq!(scores(&launches)[0].mape_percent, (3.0 * 300.0 + 75.0) / 4.0);
    }
}
