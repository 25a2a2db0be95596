//! Costs that others have published for an A100. They stand in for what a table lacks, and catch absurd rows.

use crate::MemoryLevel;

/// What each level adds to a byte, on random data. Second-hand, from Antepara et al., SC25.
const L1_PJ_PER_BYTE: f64 = 12.7;
const L2_ADDS_PJ_PER_BYTE: f64 = 37.7;
const DRAM_ADDS_PJ_PER_BYTE: f64 = 104.9;

/// For a multiply-add of halves on a tensor core. From the same paper.
pub const TENSOR_PJ: f64 = 1.2;
/// For a multiply-add of doubles. From the same paper.
pub const FP64_FMA_PJ: f64 = 53.0;
/// For one thread's FP32 multiply-add, as fitted to RRZE-HPC/gpu-benches. Other plain instructions cost about as much.
pub const INSTRUCTION_PJ: f64 = 10.0;

/// With every level that the byte passes through. Shared memory is the same SRAM as L1.
pub fn pj_per_byte(level: MemoryLevel) -> f64 {
    match level {
        MemoryLevel::Dram => L1_PJ_PER_BYTE + L2_ADDS_PJ_PER_BYTE + DRAM_ADDS_PJ_PER_BYTE,
        MemoryLevel::L2 => L1_PJ_PER_BYTE + L2_ADDS_PJ_PER_BYTE,
        _ => L1_PJ_PER_BYTE,
    }
}
