//! The loads and rests that each experiment is made of.

use crate::rates::WARP_COUNTS;
use crate::{Kernels, Session, Shape, SweepError};
use picojoule_types::{Benchmark, Purpose};
use rand::{SeedableRng, seq::SliceRandom};

/// Around NVML's update period, where a short window aliases.
const SQUARE_PERIODS_S: [f64; 6] = [0.05, 0.075, 0.1, 0.133, 0.2, 0.4];
/// From near that period to slow enough for a card whose power ramps, and never a multiple of it.
const AGREEMENT_PERIODS_S: [f64; 5] = [0.075, 0.133, 0.23, 0.41, 0.67];
pub const HOT_KERNEL: &str = "fma.rn.f32";
pub const RESTLESS_FLOOR: &str = "floor-short-naps";
pub const CHAINED_REFERENCE: &str = "mad.lo.s32-chained";

#[derive(Clone, Copy)]
pub enum Action<'k> {
    Hold { purpose: Purpose, benchmark: &'k Benchmark, shape: Shape, settle_s: f64 },
    Rest { settle_s: f64 },
    Square { benchmark: &'k Benchmark, period_s: f64 },
}

impl Action<'_> {
    pub fn settle_s(self) -> f64 {
        match self {
            Self::Hold { settle_s, .. } | Self::Rest { settle_s } => settle_s,
            Self::Square { .. } => 0.0,
        }
    }
}

pub struct Script<'k> {
    pub actions: Vec<Action<'k>>,
    /// What each is measured for, once it has settled.
    pub measure_s: f64,
}

/// What the scripts need to know of the card and its kernels.
pub struct ScriptWriter<'k> {
    kernels: &'k Kernels,
    floor: &'k Benchmark,
    reference: &'k Benchmark,
    hot: &'k Benchmark,
    full: Shape,
    settle_s: f64,
    settle_after_load_s: f64,
    is_short: bool,
}

fn named<'k>(kernels: &'k Kernels, id: &str) -> Result<&'k Benchmark, SweepError> {
    kernels.require(id, |each| each.id == id)
}

impl<'k> ScriptWriter<'k> {
    pub fn new(session: &Session<'k>, is_short: bool) -> Result<Self, SweepError> {
        let kernels = session.kernels;
        let floor = kernels.floor()?;
        let reference = kernels.reference()?;
        Ok(Self {
            kernels,
            floor,
            reference,
            // One kernel that hangs must not cost every experiment.
            hot: named(kernels, HOT_KERNEL).unwrap_or(reference),
            full: session.full_shape(),
            settle_s: session.assumed_settle_s(),
            settle_after_load_s: if is_short { session.assumed_settle_s() } else { session.settle_after_load_s() },
            is_short,
        })
    }

    fn short_or<T>(&self, short: T, whole: T) -> T {
        if self.is_short { short } else { whole }
    }

    fn hold(&self, purpose: Purpose, benchmark: &'k Benchmark, shape: Shape) -> Action<'k> {
        Action::Hold { purpose, benchmark, shape, settle_s: self.settle_s }
    }

    /// A rung of a ladder, on so many eighths of the SMs.
    fn rung(&self, benchmark: &'k Benchmark, eighths: u32) -> Action<'k> {
        self.hold(Purpose::Ladder, benchmark, Shape { blocks: (self.full.blocks * eighths).div_ceil(8), warps: 4 })
    }

    /// In a new order each time, so that heat is not tied to the load.
    fn shuffled_rounds(&self, mut round: Vec<Action<'k>>, count: usize) -> Vec<Action<'k>> {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut all = Vec::new();
        for _ in 0..self.short_or(1, count) {
            round.shuffle(&mut random);
            all.extend(&round);
        }
        all
    }

    pub fn steps(&self) -> Script<'k> {
        let mut actions = vec![Action::Rest { settle_s: 0.0 }];
        for benchmark in [self.reference, self.hot] {
            actions.push(self.hold(Purpose::Row, benchmark, self.full));
            actions.push(Action::Rest { settle_s: self.settle_after_load_s });
        }
        Script { actions, measure_s: 2.0 }
    }

    pub fn square_waves(&self) -> Script<'k> {
        let mut actions = SQUARE_PERIODS_S.map(|period_s| Action::Square { benchmark: self.hot, period_s }).to_vec();
        // The two levels that the waves move between.
        actions.push(self.hold(Purpose::Row, self.hot, self.full));
        actions.push(Action::Rest { settle_s: self.settle_s });
        Script { actions, measure_s: 3.0 }
    }

    pub fn rate_ladder(&self) -> Result<Script<'k>, SweepError> {
        let most_warps = self.full.warps.min(self.short_or(4, 32));
        let mut round = Vec::new();
        for benchmark in [self.reference, self.hot].into_iter().take(self.short_or(1, 2)) {
            for warps in WARP_COUNTS.into_iter().filter(|&warps| warps <= most_warps) {
                round.push(self.hold(Purpose::Row, benchmark, Shape { warps, ..self.full }));
            }
        }
        // A low rate on all four schedulers, where the ladder's low rates leave some of them idle.
        let chain = named(self.kernels, CHAINED_REFERENCE)?;
        round.extend(vec![self.hold(Purpose::Reference, chain, Shape { warps: 4, ..self.full }); self.short_or(2, 3)]);
        Ok(Script { actions: self.shuffled_rounds(round, 3), measure_s: 0.6 })
    }

    pub fn sm_ladder(&self) -> Script<'k> {
        let rungs = [8, 1, 4, 6, 2, 7, 3, 5].into_iter().take(self.short_or(3, 8));
        let round = rungs.map(|eighths| self.rung(self.reference, eighths)).collect();
        Script { actions: self.shuffled_rounds(round, 2), measure_s: 0.8 }
    }

    pub fn floors(&self) -> Result<Script<'k>, SweepError> {
        let round = vec![
            self.hold(Purpose::Floor, self.floor, self.full),
            self.hold(Purpose::Floor, self.floor, Shape { warps: 1, ..self.full }),
            self.hold(Purpose::Floor, self.floor, Shape { blocks: 1, warps: 1 }),
            self.hold(Purpose::Floor, named(self.kernels, RESTLESS_FLOOR)?, self.full),
        ];
        let mut actions = vec![Action::Rest { settle_s: self.settle_after_load_s }];
        actions.extend(self.shuffled_rounds(round, 4));
        Ok(Script { actions, measure_s: 0.8 })
    }

    pub fn heat_step(&self) -> Script<'k> {
        // Three warps keep most cards under their power limit, where leakage would not show.
        let heat = self.hold(Purpose::Heat, self.hot, Shape { warps: 3, ..self.full });
        let mut actions = vec![heat; self.short_or(2, 20)];
        let settle_s = self.settle_after_load_s;
        actions.push(Action::Hold { purpose: Purpose::Cool, benchmark: self.floor, shape: self.full, settle_s });
        actions.extend(vec![self.hold(Purpose::Cool, self.floor, self.full); self.short_or(2, 13)]);
        Script { actions, measure_s: 3.0 - self.settle_s }
    }

    pub fn wiring(&self, meter_interval_s: f64) -> Script<'k> {
        // A slow meter's reading holds power from before the step for longer.
        let settle_s = self.settle_s + 2.0 * meter_interval_s;
        let hold = |purpose, benchmark| Action::Hold { purpose, benchmark, shape: self.full, settle_s };
        let round = [hold(Purpose::Floor, self.floor), hold(Purpose::Row, self.reference)];
        Script { actions: round.repeat(3), measure_s: f64::max(1.0, 4.0 * meter_interval_s) }
    }

    pub fn agreement(&self, meter_interval_s: f64) -> Script<'k> {
        let rest = Action::Rest { settle_s: self.settle_s };
        let mut actions = vec![Action::Rest { settle_s: 0.0 }];
        // Up and down again, so that heat is not tied to the load.
        for eighths in [1, 3, 5, 7, 8, 6, 4, 2].into_iter().step_by(self.short_or(3, 1)) {
            actions.push(self.rung(self.hot, eighths));
        }
        for benchmark in [self.hot, self.reference, self.hot].into_iter().take(self.short_or(1, 3)) {
            actions.push(rest);
            actions.push(self.hold(Purpose::Row, benchmark, self.full));
        }
        actions.push(rest);
        // On a card whose power ramps, only many edges tell a short window from a shorter one.
        for stretch in [1.0, 1.07, 1.16].into_iter().take(self.short_or(1, 3)) {
            for period_s in AGREEMENT_PERIODS_S {
                actions.push(Action::Square { benchmark: self.hot, period_s: stretch * period_s });
            }
        }
        Script { actions, measure_s: f64::max(2.0, 6.0 * meter_interval_s) }
    }
}
