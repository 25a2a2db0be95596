//! Grows one tree, always at the leaf whose split gains most.

use super::{Node, Settings, bins::Binned};

/// Keeps a leaf of nearly pure classes from a huge step.
const RIDGE: f32 = 1e-3;

/// The sums of the slopes and of their bends, and the rows. A fourth lane lets them be added in one instruction.
type Sums = [f32; 4];

#[derive(Clone, Copy)]
struct Split {
    gain: f32,
    feature: usize,
    /// The last bin of the lower side.
    bin: u8,
}

pub struct Leaf {
    pub node: usize,
    pub rows: Vec<u32>,
    pub newton_step: f64,
    /// The chosen features' bins, one after another.
    histogram: Vec<Sums>,
    /// Its best, if any gains.
    split: Option<Split>,
}

fn add(a: Sums, b: Sums, sign: f32) -> Sums {
    std::array::from_fn(|at| a[at] + sign * b[at])
}

/// How far the loss falls if these rows get one value.
fn worth([slope, bend, ..]: Sums) -> f32 {
    slope * slope / (bend.max(0.0) + RIDGE)
}

struct Grower<'a> {
    binned: &'a Binned,
    features: &'a [usize],
    slopes: &'a [[f32; 2]],
    least_rows: usize,
}

impl Grower<'_> {
    fn sums(&self, row: u32) -> Sums {
        let [slope, bend] = self.slopes[row as usize];
        [slope, bend, 1.0, 0.0]
    }

    fn histogram(&self, rows: &[u32]) -> Vec<Sums> {
        let sums: Vec<Sums> = rows.iter().map(|&row| self.sums(row)).collect();
        let mut histogram = Vec::new();
        for &feature in self.features {
            let start = histogram.len();
            let bins = &self.binned.bins[feature];
            histogram.resize(start + self.binned.thresholds[feature].len() + 1, [0.0; 4]);
            for (&row, &sums) in rows.iter().zip(&sums) {
                let own = &mut histogram[start + usize::from(bins[row as usize])];
                *own = add(*own, sums, 1.0);
            }
        }
        histogram
    }

    fn best_split(&self, all: Sums, histogram: &[Sums]) -> Option<Split> {
        let least_rows = self.least_rows as f32;
        let mut split = None;
        // Rounding alone must not pass for a gain.
        let mut best = worth(all) * 1.000_001 + 1e-12;
        let mut rest = histogram;
        for &feature in self.features {
            let (own, later) = rest.split_at(self.binned.thresholds[feature].len() + 1);
            rest = later;
            let mut lower = [0.0; 4];
            for (bin, &sums) in own.iter().enumerate().filter(|(_, sums)| sums[2] > 0.0) {
                lower = add(lower, sums, 1.0);
                let upper = add(all, lower, -1.0);
                if lower[2] >= least_rows && upper[2] >= least_rows && worth(lower) + worth(upper) > best {
                    best = worth(lower) + worth(upper);
                    split = Some(Split { gain: best - worth(all), feature, bin: bin as u8 });
                }
            }
        }
        split
    }

    fn leaf(&self, node: usize, rows: Vec<u32>, histogram: Vec<Sums>) -> Leaf {
        let all = rows.iter().fold([0.0; 4], |all, &row| add(all, self.sums(row), 1.0));
        let split = if rows.len() >= 2 * self.least_rows { self.best_split(all, &histogram) } else { None };
        Leaf { node, rows, newton_step: f64::from(all[0] / (all[1] + RIDGE)), histogram, split }
    }

    /// The smaller comes first. The lower side's node is `first`, and the upper side's the next.
    fn children(&self, parent: Leaf, split: Split, first: usize) -> [Leaf; 2] {
        let bins = &self.binned.bins[split.feature];
        let (lower, upper): (Vec<u32>, _) = parent.rows.iter().partition(|&&row| bins[row as usize] <= split.bin);
        let [(small_node, small_rows), (large_node, large_rows)] = if lower.len() < upper.len() {
            [(first, lower), (first + 1, upper)]
        } else {
            [(first + 1, upper), (first, lower)]
        };
        // The larger side's histogram is what the smaller leaves of the parent's.
        let small_histogram = self.histogram(&small_rows);
        let mut large_histogram = parent.histogram;
        for (large, &small) in large_histogram.iter_mut().zip(&small_histogram) {
            *large = add(*large, small, -1.0);
        }
        [self.leaf(small_node, small_rows, small_histogram), self.leaf(large_node, large_rows, large_histogram)]
    }
}

/// The leaves' nodes are left for the caller to fill in.
pub fn grow(
    binned: &Binned,
    features: &[usize],
    rows: Vec<u32>,
    slopes: &[[f32; 2]],
    settings: Settings,
) -> (Vec<Node>, Vec<Leaf>) {
    let grower = Grower { binned, features, slopes, least_rows: settings.least_leaf_rows.max(1) };
    let histogram = grower.histogram(&rows);
    let mut nodes = vec![Node::Leaf(0.0)];
    let mut leaves = vec![grower.leaf(0, rows, histogram)];
    while leaves.len() < settings.most_leaves {
        let splits = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.split?)));
        let Some((at, split)) = splits.max_by(|(_, a), (_, b)| a.gain.total_cmp(&b.gain)) else { break };
        let parent = leaves.swap_remove(at);
        let first = nodes.len();
        let threshold = binned.thresholds[split.feature][usize::from(split.bin)];
        nodes[parent.node] = Node::Split(split.feature as u32, threshold, first as u32);
        nodes.extend([Node::Leaf(0.0); 2]);
        leaves.extend(grower.children(parent, split, first));
    }
    (nodes, leaves)
}
