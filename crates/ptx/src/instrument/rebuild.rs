//! Every block's and every instruction's counts, from the counters.

use super::Plan;
use super::graph::Way;
use super::plan::{Counted, FunctionPlan};
use super::trips::Trips;
use crate::Function;
use std::ops::Range;

#[derive(Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "counters-")]
pub enum RebuildError {
    #[error("it has {found} bytes, and the counters take {wanted}")]
    Length { found: usize, wanted: usize },
    #[error(
        "its first word is not this module's fingerprint, so it is of other code or other flags, or was overwritten"
    )]
    OtherPlan,
    #[error("the counters of `{0}` contradict each other, as they do if a launch was cut short or paused halfway")]
    Contradiction(String),
}

pub struct BlockCount {
    pub instructions: Range<usize>,
    pub threads: u64,
    pub warps: Option<u64>,
}

pub struct FunctionCounts<'m> {
    pub function: &'m Function,
    /// The threads that came in.
    pub entries: u64,
    /// In the order of the text.
    pub blocks: Vec<BlockCount>,
    /// By instruction: the threads whose guard held. `None` for a guard that was not counted.
    pub threads: Vec<Option<u64>>,
}

impl<'m> FunctionPlan<'m> {
    fn thread_flows(&self, words: &[u64]) -> Option<Vec<i128>> {
        let (mut flows, mut distances) = (vec![0; self.graph.edges.len()], vec![0; self.loops.len()]);
        for (counter, &word) in self.counters.iter().zip(words) {
            match counter.counted {
                Counted::Threads(edge) => flows[edge] = word.into(),
                Counted::Distance(at) => distances[at] = i128::from(word),
                _ => {}
            }
        }
        self.copies.iter().for_each(|(&edge, &counted)| flows[edge] = flows[counted]);
        // A loop's entries do not depend on its own trips, so each round settles one more depth.
        for _ in 0..self.graph.flow.loops.iter().map(|it| it.depth).max().unwrap_or(0) {
            self.threads.solve(&mut flows);
            for (counted, distance) in self.loops.iter().zip(&distances) {
                let trips = match counted.trips {
                    Trips::Constant(trips) => flows[counted.entry].saturating_mul(trips.into()),
                    Trips::Moved { step, .. } => {
                        Some(distance / i128::from(step.abs())).filter(|_| distance % i128::from(step) == 0)?
                    }
                };
                flows[counted.back] = trips.saturating_sub(flows[counted.entry]);
            }
        }
        self.threads.solve(&mut flows);
        Some(flows)
    }

    /// By node.
    fn warp_counts(&self, words: &[u64]) -> Option<Vec<i128>> {
        let (warps, edges) = (self.warps.as_ref()?, self.graph.edges.len());
        let mut flows = vec![0; warps.tree.ends.len()];
        for (counter, &word) in self.counters.iter().zip(words) {
            if let Counted::Warps(edge) = counter.counted {
                flows[edge] = word.into();
            }
        }
        warps.tree.solve(&mut flows);
        warps.last_node.into_iter().for_each(|node| flows[edges + node] = flows[0]);
        Some(flows.split_off(edges))
    }

    fn counts(&self, words: &[u64]) -> Option<FunctionCounts<'m>> {
        let flows: Vec<u64> =
            self.thread_flows(words)?.into_iter().map(|it| it.try_into().ok()).collect::<Option<_>>()?;
        let (code, warps) = (&self.function.instructions, self.warp_counts(words));
        let (mut blocks, mut threads) = (Vec::new(), vec![Some(0); code.len()]);
        for (id, node) in self.graph.nodes.iter().enumerate() {
            let reached = node.ins.iter().try_fold(0_u64, |sum, &edge| sum.checked_add(flows[edge]))?;
            let fallen =
                node.outs.iter().find(|&&edge| self.graph.edges[edge].way == Way::Falls).map_or(0, |&edge| flows[edge]);
            for at in node.instructions.clone() {
                threads[at] = match self.guards.get(&at) {
                    _ if code[at].guard.is_none() || reached == 0 => Some(reached),
                    Some(&(counter, true)) => Some(reached.checked_sub(words[counter])?),
                    Some(&(counter, false)) => Some(words[counter]),
                    None => matches!(code[at].stem(), "bra" | "brx" | "ret" | "exit" | "trap")
                        .then(|| reached.saturating_sub(fallen)),
                };
            }
            let warps = warps.as_ref().map(|all| u64::try_from(all[id])).transpose().ok()?;
            blocks.push(BlockCount { instructions: node.instructions.clone(), threads: reached, warps });
        }
        blocks.sort_by_key(|it| it.instructions.start);
        Some(FunctionCounts { function: self.function, entries: flows[0], blocks, threads })
    }
}

impl<'m> Plan<'m> {
    pub(super) fn checked_words(&self, bytes: &[u8]) -> Result<Vec<u64>, RebuildError> {
        if bytes.len() != 8 * self.words() {
            return Err(RebuildError::Length { found: bytes.len(), wanted: 8 * self.words() });
        }
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        if words[0] == self.fingerprint() { Ok(words) } else { Err(RebuildError::OtherPlan) }
    }

    /// `bytes` are those of [`super::COUNTS`], after any number of whole launches.
    pub fn rebuild(&self, bytes: &[u8]) -> Result<Vec<FunctionCounts<'m>>, RebuildError> {
        let words = self.checked_words(bytes)?;
        let counts = |plan: &FunctionPlan<'m>| {
            plan.counts(&words[plan.first_word..])
                .ok_or_else(|| RebuildError::Contradiction(plan.function.name.clone()))
        };
        self.functions.iter().map(counts).collect()
    }
}
