//! Turns holds into loads, and solves for them as a sweep's plateaus are solved for.

use super::choose::{Chosen, Used};
use super::pools::{Place, Pools, relative_size};
use crate::FitError;
use crate::clean::MOST_OUTLIER_ROUNDS;
use crate::design::{ACTIVITY, Design, FLOOR, Load, PER_TERA, Payer, Prior};
use crate::solution::Solution;
use crate::solve::solve;
use nalgebra::DVector;
use picojoule_types::import::Item;
use std::collections::BTreeMap;

/// A deviation, for the whole card. It stands where no loop has two rates.
pub const ASSUMED_ACTIVITY_W: f64 = 5.0;
/// Rates that were rounded to three digits are out of proportion by more than a sweep's ever are.
const BLIND_EIGENVALUE: f64 = 1e-5;
/// A counted cost keeps a row of its own if its interval is narrower, either way, than this share of it or of the usual.
const WIDEST_SHARE: f64 = 0.5;
/// An item with less than this share of the work is pooled without a try.
const NEGLIGIBLE_SHARE: f64 = 0.002;
/// A published cost is another card's, so it differs from this one's by about this share, as a deviation.
const STAND_IN_DOUBT: f64 = 0.5;

pub struct Model<'a> {
    pub chosen: &'a Chosen<'a>,
    /// In the order of the equations.
    pub used: Vec<&'a Used<'a>>,
    pub pools: Pools<'a>,
    pub design: Design<'a>,
    pub solution: Solution,
    pub is_activity_assumed: bool,
}

pub fn payer(item: &Item) -> Payer<'_> {
    if item.is_overhead { Payer::Overhead(format!("the overhead `{}`", item.id)) } else { Payer::Row(&item.id) }
}

fn load<'a>(used: &'a Used, chosen: &Chosen, pools: &Pools<'a>) -> Load<'a> {
    let hold = used.hold;
    let mut power_w = hold.power_w - chosen.floor.raised_w(hold);
    let mut rates: BTreeMap<&str, (&Item, f64)> = BTreeMap::new();
    for (id, rate) in hold.rates.iter().chain(&hold.awake_rates) {
        match pools.places.get(id.as_str()) {
            Some(&(item, Place::With(leader))) => {
                rates.entry(&leader.id).or_insert((leader, 0.0)).1 += rate * relative_size(item, leader);
            }
            Some((_, Place::StandIn(pj))) => power_w -= rate * pj * PER_TERA,
            None => {}
        }
    }
    Load {
        loop_id: used.loop_id.as_deref(),
        pace: used.pace(),
        work: rates.into_values().map(|(leader, rate)| (payer(leader), rate)).collect(),
        sms: hold.sms,
        power_w,
        clock_offset: used.clock_offset,
        doubt_w: used.clock_offset.abs() * power_w,
        ..Load::default()
    }
}

fn design<'a>(used: &[&'a Used], chosen: &Chosen, pools: &Pools<'a>) -> Design<'a> {
    let loads: Vec<Load> = used.iter().map(|each| load(each, chosen, pools)).collect();
    let mut design = Design::new(&loads, chosen.settings);
    design.is_shuffled = false;
    design.blind_eigenvalue = BLIND_EIGENVALUE;
    if let Some(baseline_w) = chosen.floor.baseline_w.map(|baseline| baseline.value) {
        design.unknowns[FLOOR].prior = Some(Prior { mean: baseline_w, deviation: 0.01 });
        design.lowest_w = design.lowest_w.min(baseline_w);
    }
    if !chosen.floor.is_measured() {
        design.unknowns[ACTIVITY].prior = Some(Prior::about_zero(1e-6));
    }
    design
}

impl<'a> Model<'a> {
    /// Fits `used`, which are some or all of those chosen.
    pub fn fit(items: &'a [Item], chosen: &'a Chosen, used: Vec<&'a Used>) -> Result<Self, FitError> {
        let holds: Vec<_> = used.iter().map(|each| each.hold).collect();
        let mut pools = Pools::new(items, &holds);
        let mut leaders = pools.leaders();
        let least = NEGLIGIBLE_SHARE * leaders.iter().map(|item| pools.own_weight(item)).sum::<f64>();
        leaders.retain(|item| pools.own_weight(item) < least);
        dissolve_some(&mut pools, leaders, usize::MAX, least);

        let mut model = Self::solved(chosen, used, pools)?;
        loop {
            let vague: Vec<&Item> = model.pools.leaders().into_iter().filter(|item| model.is_vague(item)).collect();
            if vague.is_empty() {
                break;
            }
            // Each that goes may free the others, so only a few go at a time.
            let count = vague.len().div_ceil(8);
            dissolve_some(&mut model.pools, vague, count, f64::INFINITY);
            model = Self::solved(chosen, model.used, model.pools)?;
        }
        for _ in 0..MOST_OUTLIER_ROUNDS {
            let wrong = model.solution.outvoted(&model.design, chosen.settings);
            if wrong.is_empty() {
                break;
            }
            for at in wrong.into_iter().rev() {
                model.used.remove(at);
            }
            model = Self::solved(chosen, model.used, model.pools)?;
        }
        Ok(model)
    }

    fn solved(chosen: &'a Chosen, used: Vec<&'a Used>, pools: Pools<'a>) -> Result<Self, FitError> {
        let mut design = design(&used, chosen, &pools);
        let mut solution = solve(&design)?;
        let is_activity_assumed = !solution.is_separable(ACTIVITY);
        if is_activity_assumed {
            let most_sms = used.iter().map(|each| each.hold.sms).fold(1.0, f64::max);
            design.unknowns[ACTIVITY].prior = Some(Prior::about_zero(ASSUMED_ACTIVITY_W / most_sms));
            solution = solve(&design)?;
        }
        Ok(Self { chosen, used, pools, design, solution, is_activity_assumed })
    }

    /// Whether the data give too little of a pool's cost for it to keep a row.
    fn is_vague(&self, leader: &Item) -> bool {
        let usual_pj = leader.pooling.as_ref().map_or(f64::INFINITY, |pooling| pooling.usual_pj);
        let estimate = self.design.unknown(&payer(leader)).and_then(|unknown| self.solution.estimate(unknown, 0.0));
        let Some(energy) = estimate else { return true };
        let is_wide = energy.half_width() >= WIDEST_SHARE * energy.value.max(usual_pj);
        // A cost far above the usual is standing in for something that runs in step with it.
        is_wide || energy.value > self.chosen.settings.implausible_factor * usual_pj
    }

    /// By unknown. The fit takes the stand-ins as exact, and would put their errors into the floor and the other costs.
    pub fn stand_in_variances(&self) -> DVector<f64> {
        let mut variances = DVector::zeros(self.solution.values.len());
        for (&id, (_, place)) in &self.pools.places {
            let Place::StandIn(pj) = place else { continue };
            let rates = self.used.iter().map(|each| each.hold.paid_rate(id));
            let moved = self.solution.response(rates.map(|rate| STAND_IN_DOUBT * pj * rate * PER_TERA));
            variances += moved.component_mul(&moved);
        }
        variances
    }

    /// What the table says that a hold draws, without its loop's own intercept. `None` if it needs a cost that is not known.
    pub fn power_w(&self, used: &'a Used) -> Option<f64> {
        let load = load(used, self.chosen, &self.pools);
        let equation = self.design.equation(&load)?;
        let is_fitted = self.used.binary_search_by_key(&used.at, |each| each.at).is_ok();
        let is_known = equation.terms[..load.work.len()].iter().all(|(at, _)| self.solution.is_separable(*at));
        let taken_off_w = used.hold.power_w - load.power_w;
        if !is_fitted && !is_known {
            return None;
        }
        Some(self.solution.predicted_w(&equation.terms) + taken_off_w)
    }
}

/// Dissolves the `count` of these pools that lose least by it, unless the others have made one as heavy as `enough`.
fn dissolve_some<'a>(pools: &mut Pools<'a>, leaders: Vec<&'a Item>, count: usize, enough: f64) {
    let mut losses: Vec<(f64, &Item)> = leaders.into_iter().map(|leader| (pools.loss(leader), leader)).collect();
    losses.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, leader) in losses.into_iter().take(count) {
        if pools.members(leader).next().is_some() && pools.weight(leader) < enough {
            pools.dissolve(leader);
        }
    }
}
