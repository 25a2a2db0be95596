//! What an instruction truly costs, as a table would state it.

use crate::Parameters;
use crate::context::Series;
use crate::point::OperatingPoint;
use crate::workload::Workload;

/// In a shorter launch, such as a pilot, what lies outside the loop can draw more than the loop does.
const SHORTEST_LAUNCH_S: f64 = 0.0025;

/// The conditions that a cost is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Stated {
    /// Of the die.
    pub temperature_c: f64,
    /// It sets the voltage. Without one, the card's working clock does.
    pub clock_mhz: Option<f64>,
    /// Only launches with so many warps in a block count, with what that many add. Without it, an SM has few.
    pub warps: Option<u32>,
}

/// The noise-free slope of power against rate, from no work to the fastest launch seen that the limit allows.
///
/// It is that of settled power, with the memory awake but cold, and no request merged with another.
pub fn true_cost_pj(parameters: &Parameters, series: &Series, opcode: &str, stated: Stated) -> Option<f64> {
    let clock_mhz = stated.clock_mhz.unwrap_or(parameters.gpu.working_clock_mhz.into());
    let point = OperatingPoint::at(parameters, clock_mhz, 0);
    let power_w = |workload: &Workload| point.power_w(parameters, workload, stated.temperature_c);
    let by_work = |a: &&Workload, b: &&Workload| a.work_w(clock_mhz).total_cmp(&b.work_w(clock_mhz));
    let long = series.seen.iter().filter(|each| each.duration_s(clock_mhz) >= SHORTEST_LAUNCH_S);
    let seen = long.filter(|each| stated.warps.is_none_or(|warps| each.warps_per_block == warps.into()));
    let allowed = seen.clone().filter(|workload| power_w(workload) <= parameters.power.limit_w);
    let fastest = *allowed.max_by(by_work).or_else(|| seen.min_by(by_work))?;

    let occupancy_j = if stated.warps.is_some() { fastest.occupancy_j } else { 0.0 };
    let busy = Workload { occupancy_j, merged_j: 0.0, ..fastest };
    let without_work = Workload { energy_j: 0.0, dram_j: 0.0, occupancy_j: 0.0, ..busy };
    let nominal_w = busy.energy_j / busy.duration_s(clock_mhz);
    Some(series.kernel.costs_pj.get(opcode)? * (power_w(&busy) - power_w(&without_work)) / nominal_w)
}
