//! Holds each loop's lines against a straight line of its own.
//!
//! In a small file one wrong line raises the fitted scatter so far that the solver no longer sees it as wrong.

use super::choose::Used;
use crate::estimate::span;
use picojoule_stats::{Line, upper_quantile};
use picojoule_types::FitSettings;
use std::collections::BTreeMap;

/// A loop may bend by this much, or by this share of its span of power. An RTX 3090 near its DRAM peak shows 5 %.
const USUAL_BEND_W: f64 = 3.0;
const USUAL_BEND_SHARE: f64 = 0.06;
/// Among more lines of a loop, the solver finds the wrong one.
const MOST_OUTVOTING_LINES: usize = 12;
/// Two lines are always straight.
const LEAST_LINES: usize = 3;
/// With fewer loops, the others say nothing of the noise.
const LEAST_LOOPS: usize = 3;

/// A loop whose lines are not straight.
pub struct Bend<'a> {
    pub lines: Vec<&'a Used<'a>>,
    pub worst_w: f64,
    allowed_w: f64,
}

/// How far the farthest of a loop's lines lies from the straight line through them all.
fn worst_w(lines: &[&Used]) -> Option<f64> {
    if lines.len() < LEAST_LINES {
        return None;
    }
    let points = lines.iter().map(|each| (each.pace(), each.hold.power_w - each.hold.baseline_w.unwrap_or(0.0)));
    let line = Line::through(points.clone())?;
    Some(points.map(|(pace, watts)| (watts - line.at(pace)).abs()).fold(0.0, f64::max))
}

pub fn bends<'a>(used: impl Iterator<Item = &'a Used<'a>>, settings: &FitSettings) -> Vec<Bend<'a>> {
    let mut loops: BTreeMap<&String, Vec<&Used>> = BTreeMap::new();
    for each in used.filter(|each| !each.is_off_clock) {
        if let Some(id) = &each.loop_id {
            loops.entry(id).or_default().push(each);
        }
    }
    let judged: Vec<(f64, Vec<&Used>)> =
        loops.into_values().filter_map(|lines| Some((worst_w(&lines)?, lines))).collect();
    // The straightest quarter show the noise, because a power limit can bend most loops.
    let noise_w = match upper_quantile(judged.iter().map(|(worst_w, _)| *worst_w), 0.25) {
        Some(noise_w) if judged.len() >= LEAST_LOOPS => noise_w,
        _ => 0.0,
    };
    let mut bends = Vec::new();
    for (worst_w, lines) in judged {
        let (least_w, most_w) = span(lines.iter().map(|each| each.hold.power_w)).unwrap_or_default();
        let usual_w = USUAL_BEND_W.max(USUAL_BEND_SHARE * (most_w - least_w));
        let allowed_w = usual_w.max(settings.outlier_deviations * noise_w);
        if worst_w > allowed_w {
            bends.push(Bend { lines, worst_w, allowed_w });
        }
    }
    bends
}

impl Bend<'_> {
    /// The place of the only hold without which the others are straight.
    pub fn culprit(&self, settings: &FitSettings) -> Option<usize> {
        if !(settings.outvoting_visits as usize..=MOST_OUTVOTING_LINES).contains(&self.lines.len()) {
            return None;
        }
        let places = self.lines.iter().map(|each| each.at);
        let suspects: Vec<usize> = places.filter(|&at| self.is_straight_without(at)).collect();
        if let [only] = suspects[..] { Some(only) } else { None }
    }

    fn is_straight_without(&self, at: usize) -> bool {
        let others: Vec<&Used> = self.lines.iter().copied().filter(|each| each.at != at).collect();
        worst_w(&others).is_some_and(|worst_w| worst_w <= self.allowed_w)
    }
}
