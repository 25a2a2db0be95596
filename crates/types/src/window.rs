//! Means of the samples that fall in a stretch of time. Gaps are left out, never bridged.

use crate::{MeasuringPoint, MeterSample, NvmlSample, Readings, Sensor};

/// A reading older than this no longer stands for the present.
pub const NVML_LONGEST_HOLD_S: f64 = 0.3;
/// A mean that saw less of its window than this is not reported.
const LEAST_COVERAGE: f64 = 0.8;
/// The energy counter misses nothing, so the readings that it is held against may miss next to nothing.
const LEAST_COUNTER_COVERAGE: f64 = 0.97;

/// A stretch of time on the run's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// When it begins.
    pub start_s: f64,
    /// When it ends.
    pub end_s: f64,
}

/// A time-weighted mean, and the share of the window that samples covered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    /// Over the covered time alone.
    pub value: f64,
    /// From 0 to 1.
    pub coverage: f64,
}

/// The state of the GPU during a window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The SMs' mean. `None` if NVML gave none.
    pub clock_mhz: Option<f64>,
    /// The die's mean. `None` if NVML gave none.
    pub temperature_c: Option<f64>,
    /// Every reason seen at any poll.
    pub throttle_reasons: u64,
}

impl Window {
    /// Negative if it ends before it begins.
    pub fn duration_s(self) -> f64 {
        self.end_s - self.start_s
    }

    /// Averages `(from_s, to_s, value)` pieces by their overlap with the window.
    fn mean(self, pieces: impl Iterator<Item = (f64, f64, f64)>) -> Option<Mean> {
        let mut seen_s = 0.0;
        let mut integral = 0.0;
        for (from_s, to_s, value) in pieces.take_while(|piece| piece.0 < self.end_s) {
            let overlap_s = (to_s.min(self.end_s) - from_s.max(self.start_s)).max(0.0);
            seen_s += overlap_s;
            integral += overlap_s * value;
        }
        if seen_s > 0.0 { Some(Mean { value: integral / seen_s, coverage: seen_s / self.duration_s() }) } else { None }
    }

    /// In watts. `None` if no sample overlaps it.
    pub fn meter_mean(self, samples: &[MeterSample]) -> Option<Mean> {
        let first = samples.partition_point(|sample| sample.time_s <= self.start_s);
        self.mean(samples[first..].iter().map(|sample| (sample.time_s - sample.span_s, sample.time_s, sample.power_w)))
    }

    /// Holds each reading until the next poll, so that nothing after the window leaks into it.
    pub fn nvml_mean(self, samples: &[NvmlSample], reading: impl Fn(&NvmlSample) -> Option<f64>) -> Option<Mean> {
        let first = samples.partition_point(|sample| sample.time_s <= self.start_s).saturating_sub(1);
        let inside = (first..samples.len()).take_while(|&at| samples[at].time_s < self.end_s);
        self.mean(inside.filter_map(|at| Some((samples[at].time_s, held_until_s(samples, at), reading(&samples[at])?))))
    }
}

impl Mean {
    /// The value, unless gaps took more than a fifth of the window.
    pub fn if_covered(self) -> Option<f64> {
        if self.coverage >= LEAST_COVERAGE { Some(self.value) } else { None }
    }
}

fn held_until_s(samples: &[NvmlSample], at: usize) -> f64 {
    let next_s = samples.get(at + 1).map_or(f64::INFINITY, |next| next.time_s);
    next_s.min(samples[at].time_s + NVML_LONGEST_HOLD_S)
}

impl Readings {
    /// Mean power, or `None` when a gap takes too much of the window.
    pub fn power_w(&self, sensor: Sensor, window: Window) -> Option<f64> {
        if let Some(reading) = sensor.nvml_reading() {
            return window.nvml_mean(&self.nvml, |sample| reading.of(sample))?.if_covered();
        }
        let mut total_w = None;
        for (source, samples) in &self.meters {
            if source.point != MeasuringPoint::Wall {
                *total_w.get_or_insert(0.0) += window.meter_mean(samples)?.if_covered()?;
            }
        }
        total_w
    }

    /// Whether NVML gave its `usual` number of state readings through most of the window.
    pub fn has_state(&self, window: Window, usual: u8) -> bool {
        let if_whole = |sample: &NvmlSample| if sample.state_readings() >= usual { Some(0.0) } else { None };
        usual == 0 || window.nvml_mean(&self.nvml, if_whole).and_then(Mean::if_covered).is_some()
    }

    /// The energy counter's rise over the integral of `sensor`, if that is one of NVML's.
    pub fn counter_ratio(&self, sensor: Sensor, window: Window) -> Option<f64> {
        let reading = sensor.nvml_reading()?;
        let mut counts = self.nvml_within(window).iter().filter_map(|sample| Some((sample.time_s, sample.energy_j?)));
        let (start_s, first_j) = counts.next()?;
        let (end_s, last_j) = counts.next_back()?;
        let mean = Window { start_s, end_s }.nvml_mean(&self.nvml, |sample| reading.of(sample))?;
        if mean.coverage <= LEAST_COUNTER_COVERAGE {
            return None;
        }
        Some((last_j - first_j) / (mean.value * (end_s - start_s)))
    }

    /// The polls from the window's start to its end, both included.
    pub fn nvml_within(&self, window: Window) -> &[NvmlSample] {
        let later = &self.nvml[self.nvml.partition_point(|sample| sample.time_s < window.start_s)..];
        &later[..later.partition_point(|sample| sample.time_s <= window.end_s)]
    }

    /// Unlike power, these are given however little of the window was seen.
    pub fn conditions(&self, window: Window) -> Conditions {
        let clock = window.nvml_mean(&self.nvml, |sample| sample.sm_clock_mhz.map(f64::from));
        let temperature = window.nvml_mean(&self.nvml, |sample| sample.temperature_c.map(f64::from));
        let masks = self.nvml_within(window).iter().filter_map(|sample| sample.throttle_reasons);
        Conditions {
            clock_mhz: clock.map(|mean| mean.value),
            temperature_c: temperature.map(|mean| mean.value),
            throttle_reasons: masks.fold(0, |all, mask| all | mask),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(point: MeasuringPoint) -> crate::Source {
        crate::Source { name: format!("{point:?}"), point }
    }

    fn meter(time_s: f64, span_s: f64, power_w: f64) -> MeterSample {
        MeterSample { time_s, span_s, power_w, frames: 1, rails_w: Default::default() }
    }

    #[test]
    fn uneven_samples_are_weighted_by_time() {
        let samples = [meter(1.0, 1.0, 100.0), meter(4.0, 3.0, 200.0), meter(5.0, 1.0, 900.0)];
        let mean = Window { start_s: 0.0, end_s: 4.0 }.meter_mean(&samples).unwrap();
        assert_eq!(mean, Mean { value: 175.0, coverage: 1.0 });
    }

    #[test]
    fn a_gap_is_neither_zero_watts_nor_bridged() {
        let samples = vec![meter(1.0, 1.0, 100.0), meter(4.0, 1.0, 100.0)];
        let window = Window { start_s: 0.0, end_s: 4.0 };
        assert_eq!(window.meter_mean(&samples), Some(Mean { value: 100.0, coverage: 0.5 }));
        let readings = Readings { nvml: vec![], meters: [(at(MeasuringPoint::Board), samples)].into() };
        assert_eq!(readings.power_w(Sensor::Meter, window), None);
    }

    #[test]
    fn dc_meters_add_up_without_the_wall_and_one_silent_meter_voids_the_sum() {
        let window = Window { start_s: 0.0, end_s: 1.0 };
        let mut readings = Readings::default();
        readings.meters.insert(at(MeasuringPoint::Cables), vec![meter(1.0, 1.0, 300.0)]);
        readings.meters.insert(at(MeasuringPoint::Wall), vec![meter(1.0, 1.0, 520.0)]);
        readings.meters.insert(at(MeasuringPoint::Slot), vec![meter(1.0, 1.0, 40.0)]);
        assert_eq!(readings.power_w(Sensor::Meter, window), Some(340.0));
        readings.meters.insert(at(MeasuringPoint::Slot), vec![]);
        assert_eq!(readings.power_w(Sensor::Meter, window), None);
    }

    #[test]
    fn nvml_readings_after_the_window_stay_out_and_stale_ones_expire() {
        let poll = |time_s, watts| NvmlSample { time_s, instant_w: Some(watts), ..NvmlSample::default() };
        let nvml = vec![poll(0.0, 100.0), poll(0.2, 100.0), poll(0.41, 500.0)];
        let readings = Readings { nvml, ..Readings::default() };
        let power_w = |start_s, end_s| readings.power_w(Sensor::NvmlInstant, Window { start_s, end_s });
        assert!((power_w(0.1, 0.4).unwrap() - 100.0).abs() < 1e-9);
        assert_eq!(power_w(0.5, 2.0), None);
    }
}
