//! The clock that each visit ran at, and how far that is from the working clock.
//!
//! NVML reports the clock that sets the voltage. SMs can run slower than that, as Hopper's do when they use tensor
//! cores, and only the loops' own counters show it.

use crate::observe::Observation;
use picojoule_stats::median;
use picojoule_types::{FitSettings, Role, Run, Window};
use std::collections::HashMap;

/// A plateau's own clock is of its last launch, so it is held against what NVML said over this long.
const LAST_LAUNCH_S: f64 = 0.1;
/// An H200's tensor loops run at 0.91 of NVML's clock. A loop's own clock far beyond that was misread.
const CREDIBLE_RATIO: std::ops::RangeInclusive<f64> = 0.75..=1.1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// By NVML.
    pub reported_mhz: Option<f64>,
    /// What the SMs ran at.
    pub mhz: Option<f64>,
    /// The relative distances of those two from their working values.
    pub voltage_offset: f64,
    pub offset: f64,
    /// It is throttled, or too far from the working clock to be corrected to it.
    pub is_off: bool,
}

/// The SMs' clock over the one that NVML reports.
pub struct ClockRatios<'a> {
    by_benchmark: HashMap<&'a str, f64>,
    /// For loops that do not note their clock.
    by_family: HashMap<&'a str, f64>,
    usual: f64,
}

fn medians(all: HashMap<&str, Vec<f64>>) -> HashMap<&str, f64> {
    all.into_iter().filter_map(|(name, values)| Some((name, median(values)?))).collect()
}

impl<'a> ClockRatios<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut ratios: HashMap<&str, Vec<f64>> = HashMap::new();
        for plateau in run.plateaus.iter().filter(|each| each.disturbance.is_none()) {
            let last_launch = Window { start_s: plateau.end_s - LAST_LAUNCH_S, end_s: plateau.end_s };
            let reported_mhz = run.readings.conditions(last_launch).clock_mhz.filter(|mhz| *mhz > 0.0);
            if let (Some(own_mhz), Some(reported_mhz)) = (plateau.clock_mhz, reported_mhz)
                && CREDIBLE_RATIO.contains(&(own_mhz / reported_mhz))
            {
                ratios.entry(&plateau.benchmark).or_default().push(own_mhz / reported_mhz);
            }
        }
        let by_benchmark = medians(ratios);
        let mut families: HashMap<&str, Vec<f64>> = HashMap::new();
        for benchmark in &run.benchmarks {
            families.entry(&benchmark.family).or_default().extend(by_benchmark.get(benchmark.id.as_str()));
        }
        let usual = median(by_benchmark.values().copied()).unwrap_or(1.0);
        Self { by_benchmark, by_family: medians(families), usual }
    }

    pub fn clock(&self, id: &str, family: &str, reported_mhz: Option<f64>) -> Clock {
        let ratio = self.by_benchmark.get(id).or(self.by_family.get(family)).unwrap_or(&self.usual);
        Clock { reported_mhz, mhz: reported_mhz.map(|mhz| mhz * ratio), ..Clock::default() }
    }
}

/// The median over loaded, unthrottled benchmarks: each has one vote, however often it was visited.
fn working_mhz(visits: &[Observation], pick: fn(&Clock) -> Option<f64>) -> Option<f64> {
    let mut clocks: HashMap<&str, Vec<f64>> = HashMap::new();
    for visit in visits.iter().filter(|each| each.benchmark.role != Role::Floor && !each.is_throttled) {
        clocks.entry(&visit.benchmark.id).or_default().extend(pick(&visit.clock));
    }
    median(medians(clocks).into_values()).map(f64::round)
}

fn offset(own_mhz: Option<f64>, working_mhz: Option<f64>) -> f64 {
    match (own_mhz, working_mhz) {
        (Some(own_mhz), Some(working_mhz)) if working_mhz > 0.0 => own_mhz / working_mhz - 1.0,
        _ => 0.0,
    }
}

/// Fills in each visit's distances, and returns the working clock.
pub fn compare_clocks(visits: &mut [Observation], settings: &FitSettings) -> Option<f64> {
    let reported_mhz = working_mhz(visits, |clock| clock.reported_mhz);
    let mhz = working_mhz(visits, |clock| clock.mhz);
    for visit in visits {
        let clock = &mut visit.clock;
        clock.voltage_offset = offset(clock.reported_mhz, reported_mhz);
        clock.offset = offset(clock.mhz, mhz);
        clock.is_off = visit.is_throttled || clock.voltage_offset.abs() > settings.clock_correction();
    }
    mhz
}
