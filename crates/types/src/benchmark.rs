//! A generated loop, and what is known of its machine code.

use crate::{Axis, Data, Device, WARP_SIZE, details::TrialOutcome};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// A companion may have companions of its own, this many levels down.
pub const DEEPEST_COMPANION: u32 = 4;

/// One generated kernel, with all that the fit needs to know about its loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    /// Unique in its run. Its row has the same.
    pub id: String,
    /// The instruction that it measures, as PTX spells it.
    pub opcode: String,
    /// The group of recipes that it comes from.
    pub family: String,
    /// What the run needs it for.
    pub role: Role,
    /// The kind of kernel around its loop.
    pub frame: Frame,
    /// Where its accesses are meant to be served from. `None` if it makes none.
    pub level: Option<MemoryLevel>,
    /// The name of its `.entry`.
    pub kernel: String,
    /// Instances of `opcode` that one thread executes per trip of the loop.
    pub ops_per_iteration: u32,
    /// The other instructions in its loop, whose costs the fit takes off.
    pub companions: Vec<Companion>,
    /// PTX instructions per trip that count the loop and move its address.
    pub control_per_iteration: u32,
    /// What one thread's instance loads or stores.
    pub bytes_per_op: Option<u32>,
    /// The limits on how it may be launched.
    #[serde(default)]
    pub needs: Needs,
    /// Each lane has a sector to itself, or the lanes share banks.
    #[serde(default)]
    pub is_scattered: bool,
    /// The share of the operands' bits that change from one instance to the next, by the interpreter.
    pub toggled_share: Option<f64>,
    /// The interpreter cannot compute it, so nothing is known of its values.
    #[serde(default)]
    pub is_unemulated: bool,
    /// The row with the same machine code, which is measured in its place.
    pub alias_of: Option<String>,
    /// Other opcodes that were seen to give the same machine code.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// The row that this one varies, or whose latency it times.
    pub derived_from: Option<String>,
    /// How it varies the row that it is derived from.
    pub axis: Option<Axis>,
    /// The working set that a sweep gave it.
    pub window_bytes: Option<u64>,
    /// What the audit made of its machine code.
    pub verdict: Verdict,
    /// What its first launch on the card showed, if that was not as it should be.
    pub trouble: Option<TrialOutcome>,
    /// The `.entry`, without a module header.
    pub ptx: String,
    /// The loop's machine code, as nvdisasm lists it.
    pub sass_loop: Option<String>,
}

impl Benchmark {
    /// Whether its kernel can leave a [`crate::details::Stamp`] for each block.
    pub fn has_stamps(&self) -> bool {
        self.ptx.contains("stamped_end:")
    }

    /// Whether the two run the same code. Stamps lie outside the loop, and do not count.
    pub fn has_the_loop_of(&self, other: &Self) -> bool {
        self.measured_lines().eq(other.measured_lines())
    }

    fn measured_lines(&self) -> impl Iterator<Item = &str> {
        let lines = self.ptx.lines().filter(|line| !line.contains("stamp"));
        lines.map(|line| line.split("//").next().unwrap_or(line).trim()).filter(|line| !line.is_empty())
    }

    /// Whether it is loaded and launched.
    pub fn is_measured(&self) -> bool {
        self.verdict.is_measurable() && self.alias_of.is_none()
    }

    /// The lanes of each warp that execute the opcode.
    pub fn lanes(&self) -> u32 {
        if let Some(Axis::Lanes(lanes)) = self.axis { lanes } else { self.needs.lanes }
    }

    /// The lanes of each warp that execute the companions.
    pub fn companion_lanes(&self) -> f64 {
        f64::from(self.lanes()) * self.needs.companion_share
    }

    /// The warps on each SM, where an axis sets them.
    pub fn fixed_warps(&self) -> Option<u32> {
        if let Some(Axis::Warps(warps)) = self.axis { Some(warps) } else { None }
    }

    /// Whether its opcode writes memory without reading it.
    pub fn is_store(&self) -> bool {
        self.opcode.starts_with("st.") || self.opcode.contains(".store")
    }

    /// How many warps can load from L2 on `device` before two share lines, and have their requests merged.
    ///
    /// `None` if any number can.
    pub fn most_unmerged_warps(&self, device: &Device) -> Option<u32> {
        let loads_from_l2 = self.frame.streams() && self.level == Some(MemoryLevel::L2) && !self.is_store();
        if !loads_from_l2 || !device.arch.merges_reads_of_l2() {
            return None;
        }
        Some(self.window_bytes?.checked_div(self.needs.tile_bytes)? as u32)
    }

    /// Whether it copies the same lines of L2 again and again, so that the copies under way may be merged.
    pub fn repeats_a_bulk_load(&self) -> bool {
        self.frame == Frame::Bulk && self.opcode.starts_with("cp.async.bulk.shared")
    }

    /// The operands that it starts from.
    pub fn data(&self) -> Data {
        if let Some(Axis::Data(data)) = self.axis { data } else { Data::Random }
    }
}

/// What a kernel asks of its launch, and of whoever checks its results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// A block's warps are a multiple of this.
    pub warp_group: u32,
    /// In a block.
    pub most_warps: u32,
    /// How many of each warp execute the opcode.
    pub lanes: u32,
    /// No lane may sit out.
    pub whole_warp: bool,
    /// The least window for a global frame.
    pub tile_bytes: u64,
    /// Each warp stays on tiles of its own, as long as the window has one for each.
    pub keeps_own_tiles: bool,
    /// The bytes from one lane's access to the next lane's. `None` unless it is scattered and its file says.
    pub lane_stride: Option<u32>,
    /// The share of the companions in its text that a thread executes: less than 1 where a branch skips some.
    pub companion_share: f64,
    /// The type of a result that a GPU and the interpreter may round apart.
    pub inexact: Option<String>,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            warp_group: 1,
            most_warps: 32,
            lanes: WARP_SIZE,
            whole_warp: false,
            tile_bytes: 0,
            keeps_own_tiles: false,
            lane_stride: None,
            companion_share: 1.0,
            inexact: None,
        }
    }
}

/// An instruction that keeps the operands alive. Its cost is that of the row it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Companion {
    /// The id of the row that gives its cost.
    pub row: String,
    /// How many of it a thread executes in one trip.
    pub per_iteration: u32,
}

/// What a run needs a benchmark for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A row of the table.
    #[default]
    Row,
    /// The row that is revisited throughout, and that heats the card.
    Reference,
    /// The reference opcode in a short loop, which sets loop control apart.
    LoopControl,
    /// Resident warps that sleep.
    Floor,
    /// A kernel that tests the method and has no row.
    Check,
    /// Several rows' opcodes in one loop, which tests whether their costs add up.
    Mix,
    /// A row's opcode in one dependent chain.
    Latency,
    /// An empty loop, or a row's loop at another length, for the published models that predictions are compared with.
    Baseline,
}

impl Role {
    /// Whether the table lists it.
    pub fn has_row(self) -> bool {
        matches!(self, Self::Row | Self::Reference)
    }

    /// It is visited once, at its high rate, and stays out of the fit.
    pub fn is_held_out(self) -> bool {
        matches!(self, Self::Mix | Self::Baseline)
    }
}

/// The kernel around the loop, which decides the parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Frame {
    /// No memory is accessed.
    #[default]
    Registers,
    /// The block's shared memory.
    Shared,
    /// Global memory, by global addresses.
    Global,
    /// Global memory, by generic addresses.
    Generic,
    /// From global to shared memory.
    Copy,
    /// Each thread's local memory.
    Local,
    /// The constant bank.
    Constant,
    /// Each thread has words of its own in shared memory, for atomics.
    OwnShared,
    /// The same in global memory.
    OwnGlobal,
    /// Each block has a tile in shared memory and one in global memory, for bulk copies.
    Bulk,
    /// A texture of one row, which is fetched from without filtering.
    Texture,
    /// A texture of two dimensions, which is filtered.
    FilteredTexture,
    /// The block's tensor memory, and a tile in shared memory.
    TensorMemory,
    /// Each warp has room for sixteen mbarriers.
    Barriers,
}

impl Frame {
    /// Its warps move through a window whose size decides the level.
    pub fn streams(self) -> bool {
        matches!(self, Self::Global | Self::Generic | Self::Copy)
    }

    /// Whether its launch needs a buffer in global memory to work on.
    pub fn has_window(self) -> bool {
        self.streams() || matches!(self, Self::OwnGlobal | Self::Bulk)
    }
}

/// Where an access is meant to be served from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryLevel {
    /// An SM's shared memory.
    Shared,
    /// The constant cache.
    Constant,
    /// A thread's local memory, which goes through the caches.
    Local,
    /// An SM's own cache.
    L1,
    /// The cache that all SMs share.
    L2,
    /// The card's memory.
    Dram,
}

impl fmt::Display for MemoryLevel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What is known about the machine code of a benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "status")]
pub enum Verdict {
    /// Its machine code was not read.
    Unaudited,
    /// The loop holds what its recipe says.
    Passed {
        /// SASS mnemonics per instance of the opcode.
        sass: BTreeMap<String, f64>,
        /// SASS instructions in one trip.
        loop_instructions: u32,
        /// Instructions in the loop that are neither the opcode nor a companion.
        overhead_instructions: u32,
        /// The share of its register operands that are kept in the reuse cache.
        reuse_share: Option<f64>,
        /// One instance with its modifiers and kinds of operand, which is what tells rows apart.
        #[serde(default)]
        machine_code: String,
    },
    /// This ptxas does not know the recipe's PTX version, so the driver compiles it unaudited.
    ToolkitTooOld {
        /// What ptxas said.
        reason: String,
    },
    /// The assembler emits nothing for the opcode.
    Free,
    /// The target lacks the opcode.
    Unsupported {
        /// What it would take, or what ptxas said.
        reason: String,
    },
    /// The loop would not measure what its recipe says.
    Rejected {
        /// What the audit found.
        reason: String,
    },
}

impl Verdict {
    /// Whether its machine code was read and found right.
    pub fn has_passed(&self) -> bool {
        matches!(self, Self::Passed { .. })
    }

    /// Whether nothing is known against measuring it.
    pub fn is_measurable(&self) -> bool {
        self.is_unaudited() || self.has_passed()
    }

    /// Whether its machine code was not read, for whatever reason.
    pub fn is_unaudited(&self) -> bool {
        matches!(self, Self::Unaudited | Self::ToolkitTooOld { .. })
    }

    /// Why it cannot be measured. `None` if it can.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Unaudited | Self::Passed { .. } | Self::ToolkitTooOld { .. } => None,
            Self::Free => Some("the assembler emits nothing for it"),
            Self::Unsupported { reason } | Self::Rejected { reason } => Some(reason),
        }
    }

    /// What one instance became, such as `FMUL.RZ + MUFU.SIN`.
    pub fn sass_summary(&self) -> Option<String> {
        let Self::Passed { sass, .. } = self else { return None };
        let mut terms = Vec::new();
        for (mnemonic, &count) in sass {
            if count == 1.0 {
                terms.push(mnemonic.clone());
            } else {
                terms.push(format!("{} {mnemonic}", (count * 100.0).round() / 100.0));
            }
        }
        Some(terms.join(" + "))
    }
}
