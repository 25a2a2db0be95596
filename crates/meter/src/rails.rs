//! A meter's inputs: their names, and which of them a rig file adds up.

use crate::model::Rails;
use crate::{ConfigError, MeterModel, OfferedRails};
use picojoule_types::MeterConfig;

/// The names of the values in a sample's `rails_w`, in their order. There are none for a meter with one input.
///
/// A rail that this very unit lacks reads 0. A PowerSensor3 stores its owner's names, so they are not known here. Its
/// list has the stored names that `config` uses, then `pair0` to `pair3`. Each pair's watts come under the first of
/// its names, and its other name reads 0. So the list must be made from the settings that the samples were taken with.
pub fn rail_names(config: &MeterConfig) -> Vec<String> {
    match crate::model(config.kind.as_str()).map(|model| model.rails) {
        Ok(Rails::Fixed(names)) => names.iter().map(ToString::to_string).collect(),
        Ok(Rails::NamedByOwner(numbered)) => {
            let used = listed_rails(config).iter().chain(config.other_rails.keys());
            let stored = used.filter(|name| position(numbered, name).is_none());
            stored.cloned().chain(numbered.iter().map(ToString::to_string)).collect()
        }
        Ok(Rails::None) | Err(_) => Vec::new(),
    }
}

fn has_all_rails(config: &MeterConfig) -> bool {
    config.rails == [MeterConfig::ALL_RAILS]
}

/// The names in `rails`, of which "all" is none.
fn listed_rails(config: &MeterConfig) -> &[String] {
    if has_all_rails(config) { &[] } else { &config.rails }
}

/// Where a name is in a list, in any case.
pub fn position(names: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    names.iter().position(|name| name.as_ref().eq_ignore_ascii_case(wanted))
}

/// Checks `rails` and `other_rails`, as far as that is possible without the meter.
pub fn check_rails(model: &MeterModel, config: &MeterConfig) -> Result<(), ConfigError> {
    let names_a_rail = !config.rails.is_empty() || !config.other_rails.is_empty();
    match model.rails {
        Rails::Fixed(names) => drop(choose_rails(config, names)?),
        Rails::NamedByOwner(_) if config.rails.is_empty() => return Err(ConfigError::NoPairsChosen),
        Rails::None if names_a_rail => return Err(ConfigError::HasNoRails(model.name)),
        Rails::NamedByOwner(_) | Rails::None => {}
    }
    for (rail, purpose) in &config.other_rails {
        if has_all_rails(config) || position(&config.rails, rail).is_some() {
            return Err(ConfigError::RailInBoth(rail.clone()));
        }
        if purpose.trim().is_empty() {
            return Err(ConfigError::UnexplainedRail(rail.clone()));
        }
    }
    Ok(())
}

/// The indices in `known` of the rails that `config` adds up.
pub fn choose_rails(config: &MeterConfig, known: &[&str]) -> Result<Vec<usize>, ConfigError> {
    choose_rails_by(config, known, |name| position(known, name))
}

/// Like [`choose_rails`], where a rail may have several names. `find` gives the index in `known` for any of them.
pub fn choose_rails_by(
    config: &MeterConfig,
    known: &[&str],
    find: impl Fn(&str) -> Option<usize>,
) -> Result<Vec<usize>, ConfigError> {
    let offered = OfferedRails { kind: config.kind.clone(), names: known.iter().map(ToString::to_string).collect() };
    if known.is_empty() {
        return Err(ConfigError::NoRailsInUse);
    }
    if config.rails.is_empty() {
        return Err(ConfigError::NoRailsChosen(offered));
    }
    let mut chosen: Vec<usize> = if has_all_rails(config) { (0..known.len()).collect() } else { Vec::new() };
    for rail in listed_rails(config) {
        match find(rail) {
            None => return Err(ConfigError::UnknownRail(rail.clone(), offered)),
            Some(index) if chosen.contains(&index) => return Err(ConfigError::RepeatedRail(rail.clone(), offered)),
            Some(index) => chosen.push(index),
        }
    }
    let mut others = Vec::new();
    for rail in config.other_rails.keys() {
        match find(rail) {
            None => return Err(ConfigError::UnknownRail(rail.clone(), offered)),
            Some(index) if chosen.contains(&index) => return Err(ConfigError::RailInBoth(rail.clone())),
            Some(index) if others.contains(&index) => return Err(ConfigError::RepeatedRail(rail.clone(), offered)),
            Some(index) => others.push(index),
        }
    }
    Ok(chosen)
}
