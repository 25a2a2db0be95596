//! Recordings that test the sensor, and the method's own assumptions, on a real card.

use crate::rates::WARP_COUNTS;
use crate::session::{Target, settle_s};
use crate::{Progress, Session, Shape, SweepError, long_holds, loops};
use picojoule_types::{Benchmark, Purpose};
use rand::{SeedableRng, seq::SliceRandom};

/// Around NVML's update period, where a short window aliases.
const SQUARE_PERIODS_S: [f64; 6] = [0.05, 0.075, 0.1, 0.133, 0.2, 0.4];
/// From near that period to slow enough for a card whose power ramps, and never a multiple of it.
const AGREEMENT_PERIODS_S: [f64; 5] = [0.075, 0.133, 0.23, 0.41, 0.67];
const HOT_KERNEL: &str = "fma.rn.f32";
const RESTLESS_FLOOR: &str = "floor-short-naps";
const CHAINED_REFERENCE: &str = "mad.lo.s32-chained";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Experiment {
    /// NVML alone, with nothing launched.
    Nvml,
    /// A first launch of every loop.
    Loops,
    /// Does a short plateau read what a long one does?
    Holds,
    /// Idle, full load, idle.
    Steps,
    SquareWaves,
    /// Is power a straight line in the rate?
    RateLadder,
    /// Is it one in the number of SMs, and does each block get an SM of its own?
    SmLadder,
    /// Does the floor depend on the kernel that holds it?
    Floors,
    /// A minute of load, then the floor.
    HeatStep,
    /// A staircase, steps from rest and square waves, held long enough for a meter that reads this seldom.
    Agreement {
        meter_interval_s: f64,
    },
}

#[derive(Clone, Copy)]
enum Action<'a> {
    Hold { purpose: Purpose, benchmark: &'a Benchmark, shape: Shape, settle_s: f64 },
    Rest { settle_s: f64 },
    Square { benchmark: &'a Benchmark, period_s: f64 },
}

impl Experiment {
    /// What any experiment may need beside the floor and the reference.
    pub const KERNELS: [&str; 3] = [HOT_KERNEL, RESTLESS_FLOOR, CHAINED_REFERENCE];
    /// What [`Self::Holds`] holds for long.
    pub const LONG_ROWS: [&str; 10] = long_holds::LONG_ROWS;

    /// `short` trades the result's worth for time: it only shows that the experiment runs.
    pub fn run(self, session: &mut Session, short: bool) -> Result<(), SweepError> {
        let (actions, measure_s) = match self {
            Self::Loops => return loops::launch_each(session),
            Self::Holds => return long_holds::hold_each(session, short),
            Self::Nvml => (vec![Action::Rest { settle_s: 0.0 }; if short { 2 } else { 6 }], 1.0),
            _ => self.actions(session, short)?,
        };
        let length_s = |action: &Action| match action {
            Action::Hold { settle_s, .. } | Action::Rest { settle_s } => settle_s + measure_s,
            Action::Square { .. } => measure_s,
        };
        let (mut done_s, planned_s) = (0.0, actions.iter().map(length_s).sum());
        for action in &actions {
            session.journal.announce(Progress { done_s, planned_s, doing: "recording" })?;
            match *action {
                Action::Hold { purpose, benchmark, shape, settle_s } => {
                    session.visit(Target::new(purpose, benchmark, shape), settle_s, measure_s).map(drop)
                }
                Action::Rest { settle_s } => session.rest(settle_s, measure_s),
                Action::Square { benchmark, period_s } => square_wave(session, benchmark, period_s, measure_s),
            }?;
            done_s += length_s(action);
        }
        Ok(())
    }

    /// The actions, and the seconds that each is measured for.
    fn actions<'k>(self, session: &Session<'k>, short: bool) -> Result<(Vec<Action<'k>>, f64), SweepError> {
        let (kernels, full, sensor) = (session.kernels, session.full_shape(), session.bench.sensor);
        let named = |id: &'static str| kernels.require(id, move |each| each.id == id);
        let (floor, reference) = (kernels.floor()?, kernels.reference()?);
        // One kernel that hangs must not cost every experiment.
        let hot = named(HOT_KERNEL).unwrap_or(reference);
        let (settle, linger) = (settle_s(sensor, false), settle_s(sensor, !short));
        let hold = |purpose, benchmark, shape| Action::Hold { purpose, benchmark, shape, settle_s: settle };
        let times = |count: usize| 0..if short { count.min(2) } else { count };
        let mut actions = Vec::new();
        // In a new order each time, so that heat is not tied to the load.
        let rounds = |mut round: Vec<Action<'k>>, count: usize| {
            let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
            let mut all = Vec::new();
            for _ in 0..if short { 1 } else { count } {
                round.shuffle(&mut random);
                all.extend(&round);
            }
            all
        };
        let measure_s = match self {
            Self::Nvml | Self::Loops | Self::Holds => 0.0,
            Self::Steps => {
                actions.push(Action::Rest { settle_s: 0.0 });
                for benchmark in [reference, hot] {
                    actions.extend([hold(Purpose::Row, benchmark, full), Action::Rest { settle_s: linger }]);
                }
                2.0
            }
            Self::SquareWaves => {
                actions.extend(SQUARE_PERIODS_S.map(|period_s| Action::Square { benchmark: hot, period_s }));
                // The two levels that the waves move between.
                actions.extend([hold(Purpose::Row, hot, full), Action::Rest { settle_s: settle }]);
                3.0
            }
            Self::RateLadder => {
                let counts =
                    WARP_COUNTS.into_iter().filter(|&warps| warps <= full.warps.min(if short { 4 } else { 32 }));
                for benchmark in [reference, hot].into_iter().take(if short { 1 } else { 2 }) {
                    actions.extend(counts.clone().map(|warps| hold(Purpose::Row, benchmark, Shape { warps, ..full })));
                }
                // A low rate on all four schedulers, where the ladder's low rates leave some of them idle.
                let chain = hold(Purpose::Reference, named(CHAINED_REFERENCE)?, Shape { warps: 4, ..full });
                actions.extend(times(3).map(|_| chain));
                actions = rounds(actions, 3);
                0.6
            }
            Self::SmLadder => {
                let eighths = [8, 1, 4, 6, 2, 7, 3, 5].into_iter().take(if short { 3 } else { 8 });
                let shapes = eighths.map(|eighths| Shape { blocks: (full.blocks * eighths).div_ceil(8), warps: 4 });
                actions = rounds(shapes.map(|shape| hold(Purpose::Ladder, reference, shape)).collect(), 2);
                0.8
            }
            Self::Floors => {
                let restless = named(RESTLESS_FLOOR)?;
                let one_warp = Shape { warps: 1, ..full };
                actions.push(Action::Rest { settle_s: linger });
                let floors =
                    [(floor, full), (floor, one_warp), (floor, Shape { blocks: 1, ..one_warp }), (restless, full)];
                actions
                    .extend(rounds(floors.map(|(benchmark, shape)| hold(Purpose::Floor, benchmark, shape)).into(), 4));
                0.8
            }
            Self::HeatStep => {
                // Three warps keep most cards under their power limit, where leakage would not show.
                actions.extend(times(20).map(|_| hold(Purpose::Heat, hot, Shape { warps: 3, ..full })));
                actions.push(Action::Hold { purpose: Purpose::Cool, benchmark: floor, shape: full, settle_s: linger });
                actions.extend(times(13).map(|_| hold(Purpose::Cool, floor, full)));
                3.0 - settle
            }
            Self::Agreement { meter_interval_s } => {
                // Up and down again, so that heat is not tied to the load.
                let stairs = [1, 3, 5, 7, 8, 6, 4, 2].into_iter().step_by(if short { 3 } else { 1 });
                let shapes = stairs.map(|eighths| Shape { blocks: (full.blocks * eighths).div_ceil(8), warps: 4 });
                actions.push(Action::Rest { settle_s: 0.0 });
                actions.extend(shapes.map(|shape| hold(Purpose::Ladder, hot, shape)));
                for benchmark in [hot, reference, hot].into_iter().take(if short { 1 } else { 3 }) {
                    actions.extend([Action::Rest { settle_s: settle }, hold(Purpose::Row, benchmark, full)]);
                }
                actions.push(Action::Rest { settle_s: settle });
                // On a card whose power ramps, only many edges tell a short window from a shorter one.
                for stretch in [1.0, 1.07, 1.16].into_iter().take(if short { 1 } else { 3 }) {
                    actions.extend(
                        AGREEMENT_PERIODS_S
                            .map(|period_s| Action::Square { benchmark: hot, period_s: stretch * period_s }),
                    );
                }
                f64::max(2.0, 6.0 * meter_interval_s)
            }
        };
        Ok((actions, if short { 0.4 } else { measure_s }))
    }
}

/// Saves only at the end, because waiting for the disk would bend the wave.
fn square_wave(session: &mut Session, benchmark: &Benchmark, period_s: f64, length_s: f64) -> Result<(), SweepError> {
    let shape = session.full_shape();
    session.trip_s(benchmark, shape)?;
    let (start_s, mut pulses) = (session.bench.clock.now_s(), Vec::new());
    for cycle in 1..=(length_s / period_s).ceil() as u32 {
        pulses.push(session.run(Target::new(Purpose::Pulse, benchmark, shape), 0.0, period_s / 2.0)?);
        let clock = &session.bench.clock;
        clock.sleep_s(start_s + f64::from(cycle) * period_s - clock.now_s());
    }
    session.save(&pulses)
}
