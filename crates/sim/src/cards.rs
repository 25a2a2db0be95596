//! A box of cards of one model: how they differ, and which are odd.

use crate::Parameters;
use crate::random::{normal, stream};
use serde::Deserialize;

/// The `[simulation.box]` table. Each spread is a standard deviation from card to card.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cards {
    /// They stand in a row, by index.
    pub count: u32,
    /// Of what the board always draws.
    pub board_spread_w: f64,
    /// Of leakage, as a share.
    pub leakage_spread: f64,
    /// Of the air that reaches the card.
    pub ambient_spread_c: f64,
    /// Of all costs on the chip together, as a share: its voltage.
    pub chip_spread: f64,
    /// Of each class of instructions and each level of memory, as a share.
    pub unit_spread: f64,
    /// Of NVML's gain.
    pub gain_spread: f64,
    /// Of NVML's offset.
    pub offset_spread_w: f64,
    /// How much warmer a card's air is for each watt that the cards on either side of it draw above idle.
    pub neighbour_c_per_w: f64,
    /// The cards that have a fault.
    pub odd: Vec<OddCard>,
}

/// What is wrong with one card.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OddCard {
    /// Its index.
    pub card: u32,
    /// What it always draws beyond its share.
    pub floor_w: f64,
    /// By how much a byte from its DRAM is dearer, as a share.
    pub dram_share: f64,
    /// How much warmer its air is.
    pub warmer_c: f64,
}

impl Parameters {
    /// One, unless it is a box.
    pub fn card_count(&self) -> u32 {
        self.cards.as_ref().map_or(1, |cards| cards.count)
    }

    /// Those of one card of the box that `seed` draws. All its cards share the hidden costs of that seed.
    pub fn card(&self, index: u32, seed: u64) -> Self {
        let mut own = self.clone();
        let Some(cards) = &self.cards else { return own };
        own.place = Some(index);
        own.mishaps.retain(|mishap| mishap.card.is_none_or(|card| card == index));
        let random = &mut stream(seed, &format!("card {index}"));
        let healthy = OddCard::default();
        let odd = cards.odd.iter().find(|odd| odd.card == index).unwrap_or(&healthy);
        own.power.board_w += normal(random, cards.board_spread_w) + odd.floor_w;
        own.heat.leakage_at_50c_w *= normal(random, cards.leakage_spread).exp();
        own.heat.ambient_c += normal(random, cards.ambient_spread_c) + odd.warmer_c;
        own.nvml.gain += normal(random, cards.gain_spread);
        own.nvml.offset_w += normal(random, cards.offset_spread_w);

        let chip = normal(random, cards.chip_spread).exp();
        own.power.clock_tree_w *= chip;
        for class in &mut own.costs.classes {
            class.pj *= chip * normal(random, cards.unit_spread).exp();
        }
        let costs = &mut own.costs;
        for (level, factor) in [
            (&mut costs.shared, chip),
            (&mut costs.l1, chip),
            (&mut costs.l2, chip),
            (&mut costs.dram, 1.0 + odd.dram_share),
        ] {
            let factor = factor * normal(random, cards.unit_spread).exp();
            level.pj *= factor;
            level.request_pj *= factor;
        }
        own
    }

    /// How much warmer the air is between neighbours that draw so many watts above idle together.
    pub fn neighbours_heat_c(&self, watts: f64) -> f64 {
        self.cards.as_ref().map_or(0.0, |cards| cards.neighbour_c_per_w * watts)
    }
}
