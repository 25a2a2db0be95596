//! Holds each loop's lines against a straight line of its own.
//!
//! In a small file one wrong line raises the fitted scatter so far that the solver no longer sees it as wrong.

use super::choose::Used;
use crate::{line::line, solve::OUTLYING};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A loop may bend by this much, or by this share of its span of power. An RTX 3090 near its DRAM peak shows 5 %.
const USUAL_BEND_W: f64 = 3.0;
const USUAL_BEND_SHARE: f64 = 0.06;
/// Three lines cannot say which is wrong, and among many the solver does.
const OUTVOTING_LINES: RangeInclusive<usize> = 4..=12;
/// With fewer loops, the others say nothing of the noise.
const LEAST_LOOPS: usize = 3;

/// A loop whose lines are not straight.
pub struct Bend<'a> {
    pub lines: Vec<&'a Used<'a>>,
    pub worst_w: f64,
    allowed_w: f64,
}

fn worst_w<'a>(lines: impl Iterator<Item = &'a &'a Used<'a>>) -> Option<f64> {
    let point = |each: &&Used| (each.pace(), each.hold.power_w - each.hold.baseline_w.unwrap_or(0.0));
    Some(line(&lines.map(point).collect::<Vec<_>>())?.worst)
}

pub fn bends<'a>(used: impl Iterator<Item = &'a Used<'a>>) -> Vec<Bend<'a>> {
    let mut loops: BTreeMap<&String, Vec<&Used>> = BTreeMap::new();
    for each in used.filter(|each| !each.is_off_clock()) {
        each.loop_id.iter().for_each(|id| loops.entry(id).or_default().push(each));
    }
    let judged: Vec<(f64, Vec<&Used>)> =
        loops.into_values().filter_map(|lines| Some((worst_w(lines.iter())?, lines))).collect();
    // The straightest quarter show the noise, because a power limit can bend most loops.
    let mut all_w: Vec<f64> = judged.iter().map(|(worst_w, _)| *worst_w).collect();
    all_w.sort_by(f64::total_cmp);
    let noise_w = if all_w.len() < LEAST_LOOPS { 0.0 } else { all_w[all_w.len() / 4] };
    let bend = |(worst_w, lines): (f64, Vec<&'a Used<'a>>)| {
        let powers_w = || lines.iter().map(|each| each.hold.power_w);
        let span_w = powers_w().reduce(f64::max)? - powers_w().reduce(f64::min)?;
        let allowed_w = USUAL_BEND_W.max(USUAL_BEND_SHARE * span_w).max(OUTLYING * noise_w);
        (worst_w > allowed_w).then_some(Bend { lines, worst_w, allowed_w })
    };
    judged.into_iter().filter_map(bend).collect()
}

impl Bend<'_> {
    /// The place of the only hold without which the others are straight.
    pub fn culprit(&self) -> Option<usize> {
        if !OUTVOTING_LINES.contains(&self.lines.len()) {
            return None;
        }
        let straightens = |at: &usize| {
            worst_w(self.lines.iter().filter(|each| each.at != *at)).is_some_and(|worst_w| worst_w <= self.allowed_w)
        };
        let suspects: Vec<usize> = self.lines.iter().map(|each| each.at).filter(straightens).collect();
        suspects.first().copied().filter(|_| suspects.len() == 1)
    }
}
