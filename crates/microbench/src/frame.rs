//! The kernel around a loop: its parameters, its memory, and where each row of accesses lies.

use crate::registers::patterned;
use crate::template::numbered;
use crate::{Recipe, trial::random_words};
use picojoule_types::{Benchmark, Data, Frame, MemoryLevel, WARP_SIZE};
use serde::Deserialize;
use std::{collections::BTreeMap, sync::LazyLock};

pub const RESULT_BYTES_PER_THREAD: u64 = 256;
pub const SEED_BYTES: u64 = 1024 * RESULT_BYTES_PER_THREAD;
/// A block's own words for atomics and bulk copies, and where copies land.
pub const OWN_TILE_BYTES: u64 = 32 * 1024;
const MOST_THREADS: u64 = 1024;
const LEAST_TILE_BYTES: u64 = 16 * 1024;
/// A shared address hops by this much, which keeps every lane on its bank.
const SHARED_HOP_BYTES: u64 = 128;
const SMALL_HOP_BYTES: u64 = 16;
/// What the stacks of a block may take of the smallest L1.
const STACKS_BYTES: u64 = 48 * 1024;
/// An asynchronous copy takes no larger offset; more would cost address arithmetic.
const COPY_REACH_BYTES: u64 = 2048;

/// A kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Window,
    Seeds,
    Results,
    /// How many of each warp work.
    Lanes(u32),
    Word(u32),
}

/// `live_bits` are those that folds may flip.
pub fn parameters(benchmark: &Benchmark, window_bytes: u64, live_bits: u32, trips: u32) -> Vec<Parameter> {
    use Parameter::*;
    let fixed = if benchmark.data() == Data::Zeros { 0 } else { u32::MAX };
    let window = benchmark.frame.has_window().then(|| [Window, Word(window_bytes.saturating_sub(1) as u32)]);
    let rest =
        [Seeds, Results, Word(live_bits), Word(fixed), Lanes(benchmark.lanes()), Word(trips.min(i32::MAX as u32))];
    window.into_iter().flatten().chain(rest).collect()
}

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

    pub fn is_scattered(&self) -> bool {
        self.lane_stride > if self.recipe.frame == Frame::Constant { 0 } else { self.access_bytes }
    }

    pub fn tile_bytes(&self) -> u64 {
        match self.recipe.frame {
            frame if frame.streams() => self.span_bytes.next_power_of_two().max(LEAST_TILE_BYTES),
            frame if frame.has_window() => OWN_TILE_BYTES,
            _ => 0,
        }
    }

    fn offset(&self, row: u64) -> u64 {
        let (bytes, warp_bytes) = (self.access_bytes, self.lane_stride.max(self.access_bytes) * u64::from(WARP_SIZE));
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
        let slot = |row: u64| row.checked_sub(1).map_or(0, |later| (1 + later % others) * slot_bytes).to_string();
        numbered(&numbered(body, "${row}", |row| self.offset(row).to_string()), "${slot}", slot)
    }

    pub fn parts(&self) -> Result<Parts, String> {
        let (frames, frame) = (FRAMES.as_ref().map_err(ToString::to_string)?, self.recipe.frame);
        let hop_bytes = if frame == Frame::Shared { SHARED_HOP_BYTES } else { SMALL_HOP_BYTES };
        let with_hop = (self.span_bytes + hop_bytes).next_multiple_of(2 * hop_bytes);
        let table_words = if frame == Frame::Constant { with_hop / 4 } else { 0 };
        let words: Vec<String> =
            random_words().take(table_words as usize).map(|word| format!("{word:#010X}")).collect();
        let slots = [
            (
                "shared_bytes",
                if frame == Frame::Shared { with_hop.max(LEAST_TILE_BYTES) } else { OWN_TILE_BYTES }.to_string(),
            ),
            ("local_bytes", with_hop.to_string()),
            ("tile_bytes", self.tile_bytes().to_string()),
            (
                "skew_bytes",
                if self.recipe.level == Some(MemoryLevel::Dram) { 0 } else { self.tile_bytes() }.to_string(),
            ),
            ("hop_bytes", hop_bytes.to_string()),
            ("access_bytes", self.access_bytes.to_string()),
            ("lane_stride", self.lane_stride.to_string()),
            ("table_words", table_words.to_string()),
            ("table", words.chunks(8).map(|line| line.join(", ")).collect::<Vec<_>>().join(",\n")),
        ];
        let pattern = self.recipe.tile.map(|pattern| patterned("%bits", pattern)).unwrap_or_default();
        let joined = |of: fn(&Parts) -> &String| {
            let parts = frames.frames.get(&frame).into_iter().flatten().filter_map(|name| frames.parts.get(name));
            let text: String = parts.flat_map(|part| of(part).lines()).map(|line| format!("{line}\n")).collect();
            slots.iter().fold(text.replace("${pattern}\n", &pattern), |text, (name, value)| {
                text.replace(&format!("${{{name}}}"), value)
            })
        };
        Ok(Parts {
            parameters: joined(|part| &part.parameters),
            declarations: joined(|part| &part.declarations),
            prologue: joined(|part| &part.prologue),
            advance: joined(|part| &part.advance),
            epilogue: joined(|part| &part.epilogue),
        })
    }
}
