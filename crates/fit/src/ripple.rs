//! Tells whether a card's readings ripple under load, as they do where NVML sees only a part of each launch.
//!
//! Heavy loads then scatter by watts of their own, and only the light ones can show a small hidden load.

use crate::observe::Observation;
use picojoule_stats::{median, sample_deviation};
use picojoule_types::{RIPPLING, Run};

/// Loads that add less than the first share of the power at rest are light, and more than the second heavy.
const LIGHT_AND_HEAVY: [f64; 2] = [0.5, 1.0];
/// Of each kind. The medians of fewer differ twofold by chance.
const LEAST_READINGS: usize = 24;
/// Nine in ten of an H100's plateaus scatter by less than this share of their load, or than these watts.
const STRONG_SHARE: f64 = 0.02;
const LEAST_STRONG_W: f64 = 3.0;

/// NVML's, each once. A meter sees all of the time, and gives none.
fn readings_w(run: &Run, visit: &Observation) -> Vec<f64> {
    let Some(reading) = run.info.sensor.nvml_reading() else { return Vec::new() };
    let mut watts: Vec<f64> = run.readings.nvml_within(visit.window).iter().filter_map(|it| reading.of(it)).collect();
    watts.dedup();
    watts
}

/// The median size of the readings' second differences, in which a steady drift cancels.
fn roughness_w<'a>(run: &Run, visits: impl Iterator<Item = &'a Observation<'a>>) -> Option<f64> {
    let mut sizes_w = Vec::new();
    for visit in visits {
        sizes_w.extend(readings_w(run, visit).windows(3).map(|three| (three[0] - 2.0 * three[1] + three[2]).abs()));
    }
    if sizes_w.len() < LEAST_READINGS { None } else { median(sizes_w) }
}

/// What a visit's mean is uncertain by, if it ripples far more than most do.
pub fn doubt_w(run: &Run, visit: &Observation) -> f64 {
    let watts = readings_w(run, visit);
    let deviation_w = sample_deviation(watts.iter().copied()).unwrap_or(0.0);
    let is_strong = visit.work_w > 0.0 && deviation_w > LEAST_STRONG_W.max(STRONG_SHARE * visit.work_w);
    if is_strong { deviation_w / (watts.len() as f64).sqrt() } else { 0.0 }
}

pub fn ripples(run: &Run, visits: &[Observation], rest_w: f64) -> bool {
    let [light_w, heavy_w] = LIGHT_AND_HEAVY.map(|share| share * rest_w);
    let light = roughness_w(run, visits.iter().filter(|it| it.work_w < light_w));
    let heavy = roughness_w(run, visits.iter().filter(|it| it.work_w > heavy_w));
    light.zip(heavy).is_some_and(|(light_w, heavy_w)| heavy_w > RIPPLING * light_w)
}
