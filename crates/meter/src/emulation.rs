//! What the emulators share: the device's side of a line, and a machine to be wired to.
//!
//! An emulator is written from the maker's documents, and uses nothing of its driver's. Otherwise a wrong constant
//! would pass every test.

use picojoule_types::MeasuringPoint;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

/// What the rest of the machine draws.
const HOST_W: f64 = 110.0;
const SUPPLY_EFFICIENCY: f64 = 0.9;
pub const MAINS_VOLTS: f64 = 230.0;
pub const POWER_FACTOR: f64 = 0.97;

/// A simulated meter, as the host's port sees it.
pub trait Emulator: Send {
    /// Takes bytes from the host, whose port is set to `host_baud`.
    fn receive(&mut self, bytes: &[u8], host_baud: u32);

    /// Advances to `now_s` with the board drawing `power_w`, and appends what the host would read.
    fn transmit(&mut self, now_s: f64, power_w: f64, host_baud: u32, out: &mut Vec<u8>);

    /// The bytes received that would have changed a real meter's stored settings, or reset it.
    fn harmful_commands(&self) -> &[u8] {
        &[]
    }

    /// Whether it is in the state that it powered up in.
    fn is_at_rest(&self) -> bool {
        true
    }
}

/// How an emulated meter is wired to the card, and how well it measures.
#[derive(Debug)]
pub struct Wiring {
    /// What a meter with a single input sees.
    pub point: MeasuringPoint,
    /// The share of the board's power that comes through the slot.
    pub slot_share: f64,
    /// What it reads for a true watt.
    pub gain: f64,
    /// The standard deviation of one reading.
    pub noise_w: f64,
    /// How much too fast its clock runs, as a share.
    pub clock_error: f64,
    /// Draws its noise and its lapses.
    pub random: ChaCha8Rng,
}

impl Wiring {
    /// One noisy reading of the two cables and the slot.
    pub(crate) fn read_rails_w(&mut self, power_w: f64) -> [f64; 3] {
        let noise: f64 = StandardNormal.sample(&mut self.random);
        let total_w = self.gain * power_w + noise * self.noise_w;
        let slot_w = total_w * self.slot_share;
        let cables_w = total_w - slot_w;
        // What a meter does not see is not wired to it.
        match self.point {
            MeasuringPoint::Cables => [0.45 * cables_w, 0.55 * cables_w, 0.0],
            MeasuringPoint::Slot => [0.0, 0.0, slot_w],
            MeasuringPoint::Board | MeasuringPoint::Wall => [0.45 * cables_w, 0.55 * cables_w, slot_w],
        }
    }

    /// One noisy reading for a meter with a single input.
    pub(crate) fn read_single_w(&mut self, power_w: f64) -> f64 {
        let [first_w, second_w, slot_w] = self.read_rails_w(power_w);
        match self.point {
            MeasuringPoint::Board => first_w + second_w + slot_w,
            MeasuringPoint::Cables => first_w + second_w,
            MeasuringPoint::Slot => slot_w,
            MeasuringPoint::Wall => (first_w + second_w + slot_w + HOST_W) / SUPPLY_EFFICIENCY,
        }
    }

    /// Whether something with this probability happens this time.
    pub(crate) fn happens(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    /// Up to one step of an ADC. Each channel has noise of its own, which dithers its steps.
    pub(crate) fn dither(&mut self) -> f64 {
        self.random.random()
    }
}

/// A display that shows the mean of the interval that has just ended.
pub struct Display {
    pub wiring: Wiring,
    /// `None` until the first interval has ended.
    pub shown_w: Option<f64>,
    interval_s: f64,
    next_s: Option<f64>,
    sum_w: f64,
    count: f64,
}

impl Display {
    pub fn new(wiring: Wiring, interval_s: f64) -> Self {
        Self { wiring, shown_w: None, interval_s, next_s: None, sum_w: 0.0, count: 0.0 }
    }

    /// Returns whether the display changed.
    pub fn advance(&mut self, now_s: f64, power_w: f64) -> bool {
        self.sum_w += self.wiring.read_single_w(power_w);
        self.count += 1.0;
        let next_s = self.next_s.get_or_insert(now_s + self.interval_s);
        if now_s < *next_s {
            return false;
        }
        *next_s += self.interval_s;
        self.shown_w = Some(self.sum_w / self.count);
        self.sum_w = 0.0;
        self.count = 0.0;
        true
    }
}

pub fn mains_amps(power_w: f64) -> f64 {
    power_w / POWER_FACTOR / MAINS_VOLTS
}

/// A 12 V rail sags under load.
pub fn volts_at(power_w: f64) -> f64 {
    12.15 - 0.001 * power_w
}
