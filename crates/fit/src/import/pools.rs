//! A launch executes dozens of opcodes, most of them in step. Those that the data cannot price share a cost.

use nalgebra::DVector;
use picojoule_types::import::{Hold, Item};
use std::collections::BTreeMap;

/// Pools whose rates have this cosine between them run in step.
const IN_STEP: f64 = 0.98;

/// Who pays for an item.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// This item, which may be itself.
    With(&'a Item),
    /// Nobody: it is taken at this many picojoules.
    StandIn(f64),
}

pub struct Pools<'a> {
    /// By id.
    pub places: BTreeMap<&'a str, (&'a Item, Place<'a>)>,
    /// By id: its rate in each hold.
    rates: BTreeMap<&'a str, DVector<f64>>,
}

/// How many of `leader` cost what one `item` does.
pub fn relative_size(item: &Item, leader: &Item) -> f64 {
    item.pooling.as_ref().zip(leader.pooling.as_ref()).map_or(1.0, |(own, theirs)| own.size / theirs.size)
}

fn rates_of(item: &Item, holds: &[&Hold]) -> DVector<f64> {
    DVector::from_fn(holds.len(), |at, _| holds[at].rates.get(&item.id).copied().unwrap_or(0.0))
}

impl<'a> Pools<'a> {
    /// Each item on its own.
    pub fn new(items: &'a [Item], holds: &[&Hold]) -> Self {
        let counted = items.iter().filter(|item| item.pooling.is_some());
        Self {
            places: items.iter().map(|item| (item.id.as_str(), (item, Place::With(item)))).collect(),
            rates: counted.map(|item| (item.id.as_str(), rates_of(item, holds))).collect(),
        }
    }

    pub fn members(&self, leader: &'a Item) -> impl Iterator<Item = &'a Item> {
        let is_with = move |place: &Place| matches!(place, Place::With(other) if other.id == leader.id);
        self.places.values().filter(move |(_, place)| is_with(place)).map(|(item, _)| *item)
    }

    /// Those that lead a pool and may join another.
    pub fn leaders(&self) -> Vec<&'a Item> {
        let leads = |(item, place): &&(&Item, Place)| matches!(place, Place::With(leader) if leader.id == item.id);
        self.places.values().filter(leads).map(|(item, _)| *item).filter(|item| item.pooling.is_some()).collect()
    }

    /// What an item would draw in all holds together at its usual cost, in any unit.
    pub fn own_weight(&self, item: &Item) -> f64 {
        let usual_pj = item.pooling.as_ref().map_or(0.0, |pooling| pooling.usual_pj);
        usual_pj * self.rates.get(item.id.as_str()).map_or(0.0, |rates| rates.lp_norm(1))
    }

    pub fn weight(&self, leader: &'a Item) -> f64 {
        self.members(leader).map(|item| self.own_weight(item)).sum()
    }

    /// The pool's rates in each hold, scaled to a length of one.
    fn direction(&self, leader: &'a Item) -> Option<DVector<f64>> {
        let scaled = |item: &Item| Some(self.rates.get(item.id.as_str())? * relative_size(item, leader));
        let sum = self.members(leader).filter_map(scaled).reduce(|sum, rates| sum + rates)?;
        sum.try_normalize(0.0)
    }

    /// A pool that runs in step with this one, or else the most alike of its nearest kind.
    fn host(&self, leader: &'a Item) -> Option<&'a Item> {
        let kinds = &leader.pooling.as_ref()?.kinds;
        let direction = self.direction(leader);
        let others = self.leaders().into_iter().filter(|other| other.id != leader.id);
        let scored = others.filter_map(|other| Some((other, self.likeness(other, kinds, direction.as_ref())?)));
        scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, _)| other)
    }

    /// How well `other` would host a pool of these kinds and this direction. `None` if it is of none of the kinds.
    fn likeness(&self, other: &'a Item, kinds: &[String], direction: Option<&DVector<f64>>) -> Option<f64> {
        let other_kinds = &other.pooling.as_ref()?.kinds;
        let distance = kinds.iter().position(|kind| other_kinds.contains(kind))?;
        let other_direction = self.direction(other)?;
        let cosine = direction.map_or(0.0, |own| own.dot(&other_direction));
        // Cosines span 2, so a nearer kind always wins.
        Some(if cosine > IN_STEP { cosine } else { cosine - 2.0 * distance as f64 })
    }

    /// The part of a pool's weight that would be a guess once it is dissolved: what does not run in step with its host.
    pub fn loss(&self, leader: &'a Item) -> f64 {
        let directions = self.host(leader).and_then(|host| self.direction(host)).zip(self.direction(leader));
        let cosine = directions.map_or(0.0, |(theirs, own)| own.dot(&theirs).clamp(0.0, 1.0));
        self.weight(leader) * (1.0 - cosine * cosine).sqrt()
    }

    /// Moves a pool into another, or else leaves it to its stand-ins.
    pub fn dissolve(&mut self, leader: &'a Item) {
        let host = self.host(leader);
        let mut members: Vec<&Item> = self.members(leader).collect();
        members.extend(host.into_iter().flat_map(|host| self.members(host)));
        // A pool goes by the name of what it mostly is.
        let heaviest = members.iter().copied().max_by(|a, b| self.own_weight(a).total_cmp(&self.own_weight(b)));
        for item in members {
            let stand_in = Place::StandIn(item.pooling.as_ref().map_or(0.0, |pooling| pooling.usual_pj));
            self.places.insert(&item.id, (item, host.and(heaviest).map_or(stand_in, Place::With)));
        }
    }
}
