//! The card's own power sensor: late, part-time and off in gain.

use crate::board::Draw;
use crate::mishap::{MishapKind, current};
use crate::parameters::Nvml;
use crate::random::normal;
use crate::{Parameters, TICK_S};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::VecDeque;

const AVERAGE_WINDOW_S: f64 = 1.0;
const BUFFERED_SAMPLES: usize = 120;
/// The load that reads lowest.
const DEEPEST_DIP_W: f64 = 16.0;

/// How much too low a load reads: a bell in the logarithm of its watts.
fn dip_w(nvml: &Nvml, work_w: f64) -> f64 {
    if nvml.light_load_dip_w == 0.0 || work_w <= 0.0 {
        return 0.0;
    }
    nvml.light_load_dip_w * (-0.5 * (work_w / DEEPEST_DIP_W).ln().powi(2)).exp()
}

pub struct PowerSensor {
    random: ChaCha8Rng,
    /// True power, one entry a tick, newest first.
    history_w: VecDeque<f64>,
    next_update_s: f64,
    /// The counter between updates, which nobody can read.
    running_energy_j: f64,
    pub instant_w: f64,
    pub average_w: f64,
    pub energy_j: f64,
    /// Microseconds and watts, the oldest first.
    pub buffer: VecDeque<(u64, f64)>,
}

impl PowerSensor {
    pub fn new(nvml: &Nvml, mut random: ChaCha8Rng, power_w: f64) -> Self {
        let reading_w = nvml.gain * power_w + nvml.offset_w;
        // The driver was loaded some time ago, and its updates have a phase of their own.
        let energy_j = random.random_range(1e5..1e7);
        Self {
            next_update_s: random.random_range(0.0..nvml.update_s),
            random,
            history_w: vec![power_w; (nvml.window_s.max(AVERAGE_WINDOW_S) / TICK_S) as usize].into(),
            running_energy_j: energy_j,
            instant_w: reading_w,
            average_w: reading_w,
            energy_j,
            buffer: VecDeque::new(),
        }
    }

    pub fn tick(&mut self, parameters: &Parameters, now_s: f64, power_w: f64, draw: Draw) {
        let Parameters { nvml, mishaps, .. } = parameters;
        let counter_gain = current(mishaps, MishapKind::CounterDrift, now_s).map_or(1.0, |drift| drift.size);
        self.history_w.pop_back();
        self.history_w.push_front(power_w - dip_w(nvml, draw.work_w));
        let missed_w = nvml.counter_misses_w + nvml.counter_misses_share * (draw.work_w - draw.dram_w);
        self.running_energy_j += counter_gain * (nvml.gain * power_w + nvml.offset_w - missed_w).max(0.0) * TICK_S;
        if now_s < self.next_update_s {
            return;
        }
        self.next_update_s += nvml.update_s;
        if current(mishaps, MishapKind::StuckSensor, now_s).is_some() {
            return;
        }
        self.instant_w = self.read_w(nvml, nvml.window_s);
        self.average_w = self.read_w(nvml, AVERAGE_WINDOW_S);
        self.energy_j = self.running_energy_j;
        self.buffer.push_back(((now_s * 1e6) as u64, self.instant_w));
        if self.buffer.len() > BUFFERED_SAMPLES {
            self.buffer.pop_front();
        }
    }

    /// The mean of the last `window_s`, with the sensor's errors.
    fn read_w(&mut self, nvml: &Nvml, window_s: f64) -> f64 {
        let ticks = ((window_s / TICK_S) as usize).max(1);
        let mean_w = self.history_w.iter().take(ticks).sum::<f64>() / ticks as f64;
        nvml.gain * mean_w + nvml.offset_w + normal(&mut self.random, nvml.noise_w)
    }
}
