//! The hidden cost and speed of each instruction.

use crate::Fault;
use crate::parameters::{Class, Level, Parameters};
use crate::random::{normal, stream};
use crate::spelling::{lowered, machine_form};
use picojoule_ptx::Instruction;
use picojoule_types::{MemoryLevel, WARP_SIZE};
use rand::RngExt;

/// Loads that one warp keeps in flight, which is what makes few warps slow on far memory.
const LOADS_IN_FLIGHT: f64 = 24.0;
/// Four schedulers issue one warp instruction each in a clock.
const LEAST_CLOCKS: f64 = 0.25;
pub const WAVEFRONT_BYTES: f64 = 128.0;

/// Of one warp instruction.
#[derive(Clone, Debug)]
pub struct Cost {
    /// The opcode as it is spelled, and for an access its level.
    pub form: String,
    /// What all its spellings share.
    machine_form: String,
    pub pipe: String,
    /// How long it holds the SM's whole pipe.
    pub pipe_clocks: f64,
    pub latency_clocks: f64,
    /// The least time between two of these from one warp.
    pub spacing_clocks: f64,
    pub energy_pj: f64,
    data_share: f64,
}

/// How a launch uses an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub lanes: f64,
    /// `None` unless it is an access.
    pub request: Option<Request>,
    /// The share of the data's bits that are random.
    pub live_share: f64,
}

/// One access by one warp.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What serves it.
    pub level: MemoryLevel,
    pub is_load: bool,
    /// What it moves there, with the unused parts of its sectors and its replays.
    pub moved_bytes: f64,
    /// What it would move if its lanes lay as well as can be.
    pub needed_bytes: f64,
    /// From 0 if its sectors fill their lines, to 1 if each is alone in one.
    pub loneness: f64,
    /// Of the buffer that it goes to. `None` for a copy, which is not merged with others.
    pub buffer_bytes: Option<f64>,
}

/// The costs of one card: the rig file's nominal ones, scattered by a seed.
pub struct HiddenCosts<'a> {
    pub parameters: &'a Parameters,
    pub seed: u64,
}

fn fits(class: &Class, opcode: &str) -> bool {
    let mut words = opcode.split('.');
    let own_stem = words.next();
    let has_stem = class.stems.split(' ').any(|stem| stem == "*" || Some(stem) == own_stem);
    has_stem && class.with.as_ref().is_none_or(|with| words.any(|word| with.split(' ').any(|each| each == word)))
}

/// For its bytes, without the request itself.
fn moving_pj(level: &Level, request: Request) -> f64 {
    let Some([load_pj, store_pj]) = level.replay_pj else { return level.pj * request.moved_bytes };
    let replays = (request.moved_bytes - request.needed_bytes) / WAVEFRONT_BYTES;
    level.pj * request.needed_bytes + replays * if request.is_load { load_pj } else { store_pj }
}

impl HiddenCosts<'_> {
    pub fn of(&self, instruction: &Instruction, usage: Usage) -> Result<Cost, Fault> {
        let costs = &self.parameters.costs;
        let nominal = match usage.request {
            Some(request) => self.nominal_access(instruction, request),
            None => self.nominal_operation(instruction)?,
        };
        // An access's bytes already follow its lanes.
        let idle_share = if usage.request.is_some() { 0.0 } else { 1.0 - usage.lanes / f64::from(WARP_SIZE) };
        let lanes_factor = 1.0 - self.scattered_share(&nominal.machine_form, "lanes", costs.lane_share) * idle_share;
        let dead_share = 1.0 - usage.live_share;
        let data_factor = 1.0 - self.scattered_share(&nominal.machine_form, "data", nominal.data_share) * dead_share;
        let factor = lanes_factor * data_factor;
        Ok(Cost { energy_pj: self.scattered_pj(&nominal) * factor, ..nominal })
    }

    fn nominal_access(&self, instruction: &Instruction, request: Request) -> Cost {
        let costs = &self.parameters.costs;
        let (level, latency_clocks) = match request.level {
            MemoryLevel::Shared | MemoryLevel::Constant => (costs.shared, 24.0),
            MemoryLevel::Local | MemoryLevel::L1 => (costs.l1, 32.0),
            MemoryLevel::L2 => (costs.l2, 260.0),
            MemoryLevel::Dram => (costs.dram, 700.0),
        };
        let mut bytes_pj = moving_pj(&level, request);
        let mut bytes_per_clock = level.bytes;
        if let (MemoryLevel::Dram, Some(scattered)) = (request.level, costs.scattered_dram) {
            bytes_per_clock *= 1.0 + (scattered.lone_speed - 1.0) * request.loneness;
            if request.is_load {
                bytes_pj *= 1.0 + (scattered.lone_load - 1.0) * request.loneness;
            } else if request.needed_bytes < request.moved_bytes {
                bytes_pj *= scattered.partial_store;
            }
        }
        Cost {
            form: format!("{} {}", instruction.opcode, request.level),
            machine_form: format!("{} {}", machine_form(&instruction.opcode), request.level),
            pipe: request.level.to_string(),
            pipe_clocks: (request.moved_bytes / bytes_per_clock).max(1.0),
            latency_clocks,
            spacing_clocks: latency_clocks / LOADS_IN_FLIGHT,
            energy_pj: level.request_pj + bytes_pj,
            data_share: level.data_share.unwrap_or(costs.data_share),
        }
    }

    fn nominal_operation(&self, instruction: &Instruction) -> Result<Cost, Fault> {
        let costs = &self.parameters.costs;
        let Some(class) = costs.classes.iter().find(|class| fits(class, lowered(&instruction.opcode))) else {
            return Err(Fault::InvalidPtx(format!("no class fits `{}`", instruction.opcode)));
        };
        Ok(Cost {
            form: instruction.opcode.clone(),
            machine_form: machine_form(&instruction.opcode),
            pipe: class.pipe.clone(),
            pipe_clocks: f64::from(WARP_SIZE) / class.lanes,
            latency_clocks: class.latency.into(),
            spacing_clocks: 0.0,
            energy_pj: class.pj * f64::from(WARP_SIZE),
            data_share: class.data_share.unwrap_or(costs.data_share),
        })
    }

    /// The share of this form's cost that goes with its lanes, or with its data.
    fn scattered_share(&self, form: &str, cause: &str, nominal_share: f64) -> f64 {
        f64::min(nominal_share * self.draw(&format!("{form} {cause}"), [0.8, 1.2]), 1.0)
    }

    /// Held within what a card can draw at the instruction's peak rate.
    fn scattered_pj(&self, nominal: &Cost) -> f64 {
        let Parameters { gpu, costs, .. } = self.parameters;
        if nominal.energy_pj == 0.0 {
            return 0.0;
        }
        let factor = costs.scatter.powf(self.draw(&nominal.machine_form, [-1.0, 1.0]));
        let per_clock = f64::from(gpu.sm_count) / nominal.pipe_clocks.max(LEAST_CLOCKS);
        let watts_per_pj = per_clock * f64::from(gpu.working_clock_mhz) * 1e-6;
        let [least_w, most_w] = costs.full_rate_w;
        (nominal.energy_pj * factor).clamp(least_w / watts_per_pj, most_w / watts_per_pj)
    }

    /// The value in a range that this card has for `what`.
    pub fn draw(&self, what: &str, [low, high]: [f64; 2]) -> f64 {
        stream(self.seed, what).random_range(low..=high)
    }

    /// How much dearer `form` is in a loop with this mix of instructions than on its own.
    pub fn context_factor(&self, form: &str, mix: &str) -> f64 {
        let mut random = stream(self.seed, &format!("{form} among {mix}"));
        normal(&mut random, self.parameters.costs.context).exp()
    }
}
