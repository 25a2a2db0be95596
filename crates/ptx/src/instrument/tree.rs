//! A flow is known everywhere once it is known outside a spanning tree.

use petgraph::unionfind::UnionFind;

/// A graph, as each edge's ends, and which of the edges span it.
pub struct Tree {
    nodes: usize,
    pub ends: Vec<(usize, usize)>,
    /// By edge.
    pub holds: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Balance {
    /// What enters the node less what leaves it, by the edges that are known.
    surplus: i128,
    unknown_edges: usize,
    /// The XOR of their numbers, which is the number itself once only one is left.
    edge_numbers: usize,
}

impl Tree {
    /// Takes each edge of `order` that closes no cycle.
    pub fn span(nodes: usize, ends: Vec<(usize, usize)>, order: impl IntoIterator<Item = usize>) -> Self {
        let mut parts = UnionFind::new(nodes);
        let mut holds = vec![false; ends.len()];
        for edge in order {
            holds[edge] = parts.union(ends[edge].0, ends[edge].1);
        }
        Self { nodes, ends, holds }
    }

    /// Fills in the tree's edges from the others, so that as much leaves each node as enters it.
    pub fn solve(&self, flows: &mut [i128]) {
        let mut nodes = vec![Balance::default(); self.nodes];
        for (edge, &(from, to)) in self.ends.iter().enumerate() {
            for (node, sign) in [(from, -1), (to, 1)] {
                let node = &mut nodes[node];
                if self.holds[edge] {
                    node.unknown_edges += 1;
                    node.edge_numbers ^= edge;
                } else {
                    node.surplus = node.surplus.saturating_add(flows[edge].saturating_mul(sign));
                }
            }
        }
        for mut leaf in 0..self.nodes {
            while let Balance { surplus, unknown_edges: 1, edge_numbers: edge } = nodes[leaf] {
                let (from, to) = self.ends[edge];
                let other = if from == leaf { to } else { from };
                flows[edge] = if from == leaf { surplus } else { surplus.saturating_neg() };
                nodes[leaf].unknown_edges = 0;
                nodes[other].surplus = nodes[other].surplus.saturating_add(surplus);
                nodes[other].unknown_edges -= 1;
                nodes[other].edge_numbers ^= edge;
                leaf = other;
            }
        }
    }
}
