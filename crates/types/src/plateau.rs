use crate::{Disturbance, WARP_SIZE, Window};
use serde::{Deserialize, Serialize};

/// One visit: the same launch, back to back, for long enough to read a steady power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    pub purpose: Purpose,
    /// Empty when nothing was launched.
    pub benchmark: String,
    /// One block occupies one SM.
    pub blocks: u32,
    pub warps_per_block: u32,
    pub trips_per_launch: u32,
    pub launches: u32,
    /// The GPU was busy from no later than this...
    pub start_s: f64,
    /// ...until no earlier than this.
    pub end_s: f64,
    /// The head of the plateau that the ramp and the sensor's window spoil.
    pub settle_s: f64,
    /// Mean time from one launch's end to the next, after settling, by CUDA events.
    pub launch_s: f64,
    #[serde(default)]
    pub rate: Option<IssueRate>,
    #[serde(default)]
    pub disturbance: Option<Disturbance>,
    /// How many times the run had been resumed.
    #[serde(default)]
    pub sitting: u32,
}

/// Which of a row's two rates a plateau was meant to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IssueRate {
    High,
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    LoadStep,
    Floor,
    Ladder,
    Heat,
    Cool,
    Reference,
    Row,
    /// A mixed kernel, which is kept out of the fit.
    Mix,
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
        }
    }

    /// From the first plateau to the last, less the pauses before each resumption.
    pub fn device_time_s(plateaus: &[Self]) -> f64 {
        let sittings = plateaus.chunk_by(|a, b| a.sitting == b.sitting);
        sittings.filter_map(|own| Some(own.last()?.end_s - own.first()?.start_s)).fold(0.0, |all, own| all + own)
    }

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
