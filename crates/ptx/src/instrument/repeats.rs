//! Branches that make the same test once for each other's pass, and so can share a counter.

use super::graph::{Graph, Way};
use super::values::Values;
use crate::Function;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// Bounds the search in a function of many early exits.
const MOST_NODES_BETWEEN: usize = 1024;

/// A branch's edges: where its test fails, and where it holds.
pub type Outcomes = [usize; 2];

/// The nodes between the two, if each thread runs them strictly in turn.
fn between(graph: &Graph, first: usize, second: usize) -> Option<FxHashSet<usize>> {
    let next = |node: usize| graph.nodes[node].outs.iter().map(|&edge| graph.edges[edge].to);
    let mut seen = FxHashSet::default();
    let mut open = next(first).collect::<Vec<_>>();
    while let Some(node) = open.pop() {
        if node == first || node == graph.exit() || seen.len() > MOST_NODES_BETWEEN {
            return None;
        }
        if node != second && seen.insert(node) {
            open.extend(next(node));
        }
    }
    let ins = seen.iter().chain([&second]).flat_map(|&node| &graph.nodes[node].ins);
    let is_closed = ins.map(|&edge| graph.edges[edge].from).all(|from| from == first || seen.contains(&from));
    if is_closed { Some(seen) } else { None }
}

/// The next node that runs in turn with `node`, and those between.
fn successor(graph: &Graph, after: &[Option<usize>], node: usize) -> Option<(usize, FxHashSet<usize>)> {
    let within = |node: usize| graph.flow.blocks[graph.nodes[node].block].within;
    let next = std::iter::successors(after[node], |&it| *after.get(it)?)
        .take_while(|&it| it != graph.exit() && within(node).is_none_or(|id| graph.is_in_loop(it, id)))
        .find(|&it| within(it) == within(node))?;
    Some((next, between(graph, node, next)?))
}

/// Groups of two or more branches, for which equally many threads find the test to hold.
pub fn repeated_tests(function: &Function, graph: &Graph) -> Vec<Vec<Outcomes>> {
    let after = graph.post_dominators();
    let mut values = Values::new(function);
    let mut is_seen = vec![false; graph.nodes.len()];
    let mut groups = BTreeMap::<usize, Vec<Outcomes>>::new();
    let code = |node: usize| &function.instructions[graph.nodes[node].instructions.clone()];
    for start in 0..graph.nodes.len() {
        values.forget_all();
        let mut node = start;
        while !std::mem::replace(&mut is_seen[node], true) {
            for it in code(node).iter() {
                values.run(it);
            }
            if let [jumps, falls] = graph.nodes[node].outs[..]
                && let Some(guard) = code(node).last().and_then(|it| it.guard.as_ref())
                && graph.edges[jumps].way == Way::Jumps
            {
                let test = values.of(&guard.predicate);
                let outcomes = if test.is_negated == guard.negated { [falls, jumps] } else { [jumps, falls] };
                groups.entry(test.number).or_default().push(outcomes);
            }
            let Some((next, between)) = successor(graph, &after, node) else { break };
            for it in between.into_iter().flat_map(code) {
                values.forget_results(it);
            }
            node = next;
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}
