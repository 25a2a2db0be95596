//! Finds a drift in the reference kernel that was too slow or too lasting for the sweep to wait out.

use crate::design::FLOOR;
use crate::model::Model;
use picojoule_stats::{f_quantile, mean, sample_deviation};
use picojoule_types::Purpose;

const PERIODS: usize = 4;
const CONFIDENCE: f64 = 0.999;

/// How much the reference's mean differs between the run's quarters, as a standard deviation.
#[derive(Clone, Copy)]
pub struct Drift {
    pub watts: f64,
    /// Of its power above the floor.
    pub share: f64,
}

pub fn drift(model: &Model) -> Option<Drift> {
    let visits = model.observations.used.iter().zip(&model.solution.residuals);
    let references = visits.filter(|(visit, _)| visit.plateau.purpose == Purpose::Reference);
    let residuals_w: Vec<f64> = references.clone().map(|(_, residual)| residual.watts).collect();
    let watts = deviation_between_periods(&residuals_w)?;
    let load_w = mean(references.map(|(visit, _)| visit.power_w))? - model.solution.values[FLOOR];
    if load_w <= 0.0 {
        return None;
    }
    Some(Drift { watts, share: watts / load_w })
}

/// A one-way analysis of variance. `None` unless the periods' means differ by more than the scatter within them explains.
fn deviation_between_periods(values: &[f64]) -> Option<f64> {
    let length = values.len() / PERIODS;
    if length < 2 {
        return None;
    }
    let mut means = Vec::new();
    let mut variances = Vec::new();
    for period in values.chunks_exact(length).take(PERIODS) {
        means.push(mean(period.iter().copied())?);
        variances.push(sample_deviation(period.iter().copied())?.powi(2));
    }
    let within = mean(variances)?;
    let between = length as f64 * sample_deviation(means)?.powi(2);
    let by_chance = f_quantile(CONFIDENCE, (PERIODS - 1) as f64, (PERIODS * (length - 1)) as f64)?;
    if between > by_chance * within { Some(((between - within) / length as f64).sqrt()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four periods of three values, each with a variance of 1 about its mean.
    fn periods(means: [f64; 4]) -> Vec<f64> {
        means.into_iter().flat_map(|mean| [mean - 1.0, mean, mean + 1.0]).collect()
    }

    #[test]
    fn periods_differ_only_beyond_the_tabled_ratio() {
        // With the last period off by d, F is 3 d² / 4. For 3 and 8 degrees of freedom, its 99.9 % point is 15.83.
        assert_eq!(deviation_between_periods(&periods([0.0, 0.0, 0.0, 4.55])), None);
        let found = deviation_between_periods(&periods([0.0, 0.0, 0.0, 4.65])).unwrap();
        assert!((found - (4.65_f64.powi(2) / 4.0 - 1.0 / 3.0).sqrt()).abs() < 1e-12);
    }
}
