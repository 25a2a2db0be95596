//! The floor over the launch's time, plus its work, at the clock that the power limit allows.

use crate::clocks::{ClockCurve, Grounds, Scale};
use crate::energy::Spent;
use crate::prices::{Cost, Prices};
use crate::time::Timing;
use crate::{DeviceProfile, PredictWarning};
use picojoule_types::prediction::{Prediction, Term};
use picojoule_types::{Estimate, MemoryLevel, Table};

/// Beyond what the rows are known to. Chosen so that the intervals hold nine in ten of the public kernels.
pub const WORK_DOUBT: f64 = 0.25;
/// DRAM is as good as awake from a few times this share of its peak rate on...
const WAKING_SHARE: f64 = 0.1;
/// ...and that is this share of what a full stream draws. Both are from an RTX 3090.
const AWAKE_SHARE: f64 = 0.08;

/// What a table says of energy.
pub struct Costs<'t> {
    pub prices: Prices<'t>,
    pub floor_w: Estimate,
    pub clocks: ClockCurve,
}

fn peak_bytes_per_s(profile: &DeviceProfile) -> f64 {
    profile.dram_bytes_per_cycle() * profile.cycles_per_s()
}

fn awake_share(busy_share: f64) -> f64 {
    -(-busy_share.min(1.0) / WAKING_SHARE).exp_m1()
}

/// The reads that would cost as much as being awake does beside this traffic, on a card whose table has not measured it.
pub fn awake_bytes_per_s(profile: &DeviceProfile, bytes_per_s: f64) -> f64 {
    let busy_share = bytes_per_s / peak_bytes_per_s(profile);
    AWAKE_SHARE * peak_bytes_per_s(profile) * (awake_share(busy_share) - busy_share).max(0.0)
}

impl Costs<'_> {
    /// What DRAM draws for being awake, beyond what its rows hold.
    pub fn awake_w(&self, profile: &DeviceProfile, bytes_per_s: f64) -> Cost {
        if let Some(full_w) = self.prices.table.board.dram_awake_w {
            return Cost::from(full_w).times(awake_share(bytes_per_s / peak_bytes_per_s(profile)));
        }
        let awake_w =
            self.prices.byte(MemoryLevel::Dram, false).value * 1e-12 * awake_bytes_per_s(profile, bytes_per_s);
        Cost { value: awake_w, doubt: awake_w / 2.0 }
    }

    /// What each SM adds for issuing at all. Unlike a row, it may lie below zero.
    pub fn activity_w(&self) -> Cost {
        let each_w = self.prices.table.board.activity_w_per_sm;
        each_w.map(|each| Cost { value: each.value, doubt: each.half_width() }).unwrap_or_default()
    }
}

/// A launch's costs at its table's clock.
pub struct Bill<'a> {
    costs: &'a Costs<'a>,
    profile: &'a DeviceProfile,
    timing: &'a Timing<'a>,
    instructions: Cost,
    caches: Cost,
    dram: Cost,
    /// It reaches L2 or DRAM, and the table has no cost for that level.
    has_unmeasured_traffic: bool,
}

/// A launch at one clock.
#[derive(Clone, Copy)]
struct Running {
    scale: Scale,
    time_s: f64,
    floor_w: Cost,
    activity_w: Cost,
    awake_w: Cost,
    work: Cost,
}

impl Running {
    fn resting_w(&self) -> Cost {
        self.floor_w.plus(self.activity_w).plus(self.awake_w)
    }

    fn energy_j(&self) -> f64 {
        self.resting_w().value * self.time_s + self.work.value
    }

    fn power_w(&self) -> f64 {
        self.energy_j() / self.time_s
    }
}

impl<'a> Bill<'a> {
    pub fn new(costs: &'a Costs<'a>, profile: &'a DeviceProfile, timing: &'a Timing<'a>, spent: &[Spent]) -> Self {
        let lacks = |level| costs.prices.table.levels.iter().all(|cost| cost.level != level);
        let [instructions, caches, dram] = [Cost::default(); 3];
        let mut bill = Self { costs, profile, timing, instructions, caches, dram, has_unmeasured_traffic: false };
        for (spent, totals) in spent.iter().zip(&timing.memory.totals) {
            let own = if totals.level.is_some() { &mut bill.caches } else { &mut bill.instructions };
            *own = own.plus(spent.own);
            bill.instructions = bill.instructions.plus(spent.helpers);
            bill.caches = bill.caches.plus(spent.spills).plus(spent.l2);
            bill.dram = bill.dram.plus(spent.dram);
            bill.has_unmeasured_traffic |= spent.l2.value > 0.0 && lacks(MemoryLevel::L2) && lacks(MemoryLevel::Dram);
            bill.has_unmeasured_traffic |= spent.dram.value > 0.0 && lacks(MemoryLevel::Dram);
        }
        bill
    }

    fn table(&self) -> &Table {
        self.costs.prices.table
    }

    /// Another card's clocks say nothing of this one's voltage.
    fn table_mhz(&self) -> f64 {
        self.table().clock_mhz.filter(|_| self.profile.describes(self.table())).unwrap_or(self.profile.clock_mhz)
    }

    fn at(&self, clock_mhz: f64, time_s: f64) -> Running {
        let scale = self.costs.clocks.scale(clock_mhz, self.table_mhz());
        let dram_bytes: f64 = self.timing.memory.totals.iter().map(|totals| totals.dram_bytes).sum();
        Running {
            scale,
            time_s,
            floor_w: Cost::from(self.costs.floor_w).times(scale.floor),
            activity_w: self.costs.activity_w().times(self.timing.busy_sms * scale.floor),
            awake_w: self.costs.awake_w(self.profile, dram_bytes / time_s),
            work: self.instructions.plus(self.caches).times(scale.cost).plus(self.dram),
        }
    }

    fn modelled_at(&self, clock_mhz: f64) -> Running {
        self.at(clock_mhz, self.timing.time_at_s(clock_mhz / self.profile.clock_mhz))
    }

    fn limit_w(&self) -> f64 {
        self.profile.power_limit_w
    }

    /// Of the clocks that the costs are known at, the one at which it takes least energy within the limit.
    pub fn best_clock_mhz(&self) -> f64 {
        let [lowest_mhz, top_mhz] = self.costs.clocks.known_mhz;
        let clocks_mhz =
            [top_mhz].into_iter().chain(self.costs.clocks.below_mhz(top_mhz).filter(|mhz| *mhz >= lowest_mhz));
        let allowed = clocks_mhz.map(|mhz| self.modelled_at(mhz)).filter(|it| it.power_w() <= self.limit_w());
        allowed.min_by(|a, b| a.energy_j().total_cmp(&b.energy_j())).map_or(lowest_mhz, |it| it.scale.clock_mhz)
    }

    /// The highest clock that keeps it within the limit, or else the lowest.
    fn throttled(&self) -> Option<Running> {
        let lower = self.costs.clocks.below_mhz(self.profile.clock_mhz);
        let mut tried = None;
        for running in lower.map(|mhz| self.modelled_at(mhz)) {
            tried = Some(running);
            if running.power_w() <= self.limit_w() {
                break;
            }
        }
        tried
    }

    /// Of the energy, without that of the time.
    fn doubt_j(&self, running: &Running) -> f64 {
        // Costs do not quite add up, by twice the error that the table's mixed kernels had.
        let mixing_share = self.table().additivity.as_ref().map_or(0.0, |it| 2.0 * it.error_percent / 100.0);
        let work_j = running.work.doubt.hypot(running.work.value * mixing_share.max(WORK_DOUBT));
        let unscaled = self.at(self.table_mhz(), running.time_s);
        let clock_j = (running.energy_j() - unscaled.energy_j()) * self.costs.clocks.doubt(running.scale.clock_mhz);
        work_j.hypot(running.resting_w().doubt * running.time_s).hypot(clock_j)
    }

    fn of_clock(&self, scale: Scale) -> Option<String> {
        let grounds = match self.costs.clocks.grounds {
            _ if (scale.clock_mhz - self.table_mhz()).abs() < 1.0 => return None,
            Grounds::Sweeps => "the sweeps at several clocks",
            Grounds::PublishedVoltages => "the card's published voltages",
            Grounds::UsualVoltages => "the voltages of a usual card; a sweep at several clocks measures this one's",
        };
        let Scale { clock_mhz, cost, floor } = scale;
        Some(format!(
            "At {clock_mhz:.0} MHz, costs on the chip are {cost:.2} and the floor {floor:.2} times the table's, by {grounds}."
        ))
    }

    /// Lowers the clock if the limit holds the card back, and stretches the time to match.
    fn within_limit(&self, prediction: &mut Prediction) -> Running {
        let free = self.at(self.profile.clock_mhz, prediction.time_s);
        prediction.power_capped = free.power_w() > self.limit_w();
        if !prediction.power_capped {
            return free;
        }
        prediction.bottleneck =
            format!("the power limit of {:.0} W, and below it {}", self.limit_w(), self.timing.bottleneck);
        // Another card's costs say nothing of when this one throttles.
        let may_be_slowed = !prediction.time_is_measured && self.profile.describes(self.table());
        let Some(throttled) = self.throttled().filter(|_| may_be_slowed) else { return free };
        let stretch = throttled.time_s / free.time_s;
        prediction.time_high_s *= stretch;
        // Nor does a cost that only stands in, so that leaves the time as it is, and widens its interval.
        if self.has_unmeasured_traffic {
            return free;
        }
        if throttled.power_w() > self.limit_w() {
            prediction.warnings.add(PredictWarning::LimitOutOfReach { least_w: throttled.power_w() });
        }
        prediction.time_s *= stretch;
        prediction.time_low_s *= stretch;
        prediction.clock_mhz = throttled.scale.clock_mhz;
        let clock_mhz = prediction.clock_mhz;
        prediction
            .assumptions
            .push(format!("The limit lowers the clock to {clock_mhz:.0} MHz, and the voltage with it."));
        throttled
    }

    /// Fills in the power and the energy. Returns the factors on the costs on the chip, and on those in DRAM.
    pub fn add_to(&self, prediction: &mut Prediction) -> [f64; 2] {
        let running = self.within_limit(prediction);
        let Running { scale, time_s, .. } = running;
        let left = (self.limit_w() / running.power_w()).min(1.0);
        if left < 1.0 {
            prediction.warnings.add(PredictWarning::ScaledToLimit { scale: left });
        }
        let energy_j = running.energy_j() * left;
        let doubt_j = |other_s: f64| self.doubt_j(&running).hypot(running.resting_w().value * (other_s - time_s));
        prediction.energy_j = Some(energy_j);
        prediction.energy_low_j = Some((energy_j - doubt_j(prediction.time_low_s)).max(0.0));
        let most_j = (self.limit_w() * prediction.time_high_s).max(energy_j);
        prediction.energy_high_j = Some((energy_j + doubt_j(prediction.time_high_s)).min(most_j));
        prediction.power_w = Some((energy_j / time_s).min(self.limit_w()));
        prediction.sensor_uncertainty_percent = self.table().sensor_uncertainty_percent;
        prediction.assumptions.extend(self.of_clock(scale));
        let terms = [
            ("floor", running.floor_w.value * time_s),
            ("active SMs", running.activity_w.value * time_s),
            ("instructions", self.instructions.value * scale.cost),
            ("memory", self.caches.value * scale.cost + self.dram.value),
            ("DRAM awake", running.awake_w.value * time_s),
        ];
        prediction.terms = terms.map(|(name, energy_j)| Term { name, energy_j: energy_j * left }).into();
        [scale.cost * left, left]
    }
}
