//! A user's kernel: its file, its arguments, a launch of it, and what that launch executes. Knows no energy.

#![warn(missing_docs)]

pub mod analyze;
mod argument;
mod constants;
mod element;
mod error;
pub mod features;
mod file;
pub mod instrument;
mod launch;
mod listing;
pub mod run;
pub mod space;

pub use argument::{ArgumentSpec, Fill, LaunchSpec, parse_override, parse_sizes};
pub use constants::Constant;
pub use element::{Element, Number};
pub use error::{KernelError, KernelWarning};
pub use file::{KernelFile, Unit};
pub use launch::{Loaded, Results, load};
pub use picojoule_ptx::{Override, Problem, RunError, check::Objection};
