//! How many blocks fit an SM at once.

const REGISTERS_PER_SCHEDULER: u64 = 16_384;
const SCHEDULERS: u64 = 4;

/// One SM's room, from NVIDIA's tables of compute capabilities.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SmLimits {
    /// The most that can be resident.
    pub warps: u64,
    /// The most that can be resident, however small.
    pub blocks: u64,
    /// The most that its blocks can have together.
    pub shared_bytes: u64,
    /// What the driver takes of that for each block.
    pub reserved_bytes: u64,
}

/// How full a kernel's blocks make an SM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    /// 0 if not even one fits.
    pub blocks_per_sm: u64,
    /// Of the warps that an SM can hold.
    pub share: f64,
    /// `warps`, `blocks`, `registers` or `shared memory`.
    pub limited_by: &'static str,
}

/// The warps that fit an SM's registers, which a thread gets eight at a time.
fn warps_by_registers(per_thread: u64) -> u64 {
    let per_warp = 32 * per_thread.max(1).next_multiple_of(8);
    REGISTERS_PER_SCHEDULER / per_warp * SCHEDULERS
}

impl SmLimits {
    /// `arch` is the compute capability times ten.
    pub fn of(arch: u32) -> Option<Self> {
        let (warps, blocks, shared_kib) = match arch {
            70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            _ => return None,
        };
        Some(Self { warps, blocks, shared_bytes: shared_kib << 10, reserved_bytes: if arch >= 80 { 1024 } else { 0 } })
    }

    /// Without `registers`, which only the assembler knows, this is an upper bound.
    pub fn occupancy(self, warps_per_block: u64, registers: Option<u64>, shared_bytes: u64) -> Occupancy {
        let warps = warps_per_block.max(1);
        let granule_bytes = if self.reserved_bytes > 0 { 128 } else { 256 };
        let shared_bytes = shared_bytes.saturating_add(self.reserved_bytes).min(1 << 40);
        let shared_bytes = shared_bytes.next_multiple_of(granule_bytes);
        let limits = [
            (self.warps / warps, "warps"),
            (self.blocks, "blocks"),
            (registers.map_or(u64::MAX, |registers| warps_by_registers(registers) / warps), "registers"),
            (self.shared_bytes.checked_div(shared_bytes).unwrap_or(u64::MAX), "shared memory"),
        ];
        let (blocks_per_sm, limited_by) = limits.into_iter().min_by_key(|(blocks, _)| *blocks).unwrap_or(limits[0]);
        Occupancy { blocks_per_sm, share: (blocks_per_sm * warps_per_block) as f64 / self.warps as f64, limited_by }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_can_be_the_limit() {
        let found = |warps, registers, shared| {
            SmLimits::of(80)
                .map(|sm| sm.occupancy(warps, Some(registers), shared))
                .map(|each| (each.blocks_per_sm, each.limited_by))
        };
        assert_eq!(found(8, 32, 0), Some((8, "warps")));
        assert_eq!(found(1, 16, 0), Some((32, "blocks")));
        assert_eq!(found(8, 33, 0), Some((6, "registers")));
        assert_eq!(found(8, 32, 48 << 10), Some((3, "shared memory")));
    }
}
