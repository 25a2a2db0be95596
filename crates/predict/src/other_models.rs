//! The published static models, and mean power, which predictions are compared with. All are fitted to a sweep alone.

use crate::index::{Index, Listing, Match};
use crate::network::{Inputs, Network};
use picojoule_ptx::Counts;
use picojoule_stats::{mean, median};
use picojoule_types::validation::Predictor;
use picojoule_types::{LoopEnergy, Table};
use std::collections::{BTreeMap, HashMap};

/// One cost for each opcode, with the floor in it.
struct PerOpcode<'t> {
    index: Index,
    pj: HashMap<&'t str, f64>,
    median_pj: f64,
}

/// Every one of those models that a table has the data for.
pub struct OtherModels<'t> {
    summed: Vec<(Predictor, PerOpcode<'t>)>,
    index: Index,
    /// The network's input for each row.
    inputs: HashMap<&'t str, usize>,
    network: Option<Network>,
    mean_power_w: Option<f64>,
}

/// What the assembler only renames, which a table that did not look has no row for.
fn is_renaming(opcode: &str) -> bool {
    ["mov.", "cvta.", "ld.param", "st.param"].iter().any(|start| opcode.starts_with(start))
}

fn index_of(table: &Table, has_cost: impl Fn(&str) -> bool) -> Index {
    let listings = table.rows.iter().filter_map(Listing::of);
    Index::new(listings.filter(|listing| listing.is_free || has_cost(listing.alias_of.unwrap_or(listing.id))))
}

impl<'t> PerOpcode<'t> {
    fn new(table: &'t Table, pick: fn(&LoopEnergy) -> Option<f64>) -> Option<Self> {
        let pj: HashMap<&str, f64> =
            table.loops.iter().filter_map(|each| Some((each.id.as_str(), pick(each)?))).collect();
        Some(Self { index: index_of(table, |id| pj.contains_key(id)), median_pj: median(pj.values().copied())?, pj })
    }

    fn of(&self, opcode: &str) -> f64 {
        match self.index.find(opcode) {
            (Match::Free, _) => 0.0,
            (_, row) => row.and_then(|id| self.pj.get(id)).copied().unwrap_or(self.median_pj),
        }
    }
}

impl<'t> OtherModels<'t> {
    pub fn new(table: &'t Table) -> Self {
        let inputs: HashMap<&str, usize> =
            table.loops.iter().zip(0..).map(|(each, at)| (each.id.as_str(), at)).collect();
        let summed = [
            (Predictor::Subtraction, PerOpcode::new(table, |each| each.subtracted_pj)),
            (Predictor::Differential, PerOpcode::new(table, |each| each.differential_pj)),
        ];
        let mut models = Self {
            summed: summed.into_iter().filter_map(|(predictor, costs)| Some((predictor, costs?))).collect(),
            index: index_of(table, |id| inputs.contains_key(id)),
            inputs,
            network: None,
            mean_power_w: mean(table.loops.iter().map(|each| each.power_w)),
        };
        let examples: Vec<_> = table.loops.iter().filter_map(|each| models.example(each)).collect();
        if !examples.is_empty() {
            models.network = Some(Network::train(table.loops.len(), &examples));
        }
        models
    }

    /// The network learns the logarithm of the picojoules for each instruction.
    fn example(&self, each: &LoopEnergy) -> Option<(Inputs, f64)> {
        let counts = each.opcodes.iter().map(|(opcode, &count)| (opcode.as_str(), count.into()));
        let (inputs, instructions) = self.frequencies(counts);
        let target = (each.trip_pj / instructions).ln();
        if target.is_finite() { Some((inputs, target)) } else { None }
    }

    /// Each row's share of the instructions that cost something, and their number.
    fn frequencies<'a>(&self, counts: impl Iterator<Item = (&'a str, f64)>) -> (Inputs, f64) {
        let mut inputs = Inputs::new();
        let mut all = 0.0;
        for (opcode, count) in counts {
            let (kind, row) = self.index.find(opcode);
            if kind == Match::Free {
                continue;
            }
            all += count;
            if let Some(&at) = row.and_then(|row| self.inputs.get(row)) {
                inputs.push((at, count));
            }
        }
        for (_, count) in &mut inputs {
            *count /= all;
        }
        (inputs, all)
    }

    pub fn has_baselines(&self) -> bool {
        !self.summed.is_empty()
    }

    /// In joules. They are given the counts of what is executed, which is more than their authors had.
    pub fn predict(&self, counts: &Counts, measured_s: Option<f64>) -> BTreeMap<Predictor, f64> {
        let mut threads: BTreeMap<&str, f64> = BTreeMap::new();
        for each in counts.executions.iter().filter(|each| !is_renaming(&each.instruction.opcode)) {
            *threads.entry(&each.instruction.opcode).or_default() += each.threads as f64;
        }
        let mut found = BTreeMap::new();
        for (predictor, costs) in &self.summed {
            found.insert(*predictor, threads.iter().map(|(opcode, count)| count * costs.of(opcode) * 1e-12).sum());
        }
        if let Some(network) = &self.network {
            let (inputs, all) = self.frequencies(threads.iter().map(|(opcode, count)| (*opcode, *count)));
            found.insert(Predictor::NeuralNetwork, network.predict(&inputs).exp() * all * 1e-12);
        }
        if let (Some(power_w), Some(time_s)) = (self.mean_power_w, measured_s) {
            found.insert(Predictor::MeanPower, power_w * time_s);
        }
        found
    }
}
