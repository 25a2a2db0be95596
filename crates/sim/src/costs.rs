//! The hidden cost and speed of each instruction.

use crate::Fault;
use crate::parameters::{Class, Parameters};
use crate::random::{normal, stream};
use picojoule_ptx::Instruction;
use picojoule_types::{MemoryLevel, WARP_SIZE};
use rand::RngExt;

/// Loads that one warp keeps in flight, which is what makes few warps slow on far memory.
const LOADS_IN_FLIGHT: f64 = 24.0;
/// Four schedulers issue one warp instruction each in a clock.
const LEAST_CLOCKS: f64 = 0.25;

/// Of one warp instruction.
#[derive(Clone, Debug)]
pub struct Cost {
    /// The opcode, and for an access its level.
    pub form: String,
    pub pipe: String,
    /// How long it holds the SM's whole pipe.
    pub pipe_clocks: f64,
    pub latency_clocks: f64,
    /// The least time between two of these from one warp.
    pub spacing_clocks: f64,
    pub energy_pj: f64,
}

/// How a launch uses an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub lanes: f64,
    /// The level that serves it, and the bytes that a warp's request moves there.
    pub memory: Option<(MemoryLevel, f64)>,
    /// The share of the data's bits that are random.
    pub live_share: f64,
}

/// The costs of one card: the rig file's nominal ones, scattered by a seed.
pub struct HiddenCosts<'a> {
    pub parameters: &'a Parameters,
    pub seed: u64,
}

fn fits(class: &Class, instruction: &Instruction) -> bool {
    let has_stem = class.stems.split(' ').any(|stem| stem == "*" || stem == instruction.stem());
    has_stem && class.with.as_ref().is_none_or(|with| with.split(' ').any(|each| instruction.has_modifier(each)))
}

impl HiddenCosts<'_> {
    pub fn of(&self, instruction: &Instruction, usage: Usage) -> Result<Cost, Fault> {
        let costs = &self.parameters.costs;
        let nominal = match usage.memory {
            Some((level, bytes)) => self.nominal_access(instruction, level, bytes),
            None => self.nominal_operation(instruction)?,
        };
        // An access's bytes already follow its lanes.
        let idle_share = if usage.memory.is_some() { 0.0 } else { 1.0 - usage.lanes / f64::from(WARP_SIZE) };
        let lanes_factor = 1.0 - self.scattered_share(&nominal.form, "lanes", costs.lane_share) * idle_share;
        let dead_share = 1.0 - usage.live_share;
        let data_factor = 1.0 - self.scattered_share(&nominal.form, "data", costs.data_share) * dead_share;
        let factor = lanes_factor * data_factor;
        Ok(Cost { energy_pj: self.scattered_pj(&nominal) * factor, ..nominal })
    }

    fn nominal_access(&self, instruction: &Instruction, level: MemoryLevel, bytes: f64) -> Cost {
        let costs = &self.parameters.costs;
        let (rates, latency_clocks) = match level {
            MemoryLevel::Shared | MemoryLevel::Constant => (costs.shared, 24.0),
            MemoryLevel::Local | MemoryLevel::L1 => (costs.l1, 32.0),
            MemoryLevel::L2 => (costs.l2, 260.0),
            MemoryLevel::Dram => (costs.dram, 700.0),
        };
        Cost {
            form: format!("{} {level}", instruction.opcode),
            pipe: level.to_string(),
            pipe_clocks: (bytes / rates.bytes).max(1.0),
            latency_clocks,
            spacing_clocks: latency_clocks / LOADS_IN_FLIGHT,
            energy_pj: rates.pj * bytes,
        }
    }

    fn nominal_operation(&self, instruction: &Instruction) -> Result<Cost, Fault> {
        let Some(class) = self.parameters.costs.classes.iter().find(|class| fits(class, instruction)) else {
            return Err(Fault::InvalidPtx(format!("no class fits `{}`", instruction.opcode)));
        };
        Ok(Cost {
            form: instruction.opcode.clone(),
            pipe: class.pipe.clone(),
            pipe_clocks: f64::from(WARP_SIZE) / class.lanes,
            latency_clocks: class.latency.into(),
            spacing_clocks: 0.0,
            energy_pj: class.pj * f64::from(WARP_SIZE),
        })
    }

    /// The share of this form's cost that goes with its lanes, or with its data.
    fn scattered_share(&self, form: &str, cause: &str, nominal_share: f64) -> f64 {
        let factor = stream(self.seed, &format!("{form} {cause}")).random_range(0.8..=1.2);
        f64::min(nominal_share * factor, 1.0)
    }

    /// Held within what a card can draw at the instruction's peak rate.
    fn scattered_pj(&self, nominal: &Cost) -> f64 {
        let Parameters { gpu, costs, .. } = self.parameters;
        if nominal.energy_pj == 0.0 {
            return 0.0;
        }
        let factor = costs.scatter.powf(stream(self.seed, &nominal.form).random_range(-1.0..=1.0));
        let per_clock = f64::from(gpu.sm_count) / nominal.pipe_clocks.max(LEAST_CLOCKS);
        let watts_per_pj = per_clock * f64::from(gpu.working_clock_mhz) * 1e-6;
        let [least_w, most_w] = costs.full_rate_w;
        (nominal.energy_pj * factor).clamp(least_w / watts_per_pj, most_w / watts_per_pj)
    }

    /// How much dearer `form` is in a loop with this mix of instructions than on its own.
    pub fn context_factor(&self, form: &str, mix: &str) -> f64 {
        let mut random = stream(self.seed, &format!("{form} among {mix}"));
        normal(&mut random, self.parameters.costs.context).exp()
    }
}
