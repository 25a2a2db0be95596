//! Makes one table for a model of GPU from the tables of several cards.

mod cards;
mod check;
mod odd;
mod ratios;

pub use check::MergeError;

use crate::warning::FitWarning;
use cards::{Cards, uuid};
use picojoule_stats::mean;
use picojoule_types::history::Scale;
use picojoule_types::{Format, MergedCard, Table, Warnings};
use std::collections::{BTreeMap, HashSet};

/// Averages the tables of single runs on one model of GPU. Each comes with its name.
///
/// A card counts once, however many runs it has. An interval covers the mean over cards of that model, so it
/// includes the spread between those that were measured. A card that is unlike the others is left out, as is a
/// sweep that is to be repeated.
pub fn merge(named: &[(String, Table)]) -> Result<Table, MergeError> {
    check::check(named)?;
    let (spoiled, sound): (Vec<_>, Vec<_>) = named.iter().partition(|(_, table)| table.why_spoiled().is_some());
    let (uncalibrated, mut sound): (Vec<&_>, Vec<&_>) = sound.iter().partition(|(_, table)| is_outdone(table, &sound));
    check::check_repeats(&sound)?;
    let standings = standings(named, &sound);
    let is_in_mean = |table: &Table| standings.iter().any(|card| card.in_mean && card.uuid == uuid(table));
    if standings.iter().any(|card| card.odd) && !standings.iter().any(|card| card.in_mean) {
        let reasons = standings.iter().map(|card| format!("{}: {}", card.runs.join(", "), card.reasons.join(", ")));
        return Err(MergeError::AllOdd(reasons.collect()));
    }
    sound.retain(|(_, table)| is_in_mean(table));
    let tables: Vec<&Table> = sound.iter().map(|(_, table)| table).collect();
    let cards = Cards::new(&tables);
    let doubt = |table: &Table| table.sensor_uncertainty_percent.unwrap_or(f64::INFINITY);
    let least_certain = tables.iter().copied().max_by(|a, b| doubt(a).total_cmp(&doubt(b)));
    let least_certain = least_certain.ok_or(MergeError::AllSpoiled)?;
    let mut merged = Table {
        format_version: Format::Table.version(),
        verdict: None,
        events: Vec::new(),
        sensor_note: sensor_note(least_certain.sensor_uncertainty_percent),
        calibration_gain: None,
        clock_mhz: cards.mean(|table| table.clock_mhz).map(f64::round),
        temperature_c: cards.mean(|table| table.temperature_c).map(f64::round),
        board: cards.board(),
        sources: tables.iter().flat_map(|table| table.sources.clone()).collect(),
        locked_clock_mhz: common(&tables, |table| table.locked_clock_mhz).flatten(),
        time: None,
        additivity: None,
        disturbances: Vec::new(),
        // A table that does not state its settings is older than they are, and had the defaults.
        fit_settings: common(&tables, |table| table.fit_settings.unwrap_or_default()),
        warnings: Warnings::default(),
        ..least_certain.clone()
    };

    let levels: BTreeMap<_, _> = tables.iter().flat_map(|table| &table.levels).map(|cost| (cost.level, cost)).collect();
    merged.levels = levels.into_values().map(|cost| cards.level(cost)).collect();
    let mut seen = HashSet::new();
    let rows = tables.iter().flat_map(|table| &table.rows).filter(|row| seen.insert(&row.id));
    merged.rows = rows.map(|row| cards.row(row, &merged)).collect();

    for card in standings.iter().filter(|card| card.odd) {
        merged.warnings.add(FitWarning::OddCardLeftOut { name: card.runs.join(", "), reasons: card.reasons.clone() });
    }
    merged.warnings.add_all(clocks_differ(&tables));
    for (name, _) in spoiled {
        merged.warnings.add(FitWarning::SpoiledRunLeftOut { name: name.clone() });
    }
    for (name, _) in uncalibrated {
        merged.warnings.add(FitWarning::UncalibratedRunLeftOut { name: name.clone() });
    }
    if standings.len() == 1 {
        merged.warnings.add(FitWarning::OnlyOneCard);
    }
    if common(&tables, |table| (table.sensor, Scale::of(table))).is_none() {
        merged.warnings.add(FitWarning::SensorsDiffer);
    }
    if merged.fit_settings.is_none() {
        merged.warnings.add(FitWarning::SettingsDiffer);
    }
    for (name, table) in sound {
        for warning in table.warnings.iter() {
            merged.warnings.add(warning.about(name));
        }
    }
    merged.cards = standings;
    Ok(merged)
}

/// Whether it has NVML's gain in it, where another run of its card has true watts.
fn is_outdone(table: &Table, all: &[&(String, Table)]) -> bool {
    let has_true_watts = |table: &Table| Scale::of(table) != Scale::Nvml;
    !has_true_watts(table) && all.iter().any(|(_, other)| uuid(other) == uuid(table) && has_true_watts(other))
}

/// Every card that is named, held against the others by its `sound` sweeps.
fn standings(named: &[(String, Table)], sound: &[&(String, Table)]) -> Vec<MergedCard> {
    let Cards(judged) = Cards::new(&sound.iter().map(|(_, table)| table).collect::<Vec<_>>());
    let mut found: Vec<MergedCard> = judged.iter().map(|own| describe(own)).collect();
    odd::judge(&mut found, &judged);

    let mut all = Vec::new();
    for own in Cards::new(&named.iter().map(|(_, table)| table).collect::<Vec<_>>()).0 {
        let card = uuid(own[0]);
        let runs = named.iter().filter(|(_, table)| uuid(table) == card).map(|(name, _)| name.clone()).collect();
        let unjudged = || MergedCard { reasons: vec!["its sweep is to be repeated".into()], ..describe(&own) };
        all.push(MergedCard { runs, ..found.iter().find(|it| it.uuid == card).cloned().unwrap_or_else(unjudged) });
    }
    all
}

/// One card, by the mean of its tables.
fn describe(own: &[&Table]) -> MergedCard {
    let figure = |pick: fn(&Table) -> Option<f64>| mean(own.iter().copied().filter_map(pick));
    MergedCard {
        uuid: uuid(own[0]).into(),
        floor_w: figure(|table| Some(table.board.floor_w?.value)),
        leakage_w_per_c: figure(|table| Some(table.board.fast_leakage_w_per_c?.value)),
        temperature_c: figure(|table| table.temperature_c),
        clock_mhz: figure(|table| table.clock_mhz),
        ..MergedCard::default()
    }
}

fn clocks_differ(tables: &[&Table]) -> Option<FitWarning> {
    let clocks_mhz = || tables.iter().filter_map(|table| table.clock_mhz);
    let lowest_mhz = clocks_mhz().reduce(f64::min)?;
    let highest_mhz = clocks_mhz().reduce(f64::max)?;
    if check::is_same_clock(lowest_mhz, highest_mhz) {
        None
    } else {
        Some(FitWarning::ClocksDiffer { lowest_mhz, highest_mhz })
    }
}

/// What all tables say, if they agree.
fn common<T: PartialEq>(tables: &[&Table], pick: impl Fn(&Table) -> T) -> Option<T> {
    let first = pick(tables.first()?);
    if tables.iter().all(|table| pick(table) == first) { Some(first) } else { None }
}

fn sensor_note(uncertainty_percent: Option<f64>) -> String {
    let bound = uncertainty_percent.map_or("an unstated amount".into(), |percent| format!("up to {percent} %"));
    format!(
        "Differences between the cards' sensors are in the spread. What they share may put all rows off by {bound}, \
         which the intervals do not include."
    )
}
