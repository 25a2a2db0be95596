//! States each row of an imported table, and what a byte costs at each level.

use super::bends::{Bend, bends};
use super::model::{Model, payer};
use super::pools::Place;
use crate::{design::PER_TERA, model::ASSUMED_CONTEXT, table::DISTINCT_RATE};
use nalgebra::DVector;
use picojoule_types::import::{Item, Quoted};
use picojoule_types::{Estimate, Flag, LevelCost, MemoryLevel, Row, Status, Table, figure};
use std::collections::BTreeSet;

/// Leakage is known at rest. Under load its slope differs by about this much, as a deviation.
const LEAKAGE_DOUBT_W_PER_C: f64 = 0.3;
/// A row is flagged when others make up this share of its pool.
const NOTABLE_SHARE: f64 = 0.05;
/// A wrong line at an end pulls the fit towards it, so its error is about this many times what shows.
const TILT: f64 = 4.0;

/// What the fit's own scatter does not show.
struct Doubts<'a> {
    /// By unknown.
    heat_pj: DVector<f64>,
    bends: Vec<Bend<'a>>,
}

impl Doubts<'_> {
    /// If most of an item's lines are in loops that bend: how far the worst could tilt its slope.
    fn tilt_pj(&self, item: &Item, lines: usize) -> Option<f64> {
        let own: Vec<&Bend> =
            self.bends.iter().filter(|bend| bend.lines[0].hold.rates.contains_key(&item.id)).collect();
        let tilt_pj = |bend: &&Bend| {
            let highest = bend.lines.iter().filter_map(|each| each.hold.rates.get(&item.id)).fold(0.0, |a, b| b.max(a));
            TILT * bend.worst_w / (highest * PER_TERA)
        };
        let is_most = 2 * own.iter().map(|bend| bend.lines.len()).sum::<usize>() > lines;
        own.iter().map(tilt_pj).reduce(f64::max).filter(|_| is_most)
    }
}

/// Its id names no special case beyond its level.
pub fn is_plain(id: &str) -> bool {
    id.split('-').skip(1).all(|suffix| ["l1", "l2", "dram"].contains(&suffix))
}

pub fn rows(items: &[Item], model: &Model, table: &Table) -> Vec<Row> {
    let floor = &model.chosen.floor;
    let warmer_c = model.used.iter().map(|each| if floor.allows_for_heat() { floor.warmer_c(each.hold) } else { 0.0 });
    let heat_pj = model.solution.response(warmer_c.map(|degrees| LEAKAGE_DOUBT_W_PER_C * degrees));
    let doubts = Doubts { heat_pj, bends: bends(model.used.iter().copied()) };
    items.iter().filter(|item| !item.is_overhead).map(|item| row(item, model, &doubts, table)).collect()
}

fn row(item: &Item, model: &Model, doubts: &Doubts, table: &Table) -> Row {
    let row = Row {
        family: item.family.clone(),
        level: item.level,
        aliases: item.aliases.clone(),
        visits: model.used.iter().filter(|each| each.hold.rates.contains_key(&item.id)).count() as u32,
        ..Row::new(&item.id, &item.opcode, table)
    };
    if let Some(Quoted { energy_pj, uncertainty_percent }) = item.quoted {
        let half_width = energy_pj * uncertainty_percent / 100.0;
        let energy = Estimate { value: energy_pj, low: energy_pj - half_width, high: energy_pj + half_width };
        return Row { flags: vec![Flag::Quoted], temperature_c: None, ..with_energy(row, item, energy, table) };
    }
    match model.pools.places.get(item.id.as_str()) {
        Some((_, Place::With(leader))) if leader.id != item.id => Row {
            reason: Some(format!("the data cannot separate its cost from `{}`, which stands for both", leader.id)),
            pooled_with: Some(leader.id.clone()),
            ..row
        },
        Some((_, Place::StandIn(pj))) => {
            let reason =
                format!("the data cannot separate its cost, so a published {} pJ stands in", figure(Some(*pj)));
            Row { reason: Some(reason), stand_in_pj: Some(*pj), ..row }
        }
        _ => fitted(row, item, model, doubts, table),
    }
}

fn with_energy(row: Row, item: &Item, energy: Estimate, table: &Table) -> Row {
    Row {
        status: Status::Ok,
        energy_pj: Some(energy.value),
        ci_low_pj: Some(energy.low.max(0.0)),
        ci_high_pj: Some(energy.high),
        clock_mhz: table.clock_mhz,
        temperature_c: table.temperature_c,
        energy_pj_per_byte: item.bytes_per_op.map(|bytes| energy.value / f64::from(bytes)),
        ..row
    }
}

/// What runs in step with a row in its only loop may cost more or less there than where it was measured, and no
/// residual would show that.
fn context_variance(item: &Item, model: &Model) -> f64 {
    let own = || model.used.iter().filter(|each| each.hold.rates.contains_key(&item.id));
    let loops: BTreeSet<_> = own().map(|each| &each.loop_id).collect();
    let Some(rates) = own().next().filter(|_| loops.len() == 1).map(|each| &each.hold.rates) else { return 0.0 };
    let variance = |(id, rate): (&String, &f64)| {
        let unknown = model.design.unknown(&payer(model.pools.places.get(id.as_str())?.0))?;
        Some((ASSUMED_CONTEXT * model.solution.values[unknown] * rate / rates[&item.id]).powi(2))
    };
    let is_measured_elsewhere = |id: &String| {
        model.used.iter().any(|each| each.hold.rates.contains_key(id) && !each.hold.rates.contains_key(&item.id))
    };
    rates.iter().filter(|(id, _)| is_measured_elsewhere(id)).filter_map(variance).sum()
}

fn fitted(row: Row, item: &Item, model: &Model, doubts: &Doubts, table: &Table) -> Row {
    let Some(unknown) = model.design.unknown(&payer(item)) else {
        return Row { reason: Some("not measured: no usable line has a rate of it".into()), ..row };
    };
    let solution = &model.solution;
    let tilt_pj = doubts.tilt_pj(item, row.visits as usize);
    let beyond_noise = doubts.heat_pj[unknown].powi(2) + context_variance(item, model) + tilt_pj.unwrap_or(0.0).powi(2);
    let Some((energy, noise)) = solution.estimate(unknown, beyond_noise).zip(solution.estimate(unknown, 0.0)) else {
        return Row { reason: Some(solution.why_inseparable(&model.design, unknown)), ..row };
    };
    let own = || model.used.iter().filter_map(|each| Some((each, *each.hold.rates.get(&item.id)?)));
    let lowest = own().map(|(_, rate)| rate).fold(f64::INFINITY, f64::min);
    let highest = own().map(|(_, rate)| rate).fold(0.0, f64::max);
    let is_faint = energy.value * highest * 1e-12 < 3.0 * solution.visit_scatter_w;
    let flags = [
        (Flag::OffClock, 2 * own().filter(|(each, _)| each.is_off_clock()).count() > own().count()),
        (Flag::BelowResolution, energy.low <= 0.0 || is_faint),
        (Flag::Inconsistent, tilt_pj.is_some()),
        (Flag::Implausible, item.is_too_fast),
        (Flag::OneRate, lowest > DISTINCT_RATE * highest),
        (Flag::Pooled, model.pools.own_weight(item) < (1.0 - NOTABLE_SHARE) * model.pools.weight(item)),
    ];
    Row {
        flags: flags.into_iter().filter(|(_, applies)| *applies).map(|(flag, _)| flag).collect(),
        rate_per_s: Some(highest),
        noise_pj: Some(noise.half_width()),
        ..with_energy(row, item, energy, table)
    }
}

/// By the widest plain load and store of each level.
pub fn levels(items: &[Item], rows: &[Row]) -> Vec<LevelCost> {
    let widest = |level: MemoryLevel, stem: &str| {
        let own =
            rows.iter().filter(|row| row.level == Some(level) && row.opcode.starts_with(stem) && is_plain(&row.id));
        let sized = own.filter_map(|row| {
            let bytes = f64::from(items.iter().find(|item| item.id == row.id)?.bytes_per_op?);
            Some((row, bytes, row.energy()?.divided_by(bytes)))
        });
        sized.max_by(|a, b| a.1.total_cmp(&b.1))
    };
    let cost = |level| {
        let load = widest(level, "ld.");
        let store = widest(level, "st.");
        let both = || load.iter().chain(&store);
        Some(LevelCost {
            level,
            load_pj_per_byte: load.map(|(.., pj)| pj),
            store_pj_per_byte: store.map(|(.., pj)| pj),
            rows: both().map(|(row, ..)| row.id.clone()).collect(),
            window_bytes: None,
            bytes_per_s: both().map(|(row, bytes, _)| bytes * row.rate_per_s.unwrap_or(0.0)).reduce(f64::max)?,
            confirmed: None,
        })
    };
    rows.iter().filter_map(|row| row.level).collect::<BTreeSet<_>>().into_iter().filter_map(cost).collect()
}
