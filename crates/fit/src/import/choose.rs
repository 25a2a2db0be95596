//! Chooses the clock, and the holds that the fit may use.

use super::{bends::bends, floor::Floor};
use crate::FitError;
use picojoule_types::import::{Hold, Import};
use picojoule_types::{CLOCK_TOLERANCE, median};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Rates whose proportions agree this well are one loop's. It allows for figures rounded to three digits.
const SAME_PROPORTION: f64 = 0.01;
/// A load this near the power limit is held back by it.
const AT_THE_LIMIT: f64 = 0.985;
/// A rest this far below the others is a card that has gone idle, at another voltage.
const IDLE_SHARE: f64 = 0.8;
pub const CONTRADICTED: &str = "its loop's other lines contradict it";
pub const BASELINE_SERVES: &str = "it is at rest, and `baseline_w` gives the floor";

pub struct Used<'a> {
    /// Its place among all holds.
    pub at: usize,
    pub hold: &'a Hold,
    /// Holds that do the same work share one. A rest has none.
    pub loop_id: Option<String>,
    pub clock_offset: f64,
    is_capped: bool,
}

impl Used<'_> {
    pub fn is_off_clock(&self) -> bool {
        self.is_capped || self.clock_offset.abs() > CLOCK_TOLERANCE
    }

    pub fn pace(&self) -> f64 {
        pace(self.hold)
    }
}

pub struct Chosen<'a> {
    pub used: Vec<Used<'a>>,
    /// Why each other hold is not.
    pub set_aside: BTreeMap<usize, &'static str>,
    pub clock_mhz: Option<f64>,
    pub floor: Floor,
}

fn pace(hold: &Hold) -> f64 {
    hold.rates.values().map(|rate| rate.abs()).sum()
}

fn is_in_proportion(hold: &Hold, other: &Hold) -> bool {
    let scale = pace(hold) / pace(other);
    hold.rates
        .values()
        .zip(other.rates.values())
        .all(|(own, theirs)| (own / theirs / scale - 1.0).abs() < SAME_PROPORTION)
}

/// Each hold's loop, named by the place of its first hold.
fn loop_ids(holds: &[Hold]) -> Vec<Option<String>> {
    let mut firsts: HashMap<Vec<&String>, Vec<usize>> = HashMap::new();
    let mut ids = Vec::new();
    for (at, hold) in holds.iter().enumerate() {
        let alike = firsts.entry(hold.rates.keys().collect()).or_default();
        let known = alike.iter().copied().find(|&first| is_in_proportion(hold, &holds[first]));
        if known.is_none() {
            alike.push(at);
        }
        ids.push(Some(format!("{:06}", known.unwrap_or(at))).filter(|_| !hold.rates.is_empty()));
    }
    ids
}

/// The clock that most loads ran at; among equals, the highest.
fn usual_clock_mhz(mut clocks_mhz: Vec<f64>) -> Option<f64> {
    clocks_mhz.sort_by(f64::total_cmp);
    let near = |mhz: f64| {
        let first = clocks_mhz.partition_point(|&other| other < mhz * (1.0 - CLOCK_TOLERANCE));
        &clocks_mhz[first..clocks_mhz.partition_point(|&other| other <= mhz * (1.0 + CLOCK_TOLERANCE))]
    };
    let most = clocks_mhz.iter().map(|&mhz| near(mhz)).max_by_key(|cluster| cluster.len())?;
    median(most.iter().copied()).map(f64::round)
}

impl<'a> Chosen<'a> {
    pub fn new(import: &'a Import) -> Result<Self, FitError> {
        let holds = &import.data.holds;
        let loads = || holds.iter().filter(|hold| !hold.rates.is_empty());
        let is_capped = |hold: &Hold| {
            hold.power_limit_w
                .or(import.info.power_limit_w)
                .is_some_and(|limit_w| hold.power_w > AT_THE_LIMIT * limit_w)
        };
        let free_mhz =
            usual_clock_mhz(loads().filter(|hold| !is_capped(hold)).filter_map(|hold| hold.clock_mhz).collect());
        let any_mhz = usual_clock_mhz(loads().filter_map(|hold| hold.clock_mhz).collect());
        let clock_mhz = import.info.clock_mhz.or(free_mhz).or(any_mhz);
        let mut all = Vec::new();
        for (at, (hold, loop_id)) in holds.iter().zip(loop_ids(holds)).enumerate() {
            let clock_offset = hold.clock_mhz.zip(clock_mhz).map_or(0.0, |(own, working)| own / working - 1.0);
            all.push(Used { at, hold, loop_id, clock_offset, is_capped: is_capped(hold) });
        }
        let has_the_clock = all.iter().any(|each| each.loop_id.is_some() && each.clock_offset.abs() <= CLOCK_TOLERANCE);
        match clock_mhz {
            _ if loads().next().is_none() => return Err(FitError::NothingMeasured),
            Some(wanted_mhz) if !has_the_clock => return Err(FitError::NoSuchClock { wanted_mhz }),
            _ => {}
        }

        let mut set_aside = set_aside(&all);
        let bends = bends(all.iter().filter(|each| !set_aside.contains_key(&each.at)));
        set_aside.extend(bends.iter().filter_map(|bend| Some((bend.culprit()?, CONTRADICTED))));
        all.retain(|each| !set_aside.contains_key(&each.at));
        Ok(Self { floor: Floor::new(&all), used: all, set_aside, clock_mhz })
    }
}

fn set_aside(all: &[Used]) -> BTreeMap<usize, &'static str> {
    let on_clock: HashSet<&Option<String>> =
        all.iter().filter(|each| !each.is_off_clock()).map(|each| &each.loop_id).collect();
    let has_baseline = all.iter().any(|each| each.loop_id.is_some() && each.hold.baseline_w.is_some());
    let rests = all.iter().filter(|each| each.loop_id.is_none() && !each.is_off_clock());
    let floor_w = median(rests.map(|each| each.hold.power_w)).unwrap_or(0.0);
    let loads = || all.iter().filter(|each| each.loop_id.is_some());
    let can_spare_spills = 2 * loads().filter(|each| each.hold.spills).count() < loads().count();
    let reason = |each: &Used| match each.loop_id {
        None if has_baseline => Some(BASELINE_SERVES),
        None if each.is_off_clock() => Some("it is at rest at another clock"),
        None if each.hold.power_w < IDLE_SHARE * floor_w => {
            Some("it lies far below the other rests, as an idle card does")
        }
        Some(_) if each.is_off_clock() && on_clock.contains(&each.loop_id) => {
            Some("it ran at another clock or at the power limit, and its loop has a better line")
        }
        Some(_) if each.hold.spills && can_spare_spills => {
            Some("its kernel spills, and that traffic cannot be counted")
        }
        _ => None,
    };
    all.iter().filter_map(|each| Some((each.at, reason(each)?))).collect()
}
