//! What the kernel around a loop takes from its launch.

use picojoule_types::{Benchmark, Data, Frame, Texture};

/// Each thread's part of the results buffer, and of the seeds.
pub const RESULT_BYTES_PER_THREAD: u64 = 256;
/// The size of the seeds buffer: enough for the largest block.
pub const SEED_BYTES: u64 = 1024 * RESULT_BYTES_PER_THREAD;
/// A block's own words for atomics and bulk copies, and where copies land.
pub const OWN_TILE_BYTES: u64 = 32 * 1024;
/// Both take 32 KiB, which every L1 holds.
const ROW: Texture = Texture::Words { texels: 2048 };
const IMAGE: Texture = Texture::Image { width: 128, height: 64 };

/// A kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    /// The buffer that the loop's global accesses go to.
    Window,
    /// A texture over the start of the seeds.
    Texture(Texture),
    /// The buffer that the registers are loaded from.
    Seeds,
    /// The buffer that the registers are stored to, so that the loop's work is needed.
    Results,
    /// How many of each warp work.
    Lanes(u32),
    /// A 32-bit value.
    Word(u32),
}

/// What to pass to a benchmark's kernel, in order. `live_bits` are those that folds may flip.
pub fn parameters(benchmark: &Benchmark, window_bytes: u64, live_bits: u32, trips: u32) -> Vec<Parameter> {
    use Parameter::{Lanes, Results, Seeds, Window, Word};
    let mut parameters = Vec::new();
    if benchmark.frame.has_window() {
        let window_mask = window_bytes.saturating_sub(1) as u32;
        parameters.extend([Window, Word(window_mask)]);
    }
    match benchmark.frame {
        Frame::Texture => parameters.push(Parameter::Texture(ROW)),
        Frame::FilteredTexture => parameters.push(Parameter::Texture(IMAGE)),
        _ => {}
    }
    let fixed_bits = if benchmark.data() == Data::Zeros { 0 } else { u32::MAX };
    let trips = trips.min(i32::MAX as u32);
    parameters.extend([Seeds, Results, Word(live_bits), Word(fixed_bits), Lanes(benchmark.lanes()), Word(trips)]);
    parameters
}
