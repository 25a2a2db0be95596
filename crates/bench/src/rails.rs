//! Which of a meter's inputs follow the card's load.

use picojoule_meter::rail_names;
use picojoule_stats::{mean, sample_deviation};
use picojoule_types::{MeasuringPoint, MeterConfig, MeterSample, Readings, Rig, Window};
use serde::Serialize;

/// A rail follows the load if it takes this share of the rise. A smaller one is within any meter's uncertainty.
const LEAST_SHARE: f64 = 0.01;
/// Its rise must also be this large, and this many times its own doubt.
const LEAST_RISE_W: f64 = 0.5;
const LEAST_DEVIATIONS: f64 = 4.0;
/// Each window is cut into so many parts, whose scatter gives that doubt.
const PARTS: usize = 6;

/// The times of a light load and of a heavy one, in which the host did the same.
#[derive(Clone, Debug, Default)]
pub struct LoadStep {
    /// The light load's steady stretches.
    pub low: Vec<Window>,
    /// The heavy one's.
    pub high: Vec<Window>,
}

/// What one input did in a [`LoadStep`].
#[derive(Clone, Debug, Serialize)]
pub struct RailRise {
    /// As a rig file names it. Empty for a meter with one input.
    pub name: String,
    /// Under the light load.
    pub low_w: f64,
    /// What the heavy load added.
    pub rise_w: f64,
    /// That is neither noise nor negligible.
    pub follows_load: bool,
}

/// A rail that carries some of the load, and that the rig file does not account for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the rail {rail} of {meter} rose by {rise_w:.1} W with the card's load, {percent:.0} % of the rise, and is not in `rails`"
)]
pub struct ForgottenRail {
    /// The meter's kind and port.
    pub meter: String,
    /// The rail's name.
    pub rail: String,
    /// What the load added to it.
    pub rise_w: f64,
    /// That, of what the load added to all that meter's rails.
    pub percent: f64,
}

/// The mean over `windows`, and its standard error.
fn level_w(
    samples: &[MeterSample],
    windows: &[Window],
    watts: impl Fn(&MeterSample) -> Option<f64>,
) -> Option<(f64, f64)> {
    let mut means_w = Vec::new();
    for window in windows {
        let inside = samples.iter().filter(|it| it.time_s - it.span_s >= window.start_s && it.time_s <= window.end_s);
        let values_w: Vec<f64> = inside.filter_map(&watts).collect();
        means_w.extend(
            values_w.chunks(values_w.len().div_ceil(PARTS).max(1)).filter_map(|part| mean(part.iter().copied())),
        );
    }
    let error_w = sample_deviation(means_w.iter().copied()).unwrap_or(0.0) / (means_w.len() as f64).sqrt();
    Some((mean(means_w)?, error_w))
}

impl LoadStep {
    /// Each of the meter's inputs. None if it gave no readings in the step.
    pub fn rises(&self, meter: &MeterConfig, readings: &Readings) -> Vec<RailRise> {
        let samples = readings.meters.get(&meter.source()).map_or(&[][..], Vec::as_slice);
        let mut names = rail_names(meter);
        let has_rails = !names.is_empty();
        names.resize(names.len().max(1), String::new());
        let mut rises = Vec::new();
        for (at, name) in names.into_iter().enumerate() {
            let watts =
                |sample: &MeterSample| if has_rails { sample.rails_w.iter().nth(at) } else { Some(sample.power_w) };
            let levels = level_w(samples, &self.low, watts).zip(level_w(samples, &self.high, watts));
            let Some(((low_w, low_error_w), (high_w, high_error_w))) = levels else { continue };
            let rise_w = high_w - low_w;
            let follows_load = rise_w > LEAST_RISE_W.max(LEAST_DEVIATIONS * low_error_w.hypot(high_error_w));
            rises.push(RailRise { name, low_w, rise_w, follows_load });
        }
        let whole_w = followed_w(&rises);
        for rail in &mut rises {
            rail.follows_load &= rail.rise_w >= LEAST_SHARE * whole_w;
        }
        rises
    }

    /// Fails if a DC meter has a rail that follows the load and is in neither `rails` nor `other_rails`.
    pub fn check_rails(&self, rig: &Rig, readings: &Readings) -> Result<(), ForgottenRail> {
        for meter in rig.meters.iter().filter(|meter| meter.point != MeasuringPoint::Wall) {
            let rises = self.rises(meter, readings);
            let is_explained = |name: &str| meter.counts_rail(name) || meter.other_rail(name).is_some();
            if let Some(rail) =
                rises.iter().find(|it| it.follows_load && !it.name.is_empty() && !is_explained(&it.name))
            {
                let percent = 100.0 * rail.rise_w / followed_w(&rises);
                return Err(ForgottenRail {
                    meter: meter.source().name,
                    rail: rail.name.clone(),
                    rise_w: rail.rise_w,
                    percent,
                });
            }
        }
        Ok(())
    }
}

/// What the load added to the rails that follow it.
pub fn followed_w(rises: &[RailRise]) -> f64 {
    rises.iter().filter(|rail| rail.follows_load).map(|rail| rail.rise_w).sum()
}
