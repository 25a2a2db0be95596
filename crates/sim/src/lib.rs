//! A seeded, simulated GPU with its NVML and meters. It works from the PTX that it is handed, and shares
//! no code with the fit. It shows that the estimator works; it proves nothing about a real GPU.

mod board;
mod costs;
mod demand;
mod gpu;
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

pub use gpu::{Fault, SimulatedGpu, SimulatedLaunch, TICK_S};
pub use meters::emulator;
pub use mishap::{Mishap, MishapKind};
pub use parameters::Parameters;
pub use rig::SimulatedRig;
