//! The stretches of steady load that a run consists of.

use crate::{Disturbance, WARP_SIZE, Window};
use serde::{Deserialize, Serialize};

/// One visit: the same launch, back to back, for long enough to read a steady power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    /// Why the sweep made it.
    pub purpose: Purpose,
    /// The id of the loop that ran. Empty when nothing was launched.
    pub benchmark: String,
    /// One block occupies one SM.
    pub blocks: u32,
    /// With `blocks`, this sets the rate.
    pub warps_per_block: u32,
    /// Of each thread through the loop.
    pub trips_per_launch: u32,
    /// How many ran back to back.
    pub launches: u32,
    /// The GPU was busy from no later than this...
    pub start_s: f64,
    /// ...until no earlier than this.
    pub end_s: f64,
    /// The head of the plateau that the ramp and the sensor's window spoil.
    pub settle_s: f64,
    /// Mean time from one launch's end to the next, after settling, by CUDA events.
    pub launch_s: f64,
    /// `None` where it was not meant to have either of the two.
    pub rate: Option<IssueRate>,
    /// `None` if the sweep saw nothing amiss.
    pub disturbance: Option<Disturbance>,
    /// How many times the run had been resumed.
    #[serde(default)]
    pub sitting: u32,
    /// The SMs' clock in its last launch, by their own counters. `None` if its loop does not note that.
    #[serde(default)]
    pub clock_mhz: Option<f64>,
}

/// Which of a row's two rates a plateau was meant to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IssueRate {
    /// As fast as the card runs it without throttling.
    High,
    /// Slower, which sets the cost of the instruction apart from that of running at all.
    Low,
}

/// Why a sweep made a plateau.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// One side of a step from the floor to the reference, which shows how the sensors respond.
    LoadStep,
    /// Resident warps that sleep.
    Floor,
    /// One loop on more or fewer SMs and warps, which shows what activity itself costs.
    Ladder,
    /// A heavy load that warms the card.
    Heat,
    /// The floor after that, which shows how leakage follows temperature.
    Cool,
    /// One that is held for long, which shows what the others are too short to see.
    LongHold,
    /// The loop that is revisited throughout, which shows drift.
    Reference,
    /// A visit to a row of the table.
    Row,
    /// A mixed kernel, which is kept out of the fit.
    Mix,
    /// Nothing is launched.
    Idle,
    /// One half period of a square wave: too short to be steady.
    Pulse,
    /// A dependent chain on one warp of each SM. Only its pace and the clock matter.
    Latency,
}

impl Plateau {
    /// One in which nothing was launched, or no launch ended.
    pub fn empty(purpose: Purpose, benchmark: &str, window: Window) -> Self {
        Self {
            purpose,
            benchmark: benchmark.into(),
            blocks: 0,
            warps_per_block: 0,
            trips_per_launch: 0,
            launches: 0,
            start_s: window.start_s,
            end_s: window.end_s,
            settle_s: 0.0,
            launch_s: 0.0,
            rate: None,
            disturbance: None,
            sitting: 0,
            clock_mhz: None,
        }
    }

    /// From the first plateau to the last, less the pauses before each resumption.
    pub fn device_time_s(plateaus: &[Self]) -> f64 {
        let mut total_s = 0.0;
        for sitting in plateaus.chunk_by(|a, b| a.sitting == b.sitting) {
            if let (Some(first), Some(last)) = (sitting.first(), sitting.last()) {
                total_s += last.end_s - first.start_s;
            }
        }
        total_s
    }

    /// What is left of it after settling.
    pub fn steady_window(&self) -> Window {
        Window { start_s: self.start_s + self.settle_s, end_s: self.end_s }
    }

    /// Loop trips per second, summed over all threads.
    pub fn thread_trips_per_s(&self) -> f64 {
        if self.launch_s <= 0.0 {
            return 0.0;
        }
        let threads = f64::from(self.blocks) * f64::from(self.warps_per_block) * f64::from(WARP_SIZE);
        threads * f64::from(self.trips_per_launch) / self.launch_s
    }
}

/// How one steady stretch of a run lies against the fitted model.
#[derive(Clone, Debug, PartialEq)]
pub struct VisitResidual {
    /// The id of the loop that ran.
    pub benchmark: String,
    /// Its middle, on the run's clock.
    pub time_s: f64,
    /// What the sensor read.
    pub power_w: f64,
    /// That, less what the model gives.
    pub residual_w: f64,
    /// It was left out of the fit, as others contradict it.
    pub is_left_out: bool,
}
