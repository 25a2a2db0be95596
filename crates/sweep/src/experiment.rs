//! Recordings that test the sensor, and the method's own assumptions, on a real card.

use crate::scripts::{Action, CHAINED_REFERENCE, HOT_KERNEL, RESTLESS_FLOOR, Script, ScriptWriter};
use crate::session::Target;
use crate::{Progress, Session, SweepError, long_holds, loops};
use picojoule_types::{Benchmark, Purpose};

/// What each action of a short experiment is measured for.
const SHORT_MEASURE_S: f64 = 0.4;

/// A fixed programme of loads, whose recording answers one question.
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
    /// Does NVML follow a load that is switched on and off at about its own update period?
    SquareWaves,
    /// Is power a straight line in the rate?
    RateLadder,
    /// Is it one in the number of SMs, and does each block get an SM of its own?
    SmLadder,
    /// Does the floor depend on the kernel that holds it?
    Floors,
    /// A minute of load, then the floor.
    HeatStep,
    /// The floor and a full load in turn, which shows the rails that feed the card.
    Wiring {
        /// The time between the slowest meter's readings.
        meter_interval_s: f64,
    },
    /// A staircase, steps from rest and square waves, held long enough for a meter that reads this seldom.
    Agreement {
        /// The time between the slowest meter's readings.
        meter_interval_s: f64,
    },
}

impl Experiment {
    /// What any experiment may need beside the floor and the reference.
    pub const KERNELS: [&str; 3] = [HOT_KERNEL, RESTLESS_FLOOR, CHAINED_REFERENCE];
    /// What [`Self::Holds`] holds for long.
    pub const LONG_ROWS: [&str; 10] = long_holds::LONG_ROWS;

    /// `short` trades the result's worth for time: it only shows that the experiment runs.
    pub fn run(self, session: &mut Session, short: bool) -> Result<(), SweepError> {
        let script = match self {
            Self::Loops => return loops::launch_each(session),
            Self::Holds => return long_holds::hold_each(session, short),
            Self::Nvml => {
                let rests = if short { 2 } else { 6 };
                return play(session, &Script { actions: vec![Action::Rest { settle_s: 0.0 }; rests], measure_s: 1.0 });
            }
            Self::Steps => ScriptWriter::new(session, short)?.steps(),
            Self::SquareWaves => ScriptWriter::new(session, short)?.square_waves(),
            Self::RateLadder => ScriptWriter::new(session, short)?.rate_ladder()?,
            Self::SmLadder => ScriptWriter::new(session, short)?.sm_ladder(),
            Self::Floors => ScriptWriter::new(session, short)?.floors()?,
            Self::HeatStep => ScriptWriter::new(session, short)?.heat_step(),
            Self::Wiring { meter_interval_s } => ScriptWriter::new(session, short)?.wiring(meter_interval_s),
            Self::Agreement { meter_interval_s } => ScriptWriter::new(session, short)?.agreement(meter_interval_s),
        };
        let measure_s = if short { SHORT_MEASURE_S } else { script.measure_s };
        play(session, &Script { measure_s, ..script })
    }
}

fn play(session: &mut Session, script: &Script) -> Result<(), SweepError> {
    let measure_s = script.measure_s;
    let planned_s = script.actions.iter().map(|action| action.settle_s() + measure_s).sum();
    let mut done_s = 0.0;
    for &action in &script.actions {
        session.journal.announce(Progress { done_s, planned_s, doing: "recording" })?;
        match action {
            Action::Hold { purpose, benchmark, shape, settle_s } => {
                session.visit(Target::new(purpose, benchmark, shape), settle_s, measure_s)?;
            }
            Action::Rest { settle_s } => session.rest(settle_s, measure_s)?,
            Action::Square { benchmark, period_s } => square_wave(session, benchmark, period_s, measure_s)?,
        }
        done_s += action.settle_s() + measure_s;
    }
    Ok(())
}

/// Saves only at the end, because waiting for the disk would bend the wave.
fn square_wave(session: &mut Session, benchmark: &Benchmark, period_s: f64, length_s: f64) -> Result<(), SweepError> {
    let shape = session.full_shape();
    session.trip_s(benchmark, shape)?;
    let start_s = session.now_s();
    let mut pulses = Vec::new();
    for cycle in 1..=(length_s / period_s).ceil() as u32 {
        pulses.push(session.run(Target::new(Purpose::Pulse, benchmark, shape), 0.0, period_s / 2.0)?);
        let clock = &session.bench.clock;
        clock.sleep_s(start_s + f64::from(cycle) * period_s - clock.now_s());
    }
    session.save(&pulses)
}
