//! The `[simulation]` tables of a rig file.

use crate::cards::Cards;
use crate::mishap::Mishap;
use picojoule_types::Arch;
use serde::Deserialize;

/// A simulated card, with its sensors and all that will go wrong with it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    /// Its size and its clocks.
    pub gpu: Gpu,
    /// What it draws beside its instructions.
    pub power: Power,
    /// How it warms up, and leaks when warm.
    pub heat: Heat,
    /// What its memory draws beside the bytes that it moves.
    #[serde(default)]
    pub dram: Dram,
    /// The errors of its own sensor.
    pub nvml: Nvml,
    /// The errors of every meter that is wired to it.
    pub meter: Meter,
    /// What its instructions take in time and energy.
    pub costs: Costs,
    /// The disturbances that are scheduled.
    #[serde(default)]
    pub mishaps: Vec<Mishap>,
    /// Makes it a box of several cards, of which the tables above describe the typical one.
    #[serde(rename = "box")]
    pub cards: Option<Cards>,
    /// Which of a box's cards these are, once [`Self::card`] has drawn them.
    #[serde(skip)]
    pub place: Option<u32>,
}

/// A card's size and clocks.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    /// What its modules are assembled for.
    pub arch: Arch,
    /// As the driver counts them.
    pub sm_count: u32,
    /// A buffer up to this size is read from L1.
    pub l1_kib: u32,
    /// A buffer up to this size is served by L2.
    pub l2_mib: u32,
    /// What all allocations may add up to.
    pub memory_gib: u32,
    /// With nothing to do, and the lowest that the power limit forces.
    pub idle_clock_mhz: u32,
    /// Under load, unless it is locked or limited.
    pub working_clock_mhz: u32,
    /// The clock falls to this, in steps and with no reason given, as the load rises to 200 W.
    pub loaded_clock_mhz: Option<u32>,
    /// What SMs that use tensor cores run at while NVML reports the working clock.
    pub tensor_clock_mhz: Option<u32>,
    /// Held after a load ends.
    pub linger_clock_mhz: u32,
    /// At that clock, relative to the working voltage.
    pub linger_voltage: f64,
    /// How long that clock is held.
    pub linger_s: f64,
    /// Counted by the driver, but given no block.
    #[serde(default)]
    pub withheld_sms: u32,
}

/// What a card draws beside its instructions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Power {
    /// Above this, the clock is lowered.
    pub limit_w: f64,
    /// Memory, fans and regulators, always.
    pub board_w: f64,
    /// At the working clock, even with every warp asleep.
    pub clock_tree_w: f64,
    /// With all SMs issuing, at any rate.
    pub activity_w: f64,
    /// More, with all four schedulers of each issuing.
    #[serde(default)]
    pub schedulers_w: f64,
    /// With 32 warps on every SM, even asleep.
    #[serde(default)]
    pub resident_w: f64,
    /// While any kernel runs, even one that sleeps.
    #[serde(default)]
    pub kernel_w: f64,
    /// Each kernel adds watts from this range with all SMs issuing, at any rate.
    #[serde(default)]
    pub intercept_w: [f64; 2],
    /// Each loop's launches end with a share from this range in which their warps have finished.
    #[serde(default)]
    pub tail_share: [f64; 2],
    /// The same for a loop that waits for L2, whose SMs are at different distances from it.
    #[serde(default)]
    pub l2_tail_share: [f64; 2],
    /// The share of a step in power that comes late, apart from heat.
    #[serde(default)]
    pub settling_share: f64,
    /// The time constant of that share.
    #[serde(default)]
    pub settling_s: f64,
    /// The share of the voltage that is lost at full load.
    pub droop: f64,
    /// How long power takes to reach a new level.
    pub ramp_s: f64,
    /// The standard deviation of an offset that is drawn for each visit.
    pub visit_offset_w: f64,
}

/// Temperature follows power with a fast and a slow lag.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heat {
    /// Of a card that draws nothing.
    pub ambient_c: f64,
    /// The time constant of the die.
    pub fast_s: f64,
    /// How far the die rises above the cooler.
    pub fast_c_per_w: f64,
    /// The time constant of the cooler.
    pub slow_s: f64,
    /// How far the cooler rises above the air.
    pub slow_c_per_w: f64,
    /// At the working voltage.
    pub leakage_at_50c_w: f64,
    /// Leakage grows exponentially with temperature.
    pub leakage_doubles_every_c: f64,
    /// Each kernel's work on the chip costs a share from this range more for every degree above 50 °C.
    #[serde(default)]
    pub load_leakage_per_c: [f64; 2],
    /// At full speed. Their power goes with the cube of it.
    #[serde(default)]
    pub fans_w: f64,
}

/// What a card's memory draws beside the bytes that it moves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dram {
    /// Once it is wide awake.
    pub wake_w: f64,
    /// The traffic at which it draws 63 % of that.
    pub wake_gb_per_s: f64,
    /// The share that its heat adds to its traffic's watts in the end.
    pub creep_share: f64,
    /// The time constant of that heat.
    pub creep_s: f64,
    /// The share of its traffic's watts that does not warm the die.
    pub off_die_share: f64,
    /// The card slows down when the memory is as hot as so many watts of traffic make it in the end.
    pub slowdown_w: Option<f64>,
}

/// The errors of a card's own sensor.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nvml {
    /// The time between two new values.
    pub update_s: f64,
    /// How much of the past an instant reading averages.
    pub window_s: f64,
    /// What it reads for a true watt.
    pub gain: f64,
    /// Added after the gain.
    pub offset_w: f64,
    /// The standard deviation of one update.
    pub noise_w: f64,
    /// Without it, only the 1 s mean is left.
    pub has_instant: bool,
    /// Reported above the true clock.
    #[serde(default)]
    pub clock_error_mhz: f64,
    /// It names no default application clock, as from driver 590 on.
    #[serde(default)]
    pub hides_default_clock: bool,
    /// The most by which a light load reads low, which is at 16 W above the floor.
    #[serde(default)]
    pub light_load_dip_w: f64,
    /// The energy counter misses so many watts...
    #[serde(default)]
    pub counter_misses_w: f64,
    /// ...and this share of the work on the chip.
    #[serde(default)]
    pub counter_misses_share: f64,
}

/// The errors of an external meter, and how it is wired.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Meter {
    /// What it reads for a true watt.
    pub gain: f64,
    /// The standard deviation of one reading.
    pub noise_w: f64,
    /// How much too fast its clock runs, as a share.
    pub clock_error: f64,
    /// The share of the board's power that comes through the slot.
    pub slot_share: f64,
}

/// The nominal costs, and how the seed scatters them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Costs {
    /// Each opcode costs between nominal / scatter and nominal x scatter.
    pub scatter: f64,
    /// The range within which an opcode is held at its peak rate.
    pub full_rate_w: [f64; 2],
    /// The standard deviation of an opcode's cost from one mixed loop to another.
    pub context: f64,
    /// The share of a cost that goes when the operands are all zero.
    #[serde(default)]
    pub data_share: f64,
    /// The share of a cost that goes with the lanes that sit out.
    #[serde(default)]
    pub lane_share: f64,
    /// An instruction whose operands are the same in all lanes costs what it does on zeros.
    #[serde(default)]
    pub uniform_is_cheap: bool,
    /// The share by which work in an SM costs more with 24 warps there than with 8.
    #[serde(default)]
    pub occupancy_share: f64,
    /// Stores to the stack are written through to L2.
    #[serde(default)]
    pub local_stores_reach_l2: bool,
    /// The share of its cost that a load from L2 saves when another warp asks for the same line.
    #[serde(default)]
    pub merged_saving: f64,
    /// What DRAM makes of traffic that does not fill its lines.
    pub scattered_dram: Option<ScatteredDram>,
    /// Also serves constants.
    pub shared: Level,
    /// Also serves stacks.
    pub l1: Level,
    /// Serves what does not fit or may not use L1.
    pub l2: Level,
    /// Serves what does not fit in L2.
    pub dram: Level,
    /// The first that fits an instruction applies.
    pub classes: Vec<Class>,
}

/// The speed and the cost of one level of memory.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Level {
    /// Per clock and SM.
    pub bytes: f64,
    /// Per clock, to an SM that has the level to itself.
    pub lone_bytes: Option<f64>,
    /// Per byte.
    pub pj: f64,
    /// For each of a warp's requests, whatever it moves.
    #[serde(default)]
    pub request_pj: f64,
    /// For a load's and a store's pass through the banks that only a conflict calls for.
    pub replay_pj: Option<[f64; 2]>,
    /// In place of the card's own.
    pub data_share: Option<f64>,
}

/// Factors on DRAM's figures for a sector.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScatteredDram {
    /// On the cost of loading one that is alone in its line.
    pub lone_load: f64,
    /// On the cost of storing to a part of one.
    pub partial_store: f64,
    /// On the bandwidth, for those that are alone in their lines.
    pub lone_speed: f64,
}

/// Instructions of one speed and one nominal cost.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    /// The first words of their opcodes, between spaces, or `*` for any.
    pub stems: String,
    /// If given, modifiers between spaces, of which an instruction must have one.
    pub with: Option<String>,
    /// Classes with the same name here compete for it.
    pub pipe: String,
    /// Threads per clock and SM.
    pub lanes: f64,
    /// In clocks. With 0, the instruction is free.
    pub latency: u32,
    /// Per thread.
    pub pj: f64,
    /// In place of the card's own.
    pub data_share: Option<f64>,
}

impl Gpu {
    pub(crate) fn l1_bytes(&self) -> u64 {
        u64::from(self.l1_kib) << 10
    }

    pub(crate) fn l2_bytes(&self) -> u64 {
        u64::from(self.l2_mib) << 20
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_gib) << 30
    }

    pub(crate) fn usable_sms(&self) -> u64 {
        (self.sm_count - self.withheld_sms).into()
    }
}
