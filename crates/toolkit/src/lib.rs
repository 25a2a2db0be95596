//! Finds, runs and caches NVIDIA's tools. Never interprets what they print.

#![warn(missing_docs)]

mod cache;
mod cuobjdump;
mod find;
mod ncu;
mod nvcc;
mod ptxas;
mod tool;
mod toolkit;

pub use cache::Cache;
pub use tool::{Tool, ToolError};
pub use toolkit::{Assembly, Toolkit};
