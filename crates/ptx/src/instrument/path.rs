//! A traced warp's paths. Between two of a lane's points, the spanning tree has only one way.

use super::plan::FunctionPlan;
use super::{Plan, RebuildError};
use crate::Function;

/// One lane's way through one call of a function, or through the kernel itself.
#[derive(Clone, Debug)]
pub struct Call<'m> {
    /// The function that was called.
    pub function: &'m Function,
    /// The calls that it is inside of.
    pub depth: usize,
    /// The first instruction of each block that it ran, in order.
    pub blocks: Vec<usize>,
}

/// One way through a launch.
pub struct LanePath<'m> {
    /// Those that went this way, as a mask.
    pub lanes: u32,
    /// In the order in which they began.
    pub calls: Vec<Call<'m>>,
}

/// What one traced warp did.
pub struct WarpPath<'m> {
    /// Its number in the launch.
    pub warp: u64,
    /// The points that it passed, whether they were kept or not.
    pub events: u64,
    /// They did not fit, so the paths end early.
    pub lost_events: u64,
    /// One for each group of lanes that went the same way.
    pub paths: Vec<LanePath<'m>>,
}

/// A call that is under way: its place among the calls, and its last known node.
struct Open<'a, 'm> {
    plan: &'a FunctionPlan<'m>,
    call: usize,
    node: usize,
}

impl Open<'_, '_> {
    fn visit(&mut self, node: usize, calls: &mut [Call]) {
        calls[self.call].blocks.extend(self.plan.graph.nodes.get(node).map(|it| it.instructions.start));
        self.node = node;
    }

    fn walk_to(&mut self, goal: usize, calls: &mut [Call]) -> Option<()> {
        let graph = &self.plan.graph;
        let mut open = vec![(self.node, 0)];
        let mut way = Vec::new();
        while way.last() != Some(&goal) {
            let (node, length) = open.pop()?;
            way.truncate(length);
            way.push(node);
            let Some(node) = graph.nodes.get(node) else { continue };
            for &edge in node.outs.iter().filter(|&&edge| self.plan.threads.holds[edge]) {
                open.push((graph.edges[edge].to, length + 1));
            }
        }
        for &node in way[1..].iter() {
            self.visit(node, calls);
        }
        Some(())
    }
}

/// Callers that are still open at a thread's end were left by an `exit` further in.
fn end_all(stack: &mut Vec<Open>, calls: &mut [Call]) -> Option<()> {
    for mut open in stack.drain(..) {
        open.walk_to(open.plan.graph.exit(), calls)?;
    }
    Some(())
}

/// Each distinct run of points among the lanes, with the mask of those that passed it.
/// An event has its point in the low half, and its lanes in the high half.
fn points_by_lanes(events: &[u64]) -> Vec<(u32, Vec<usize>)> {
    let mut groups: Vec<(u32, Vec<usize>)> = Vec::new();
    for lane in 0..32 {
        let own = events.iter().filter(|&event| event >> (32 + lane) & 1 == 1);
        let points: Vec<usize> = own.map(|&event| event as u32 as usize).collect();
        match groups.iter_mut().find(|(_, known)| *known == points) {
            Some((lanes, _)) => *lanes |= 1 << lane,
            None if points.is_empty() => {}
            None => groups.push((1 << lane, points)),
        }
    }
    groups
}

impl<'m> Plan<'m> {
    /// The function of a point, and the point's number in it.
    fn locate(&self, mut point: usize) -> Option<(&FunctionPlan<'m>, usize)> {
        for plan in &self.functions {
            match point.checked_sub(plan.graph.edges.len() + 1) {
                Some(later) => point = later,
                None => return Some((plan, point)),
            }
        }
        None
    }

    fn follow(&self, points: &[usize], is_whole: bool) -> Option<Vec<Call<'m>>> {
        let mut calls = Vec::<Call>::new();
        let mut stack = Vec::<Open>::new();
        for &point in points {
            let (plan, edge) = self.locate(point)?;
            if edge == 0 {
                if plan.function.is_kernel {
                    end_all(&mut stack, &mut calls)?;
                }
                calls.push(Call { function: plan.function, depth: stack.len(), blocks: vec![0] });
                stack.push(Open { plan, call: calls.len() - 1, node: 0 });
                continue;
            }
            let open = stack.last_mut().filter(|it| std::ptr::eq(it.plan, plan))?;
            let taken = plan.graph.edges.get(edge);
            open.walk_to(taken.map_or(plan.graph.exit(), |it| it.from), &mut calls)?;
            match taken {
                Some(taken) => open.visit(taken.to, &mut calls),
                None => drop(stack.pop()),
            }
        }
        if is_whole {
            end_all(&mut stack, &mut calls)?;
        }
        Some(calls)
    }

    fn path(&self, warp: u64, trace: &[u64]) -> Option<WarpPath<'m>> {
        let events = trace[0];
        let room = u64::from(self.options.trace_events);
        let kept = &trace[1..][..events.min(room) as usize];
        let mut paths = Vec::new();
        for (lanes, points) in points_by_lanes(kept) {
            paths.push(LanePath { lanes, calls: self.follow(&points, events <= room)? });
        }
        Some(WarpPath { warp, events, lost_events: events.saturating_sub(room), paths })
    }

    /// The blocks that each traced warp ran. `bytes` are those of [`super::COUNTS`].
    pub fn paths(&self, bytes: &[u8]) -> Result<Vec<WarpPath<'m>>, RebuildError> {
        let words = self.checked_words(bytes)?;
        let mut paths = Vec::new();
        for (at, &warp) in self.options.traced_warps.iter().enumerate() {
            let path = self.path(warp, &words[self.trace_word(at)..]);
            paths.push(path.ok_or_else(|| RebuildError::Contradiction(format!("warp {warp}")))?);
        }
        Ok(paths)
    }
}
