//! A recipe, once its shapes are merged in.

use picojoule_types::{Arch, Frame, MemoryLevel, Role, Verdict, WARP_SIZE};
use serde::Deserialize;
use std::collections::BTreeMap;

/// One way to write the loop that measures an opcode. The fields are the keys of a `[[recipe]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The name of its row.
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub(crate) suffix: String,
    /// The measured instruction, with all its modifiers.
    pub opcode: String,
    /// One line for a list of rows.
    pub summary: String,
    #[serde(default)]
    pub(crate) role: Role,
    /// The oldest architecture that has the opcode. It counts only where there is no ptxas to ask.
    #[serde(default = "first_with_nanosleep")]
    pub min_arch: Arch,
    /// Other chips or families that have it, where `min_arch` names one.
    #[serde(default)]
    pub(crate) also_on: Vec<Arch>,
    /// The PTX version that it needs, where that is above 7.8.
    #[serde(default)]
    pub ptx_version: String,
    /// By modifier, those that may stand in its place.
    #[serde(default)]
    pub(crate) aliases: BTreeMap<String, String>,
    /// The memory that the kernel sets up around the loop.
    #[serde(default)]
    pub frame: Frame,
    /// Where its accesses are served, for a frame that streams through global memory.
    pub level: Option<MemoryLevel>,
    pub(crate) lane_stride: Option<u64>,
    /// What one lane's access moves, where the opcode does not say.
    pub bytes: Option<u64>,
    pub(crate) tile: Option<Pattern>,
    /// The rows of companions whose ids are not their opcodes.
    #[serde(default)]
    pub(crate) companions: Vec<String>,
    #[serde(default)]
    pub(crate) registers: BTreeMap<String, Bank>,
    #[serde(default)]
    pub(crate) define: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) immediates: String,
    #[serde(default)]
    pub(crate) setup: String,
    #[serde(default)]
    pub(crate) before: String,
    pub(crate) step: String,
    pub(crate) steps: u32,
    #[serde(default = "one")]
    pub(crate) links: u32,
    #[serde(default)]
    pub(crate) tail: String,
    #[serde(default)]
    pub(crate) after: String,
    /// A step in which each instruction waits for the one before, and the first for `%x1`.
    #[serde(default)]
    pub(crate) latency: String,
    #[serde(default)]
    pub(crate) latency_tail: String,
    /// The starts of the mnemonics in one instance, for an opcode that cannot stand alone in a probe.
    #[serde(default)]
    pub(crate) expect: String,
    /// What a descriptor tells the instruction. Its machine code does not show that, so this sets its row apart.
    #[serde(default)]
    pub(crate) described: String,
    /// Its sources are not used again, in the loop and so in the probe.
    #[serde(default)]
    pub(crate) consumes: bool,
    /// The register moves that one instance needs, which count as part of it.
    #[serde(default)]
    pub(crate) moves: u32,
    /// Further instructions that the assembler needs once in a trip, which count as the loop's control.
    #[serde(default)]
    pub(crate) spare: u32,
    /// The assembler is expected to emit nothing for it, or to make it a modifier of its companions.
    #[serde(default)]
    pub(crate) free: bool,
    #[serde(default = "one")]
    pub(crate) warp_group: u32,
    #[serde(default = "warp_size")]
    pub(crate) most_warps: u32,
    #[serde(default = "warp_size")]
    pub(crate) lanes: u32,
    pub(crate) companion_share: Option<f64>,
    /// Its kernel records where and for how long each block ran.
    #[serde(skip)]
    pub(crate) stamps: bool,
}

impl Recipe {
    /// The same loop with fewer registers or more steps.
    /// Stray moves gather where a loop comes round, and go with either.
    pub(crate) fn reshaped(&self) -> impl Iterator<Item = Self> {
        [(2, 1), (2, 2), (4, 2), (1, 2)].into_iter().map(|(fewer, longer)| self.scaled(fewer, longer))
    }

    fn scaled(&self, times_fewer_registers: u32, times_more_steps: u32) -> Self {
        let mut recipe = self.clone();
        recipe.steps = self.steps.saturating_mul(times_more_steps);
        for bank in recipe.registers.values_mut() {
            if bank.count >= 8 && bank.stride == 1 && bank.values.is_some() {
                bank.count /= times_fewer_registers;
            }
        }
        recipe
    }

    /// What can be said of it without ptxas.
    pub(crate) fn unassembled_verdict(&self, arch: Arch) -> Verdict {
        let other = self.also_on.iter().copied().find(|other| arch.has_features_of(*other));
        match other.unwrap_or(self.min_arch) {
            only if !arch.has_features_of(only) => Verdict::Unsupported { reason: format!("needs {only}") },
            least if least.number > arch.number => Verdict::Unsupported { reason: format!("needs {least} or later") },
            _ if self.free => Verdict::Free,
            _ => Verdict::Unaudited,
        }
    }
}

fn first_with_nanosleep() -> Arch {
    Arch::new(70)
}

fn one() -> u32 {
    1
}

fn warp_size() -> u32 {
    WARP_SIZE
}

/// Registers `%NAME0`, `%NAME1`, ...
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bank {
    #[serde(rename = "type")]
    pub ty: RegisterType,
    pub count: u32,
    /// How far its indices move with each step: more than 1 for registers that are used in groups.
    #[serde(default = "one")]
    pub stride: u32,
    /// Absent for scratch registers.
    pub values: Option<Values>,
}

/// The PTX type that a bank is declared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegisterType {
    Pred,
    B8,
    B16,
    B32,
    B64,
    F32,
    F64,
}

impl RegisterType {
    /// As PTX spells it, without the dot.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pred => "pred",
            Self::B8 => "b8",
            Self::B16 => "b16",
            Self::B32 => "b32",
            Self::B64 => "b64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// In memory, where a predicate takes a word.
    pub fn bytes(self) -> u32 {
        match self {
            Self::B8 => 1,
            Self::B16 => 2,
            Self::Pred | Self::B32 | Self::F32 => 4,
            Self::B64 | Self::F64 => 8,
        }
    }
}

/// What a bank holds when the loop starts.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "values must be \"random\", \"odd\", a range such as [1.0, 2.0], { varying, fixed } or { mask }"
)]
pub enum Values {
    Bits(Bits),
    Range([f64; 2]),
    Pattern(Pattern),
    /// The bits that a fold may flip.
    Mask {
        mask: u32,
    },
}

/// A word with random `varying` bits and set `fixed` ones. In a 64-bit register it is the upper word.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    #[serde(default)]
    pub varying: u32,
    #[serde(default)]
    pub fixed: u32,
}

/// Random bits. Multiplying by an odd word can be undone, so it loses nothing.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bits {
    Random,
    Odd,
}
