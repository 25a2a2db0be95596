//! A kernel's control flow: its blocks in a column, with jumps forward on the right and loops on the left.

use crate::chart::{palette, shorten};
use askama::Template;
use picojoule_types::analysis::{BlockSummary, KernelAnalysis};

const BOX_WIDTH: usize = 400;
const BOX_HEIGHT: usize = 42;
const ROW_HEIGHT: usize = 62;
const TOP: usize = 84;
const MARGIN: usize = 24;
const TRACK_WIDTH: usize = 12;
const INDENT: usize = 18;
const LEAST_WIDTH: usize = 720;
/// How far from a box's top a jump enters it, and from its bottom leaves it.
const ARROW_INSET: usize = 10;
const DARKEST_SHADE: f64 = 0.6;

#[derive(Template)]
#[template(path = "flow.svg")]
struct FlowPicture<'a> {
    width: usize,
    height: usize,
    name: String,
    is_exact: Option<bool>,
    nodes: Vec<Node<'a>>,
    arrows: Vec<Arrow>,
}

/// A block's box.
struct Node<'a> {
    summary: &'a BlockSummary,
    left: usize,
    top: usize,
    label: String,
    shade: f64,
}

struct Arrow {
    /// SVG path data.
    outline: String,
    closes_loop: bool,
}

/// Between two blocks, by their indices.
#[derive(Clone, Copy)]
struct Jump {
    from: usize,
    to: usize,
}

impl Jump {
    fn overlaps(self, other: Self) -> bool {
        let starts_in_time = self.from.min(self.to) <= other.from.max(other.to);
        let ends_in_time = self.from.max(self.to) >= other.from.min(other.to);
        starts_in_time && ends_in_time
    }
}

fn jumps(blocks: &[BlockSummary]) -> Vec<Jump> {
    let mut jumps = Vec::new();
    for (from, block) in blocks.iter().enumerate() {
        jumps.extend(block.successors.iter().map(|&to| Jump { from, to }));
    }
    jumps.retain(|jump| jump.to < blocks.len());
    jumps
}

/// Puts each jump on the innermost track that is free along its length, the shortest first.
fn tracks(jumps: impl Iterator<Item = Jump>) -> Vec<Vec<Jump>> {
    let mut jumps: Vec<Jump> = jumps.collect();
    jumps.sort_by_key(|jump| jump.from.abs_diff(jump.to));
    let mut tracks: Vec<Vec<Jump>> = Vec::new();
    for jump in jumps {
        match tracks.iter_mut().find(|track| !track.iter().any(|other| other.overlaps(jump))) {
            Some(track) => track.push(jump),
            None => tracks.push(vec![jump]),
        }
    }
    tracks
}

fn warp_instructions(block: &BlockSummary) -> f64 {
    block.warp_count.map_or(0.0, |count| count.0 as f64 * block.instructions as f64)
}

fn nodes(blocks: &[BlockSummary], left: usize) -> Vec<Node<'_>> {
    let most = blocks.iter().map(warp_instructions).fold(1.0, f64::max);
    let mut nodes = Vec::new();
    for (index, summary) in blocks.iter().enumerate() {
        nodes.push(Node {
            summary,
            left: left + summary.loop_depth * INDENT,
            top: TOP + index * ROW_HEIGHT,
            label: shorten(summary.label.as_deref().unwrap_or_default(), 13.0, 180.0),
            shade: DARKEST_SHADE * warp_instructions(summary) / most,
        });
    }
    nodes
}

/// Out of one box's side, along the track at `track_x`, and into the same side of the other.
fn detour(nodes: &[Node], jump: Jump, track_x: usize) -> Arrow {
    let closes_loop = jump.to <= jump.from;
    let side = if closes_loop { 0 } else { BOX_WIDTH };
    let from = &nodes[jump.from];
    let to = &nodes[jump.to];
    let leaves_y = from.top + BOX_HEIGHT - ARROW_INSET;
    let enters_y = to.top + ARROW_INSET;
    let outline = format!("M{} {leaves_y}H{track_x}V{enters_y}H{}", from.left + side, to.left + side);
    Arrow { outline, closes_loop }
}

/// The kernel's control-flow graph as an SVG file, shaded by where its warps spend their instructions.
pub fn flow_picture(kernel: &KernelAnalysis) -> String {
    let blocks = kernel.blocks.as_deref().unwrap_or_default();
    let jumps = jumps(blocks);
    let left_tracks = tracks(jumps.iter().copied().filter(|jump| jump.to <= jump.from));
    let right_tracks = tracks(jumps.iter().copied().filter(|jump| jump.to > jump.from + 1));
    let left = MARGIN + left_tracks.len() * TRACK_WIDTH;
    let nodes = nodes(blocks, left);
    let right = nodes.iter().map(|node| node.left).max().unwrap_or(left) + BOX_WIDTH;

    let mut arrows = Vec::new();
    for jump in jumps.iter().filter(|jump| jump.to == jump.from + 1) {
        let start_y = nodes[jump.from].top + BOX_HEIGHT;
        let outline = format!("M{} {start_y}V{}", left + BOX_WIDTH / 2, nodes[jump.to].top);
        arrows.push(Arrow { outline, closes_loop: false });
    }
    for (index, track) in right_tracks.iter().enumerate() {
        let track_x = right + 6 + (index + 1) * TRACK_WIDTH;
        arrows.extend(track.iter().map(|&jump| detour(&nodes, jump, track_x)));
    }
    for (index, track) in left_tracks.iter().enumerate() {
        let track_x = left - (index + 1) * TRACK_WIDTH;
        arrows.extend(track.iter().map(|&jump| detour(&nodes, jump, track_x)));
    }

    let width = (right + right_tracks.len() * TRACK_WIDTH + MARGIN).max(LEAST_WIDTH);
    let height = TOP + blocks.len() * ROW_HEIGHT;
    // Bold text is about a tenth wider.
    let name = shorten(&kernel.name, 16.0 * 1.1, (width - 2 * MARGIN) as f64);
    FlowPicture { width, height, name, is_exact: kernel.exact, nodes, arrows }.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_loops_take_outer_tracks_and_separate_ones_share() {
        let jumps = [(9, 0), (2, 1), (5, 4), (4, 2)].map(|(from, to)| Jump { from, to });
        let tracks = tracks(jumps.into_iter());
        let starts: Vec<Vec<usize>> = tracks.iter().map(|track| track.iter().map(|jump| jump.from).collect()).collect();
        assert_eq!(starts, [vec![2, 5], vec![4], vec![9]]);
    }
}
