//! Finds, runs and caches NVIDIA's tools. Never interprets the code that they print.

#![warn(missing_docs)]

mod assembler;
mod cache;
mod choose;
mod cuobjdump;
mod fatbin;
mod find;
mod ncu;
mod nvcc;
mod ptxas;
mod tool;
mod toolkit;

pub use assembler::{Assembler, Compile};
pub use cache::Cache;
pub use ncu::PROFILING_FLAGS;
pub use tool::{Tool, ToolError};
pub use toolkit::{Assembly, Toolkit};
