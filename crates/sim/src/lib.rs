//! A seeded, simulated GPU with its NVML and meters. It works from the PTX that it is handed, and shares
//! no code with the fit. It shows that the estimator works; it proves nothing about a real GPU.

#![warn(missing_docs)]

mod board;
mod context;
mod costs;
mod demand;
mod fault;
mod gpu;
mod launch;
mod memory;
mod meters;
mod mishap;
mod nvml;
mod parameters;
mod random;
mod rig;
mod tally;
pub mod wire;
mod workload;

pub use fault::Fault;
pub use gpu::{SimulatedGpu, TICK_S};
pub use launch::SimulatedLaunch;
pub use meters::emulator;
pub use mishap::{Mishap, MishapKind};
pub use parameters::{ParameterError, Parameters};
pub use rig::SimulatedRig;
