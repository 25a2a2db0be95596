//! What the simulated GPU refuses.

/// Why a module, an allocation or a launch failed. The texts are CUDA's where it has one.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// It does not parse, cannot be counted, or holds an instruction that the rig file gives no cost.
    #[error("the PTX cannot be simulated: {0}")]
    InvalidPtx(String),
    /// The module is not loaded, or lacks that name.
    #[error("there is no such kernel")]
    NoSuchKernel,
    /// A size is zero, or above the card's or the kernel's limit.
    #[error("the grid or the block has an invalid size")]
    InvalidShape,
    /// The kernel reaches outside its buffers, or a mishap says that it does.
    #[error("an illegal memory access was encountered")]
    IllegalAddress,
    /// The allocations together would exceed the card's memory.
    #[error("out of memory")]
    OutOfMemory,
}
