//! How long a launch takes and what it spends.

use crate::costs::HiddenCosts;
use crate::demand::Demand;
use crate::parameters::{Costs, Level};
use crate::{Parameters, SimulatedLaunch};
use picojoule_types::WARP_SIZE;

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
    pub warps_per_block: u64,
    /// The share of the reported clock that its SMs run at.
    pub clock_share: f64,
    /// At the instructions' own costs.
    pub energy_j: f64,
    /// The part of that which DRAM takes.
    pub dram_j: f64,
    pub dram_bytes: f64,
    /// On top of it, for having many warps on an SM.
    pub occupancy_j: f64,
    /// Off it, for loads that are merged with other warps'.
    pub merged_j: f64,
    /// With all SMs issuing.
    pub intercept_w: f64,
    /// Of its time, at the end, in which its work is over.
    pub tail_share: f64,
    /// The share by which its work on the chip grows dearer.
    pub leakage_per_c: f64,
}

impl Workload {
    /// Nothing runs, and no SM holds a block.
    pub const NONE: Self = Self {
        issue_clocks: 0.0,
        waiting_s: 1.0,
        sm_share: 0.0,
        warps_per_block: 0,
        clock_share: 1.0,
        energy_j: 0.0,
        dram_j: 0.0,
        dram_bytes: 0.0,
        occupancy_j: 0.0,
        merged_j: 0.0,
        intercept_w: 0.0,
        tail_share: 0.0,
        leakage_per_c: 0.0,
    };

    /// The whole launch, if each of its warps is like this one.
    pub fn new(warp: &Demand, launch: &SimulatedLaunch, hidden: &HiddenCosts) -> Self {
        let Parameters { gpu, power, heat, costs, .. } = hidden.parameters;
        let warps_per_block = launch.threads_per_block().div_ceil(WARP_SIZE.into());
        let warps = (launch.blocks() * warps_per_block) as f64;
        let waves = launch.blocks().div_ceil(gpu.usable_sms()) as f64;
        let sm_share = launch.blocks().min(gpu.usable_sms()) as f64 / gpu.usable_sms() as f64;
        let tensor_mhz = gpu.tensor_clock_mhz.filter(|_| warp.pipe_clocks.contains_key("tensor"));
        let in_sm_pj = warp.energy_pj - warp.l2_pj - warp.dram_pj;
        let tail_share = if warp.l2_pj > in_sm_pj + warp.dram_pj { power.l2_tail_share } else { power.tail_share };
        let readers_of_a_line = (warps / waves * warp.l2_cover).max(1.0);
        Self {
            issue_clocks: waves * block_clocks(warp, warps_per_block, sm_share, costs),
            waiting_s: waves * warp.naps_ns * 1e-9 + LAUNCH_OVERHEAD_S,
            sm_share,
            warps_per_block,
            clock_share: tensor_mhz.map_or(1.0, |mhz| f64::from(mhz) / f64::from(gpu.working_clock_mhz)),
            energy_j: warp.energy_pj * 1e-12 * warps,
            dram_j: warp.dram_pj * 1e-12 * warps,
            dram_bytes: warp.dram_bytes * warps,
            occupancy_j: in_sm_pj * 1e-12 * warps * costs.occupancy_share * crowding(warps_per_block),
            merged_j: warp.l2_loads_pj * 1e-12 * warps * costs.merged_saving * (1.0 - readers_of_a_line.recip()),
            intercept_w: hidden.draw(&format!("{} intercept", launch.kernel), power.intercept_w),
            tail_share: hidden.draw(&format!("{} tail", launch.kernel), tail_share),
            leakage_per_c: hidden.draw(&format!("{} leakage", launch.kernel), heat.load_leakage_per_c),
        }
    }

    pub fn duration_s(&self, clock_mhz: f64) -> f64 {
        self.issue_clocks / (self.clock_share * clock_mhz * 1e6) + self.waiting_s
    }

    /// What it draws over a stretch, beyond its mean, as a share of that. The stretch begins with `share_left` to go.
    pub fn unevenness(&self, share_left: f64, share: f64) -> f64 {
        if self.tail_share == 0.0 || share <= 0.0 {
            return 0.0;
        }
        let working_share = ((share_left - self.tail_share) / share).clamp(0.0, 1.0);
        working_share / (1.0 - self.tail_share) - 1.0
    }

    /// What its instructions draw at the working voltage.
    pub fn work_w(&self, clock_mhz: f64) -> f64 {
        (self.energy_j + self.occupancy_j - self.merged_j) / self.duration_s(clock_mhz)
    }

    /// The part of that which DRAM takes.
    pub fn dram_w(&self, clock_mhz: f64) -> f64 {
        self.dram_j / self.duration_s(clock_mhz)
    }

    /// The share of its time in which it issues.
    pub fn duty(&self, clock_mhz: f64) -> f64 {
        1.0 - self.waiting_s / self.duration_s(clock_mhz)
    }
}

/// From 0 with up to 8 warps on an SM, by way of 0.7 with 16, to 1 with 24 or more.
fn crowding(warps: u64) -> f64 {
    let room = (24.0 - warps as f64).clamp(0.0, 16.0) / 16.0;
    1.0 - room.powf(1.75)
}

/// Beyond the SM, those that are busy share what all would get, up to what the path to one can carry.
fn shared_path_factor(level: &Level, sm_share: f64) -> f64 {
    sm_share.max(level.bytes / level.lone_bytes.unwrap_or(level.bytes))
}

/// One block takes as long as its narrowest place needs: a chain of dependences, a scheduler or a pipe.
fn block_clocks(warp: &Demand, warps_per_block: u64, sm_share: f64, costs: &Costs) -> f64 {
    let warps_per_scheduler = warps_per_block.div_ceil(SCHEDULERS_PER_SM);
    let mut clocks = warp.lone_clocks.max(warp.issue_slots * warps_per_scheduler as f64);
    for (pipe, pipe_clocks) in &warp.pipe_clocks {
        // Beyond the SM there is one path for all four schedulers, so a single warp can use all of it.
        let turns = match pipe.as_str() {
            "l2" => warps_per_block as f64 * shared_path_factor(&costs.l2, sm_share),
            "dram" => warps_per_block as f64 * shared_path_factor(&costs.dram, sm_share),
            _ => (warps_per_scheduler * SCHEDULERS_PER_SM) as f64,
        };
        clocks = clocks.max(pipe_clocks * turns);
    }
    clocks
}
