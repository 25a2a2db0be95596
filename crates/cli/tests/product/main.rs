//! Runs the shipped binary as a user would.
#![cfg(test)]

mod agree_live;
mod agree_logs;
mod analyze;
mod cap;
mod catalogue;
mod clocks;
mod disturbed;
mod emulate;
mod errors;
mod experiments;
mod gpu_check;
mod import;
mod instrument;
mod kernels;
mod launch;
mod model;
mod outputs;
mod planning;
mod predict;
mod public_energy;
mod recovering;
mod reports;
mod resuming;
mod roofline;
mod run_folder;
mod settings;
mod shell_text;
mod simulated;
mod slips;
mod snapshots;
mod stand_ins;
mod support;
mod tune;
mod validate;
mod watching;
