//! Every block's and every instruction's counts, from the counters.

use super::Plan;
use super::graph::Way;
use super::plan::{Counted, FunctionPlan};
use super::trips::Trips;
use crate::Function;
use std::ops::Range;

/// Why some bytes are not the counters of this plan. Every code starts with `counters-`.
#[derive(Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "counters-")]
pub enum RebuildError {
    /// There are too many or too few.
    #[error("it has {found} bytes, and the counters take {wanted}")]
    Length {
        /// The bytes that were given.
        found: usize,
        /// The bytes of this plan's array.
        wanted: usize,
    },
    #[error(
        "its first word is not this module's fingerprint, so it is of other code or other flags, or was overwritten"
    )]
    /// Another plan's code wrote them.
    OtherPlan,
    /// No flow of threads through the named function, or traced warp, gives these counters.
    #[error("the counters of `{0}` contradict each other, as they do if a launch was cut short or paused halfway")]
    Contradiction(String),
}

/// How often one basic block ran.
pub struct BlockCount {
    /// Its part of the function's instructions.
    pub instructions: Range<usize>,
    /// Those that entered it.
    pub threads: u64,
    /// `None` if warps were not counted.
    pub warps: Option<u64>,
}

/// What one function executed, summed over all its calls and launches.
pub struct FunctionCounts<'m> {
    /// The kernel or function.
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
        let mut flows = vec![0; self.graph.edges.len()];
        let mut distances = vec![0; self.loops.len()];
        for (counter, &word) in self.counters.iter().zip(words) {
            match counter.counted {
                Counted::Threads(edge) => flows[edge] = word.into(),
                Counted::Distance(at) => distances[at] = i128::from(word),
                _ => {}
            }
        }
        for (&edge, &counted) in &self.copies {
            flows[edge] = flows[counted];
        }
        // A loop's entries do not depend on its own trips, so each round settles one more depth.
        for _ in 0..self.graph.flow.loops.iter().map(|it| it.depth).max().unwrap_or(0) {
            self.threads.solve(&mut flows);
            for (counted, distance) in self.loops.iter().zip(&distances) {
                let trips = match counted.trips {
                    Trips::Constant(trips) => flows[counted.entry].saturating_mul(trips.into()),
                    Trips::Moved { step, .. } if distance % i128::from(step) != 0 => return None,
                    Trips::Moved { step, .. } => distance / i128::from(step.abs()),
                };
                flows[counted.back] = trips.saturating_sub(flows[counted.entry]);
            }
        }
        self.threads.solve(&mut flows);
        Some(flows)
    }

    /// By node.
    fn warp_counts(&self, words: &[u64]) -> Option<Vec<i128>> {
        let warps = self.warps.as_ref()?;
        let edges = self.graph.edges.len();
        let mut flows = vec![0; warps.tree.ends.len()];
        for (counter, &word) in self.counters.iter().zip(words) {
            if let Counted::Warps(edge) = counter.counted {
                flows[edge] = word.into();
            }
        }
        warps.tree.solve(&mut flows);
        if let Some(node) = warps.last_node {
            flows[edges + node] = flows[0];
        }
        Some(flows.split_off(edges))
    }

    fn counts(&self, words: &[u64]) -> Option<FunctionCounts<'m>> {
        let mut flows = Vec::new();
        for flow in self.thread_flows(words)? {
            flows.push(u64::try_from(flow).ok()?);
        }
        let code = &self.function.instructions;
        let warps = self.warp_counts(words);
        let mut blocks = Vec::new();
        let mut threads = vec![Some(0); code.len()];
        for (id, node) in self.graph.nodes.iter().enumerate() {
            let reached = node.ins.iter().try_fold(0_u64, |sum, &edge| sum.checked_add(flows[edge]))?;
            let fallen =
                node.outs.iter().find(|&&edge| self.graph.edges[edge].way == Way::Falls).map_or(0, |&edge| flows[edge]);
            for at in node.instructions.clone() {
                threads[at] = match self.guards.get(&at) {
                    _ if code[at].guard.is_none() || reached == 0 => Some(reached),
                    Some(&(counter, true)) => Some(reached.checked_sub(words[counter])?),
                    Some(&(counter, false)) => Some(words[counter]),
                    None if code[at].ends_a_block() => Some(reached.saturating_sub(fallen)),
                    None => None,
                };
            }
            let warps = match &warps {
                Some(all) => Some(u64::try_from(all[id]).ok()?),
                None => None,
            };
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
        let mut all = Vec::new();
        for plan in &self.functions {
            let counts = plan.counts(&words[plan.first_word..]);
            all.push(counts.ok_or_else(|| RebuildError::Contradiction(plan.function.name.clone()))?);
        }
        Ok(all)
    }
}
