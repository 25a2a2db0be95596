//! Reduces each plateau to one observation, and chooses those that the fit may use.

use crate::sensor;
use picojoule_stats::{mean, median};
use picojoule_types::{
    Benchmark, Disturbance, NvmlSample, Plateau, Purpose, Role, Run, WARP_SIZE, Window, spoiling_reasons,
};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Debug)]
pub struct Observation<'a> {
    pub benchmark: &'a Benchmark,
    pub plateau: &'a Plateau,
    /// Loop trips per second, summed over all threads, also those that sit out.
    pub trips_per_s: f64,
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
    pub is_throttled: bool,
    /// The clock's relative distance from the working clock.
    pub clock_offset: f64,
    /// It is throttled, or that distance is beyond the tolerance.
    pub is_off_clock: bool,
}

impl Observation<'_> {
    /// An SM's cycles for each trip of a warp.
    pub fn trip_cycles(&self) -> Option<f64> {
        let cycles = self.clock_mhz? * 1e6 * f64::from(self.plateau.blocks * WARP_SIZE) / self.trips_per_s;
        if cycles.is_finite() { Some(cycles) } else { None }
    }

    /// Lower is better.
    fn rank(&self) -> u8 {
        u8::from(self.is_off_clock) + u8::from(self.is_throttled)
    }
}

#[derive(Default)]
pub struct Observations<'a> {
    pub used: Vec<Observation<'a>>,
    /// The mixed kernels, which test the fit.
    pub mixes: Vec<Observation<'a>>,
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

/// The temperature that the run's table is stated at: the mean over its loads, in whole degrees.
pub fn stated_temperature_c(run: &Run) -> Option<f64> {
    observe(run).temperature_c
}

/// The reported temperature through a first-order lag, as `(time_s, °C)` at each NVML sample that has one.
/// It stands for the heat sink, the board and the memory, not the die.
pub fn slow_temperatures(run: &Run) -> Vec<(f64, f64)> {
    let lag_s = run.info.method.fit.slow_heat_s;
    let mut lagged: Vec<(f64, f64)> = Vec::new();
    for sample in &run.readings.nvml {
        let Some(now_c) = sample.temperature_c.map(f64::from) else { continue };
        let (then_s, then_c) = lagged.last().copied().unwrap_or((sample.time_s, now_c));
        let remembered = ((then_s - sample.time_s) / lag_s).exp();
        lagged.push((sample.time_s, now_c + (then_c - now_c) * remembered));
    }
    lagged
}

pub fn observe(run: &Run) -> Observations<'_> {
    let Visits { mut whole, cut_short, lost_to_gaps } = read_visits(run);
    let working_clock_mhz = working_clock_mhz(&whole);
    let mut best_ranks: HashMap<&str, u8> = HashMap::new();
    for each in &mut whole {
        each.clock_offset = match (each.clock_mhz, working_clock_mhz) {
            (Some(own_mhz), Some(working_mhz)) if working_mhz > 0.0 => own_mhz / working_mhz - 1.0,
            _ => 0.0,
        };
        each.is_off_clock |= each.clock_offset.abs() > run.info.method.fit.clock_tolerance();
        let best = best_ranks.entry(&each.benchmark.id).or_insert(u8::MAX);
        *best = each.rank().min(*best);
    }

    let mut observations = Observations { lost_to_gaps, working_clock_mhz, ..Observations::default() };
    for each in whole {
        let group = match each.benchmark.role {
            _ if each.rank() > best_ranks[each.benchmark.id.as_str()] => &mut observations.set_aside,
            Role::Mix => &mut observations.mixes,
            Role::Baseline => &mut observations.baselines,
            _ => &mut observations.used,
        };
        group.push(each);
    }
    observations.set_aside.extend(cut_short);
    let loaded = observations.used.iter().filter(|each| each.benchmark.role != Role::Floor);
    observations.temperature_c = mean(loaded.filter_map(|each| each.temperature_c)).map(f64::round);
    observations
}

/// The median over loaded, unthrottled benchmarks: each has one vote, however often it was visited.
fn working_clock_mhz(all: &[Observation]) -> Option<f64> {
    let mut clocks: HashMap<&str, Vec<f64>> = HashMap::new();
    for each in all.iter().filter(|each| each.benchmark.role != Role::Floor && !each.is_throttled) {
        clocks.entry(&each.benchmark.id).or_default().extend(each.clock_mhz);
    }
    median(clocks.into_values().filter_map(median)).map(f64::round)
}

/// The plateaus that have a power, before their clocks are compared.
#[derive(Default)]
struct Visits<'a> {
    whole: Vec<Observation<'a>>,
    /// Ended by throttling. They give a pace, but no cost.
    cut_short: Vec<Observation<'a>>,
    lost_to_gaps: usize,
}

fn read_visits(run: &Run) -> Visits<'_> {
    let has_power = |each: &&Benchmark| each.is_measured() && !matches!(each.role, Role::Check | Role::Latency);
    let by_id: HashMap<&str, &Benchmark> =
        run.benchmarks.iter().filter(has_power).map(|each| (each.id.as_str(), each)).collect();
    let reader = Reader::new(run);
    let mut visits = Visits::default();
    let mut slowed = HashSet::new();
    for (at, disturbance) in Disturbance::of_each(&run.plateaus).into_iter().enumerate() {
        let plateau = &run.plateaus[at];
        let Some(&benchmark) = by_id.get(plateau.benchmark.as_str()) else { continue };
        let is_cut = match disturbance {
            Some(Disturbance::PowerCap) => true,
            // One slowdown says nothing about the load that happened to be running.
            Some(Disturbance::Slowdown) if plateau.purpose == Purpose::Row => !slowed.insert(&benchmark.id),
            _ => false,
        };
        let is_void = !is_cut && disturbance.is_some_and(Disturbance::voids);
        if is_void || plateau.purpose == Purpose::Pulse {
            continue;
        }
        match reader.read(at, benchmark, is_cut) {
            Some(observation) if is_cut => visits.cut_short.push(observation),
            Some(observation) => visits.whole.push(observation),
            None if is_cut => {}
            None => visits.lost_to_gaps += 1,
        }
    }
    visits
}

/// For each plateau, how many drifts of the reference had ended before it.
fn epochs(plateaus: &[Plateau]) -> Vec<u32> {
    let mut epochs = Vec::new();
    let mut epoch = 0;
    let mut was_drifting = false;
    for plateau in plateaus {
        let is_drifting = plateau.disturbance == Some(Disturbance::ReferenceDrift);
        if was_drifting && !is_drifting {
            epoch += 1;
        }
        was_drifting = is_drifting;
        epochs.push(epoch);
    }
    epochs
}

/// What is worked out once for all of a run's plateaus.
struct Reader<'a> {
    run: &'a Run,
    slow_temperatures: Vec<(f64, f64)>,
    epochs: Vec<u32>,
    /// The most that NVML gave of clock, temperature and throttle reasons at once.
    usual_state: u8,
}

impl<'a> Reader<'a> {
    fn new(run: &'a Run) -> Self {
        Self {
            run,
            slow_temperatures: slow_temperatures(run),
            epochs: epochs(&run.plateaus),
            usual_state: run.readings.nvml.iter().map(NvmlSample::state_readings).max().unwrap_or(0),
        }
    }

    /// `None` if the plateau is too short, or has gaps.
    fn read(&self, at: usize, benchmark: &'a Benchmark, is_cut: bool) -> Option<Observation<'a>> {
        let run = self.run;
        let plateau = &run.plateaus[at];
        let window = plateau.steady_window();
        let is_long_enough = is_cut || window.duration_s() >= run.info.method.fit.shortest_window_s;
        // Without the card's state, a throttled or hot plateau would pass for a clean one.
        if !is_long_enough || !run.readings.has_state(window, self.usual_state) {
            return None;
        }
        let power_w = sensor::power_w(run, window)?;
        let conditions = run.readings.conditions(window);
        let is_throttled = is_cut || !spoiling_reasons(conditions.throttle_reasons).is_empty();
        Some(Observation {
            benchmark,
            plateau,
            trips_per_s: plateau.thread_trips_per_s(),
            power_w,
            clock_mhz: conditions.clock_mhz,
            temperature_c: conditions.temperature_c,
            slow_temperature_c: self.slow_temperature_c((window.start_s + window.end_s) / 2.0),
            carry_over_w: self.carry_over_w(plateau, power_w),
            progress: at as f64 / run.plateaus.len() as f64 - 0.5,
            epoch: self.epochs[at],
            is_throttled,
            clock_offset: 0.0,
            is_off_clock: is_throttled,
        })
    }

    fn slow_temperature_c(&self, at_s: f64) -> Option<f64> {
        let all = &self.slow_temperatures;
        let next = all.partition_point(|(time_s, _)| *time_s < at_s);
        all.get(next).or(all.last()).map(|(_, slow_c)| *slow_c)
    }

    fn carry_over_w(&self, plateau: &Plateau, power_w: f64) -> f64 {
        let carry_over_s = self.run.info.method.fit.carry_over_s;
        let before = Window { start_s: plateau.start_s - carry_over_s, end_s: plateau.start_s };
        let step_w = sensor::power_w(self.run, before).map_or(0.0, |before_w| before_w - power_w);
        step_w * (-plateau.settle_s / carry_over_s).exp()
    }
}
