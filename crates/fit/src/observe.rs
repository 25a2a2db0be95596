//! Reduces each plateau to one observation, and chooses those that the fit may use.

use crate::sensor;
use picojoule_types::{
    Benchmark, CLOCK_TOLERANCE, Disturbance, NvmlSample, Plateau, Purpose, Role, Run, SHORTEST_WINDOW_S, WARP_SIZE,
    Window, median, spoiling_reasons,
};
use std::collections::{HashMap, HashSet};

/// The memory of the slow leakage term: heat sink, board and memory, not the die.
const SLOW_HEAT_S: f64 = 30.0;
/// What ran this long before a plateau may still show in it.
const CARRY_OVER_S: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct Observation<'a> {
    pub benchmark: &'a Benchmark,
    pub plateau: &'a Plateau,
    /// Loop trips per second, summed over all threads, also those that sit out.
    pub trips_per_s: f64,
    pub blocks: u32,
    pub power_w: f64,
    pub clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub slow_temperature_c: Option<f64>,
    /// The step in power that began the plateau, faded by the time that it had to settle.
    pub carry_over_w: f64,
    /// How far through the run's plateaus it came, from -0.5 to 0.5.
    pub progress: f64,
    /// How many times the reference had drifted before it.
    pub epoch: u32,
    pub throttled: bool,
    /// The clock's relative distance from the working clock.
    pub clock_offset: f64,
}

impl Observation<'_> {
    pub fn is_off_clock(&self) -> bool {
        self.throttled || self.clock_offset.abs() > CLOCK_TOLERANCE
    }

    /// An SM's cycles for each trip of a warp.
    pub fn trip_cycles(&self) -> Option<f64> {
        Some(self.clock_mhz? * 1e6 * f64::from(self.blocks * WARP_SIZE) / self.trips_per_s)
            .filter(|cycles| cycles.is_finite())
    }

    /// Lower is better.
    fn rank(&self) -> u8 {
        u8::from(self.is_off_clock()) + u8::from(self.throttled)
    }
}

pub struct Observations<'a> {
    pub used: Vec<Observation<'a>>,
    /// The mixed kernels, which test the fit.
    pub held_out: Vec<Observation<'a>>,
    pub baselines: Vec<Observation<'a>>,
    /// Visits that were cut short, and throttled or off-clock ones of benchmarks that have better.
    pub set_aside: Vec<Observation<'a>>,
    /// The progress at which the floor was found to step.
    pub breaks: Vec<f64>,
    pub lost_to_gaps: usize,
    pub working_clock_mhz: Option<f64>,
    /// The mean over the rows' plateaus, in whole degrees.
    pub temperature_c: Option<f64>,
}

impl<'a> Observations<'a> {
    /// Throttled or not: a pace in cycles does not depend on the clock.
    pub fn all(&self) -> impl Iterator<Item = &Observation<'a>> {
        self.used.iter().chain(&self.set_aside)
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The reported temperature through a first-order lag, at each NVML sample that has one.
pub fn slow_temperatures(run: &Run) -> Vec<(f64, f64)> {
    let mut state: Option<(f64, f64)> = None;
    let readings =
        run.readings.nvml.iter().filter_map(|sample| Some((sample.time_s, f64::from(sample.temperature_c?))));
    readings
        .map(|(time_s, now_c)| {
            let (then_s, slow_c) = state.unwrap_or((time_s, now_c));
            *state.insert((time_s, now_c + (slow_c - now_c) * ((then_s - time_s) / SLOW_HEAT_S).exp()))
        })
        .collect()
}

/// The median over loaded, unthrottled benchmarks: each has one vote, however often it was visited.
fn working_clock_mhz(all: &[Observation]) -> Option<f64> {
    let mut clocks: HashMap<&str, Vec<f64>> = HashMap::new();
    for each in all.iter().filter(|each| each.benchmark.role != Role::Floor && !each.throttled) {
        clocks.entry(&each.benchmark.id).or_default().extend(each.clock_mhz);
    }
    median(clocks.into_values().filter_map(median)).map(f64::round)
}

pub fn observe(run: &Run) -> Observations<'_> {
    let fitted =
        run.benchmarks.iter().filter(|each| each.is_measured() && !matches!(each.role, Role::Check | Role::Latency));
    let by_id: HashMap<&str, &Benchmark> = fitted.map(|each| (each.id.as_str(), each)).collect();
    let slow = slow_temperatures(run);
    let usual_readings = run.readings.nvml.iter().map(NvmlSample::state_readings).max().unwrap_or(0);
    let (mut all, mut cut_short, mut slowed, mut lost_to_gaps) = (Vec::new(), Vec::new(), HashSet::new(), 0);
    let (disturbances, mut epoch) = (Disturbance::of_each(&run.plateaus), 0);
    for (at, (plateau, &disturbance)) in run.plateaus.iter().zip(&disturbances).enumerate() {
        let is_drift = |at: usize| run.plateaus[at].disturbance == Some(Disturbance::ReferenceDrift);
        epoch += u32::from(at > 0 && is_drift(at - 1) && !is_drift(at));
        let Some(&benchmark) = by_id.get(plateau.benchmark.as_str()) else { continue };
        // One slowdown says nothing about the load that happened to be running.
        let is_cut = disturbance == Some(Disturbance::PowerCap)
            || disturbance == Some(Disturbance::Slowdown)
                && plateau.purpose == Purpose::Row
                && !slowed.insert(&benchmark.id);
        if plateau.purpose == Purpose::Pulse || !is_cut && disturbance.is_some_and(Disturbance::voids) {
            continue;
        }
        let window = plateau.steady_window();
        // Without the card's state, a throttled or hot plateau would pass for a clean one.
        let is_known = run.readings.has_state(window, usual_readings);
        let Some(power_w) =
            sensor::power_w(run, window).filter(|_| is_known && (is_cut || window.duration_s() >= SHORTEST_WINDOW_S))
        else {
            lost_to_gaps += usize::from(!is_cut);
            continue;
        };
        let conditions = run.readings.conditions(window);
        let middle = slow.partition_point(|(time_s, _)| *time_s < (window.start_s + window.end_s) / 2.0);
        let before = Window { start_s: plateau.start_s - CARRY_OVER_S, end_s: plateau.start_s };
        let step_w = sensor::power_w(run, before).map_or(0.0, |before_w| before_w - power_w);
        (if is_cut { &mut cut_short } else { &mut all }).push(Observation {
            plateau,
            progress: at as f64 / run.plateaus.len() as f64 - 0.5,
            epoch,
            carry_over_w: step_w * (-plateau.settle_s / CARRY_OVER_S).exp(),
            benchmark,
            trips_per_s: plateau.thread_trips_per_s(),
            blocks: plateau.blocks,
            power_w,
            clock_mhz: conditions.clock_mhz,
            temperature_c: conditions.temperature_c,
            slow_temperature_c: slow.get(middle).or(slow.last()).map(|(_, slow_c)| *slow_c),
            throttled: is_cut || !spoiling_reasons(conditions.throttle_reasons).is_empty(),
            clock_offset: 0.0,
        });
    }

    let working_clock_mhz = working_clock_mhz(&all);
    let mut best_rank: HashMap<&str, u8> = HashMap::new();
    for each in &mut all {
        let clocks = each.clock_mhz.zip(working_clock_mhz.filter(|&working| working > 0.0));
        each.clock_offset = clocks.map_or(0.0, |(clock, working)| clock / working - 1.0);
        let best = best_rank.entry(&each.benchmark.id).or_insert(u8::MAX);
        *best = each.rank().min(*best);
    }
    let (best, mut set_aside): (Vec<_>, _) =
        all.into_iter().partition(|each| each.rank() == best_rank[each.benchmark.id.as_str()]);
    set_aside.extend(cut_short);
    let (held_out, used): (Vec<_>, Vec<_>) = best.into_iter().partition(|each| each.benchmark.role.is_held_out());
    let (baselines, held_out) = held_out.into_iter().partition(|each| each.benchmark.role == Role::Baseline);
    let loaded = used.iter().filter(|each| each.benchmark.role != Role::Floor);
    let temperature_c = mean(loaded.filter_map(|each| each.temperature_c)).map(f64::round);
    Observations {
        used,
        held_out,
        baselines,
        set_aside,
        breaks: Vec::new(),
        lost_to_gaps,
        working_clock_mhz,
        temperature_c,
    }
}

/// The temperature that the run's table is stated at.
pub fn stated_temperature_c(run: &Run) -> Option<f64> {
    observe(run).temperature_c
}
