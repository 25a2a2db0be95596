//! Runs a loop on the interpreter, and judges the values that its opcode sees at any trip count.

use crate::{Trial, TrialError, generate::Kernel, reversible::is_reversible};
use picojoule_ptx::{Seen, Sighting};
use picojoule_types::Benchmark;

/// A reversible loop is alike on every trip, so two will do.
const SAMPLE_TRIPS: u32 = 2;
/// Any other must come to repeat itself: the trips that it gets, and its period. Addresses hop to and fro in two.
const SETTLING_TRIPS: [(u32, usize); 2] = [(3, 1), (32, 2)];
const SPREADING_TRIPS: u32 = 8;
/// The share of instances in which an operand must differ from the instance before.
const LEAST_CHANGING: f64 = 0.05;
const MOST_DENORMAL: f64 = 0.01;

type Side = fn(&Sighting) -> &[Seen];
const SOURCES: Side = |sighting| &sighting.sources;
const RESULTS: Side = |sighting| &sighting.results;

/// So many out of so many.
#[derive(Default)]
struct Share {
    some: u64,
    all: u64,
}

impl Share {
    fn add(&mut self, some: u32, all: u32) {
        self.some += u64::from(some);
        self.all += u64::from(all);
    }

    fn value(&self) -> Option<f64> {
        if self.all == 0 { None } else { Some(self.some as f64 / self.all as f64) }
    }
}

/// For each operand and active lane, gives `visit` the bits that differ from the instance before, and the width.
fn for_each_flip(sightings: &[Sighting], side: Side, mut visit: impl FnMut(u32, u32)) {
    for (before, now) in sightings.iter().zip(sightings.iter().skip(1)) {
        for (old, new) in side(before).iter().zip(side(now)) {
            let unused_bits = 64 - new.bits.clamp(1, 64);
            for lane in (0..32).filter(|lane| now.active >> lane & 1 == 1) {
                let flipped = (old.lanes[lane] ^ new.lanes[lane]) << unused_bits;
                visit(flipped.count_ones(), new.bits);
            }
        }
    }
}

fn share_of_bits_toggled(sightings: &[Sighting]) -> Option<f64> {
    let mut toggled = Share::default();
    for side in [SOURCES, RESULTS] {
        for_each_flip(sightings, side, |flipped, bits| toggled.add(flipped, bits));
    }
    toggled.value()
}

fn check_numbers_are_normal(sightings: &[Sighting]) -> Result<(), String> {
    let mut denormal = Share::default();
    for each in sightings {
        for seen in each.sources.iter().chain(&each.results) {
            if seen.non_finite != 0 {
                return Err("its values reach infinity or NaN".into());
            }
            denormal.add(seen.denormal.count_ones(), each.active.count_ones());
        }
    }
    if denormal.value().is_some_and(|share| share > MOST_DENORMAL) {
        return Err("its values become denormal".into());
    }
    Ok(())
}

fn check_side_changes(sightings: &[Sighting], side: Side, name: &str) -> Result<(), String> {
    let mut changing = Share::default();
    for_each_flip(sightings, side, |flipped, _| changing.add(flipped.min(1), 1));
    if changing.value().is_some_and(|share| share < LEAST_CHANGING) {
        let is_zero = sightings.iter().flat_map(side).all(|seen| seen.lanes == [0; 32]);
        let fate = if is_zero { "reach zero" } else { "stop toggling" };
        return Err(format!("its {name} {fate}"));
    }
    Ok(())
}

fn lanes_that_differ(a: &Seen, b: &Seen) -> u32 {
    (0..32).filter(|&lane| a.lanes[lane] != b.lanes[lane]).count() as u32
}

/// Registers that have each settled on a value of their own still differ from one another.
fn check_results_move(sightings: &[Sighting]) -> Result<(), String> {
    let mut moved = Share::default();
    for each in sightings {
        let Some(result) = each.results.first() else { continue };
        if let Some(lanes) = each.sources.iter().map(|source| lanes_that_differ(source, result)).min() {
            moved.add(lanes, each.active.count_ones());
        }
    }
    if moved.value().is_some_and(|share| share < LEAST_CHANGING) {
        return Err("its results settle: each equals the value that it replaces".into());
    }
    Ok(())
}

/// The share of the operands' bits that toggle, if it has any operands.
fn judge(kernel: &Kernel, sightings: &[Sighting]) -> Result<Option<f64>, String> {
    check_numbers_are_normal(sightings)?;
    check_side_changes(sightings, RESULTS, "results")?;
    check_side_changes(sightings, SOURCES, "inputs")?;
    let is_in_place = kernel.targets().all(|each| each.written().iter().any(|name| each.read().contains(name)));
    if is_in_place {
        check_results_move(sightings)?;
    }
    Ok(share_of_bits_toggled(sightings))
}

fn watch(benchmark: &Benchmark, live_bits: u32, trips: u32) -> Result<Vec<Sighting>, TrialError> {
    Ok(Trial::new(benchmark, live_bits, trips).emulate()?.sightings)
}

/// The share of bits that toggle, or why the loop cannot be trusted for a whole launch.
pub fn liveness(kernel: &Kernel) -> Result<Option<f64>, TrialError> {
    if is_reversible(kernel) {
        let sightings = watch(&kernel.benchmark, u32::MAX, SAMPLE_TRIPS)?;
        return judge(kernel, &sightings).map_err(TrialError::Failed);
    }
    for (trips, period) in SETTLING_TRIPS {
        let sightings = watch(&kernel.benchmark, u32::MAX, trips)?;
        let per_period = sightings.len() / trips as usize * period;
        let mut periods = sightings.rchunks(per_period.max(1));
        let last = periods.next().unwrap_or_default();
        let toggled_share = judge(kernel, last).map_err(TrialError::Failed)?;
        if periods.next().unwrap_or_default() == last {
            return Ok(toggled_share);
        }
    }
    let reason = "its values drift, and nothing keeps them alive for a whole launch: they neither repeat nor change by folds alone";
    Err(TrialError::Failed(reason.into()))
}

/// The share of bits that toggle once the benchmark's own kind of data has had some trips to spread.
pub fn toggled_share(benchmark: &Benchmark) -> Option<f64> {
    let sightings = watch(benchmark, benchmark.data().live_bits(), SPREADING_TRIPS).ok()?;
    let per_trip = sightings.len() / SPREADING_TRIPS as usize;
    share_of_bits_toggled(&sightings[sightings.len() - per_trip..])
}
