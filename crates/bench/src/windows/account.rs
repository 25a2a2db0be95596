//! One watch's sources over one window, with allowance for how late and slow each is.

use super::blur::Blur;
use crate::measure::shortest_run_s;
use crate::watch::CABLES_AND_SLOT;
use crate::{BenchWarning, Sensing, SensorFault, Tally};
use picojoule_types::{MeasuringPoint, NvmlPower, Readings, Rig, Sensor, SourceTotal};

/// NVML's quickest reading is renewed this often, and on A100 and H100 sees a quarter of that time.
const NVML_UPDATE_S: f64 = 0.1;
/// Ten of those readings.
const SHORTEST_FOR_NVML_S: f64 = 1.0;
/// A meter's readings reach us over USB, so their times are no better than this.
const METER_JITTER_S: f64 = 0.01;
/// A figure that may be further off than this is withheld.
const MOST_BLUR: f64 = 0.1;

#[derive(Clone)]
struct Source {
    name: String,
    point: MeasuringPoint,
    shortest_s: f64,
    blur: Blur,
}

#[derive(Clone)]
struct Nvml {
    reading: NvmlPower,
    memory_s: f64,
    source: Source,
}

/// A window begins as a copy of an account whose own window never does, and so knows the readings before it.
#[derive(Clone)]
pub struct Account {
    pub tally: Tally,
    nvml: Option<Nvml>,
    meters: Vec<Source>,
}

impl Account {
    /// `sensing` is that of the tally's NVML reading.
    pub fn new(tally: Tally, rig: &Rig, sensing: Option<Sensing>) -> Self {
        let mut meters = Vec::new();
        for meter in &rig.meters {
            let name = meter.source().name;
            let blur = Blur::new(picojoule_meter::interval_s(meter) + METER_JITTER_S, 0.0);
            meters.push(Source { shortest_s: shortest_run_s(&name, rig), name, point: meter.point, blur });
        }
        Self { tally, nvml: sensing.and_then(|sensing| nvml(sensing, rig)), meters }
    }

    fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.meters.iter().chain(self.nvml.iter().map(|nvml| &nvml.source))
    }

    pub fn has_sources(&self) -> bool {
        self.sources().next().is_some()
    }

    fn shortest_at_s(&self, point: MeasuringPoint) -> Option<f64> {
        self.sources().filter(|source| source.point == point).map(|source| source.shortest_s).reduce(f64::max)
    }

    /// The shortest window that has the board's energy. `None` if no source or sum sees the whole board.
    pub fn shortest_for_board_s(&self) -> Option<f64> {
        let whole = self.sources().filter(|source| source.point == MeasuringPoint::Board);
        let parts = self.shortest_at_s(MeasuringPoint::Cables).zip(self.shortest_at_s(MeasuringPoint::Slot));
        let sum_s = parts.map(|(cables_s, slot_s)| cables_s.max(slot_s));
        whole.map(|source| source.shortest_s).chain(sum_s).reduce(f64::min)
    }

    /// The shortest window that any source has a figure for.
    pub fn shortest_s(&self) -> f64 {
        self.sources().map(|source| source.shortest_s).fold(f64::INFINITY, f64::min)
    }

    /// How long after a step NVML may still hold power from before it.
    pub fn memory_s(&self) -> f64 {
        self.nvml.as_ref().map_or(0.0, |nvml| nvml.memory_s)
    }

    /// The readings with NVML's moved back to the middle of the time that each stands for.
    pub fn without_lag(&self, readings: &Readings) -> Readings {
        let mut moved = readings.clone();
        for sample in &mut moved.nvml {
            sample.time_s -= self.memory_s() / 2.0;
        }
        moved
    }

    /// `moved` are the same readings [without lag](Self::without_lag).
    pub fn add(&mut self, readings: &Readings, moved: &Readings) {
        let window = self.tally.window;
        self.tally.add(moved);
        if let Some(nvml) = &mut self.nvml {
            for sample in &readings.nvml {
                if let Some(watts) = nvml.reading.of(sample) {
                    nvml.source.blur.add(sample.time_s, watts, window);
                }
            }
        }
        for (source, samples) in &readings.meters {
            let Some(meter) = self.meters.iter_mut().find(|meter| meter.name == source.name) else { continue };
            for sample in samples {
                meter.blur.add(sample.time_s, sample.power_w, window);
            }
        }
    }

    /// Whether every source has delivered a reading.
    pub fn is_delivering(&self) -> bool {
        self.tally.has_passed(f64::MIN)
    }

    /// Whether every source has reported the window's end. NVML must have moved since, or it may have frozen.
    pub fn is_complete(&self) -> bool {
        let window = self.tally.window;
        let has_moved = self.nvml.as_ref().is_none_or(|nvml| nvml.source.blur.changed_s > window.end_s);
        has_moved && self.tally.has_passed(window.end_s) && self.sources().all(|it| it.blur.has_passed(window))
    }

    /// How far the named source or sum may be off.
    pub fn half_width_j(&self, name: &str) -> f64 {
        let is_part = |source: &Source| matches!(source.point, MeasuringPoint::Cables | MeasuringPoint::Slot);
        let named = self.sources().filter(|source| source.name == name || name == CABLES_AND_SLOT && is_part(source));
        named.map(|source| source.blur.half_width_j()).sum()
    }

    /// The energy counter only vouches for a reading that stands still, and is not among them.
    pub fn totals(&self) -> Vec<SourceTotal> {
        let time_s = self.tally.window.duration_s();
        let mut totals = self.tally.totals();
        totals.retain(|total| total.name != Tally::COUNTER);
        for total in &mut totals {
            let Some(source) = self.sources().find(|source| source.name == total.name) else { continue };
            let blur = total.energy_j.map_or(0.0, |joules| source.blur.half_width_j() / joules);
            if time_s < source.shortest_s {
                total.spoil(BenchWarning::WindowTooShort { shortest_s: source.shortest_s }.into());
                total.gaps = 0;
            } else if total.reason.is_some() {
                continue;
            } else if !total.covers(time_s) {
                total.spoil(SensorFault::Gaps.into());
            } else if blur > MOST_BLUR && total.point != MeasuringPoint::Slot {
                total.spoil(BenchWarning::WindowBlurred { percent: 100.0 * blur }.into());
            }
        }
        totals
    }
}

fn nvml(sensing: Sensing, rig: &Rig) -> Option<Nvml> {
    let reading = sensing.sensor.nvml_reading()?;
    let memory_s = sensing.memory_s();
    let poll_s = f64::from(rig.nvml_poll_ms) / 1000.0;
    let source = Source {
        name: Sensor::from(reading).to_string(),
        point: MeasuringPoint::Board,
        shortest_s: SHORTEST_FOR_NVML_S.max((2.0 * memory_s).ceil()),
        blur: Blur::new(memory_s + poll_s, NVML_UPDATE_S.max(poll_s)),
    };
    Some(Nvml { reading, memory_s, source })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RigSpec;
    use crate::watch::UNBEGUN;
    use picojoule_types::{NvmlSample, Window};
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const TICK_S: f64 = 0.001;
    const LEAD_TICKS: usize = 3000;

    /// A sensor's update period and window, in ticks.
    #[derive(Clone, Copy, Debug)]
    struct Card(usize, usize);

    const H100: Card = Card(100, 25);
    const RTX_4090: Card = Card(100, 100);
    const RTX_3090: Card = Card(500, 1000);

    /// The figure and its half-width for `load_w`, between two other levels, with the sensor at a random phase.
    fn measure(card: Card, load_w: &[f64], random: &mut ChaCha8Rng) -> Option<(f64, f64)> {
        let Card(update, seen) = card;
        let [before_w, after_w] = [(); 2].map(|()| if random.random_bool(0.7) { 90.0 } else { 450.0 });
        let power_w = [&[before_w; LEAD_TICKS], load_w, &[after_w; LEAD_TICKS]].concat();
        let phase = random.random_range(0..update);
        let mut readings = Readings::default();
        for poll in (1600 + random.random_range(0..50)..power_w.len()).step_by(50) {
            let renewed = poll - (poll + phase) % update;
            let mean_w = power_w[renewed - seen..renewed].iter().sum::<f64>() / seen as f64;
            let instant_w = Some(mean_w + 1e-5 * renewed as f64);
            readings.nvml.push(NvmlSample { time_s: poll as f64 * TICK_S, instant_w, ..NvmlSample::default() });
        }
        let slow_update_s = Some(update as f64 * TICK_S).filter(|update_s| *update_s > 0.3);
        let sensing = Sensing { sensor: Sensor::NvmlInstant, slow_update_s };
        let tally = Tally::new(UNBEGUN, Some(NvmlPower::Instant), false, std::iter::empty());
        let mut account = Account::new(tally, &RigSpec::load(None, None).unwrap().rig, Some(sensing));
        let start_s = LEAD_TICKS as f64 * TICK_S;
        account.tally.window = Window { start_s, end_s: start_s + load_w.len() as f64 * TICK_S };
        account.add(&readings, &account.without_lag(&readings));
        assert!(account.is_complete());
        let total = account.totals().remove(0);
        assert!(total.reason.is_none_or(|reason| reason.code == "window-too-short"));
        Some((total.energy_j?, account.half_width_j(&total.name)))
    }

    /// Steady, or in bursts of 5 to 400 ms.
    fn load_w(ticks: usize, random: &mut ChaCha8Rng) -> Vec<f64> {
        let longest_burst = if random.random_bool(0.5) { random.random_range(10..400) } else { 1_000_000 };
        let mut load_w = Vec::new();
        while load_w.len() < ticks {
            let burst = random.random_range(longest_burst / 2..longest_burst).min(ticks - load_w.len());
            load_w.extend(vec![random.random_range(150.0..500.0); burst]);
        }
        load_w
    }

    #[test]
    fn a_window_has_a_figure_near_the_truth_or_none() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for card in [H100, RTX_4090, RTX_3090] {
            let mut errors = Vec::new();
            let mut covered = 0;
            for _ in 0..1000 {
                let ticks = (300.0 * 100f64.powf(random.random())) as usize;
                let load_w = load_w(ticks, &mut random);
                let true_j = load_w.iter().sum::<f64>() * TICK_S;
                let Some((energy_j, half_width_j)) = measure(card, &load_w, &mut random) else {
                    assert!(ticks < 20_000, "{card:?} has no figure for {ticks} ms");
                    continue;
                };
                errors.push((energy_j / true_j - 1.0).abs());
                covered += usize::from((energy_j - true_j).abs() <= half_width_j);
            }
            let median = picojoule_stats::median(errors.iter().copied()).unwrap();
            let worst = errors.iter().copied().fold(0.0, f64::max);
            println!("{card:?}: {covered} of {} covered, median {median:.4}, worst {worst:.4}", errors.len());
            assert!(100 * covered >= 95 * errors.len());
            assert!(median < 0.015);
            assert!(worst < 0.12);
        }
    }
}
