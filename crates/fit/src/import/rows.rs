//! States each row of an imported table, and what a byte costs at each level.

use super::bends::{Bend, bends};
use super::choose::Used;
use super::model::{Model, payer};
use super::pools::Place;
use crate::design::PER_TERA;
use crate::estimate::{around, is_one_rate, raised};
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
    /// By unknown: from heat, and from the stand-ins.
    variances: DVector<f64>,
    bends: Vec<Bend<'a>>,
}

impl Doubts<'_> {
    /// If most of an item's lines are in loops that bend: how far the worst could tilt its slope.
    fn tilt_pj(&self, item: &Item, lines: usize) -> Option<f64> {
        let own: Vec<&Bend> =
            self.bends.iter().filter(|bend| bend.lines[0].hold.rates.contains_key(&item.id)).collect();
        let bent_lines: usize = own.iter().map(|bend| bend.lines.len()).sum();
        if 2 * bent_lines <= lines {
            return None;
        }
        own.iter().map(|bend| TILT * bend.worst_w / (highest_rate(item, &bend.lines) * PER_TERA)).reduce(f64::max)
    }
}

/// The fitted lines in which an item runs.
fn lines_of<'a>(item: &Item, model: &Model<'a>) -> Vec<&'a Used<'a>> {
    model.used.iter().copied().filter(|each| each.hold.rates.contains_key(&item.id)).collect()
}

fn rates(item: &Item, lines: &[&Used]) -> impl Iterator<Item = f64> + Clone {
    lines.iter().filter_map(|each| each.hold.rates.get(&item.id).copied())
}

fn highest_rate(item: &Item, lines: &[&Used]) -> f64 {
    rates(item, lines).fold(0.0, f64::max)
}

/// Its id names no special case beyond its level.
pub fn is_plain(id: &str) -> bool {
    id.split('-').skip(1).all(|suffix| ["l1", "l2", "dram"].contains(&suffix))
}

pub fn rows(items: &[Item], model: &Model, table: &Table) -> Vec<Row> {
    let floor = &model.chosen.floor;
    let warmer_c = model.used.iter().map(|each| if floor.allows_for_heat() { floor.warmer_c(each.hold) } else { 0.0 });
    let heat_pj = model.solution.response(warmer_c.map(|degrees| LEAKAGE_DOUBT_W_PER_C * degrees));
    let variances = heat_pj.component_mul(&heat_pj) + model.stand_in_variances();
    let doubts = Doubts { variances, bends: bends(model.used.iter().copied(), model.chosen.settings) };
    items.iter().filter(|item| !item.is_overhead).map(|item| row(item, model, &doubts, table)).collect()
}

fn row(item: &Item, model: &Model, doubts: &Doubts, table: &Table) -> Row {
    let row = Row {
        family: item.family.clone(),
        level: item.level,
        aliases: item.aliases.clone(),
        visits: lines_of(item, model).len() as u32,
        ..Row::new(&item.id, &item.opcode, table)
    };
    if let Some(Quoted { energy_pj, uncertainty_percent }) = item.quoted {
        let energy = around(energy_pj, energy_pj * uncertainty_percent / 100.0);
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
fn context_variance(item: &Item, lines: &[&Used], model: &Model) -> f64 {
    let Some(first) = lines.first() else { return 0.0 };
    if lines.iter().any(|each| each.loop_id != first.loop_id) {
        return 0.0;
    }
    let context = model.chosen.settings.context();
    let own_rate = first.hold.rates[&item.id];
    let mut variance = 0.0;
    for (id, rate) in &first.hold.rates {
        if let Some(energy_pj) = cost_from_elsewhere_pj(id, item, model) {
            variance += (context * energy_pj * rate / own_rate).powi(2);
        }
    }
    variance
}

/// The cost of `id`, if it has its own and some line runs it without `item`.
fn cost_from_elsewhere_pj(id: &str, item: &Item, model: &Model) -> Option<f64> {
    let mut all_rates = model.used.iter().map(|each| &each.hold.rates);
    if !all_rates.any(|rates| rates.contains_key(id) && !rates.contains_key(&item.id)) {
        return None;
    }
    let (other, _) = model.pools.places.get(id)?;
    Some(model.solution.values[model.design.unknown(&payer(other))?])
}

fn fitted(row: Row, item: &Item, model: &Model, doubts: &Doubts, table: &Table) -> Row {
    let Some(unknown) = model.design.unknown(&payer(item)) else {
        return Row { reason: Some("not measured: no usable line has a rate of it".into()), ..row };
    };
    let solution = &model.solution;
    let lines = lines_of(item, model);
    let tilt_pj = doubts.tilt_pj(item, lines.len());
    let beyond_noise =
        doubts.variances[unknown] + context_variance(item, &lines, model) + tilt_pj.unwrap_or(0.0).powi(2);
    let Some((energy, noise)) = solution.estimate(unknown, beyond_noise).zip(solution.estimate(unknown, 0.0)) else {
        return Row { reason: Some(solution.why_inseparable(&model.design, unknown)), ..row };
    };
    let rate_per_s = highest_rate(item, &lines);
    let flags = raised([
        (Flag::OffClock, 2 * lines.iter().filter(|each| each.is_off_clock).count() > lines.len()),
        (Flag::BelowResolution, solution.is_below_resolution(energy, rate_per_s, model.chosen.settings)),
        (Flag::Inconsistent, tilt_pj.is_some()),
        (Flag::Implausible, item.is_too_fast),
        (Flag::OneRate, is_one_rate(rates(item, &lines))),
        (Flag::Pooled, model.pools.own_weight(item) < (1.0 - NOTABLE_SHARE) * model.pools.weight(item)),
    ]);
    Row {
        flags,
        rate_per_s: Some(rate_per_s),
        noise_pj: Some(noise.half_width()),
        ..with_energy(row, item, energy, table)
    }
}

/// A row that a level's cost is taken from.
#[derive(Clone, Copy)]
struct Access<'a> {
    row: &'a Row,
    bytes: f64,
    pj_per_byte: Estimate,
}

impl<'a> Access<'a> {
    fn of(row: &'a Row, items: &[Item]) -> Option<Self> {
        let bytes = f64::from(items.iter().find(|item| item.id == row.id)?.bytes_per_op?);
        Some(Self { row, bytes, pj_per_byte: row.energy()?.divided_by(bytes) })
    }
}

/// By the widest plain load and store of each level.
pub fn levels(items: &[Item], rows: &[Row]) -> Vec<LevelCost> {
    let levels: BTreeSet<MemoryLevel> = rows.iter().filter_map(|row| row.level).collect();
    levels.into_iter().filter_map(|level| level_cost(level, items, rows)).collect()
}

fn level_cost(level: MemoryLevel, items: &[Item], rows: &[Row]) -> Option<LevelCost> {
    let load = widest(level, "ld.", items, rows);
    let store = widest(level, "st.", items, rows);
    let both = load.iter().chain(&store);
    Some(LevelCost {
        level,
        load_pj_per_byte: load.map(|access| access.pj_per_byte),
        store_pj_per_byte: store.map(|access| access.pj_per_byte),
        rows: both.clone().map(|access| access.row.id.clone()).collect(),
        window_bytes: None,
        bytes_per_s: both.map(|access| access.bytes * access.row.rate_per_s.unwrap_or(0.0)).reduce(f64::max)?,
        confirmed: None,
    })
}

fn widest<'a>(level: MemoryLevel, stem: &str, items: &[Item], rows: &'a [Row]) -> Option<Access<'a>> {
    let own = rows.iter().filter(|row| row.level == Some(level) && row.opcode.starts_with(stem) && is_plain(&row.id));
    own.filter_map(|row| Access::of(row, items)).max_by(|a, b| a.bytes.total_cmp(&b.bytes))
}
