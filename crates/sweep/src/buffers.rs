//! The memory that benchmarks run on, sized from the device.

use crate::{Shape, SweepError};
use picojoule_gpu::Launcher;
use picojoule_microbench::{Parameter, RESULT_BYTES_PER_THREAD, SEED_BYTES, parameters};
use picojoule_types::{Arg, Benchmark, BufferId, Data, Device, MemoryLevel, WARP_SIZE, details::Stamp};
use std::collections::{BTreeMap, btree_map::Entry};

/// The driver does not report L1's size. This fits that of every architecture since Volta.
const L1_WINDOW_BYTES: u64 = 32 * 1024;
/// The frame's address mask has 32 bits.
const LARGEST_WINDOW_BYTES: u64 = 1 << 31;

fn window_bytes(benchmark: &Benchmark, device: &Device) -> Option<u64> {
    let tile_bytes = benchmark.needs.tile_bytes;
    let power_of_two_within = |bytes: u64| 1 << bytes.clamp(L1_WINDOW_BYTES, LARGEST_WINDOW_BYTES).ilog2();
    let bytes = match benchmark.level.filter(|_| benchmark.frame.has_window())? {
        _ if !benchmark.frame.streams() => u64::from(device.sm_count) * tile_bytes,
        // A large L2 is two halves, each of which may hold its own copy of a line.
        MemoryLevel::L2 => power_of_two_within(device.l2_bytes / 3),
        MemoryLevel::Dram => power_of_two_within((device.l2_bytes * 64).min(device.memory_bytes / 4)),
        _ => L1_WINDOW_BYTES,
    };
    Some(bytes.max(tile_bytes))
}

/// Atomics fill their own tiles with patterns, so those are kept apart from the windows that are streamed through.
type WindowKey = (u64, Data, bool);

fn window_key(benchmark: &Benchmark) -> Option<WindowKey> {
    Some((benchmark.window_bytes?, benchmark.data(), benchmark.frame.streams()))
}

pub struct Buffers {
    seeds: BTreeMap<Data, BufferId>,
    windows: BTreeMap<WindowKey, BufferId>,
    pub results: BufferId,
}

impl Buffers {
    /// Notes in each benchmark the size of its window.
    pub fn allocate(launcher: &mut dyn Launcher, benchmarks: &mut [Benchmark], seed: u64) -> Result<Self, SweepError> {
        let device = launcher.device().clone();
        let Shape { blocks, warps } = Shape::full(&device);
        let results =
            launcher.allocate(u64::from(blocks * warps * WARP_SIZE) * RESULT_BYTES_PER_THREAD, seed, u32::MAX)?;
        let mut buffers = Self { seeds: BTreeMap::new(), windows: BTreeMap::new(), results };
        for benchmark in benchmarks.iter_mut().filter(|each| each.is_measured()) {
            let live_bits = benchmark.data().live_bits();
            benchmark.window_bytes = window_bytes(benchmark, &device);
            if let Entry::Vacant(slot) = buffers.seeds.entry(benchmark.data()) {
                slot.insert(launcher.allocate(SEED_BYTES, seed, live_bits)?);
            }
            if let Some(Entry::Vacant(slot)) = window_key(benchmark).map(|key| buffers.windows.entry(key)) {
                let bytes = slot.key().0;
                slot.insert(launcher.allocate(bytes, seed.wrapping_add(1), live_bits)?);
            }
        }
        Ok(buffers)
    }

    pub fn arguments(&self, benchmark: &Benchmark, trips: u32) -> Option<Vec<Arg>> {
        let argument = |parameter| match parameter {
            Parameter::Window => self.windows.get(&window_key(benchmark)?).copied().map(Arg::Buffer),
            Parameter::Seeds => self.seeds.get(&benchmark.data()).copied().map(Arg::Buffer),
            Parameter::Texture(texture) => Some(Arg::Texture(*self.seeds.get(&benchmark.data())?, texture)),
            Parameter::Results => Some(Arg::Buffer(self.results)),
            Parameter::Lanes(lanes) if benchmark.has_stamps() => Some(Arg::U32(lanes + Stamp::WANTED)),
            Parameter::Lanes(word) | Parameter::Word(word) => Some(Arg::U32(word)),
        };
        parameters(benchmark, benchmark.window_bytes.unwrap_or(0), benchmark.data().live_bits(), trips)
            .into_iter()
            .map(argument)
            .collect()
    }
}
