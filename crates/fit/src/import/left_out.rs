//! Predicts each load with a fit that has not seen it.

use super::choose::{Chosen, Used};
use super::model::Model;
use picojoule_stats::mean;
use picojoule_types::import::{Item, LeftOut};
use std::collections::BTreeMap;

const FOLDS: usize = 10;
/// Holds of a loop whose rates differ by less are repeats, and one would give the other away.
const REPEAT_RATIO: f64 = 1.05;

/// Each load's fold, by its place. Deals them out so that a loop's rates fall into different folds and its repeats into one.
fn folds<'a>(used: &[&'a Used<'a>]) -> BTreeMap<usize, usize> {
    let mut loads: Vec<&Used> = used.iter().copied().filter(|each| each.loop_id.is_some()).collect();
    loads.sort_by(|a, b| a.loop_id.cmp(&b.loop_id).then(a.pace().total_cmp(&b.pace())));
    let repeats = loads.chunk_by(|a, b| a.loop_id == b.loop_id && b.pace() < REPEAT_RATIO * a.pace());
    let mut folds = BTreeMap::new();
    for (number, own) in repeats.enumerate() {
        folds.extend(own.iter().map(|each| (each.at, number % FOLDS)));
    }
    folds
}

/// The predicted watts by hold, for those whose costs the other holds give, and their errors.
pub fn test<'a>(items: &'a [Item], chosen: &'a Chosen, whole: &Model<'a>) -> (BTreeMap<usize, f64>, Option<LeftOut>) {
    let fold_of = folds(&whole.used);
    let mut predicted_w = BTreeMap::new();
    let mut errors = Vec::new();
    let mut constant_errors = Vec::new();
    for fold in 0..FOLDS {
        let (out, kept): (Vec<&Used>, Vec<&Used>) =
            whole.used.iter().partition(|each| fold_of.get(&each.at) == Some(&fold));
        if out.is_empty() {
            continue;
        }
        let kept_loads = kept.iter().filter(|each| each.loop_id.is_some());
        let Some(constant_w) = mean(kept_loads.map(|each| each.hold.power_w)) else { continue };
        let Ok(model) = Model::fit(items, chosen, kept) else { continue };
        for each in out {
            let Some(watts) = model.power_w(each) else { continue };
            predicted_w.insert(each.at, watts);
            errors.push(100.0 * (watts / each.hold.power_w - 1.0).abs());
            constant_errors.push(100.0 * (constant_w / each.hold.power_w - 1.0).abs());
        }
    }
    (predicted_w, summary(errors, constant_errors))
}

fn summary(errors: Vec<f64>, constant_errors: Vec<f64>) -> Option<LeftOut> {
    Some(LeftOut { loads: errors.len(), error_percent: mean(errors)?, constant_error_percent: mean(constant_errors)? })
}
