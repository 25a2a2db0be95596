//! A warp's local memory, which also holds the arguments of calls. A value that is read back as it was stored keeps
//! its trend, so a counter on the stack is still a counter.

use super::value::{Register, Trend, Value, WHOLE_WARP};
use std::collections::BTreeMap;

/// Cells of up to eight bytes, made as they are stored to. What was never stored is zero.
#[derive(Default)]
pub struct Private {
    /// By offset, each with its size in bytes. No two overlap.
    pub cells: BTreeMap<u64, (u64, Register)>,
}

impl Private {
    fn overlapping(&self, offset: u64, bytes: u64) -> impl Iterator<Item = (u64, u64, &Register)> {
        let near = self.cells.range(offset.saturating_sub(7)..offset + bytes);
        near.map(|(&start, (size, cell))| (start, *size, cell)).filter(move |(start, size, _)| start + size > offset)
    }

    /// At most eight bytes, which may be pieced together from several cells.
    pub fn load(&self, offset: u64, bytes: u64, active: u32) -> Value {
        let mut value = Value::default();
        for (start, size, cell) in self.overlapping(offset, bytes) {
            if (start, size) == (offset, bytes) {
                return cell.read(active);
            }
            value.trend.add_opaque(&cell.trend(active));
            let kept = u64::MAX >> (64 - 8 * bytes);
            for (lane, raw) in value.lanes.iter_mut().zip(&cell.lanes) {
                let placed =
                    if start >= offset { raw << (8 * (start - offset)) } else { raw >> (8 * (offset - start)) };
                *lane |= placed & kept;
            }
        }
        value
    }

    /// Makes these bytes one cell, with what they held.
    /// What is left of the cells that they overlap becomes single bytes.
    fn make_cell(&mut self, offset: u64, bytes: u64) {
        let old: Vec<(u64, u64)> = self.overlapping(offset, bytes).map(|(start, size, _)| (start, size)).collect();
        let mut parts = vec![(offset, bytes, self.load(offset, bytes, WHOLE_WARP))];
        for &(start, size) in &old {
            for byte in (start..start + size).filter(|byte| !(offset..offset + bytes).contains(byte)) {
                parts.push((byte, 1, self.load(byte, 1, WHOLE_WARP)));
            }
        }
        for (start, _) in old {
            self.cells.remove(&start);
        }
        for (start, size, value) in parts {
            let (_, cell) = self.cells.entry(start).or_insert((size, Register::default()));
            cell.write(WHOLE_WARP, value, 8 * size as u32);
        }
    }

    /// At most eight bytes, in the `active` lanes.
    pub fn store(&mut self, offset: u64, bytes: u64, active: u32, value: Value) {
        if self.cells.get(&offset).is_none_or(|(size, _)| *size != bytes) {
            self.make_cell(offset, bytes);
        }
        if let Some((_, cell)) = self.cells.get_mut(&offset) {
            cell.write(active, value, 8 * bytes as u32);
        }
    }

    /// Cell by cell, so that each keeps its trend.
    pub fn copy(&mut self, from: u64, to: u64, bytes: u64, active: u32) {
        let inside =
            self.overlapping(from, bytes).map(|(start, size, _)| (start.max(from), (start + size).min(from + bytes)));
        for (start, end) in inside.collect::<Vec<_>>() {
            self.store(to + start - from, end - start, active, self.load(start, end - start, active));
        }
    }

    /// After a store to an address that is not known.
    pub fn forget(&mut self, active: u32, trend: &Trend) {
        for (size, cell) in self.cells.values_mut() {
            cell.write(active, Value { lanes: [0; 32], trend: trend.clone() }, 8 * *size as u32);
        }
    }
}
