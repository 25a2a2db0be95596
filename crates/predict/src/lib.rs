//! A kernel's time, power and energy, from its PTX. Touches no hardware.

#![warn(missing_docs)]

mod against;
mod basis;
mod breakdown;
mod cautions;
mod clocks;
mod code;
pub mod coverage;
mod demand;
mod energy;
mod error;
mod events;
mod fold;
mod index;
mod l1;
mod l2;
mod launch;
mod listing;
mod machine;
mod machine_blocks;
mod model;
mod motion;
mod network;
mod order;
mod ordinary;
mod other_models;
mod prices;
mod profile;
mod registers;
mod sample;
mod schedule;
mod score;
mod serial;
pub mod suite;
mod time;
mod total;
mod traffic;
mod unsampled;
pub mod validate;
mod waits;
mod warning;
mod work;

pub use against::difference;
pub use basis::{Basis, Clock};
pub use demand::{Charge, Demand};
pub use error::PredictError;
pub use index::{Index, Listing, Match};
pub use launch::{Request, UserLaunch, doubts, predict};
pub use model::{Model, Modelled, Subject, is_unmodelled};
pub use ordinary::ordinary_paths;
pub use profile::DeviceProfile;
pub use time::LAUNCH_S;
pub use warning::{PredictWarning, counted_in_launches};
