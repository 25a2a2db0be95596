//! Made-up sensors behind meters and polling that hide much of them. A figure is right within its interval, or unknown.
#![cfg(test)]

use picojoule_agree::{AgreeError, Clocks, Comparison, MeterSeries, NvmlSeries, View, compare};
use picojoule_types::{MeterSample, Quantity, ReadingAgreement};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::iter::repeat_n;

const GAIN: f64 = 0.94;
const OFFSET_W: f64 = 3.0;
const PERIOD_S: f64 = 0.1;
const IDLE_W: f64 = 60.0;
/// Both logs begin this far into the load.
const START_S: f64 = 1.5;

/// Joules from the start to each millisecond.
struct Load(Vec<f64>);

impl Load {
    /// From watts and the milliseconds that they last.
    fn of(plateaus: impl IntoIterator<Item = (f64, usize)>) -> Self {
        let (mut now_w, mut joules) = (IDLE_W, 0.0);
        let advance = |wanted_w: f64| {
            now_w += (wanted_w - now_w) / 5.0;
            joules += now_w / 1e3;
            joules
        };
        Self(plateaus.into_iter().flat_map(|(watts, ms)| repeat_n(watts, ms)).map(advance).collect())
    }

    fn wandering(seed: u64, plateaus: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        Self::of((0..plateaus).map(|_| (random.random_range(IDLE_W..320.0), random.random_range(250..2500))))
    }

    /// Steps of about 200 ms with a dip after each, between two rests.
    fn training(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let steps =
            (0..200).flat_map(|_| [(290.0, random.random_range(150..200)), (170.0, random.random_range(30..60))]);
        Self::of([(IDLE_W, 7000)].into_iter().chain(steps).chain([(IDLE_W, 7000)]))
    }

    fn mean_w(&self, end_s: f64, span_s: f64) -> f64 {
        let joules = |time_s: f64| self.0[((START_S + time_s) * 1e3).round() as usize];
        (joules(end_s) - joules(end_s - span_s)) / span_s
    }

    fn duration_s(&self) -> f64 {
        self.0.len() as f64 / 1e3 - START_S - 0.01
    }
}

struct Bench {
    seed: u64,
    window_s: f64,
    poll_s: f64,
    meter_step_s: f64,
}

impl Bench {
    fn logs(&self, load: &Load) -> Comparison {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        let phase_s = random.random_range(0.0..PERIOD_S);
        let update_w = |update: usize| {
            let mean_w = load.mean_w(update as f64 * PERIOD_S - phase_s, self.window_s);
            GAIN * mean_w + OFFSET_W + random.random_range(-0.8..0.8)
        };
        let updates_w: Vec<f64> = (0..(load.duration_s() / PERIOD_S) as usize).map(update_w).collect();
        let polls_s =
            std::iter::successors(Some(0.0), |time_s| Some(time_s + self.poll_s * random.random_range(1.0..1.1)));
        let polls =
            polls_s.map_while(|time_s| Some((time_s, *updates_w.get(((time_s + phase_s) / PERIOD_S) as usize)?)));
        let nvml = NvmlSeries { name: "power.draw".into(), is_energy: false, samples: polls.collect() };
        let sample = |row: usize| {
            let (time_s, span_s) = (row as f64 * self.meter_step_s, self.meter_step_s);
            MeterSample {
                time_s,
                span_s,
                power_w: load.mean_w(time_s, span_s) + random.random_range(-2.5..2.5),
                frames: 1,
                rails_w: Default::default(),
            }
        };
        let samples = vec![(1..(load.duration_s() / self.meter_step_s) as usize).map(sample).collect()];
        Comparison {
            nvml: vec![nvml],
            meter: Some(MeterSeries { name: "meter".into(), samples, uncertainty_percent: None, view: View::Board }),
            clocks: Clocks::Separate { dated_difference_s: Some(0.0), meter_drifts: false },
            steps: Vec::new(),
            tolerance_percent: 5.0,
        }
    }

    fn reading(&self, load: &Load) -> ReadingAgreement {
        compare(&self.logs(load)).unwrap().readings.remove(0)
    }
}

fn holds(quantity: &Quantity, truth: f64) -> bool {
    quantity.as_ref().is_ok_and(|estimate| (estimate.low..=estimate.high).contains(&truth))
}

#[test]
fn edges_that_all_meet_the_updates_alike_give_no_wrong_window() {
    let step = Load::of([(IDLE_W, 5000), (300.0, 4000), (IDLE_W, 4000)]);
    let square = Load::of([(IDLE_W, 1000), (300.0, 1000)].repeat(8));
    for (load, seed) in [&step, &square].into_iter().flat_map(|load| (0..6).map(move |seed| (load, seed))) {
        let poll_s = [0.01, 0.02, 0.05][seed as usize % 3];
        let reading = Bench { seed, window_s: 0.025, poll_s, meter_step_s: 0.005 }.reading(load);
        for (quantity, truth) in [(&reading.window_ms, 25.0), (&reading.lag_ms, 0.0)] {
            assert!(quantity.is_err() || holds(quantity, truth), "seed {seed}: {quantity:?}");
        }
    }
}

#[test]
fn a_noisy_meter_does_not_stretch_the_window_of_a_card_that_ramps() {
    let ramp =
        |from_w: f64, to_w: f64| (0..1030).map(move |ms| (to_w + (from_w - to_w) * (-f64::from(ms) / 200.0).exp(), 1));
    let load = Load::of((0..20).flat_map(|_| ramp(IDLE_W, 300.0).chain(ramp(300.0, IDLE_W))));
    let mut logs = Bench { seed: 1, window_s: 0.025, poll_s: 0.01, meter_step_s: 0.005 }.logs(&load);
    let mut random = ChaCha8Rng::seed_from_u64(2);
    logs.meter.as_mut().unwrap().samples[0]
        .iter_mut()
        .for_each(|each| each.power_w += random.random_range(-10.0..10.0));
    let window_ms = &compare(&logs).unwrap().readings[0].window_ms;
    assert!(window_ms.is_err() || holds(window_ms, 25.0), "{window_ms:?}");
}

#[test]
fn uneven_edges_give_the_window_even_with_slow_polls() {
    for seed in 0..3 {
        let reading =
            Bench { seed, window_s: 0.1, poll_s: 0.05, meter_step_s: 0.005 }.reading(&Load::wandering(seed, 30));
        assert!(holds(&reading.window_ms, 100.0) && holds(&reading.lag_ms, 0.0), "{reading:?}");
    }
}

#[test]
fn a_slow_meter_does_not_tilt_the_gain() {
    for window_s in [0.1, 1.0] {
        let gain = |seed| {
            let bench = Bench { seed, window_s, poll_s: 0.1, meter_step_s: 1.0 };
            bench.reading(&Load::wandering(seed, 100)).gain
        };
        let gains: Vec<Quantity> = (0..8).map(gain).collect();
        let mean = gains.iter().map(|gain| gain.as_ref().unwrap().value).sum::<f64>() / 8.0;
        assert!((mean - GAIN).abs() < 0.007, "{mean} with a window of {window_s} s");
        assert!(gains.iter().filter(|gain| holds(gain, GAIN)).count() >= 7, "{gains:?}");
    }
}

#[test]
fn a_slow_meter_gives_the_gain_from_brief_rests_at_the_ends() {
    for seed in 1..=6 {
        let gain = Bench { seed, window_s: 0.1, poll_s: 0.01, meter_step_s: 1.0 }.reading(&Load::training(seed)).gain;
        assert!(holds(&gain, GAIN), "seed {seed}: {gain:?}");
    }
}

#[test]
fn a_short_window_polled_seldom_is_fitted_by_its_dates_or_told_to_poll_faster() {
    for (seed, poll_s) in [(1, 0.1), (2, 0.2), (3, 0.5)] {
        let (bench, load) = (Bench { seed, window_s: 0.025, poll_s, meter_step_s: 0.005 }, Load::training(seed));
        let reading = bench.reading(&load);
        assert!(holds(&reading.gain, GAIN) && reading.window_ms.is_err(), "{reading:?}");

        let undated = Clocks::Separate { dated_difference_s: None, meter_drifts: false };
        let outcome = compare(&Comparison { clocks: undated, ..bench.logs(&load) });
        assert!(matches!(outcome, Err(AgreeError::PolledTooSeldom { .. })), "{poll_s}");

        let other = Comparison { meter: bench.logs(&Load::wandering(seed, 40)).meter, ..bench.logs(&load) };
        assert!(matches!(compare(&other), Err(AgreeError::NoMatch(_))), "{poll_s}");
    }
}
