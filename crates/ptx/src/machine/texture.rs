//! Emulates `tex`.

use super::memory::Region;
use super::value::{Value, lanes_of};
use super::warp::Warp;
use super::{Machine, Stop};
use crate::program::{Op, Source, Space};
use crate::{Argument, Contents, Problem, Texels};

/// The texture unit keeps eight bits of a coordinate's fraction.
const WEIGHT_STEPS: f64 = 256.0;

/// A texel's words. Outside the texture they are zero.
fn fetched(region: &Region, index: u64) -> [u64; 4] {
    let start = region.start + 16 * (index & 0xFFFF_FFFF);
    if !region.holds(start, 16) {
        return [0; 4];
    }
    [0, 4, 8, 12].map(|offset| region.load(start + offset, 4).unwrap_or(0))
}

/// The two texels whose centres lie around a coordinate, each with its weight.
fn neighbours(coordinate: u64, texels: u64) -> [(u64, f64); 2] {
    let from_centre = f64::from(f32::from_bits(coordinate as u32)) - 0.5;
    let first = from_centre.floor();
    let weight = ((from_centre - first) * WEIGHT_STEPS).round() / WEIGHT_STEPS;
    let clamped = |index: f64| (index as u64).min(texels.saturating_sub(1));
    [(clamped(first), 1.0 - weight), (clamped(first + 1.0), weight)]
}

/// A GPU keeps fewer bits of the weighted sum.
fn filtered(region: &Region, width: u64, x: u64, y: u64) -> [u64; 4] {
    let height = region.bytes.checked_div(4 * width).unwrap_or(0);
    let mut channels = [0.0; 4];
    for (row, row_weight) in neighbours(y, height) {
        for (column, column_weight) in neighbours(x, width) {
            let texel = region.load(region.start + 4 * (row * width + column), 4).unwrap_or(0);
            for (sum, byte) in channels.iter_mut().zip(texel.to_le_bytes()) {
                *sum += row_weight * column_weight * f64::from(byte) / 255.0;
            }
        }
    }
    channels.map(|sum| (sum as f32).to_bits().into())
}

impl Machine<'_> {
    /// The memory that a texture's handle stands for, and how it is read.
    fn texture(&self, handle: u64) -> Option<(&Region<'_>, Texels)> {
        let region = &self.memory.0[self.memory.holding(Space::Global, handle, 1)?];
        match self.launch.arguments.get(region.argument?)? {
            Argument::Buffer { contents: Contents::Texels(texels, _), .. } => Some((region, *texels)),
            _ => None,
        }
    }

    pub(super) fn fetch_texels(&mut self, warp: &mut Warp, op: &Op, active: u32, handle: Source) -> Result<(), Stop> {
        let handles = self.read(warp, handle, active, op.site).lanes;
        let [x, y] = self.sources(warp, op, active);
        let mut results = [[0; 4]; 32];
        for lane in lanes_of(active) {
            results[lane] = match (self.texture(handles[lane]), op.sources.len()) {
                (Some((region, Texels::Words)), 1) => fetched(region, x.lanes[lane]),
                (Some((region, Texels::Image { width })), 2) => {
                    filtered(region, width.into(), x.lanes[lane], y.lanes[lane])
                }
                _ => {
                    let opcode = &self.program.instruction(op.site).opcode;
                    let what = format!("{opcode} without a texture of that kind");
                    return Err(self.fail(op.site, Problem::NotEmulated(what)));
                }
            };
        }
        for (channel, &register) in op.destinations.iter().enumerate().take(4) {
            warp.frame.write(register, active, Value::plain(results.map(|texel| texel[channel])));
        }
        Ok(())
    }
}
