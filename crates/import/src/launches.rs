//! Turns measured launches into rates, by counting them as `predict` does.

use crate::{ImportError, items::item, lines::Lines, warning::ImportWarning};
use picojoule_microbench::Catalogue;
use picojoule_predict::validate::list::Entry;
use picojoule_predict::validate::modeller::{ListModeller, ListedLaunch};
use picojoule_predict::{
    Basis, Charge, Demand, DeviceProfile, Index, Listing, Match, Model, PredictError, counted_in_launches, doubts,
};
use picojoule_tabular::SheetError;
use picojoule_types::import::Item;
use picojoule_types::{MemoryLevel, Warnings};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// A launch's demand, and what is doubtful about it.
fn demand(listed: &ListedLaunch) -> Result<(Demand, Warnings), PredictError> {
    let counted = listed.given.model(
        listed.model,
        || listed.resources(),
        |modelled, _, cautions| {
            let mut found = doubts(listed.given.unit, listed.model.profile());
            found.extend(cautions.warnings);
            if !modelled.is_exact {
                found.add(ImportWarning::GuessedCounts);
            }
            if listed.resources().is_none() {
                found.add(ImportWarning::SpillsNotCounted);
            }
            (modelled.demand(), found)
        },
    );
    counted.map_err(|cause| PredictError::InLaunch { name: listed.entry.name.clone(), cause: Box::new(cause) })
}

/// Finds the catalogue's row for an instruction that is no access.
fn index(catalogue: &Catalogue) -> Index {
    let rows = catalogue.rows().filter(|entry| entry.recipe().frame == picojoule_types::Frame::Registers);
    let rows: Vec<_> = rows.map(|entry| (entry, entry.claimed_aliases())).collect();
    Index::new(rows.iter().map(|(entry, aliases)| Listing {
        id: &entry.id,
        opcode: &entry.recipe().opcode,
        aliases,
        alias_of: None,
        is_free: false,
        is_pooled: false,
    }))
}

fn row_id(charge: &Charge, index: &Index) -> String {
    match charge {
        Charge::Instruction(opcode) => match index.find(opcode) {
            (Match::Row | Match::Alias, Some(id)) => id.into(),
            _ => opcode.clone(),
        },
        Charge::Word { level: MemoryLevel::L2, is_stored: false } => "ld.global.cg.b32-l2".into(),
        Charge::Word { level, is_stored } => {
            let stem = if *is_stored { "st" } else { "ld" };
            if *level == MemoryLevel::Shared {
                format!("{stem}.shared.b32")
            } else {
                format!("{stem}.global.b32-{level}")
            }
        }
    }
}

pub fn count(
    lines: &mut Lines,
    profile: &DeviceProfile,
    catalogue: &Catalogue,
    list: &Path,
) -> Result<Warnings, ImportError> {
    // A launch that was measured many times is counted once.
    let mut distinct: Vec<Entry> = Vec::new();
    let mut places = HashMap::new();
    let mut place_of = |entry: &Entry| {
        let key = format!("{:?}", (&entry.file, &entry.kernel, &entry.launch, &entry.overrides));
        *places.entry(key).or_insert_with(|| {
            distinct.push(entry.clone());
            distinct.len() - 1
        })
    };
    let places: Vec<usize> = lines.launches.iter().map(|(_, entry)| place_of(entry)).collect();
    let models =
        BTreeMap::from([(None, Model::new(DeviceProfile { cold_start: None, ..profile.clone() }, None, &[])?)]);
    let modeller = ListModeller { models: &models, basis: &Basis::default(), folder: list.parent().unwrap_or(list) };
    let counted: Vec<_> = modeller.model_each(&distinct, demand).into_iter().collect::<Result<_, _>>()?;

    let index = index(catalogue);
    let mut ids: BTreeMap<&Charge, String> = BTreeMap::new();
    for (charge, (_, pooling)) in counted.iter().flat_map(|(demand, _)| &demand.counts) {
        if ids.contains_key(charge) {
            continue;
        }
        let item = item(&row_id(charge, &index), catalogue);
        let item = item.map_err(|problem| ImportError::BadMeasurements(SheetError::new(list, problem)))?;
        ids.insert(charge, item.id.clone());
        if lines.items.iter().all(|known| known.id != item.id) {
            lines.items.push(Item { pooling: Some(pooling.clone()), ..item });
        }
    }
    lines.items.sort_by_key(|item| item.pooling.as_ref().map(|_| (item.family.clone(), item.id.clone())));
    for ((at, entry), place) in lines.launches.iter().zip(places) {
        let hold = &mut lines.holds[*at];
        let (demand, _) = &counted[place];
        hold.sms = demand.busy_sms;
        hold.spills = demand.spills;
        let time_s = entry.time_s.unwrap_or(f64::NAN);
        for (charge, (count, _)) in &demand.counts {
            *hold.rates.entry(ids[charge].clone()).or_default() += count / time_s;
        }
        // A prediction adds this, so the fit must not leave it in the floor.
        if let Some(id) = ids.get(&Charge::Word { level: MemoryLevel::Dram, is_stored: false }) {
            hold.awake_rates.insert(id.clone(), demand.awake_words_per_s(profile, time_s));
        }
    }
    Ok(counted_in_launches(counted.iter().flat_map(|(_, own)| own.iter())))
}
