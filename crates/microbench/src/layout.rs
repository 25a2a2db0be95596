//! The memory around a loop, and where each row of accesses lies in it.

use crate::registers::patterned;
use crate::template::numbered;
use crate::{OWN_TILE_BYTES, Recipe, trial::random_words};
use picojoule_types::{Frame, MemoryLevel, WARP_SIZE};
use serde::Deserialize;
use std::{collections::BTreeMap, sync::LazyLock};

const MOST_THREADS: u64 = 1024;
const LEAST_TILE_BYTES: u64 = 16 * 1024;
/// A shared address hops by this much, which keeps every lane on its bank.
const SHARED_HOP_BYTES: u64 = 128;
const SMALL_HOP_BYTES: u64 = 16;
/// What the stacks of a block may take of the smallest L1.
const STACKS_BYTES: u64 = 48 * 1024;
/// An asynchronous copy takes no larger offset; more would cost address arithmetic.
const COPY_REACH_BYTES: u64 = 2048;
/// A load with one of these is never served by L1.
pub const PASSING_L1: [&str; 5] = ["cg", "cv", "volatile", "relaxed", "acquire"];

/// The PTX that a frame adds to each part of the kernel.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parts {
    pub parameters: String,
    pub declarations: String,
    pub prologue: String,
    pub advance: String,
    pub epilogue: String,
}

#[derive(Deserialize)]
struct Frames {
    frames: BTreeMap<Frame, Vec<String>>,
    parts: BTreeMap<String, Parts>,
}

static FRAMES: LazyLock<Result<Frames, toml::de::Error>> =
    LazyLock::new(|| toml::from_str(include_str!("../microbench-ptx/frames/memory.toml")));

/// Where a loop's accesses lie.
pub struct Layout<'a> {
    recipe: &'a Recipe,
    access_bytes: u64,
    lane_stride: u64,
    span_bytes: u64,
}

impl<'a> Layout<'a> {
    /// `rows` is how many a trip has.
    pub fn new(recipe: &'a Recipe, access_bytes: u64, rows: u64) -> Result<Self, String> {
        let usual_stride = if recipe.frame == Frame::Constant { 0 } else { access_bytes };
        let lane_stride = recipe.lane_stride.unwrap_or(usual_stride);
        if access_bytes.max(lane_stride) > OWN_TILE_BYTES {
            return Err(format!("`bytes` and `lane_stride` must be at most {OWN_TILE_BYTES}"));
        }
        let mut layout = Self { recipe, access_bytes: access_bytes.max(1), lane_stride, span_bytes: 0 };
        layout.span_bytes = match recipe.frame {
            Frame::Local => layout.offset(rows),
            _ if lane_stride == 0 => layout.offset(rows),
            _ => layout.offset(rows.saturating_sub(1)) + lane_stride * u64::from(WARP_SIZE - 1) + layout.access_bytes,
        };
        let most_bytes = match (recipe.frame, recipe.level) {
            (_, Some(MemoryLevel::L1)) => 40 * 1024,
            (_, Some(MemoryLevel::Dram)) => 1024 * 1024,
            (Frame::Shared, _) => 47 * 1024,
            (Frame::Local | Frame::Constant, _) => 2 * 1024 - 2 * SMALL_HOP_BYTES,
            _ => 256 * 1024,
        };
        if recipe.frame.streams() != recipe.level.is_some() || recipe.level.is_some_and(|level| level < MemoryLevel::L1)
        {
            return Err("a `level` of l1, l2 or dram goes with the frames `global`, `generic` and `copy`".into());
        }
        if recipe.frame == Frame::Copy && recipe.level == Some(MemoryLevel::Dram) {
            return Err(
                "the frame `copy` goes over the same 2 KiB all through a trip, so DRAM would not serve it".into()
            );
        }
        if layout.span_bytes > most_bytes {
            return Err(format!(
                "a trip covers {} bytes; the limit here is {most_bytes}, so lower `steps`",
                layout.span_bytes
            ));
        }
        Ok(layout)
    }

    /// The memory that serves the accesses, if there are any.
    pub fn level(&self) -> Option<MemoryLevel> {
        match self.recipe.frame {
            Frame::Shared | Frame::OwnShared => Some(MemoryLevel::Shared),
            Frame::Local => Some(MemoryLevel::Local),
            Frame::Constant => Some(MemoryLevel::Constant),
            Frame::OwnGlobal | Frame::Bulk => Some(MemoryLevel::L2),
            _ => self.recipe.level,
        }
    }

    /// The most warps whose accesses stay at the level.
    pub fn most_warps(&self) -> u32 {
        match self.recipe.frame {
            Frame::Local => (STACKS_BYTES / (self.span_bytes * u64::from(WARP_SIZE)).max(1)).max(1) as u32,
            _ => u32::MAX,
        }
    }

    /// Whether a warp's lanes lie further apart than suits the memory.
    pub fn is_scattered(&self) -> bool {
        let best_stride = if self.recipe.frame == Frame::Constant { 0 } else { self.access_bytes };
        self.lane_stride > best_stride
    }

    /// The bytes from one lane's access to the next lane's, if that is further than suits the memory.
    pub fn scattered_stride(&self) -> Option<u32> {
        if self.is_scattered() { Some(self.lane_stride as u32) } else { None }
    }

    /// The part of the window that a block works on in one trip.
    pub fn tile_bytes(&self) -> u64 {
        match self.recipe.frame {
            frame if frame.streams() => self.span_bytes.next_power_of_two().max(LEAST_TILE_BYTES),
            frame if frame.has_window() => OWN_TILE_BYTES,
            _ => 0,
        }
    }

    /// Whether no warp ever comes to a tile of another's.
    ///
    /// On Hopper, a warp that reads behind another catches up with it and stays there, as its requests are merged with
    /// the other's. An H100's L2 then saw 30 % of them. A load that L1 may keep needs the others' tiles to miss it.
    pub fn keeps_own_tiles(&self) -> bool {
        let words = || self.recipe.opcode.split('.');
        let is_load = words().next().is_some_and(|stem| ["ld", "cp"].contains(&stem));
        match self.recipe.level.filter(|_| self.recipe.frame.streams()) {
            Some(MemoryLevel::L2) => is_load && words().any(|word| PASSING_L1.contains(&word)),
            level => level == Some(MemoryLevel::Dram),
        }
    }

    fn offset(&self, row: u64) -> u64 {
        let bytes = self.access_bytes;
        let warp_bytes = self.lane_stride.max(self.access_bytes) * u64::from(WARP_SIZE);
        match (self.recipe.frame, self.recipe.level) {
            (Frame::Local | Frame::Constant, _) => row * bytes,
            (Frame::OwnShared | Frame::OwnGlobal, _) => row * bytes * MOST_THREADS % OWN_TILE_BYTES,
            (Frame::Copy, _) => row * warp_bytes % COPY_REACH_BYTES,
            // Beyond L1, a row that filled the gaps between lanes would hit the sectors of the one before.
            (_, Some(MemoryLevel::L2 | MemoryLevel::Dram)) => row * warp_bytes,
            _ => {
                let rows_per_gap = (self.lane_stride / bytes).max(1);
                row % rows_per_gap * bytes + row / rows_per_gap * warp_bytes
            }
        }
    }

    /// Gives each `${row}` and `${slot}` its offset.
    pub fn placed(&self, body: &str) -> String {
        // Copies in flight have no order, so the first slot, which is read at the end, takes only one.
        let slot_bytes = self.access_bytes * u64::from(WARP_SIZE);
        let others = (OWN_TILE_BYTES / slot_bytes).max(2) - 1;
        let slot_offset = |row: u64| if row == 0 { 0 } else { (1 + (row - 1) % others) * slot_bytes };
        let body = numbered(body, "${row}", |row| self.offset(row).to_string());
        numbered(&body, "${slot}", |row| slot_offset(row).to_string())
    }

    /// The frame's PTX, with this layout's sizes in it.
    pub fn parts(&self) -> Result<Parts, String> {
        let frames = FRAMES.as_ref().map_err(ToString::to_string)?;
        let names = frames.frames.get(&self.recipe.frame).into_iter().flatten();
        let parts: Vec<&Parts> = names.filter_map(|name| frames.parts.get(name)).collect();
        let slots = self.slots();
        Ok(Parts {
            parameters: joined(&parts, &slots, |part| &part.parameters),
            declarations: joined(&parts, &slots, |part| &part.declarations),
            prologue: joined(&parts, &slots, |part| &part.prologue),
            advance: joined(&parts, &slots, |part| &part.advance),
            epilogue: joined(&parts, &slots, |part| &part.epilogue),
        })
    }

    /// Each slot in a frame's text, and what fills it.
    fn slots(&self) -> Vec<(&'static str, String)> {
        let frame = self.recipe.frame;
        let hop_bytes = if frame == Frame::Shared { SHARED_HOP_BYTES } else { SMALL_HOP_BYTES };
        let with_hop = (self.span_bytes + hop_bytes).next_multiple_of(2 * hop_bytes);
        let shared_bytes = if frame == Frame::Shared { with_hop.max(LEAST_TILE_BYTES) } else { OWN_TILE_BYTES };
        let skew_bytes = if self.keeps_own_tiles() { 0 } else { self.tile_bytes() };
        let table_words = if frame == Frame::Constant { with_hop / 4 } else { 0 };
        let pattern = self.recipe.tile.map(|pattern| patterned("%bits", pattern));
        vec![
            ("${pattern}\n", pattern.unwrap_or_default()),
            ("${shared_bytes}", shared_bytes.to_string()),
            ("${local_bytes}", with_hop.to_string()),
            ("${tile_bytes}", self.tile_bytes().to_string()),
            ("${skew_bytes}", skew_bytes.to_string()),
            ("${hop_bytes}", hop_bytes.to_string()),
            ("${access_bytes}", self.access_bytes.to_string()),
            ("${lane_stride}", self.lane_stride.to_string()),
            ("${table_words}", table_words.to_string()),
            ("${table}", random_table(table_words as usize)),
        ]
    }
}

/// An initialiser of random words, eight to a line.
fn random_table(words: usize) -> String {
    let words: Vec<String> = random_words().take(words).map(|word| format!("{word:#010X}")).collect();
    let lines: Vec<String> = words.chunks(8).map(|line| line.join(", ")).collect();
    lines.join(",\n")
}

/// One field of all `parts`, with its slots filled.
fn joined(parts: &[&Parts], slots: &[(&str, String)], field: fn(&Parts) -> &String) -> String {
    let lines = parts.iter().flat_map(|part| field(part).lines());
    let mut text: String = lines.map(|line| format!("{line}\n")).collect();
    for (slot, value) in slots {
        text = text.replace(slot, value);
    }
    text
}
