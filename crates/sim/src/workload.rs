//! How long a launch takes and what it spends.

use crate::demand::Demand;

/// Each scheduler serves every fourth warp and owns a quarter of each pipe.
const SCHEDULERS_PER_SM: u64 = 4;
const LAUNCH_OVERHEAD_S: f64 = 4e-6;

/// One whole launch, apart from the clock that it will run at.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Clocks during which the busiest SM issues.
    pub issue_clocks: f64,
    /// Time that does not depend on the clock: naps, and starting the launch.
    pub waiting_s: f64,
    /// The share of the GPU's SMs that hold a block.
    pub sm_share: f64,
    pub energy_j: f64,
    pub warps_per_block: u64,
}

impl Workload {
    /// Nothing runs, and no SM holds a block.
    pub const NONE: Self = Self { issue_clocks: 0.0, waiting_s: 1.0, sm_share: 0.0, energy_j: 0.0, warps_per_block: 0 };

    pub fn new(warp: &Demand, blocks: u64, warps_per_block: u64, sm_count: u64) -> Self {
        let waves = blocks.div_ceil(sm_count) as f64;
        Self {
            issue_clocks: waves * block_clocks(warp, warps_per_block),
            waiting_s: waves * warp.naps_ns * 1e-9 + LAUNCH_OVERHEAD_S,
            sm_share: blocks.min(sm_count) as f64 / sm_count as f64,
            energy_j: warp.energy_pj * 1e-12 * (blocks * warps_per_block) as f64,
            warps_per_block,
        }
    }

    pub fn duration_s(&self, clock_mhz: f64) -> f64 {
        self.issue_clocks / (clock_mhz * 1e6) + self.waiting_s
    }

    /// What its instructions draw at the working voltage.
    pub fn work_w(&self, clock_mhz: f64) -> f64 {
        self.energy_j / self.duration_s(clock_mhz)
    }

    /// The share of its time in which it issues.
    pub fn duty(&self, clock_mhz: f64) -> f64 {
        1.0 - self.waiting_s / self.duration_s(clock_mhz)
    }
}

/// One block takes as long as its narrowest place needs: a chain of dependences, a scheduler or a pipe.
fn block_clocks(warp: &Demand, warps_per_block: u64) -> f64 {
    let warps_per_scheduler = warps_per_block.div_ceil(SCHEDULERS_PER_SM);
    let mut clocks = warp.lone_clocks.max(warp.issue_slots * warps_per_scheduler as f64);
    for (pipe, pipe_clocks) in &warp.pipe_clocks {
        // Beyond the SM there is one path for all four schedulers, so a single warp can use all of it.
        let is_shared_path = matches!(pipe.as_str(), "l2" | "dram");
        let turns = if is_shared_path { warps_per_block } else { warps_per_scheduler * SCHEDULERS_PER_SM };
        clocks = clocks.max(pipe_clocks * turns as f64);
    }
    clocks
}
