//! A seeded, simulated GPU with its NVML and meters. It works from the PTX that it is handed, and shares
//! no code with the fit. It shows that the estimator works; it proves nothing about a real GPU.

#![warn(missing_docs)]

mod air;
mod board;
mod cards;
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
mod point;
mod random;
mod ranges;
mod rig;
mod spelling;
mod tally;
mod truth;
mod uniform;
pub mod wire;
mod workload;

pub use air::Air;
pub use fault::Fault;
pub use gpu::{Finished, SimulatedGpu, TICK_S};
pub use launch::SimulatedLaunch;
pub use meters::emulator;
pub use mishap::{Mishap, MishapKind};
pub use parameters::Parameters;
pub use ranges::ParameterError;
pub use rig::SimulatedRig;
pub use spelling::machine_form;
pub use truth::Stated;
