//! Loops that count their own trips, and so need no counter inside.

use super::graph::{Graph, Place, Way};
use super::registers::PlainRegisters;
use crate::{Function, Instruction, Operand};

/// A variable with a larger step could go all the way round in a loop of a plausible length.
const LARGEST_STEP: i32 = 4096;
const MOST_CONSTANT_TRIPS: u32 = 1 << 16;

/// How the trips of a loop follow from its entries.
#[derive(Clone, Debug, PartialEq)]
pub enum Trips {
    Constant(u32),
    /// The distance that this 32-bit register moves between entry and exit, over its step.
    Moved {
        register: String,
        step: i32,
    },
}

/// Its one way in, back and out, as edges.
pub struct CountedLoop {
    pub entry: usize,
    pub back: usize,
    pub exit: usize,
    pub trips: Trips,
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn writes(instruction: &Instruction, register: &str) -> bool {
    instruction.written().contains(&register)
}

struct Finder<'a> {
    function: &'a Function,
    graph: &'a Graph,
    plain: PlainRegisters<'a>,
}

impl<'a> Finder<'a> {
    fn dominates(&self, a: usize, b: usize) -> bool {
        let blocks = &self.graph.flow.blocks;
        let nodes = &self.graph.nodes;
        std::iter::successors(Some(nodes[b].block), |&block| blocks[block].dominator)
            .any(|block| block == nodes[a].block)
    }

    /// What `operand` holds before instruction `end` of `node`, if the only way there sets it to a literal.
    fn constant(&self, mut operand: &'a Operand, mut node: usize, mut end: usize) -> Option<i32> {
        let Graph { nodes, edges, .. } = self.graph;
        loop {
            let register = match operand {
                Operand::Integer(value) => return Some(*value as i32),
                operand => operand.name().filter(|name| self.plain.contains(name))?,
            };
            let mut earlier = nodes[node].instructions.start..end;
            match earlier.rfind(|&at| writes(&self.function.instructions[at], register)) {
                Some(at) => {
                    let it = &self.function.instructions[at];
                    let is_move = it.guard.is_none() && matches!(it.opcode.as_str(), "mov.u32" | "mov.s32" | "mov.b32");
                    let [Operand::Name(_), source, ..] = &it.operands[..] else { return None };
                    if !is_move {
                        return None;
                    }
                    operand = source;
                    end = at;
                }
                None => {
                    node = edges[only(nodes[node].ins.iter().copied())?].from;
                    end = nodes.get(node)?.instructions.end;
                }
            }
        }
    }

    /// The loop's only write of `register`, if it adds a literal once in each trip before `tester` ends.
    /// Returns the literal, and the write's node and index.
    fn step(&self, register: &str, id: usize, members: &[usize], tester: usize) -> Option<(i32, usize, usize)> {
        let code = &self.function.instructions;
        let graph = self.graph;
        let all = members.iter().flat_map(|&node| graph.nodes[node].instructions.clone().map(move |at| (node, at)));
        let (node, at) = only(all.filter(|&(_, at)| writes(&code[at], register)))?;
        let [_, Operand::Name(source), Operand::Integer(amount)] = &code[at].operands[..] else { return None };
        let step = match code[at].opcode.as_str() {
            "add.s32" | "add.u32" => *amount as i32,
            "sub.s32" | "sub.u32" => (*amount as i32).wrapping_neg(),
            _ => return None,
        };
        let is_once = graph.flow.blocks[graph.nodes[node].block].within == Some(id) && self.dominates(node, tester);
        let is_small = step != 0 && (-LARGEST_STEP..=LARGEST_STEP).contains(&step);
        let is_in_place = source == register && code[at].guard.is_none() && self.plain.contains(register);
        if is_once && is_small && is_in_place { Some((step, node, at)) } else { None }
    }

    fn counted(&self, id: usize) -> Option<CountedLoop> {
        let code = &self.function.instructions;
        let graph = self.graph;
        let Graph { nodes, edges, flow } = graph;
        let header = nodes.partition_point(|it| it.block < flow.loops[id].blocks.start);
        let members: Vec<usize> = (header..nodes.len()).take_while(|&node| graph.is_in_loop(node, id)).collect();
        let ins = members.iter().flat_map(|&node| nodes[node].ins.iter().copied());
        let outs = members.iter().flat_map(|&node| nodes[node].outs.iter().copied());
        let entry = only(ins.filter(|&edge| !graph.is_in_loop(edges[edge].from, id)))?;
        let exit = only(outs.filter(|&edge| !graph.is_in_loop(edges[edge].to, id)))?;
        let back = only(nodes[header].ins.iter().copied().filter(|&edge| edge != entry))?;
        let tester = edges[exit].from;
        let before = nodes.get(edges[entry].from)?;
        let branch = &code[nodes[tester].instructions.end - 1];
        let guard =
            branch.guard.as_ref().filter(|guard| branch.stem() == "bra" && self.plain.contains(&guard.predicate))?;
        let tests_each_trip =
            flow.blocks[nodes[tester].block].within == Some(id) && self.dominates(tester, edges[back].from);
        if !tests_each_trip {
            return None;
        }
        let test_at = nodes[tester].instructions.clone().rev().find(|&at| writes(&code[at], &guard.predicate))?;
        let test = &code[test_at];
        if test.stem() != "setp" || test.guard.is_some() {
            return None;
        }
        let [Operand::Name(_), a, b] = &test.operands[..] else { return None };
        let stepped = |operand: &Operand| self.step(operand.name()?, id, &members, tester);
        let (variable, (step, node, at)) = [a, b].into_iter().find_map(|it| Some((it, stepped(it)?)))?;
        if let Some(start) = self.constant(variable, edges[entry].from, before.instructions.end) {
            let leaves_if = guard.negated != (edges[exit].way == Way::Jumps);
            let first = if node == tester && at > test_at { start } else { start.wrapping_add(step) };
            if let Some(trips) = constant_trips(test, first, step, leaves_if) {
                return Some(CountedLoop { entry, back, exit, trips: Trips::Constant(trips) });
            }
        }
        // Code under the exit's guard would run in every trip.
        if !matches!(graph.place(exit), Place::Before(_) | Place::After(_)) {
            return None;
        }
        let trips = Trips::Moved { register: variable.name()?.into(), step };
        Some(CountedLoop { entry, back, exit, trips })
    }
}

/// The trips until `test`, a comparison with a literal, gives `leaves_if`.
/// It sees `first`, and then `step` more each time.
fn constant_trips(test: &Instruction, first: i32, step: i32, leaves_if: bool) -> Option<u32> {
    let [_, _, Operand::Integer(limit)] = test.operands[..] else { return None };
    let [relation, kind] = test.modifiers().collect::<Vec<_>>()[..] else { return None };
    let mut value = first;
    for trips in 1..=MOST_CONSTANT_TRIPS {
        if compare(relation, kind, value, limit as i32)? == leaves_if {
            return Some(trips);
        }
        value = value.wrapping_add(step);
    }
    None
}

fn compare(relation: &str, kind: &str, a: i32, b: i32) -> Option<bool> {
    let order = match kind {
        "s32" => a.cmp(&b),
        "u32" | "b32" => a.cast_unsigned().cmp(&b.cast_unsigned()),
        _ => return None,
    };
    Some(match relation {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" | "lo" => order.is_lt(),
        "le" | "ls" => order.is_le(),
        "gt" | "hi" => order.is_gt(),
        "ge" | "hs" => order.is_ge(),
        _ => return None,
    })
}

/// The loops with one way in, back and out, whose test looks at a variable that moves evenly.
pub fn counted_loops(function: &Function, graph: &Graph) -> Vec<CountedLoop> {
    let finder = Finder { function, graph, plain: PlainRegisters::new(function) };
    (0..graph.flow.loops.len()).filter_map(|id| finder.counted(id)).collect()
}
