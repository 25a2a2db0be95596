//! The `picojoule` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(picojoule_cli::main(std::env::args_os().collect()) as u8)
}
