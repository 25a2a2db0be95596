//! Predicts one launch of a list with every model.

use super::modeller::ListedLaunch;
use crate::launch::Cautions;
use crate::other_models::OtherModels;
use crate::{Modelled, PredictError, PredictWarning, doubts};
use picojoule_kernel::features::features;
use picojoule_ptx::Counts;
use picojoule_types::validation::{Predictor, ScoredLaunch};
use picojoule_types::{Warnings, prediction::Prediction};

fn add_energy(launch: &mut ScoredLaunch, predictor: Predictor, prediction: &Prediction) {
    if let Prediction { energy_j: Some(value), energy_low_j: Some(low), energy_high_j: Some(high), .. } = *prediction {
        launch.predicted.insert(predictor, value);
        launch.intervals.insert(predictor, [low, high]);
    }
}

fn predict_all(
    listed: &ListedLaunch,
    others: Option<&OtherModels>,
    modelled: &Modelled,
    counts: &Counts,
    cautions: Cautions,
) -> (ScoredLaunch, Warnings) {
    let ListedLaunch { entry, model, given, .. } = listed;
    let own = modelled.predict(None);
    let mut launch = ScoredLaunch {
        name: entry.name.clone(),
        family: entry.family.clone(),
        kernel: given.kernel.name.clone(),
        time_s: entry.time_s,
        energy_j: entry.energy_j,
        predicted: others.map(|others| others.predict(counts, entry.time_s)).unwrap_or_default(),
        intervals: [(Predictor::Time, [own.time_low_s, own.time_high_s])].into(),
        bottleneck: own.bottleneck.clone(),
        coverage: own.coverage,
        features: features(counts, modelled.launch()),
        assumptions: [cautions.assumptions, own.assumptions.clone()].concat(),
    };
    launch.predicted.insert(Predictor::Time, own.time_s);
    add_energy(&mut launch, Predictor::Energy, &own);
    if entry.time_s.is_some() {
        add_energy(&mut launch, Predictor::EnergyGivenTime, &modelled.predict(entry.time_s));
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
}

/// A launch, and what is doubtful about it.
pub fn judge(listed: &ListedLaunch, others: Option<&OtherModels>) -> Result<(ScoredLaunch, Warnings), PredictError> {
    let resources = || listed.resources();
    listed.given.model(listed.model, resources, |modelled, counts, cautions| {
        predict_all(listed, others, modelled, counts, cautions)
    })
}
