//! Where one function's counters go. Only edges outside a spanning tree need one.

use super::graph::{Edge, Graph, Place, Way};
use super::repeats::repeated_tests;
use super::tree::Tree;
use super::trips::{CountedLoop, Trips, counted_loops};
use super::uniform::Uniformity;
use super::{Options, Summary};
use crate::{Function, Instruction};
use std::collections::{BTreeMap, BTreeSet};

/// What a counter counts. Its `Debug` text, and [`Counter`]'s, are part of the fingerprint.
#[derive(Clone, Debug, PartialEq)]
pub enum Counted {
    /// The threads on an edge.
    Threads(usize),
    /// How far a counted loop's variable moves.
    Distance(usize),
    /// The warps on an edge of [`WarpFlow`].
    Warps(usize),
    /// The threads for which a guard holds.
    Guard,
}

/// One word of the module's array.
#[derive(Debug)]
pub struct Counter {
    pub counted: Counted,
    pub place: Place,
    /// A thread can pass it more than once.
    pub repeats: bool,
}

/// The graph's edges and then one through each node. Wherever warps split or merge is one node, with the exit.
pub struct WarpFlow {
    pub tree: Tree,
    /// A kernel's only `ret`, alone in its block. Each warp comes to it once.
    pub last_node: Option<usize>,
}

/// One function's counters, and how all other counts follow from them.
pub struct FunctionPlan<'m> {
    pub function: &'m Function,
    pub graph: Graph,
    pub first_word: usize,
    pub counters: Vec<Counter>,
    pub threads: Tree,
    pub loops: Vec<CountedLoop>,
    /// Edges without a counter, each with the counted edge that as many threads take.
    pub copies: BTreeMap<usize, usize>,
    pub warps: Option<WarpFlow>,
    /// By guarded instruction: its counter, and whether that counts the opposite.
    pub guards: BTreeMap<usize, (usize, bool)>,
}

/// Sets of edges that equally many threads take, the cheapest to count on first.
fn equal_edges(function: &Function, graph: &Graph) -> Vec<Vec<usize>> {
    let cost = |edge: &usize| graph.cost(*edge).to_bits();
    let mut chosen = Vec::new();
    for group in repeated_tests(function, graph) {
        let mut sets = [0, 1].map(|outcome| group.iter().map(|it| it[outcome]).collect::<Vec<_>>());
        for edges in &mut sets {
            edges.sort_by_key(cost);
        }
        chosen.extend(sets.into_iter().min_by_key(|edges| edges.first().map(cost)));
    }
    chosen
}

/// The higher an edge ranks, the sooner the tree takes it, which spares it a counter.
/// Inner loops are spanned first, so that a back edge's cycle stays inside its loop. Free counters come last.
fn rank(graph: &Graph, edge: usize, backs: &BTreeSet<usize>, shared: &BTreeSet<usize>) -> impl Ord + use<> {
    let Edge { from, to, way, .. } = &graph.edges[edge];
    let is_free = *way == Way::Enters || backs.contains(&edge);
    (*way == Way::Vanishes, !is_free, graph.depth(*from, *to), !shared.contains(&edge), graph.cost(edge).to_bits())
}

/// See [`WarpFlow::last_node`].
fn last_node(function: &Function, graph: &Graph, uniformity: &Uniformity) -> Option<usize> {
    let leavers: Vec<usize> = graph.edges.iter().filter(|it| it.to == graph.exit()).map(|it| it.from).collect();
    let [node] = leavers[..] else { return None };
    let is_last = function.is_kernel
        && uniformity.only_returns(node)
        && !uniformity.enters_whole(node)
        && function.instructions[graph.nodes[node].instructions.start].stem() == "ret";
    if is_last { Some(node) } else { None }
}

impl<'m> FunctionPlan<'m> {
    /// Its counters take the words from `first_word` on. An error is the reason for leaving it alone.
    pub fn new(
        function: &'m Function,
        options: &Options,
        first_word: usize,
        may_exit: &dyn Fn(&'m Instruction) -> bool,
    ) -> Result<Self, String> {
        let graph = Graph::new(function, may_exit)?;
        if graph.nodes.is_empty() {
            return Err("it has no instructions".into());
        }
        // A trace needs a point in every cycle.
        let (loops, alike) = if options.traced_warps.is_empty() {
            (counted_loops(function, &graph), equal_edges(function, &graph))
        } else {
            Default::default()
        };
        let backs: BTreeSet<usize> = loops.iter().map(|it| it.back).collect();
        let shared: BTreeSet<usize> = alike.iter().flatten().copied().collect();
        let mut order: Vec<usize> = (0..graph.edges.len()).collect();
        order.sort_by_cached_key(|&edge| std::cmp::Reverse(rank(&graph, edge, &backs, &shared)));
        let threads = Tree::span(graph.exit() + 1, graph.edges.iter().map(|it| (it.from, it.to)).collect(), order);
        let mut copies = BTreeMap::new();
        for edges in alike {
            let mut open = edges.into_iter().filter(|edge| !threads.holds[*edge] && !backs.contains(edge));
            if let Some(counted) = open.next() {
                copies.extend(open.map(|edge| (edge, counted)));
            }
        }
        let mut plan = Self {
            function,
            graph,
            first_word,
            counters: Vec::new(),
            threads,
            loops,
            copies,
            warps: None,
            guards: BTreeMap::new(),
        };
        plan.count_threads();
        if options.counts_warps {
            plan.count_warps();
        }
        if options.counts_guards {
            plan.count_guards();
        }
        Ok(plan)
    }

    fn count_on(&mut self, edge: usize, counted: Counted) {
        let repeats = self.graph.depth(self.graph.edges[edge].from, self.graph.edges[edge].to) > 0;
        self.counters.push(Counter { counted, place: self.graph.place(edge), repeats });
    }

    fn count_threads(&mut self) {
        for edge in 0..self.graph.edges.len() {
            if self.threads.holds[edge] {
                continue;
            }
            match self.loops.iter().position(|it| it.back == edge) {
                Some(at) if matches!(self.loops[at].trips, Trips::Constant(_)) => {}
                Some(at) => self.count_on(self.loops[at].exit, Counted::Distance(at)),
                None if self.copies.contains_key(&edge) => {}
                None => self.count_on(edge, Counted::Threads(edge)),
            }
        }
    }

    fn count_warps(&mut self) {
        let graph = &self.graph;
        let nodes = graph.nodes.len();
        let edges = graph.edges.len();
        let uniformity = Uniformity::new(self.function, graph);
        let last_node = last_node(self.function, graph, &uniformity);
        // Each node has a top and a bottom, unless warps merge or split there. The exit has neither.
        let outside = 2 * nodes;
        let mut top = vec![outside; nodes + 1];
        let mut bottom = top.clone();
        for node in 0..nodes {
            if uniformity.enters_whole(node) {
                top[node] = 2 * node;
            }
            if uniformity.leaves_whole(node) && Some(node) != last_node {
                bottom[node] = 2 * node + 1;
            }
        }
        let mut ends: Vec<_> = graph.edges.iter().map(|it| (bottom[it.from], top[it.to])).collect();
        ends.extend((0..nodes).map(|node| (top[node], bottom[node])));
        let mut costs: Vec<f64> = (0..edges).map(|edge| graph.cost(edge)).collect();
        costs.extend(graph.nodes.iter().map(|node| node.frequency));
        let mut order: Vec<usize> = (0..ends.len()).collect();
        order.sort_by_key(|&edge| std::cmp::Reverse(costs[edge].to_bits()));
        let tree = Tree::span(outside + 1, ends, order);
        for edge in (0..tree.ends.len()).filter(|&edge| !tree.holds[edge]) {
            match edge.checked_sub(edges) {
                Some(node) if Some(node) != last_node => {
                    let place = Place::Before(self.graph.nodes[node].instructions.start);
                    let repeats = self.graph.depth(node, node) > 0;
                    self.counters.push(Counter { counted: Counted::Warps(edge), place, repeats });
                }
                // An edge from a split to a merge tells nothing of any block.
                None if tree.ends[edge] != (outside, outside) || edge == 0 && last_node.is_some() => {
                    self.count_on(edge, Counted::Warps(edge))
                }
                _ => {}
            }
        }
        self.warps = Some(WarpFlow { tree, last_node });
    }

    /// One counter serves a block's instructions under one predicate, until that is written.
    fn count_guards(&mut self) {
        for (id, node) in self.graph.nodes.iter().enumerate() {
            let mut known: BTreeMap<(&str, u32), (usize, bool)> = BTreeMap::new();
            for at in node.instructions.clone() {
                let it = &self.function.instructions[at];
                if let Some(guard) = &it.guard
                    && !it.ends_a_block()
                {
                    let unused = self.counters.len();
                    let (counter, negated) =
                        *known.entry((&guard.predicate, it.scope)).or_insert((unused, guard.negated));
                    if counter == unused {
                        let repeats = self.graph.depth(id, id) > 0;
                        self.counters.push(Counter { counted: Counted::Guard, place: Place::Guarded(at), repeats });
                    }
                    self.guards.insert(at, (counter, negated != guard.negated));
                }
                known.retain(|(predicate, _), _| !it.written().contains(predicate));
            }
        }
    }

    /// The calls that a thread may not come back from, by their instructions.
    pub fn last_calls(&self) -> impl Iterator<Item = usize> {
        let calls = self.graph.edges.iter().filter(|it| it.way == Way::Vanishes);
        calls.map(|it| self.graph.nodes[it.from].instructions.end - 1)
    }

    /// Its counters by kind, beside the size of its graph.
    pub fn summary(&self) -> Summary<'m> {
        let count = |is_kind: fn(&Counted) -> bool| self.counters.iter().filter(|it| is_kind(&it.counted)).count();
        Summary {
            function: self.function,
            blocks: self.graph.nodes.len(),
            edges: self.graph.edges.len() - 1,
            thread_counters: count(|it| matches!(it, Counted::Threads(_) | Counted::Distance(_))),
            warp_counters: count(|it| matches!(it, Counted::Warps(_))),
            guard_counters: count(|it| *it == Counted::Guard),
        }
    }
}
