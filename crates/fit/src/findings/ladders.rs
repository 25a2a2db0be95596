//! Whether power is the sum that the fit takes it for.

use super::regress::regress;
use super::{Finding, steady};
use crate::model::ASSUMED_CONTEXT;
use crate::observe::slow_temperatures;
use picojoule_types::details::Details;
use picojoule_types::{Estimate, Plateau, Purpose, Role, Run, Table, median};
use std::collections::{BTreeMap, BTreeSet};

/// What an effect that the method leaves out may amount to: a tenth of a weak row's watts.
const BEARABLE_W: f64 = 3.0;
/// Or this share of a large load.
const BEARABLE_SHARE: f64 = 0.03;
const BEARABLE_LEAKAGE_W_PER_C: f64 = 0.5;
/// From a 95 % interval to one of 99 %.
const WIDER: f64 = 1.31;

/// One plateau of a ladder.
struct Rung<'a> {
    plateau: &'a Plateau,
    power_w: f64,
    /// The heat of the last minute or so, which would otherwise pass for the effect of whatever ran last.
    slow_c: f64,
}

fn rungs(run: &Run, purpose: Purpose) -> Vec<Rung<'_>> {
    let slow = slow_temperatures(run);
    let slow_c = |plateau: &Plateau| {
        let at = slow.partition_point(|(time_s, _)| *time_s < plateau.start_s);
        slow.get(at).zip(slow.first()).map_or(0.0, |((_, now_c), (_, first_c))| now_c - first_c)
    };
    let own = steady(run).into_iter().filter(|(plateau, _)| plateau.purpose == purpose);
    own.map(|(plateau, power_w)| Rung { plateau, power_w, slow_c: slow_c(plateau) }).collect()
}

fn span(values: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    values.clone().reduce(f64::min).zip(values.reduce(f64::max))
}

/// Fits power against `load`, with a bend, and a step for the rungs that are `apart`.
fn ladder(
    name: &str,
    rungs: &[&Rung],
    load: fn(&Plateau) -> f64,
    apart: fn(&Plateau) -> bool,
) -> (Finding, Option<Estimate>) {
    let (lowest, highest) = span(rungs.iter().map(|rung| load(rung.plateau))).unwrap_or_default();
    let point = |rung: &&Rung| {
        let share = (load(rung.plateau) - lowest) / (highest - lowest).max(f64::MIN_POSITIVE);
        let bend = 4.0 * share * (1.0 - share);
        (vec![bend, f64::from(apart(rung.plateau)), share, rung.slow_c], rung.power_w)
    };
    let fitted = regress(&rungs.iter().map(point).collect::<Vec<_>>());
    let (least_w, most_w) = span(rungs.iter().map(|rung| rung.power_w)).unwrap_or_default();
    let bearable_w = BEARABLE_W.max(BEARABLE_SHARE * (most_w - least_w));
    (Finding::near_zero(name, fitted.as_ref().map(|all| all[0]), "W", bearable_w), fitted.map(|all| all[1]))
}

pub fn rate_ladder(run: &Run) -> Vec<Finding> {
    let rows = rungs(run, Purpose::Row);
    let chains = rungs(run, Purpose::Reference);
    let mut found = Vec::new();
    for id in rows.iter().map(|rung| &rung.plateau.benchmark).collect::<BTreeSet<_>>() {
        // The chained loop is as long as the reference's, so their trips compare.
        let is_reference = run.benchmarks.iter().any(|each| each.id == *id && each.role == Role::Reference);
        let own = rows.iter().filter(|rung| rung.plateau.benchmark == *id);
        let own: Vec<&Rung> = own.chain(chains.iter().filter(|_| is_reference)).collect();
        let name = format!("{id}: departure of power from a line in rate, halfway up");
        let (bend, chained) =
            ladder(&name, &own, Plateau::thread_trips_per_s, |plateau| plateau.purpose == Purpose::Reference);
        found.push(bend);
        if is_reference {
            let name = format!("{id}: power above that line with all schedulers at a low rate");
            found.push(Finding::near_zero(name, chained, "W", BEARABLE_W));
        }
    }
    found
}

pub fn sm_ladder(run: &Run, details: &Details) -> Vec<Finding> {
    let all = rungs(run, Purpose::Ladder);
    let name = "departure of power from a line in SMs, halfway up";
    let (bend, _) = ladder(name, &all.iter().collect::<Vec<_>>(), |plateau| plateau.blocks.into(), |_| false);
    let mut per_block: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for Rung { plateau, .. } in &all {
        per_block.entry(plateau.blocks).or_default().push(plateau.thread_trips_per_s() / f64::from(plateau.blocks));
    }
    let ratio =
        span(per_block.values().filter_map(|own| own.iter().copied().reduce(f64::max))).map(|(low, high)| low / high);
    let sharing =
        details.launches.iter().filter_map(|launch| Some(f64::from(launch.blocks.saturating_sub(launch.sms?))));
    vec![
        bend,
        Finding::plain("slowest block's rate over the fastest's", ratio, "").within(0.9, 1.0),
        Finding::plain("most blocks without an SM of their own, by %smid", sharing.reduce(f64::max), "")
            .within(0.0, 0.0),
    ]
}

pub fn floors(run: &Run) -> Vec<Finding> {
    let all = rungs(run, Purpose::Floor);
    let is_floor =
        |plateau: &Plateau| run.benchmarks.iter().any(|each| each.id == plateau.benchmark && each.role == Role::Floor);
    let kind = |plateau: &Plateau| (is_floor(plateau), plateau.blocks, plateau.warps_per_block);
    // The sweep's own floor has the most warps, so it comes last.
    let mut others: BTreeMap<_, &Plateau> = all.iter().map(|rung| (kind(rung.plateau), rung.plateau)).collect();
    others.pop_last();
    let point = |rung: &Rung| {
        let steps = others.keys().map(|other| f64::from(*other == kind(rung.plateau)));
        (steps.chain([rung.slow_c]).collect(), rung.power_w)
    };
    let fitted = regress(&all.iter().map(point).collect::<Vec<_>>());
    let finding = |(at, other): (usize, &&Plateau)| {
        let Plateau { benchmark, blocks, warps_per_block, .. } = other;
        let name = format!("{benchmark} with {warps_per_block} warp(s) on {blocks} SM(s), above the sweep's floor");
        Finding::near_zero(name, fitted.as_ref().map(|all| all[at]), "W", BEARABLE_W)
    };
    others.values().enumerate().map(finding).collect()
}

fn difference(a: Estimate, b: Estimate) -> Estimate {
    let value = a.value - b.value;
    let half_width = a.half_width().hypot(b.half_width());
    Estimate { value, low: value - half_width, high: value + half_width }
}

pub fn heat_step(run: &Run) -> Vec<Finding> {
    let slope = |purpose| {
        let point = |rung: &Rung| {
            Some((vec![run.readings.conditions(rung.plateau.steady_window()).temperature_c?], rung.power_w))
        };
        Some(regress(&rungs(run, purpose).iter().filter_map(point).collect::<Vec<_>>())?[0])
    };
    let heating = slope(Purpose::Heat);
    let cooling = slope(Purpose::Cool);
    let plain = |name, slope: Option<Estimate>| Finding {
        half_width: slope.map(Estimate::half_width),
        ..Finding::plain(name, slope.map(|slope| slope.value), "W/°C")
    };
    let apart = heating.zip(cooling).map(|(heating, cooling)| difference(heating, cooling));
    let hot_w = median(rungs(run, Purpose::Heat).iter().map(|rung| rung.power_w));
    vec![
        Finding::plain("power while heating", hot_w, "W"),
        plain("leakage while heating", heating),
        plain("leakage while cooling", cooling),
        Finding::near_zero("the first above the second", apart, "W/°C", BEARABLE_LEAKAGE_W_PER_C),
    ]
}

/// A row with its noise alone, and what the method's assumed variation allows it on top.
fn cost_and_allowance_pj(table: &Table, id: &str) -> Option<(Estimate, f64)> {
    let row = table.row(id)?;
    let (energy, noise_pj) = (row.energy()?, row.noise_pj?);
    // Where the mixes refute that variation, the row's interval was widened, and would allow anything.
    let widened = table.additivity.as_ref().map_or(1.0, |test| test.context_percent / 100.0 / ASSUMED_CONTEXT);
    let allowance_pj = (energy.half_width().powi(2) - noise_pj.powi(2)).max(0.0).sqrt() / widened;
    Some((Estimate { value: energy.value, low: energy.value - noise_pj, high: energy.value + noise_pj }, allowance_pj))
}

pub fn companions(table: &Table, ids: [&str; 2]) -> Vec<Finding> {
    let costs = ids.map(|id| cost_and_allowance_pj(table, id));
    let mut found = Vec::new();
    for (id, cost) in ids.into_iter().zip(costs) {
        let finding = Finding::plain(id, cost.map(|(energy, _)| energy.value), "pJ");
        found.push(Finding { half_width: cost.map(|(energy, _)| energy.half_width()), ..finding });
    }
    let both = costs[0].zip(costs[1]);
    let most_pj = both.map_or(0.0, |((_, a_pj), (_, b_pj))| WIDER * a_pj.hypot(b_pj));
    let apart = both.map(|((a, _), (b, _))| difference(a, b));
    found.push(Finding::near_zero("the first above the second", apart, "pJ", most_pj));
    found
}
