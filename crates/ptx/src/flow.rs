//! A function's control-flow graph, dominators and loop nest.

use crate::{Diagnostic, Function, Instruction, Label, Operand};
use petgraph::algo::{dominators, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Real kernels nest loops under ten deep.
pub const DEEPEST_LOOP: usize = 64;

/// A basic block. Other blocks and loops are named by their indices in the [`Flow`].
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// Its part of the function's instructions.
    pub instructions: Range<usize>,
    /// Where its last instruction may jump, in the order of its list. `None` is past the function's end.
    pub targets: Vec<Option<usize>>,
    /// Whether a thread can run on past its last instruction.
    pub falls_through: bool,
    /// Where that leads, unless it is the function's end.
    pub next: Option<usize>,
    /// Its immediate dominator.
    pub dominator: Option<usize>,
    /// The innermost loop that holds it.
    pub within: Option<usize>,
}

impl Block {
    /// The blocks that a thread may run next.
    pub fn successors(&self) -> impl Iterator<Item = usize> {
        self.targets.iter().flatten().copied().chain(self.next)
    }
}

/// A cycle of blocks, with all the loops inside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// Its blocks, the header first.
    pub blocks: Range<usize>,
    /// The loop just around it.
    pub parent: Option<usize>,
    /// From 1.
    pub depth: usize,
    /// It can be entered other than through its header.
    pub is_irreducible: bool,
}

/// The blocks that can be reached, ordered so that every edge runs forward but those to a loop's header, and so
/// that a loop's blocks lie together. Outer loops come before the loops in them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    /// The entry comes first.
    pub blocks: Vec<Block>,
    /// Each after the loops around it.
    pub loops: Vec<Loop>,
}

struct Labels<'a> {
    function: &'a Function,
    by_scope_and_name: FxHashMap<(u32, &'a str), &'a Label>,
}

impl<'a> Labels<'a> {
    fn of(function: &'a Function) -> Self {
        let entries = function.labels.iter().map(|label| ((label.scope, label.name.as_str()), label));
        Self { function, by_scope_and_name: entries.collect() }
    }

    fn find(&self, name: Option<&str>, user: &Instruction) -> Result<&'a Label, Diagnostic> {
        let name = name.unwrap_or_default();
        for scope in self.function.scopes_around(user.scope) {
            if let Some(label) = self.by_scope_and_name.get(&(scope, name)) {
                return Ok(label);
            }
        }
        Err(Diagnostic { position: user.position, message: format!("there is no label `{name}`") })
    }

    /// The instructions that `branch` may jump to.
    fn targets(&self, branch: &Instruction) -> Result<Vec<usize>, Diagnostic> {
        let named = || self.find(branch.operands.last().and_then(Operand::name), branch);
        match branch.stem() {
            "bra" if branch.operands.len() < 2 => Ok(vec![named()?.at]),
            "bra" | "brx" => named()?.targets.iter().map(|name| Ok(self.find(Some(name), branch)?.at)).collect(),
            _ => Ok(Vec::new()),
        }
    }
}

/// In the order of the text.
fn split(function: &Function) -> Result<Vec<Block>, Diagnostic> {
    let code = &function.instructions;
    let labels = Labels::of(function);
    let mut starts = vec![0, code.len()];
    for (at, instruction) in code.iter().enumerate().filter(|(_, instruction)| instruction.ends_a_block()) {
        starts.extend(labels.targets(instruction)?);
        starts.push(at + 1);
    }
    starts.sort_unstable();
    starts.dedup();
    let block_at = |at: usize| starts.binary_search(&at).ok().filter(|_| at < code.len());
    let mut blocks = Vec::new();
    for (&start, &end) in starts.iter().zip(&starts[1..]) {
        let last = &code[end - 1];
        let falls_through = !last.ends_a_block() || last.guard.is_some();
        let targets = labels.targets(last)?.into_iter().map(block_at).collect();
        let next = if falls_through { block_at(end) } else { None };
        blocks.push(Block { instructions: start..end, targets, falls_through, next, dominator: None, within: None });
    }
    Ok(blocks)
}

/// The graph among `members`, whose nodes are numbered as they are. Edges to `cut` are left out.
fn graph_of(blocks: &[Block], members: &[usize], cut: Option<usize>) -> DiGraph<usize, ()> {
    let mut graph = DiGraph::default();
    let nodes: FxHashMap<usize, NodeIndex> = members.iter().map(|&block| (block, graph.add_node(block))).collect();
    for &from in members {
        for to in blocks[from].successors().filter(|&to| Some(to) != cut).filter_map(|to| nodes.get(&to)) {
            graph.add_edge(nodes[&from], *to, ());
        }
    }
    graph
}

struct Nester<'a> {
    blocks: &'a mut [Block],
    /// When a depth-first search first meets each block. A loop's header is met before the rest of it.
    met: Vec<usize>,
    order: Vec<usize>,
    loops: Vec<Loop>,
}

impl Nester<'_> {
    /// A loop is a strongly connected component, and its inner loops are those that remain without its header.
    /// Fails with a block whose loop is nested too deep.
    fn nest(&mut self, members: &[usize], header: Option<usize>, parent: Option<usize>) -> Result<(), usize> {
        let graph = graph_of(self.blocks, members, header);
        for component in kosaraju_scc(&graph).into_iter().rev() {
            let mut inner: Vec<usize> = component.iter().map(|&node| graph[node]).collect();
            inner.sort_unstable_by_key(|&block| self.met[block]);
            if inner.len() == 1 && !graph.contains_edge(component[0], component[0]) {
                self.blocks[inner[0]].within = parent;
                self.order.push(inner[0]);
                continue;
            }
            let id = self.loops.len();
            let start = self.order.len();
            let depth = parent.map_or(1, |parent| self.loops[parent].depth + 1);
            if depth > DEEPEST_LOOP {
                return Err(inner[0]);
            }
            self.loops.push(Loop { blocks: start..start + inner.len(), parent, depth, is_irreducible: false });
            self.nest(&inner, Some(inner[0]), Some(id))?;
        }
        Ok(())
    }
}

/// The blocks in `order`, renumbered to match, and each with its dominator in `graph`.
fn reordered(blocks: &[Block], order: &[usize], graph: &DiGraph<usize, ()>) -> Vec<Block> {
    let mut place = vec![0; blocks.len()];
    for (new, &old) in order.iter().enumerate() {
        place[old] = new;
    }
    let moved = |block: Option<usize>| block.map(|block| place[block]);
    let tree = dominators::simple_fast(graph, NodeIndex::new(0));
    let mut placed = Vec::new();
    for &old in order {
        let mut block = blocks[old].clone();
        block.targets = block.targets.into_iter().map(moved).collect();
        block.next = moved(block.next);
        block.dominator = moved(tree.immediate_dominator(NodeIndex::new(old)).map(NodeIndex::index));
        placed.push(block);
    }
    placed
}

impl Flow {
    /// Fails on a branch to a label that does not exist, and on loops nested too deep.
    pub fn new(function: &Function) -> Result<Self, Diagnostic> {
        let mut blocks = split(function)?;
        if blocks.is_empty() {
            return Ok(Self::default());
        }
        let graph = graph_of(&blocks, &(0..blocks.len()).collect::<Vec<_>>(), None);
        let mut search = Dfs::new(&graph, NodeIndex::new(0));
        let mut reachable = Vec::new();
        let mut met = vec![0; blocks.len()];
        while let Some(node) = search.next(&graph) {
            met[node.index()] = reachable.len();
            reachable.push(node.index());
        }
        let mut nester = Nester { blocks: &mut blocks, met, order: Vec::new(), loops: Vec::new() };
        let nested = nester.nest(&reachable, None, None);
        let Nester { order, mut loops, .. } = nester;
        if let Err(block) = nested {
            let position = function.instructions[blocks[block].instructions.start].position;
            return Err(Diagnostic { position, message: format!("loops are nested more than {DEEPEST_LOOP} deep") });
        }

        let blocks = reordered(&blocks, &order, &graph);
        for each in &mut loops {
            let is_entered_from_outside = |block: &Block| block.dominator.is_some_and(|at| !each.blocks.contains(&at));
            each.is_irreducible = blocks[each.blocks.clone()].iter().skip(1).any(is_entered_from_outside);
        }
        Ok(Self { blocks, loops })
    }

    /// The loops around `block`, innermost first.
    pub fn loops_around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.blocks[block].within, |&inner| self.loops[inner].parent)
    }
}
