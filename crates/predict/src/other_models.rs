//! The published static models, and mean power, which predictions are compared with. All are fitted to a sweep alone.

use crate::index::{Index, Listing, Match};
use crate::network::{Inputs, Network};
use picojoule_ptx::Counts;
use picojoule_types::validation::Predictor;
use picojoule_types::{LoopEnergy, Table, median};
use std::collections::{BTreeMap, HashMap};

/// One cost for each opcode, with the floor in it.
struct PerOpcode<'t> {
    index: Index,
    pj: HashMap<&'t str, f64>,
    median_pj: f64,
}

pub struct Rivals<'t> {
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
    Index::new(listings.filter(|it| it.is_free || has_cost(it.alias_of.unwrap_or(it.id))))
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

impl<'t> Rivals<'t> {
    pub fn new(table: &'t Table) -> Self {
        let inputs: HashMap<&str, usize> =
            table.loops.iter().zip(0..).map(|(each, at)| (each.id.as_str(), at)).collect();
        let summed = [
            (Predictor::Subtraction, PerOpcode::new(table, |each| each.subtracted_pj)),
            (Predictor::Differential, PerOpcode::new(table, |each| each.differential_pj)),
        ];
        let mut rivals = Self {
            summed: summed.into_iter().filter_map(|(predictor, costs)| Some((predictor, costs?))).collect(),
            index: index_of(table, |id| inputs.contains_key(id)),
            inputs,
            network: None,
            mean_power_w: table.loops.iter().map(|each| each.power_w / table.loops.len() as f64).reduce(|a, b| a + b),
        };
        let example = |each: &LoopEnergy| {
            let (inputs, count) =
                rivals.frequencies(each.opcodes.iter().map(|(opcode, &n)| (opcode.as_str(), n.into())));
            Some((inputs, (each.trip_pj / count).ln())).filter(|(_, target)| target.is_finite())
        };
        let examples: Vec<_> = table.loops.iter().filter_map(example).collect();
        rivals.network = (!examples.is_empty()).then(|| Network::train(table.loops.len(), &examples));
        rivals
    }

    /// Each row's share of the instructions that cost something, and their number.
    fn frequencies<'a>(&self, counts: impl Iterator<Item = (&'a str, f64)>) -> (Inputs, f64) {
        let found = counts.map(|(opcode, count)| (self.index.find(opcode), count));
        let costly: Vec<_> = found.filter(|((kind, _), _)| *kind != Match::Free).collect();
        let all: f64 = costly.iter().map(|(_, count)| count).sum();
        (costly.iter().filter_map(|((_, row), count)| Some((*self.inputs.get((*row)?)?, count / all))).collect(), all)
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
        let sum = |costs: &PerOpcode| threads.iter().map(|(opcode, count)| count * costs.of(opcode) * 1e-12).sum();
        let mut found: BTreeMap<_, f64> =
            self.summed.iter().map(|(predictor, costs)| (*predictor, sum(costs))).collect();
        let (inputs, all) = self.frequencies(threads.iter().map(|(opcode, count)| (*opcode, *count)));
        found.extend(
            self.network.as_ref().map(|it| (Predictor::NeuralNetwork, it.predict(&inputs).exp() * all * 1e-12)),
        );
        found.extend(self.mean_power_w.zip(measured_s).map(|(watts, time_s)| (Predictor::MeanPower, watts * time_s)));
        found
    }
}
