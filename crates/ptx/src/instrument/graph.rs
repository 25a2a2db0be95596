//! A function's flow of threads: every way into and out of each block, and how often it is likely to be taken.

use crate::{Block, Flow, Function, Instruction};
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::BTreeMap;
use std::ops::Range;

const LIKELY_TRIPS: f64 = 8.0;

/// A basic block, which also ends at a call that a thread may not come back from.
pub struct Node {
    pub instructions: Range<usize>,
    /// In the flow.
    pub block: usize,
    pub ins: Vec<usize>,
    pub outs: Vec<usize>,
    pub frequency: f64,
}

/// How a thread comes to take an edge.
#[derive(Clone, Debug, PartialEq)]
pub enum Way {
    /// From the exit to the entry, which closes the flow.
    Enters,
    /// By the last instruction, where its guard holds.
    Jumps,
    /// Past the last instruction.
    Falls,
    /// By these places in an indirect branch's list.
    Listed(Vec<usize>),
    /// Inside a call, where this function cannot count.
    Vanishes,
}

/// From one node to another, or to or from [`Graph::exit`].
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub way: Way,
    pub frequency: f64,
}

/// Where code for an edge goes, by an instruction's index.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Start,
    Before(usize),
    After(usize),
    /// Before it, under its guard.
    Guarded(usize),
    Listed(usize, Vec<usize>),
}

/// The first edge enters. Traps have no edge, since a launch that takes one gives no counts.
pub struct Graph {
    pub flow: Flow,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// The ways out of an indirect branch: each target once, with its places in the list.
fn listed_ways(targets: impl Iterator<Item = usize>) -> Vec<(usize, Way)> {
    let mut places: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (place, target) in targets.enumerate() {
        places.entry(target).or_default().push(place);
    }
    places.into_iter().map(|(target, places)| (target, Way::Listed(places))).collect()
}

impl Graph {
    /// `may_exit` says which calls a thread may not come back from. An error is the reason why there is no graph.
    pub fn new<'m>(function: &'m Function, may_exit: &dyn Fn(&'m Instruction) -> bool) -> Result<Self, String> {
        let flow = Flow::new(function).map_err(|fault| fault.to_string())?;
        let code = &function.instructions;
        if let Some(branch) = code.iter().find(|it| it.stem() == "bra" && it.operands.len() > 1) {
            return Err(format!("{} branches to an address", branch.position));
        }
        let mut nodes = Vec::new();
        let mut first_nodes = Vec::new();
        for (block, Block { instructions, .. }) in flow.blocks.iter().enumerate() {
            first_nodes.push(nodes.len());
            let Range { mut start, end } = *instructions;
            for last in (start..end).filter(|&at| at + 1 == end || may_exit(&code[at])) {
                let instructions = start..last + 1;
                nodes.push(Node { instructions, block, ins: Vec::new(), outs: Vec::new(), frequency: 0.0 });
                start = last + 1;
            }
        }
        let exit = nodes.len();
        let node_of = |block: Option<usize>| block.map_or(exit, |block| first_nodes[block]);
        let mut edges = vec![Edge { from: exit, to: 0, way: Way::Enters, frequency: 1.0 }];
        for (from, node) in nodes.iter().enumerate() {
            let block = &flow.blocks[node.block];
            let last = &code[node.instructions.end - 1];
            let targets = block.targets.iter().copied().map(node_of);
            let mut ways = Vec::new();
            if may_exit(last) {
                ways.push((exit, Way::Vanishes));
            }
            match last.stem() {
                "bra" => ways.extend(targets.map(|to| (to, Way::Jumps))),
                "ret" | "exit" => ways.push((exit, Way::Jumps)),
                "brx" => ways.extend(listed_ways(targets)),
                _ => {}
            }
            if node.instructions.end < block.instructions.end {
                ways.push((from + 1, Way::Falls));
            } else if block.falls_through {
                ways.push((node_of(block.next), Way::Falls));
            }
            edges.extend(ways.into_iter().map(|(to, way)| Edge { from, to, way, frequency: 0.0 }));
        }
        for (at, edge) in edges.iter().enumerate() {
            if let Some(node) = nodes.get_mut(edge.from) {
                node.outs.push(at);
            }
            if let Some(node) = nodes.get_mut(edge.to) {
                node.ins.push(at);
            }
        }
        let mut graph = Self { flow, nodes, edges };
        graph.estimate();
        Ok(graph)
    }

    /// The number that stands for all outside the function. It is no index of `nodes`.
    pub fn exit(&self) -> usize {
        self.nodes.len()
    }

    /// By node: the nearest one that every way from it to the exit passes.
    pub fn post_dominators(&self) -> Vec<Option<usize>> {
        let mut reversed =
            DiGraph::<(), ()>::from_edges(self.edges[1..].iter().map(|it| (it.to as u32, it.from as u32)));
        while reversed.node_count() <= self.exit() {
            reversed.add_node(());
        }
        let after = dominators::simple_fast(&reversed, NodeIndex::new(self.exit()));
        (0..self.exit()).map(|at| after.immediate_dominator(NodeIndex::new(at)).map(NodeIndex::index)).collect()
    }

    /// Whether the loop `id` holds the node, at any depth. No loop holds the exit.
    pub fn is_in_loop(&self, node: usize, id: usize) -> bool {
        self.nodes.get(node).is_some_and(|node| self.flow.loops[id].blocks.contains(&node.block))
    }

    /// The loops that hold both nodes.
    pub fn depth(&self, from: usize, to: usize) -> usize {
        let Some(node) = self.nodes.get(from) else { return 0 };
        self.flow.loops_around(node.block).filter(|&id| self.is_in_loop(to, id)).count()
    }

    /// Branches split evenly, and a loop's ways out share one trip of several.
    fn estimate(&mut self) {
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            let depth = self.depth(at, at);
            let forward =
                node.ins.iter().map(|&edge| &self.edges[edge]).filter(|it| it.from < at || it.way == Way::Enters);
            let deeper = |edge: &Edge| LIKELY_TRIPS.powi((depth - self.depth(edge.from, at)) as i32);
            let frequency: f64 = forward.map(|edge| edge.frequency * deeper(edge)).sum();
            let weights: Vec<(usize, f64)> = node.outs.iter().map(|&edge| (edge, self.weight(edge, depth))).collect();
            let all: f64 = weights.iter().map(|(_, weight)| weight).sum();
            for (edge, weight) in weights {
                self.edges[edge].frequency = frequency * weight / all;
            }
            self.nodes[at].frequency = frequency;
        }
    }

    /// How likely an edge is beside the others out of its node, which lies in `depth` loops.
    fn weight(&self, edge: usize, depth: usize) -> f64 {
        let leaves_a_loop = self.depth(self.edges[edge].from, self.edges[edge].to) < depth;
        if leaves_a_loop { 1.0 } else { LIKELY_TRIPS - 1.0 }
    }

    /// No place adds a branch, so warps part and meet where they did.
    pub fn place(&self, edge: usize) -> Place {
        let Edge { from, to, way, .. } = &self.edges[edge];
        let Some(source) = self.nodes.get(*from) else { return Place::Start };
        let last = source.instructions.end - 1;
        let only_way_in = self.nodes.get(*to).filter(|it| it.ins.len() == 1);
        match (way, only_way_in) {
            (Way::Falls, _) => Place::After(last),
            (_, Some(target)) => Place::Before(target.instructions.start),
            _ if source.outs.len() == 1 => Place::Before(last),
            (Way::Listed(places), _) => Place::Listed(last, places.clone()),
            _ => Place::Guarded(last),
        }
    }

    /// How often code on the edge would be issued. A guarded instruction is issued whichever way its warp goes.
    pub fn cost(&self, edge: usize) -> f64 {
        match self.place(edge) {
            Place::Guarded(_) => self.nodes[self.edges[edge].from].frequency,
            Place::Listed(_, places) => 2.0 * places.len() as f64 * self.nodes[self.edges[edge].from].frequency,
            _ => self.edges[edge].frequency,
        }
    }
}
