//! The simulated GPU's allocations. They have sizes and a kind of data, but no contents.

use crate::Fault;

const FIRST_ADDRESS: u64 = 0x7f00_0000_0000;
/// Unmapped space after each allocation, so that an overrun faults.
const GUARD_BYTES: u64 = 1 << 36;
const ALIGN_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    start: u64,
    pub bytes: u64,
    /// The share of its bits that are random.
    pub live_share: f64,
}

pub struct Memory {
    capacity_bytes: u64,
    allocations: Vec<Allocation>,
}

impl Memory {
    pub fn new(capacity_bytes: u64) -> Self {
        Self { capacity_bytes, allocations: Vec::new() }
    }

    /// Returns the address.
    pub fn allocate(&mut self, bytes: u64, live_bits: u32) -> Result<u64, Fault> {
        let used_bytes: u64 = self.allocations.iter().map(|each| each.bytes).sum();
        if bytes > self.capacity_bytes - used_bytes {
            return Err(Fault::OutOfMemory);
        }
        let start = match self.allocations.last() {
            Some(last) => (last.start + last.bytes + GUARD_BYTES).next_multiple_of(ALIGN_BYTES),
            None => FIRST_ADDRESS,
        };
        self.allocations.push(Allocation { start, bytes, live_share: f64::from(live_bits.count_ones()) / 32.0 });
        Ok(start)
    }

    /// What is left of an allocation from `address` on.
    pub fn rest_from(&self, address: u64) -> Option<Allocation> {
        let holder = self.allocations.iter().find(|each| (each.start..each.start + each.bytes).contains(&address))?;
        Some(Allocation { start: address, bytes: holder.start + holder.bytes - address, ..*holder })
    }
}
