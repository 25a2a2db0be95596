//! Test-only stand-ins for `libcuda` and `libnvidia-ml`, in one shared library that answers to both names.
//!
//! They refuse what the real ones refuse. The GPU behind them is `picojoule-testbed`'s, reached over a socket,
//! so that several processes and a meter can share it.

#![warn(missing_docs)]
// Every export has the contract of the NVIDIA function of its name.
#![allow(unsafe_code, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

pub mod cuda;
pub mod linker;
mod nvml;
mod pointers;
pub mod protocol;
mod texture;
