//! Predicts one launch of a list with every model.

use super::walk::Stop;
use crate::{PredictError, PredictWarning, Rivals, doubts};
use picojoule_kernel::features::features;
use picojoule_types::Warnings;
use picojoule_types::validation::{Predictor, ScoredLaunch};

/// A launch, and what is doubtful about it.
pub fn judge(stop: &Stop, rivals: Option<&Rivals>) -> Result<(ScoredLaunch, Warnings), PredictError> {
    let Stop { entry, model, given, .. } = stop;
    let name = &given.kernel.name;
    given.model(
        model,
        || stop.resources(),
        |modelled, counts, cautions| {
            let (own, with_time) = (modelled.predict(None), entry.time_s.map(|time_s| modelled.predict(Some(time_s))));
            let mut launch = ScoredLaunch {
                name: entry.name.clone(),
                family: entry.family.clone(),
                kernel: name.clone(),
                time_s: entry.time_s,
                energy_j: entry.energy_j,
                predicted: rivals.map(|rivals| rivals.predict(counts, entry.time_s)).unwrap_or_default(),
                intervals: [(Predictor::Time, [own.time_low_s, own.time_high_s])].into(),
                bottleneck: own.bottleneck.clone(),
                coverage: own.coverage,
                features: features(counts, modelled.launch()),
                assumptions: [cautions.assumptions, own.assumptions.clone()].concat(),
            };
            launch.predicted.insert(Predictor::Time, own.time_s);
            for (predictor, prediction) in
                [(Predictor::Energy, Some(&own)), (Predictor::EnergyGivenTime, with_time.as_ref())]
            {
                let figures = prediction.and_then(|it| Some([it.energy_j?, it.energy_low_j?, it.energy_high_j?]));
                launch.predicted.extend(figures.map(|[value, ..]| (predictor, value)));
                launch.intervals.extend(figures.map(|[_, low, high]| (predictor, [low, high])));
            }
            let mut doubts = doubts(given.unit, model.profile());
            if own.occupancy.registers_are_estimated {
                doubts.add(PredictWarning::RegistersEstimated);
            }
            doubts.add_all(cautions.warnings.iter().map(|warning| warning.about(&entry.file)));
            if !modelled.is_exact {
                doubts.add(PredictWarning::RestsOnGuesses);
            }
            (launch, doubts)
        },
    )
}
