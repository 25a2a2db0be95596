//! Mends a run whose rig file added up the wrong rails, from the rails that were recorded.

use crate::Error;
use picojoule_meter::rail_names;
use picojoule_store::{StoreError, files, read_json, read_rails};
use picojoule_types::{MeasuringPoint, Run};
use std::collections::BTreeMap;
use std::path::Path;

/// The rails to add up, by the number of the meter in the rig file, from 1.
pub type Choice = BTreeMap<usize, Vec<String>>;

/// Why other rails cannot be added up.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "rails-")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum RailsError {
    #[error("the run has {0} DC meters with rails, so say which one is meant")]
    WhichMeter(usize),
    #[error("the run had no meter with rails")]
    NoRails,
    #[error("the run has no meter {0}")]
    NoSuchMeter(usize),
    #[error("the run did not record each rail of {0}")]
    NotRecorded(String),
    #[error("`{rail}` is not among the rails that carried any power, which are {live}")]
    NoSuchRail { rail: String, live: String },
}

/// Each text is `pcie1,pcie2`, or `2=pcie1,pcie2` for the second meter.
pub fn parse(texts: &[String], run: &Run) -> Result<Choice, RailsError> {
    let mut choice = Choice::new();
    for text in texts {
        let numbered = text.split_once('=').and_then(|(number, rails)| Some((number.trim().parse().ok()?, rails)));
        let (number, rails) = match numbered {
            Some(numbered) => numbered,
            None => (only_meter(run)?, text.as_str()),
        };
        choice.entry(number).or_default().extend(rails.split(',').map(|rail| rail.trim().to_owned()));
    }
    Ok(choice)
}

fn only_meter(run: &Run) -> Result<usize, RailsError> {
    let meters = run.info.rig.meters.iter().zip(1..);
    let with_rails = meters.filter(|(meter, _)| meter.point != MeasuringPoint::Wall && !rail_names(meter).is_empty());
    match with_rails.map(|(_, number)| number).collect::<Vec<usize>>()[..] {
        [] => Err(RailsError::NoRails),
        [number] => Ok(number),
        ref numbers => Err(RailsError::WhichMeter(numbers.len())),
    }
}

/// What an earlier fit was told, which holds until that file is deleted.
pub fn kept(folder: &Path) -> Result<Choice, StoreError> {
    let path = folder.join(files::LATER_RAILS);
    if path.exists() { read_json(&path) } else { Ok(Choice::new()) }
}

/// Makes each sample of `run`, which was read from `folder`, the sum of the chosen rails.
pub fn apply(choice: &Choice, folder: &Path, run: &mut Run) -> Result<(), Error> {
    for (&number, rails) in choice {
        let index = number.wrapping_sub(1);
        let meter = run.info.rig.meters.get_mut(index).ok_or(RailsError::NoSuchMeter(number))?;
        let samples = run.readings.meters.entry(meter.source()).or_default();
        read_rails(folder, index, samples)?;
        // A run that was killed may lack the rails of its last samples.
        samples.truncate(samples.iter().rposition(|sample| !sample.rails_w.is_empty()).map_or(0, |last| last + 1));
        if samples.is_empty() || samples.iter().any(|sample| sample.rails_w.is_empty()) {
            return Err(RailsError::NotRecorded(meter.source().name).into());
        }
        let names = rail_names(meter);
        let has_power = |at: &usize| samples.iter().any(|sample| sample.rails_w.iter().nth(*at) != Some(0.0));
        let live: Vec<usize> = (0..names.len()).filter(has_power).collect();
        if let Some(rail) = rails.iter().find(|rail| !live.iter().any(|&at| names[at].eq_ignore_ascii_case(rail))) {
            let live = live.iter().map(|&at| names[at].as_str()).collect::<Vec<_>>().join(", ");
            return Err(RailsError::NoSuchRail { rail: rail.clone(), live }.into());
        }
        meter.rails.clone_from(rails);
        let counted: Vec<bool> = names.iter().map(|name| meter.counts_rail(name)).collect();
        for sample in samples {
            sample.power_w =
                sample.rails_w.iter().zip(&counted).filter(|(_, counts)| **counts).map(|(watts, _)| watts).sum();
        }
        run.info.warnings.add(RailsChanged { meter: meter.source().name, rails: rails.join(" + ") });
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("The power of {meter} is that of {rails}, as `fit` was told, and not what the rig file listed.")]
struct RailsChanged {
    meter: String,
    rails: String,
}

impl AsRef<str> for RailsChanged {
    fn as_ref(&self) -> &'static str {
        "rails-changed"
    }
}
